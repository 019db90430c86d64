"""Numbers and comments as lines of text."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from surfrecon.spatial.boxes import longest_side

BLOCK = 1 << 15
"""Rows formatted or packed at a time, few enough to stay in the processor's cache."""

# Open3D's PLY reader refuses header lines of 1,024 bytes, and its OFF reader has the same buffer.
_COMMENT_LENGTH = 900


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out as in Python source."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def header_text(text: str) -> str:
    """`text` as one line of ASCII that no reader takes for a part of the format."""
    text = printable(" ".join(text.split())).encode("ascii", "backslashreplace").decode()
    # Some PLY readers act on these words wherever they stand in a line.
    return re.sub("(?i)end_header|texturefile", lambda m: _escape_first(m[0]), text)


def comment_lines(marker: str, notes: Iterable[tuple[str, str]]) -> str:
    """ASCII lines `marker name value`. A long value goes on in further lines of the same name."""
    lines = []
    for name, value in notes:
        text = header_text(value)
        for start in range(0, len(text), _COMMENT_LENGTH):
            # In OBJ, a backslash that ends a line joins the next line to it.
            piece = re.sub(r"\\$", r"\\ ", text[start : start + _COMMENT_LENGTH])
            lines.append(f"{marker} {name} {piece}\n")
    return "".join(lines)


def _escape_first(word: str) -> str:
    return f"\\x{ord(word[0]):02x}{word[1:]}"


def position_format(points: np.ndarray) -> str:
    """A format for x, y and z that keeps a billionth of the extent, however far from zero."""
    extent = longest_side(points)
    digits = min(17, 10 + math.ceil(math.log10(np.abs(points).max() / extent))) if extent else 17
    return " ".join([f"%.{digits}g"] * 3)


def text_rows(line: str, columns: Sequence[np.ndarray]) -> Iterator[bytes]:
    """Blocks of lines, each made by `line % row` from the columns set side by side."""
    for start in range(0, len(columns[0]), BLOCK):
        rows = np.column_stack([column[start : start + BLOCK] for column in columns])
        yield (f"{line}\n" * len(rows) % tuple(rows.ravel().tolist())).encode()
