"""Gaussian splats in Niantic's SPZ, versions 2 to 4: github.com/nianticlabs/spz.

Each property is one run of bytes. Up to version 3 the whole file is compressed with gzip, which has
been undone before it comes here. In version 4 each run is compressed with Zstandard.
"""

import io
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.files import library_errors
from surfrecon.formats.scan import Scan
from surfrecon.formats.splats import base_colors, check_count, shape_fields, with_largest

_HEADER = struct.Struct("<4sIIBBBB")
_COLOR_SCALE = 0.15  # of the harmonic's coefficient, so that a byte holds colours beyond white


def read(path: Path) -> Iterator[Scan]:
    """Yield all the splats at once."""
    with path.open("rb") as file, library_errors():
        magic, version, count, _, fraction, _, runs = _HEADER.unpack(file.read(_HEADER.size))
        if magic != b"NGSP":
            raise InputError("not in SPZ format: it does not start with NGSP")
        if version not in (2, 3, 4):
            raise InputError(f"it is SPZ version {version}, and only 2 to 4 can be read")
        if not check_count(count):
            return
        widths = (9, 1, 3, 3, 3 if version == 2 else 4)
        sources = _unpacked_runs(file, runs) if version == 4 else iter([file] * len(widths))
        data = [next(sources, io.BytesIO()).read(count * width) for width in widths]
    if sum(map(len, data)) < count * sum(widths):
        raise InputError(f"truncated or damaged: it lacks some of its {count:,} splats")
    centres, opacities, colors, sizes, turns = (
        np.frombuffer(run, np.uint8).reshape(count, -1) for run in data
    )
    low, middle, high = np.moveaxis(centres.reshape(count, 3, 3), 2, 0)
    yield Scan(
        (low + 256.0 * middle + 65536.0 * high.view(np.int8)) / 2.0**fraction,
        colors=base_colors((colors / 255 - 0.5) / _COLOR_SCALE),
        weights=opacities[:, 0] / 255,
        fields=shape_fields(np.exp(sizes / 16 - 10), np.roll(_quaternions(turns), 1, axis=1)),
    )


def _unpacked_runs(file: io.BufferedIOBase, count: int) -> Iterator[io.BufferedIOBase]:
    """Each run of version 4 as a file, given one that stands after the header's first part."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    file.seek(int.from_bytes(file.read(4), "little"))
    lengths = [length for length, _ in struct.iter_unpack("<QQ", file.read(16 * count))]
    rest = io.BytesIO(file.read())
    for length in lengths:
        yield zstd.open(io.BytesIO(rest.read(length)))


def _quaternions(packed: np.ndarray) -> np.ndarray:
    """(n, 4) as x, y, z, w, from the three bytes of version 2 or the four of later ones."""
    if packed.shape[1] == 3:
        return with_largest(packed / 127.5 - 1, np.full(len(packed), 3))
    words = packed.view("<u4")
    others = words >> np.array([20, 10, 0])
    signs = np.where(others & 512, -1, 1)
    return with_largest(signs * (others & 511) / (511 * np.sqrt(2)), words[:, 0] >> 30)
