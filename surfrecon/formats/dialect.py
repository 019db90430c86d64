"""How a table of text separates its cells and writes its numbers."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surfrecon.formats.text import number

# None is any run of blanks, and ANY any run of blanks, commas and semicolons.
ANY = "any"
_DELIMITERS = (";", "|", ",", "\t", None, ANY)
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9]\d{{0,2}}([{other} '’\xa0\u202f])\d{{3}}(\1\d{{3}})*(\{mark}\d*)?"
    )
    for mark, other in (".,", ",.")
}
# A thousand and something, or one and something.
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A measurement in brackets, with a unit or with its sign last. It must be refused as a number,
# not passed over as a word, or the next column would take its place.
_DRESSED = re.compile(r"[(\[]?[-+]?\d+[.,]\d+ ?([-)\]]|[mck]?m|ft|in)?$")


@dataclass(frozen=True)
class Dialect:
    """A delimiter and a decimal mark."""

    delimiter: str | None
    mark: str = "."

    @property
    def other_mark(self) -> str:
        """The mark that can only group thousands."""
        return "." if self.mark == "," else ","

    def cells(self, line: str) -> list[str]:
        """Split a line, without quotes, padding or a closing remark."""
        line = re.sub(r"\s(#\s|//).*", "", line)
        if self.delimiter == ANY:
            return re.sub("[,;]", " ", line).split()
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.delimiter)]
        if self.delimiter is None:
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        try:
            row = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error:
            return [line]
        return [cell.strip() for cell in row]

    def value(self, cell: str) -> float | None:
        """Return a cell's number, or None if it holds none."""
        cell = cell.replace("−", "-")
        if grouped := _GROUPED[self.mark].fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        return number(cell.replace(",", "."))

    def is_ambiguous(self, cell: str) -> bool:
        """Whether a cell is like 1,234 in a file of decimal points, or the reverse."""
        return self.other_mark in cell and bool(_TWO_READINGS.fullmatch(cell))

    def kinds(self, line: str) -> str:
        """Return a letter for each cell: n for a number, w for words, and a blank for nothing."""
        return "".join(
            " "
            if not cell
            else "w"
            if self.value(cell) is None and not _DRESSED.match(cell)
            else "n"
            for cell in self.cells(line)
        )


def sniff(lines: Sequence[str]) -> Dialect:
    """Return the dialect that makes the most regular table of numbers out of sample lines."""

    def merit(dialect: Dialect) -> tuple[int, ...]:
        rows = [kinds for line in lines if (kinds := dialect.kinds(line)).count("n") >= 2]
        full = [kinds for kinds in rows if kinds.count("n") >= 3]
        # One stray line, such as a title, must not decide.
        enough = 2 * len(full) > len(rows) > len(lines) // 4
        usual = Counter(full or rows).most_common(1)
        words = usual[0][0].count("w") if usual else 0
        return enough, 2 * len(rows) > len(lines), bool(rows), -words, -len(set(map(len, full)))

    text = "".join(lines)
    candidates = [
        _with_mark(Dialect(delimiter), lines)
        for delimiter in _DELIMITERS
        if delimiter is None or ("." if delimiter == ANY else delimiter) in text
    ]
    return max(candidates, key=merit)


def _with_mark(dialect: Dialect, lines: Sequence[str]) -> Dialect:
    """Choose the decimal mark by the cells that have one reading, and else by the others."""
    sure: Counter[str] = Counter()
    unsure: Counter[str] = Counter()
    for line in lines:
        for cell in dialect.cells(line):
            if found := re.fullmatch(r"[-+−\d.,'’\s]*([.,])\d+([eE][-+]?\d+)?", cell[:60]):
                mark = found[1]
                if cell.count(mark) > 1:
                    # Only groups of thousands repeat a mark; dates do too, and tell nothing.
                    other = Dialect(None, mark).other_mark
                    sure[other] += bool(_GROUPED[other].fullmatch(cell))
                else:
                    (unsure if _TWO_READINGS.fullmatch(cell) else sure)[mark] += 1
    comma = (sure[","], unsure[","]) > (sure["."], unsure["."])
    return replace(dialect, mark="," if comma else ".")
