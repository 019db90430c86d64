"""The header of a PLY file."""

import re
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.text import decode, quote, whole_number

END = r"(?im)(?:^|(?<=\r))[ \t]*end_header[ \t]*"
_LONGEST = 1 << 22
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    name: code
    for code, names in {
        "i1": "char int8",
        "u1": "uchar uint8",
        "i2": "short int16",
        "u2": "ushort uint16",
        "i4": "int int32",
        "u4": "uint uint32",
        "i8": "int64",
        "u8": "uint64",
        "f2": "half float16",
        "f4": "float float32",
        "f8": "double float64",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Property:
    """One value of each row, or a list of values after its length."""

    name: str
    """In lower case."""
    spelling: str
    declared: np.dtype
    value: np.dtype
    """The type to read, which for text is float64 whatever is declared."""
    length: np.dtype | None = None


@dataclass(frozen=True)
class Element:
    """A table of `count` rows."""

    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def least_row(self) -> int:
        """The bytes in a row whose lists are empty."""
        return sum((p.value if p.length is None else p.length).itemsize for p in self.properties)


@dataclass(frozen=True)
class Header:
    """What a file holds. The values of a text file are all float64, as they are once parsed."""

    is_text: bool
    elements: list[Element]
    comments: list[str]

    @property
    def vertices(self) -> Element:
        """The element that holds the points."""
        for name in ("vertex", "vertices", "point", "points"):
            for element in self.elements:
                if element.name == name and element.count and element.properties:
                    return element
        raise InputError("it holds no points")


def read_header(file: BinaryIO) -> Header:
    """Parse the header. A binary file is left at its first byte of data."""
    head = file.read(1 << 12)
    if decode(head).split(maxsplit=1)[:1] not in (["ply"], ["PLY"]):
        raise InputError(f"not a PLY file: it starts with {quote(decode(head))}")
    # The search must not succeed on a line end that is cut in two.
    while (more := file.read(len(head))) and len(head) < _LONGEST:
        found, head = re.search(END, decode(head)), head + more
        if found:
            break
    text = decode(head)
    if (end := re.search(END, text)) is None:
        raise InputError("truncated or damaged: the header has no end_header line")
    header = _parse(text[: end.start()].split("\n"))
    if not header.is_text:
        # In a header of bare carriage returns, a line feed after the last one is data.
        line_end = r"\r" if re.match(rb"\w+\r[^\r\n]", head) else r"\r*\n"
        if (data := re.search((END + line_end).encode(), head)) is None:
            raise InputError("truncated or damaged: no data follows end_header")
        file.seek(data.end())
    return header


def _parse(lines: list[str]) -> Header:
    encoding = None
    elements: list[Element] = []
    comments = []
    for at, line in enumerate(lines, 1):
        keyword, *words = line.lower().split() or [""]
        if keyword == "format" and words and words[0] in _ORDERS and not elements:
            encoding = words[0]
        elif keyword == "element" and len(words) == 2 and whole_number(words[1]) is not None:
            elements.append(Element(words[0], int(words[1])))
        elif keyword == "property" and elements and encoding and (new := _property(line, encoding)):
            elements[-1].properties.append(new)
        elif keyword in ("format", "element", "property"):
            raise InputError(f"line {at} of the header is not valid PLY: {quote(line)}")
        elif keyword in ("comment", "obj_info"):
            comments.append(line.lstrip()[len(keyword) + 1 :])
    if encoding is None:
        raise InputError("the header has no format line")
    return Header(encoding == "ascii", elements, comments)


def _property(line: str, encoding: str) -> Property | None:
    words = line.lower().split()[1:]
    is_list = words[:1] == ["list"]
    kinds, name = (words[1:3], words[3:]) if is_list else (words[:1], words[1:])
    if not name or not all(kind in _TYPES for kind in kinds):
        return None
    codes = ["f8" if encoding == "ascii" else _TYPES[kind] for kind in kinds]
    types = [np.dtype(_ORDERS[encoding] + code) for code in codes]
    spelling, declared = " ".join(line.split()[-len(name) :]), np.dtype(_TYPES[kinds[-1]])
    return Property(" ".join(name), spelling, declared, types[-1], types[0] if is_list else None)
