"""Points from PCD, the Point Cloud Library's format.

pypcd4 decodes binary data. The header and text rows are read here, since it refuses versions
before 0.7, comments that are not UTF-8, and tabs or trailing blanks in rows.
"""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import with_packed_colors
from surfrecon.formats.fields import as_declared
from surfrecon.formats.scan import Scan, assemble
from surfrecon.formats.stations import is_station
from surfrecon.formats.text import all_values, decode, number, odd_line, quote, whole_number

_DATA = r"(?im)^[ \t]*DATA[ \t]+(\w+)[ \t\r]*(?:\n|\Z)"
_TYPES = {"F4", "F8", "U1", "U2", "U4", "U8", "I1", "I2", "I4", "I8"}
_IDENTITY = [0, 0, 0, 1, 0, 0, 0]
# LZF's longest match is 264 bytes, and takes 3.
_BEST_RATIO = 88


@dataclass(frozen=True)
class _Header:
    names: list[str]
    types: list[str]
    counts: list[int]
    points: int
    is_grid: bool
    pose: list[float]


def read(path: Path) -> Iterator[Scan]:
    """Yield the cloud. Its VIEWPOINT says where the sensor stood, and does not move the points."""
    data = path.read_bytes()
    head = decode(data[: 1 << 16])
    if (end := re.search(_DATA, head)) is None:
        raise InputError(f"truncated or not PCD: no DATA line follows {quote(head)}")
    header, encoding = _header(head[: end.start()]), end[1].lower()
    if encoding == "ascii":
        columns = _text_columns(decode(data), end.end(), header)
    elif encoding.startswith("binary") and (raw_end := re.search(_DATA.encode(), data)):
        columns = _binary_columns(data[raw_end.end() :], header, encoding != "binary")
    else:
        raise InputError(f"its DATA is {quote(encoding)}, not ascii, binary or binary_compressed")
    columns.pop("_", None)
    scan, types = (
        with_packed_colors(assemble(columns)),
        dict(zip(header.names, header.types, strict=True)),
    )
    fields = {name: as_declared(v, types[name].lower()) for name, v in scan.fields.items()}
    scan = replace(scan, fields=fields)
    if header.is_grid:
        # Some drivers mark a pixel with no return by zeros instead of NaN.
        empty = (scan.points == 0).all(axis=1, keepdims=True)
        scan = replace(
            scan, points=np.where(empty, np.nan, scan.points) if empty.sum() > 1 else scan.points
        )
    # Any writer fills in the identity, which only a sensor's own grid of pixels makes credible.
    position, from_sensor = np.array(header.pose[:3]), header.is_grid
    if header.pose != _IDENTITY:
        from_sensor = is_station(scan.points, position, is_turned=any(header.pose[4:]))
    if from_sensor:
        scan = replace(scan, viewpoint=position)
    yield scan


def _header(text: str) -> _Header:
    entries = {words[0].upper(): words[1:] for line in text.split("\n") if (words := line.split())}

    def invalid(key: str) -> InputError:
        found = quote(" ".join(entries[key])) if key in entries else "missing"
        return InputError(f"its header is damaged: {key} is {found}")

    def counts(key: str, default: list[int]) -> list[int]:
        words = entries.get(key, [str(value) for value in default])
        if len(words) != len(default) or any(whole_number(word) is None for word in words):
            raise invalid(key)
        return [int(word) for word in words]

    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names:
        raise invalid("FIELDS")
    sizes, repeats = counts("SIZE", [4] * len(names)), counts("COUNT", [1] * len(names))
    kinds = entries.get("TYPE", ["F"] * len(names))
    types = [f"{kind.upper()}{size}" for kind, size in zip(kinds, sizes, strict=False)]
    if len(kinds) != len(names) or not _TYPES.issuperset(types):
        raise invalid("TYPE")
    if min(repeats) < 1 or sum(repeats) > 1 << 16:
        raise invalid("COUNT")
    (width,), (height,) = counts("WIDTH", [0]), counts("HEIGHT", [1])
    (points,) = counts("POINTS", [width * height])
    if not points:
        raise InputError("it holds no points")
    words = entries.get("VIEWPOINT", [str(value) for value in _IDENTITY])
    pose = [value for word in words if (value := number(word.replace(",", "."))) is not None]
    if len(pose) != 7:
        raise invalid("VIEWPOINT")
    is_grid = min(width, height) > 1 and width * height == points
    return _Header(names, types, repeats, points, is_grid, pose)


def _text_columns(text: str, start: int, header: _Header) -> dict[str, np.ndarray]:
    values = all_values(text, start)
    counts = header.counts
    # PCL leaves padding out of text, though not every writer does.
    if len(values) != header.points * sum(counts):
        counts = [0 if name == "_" else n for name, n in zip(header.names, counts, strict=True)]
    if len(values) != header.points * sum(counts):
        fault = "truncated: fewer" if len(values) < header.points * sum(counts) else "it has more"
        raise InputError(
            f"{fault} values than the {header.points:,} points that its header declares; "
            + odd_line(text, start, header.points, sum(counts))
        )
    table = values.reshape(header.points, sum(counts))
    starts = np.cumsum(counts) - counts
    return {
        name: table[:, at]
        for name, at, n in zip(header.names, starts, counts, strict=True)
        if n == 1
    }


def _binary_columns(body: bytes, header: _Header, compressed: bool) -> dict[str, np.ndarray]:
    from pypcd4 import PointCloud

    sizes = [int(kind[1]) for kind in header.types]
    stored = size = header.points * int(np.dot(sizes, header.counts))
    if compressed:
        packed, unpacked = struct.unpack_from("<II", body) if len(body) >= 8 else (1 << 32, size)
        stored = packed + 8
        if unpacked != size or size > packed * _BEST_RATIO:
            raise InputError(f"damaged: its data is not the size of {header.points:,} points")
    if len(body) < stored:
        raise InputError(
            f"truncated: it ends before the {header.points:,} points that its header declares"
        )
    plain_header: dict[str, Sequence[object]] = {
        "FIELDS": [f"f{index}" for index in range(len(sizes))],
        "SIZE": sizes,
        "TYPE": [kind[0] for kind in header.types],
        "COUNT": header.counts,
        "WIDTH": [header.points],
        "POINTS": [header.points],
        "DATA": ["binary_compressed" if compressed else "binary"],
    }
    text = "".join(f"{key} {' '.join(map(str, words))}\n" for key, words in plain_header.items())
    try:
        records = PointCloud.from_fileobj(
            io.BufferedReader(io.BytesIO(text.encode() + body))
        ).pc_data
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError("damaged: its data does not decompress") from error
    return {
        name: records[f"f{index}"]
        for index, name in enumerate(header.names)
        if header.counts[index] == 1
    }
