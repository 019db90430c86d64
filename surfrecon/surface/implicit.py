"""The fitted function θ."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats
from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.surface.blend import Blend, find_closest, in_the_air, make_guard, whole_level
from surfrecon.surface.store import Model, write_model


class ImplicitSurface:
    """θ(x): negative inside, positive outside, and near the data about the signed distance.

    This is all of θ that needs no mesh, and all that extraction sees. Users get the subclass in
    `field/theta.py`, which adds the distance to the mesh.
    """

    def __init__(self, model: Model) -> None:
        self.kernel, self.report, self._samples = model.kernel, model.report, model.samples
        self.closed, self._model = bool(model.samples.solid.all()), model
        self._frame = LocalFrame.recorded(model.report)
        self._blend = Blend(
            [partial(whole_level, parts) for parts in model.levels],
            model.kernel,
            partial(find_closest, model.samples),
            make_guard(model.samples, model.blending),
            model.blending,
        )

    def __repr__(self) -> str:
        count = sum(len(part.radii) for part in self._model.levels[0])
        return f"<ImplicitSurface, {'closed' if self.closed else 'open'}, of {count:,} patches>"

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """θ at each point."""
        return pointwise(self._values, self._local(points), 4096)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each point is inside."""
        return self(points) < 0

    def gradient(self, points: ArrayLike) -> np.ndarray:
        """∇θ at each point. On the surface it is the outward normal."""
        return pointwise(self._gradients, self._local(points), 4096) @ self._frame.matrix

    def std(self, points: ArrayLike) -> np.ndarray:
        """The posterior standard deviation of θ. It refits each patch that the points touch."""
        return pointwise(self._blend.deviations, self._local(points), 1 << 18)

    def save(self, path: PathLike) -> None:
        """Write a file from which `load_surface` restores the same function."""
        write_model(self._model, path)

    def _values(self, places: np.ndarray) -> np.ndarray:
        """Behind a sheet the patches say inside, even where a sensor has seen that there is air."""
        values, beams = self._blend.values(places), self._model.beams
        if beams is not None and not self.closed:
            rows = np.flatnonzero(values < 0)
            closest = self._blend.closest(places[rows])
            empty = in_the_air(beams, places[rows], closest)
            values[rows[empty]] = closest.gaps[empty]
        return values

    def _gradients(self, places: np.ndarray) -> np.ndarray:
        """That of the finest patches where they alone make θ, and else central differences."""
        finest, step = self._blend.finest(places), self.report["spacing"] / 100
        rows = np.flatnonzero(~(np.abs(finest[:, 0] - self._values(places)) < 1e-9 * step))
        for axis, move in enumerate(step * np.eye(3) if len(rows) else ()):
            rise = self._values(places[rows] + move) - self._values(places[rows] - move)
            finest[rows, 1 + axis] = rise / (2 * step)
        return finest[:, 1:]

    def _from_patches(self, places: np.ndarray) -> np.ndarray:
        return pointwise(self._blend.values, places, 8192)

    def _local(self, points: ArrayLike) -> np.ndarray:
        return self._frame.apply(_points(points))

    def _in_local_frame(self) -> "ImplicitSurface":
        """The same function, of points in the frame of its samples."""
        local = copy.copy(self)
        local._frame = LocalFrame()
        return local


def _points(points: ArrayLike) -> np.ndarray:
    places = floats("points", points)
    if places.shape[-1:] != (3,):
        raise InputError(f"points must have shape (..., 3), not {places.shape}")
    return places


def pointwise(
    function: Callable[[np.ndarray], np.ndarray], places: np.ndarray, block: int
) -> np.ndarray:
    """A function of (n, 3) points at (..., 3) places, in blocks on all threads."""
    flat = np.ascontiguousarray(places.reshape(-1, 3))
    parts = map_blocks(lambda start, stop: function(flat[start:stop]), len(flat), block)
    values = np.concatenate(parts or [function(flat)])
    return values.reshape(places.shape[:-1] + values.shape[1:])
