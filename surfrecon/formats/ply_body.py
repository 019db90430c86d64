"""The rows of a PLY file, as columns.

Text is first parsed to one run of float64 values, which then reads like a binary body.
"""

import io
import re
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.ply_header import END, Element, Header
from surfrecon.formats.text import all_values, decode, odd_line, quote

_SKIPPED_ROWS = 1 << 16


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of one element."""

    element: Element
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    lists: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """Each list's length in every row, and its values end to end."""


def read_rows(
    file: BinaryIO, header: Header, wanted: Collection[str], chunk: int | None = None
) -> Iterator[Rows]:
    """Yield the `wanted` elements, whole or `chunk` rows at a time, and check the others."""
    if not header.is_text:
        yield from _elements(file, header, wanted, chunk)
        return
    file.seek(0)
    text = decode(file.read())
    start = next(re.finditer(END, text)).end()
    body = io.BytesIO(all_values(text, start).data)
    try:
        yield from _elements(body, header, wanted, chunk)
        if body.read(1):
            raise InputError("it holds more values than its header declares")
    except InputError as error:
        first = header.elements[0]
        rows = 0 if any(p.length is not None for p in first.properties) else first.count
        raise InputError(f"{error}; {odd_line(text, start, rows, len(first.properties))}") from None


def check_size(file: BinaryIO, header: Header) -> int:
    """Refuse a header that declares more than the file can hold; return the bytes to spare."""
    left = _bytes_left(file)
    for element in header.elements:
        left -= element.count * element.least_row
        if left < 0:
            raise _truncated(element)
    return left


def _elements(
    file: BinaryIO, header: Header, wanted: Collection[str], chunk: int | None
) -> Iterator[Rows]:
    check_size(file, header)
    for element in header.elements:
        if not element.count or not element.properties:
            continue
        step = (chunk or element.count) if element.name in wanted else _SKIPPED_ROWS
        for done in range(0, element.count, step):
            count = min(step, element.count - done)
            rows = _even_rows(file, element, count) or _ragged_rows(file, element, count)
            if element.name in wanted:
                yield rows


def _even_rows(file: BinaryIO, element: Element, count: int) -> Rows | None:
    """Read rows in one piece, if their lists are as long as those of the first."""
    start = file.tell()
    first = _ragged_rows(file, element, 1)
    size = (file.tell() - start) * count
    file.seek(start)
    if size > _bytes_left(file):
        return None
    data = np.empty((count, size // count), np.uint8)
    if file.readinto(data.reshape(-1)) != size:  # type: ignore[attr-defined]
        raise _truncated(element)
    rows, offset = Rows(element), 0

    def take(kind: np.dtype, width: int) -> np.ndarray:
        nonlocal offset
        offset += width * kind.itemsize
        return data[:, offset - width * kind.itemsize : offset].view(kind)

    for item in element.properties:
        if item.length is None:
            rows.columns.setdefault(item.name, take(item.value, 1)[:, 0])
            continue
        length, lengths = int(first.lists[item.name][0][0]), take(item.length, 1)[:, 0]
        if (lengths != length).any():
            file.seek(start)
            return None
        rows.lists[item.name] = (np.full(count, length), take(item.value, length).reshape(-1))
    return rows


def _ragged_rows(file: BinaryIO, element: Element, count: int) -> Rows:
    """Read rows one at a time, since each starts where the lists before it end."""
    left = _bytes_left(file)
    plan: list[tuple[int, struct.Struct | None, list[int], bytearray]] = [
        (p.value.itemsize, None if p.length is None else _format(p.length), [], bytearray())
        for p in element.properties
    ]
    for _ in range(count):
        for size, prefix, lengths, values in plan:
            if prefix is not None:
                if (left := left - prefix.size) < 0:
                    raise _truncated(element)
                (length,) = prefix.unpack(file.read(prefix.size))
                if length < 0 or length % 1 != 0:
                    raise InputError(f"damaged: {quote(element.name)} has a list of {length} items")
                lengths.append(int(length))
                size *= int(length)
            if (left := left - size) < 0:
                raise _truncated(element)
            values += file.read(size)
    rows = Rows(element)
    for item, (_, prefix, lengths, values) in zip(element.properties, plan, strict=True):
        if prefix is None:
            rows.columns.setdefault(item.name, np.frombuffer(values, item.value))
        else:
            rows.lists[item.name] = (np.array(lengths), np.frombuffer(values, item.value))
    return rows


def _format(kind: np.dtype) -> struct.Struct:
    code = {"i8": "q", "u8": "Q", "i4": "i", "u4": "I"}.get(kind.str[1:], kind.char)
    return struct.Struct(kind.str[0].replace("|", "=") + code)


def _bytes_left(file: BinaryIO) -> int:
    here = file.tell()
    end = file.seek(0, io.SEEK_END)
    return end - file.seek(here)


def _truncated(element: Element) -> InputError:
    return InputError(
        f"truncated: it ends before the {element.count:,} {quote(element.name)} rows "
        "that its header declares"
    )
