"""Points from a NumPy array, of three or six columns or of records, in memory or in a .npy file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import with_packed_colors
from surfrecon.formats.files import library_errors
from surfrecon.formats.guess import is_unit
from surfrecon.formats.scan import COLOR, NORMAL, POINT, Scan, assemble

_SAMPLE = 20_000
# The names of fields that hold a whole vector.
_VECTORS = {
    **dict.fromkeys(("xyz", "point", "points", "pos", "position", "positions"), POINT),
    **dict.fromkeys(("normal", "normals"), NORMAL),
    **dict.fromkeys(("rgb", "rgba", "color", "colors", "colour", "colours"), COLOR),
}


def read(path: Path) -> Iterator[Scan]:
    """Yield the array. Nothing is unpickled."""
    with library_errors():
        # A map checks the declared shape against the file's size before any memory is taken.
        try:
            array = np.array(np.lib.format.open_memmap(path, "r"))
        except ValueError as error:
            if "Python objects" not in str(error):
                raise
            raise InputError("it holds pickled objects; save a plain array of numbers") from None
    if array.dtype.names:
        yield record_scan(array)
    elif array.dtype.kind in "iuf" and array.shape[1:] in ((3,), (6,)):
        yield array_scan(array)
    else:
        raise InputError(
            f"it holds {array.dtype.name} of shape {array.shape}, "
            "not numbers of shape (n, 3) or (n, 6), nor records with x, y and z"
        )


def record_scan(records: np.ndarray) -> Scan:
    """Return the scan of a structured array, such as PDAL's, by the names of its fields."""
    records, columns = records.reshape(-1), {}
    for name in records.dtype.names or ():
        values = records[name]
        if values.dtype.kind in "biuf":
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
            if values.ndim == 1:
                columns[name] = values
            elif values.ndim == 2:
                columns |= dict(zip(_VECTORS.get(name.lower(), ()), values.T, strict=False))
    return with_packed_colors(assemble(columns))


def array_scan(array: np.ndarray) -> Scan:
    """Return the scan of (n, 3) points, or of (n, 6) points with their normals."""
    if array.shape[1] == 3:
        return Scan(array)
    points, rest = array[:, :3], array[:, 3:]
    sample = np.nan_to_num(rest[:: 1 + len(rest) // _SAMPLE].astype(np.float64))
    # Normals of any length are fine, but those of a real surface do not fill one octant.
    in_range = len(sample) > 16 and 0 <= sample.min() <= sample.max() <= 65535
    if in_range and np.ptp(sample, axis=0).all() and not is_unit(sample):
        remark = "the last three columns are never negative nor of unit length, so they were read"
        return Scan(points, colors=rest, remark=f"{remark} as colours and not as normals")
    return Scan(points, normals=rest)
