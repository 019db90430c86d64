"""The fitted function θ."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._parallel import map_blocks
from surfrecon.cloud.neighbours import nearest
from surfrecon.cloud.samples import Samples
from surfrecon.cloud.vectors import dots
from surfrecon.cloud.winding import build_dipoles, surface_winding, winding_numbers
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike
from surfrecon.kernels import Kernel
from surfrecon.kernels.inputs import floats
from surfrecon.surface.patches import (
    Overlaps,
    Patches,
    find_overlaps,
    local_deviations,
    local_values,
)

Local = Callable[[Patches, Kernel, Overlaps], np.ndarray]
_FULL = 0.2  # the sum of weights, about 1 on the data, from which a level leaves the next nothing
_GUARD = (0.15, 0.35)  # from where the winding number has a say, to where it decides alone
_LEAST_WINDING = 0.15  # keeps the guard's scale sane when a flat scan is forced closed


class ImplicitSurface:
    """θ(x): negative inside, positive outside, and near the data about the signed distance.

    Made by `fit_surface` or `load_surface`. Points have shape (..., 3), in the cloud's units.
    `closed` says whether θ = 0 bounds a solid; on an open surface, inside is behind the sheet.
    `kernel` is the kernel of the fit, and `report` says what was found in the cloud.
    """

    def __init__(
        self,
        kernel: Kernel,
        levels: list[Patches],
        samples: Samples,
        closed: bool,
        report: dict[str, Any],
    ) -> None:
        self.kernel, self.closed, self.report = kernel, closed, report
        self._levels, self._samples = levels, samples
        if closed:
            self._dipoles = build_dipoles(samples.tree, samples.normals, samples.areas)
            self._winding = max(surface_winding(self._dipoles), _LEAST_WINDING)

    def __repr__(self) -> str:
        kind = "closed" if self.closed else "open"
        return f"<ImplicitSurface, {kind}, of {len(self._levels[0].radii):,} patches>"

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """θ at each point."""
        return _pointwise(self._values, points, 4096)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each point is inside."""
        return self(points) < 0

    def gradient(self, points: ArrayLike) -> np.ndarray:
        """∇θ at each point, by central differences. On the surface it is the outward normal."""
        places, step = _points(points), self.report["spacing"] / 100
        slopes = [self(places + move) - self(places - move) for move in step * np.eye(3)]
        return np.stack(slopes, axis=-1) / (2 * step)

    def std(self, points: ArrayLike) -> np.ndarray:
        """The posterior standard deviation of θ. It refits each patch that the points touch."""
        return _pointwise(self._deviations, points, 1 << 18)

    def save(self, path: PathLike) -> None:
        """Write a file from which `load_surface` restores the same function."""
        from surfrecon.surface.store import save_surface

        save_surface(self, path)

    def _values(self, points: np.ndarray, reach: np.ndarray | None = None) -> np.ndarray:
        """θ, or NaN outside the finest patches and the nearest sample's `reach`."""
        values, left = self._blend(points, self._levels[:1], local_values)
        if not (far := np.flatnonzero(left)).size:
            return values
        rows, distances = nearest(self._samples.tree, points[far], 1)
        rows = rows[:, 0]
        if reach is not None:
            near = distances <= reach[rows]
            values[far[~near]] = np.nan
            far, rows, distances = far[near], rows[near], distances[near]
        places = points[far]
        coarse, unreached = self._blend(places, self._levels[1:], local_values)
        if self.closed:
            # One bad patch can start a sheet that runs on for ever. The winding number is global.
            side = 0.5 - winding_numbers(self._dipoles, places) / (2 * self._winding)
            guess = 2 * side.clip(-0.5, 0.5) * distances
            say = ((np.abs(side) - _GUARD[0]) / (_GUARD[1] - _GUARD[0])).clip(0, 1)
            say *= say * (3 - 2 * say)
            coarse = (1 - say) * (coarse + unreached * guess).clip(-distances, distances)
            coarse += say * guess
        else:
            samples = self._samples
            coarse += unreached * dots(places - samples.tree.points[rows], samples.normals[rows])
        values[far] += left[far] * coarse
        return values

    def _deviations(self, points: np.ndarray) -> np.ndarray:
        deviations, left = self._blend(points, self._levels, local_deviations)
        far = np.flatnonzero(left)
        deviations[far] += left[far] * nearest(self._samples.tree, points[far], 1)[1]
        return deviations

    def _blend(
        self, points: np.ndarray, levels: list[Patches], local: Local
    ) -> tuple[np.ndarray, np.ndarray]:
        """The levels' shares of each value, finest first, and the share that none of them took."""
        values, left, rows = np.zeros(len(points)), np.ones(len(points)), np.arange(len(points))
        for level in levels:
            if not rows.size:
                break
            found = find_overlaps(level, points[rows])
            means, cover = found.mean(local(level, self.kernel, found), len(rows))
            rest = (1 - np.minimum(cover / _FULL, 1)) ** 2
            values[rows] += left[rows] * (1 - rest) * means
            left[rows] *= rest
            rows = rows[rest > 0]
        return values, left


def _points(points: ArrayLike) -> np.ndarray:
    places = floats("points", points)
    if places.shape[-1:] != (3,):
        raise InputError(f"points must have shape (..., 3), not {places.shape}")
    return places


def _pointwise(
    function: Callable[[np.ndarray], np.ndarray], points: ArrayLike, block: int
) -> np.ndarray:
    places = _points(points)
    flat = np.ascontiguousarray(places.reshape(-1, 3))
    parts = map_blocks(lambda start, stop: function(flat[start:stop]), len(flat), block)
    return np.concatenate([np.empty(0), *parts]).reshape(places.shape[:-1])
