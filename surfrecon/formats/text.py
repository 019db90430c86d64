"""Text to numbers, for every format that is written as text."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import webencodings
from numpy.typing import DTypeLike

from surfrecon.errors import InputError

# Characters parsed at once. Only a block with an irregular line leaves numpy's C parser.
_BLOCK = 1 << 18
_LINES = 1 << 13
# How Microsoft's C library and spreadsheets write a missing value.
_MISSING = re.compile(
    r"(?i)[-+]?(1\.#(qnan|snan|ind|inf)\d*|nan\(\w*\))|#?n/?a|null|none|#[a-z/0]+[!?]"
)


def decode(data: bytes) -> str:
    """Return the text of a file, with "\\n" for each line end."""
    text: str = webencodings.decode(data, "utf-8")[0]
    if "\r" in text:
        text = re.sub(r"\r\r?\n?", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")
    # DOS programs end a file with Ctrl-Z.
    return text.replace("\r", "\n").removesuffix("\x1a")


def quote(text: str) -> str:
    """Return a piece of a file, short and escaped, for a message."""
    shown = ascii(text.strip()[:60])
    return shown if len(shown) <= 60 else f"{shown[:56]}...{shown[0]}"


def number(word: str) -> float | None:
    """Return the value of a word, NaN for a missing value, or None if it is no number."""
    try:
        return None if "_" in word else float(word)
    except ValueError:
        return np.nan if _MISSING.fullmatch(word.strip()) else None


def whole_number(word: str) -> int | None:
    """Return the value of a count, or None if the word is no count."""
    return int(word) if re.fullmatch(r"\s*[0-9]{1,30}\s*", word) else None


def blocks(text: str, start: int = 0) -> Iterator[tuple[int, str]]:
    """Cut `text[start:]` at line ends. Yield each piece after the number of its first line."""
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        stop = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield line, text[start:stop]
        line += text.count("\n", start, stop)
        start = stop


def regular_rows(
    lines: Sequence[str], delimiter: str | None = None, row: DTypeLike = float
) -> np.ndarray | None:
    """Parse lines in C. Return None unless all hold numbers only, and equally many."""
    if not any(map(str.strip, lines)):
        return None
    try:
        return np.loadtxt(lines, row, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    except ValueError:
        return None


def line_values(line: str, line_number: int) -> list[float]:
    """Return the numbers between the blanks of a line."""
    values = []
    for word in [] if line.lstrip().startswith("#") else line.split():
        if (value := number(word.replace(",", "."))) is None:
            raise InputError(f"line {line_number}: {quote(word)} is not a number")
        values.append(value)
    return values


def padded_rows(
    lines: Sequence[str], widths: Sequence[int], line_number: Callable[[int], int]
) -> np.ndarray:
    """Parse lines that each have one of `widths`, with NaN after the end of a shorter one."""
    parts = [np.empty((0, widths[0]))]
    for start in range(0, len(lines), _LINES):
        block = lines[start : start + _LINES]
        part = regular_rows(block)
        if part is None or part.shape[1] not in widths or len(part) != len(block):
            rows = [[number(word.replace(",", ".")) for word in line.split()] for line in block]
            for index, row in enumerate(rows):
                if None in row or len(row) not in widths:
                    at = line_number(start + index)
                    found = len(line_values(block[index], at))
                    raise InputError(f"line {at} has {found} values, not one of {list(widths)}")
            width = max(map(len, rows))
            part = np.array([row + [np.nan] * (width - len(row)) for row in rows])
        parts.append(part)
    table = np.full((len(lines), max(part.shape[1] for part in parts)), np.nan)
    for start, part in zip(range(0, len(lines), _LINES), parts[1:], strict=True):
        table[start : start + _LINES, : part.shape[1]] = part
    return table


def all_values(text: str, start: int = 0) -> np.ndarray:
    """Return the numbers in `text[start:]` as one flat array, however they fall into lines."""
    parts = [np.empty(0)]
    for first, block in blocks(text, start):
        values = regular_rows([block.replace("\n", " ").replace(",", ".")])
        if values is None:
            lines = enumerate(block.split("\n"), first)
            values = np.array([value for at, line in lines for value in line_values(line, at)])
        parts.append(values.ravel())
    return np.concatenate(parts)


def odd_line(text: str, start: int, rows: int, width: int) -> str:
    """Point at the first of `rows` lines that lacks `width` values, else at the last line."""
    last = text.count("\n", 0, start)
    for first, block in blocks(text, start):
        for at, line in enumerate(block.split("\n"), first):
            if found := len(line_values(line, at)):
                last, rows = at, rows - 1
                if rows >= 0 and found != width:
                    return f"line {at} has {found} values, not {width}"
    return f"it ends at line {last}"
