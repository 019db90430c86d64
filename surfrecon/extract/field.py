"""All that extraction knows of a fitted surface, whether its patches are in memory or on disk."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from surfrecon.samples.samples import Samples
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import taken
from surfrecon.surface.blend import Closest, closest_in
from surfrecon.surface.implicit import ImplicitSurface
from surfrecon.views.beams import Beams


class Field(Protocol):
    """θ and its samples. An answer depends on the point alone, so that blocks meet exactly."""

    beams: Beams | None

    def values(self, points: np.ndarray) -> np.ndarray:
        """θ at (n, 3) points, from its patches alone. Where beams passed, the mesh is trimmed."""

    def closest(self, points: np.ndarray) -> tuple[Closest, np.ndarray | None]:
        """The sample nearest to each point, and its colour if the scan has any."""

    def samples(self, box: np.ndarray) -> Iterator[Samples]:
        """The parts of the samples that may reach into a box, each of which fits in memory."""


class FieldInMemory:
    """The `Field` of an `ImplicitSurface`."""

    def __init__(self, theta: ImplicitSurface) -> None:
        self._theta, self._samples = theta, theta._samples
        self.beams = theta._model.beams

    def values(self, points: np.ndarray) -> np.ndarray:
        return self._theta._from_patches(points)

    def closest(self, points: np.ndarray) -> tuple[Closest, np.ndarray | None]:
        rows, gaps = nearest(self._samples.tree, points, 1)
        rows, colors = rows[:, 0].astype(np.intp), self._samples.colors
        colors = None if colors is None else taken(colors, rows)
        return closest_in(self._samples, rows, gaps), colors

    def samples(self, box: np.ndarray) -> Iterator[Samples]:
        yield self._samples
