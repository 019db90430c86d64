"""What to do with a finished mesh, and the checks that can be made before it exists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from surfrecon._support.arguments import number, whole
from surfrecon._support.extras import require
from surfrecon.cloud.cloud import PointCloud
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, check_outputs
from surfrecon.formats.write_file import MESH_SUFFIXES, check_format


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The keywords of `reconstruct_file` that act on the finished mesh. They are checked here.

    ascii: write PLY or STL as text.
    faces: simplify to at most this many faces.
    preview: a PNG file, to draw the mesh and its deviation from the points in.
    clip: the corners (low, high) of the box to cut the mesh to, in the scan's coordinates.
    thickness: of a wall behind a sheet, in the scan's units, or with `size` in those of the size.
    up: the scan's up axis, such as "y" or "-z". The mesh is turned to the format's own.
    size: the length to scale the longest side to.
    on_bed: centre the mesh, and stand it on zero.
    origin, scale: write `(point - origin) * scale`.
    texture: the side in pixels of an image that holds the scan's colour, for GLB and OBJ.
    fields: names of the scan's per-point properties to carry to the vertices of a PLY.
    """

    ascii: bool = False
    faces: int | None = None
    preview: PathLike | None = None
    clip: ArrayLike | None = None
    thickness: float | None = None
    up: str | None = None
    size: float | None = None
    on_bed: bool = False
    origin: ArrayLike | None = None
    scale: float | None = None
    texture: int | None = None
    fields: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("faces", "texture"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))
        for name in ("thickness", "size", "scale"):
            if getattr(self, name) is not None:
                number(name, getattr(self, name))

    @property
    def field_names(self) -> list[str]:
        """`fields` as a list, without repeats."""
        names = self.fields.split(",") if isinstance(self.fields, str) else self.fields or ()
        return list(dict.fromkeys(name.strip() for name in names))

    @property
    def needs_scan(self) -> bool:
        """Whether `write_result` will read the scan's points."""
        return bool(self.preview or self.texture or self.field_names)

    def check_files(
        self, output: PathLike, inputs: Iterable[PathLike] = (), surface: PathLike | None = None
    ) -> None:
        """Refuse files that cannot be written, or cannot hold what is asked for.

        `inputs` must not be written over. `surface` is where the fit will be saved, if anywhere.
        """
        check_outputs([output, self.preview, surface], inputs)
        check_format(output, MESH_SUFFIXES, ascii=self.ascii)
        if self.preview is not None:
            check_format(self.preview, [".png"])
        if self.texture:
            if Path(output).suffix.lower() not in (".glb", ".obj"):
                raise InputError(f"cannot write {output} with a texture: only GLB and OBJ hold one")
            require("xatlas", "texture")

    def check_scan(self, cloud: PointCloud | None) -> None:
        """Refuse what the scan lacks, given any part of it, or None for a saved surface."""
        if self.texture and (cloud is None or cloud.colors is None):
            raise InputError("the scan has no colour to make a texture from")
