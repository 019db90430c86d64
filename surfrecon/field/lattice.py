"""The nodes of a distance grid, and the refusal of one that would not fit in memory."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon._support.memory import available_memory
from surfrecon.errors import InputError
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.spatial.boxes import box_around

BYTES_PER_NODE = 4
_MARGIN = 0.1  # of the scan's longest side
_STEPS = 128  # along the longest side of a lattice whose step is not given
_ANGULAR = 100  # axes whose units differ by this factor are degrees beside lengths


class Lattice(NamedTuple):
    """Node (i, j, k) lies at `origin + steps * (i, j, k)`, in the scan's coordinates."""

    origin: np.ndarray
    steps: np.ndarray
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def nodes(self, start: int, stop: int) -> np.ndarray:
        """The places of a range of nodes, in which k runs fastest."""
        indices = np.unravel_index(np.arange(start, stop), self.shape)
        return self.origin + self.steps * np.column_stack(indices)


def axis_units(frame: LocalFrame) -> np.ndarray:
    """The true length of one unit along each of the scan's axes."""
    return np.linalg.norm(frame.matrix, axis=0)


def lay_out(
    points: np.ndarray, frame: LocalFrame, step: ArrayLike | None, bounds: ArrayLike | None
) -> Lattice:
    """The lattice of `ImplicitSurface.grid`, for a scan with these `points` in its local frame."""
    units = axis_units(frame)
    low, high = _around(frame.undo(points), units) if bounds is None else _checked_bounds(bounds)
    if step is None:
        steps = (((high - low) * units).max() or 1.0) / _STEPS / units
    else:
        steps = _checked_steps(step, units)
    # A side that is a whole number of steps must not get one more from rounding.
    counts = np.ceil((high - low) / steps - 1e-6) + 1
    needed, available = BYTES_PER_NODE * math.prod(counts.tolist()), available_memory()
    if needed > available:
        raise InputError(
            f"a grid of {' × '.join(f'{count:.9g}' for count in counts)} nodes needs "
            f"{needed / 1e9:.3g} GB, and {available / 1e9:.3g} GB is available; "
            "try a larger step or smaller bounds"
        )
    return Lattice(low.copy(), steps, tuple(map(int, counts)))


def _around(points: np.ndarray, units: np.ndarray) -> np.ndarray:
    low, high = box_around(points)
    margins = _MARGIN * ((high - low) * units).max() / units
    return np.array([low - margins, high + margins])


def _checked_bounds(bounds: ArrayLike) -> np.ndarray:
    box = floats("bounds", bounds)
    if box.shape != (2, 3) or (box[0] > box[1]).any():
        raise InputError("bounds must be two corners (low, high), with low <= high on every axis")
    return box


def _checked_steps(step: ArrayLike, units: np.ndarray) -> np.ndarray:
    steps = floats("step", step)
    if steps.shape not in ((), (3,)):
        raise InputError(f"step must be one number or three, not of shape {steps.shape}")
    if not steps.shape and units.max() > _ANGULAR * units.min():
        each = ", ".join(f"{1 / unit:.4g}" for unit in units)
        raise InputError(
            f"the scan is in degrees, so give a step for each axis: one metre is ({each})"
        )
    return np.array([number("step", value) for value in np.broadcast_to(steps, 3).tolist()])
