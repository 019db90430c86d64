"""The public θ. It stands above extraction, since far from the data only a mesh gives distances."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.parallel import map_blocks
from surfrecon.extract.options import checked_meshing
from surfrecon.extract.surface import mesh_surface
from surfrecon.field.lattice import Lattice, lay_out
from surfrecon.formats.atomic import PathLike
from surfrecon.kernels import Kernel
from surfrecon.mesh.distance import Gauge, gauge
from surfrecon.surface import implicit
from surfrecon.surface.blend import Closest, in_the_air
from surfrecon.surface.store import read_model
from surfrecon.views.beams import Beams

_BLOCK = 8192  # queries of one task


class ImplicitSurface(implicit.ImplicitSurface):
    """θ(x): negative inside, positive outside, and near the data about the signed distance.

    Made by `fit_surface` or `load_surface`. Points have shape (..., 3), in the cloud's coordinates.
    Where its CRS distorts those, the values are still true lengths.
    `closed` says whether all of θ = 0 bounds solids. On a sheet, inside is behind it.
    `kernel` is the kernel of the fit, and `report` says what was found in the cloud.
    """

    def distance(self, points: ArrayLike) -> np.ndarray:
        """The signed distance to the surface, near and far: negative inside.

        It is exact for the mesh that `extract_mesh` makes by default, which the first call builds
        and keeps. A sheet gives the sign of its nearest side, but what a sensor saw through is
        always outside.
        """
        places = self._local(points)
        return implicit.pointwise(self._ruler.measure, places, _BLOCK)

    def grid(
        self, step: ArrayLike, bounds: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`distance` on a lattice, as float32 `values`, and the place of its first node, `origin`.

        `values[i, j, k]` is the distance at `origin + step * (i, j, k)`.

        step: between nodes, in the scan's coordinates: one number, or one for each axis.
        bounds: (low, high) corners. The lattice starts at low and reaches high, and has one layer
            along an axis where they are equal. By default it covers the scan, with a margin of a
            tenth of its longest side.
        """
        lattice = self._lattice(step, bounds)
        return self._on_lattice(lattice), lattice.origin

    def _lattice(self, step: ArrayLike | None, bounds: ArrayLike | None) -> Lattice:
        return lay_out(self._samples.tree.points, self._frame, step, bounds)

    def _on_lattice(self, lattice: Lattice) -> np.ndarray:
        ruler, values = self._ruler, np.empty(lattice.size, np.float32)

        def measure(start: int, stop: int) -> None:
            values[start:stop] = ruler.measure(self._frame.apply(lattice.nodes(start, stop)))

        map_blocks(measure, lattice.size, _BLOCK, "Measuring distances")
        return values.reshape(lattice.shape)

    @cached_property
    def _ruler(self) -> "Ruler":
        mesh = mesh_surface(self, checked_meshing())[0]
        measure, beams = gauge(mesh.vertices, mesh.faces), self._model.beams
        if beams is None or self.closed:
            return Ruler(measure)
        return Ruler(measure, beams, self._blend.closest(mesh.vertices[mesh.faces].mean(axis=1)))


class Ruler(NamedTuple):
    """In the local frame: the default mesh, and the beams around a sheet."""

    gauge: Gauge
    beams: Beams | None = None
    closest: Closest | None = None  # to each face: its noise says by how much a beam must clear it

    def measure(self, places: np.ndarray) -> np.ndarray:
        distances, faces = self.gauge(places)
        if self.closest is not None:
            rows = np.flatnonzero(distances < 0)
            empty = in_the_air(self.beams, places[rows], self.closest.select(faces[rows]))
            distances[rows[empty]] *= -1
        return distances


def load_surface(path: PathLike, *, kernel: Kernel | None = None) -> ImplicitSurface:
    """Read a surface that `ImplicitSurface.save` wrote.

    The file holds no code, so a surface made with a kernel of your own needs that `kernel` again.
    """
    return ImplicitSurface(read_model(path, kernel))
