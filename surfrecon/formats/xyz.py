"""Points from a table of text: XYZ, CSV, TXT, ASC and PTS."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from surfrecon.errors import InputError
from surfrecon.formats.dialect import Dialect
from surfrecon.formats.guess import ADVICE, guess_fields
from surfrecon.formats.scan import COLOR, NORMAL, POINT, Scan, assemble, locate
from surfrecon.formats.table import Table, find_table
from surfrecon.formats.text import decode, quote

_SKIPPED = ("_", "-", "", "skip", "i", "intensity", "id", "a", "alpha")
_BY_SUFFIX = {".xyzn": POINT + NORMAL, ".xyzrgb": POINT + COLOR}


def read(path: Path, columns: dict[str, int] | None = None) -> Iterator[Scan]:
    """Yield the table, by `columns`, else by its header, else by what its values look like."""
    table = find_table(decode(path.read_bytes()))
    width, numeric, suffix = len(table.kinds), table.numeric, path.suffix.lower()
    if len(numeric) < 3:
        raise InputError(f"its rows have {len(numeric)} columns of numbers, but x, y and z need 3")
    if columns and max(columns.values()) >= width:
        raise InputError(f"columns names {max(columns.values()) + 1} columns, but it has {width}")
    fields = columns or _header_fields(table)
    if not fields and suffix in _BY_SUFFIX and len(numeric) == 6:
        fields = dict(zip(_BY_SUFFIX[suffix], numeric, strict=True))
    if fields.keys() >= set(POINT):
        if not columns:
            fields = {k: at for k, at in fields.items() if k in POINT or table.kinds[at] != "w"}
        yield assemble(dict(zip(fields, table.values(list(fields.values())).T, strict=True)))
        return
    values = table.values(numeric)
    guessed, remark = guess_fields(values, is_pts=suffix == ".pts")
    if "w" in table.kinds[numeric[guessed["x"]] : numeric[guessed["z"]]]:
        raise InputError(
            "its columns are ambiguous: words stand among the first three numbers; "
            f"{ADVICE} _,_,x,y,z"
        )
    if any(fields[axis] != numeric[guessed[axis]] for axis in POINT if axis in fields):
        raise InputError(
            "its columns are ambiguous: the header names only some of x, y and z, or does not "
            f"line up with the rows; {ADVICE} y,x,z"
        )
    yield replace(assemble({name: values[:, at] for name, at in guessed.items()}), remark=remark)


def parse_columns(columns: str | Sequence[str]) -> dict[str, int]:
    """Return the position of each field in a list such as "_,y,x,z,r,g,b"."""
    names = re.split(r"\s*[,;]\s*|\s+", columns.strip()) if isinstance(columns, str) else columns
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError('columns must be names, such as "x,y,z,_,r,g,b"')
    fields = locate(names)
    for index, name in enumerate(names):
        if index not in fields.values() and name.lower() not in _SKIPPED:
            raise InputError(
                f"columns has the unknown or repeated name {quote(name)}; "
                "use x, y, z, nx, ny, nz, r, g, b, class, and _ for a column to skip"
            )
    for group in (POINT, NORMAL, COLOR):
        missing = [name for name in group if name not in fields]
        if missing and (group == POINT or len(missing) < 3):
            raise InputError(f"columns needs all of {', '.join(group)}, but lacks {missing[0]}")
    return fields


def _header_fields(table: Table) -> dict[str, int]:
    """Return the columns that the nearest header above the rows names."""
    partial: dict[str, int] = {}
    for line in reversed(table.preamble[-20:]):
        line = re.sub(r"^[\s#/%!]+(?=[^\s,;|])", "", line) if line.strip()[0] in "#/%!" else line
        for names in _spellings(line, table.dialect):
            places = _places(names, table)
            if places is None:
                continue
            fields = {field: places[index] for field, index in locate(names).items()}
            if fields.keys() >= set(POINT):
                return fields
            if any(re.match(r"(?i)lat(itude)?(\b|_)", name) for name in names):
                raise InputError(
                    "its columns are latitude and longitude, which are not lengths; project them "
                    "first (to UTM, say), or use them as they are with --columns"
                )
            if len(fields.keys() & set(POINT)) == 2:
                partial = partial or fields
        # A header that does not line up may still show that the order is not the usual one.
        words = re.findall(r"\w+", line)
        found = locate(words)
        if len(found) == len(words) and found.keys() >= set(POINT):
            partial = partial or {axis: found[axis] for axis in POINT[:2]}
    return partial


def _spellings(line: str, dialect: Dialect) -> Iterator[list[str]]:
    """Yield the ways to split a header, which need not be separated as the rows are."""
    for text in (line, line.partition(":")[2]):
        bare = re.sub(r"\s*[(\[].*?[)\]]", "", text)
        for splitter in (dialect, *map(Dialect, (",", ";", "\t", None))):
            names = splitter.cells(bare)
            yield names
            yield [name for name in names if name]
        yield re.split(r"\s{2,}", bare.strip())


def _places(names: list[str], table: Table) -> Sequence[int] | None:
    """Return the column under each name, or None if they do not line up."""
    width = len(table.kinds)
    filled = [index for index, kind in enumerate(table.kinds) if kind != " "]
    if len(names) == width:
        return range(width)
    if len(names) == len(filled):
        return filled
    # Descriptions at the end of a row may be absent, or split at their blanks.
    last = table.numeric[-1]
    if min(len(names), width) > last and all(at <= last for at in locate(names).values()):
        return range(len(names))
    return None
