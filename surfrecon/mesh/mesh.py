"""A triangle mesh with what is known about it."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.compiled import jit
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.atomic import PathLike
from surfrecon.formats.write_arrays import Geometry, header_notes
from surfrecon.formats.write_file import write_file
from surfrecon.formats.write_trimesh import as_trimesh
from surfrecon.mesh.topology import Topology, drop_unused, mesh_topology, used_vertices
from surfrecon.spatial.triples import dot, face_normal, minus, row

if TYPE_CHECKING:
    import open3d
    import trimesh


class Mesh:
    """Triangles that wind counter-clockwise seen from outside.

    `vertices` is (n, 3) float64 and `faces` (m, 3) int32. `colors` is (n, 3) uint8 and `quality`
    (n,) float32, from 0 on filled surface to 1 on measured surface; either may be None. What is
    derived from the arrays is computed once, so make a new mesh instead of changing them.

    >>> corners = [[0, 0, 0], [6, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> Mesh(corners, [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]).volume
    1.0
    """

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        *,
        colors: ArrayLike | None = None,
        quality: ArrayLike | None = None,
        report: Mapping[str, Any] | None = None,
    ) -> None:
        self.vertices = _checked("vertices", vertices, np.float64, (None, 3))
        count = len(self.vertices)
        self.faces = _checked("faces", faces, np.int32, (None, 3), 0, count - 1)
        self.colors = self.quality = None
        if colors is not None:
            self.colors = _checked("colors", colors, np.uint8, (count, 3), 0, 255)
        if quality is not None:
            self.quality = _checked("quality", quality, np.float32, (count,), 0, 1)
        self._history = dict(report or {})

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices):,} vertices and {len(self.faces):,} faces>"

    @cached_property
    def topology(self) -> Topology:
        """Whether the mesh is `closed`, and its `parts`, `holes`, `genus` and `crossings`."""
        return mesh_topology(self.vertices, self.faces)

    @cached_property
    def normals(self) -> np.ndarray:
        """(n, 3) outward unit normals: the faces' mean by area, or zero where that vanishes."""
        normals = np.zeros_like(self.vertices)
        _vertex_normals(self.vertices, self.faces, normals)
        return normals

    @cached_property
    def volume(self) -> float | None:
        """The volume enclosed, negative if the faces point inward. None unless closed."""
        return _volume(self.vertices, self.faces) if self.topology.closed else None

    @cached_property
    def report(self) -> dict[str, Any]:
        """How the mesh was made, then its counts, topology and volume, as values for JSON."""
        counts = {"vertices": len(self.vertices), "faces": len(self.faces)}
        return self._history | counts | self.topology._asdict() | {"volume": self.volume}

    def simplified(self, faces: int) -> "Mesh":
        """A mesh of at most `faces` faces with the same parts, holes and genus.

        Warns and returns more if that cannot be reached. Each vertex takes the colour and quality
        of the nearest old one.
        """
        from surfrecon.mesh.simplify import simplify
        from surfrecon.spatial.neighbours import nearest
        from surfrecon.spatial.tree import build_tree

        if not isinstance(faces, int | np.integer) or faces < 1:
            raise InputError(f"faces must be a whole number of at least 1, not {faces!r}")
        if len(self.faces) <= faces:
            return self
        vertices, fewer = simplify(self.vertices, self.faces, int(faces))
        if len(fewer) > faces:
            warnings.warn(
                f"stopped at {len(fewer):,} faces instead of {faces:,}, "
                "since going further would fold faces over or change the topology",
                InputWarning,
                stacklevel=2,
            )
        tree = build_tree(self.vertices)
        return self._derived(vertices, fewer, tree.order[nearest(tree, vertices, 1)[0][:, 0]], {})

    def transformed(self, *, origin: ArrayLike = (0, 0, 0), scale: float = 1.0) -> "Mesh":
        """The mesh with vertices `(vertices - origin) * scale`.

        The report and saved files record `origin` and `scale`, summed over repeated calls, so
        that `vertices / scale + origin` is always the scan's frame.
        """
        if not 0 < scale < np.inf:
            raise InputError(f"scale must be positive and finite, not {scale}")
        shift = _checked("origin", origin, np.float64, (3,))
        earlier = self.report.get("scale", 1.0)
        record = {
            "origin": (self.report.get("origin", 0.0) + shift / earlier).tolist(),
            "scale": float(earlier * scale),
        }
        return self._derived((self.vertices - shift) * scale, self.faces, slice(None), record)

    def save(self, path: PathLike, *, ascii: bool = False) -> None:
        """Write PLY, OBJ, STL, GLB or OFF, by the suffix. `ascii` makes PLY and STL text.

        Vertices that no face uses are left out. An old file is replaced whole or not at all.
        """
        mesh = self
        if not used_vertices(self.faces, len(self.vertices)).all():
            faces, kept = drop_unused(self.faces, len(self.vertices))
            mesh = self._derived(self.vertices[kept], faces, kept, {})
        write_file(path, mesh._geometry(), ascii=ascii)

    def to_trimesh(self) -> "trimesh.Trimesh":
        """A copy with normals and colours, and `quality` among its vertex attributes."""
        return as_trimesh(self._geometry())

    def to_open3d(self) -> "open3d.geometry.TriangleMesh":
        """A copy with normals and colours. Needs the extra `open3d`."""
        from surfrecon._support.extras import require

        o3d = require("open3d", "open3d")
        vectors = o3d.utility.Vector3dVector
        mesh = o3d.geometry.TriangleMesh(
            vectors(self.vertices), o3d.utility.Vector3iVector(self.faces)
        )
        mesh.vertex_normals = vectors(self.normals)
        if self.colors is not None:
            mesh.vertex_colors = vectors(self.colors / 255)
        return mesh

    def _geometry(self) -> Geometry:
        notes = header_notes(self.report)
        return Geometry(self.vertices, self.faces, self.normals, self.colors, self.quality, notes)

    def _derived(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        rows: np.ndarray | slice,
        record: dict[str, Any],
    ) -> "Mesh":
        """A mesh whose vertices take their colour and quality from `rows` of this one."""
        return Mesh(
            vertices,
            faces,
            colors=None if self.colors is None else self.colors[rows],
            quality=None if self.quality is None else self.quality[rows],
            report=self.report | record,
        )


def _checked(
    name: str,
    values: ArrayLike,
    dtype: type,
    shape: tuple[int | None, ...],
    low: float = -np.inf,
    high: float = np.inf,
) -> np.ndarray:
    """`values` as the compiled loops need them. Those check no index, so this must."""
    array = np.asarray(values)
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}".replace("None", "n"))
    whole = np.issubdtype(dtype, np.integer)
    if array.size:
        if array.dtype.kind not in ("iu" if whole else "iuf"):
            raise InputError(
                f"{name} must be {'integers' if whole else 'numbers'}, not {array.dtype}"
            )
        least, most = float(array.min()), float(array.max())
        if not np.isfinite([least, most]).all():
            raise InputError(f"{name} must be finite")
        if least < low or most > high:
            raise InputError(f"{name} must lie in {low}..{high}, not {least:.10g}..{most:.10g}")
    return np.require(array, dtype, ["C", "W", "E"])


@jit
def _vertex_normals(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray) -> None:
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y, z = face_normal(vertices, a, b, c)
        for vertex in (a, b, c):
            normals[vertex, 0] += x
            normals[vertex, 1] += y
            normals[vertex, 2] += z
    for vertex in range(len(normals)):
        normal = row(normals, vertex)
        length = np.sqrt(dot(normal, normal))
        if length > 0:
            for axis in range(3):
                normals[vertex, axis] /= length


@jit
def _volume(vertices: np.ndarray, faces: np.ndarray) -> float:
    # Tetrahedra on a vertex of the mesh: on a distant origin their sum would cancel to noise.
    apex, total = row(vertices, faces[0, 0]), 0.0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        total += dot(minus(row(vertices, a), apex), face_normal(vertices, a, b, c))
    return total / 6
