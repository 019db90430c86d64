"""Gaussian splats in the `.splat` file of Kevin Kwok's web viewer: records with no header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import Scan
from surfrecon.formats.splats import shape_fields

_RECORD = np.dtype(
    [("centre", "<f4", 3), ("sizes", "<f4", 3), ("rgba", "u1", 4), ("turn", "u1", 4)]
)


def read(path: Path) -> Iterator[Scan]:
    """Yield all the splats at once."""
    if path.stat().st_size % _RECORD.itemsize:
        raise InputError("truncated or damaged: its size is no multiple of a splat's 32 bytes")
    rows = np.fromfile(path, _RECORD)
    turns = rows["turn"] / 128 - 1
    # With no header, only the quaternions tell this format from any other bytes.
    if np.median(np.abs(np.linalg.norm(turns, axis=1) - 1)) > 0.05:
        raise InputError("not in SPLAT format: its rotations do not have unit length")
    colors, opacities = rows["rgba"][:, :3], rows["rgba"][:, 3] / 255
    shapes = shape_fields(rows["sizes"], turns)
    yield Scan(rows["centre"], colors=colors, weights=opacities, fields=shapes)
