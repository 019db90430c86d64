"""The options of an extraction, and the refusal of a mesh that would not fit in memory."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon._support.memory import available_memory
from surfrecon.errors import InputError
from surfrecon.spatial.neighbours import find_neighbourhoods
from surfrecon.spatial.vectors import spread_rows

FillHoles = float | Literal["all"] | None
FACES_PER_AREA = 3.0  # marching cubes makes about this many faces for each voxel² of surface
BYTES_PER_FACE = 400  # of a marched face, at the peak of an extraction


class Meshing(NamedTuple):
    """The options of `surfrecon.extract_mesh`, after `checked_meshing`."""

    voxel_size: float | None
    tolerance: float | None
    bounds: np.ndarray | None
    trim: float | None
    fill_holes: float | None  # infinite for "all"
    keep_largest: bool

    @property
    def partial(self) -> bool:
        """Whether only some of the surface is asked for."""
        return self.bounds is not None or self.keep_largest

    @property
    def leeway(self) -> float:
        """How far from θ the options allow the mesh to lie."""
        return max((self.voxel_size or 0) / 2, self.tolerance or 0)


def checked_meshing(
    voxel_size: float | None = None,
    tolerance: float | None = None,
    bounds: ArrayLike | None = None,
    trim: float | None = None,
    fill_holes: FillHoles = None,
    keep_largest: bool = False,
) -> Meshing:
    """Raise `InputError` for an option that makes no sense."""
    box = None if bounds is None else floats("bounds", bounds)
    if box is not None and (box.shape != (2, 3) or (box[0] >= box[1]).any()):
        raise InputError("bounds must be two corners (low, high), with low < high on every axis")
    if isinstance(fill_holes, str) and fill_holes != "all":
        raise InputError(f'fill_holes must be a length or "all", not {fill_holes!r}')
    return Meshing(
        _length("voxel_size", voxel_size),
        _length("tolerance", tolerance),
        box,
        _length("trim", trim, zero=True),
        math.inf if isinstance(fill_holes, str) else _length("fill_holes", fill_holes, zero=True),
        bool(keep_largest),
    )


def _length(name: str, value: float | None, zero: bool = False) -> float | None:
    return None if value is None else number(name, value, zero=zero)


def rough_area(points: np.ndarray) -> float:
    """The area of the surface that raw points lie on, from a few of them."""
    if len(points) <= 20:
        return 0.0
    areas = find_neighbourhoods(points[spread_rows(len(points), 20_000)], 10).areas
    return float(np.median(areas)) * len(areas)


def require_room(area: float, voxel_size: float) -> None:
    """Refuse a voxel size at which a surface of this area would not fit in memory."""
    needed = BYTES_PER_FACE * FACES_PER_AREA * area / voxel_size / voxel_size
    if needed > 1e9 and needed > (available := available_memory()):
        smallest = 1.1 * np.sqrt(BYTES_PER_FACE * FACES_PER_AREA * area / available)
        raise InputError(
            f"a voxel size of {voxel_size:.3g} needs about {needed / 1e9:.3g} GB, and "
            f"{available / 1e9:.3g} GB is available; {smallest:.2g} or more would fit"
        )
