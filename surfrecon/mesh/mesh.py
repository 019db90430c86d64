"""A triangle mesh with what is known about it."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import number
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.atomic import PathLike
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.formats.notes import header_notes
from surfrecon.formats.write_arrays import Geometry, Texture, encode_png
from surfrecon.formats.write_file import MESH_SUFFIXES, check_format, write_file
from surfrecon.formats.write_trimesh import as_trimesh
from surfrecon.mesh.arrays import checked_array
from surfrecon.mesh.frame import (
    LARGEST,
    Frame,
    direction,
    moved_history,
    turn_between,
    unmoved_history,
)
from surfrecon.mesh.measures import signed_volume, vertex_normals
from surfrecon.mesh.to_open3d import as_open3d
from surfrecon.mesh.topology import Topology, drop_unused, mesh_topology, used_vertices
from surfrecon.spatial.boxes import box_around, longest_side

if TYPE_CHECKING:
    import open3d
    import trimesh

    from surfrecon.mesh.section import Section


class Mesh:
    """Triangles that wind counter-clockwise seen from outside.

    `vertices` is (n, 3) float64 and `faces` (m, 3) int32. `colors` is (n, 3) uint8 and `quality`
    (n,) float32, from 0 on filled surface to 1 on measured surface; either may be None. `fields`
    maps names to (n,) arrays, and `texture` comes from `textured`. What is derived from the arrays
    is computed once, so make a new mesh instead of changing them.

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
        fields: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.vertices = checked_array("vertices", vertices, np.float64, (None, 3))
        count = len(self.vertices)
        self.faces = checked_array("faces", faces, np.int32, (None, 3), 0, count - 1)
        self.colors = self.quality = None
        if colors is not None:
            self.colors = checked_array("colors", colors, np.uint8, (count, 3), 0, 255)
        if quality is not None:
            self.quality = checked_array("quality", quality, np.float32, (count,), 0, 1)
        self.fields = {name: np.asarray(values) for name, values in (fields or {}).items()}
        for name, values in self.fields.items():
            if values.shape != (count,) or values.dtype.kind not in "biuf":
                raise InputError(f"the field {name!r} must have one number for each vertex")
        self.texture: Texture | None = None
        self._history = dict(report or {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles have neither.
        vars(self).update({"fields": {}, "texture": None} | state)

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices):,} vertices and {len(self.faces):,} faces>"

    def _repr_png_(self) -> bytes | None:
        """The picture that Jupyter shows."""
        from surfrecon.mesh.render import View, views

        if not len(self.faces):
            return None
        mesh, paint = self._undistorted(), self.texture or self.colors
        (front, *_), up = views(mesh.vertices, mesh.normals, self.topology.closed)
        picture = View(mesh.vertices, self.faces, direction=front, up=up, size=480).picture(paint)
        return encode_png(picture)

    @cached_property
    def topology(self) -> Topology:
        """Whether the mesh is `closed`, and its `parts`, `holes`, `genus` and `crossings`."""
        return mesh_topology(self.vertices, self.faces)

    @cached_property
    def normals(self) -> np.ndarray:
        """(n, 3) outward unit normals: the faces' mean by area, or zero where that vanishes."""
        return vertex_normals(self.vertices, self.faces)

    @cached_property
    def volume(self) -> float | None:
        """The volume enclosed, negative if the faces point inward. None unless closed.

        It is the true one, also where the scan's CRS distorts the vertices.
        """
        if not self.topology.closed:
            return None
        return signed_volume(self.vertices, self.faces) * float(abs(np.linalg.det(self._shape)))

    @cached_property
    def report(self) -> dict[str, Any]:
        """How the mesh was made, then its counts, topology and volume, as values for JSON."""
        counts = {"vertices": len(self.vertices), "faces": len(self.faces)}
        facts = self._history | counts | self.topology._asdict() | {"volume": self.volume}
        # A GIS would lay a turned mesh on its side.
        return facts | {"crs": None} if "axes" in facts and "crs" in facts else facts

    def simplified(self, faces: int) -> "Mesh":
        """A mesh of at most `faces` faces with the same parts, holes and genus.

        Warns and returns more if that cannot be reached. Each vertex takes the colour and quality
        of the nearest old one.
        """
        from surfrecon.mesh.simplify import simplify
        from surfrecon.mesh.standing import with_level_base
        from surfrecon.spatial.neighbours import nearest
        from surfrecon.spatial.tree import build_tree

        if not isinstance(faces, int | np.integer) or faces < 1:
            raise InputError(f"faces must be a whole number of at least 1, not {faces!r}")
        if len(self.faces) <= faces:
            return self
        true = self.vertices * self._stretch
        vertices, fewer = simplify(true, self.faces, int(faces))
        if len(fewer) > faces:
            warnings.warn(
                f"stopped at {len(fewer):,} faces instead of {faces:,}, "
                "since going further would make faces cross or change the topology",
                InputWarning,
                stacklevel=2,
            )
        tree = build_tree(true)
        rows = tree.order[nearest(tree, vertices, 1)[0][:, 0]]
        return with_level_base(self._derived(vertices / self._stretch, fewer, rows, {}))

    def clipped(self, box: ArrayLike) -> "Mesh":
        """The part between the corners `(low, high)`, which may be infinite.

        A solid gets an exactly flat cap on each side of the box that cuts it.
        """
        from surfrecon.mesh.clip import checked_box, clip

        blended = [values for values in (self.colors, self.quality) if values is not None]
        table = np.column_stack([self.vertices, *blended])
        table, faces, rows, _ = clip(table, self.faces, checked_box(box), (self.volume or 0) > 0)
        mesh = self._derived(table[:, :3], faces, rows, {})
        if mesh.colors is not None:
            mesh.colors[:] = table[:, 3:6].round()
        if mesh.quality is not None:
            mesh.quality[:] = table[:, -1]
        return mesh

    def section(
        self,
        at: str | ArrayLike,
        normal: ArrayLike | None = None,
        *,
        every: float | None = None,
        tolerance: float | None = None,
    ) -> "Section":
        """The outlines on a plane such as "z=1.2", or through the point `at` with a `normal`.

        `every` repeats the plane. A wall that is flat within `tolerance` becomes one segment.
        """
        from surfrecon.mesh.section import checked_plane, cut

        return cut(self, checked_plane(at, normal), every, tolerance)

    def thickened(self, thickness: float) -> "Mesh":
        """A solid: each sheet with a wall of `thickness` behind it."""
        from surfrecon.mesh.thicken import thicken

        if self.volume is not None and self.volume > 0:
            message = "the mesh is a solid already, so it needs no wall: the thickness is not used"
            warnings.warn(message, InputWarning, stacklevel=2)
            return self
        if self.topology.genus is None:
            raise InputError("cannot thicken a mesh with an edge whose faces do not pair up")
        true = self.vertices * self._stretch
        vertices, faces, rows = thicken(true, self.faces, number("thickness", thickness))
        mesh = self._derived(vertices / self._stretch, faces, rows, {})
        if mesh.quality is not None:  # The second vertex from each old one is on the unseen back.
            mesh.quality[np.delete(np.arange(len(rows)), np.unique(rows, return_index=True)[1])] = 0
        return mesh

    def transformed(self, *, origin: ArrayLike = (0, 0, 0), scale: float = 1.0) -> "Mesh":
        """The mesh with vertices `(vertices - origin) * scale`.

        The report and saved files record this and every other move, so that `untransformed` and
        `surfrecon compare` can undo them all.
        """
        shift = checked_array("origin", origin, np.float64, (3,), -LARGEST, LARGEST)
        return self._moved(Frame(shift, number("scale", scale)))

    def turned(self, up: str, to: str = "z") -> "Mesh":
        """The mesh turned so that its axis `up`, such as "y" or "-z", points along `to`."""
        turn = turn_between(direction("up", up), direction("to", to))
        mesh = self._undistorted()._moved(Frame(turn=turn))
        if "object" in mesh._history:
            mesh._history["object"] = mesh._history["object"] | {"turned": True}
        return mesh

    def resized(self, size: float) -> "Mesh":
        """The mesh scaled so that the longest side of its box is `size`. An object stands first."""
        mesh = self._stood(None)._undistorted()
        return mesh._moved(Frame(scale=number("size", size) / longest_side(mesh._box())))

    def on_bed(self, up: str = "z") -> "Mesh":
        """The mesh centred on the axis `up`, with its lowest point, or its support, at zero."""
        (low, high), axis = (mesh := self._stood(up))._box(), direction("up", up)
        origin = np.select([axis > 0, axis < 0], [low, high], (low + high) / 2)
        return mesh._moved(Frame(origin))._undistorted()

    def untransformed(self) -> "Mesh":
        """The mesh back in the scan's coordinates, with every recorded move undone."""
        frame, history = unmoved_history(self._history)
        return self._placed(frame.undo(self.vertices), history)

    def textured(self, cloud: Any, pixels: int = 2048) -> "Mesh":
        """The mesh with the scan's colour in an image `pixels` square, which GLB and OBJ hold.

        `cloud` is anything that `reconstruct` takes. Needs the extra `texture`. Simplifying,
        clipping and thickening drop the texture, so do them first.
        """
        from surfrecon.cloud.read import as_cloud
        from surfrecon.mesh.local import side_by_side
        from surfrecon.mesh.texture import bake, checked_pixels

        pixels, mesh = checked_pixels(pixels), copy.copy(self)
        true, scan = side_by_side(self, [as_cloud(cloud)])
        mesh.texture = bake(true.vertices, self.faces, scan, pixels)
        return mesh

    def with_fields(self, cloud: Any, names: str | Iterable[str] | None = None) -> "Mesh":
        """The mesh with the scan's fields `names`, or all, at its vertices. PLY holds them."""
        from surfrecon.cloud.read import as_cloud
        from surfrecon.mesh.fields import fields_at
        from surfrecon.mesh.local import side_by_side

        (true, scan), mesh = side_by_side(self, [as_cloud(cloud, fields=names)]), copy.copy(self)
        mesh.fields = self.fields | fields_at(true.vertices, scan)
        return mesh

    def save(self, path: PathLike, *, ascii: bool = False) -> None:
        """Write PLY, OBJ, STL, GLB, OFF or 3MF, by the suffix. `ascii` makes PLY and STL text.

        Vertices that no face uses are left out, and so is what the format has no place for. Old
        files are replaced whole or not at all. In a GLB, an object stands on its support.
        """
        suffix = check_format(path, MESH_SUFFIXES, ascii=ascii)
        mesh = self._stood("y") if suffix == ".glb" else self
        if not used_vertices(self.faces, len(self.vertices)).all():
            faces, kept = drop_unused(self.faces, len(self.vertices))
            mesh = mesh._derived(mesh.vertices[kept], faces, kept, {})
        if suffix == ".glb":
            from surfrecon.mesh.creases import split_at_creases

            faces, rows = split_at_creases(mesh.vertices, mesh.faces)
            mesh = mesh._derived(mesh.vertices[rows], faces, rows, {})
        if suffix == ".3mf" and not self.topology.closed:
            message = "3MF is for solids, and this mesh is open; --thickness gives it a wall"
            warnings.warn(message, InputWarning, stacklevel=2)
        write_file(path, mesh._geometry()._replace(texture=self.texture), ascii=ascii)

    def to_trimesh(self) -> "trimesh.Trimesh":
        """A copy with normals and colours. `quality` and the fields are vertex attributes."""
        return as_trimesh(self._geometry())

    def to_open3d(self) -> "open3d.geometry.TriangleMesh":
        """A copy with normals and colours. Needs the extra `open3d`."""
        return as_open3d(self._geometry())

    @property
    def _shape(self) -> np.ndarray:
        """The matrix that gives the vertices their true shape, which the scan's CRS may distort."""
        turn = Frame.recorded(self._history).turn
        return LocalFrame.recorded(self._history).matrix @ np.linalg.inv(turn)

    @property
    def _stretch(self) -> np.ndarray:
        """The true length of a unit along each axis, to the digits that a file records."""
        return np.array([float(f"{length:.8g}") for length in np.linalg.norm(self._shape, axis=0)])

    def _undistorted(self) -> "Mesh":
        """The mesh in its true proportions, for uses in which its place on the Earth is lost."""
        is_true = np.abs(self._stretch - 1).max() < 1e-6
        return self if is_true else self._moved(Frame(turn=np.diag(self._stretch)))

    def _geometry(self) -> Geometry:
        arrays = self.vertices, self.faces, self.normals, self.colors, self.quality
        return Geometry(*arrays, header_notes(self._history), tuple(self.fields.items()))

    def _box(self) -> np.ndarray:
        """The low and the high corner."""
        corners = self.vertices[used_vertices(self.faces, len(self.vertices))]
        if not longest_side(corners):
            raise InputError("the mesh has no extent")
        return box_around(corners)

    def _stood(self, up: str | None) -> "Mesh":
        from surfrecon.mesh.standing import stood

        return stood(self, up)

    def _moved(self, step: Frame) -> "Mesh":
        step.check(self.vertices)
        return self._placed(step.apply(self.vertices), moved_history(self._history, step))

    def _placed(self, vertices: np.ndarray, history: dict[str, Any]) -> "Mesh":
        """The same faces at other vertices."""
        mesh = self._derived(vertices, self.faces, slice(None), {})
        mesh._history, mesh.texture = history, self.texture
        return mesh

    def _derived(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        rows: np.ndarray | slice,
        record: dict[str, Any],
    ) -> "Mesh":
        """A mesh whose vertices take their colour, quality and fields from `rows` of this one."""
        history = self._history
        hidden = {"crs": history["crs"]} if history.keys() >= {"axes", "crs"} else {}
        return Mesh(
            vertices,
            faces,
            colors=None if self.colors is None else self.colors[rows],
            quality=None if self.quality is None else self.quality[rows],
            report=self.report | hidden | record,
            fields={name: values[rows] for name, values in self.fields.items()},
        )
