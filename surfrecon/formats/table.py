"""A table of numbers in text, under whatever titles and remarks people add."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.dialect import ANY, Dialect, sniff
from surfrecon.formats.text import blocks, quote, regular_rows, whole_number
from surfrecon.formats.totals import STATISTIC, TOTAL, may_hold_total, without_sums

REMARK = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|//|%|!)')
_EMPTY = re.compile(r'[\s,;|"]*|[\s|+]*[-=_*]{3}[-=_*\s|+,;]*|```\w*')
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_SAMPLE = 48


@dataclass(frozen=True)
class Table:
    """Where the rows of a text are, and what they look like."""

    text: str
    """The text up to the end of the rows."""
    start: int
    preamble: list[str]
    """The lines above the first row, without the empty ones."""
    dialect: Dialect
    kinds: str
    """What each column holds, in the letters of `Dialect.kinds`."""
    sample: list[list[str]]
    """The cells of some rows, from the top down."""

    @property
    def numeric(self) -> list[int]:
        """The columns that hold numbers."""
        return [index for index, kind in enumerate(self.kinds) if kind == "n"]

    @property
    def first_row(self) -> str:
        """The start of the first row."""
        return self.text[self.start : self.start + 4096].partition("\n")[0]

    def values(self, columns: Sequence[int], optional: Sequence[int] = ()) -> np.ndarray:
        """Return `columns` and then `optional` of every row, with NaN for an empty cell.

        A cell that holds no number is an error in `columns`, and NaN in `optional`.
        """
        every = [*columns, *optional]
        declared = _count(self.preamble[-1]) if self.preamble else None
        parts, total, in_quotes = [], 0, False
        for first, block in blocks(self.text, self.start):
            if (part := self._regular(block, every)) is None:
                rows: list[list[float]] = []
                for at, line in enumerate(block.split("\n"), first):
                    # A quoted note may run over several lines.
                    is_note = in_quotes and self.dialect.kinds(line).count("n") < 3
                    in_quotes = is_note != (line.count('"') % 2 == 1)
                    if is_note or _is_aside(line) or _is_total(line, self.dialect):
                        continue
                    count = _count(line)
                    # Each scan of a PTS file has a count of its own.
                    if count is not None and declared == total + len(rows):
                        declared += count
                    elif count is not None or line not in self.preamble:
                        rows.append(self._row(line, at, columns, optional))
                part = np.array(rows).reshape(-1, len(every))
            parts.append(part)
            total += len(part)
        if declared is not None and total < declared:
            last = self.text.rstrip().count("\n") + 1
            raise InputError(
                f"truncated: it ends at line {last}, after {total:,} of the {declared:,} points "
                "that its count declares"
            )
        return without_sums(np.concatenate(parts))

    def _regular(self, block: str, columns: Sequence[int]) -> np.ndarray | None:
        if self.kinds.strip("n") and may_hold_total(block):
            return None
        delimiter = self.dialect.delimiter
        if delimiter == ANY:
            block, delimiter = block.replace(",", " ").replace(";", " "), None
        elif self.dialect.mark == ",":
            if "." in block or delimiter == ",":
                return None
            block = block.replace(",", ".")
        lines = block.split("\n")
        # A text column would take in a remark mark, and so a row that was struck out.
        if 0 not in columns:
            lines = [line for line in lines if not REMARK.match(line)]
        row = [(f"c{i}", "f8" if i in columns else "U1") for i in range(len(self.kinds))]
        records = regular_rows(lines, delimiter, np.dtype(row))
        # After a quote that is never closed, numpy takes the next row for part of the cell.
        if records is None or ('"' in block and len(records) != sum(map(bool, lines))):
            return None
        return np.hstack([records[f"c{i}"] for i in columns])

    def _row(
        self, line: str, at: int, columns: Sequence[int], optional: Sequence[int]
    ) -> list[float]:
        cells, width = self.dialect.cells(line), len(self.kinds)
        if len(cells) != width and self.dialect.delimiter == "\t":
            cells = line.split() if len(line.split()) == width else cells
        # Only words, such as a surveyor's description, may be left off or run on.
        needed = max(*self.numeric, *columns) + 1
        runs_on = "w" not in self.kinds[needed:] and "n" in self.dialect.kinds(line)[width:]
        if len(cells) < needed or (len(cells) > width and runs_on):
            raise InputError(
                f"line {at} has {len(cells)} column{'s' * (len(cells) != 1)} where the others have "
                f"{len(self.kinds.rstrip())}: {quote(line)}"
            )
        row = []
        for cell in (cells[index] for index in columns):
            if (value := self.dialect.value(cell) if cell else np.nan) is None:
                raise InputError(f"line {at}: {quote(cell)} is not a number")
            if self.dialect.is_ambiguous(cell):
                raise InputError(
                    f"line {at}: {quote(cell)} is ambiguous, since other numbers have the decimal "
                    f"mark '{self.dialect.mark}'; save the file without thousands separators"
                )
            row.append(value)
        others = (self.dialect.value(cells[index]) for index in optional)
        return row + [np.nan if value is None else value for value in others]


def find_table(text: str) -> Table:
    """Find the rows of numbers in `text`."""
    if text.count("\0", 0, 4096) > 3:
        raise InputError("it holds binary data, or UTF-16 with no byte order mark, not plain text")
    sample = _sample(text)
    dialect = sniff(sample)
    shapes = [kinds for line in sample if (kinds := dialect.kinds(line)).count("n") >= 2]
    if not shapes:
        found = f"; it starts with {quote(text)}" if text.strip() else ""
        raise InputError(f"no points: no line holds three columns of numbers{found}")
    width = Counter(map(len, shapes)).most_common(1)[0][0]
    kinds = "".join(
        "w"
        if column.count("w") >= column.count("n") and "w" in column
        else max(set(column) - {"w"})
        for column in zip(*(shape for shape in shapes if len(shape) == width), strict=True)
    )
    cells = [row for line in sample if len(row := dialect.cells(line)) == width]
    has_fractions = any(_FRACTION.fullmatch(cell) for row in cells for cell in row)
    if dialect.delimiter == "," and not has_fractions:
        _refuse_split_numbers(cells)
    # A data frame whose columns have no names is saved under 0, 1, 2.
    nameless = [str(index) for index in range(width)] if has_fractions and dialect.delimiter else []
    start, preamble = 0, []
    for found_line in re.finditer(".+", text):
        start, line = found_line.start(), found_line[0]
        is_nameless = dialect.cells(line) in (nameless, ["", *nameless[:-1]])
        is_row = not (_is_aside(line) or is_nameless) and _is_row(line, dialect, kinds)
        if is_row and not _is_summary(line, dialect, text):
            break
        if not _EMPTY.fullmatch(line):
            preamble.append(line)
    return Table(text[: _end(text, start, dialect)], start, preamble, dialect, kinds, cells)


def _refuse_split_numbers(rows: list[list[str]]) -> None:
    """Refuse 1,05,2,50,3,25, whose every second cell is the decimals of the one before."""
    if any(len(row) == 6 and re.match(r"0\d", cell) for row in rows for cell in row[1::2]):
        raise InputError(
            "its commas seem to be both separators and decimal marks; save it with semicolons"
        )


def _sample(text: str) -> list[str]:
    """Return lines from all over the text."""
    if len(text) < 1 << 16:
        lines = [line for line in text.split("\n") if not _is_aside(line)]
        return lines[:: 1 + len(lines) // _SAMPLE]
    lines = []
    for start in range(0, len(text), len(text) // _SAMPLE):
        whole = text[start : start + 4096].split("\n")[1:-1]
        lines += [line for line in whole[:8] if not _is_aside(line)][:1]
    return lines


def _is_aside(line: str) -> bool:
    return bool(_EMPTY.fullmatch(line) or REMARK.match(line))


def _is_total(line: str, dialect: Dialect) -> bool:
    return may_hold_total(line) and any(map(TOTAL.search, dialect.cells(line)))


def _is_summary(line: str, dialect: Dialect, text: str) -> bool:
    """Whether a line at either end of the rows is labelled as their total, mean or the like."""
    labels = filter(STATISTIC.fullmatch, dialect.cells(line))
    # A word that other rows have too is a code for points.
    uses = (re.findall(rf"(?<!\w){re.escape(label)}(?!\w)", text) for label in labels)
    return _is_total(line, dialect) or any(len(found) == 1 for found in uses)


def _count(line: str) -> int | None:
    """Return the number on a line that holds one count and nothing else."""
    return whole_number(line.rstrip(" \t,;|").strip('"'))


def _is_row(line: str, dialect: Dialect, kinds: str) -> bool:
    """Whether a line is a row, even a faulty one, and so not a title."""
    found = dialect.kinds(line)
    pairs = zip(found.ljust(len(kinds)), kinds, strict=False)
    if all(this == "n" for this, usual in pairs if usual == "n"):
        return True
    filled = [cell for cell in dialect.cells(line) if cell]
    if found.count("n") < 2 or not any(map(_FRACTION.fullmatch, filled)):
        return False
    # "Origin 1.5 2.5" is a title, unless the rows start with a name too.
    is_typo = len(found) == len(kinds) and bool(re.search(r"\d", filled[0]))
    return found.strip()[0] == kinds.strip()[0] or is_typo


def _end(text: str, start: int, dialect: Dialect) -> int:
    """Return where the rows end, before closing words such as "END" or "1500 points"."""
    end = len(text)
    for _ in range(20):
        begin = text.rfind("\n", start, end - 1) + 1
        line = text[begin:end].rstrip("\n") if begin else ""
        kinds = dialect.kinds(line)
        is_prose = "w" in kinds and (
            kinds.count("n") < 2 or kinds.count("w") > kinds.count("n") == 2
        )
        is_closing = is_prose and re.search(r"[^\W\d]{3}", line)
        if not begin or not (_is_aside(line) or is_closing or _is_summary(line, dialect, text)):
            break
        end = begin
    return end
