"""Points from a table of text: XYZ, CSV, TXT, ASC and PTS."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats import colmap
from surfrecon.formats.dialect import Dialect
from surfrecon.formats.fields import FieldChoice, as_declared
from surfrecon.formats.guess import ADVICE, guess_fields, is_unit
from surfrecon.formats.scan import (
    CLASS,
    COLOR,
    NORMAL,
    POINT,
    Scan,
    assemble,
    locate,
    whole_triples,
)
from surfrecon.formats.table import Table, find_table
from surfrecon.formats.text import decode, quote

_SKIPPED = ("_", "-", "", "skip")
_FIELDS = {"i": "intensity", "intensity": "intensity", "id": "id", "a": "alpha", "alpha": "alpha"}
_USED = (*POINT, *NORMAL, *COLOR, CLASS)
_BY_SUFFIX = {".xyzn": POINT + NORMAL, ".xyzrgb": POINT + COLOR}


def read(path: Path, columns: dict[str, int] | None, wanted: FieldChoice) -> Iterator[Scan]:
    """Yield the table, by `columns`, else by its header, else by what its values look like."""
    text, suffix = decode(path.read_bytes()), path.suffix.lower()
    if (table := colmap.without_tracks(text, path)) is not None:
        text, columns = table, columns or colmap.COLUMNS
    for part in _pts_parts(text) if suffix == ".pts" else [text]:
        yield _scan(find_table(part), suffix, columns, wanted)


def _pts_parts(text: str) -> Iterator[str]:
    """Cut a PTS file before each scan with other columns. Blank lines keep the line numbers."""
    start, width = 0, None
    for scan in re.finditer(r"\n[ \t]*[0-9]+[ \t]*\n(?=(.+))", f"\n{text}"):
        if (found := len(scan[1].split())) >= 3:
            if width not in (None, found):
                yield "\n" * text.count("\n", 0, start) + text[start : scan.start()]
                start = scan.start()
            width = found
    yield "\n" * text.count("\n", 0, start) + text[start:]


def _scan(table: Table, suffix: str, columns: dict[str, int] | None, wanted: FieldChoice) -> Scan:
    width, numeric = len(table.kinds), table.numeric
    if len(numeric) < 3:
        raise InputError(f"its rows have {len(numeric)} columns of numbers, but x, y and z need 3")
    if columns and (last := max(at for name, at in columns.items() if name in _USED)) >= width:
        raise InputError(f"columns names {last + 1} columns, but it has {width}")
    fields = columns or _header_fields(table)
    if not fields and suffix in _BY_SUFFIX and len(numeric) == 6:
        fields = dict(zip(_BY_SUFFIX[suffix], numeric, strict=True))
    if fields.keys() >= set(POINT):
        used = {name: at for name, at in fields.items() if name in _USED}
        if not columns:
            used = {name: at for name, at in used.items() if name in POINT or at in numeric}
            used = _unnamed_normals(table, used) | used
        used = whole_triples(used)
        others = {name: at for name, at in fields.items() if at in set(numeric) - {*used.values()}}
        picked = list(wanted.pick(others, has_classes=CLASS in used).values())
        values = table.values(list(used.values()), [others[name] for name in picked]).T
        scan = assemble(dict(zip(used, values, strict=False)))
        rest = scan.fields | dict(zip(picked, values[len(used) :], strict=True))
        return replace(scan, fields={name: as_declared(v, np.int32) for name, v in rest.items()})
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
    scan = assemble({name: values[:, at] for name, at in guessed.items()})
    if suffix in (".pts", ".xyzi") and len(numeric) > 3 and 3 not in guessed.values():
        scan = replace(scan, fields={"intensity": as_declared(values[:, 3], np.int32)})
    return replace(scan, remark=remark)


def parse_columns(columns: str | Sequence[str]) -> dict[str, int]:
    """Return the position of each field in a list such as "_,y,x,z,r,g,b"."""
    names = re.split(r"\s*[,;]\s*|\s+", columns.strip()) if isinstance(columns, str) else columns
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError('columns must be names, such as "x,y,z,_,r,g,b"')
    fields = locate(names)
    for index, name in enumerate(names):
        if name.lower() in _FIELDS:
            fields.setdefault(_FIELDS[name.lower()], index)
        elif index not in fields.values() and name.lower() not in _SKIPPED:
            raise InputError(
                f"columns has the unknown or repeated name {quote(name)}; "
                "use x, y, z, nx, ny, nz, r, g, b, class, intensity, and _ for a column to skip"
            )
    for group in (POINT, NORMAL, COLOR):
        missing = [name for name in group if name not in fields]
        if missing and (group == POINT or len(missing) < 3):
            raise InputError(f"columns needs all of {', '.join(group)}, but lacks {missing[0]}")
    return fields


def _header_fields(table: Table) -> dict[str, int]:
    """Return the columns that the nearest header above the rows names."""
    partial: dict[str, int] = {}
    for line in reversed([line for line in table.preamble[-20:] if len(line) < 4000]):
        line = re.sub(r"^[\s#/%!]+(?=[^\s,;|])", "", line) if line.strip()[0] in "#/%!" else line
        for names in _spellings(line, table.dialect):
            places = _places(names, table)
            if places is None:
                continue
            fields = {field: places[index] for field, index in locate(names).items()}
            if fields.keys() >= set(POINT):
                named = {name: at for name, at in zip(names, places, strict=True) if name}
                return {k: at for k, at in named.items() if at not in fields.values()} | fields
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


def _unnamed_normals(table: Table, fields: dict[str, int]) -> dict[str, int]:
    """Find normals under names that are not known, such as I, J, K."""
    free = set(table.numeric) - set(fields.values())
    for at in sorted(free) if fields.keys().isdisjoint(NORMAL) else []:
        if free.issuperset(triple := range(at, at + 3)):
            rows = np.array(
                [[table.dialect.value(row[i]) or 0 for i in triple] for row in table.sample]
            )
            # Flags of 0 and 1 can have unit length too.
            if (rows % 1).any() and is_unit(rows):
                return dict(zip(NORMAL, triple, strict=True))
    return {}


def _spellings(line: str, dialect: Dialect) -> Iterator[list[str]]:
    """Yield the ways to split a header, which need not be separated as the rows are."""
    for text in (line, line.partition(":")[2]):
        bare = re.sub(r" ?[(\[].{0,40}?[)\]]", "", text)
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
    # R numbers its rows in quotes, and gives that column no name.
    if len(names) == width - 1 and re.match(r'"1"[^"]*$', table.first_row):
        return range(1, width)
    # Descriptions at the end of a row may be absent, or split at their blanks.
    last = table.numeric[-1]
    if min(len(names), width) > last and all(at <= last for at in locate(names).values()):
        return range(len(names))
    return None
