"""What to do with a finished mesh, and the checks that can be made before it exists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number, whole
from surfrecon.cloud.cloud import PointCloud
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, check_outputs
from surfrecon.formats.fields import FieldChoice
from surfrecon.formats.write_file import MESH_SUFFIXES, check_format, check_room
from surfrecon.formats.write_obj import companions
from surfrecon.mesh.clip import checked_box, nothing_left
from surfrecon.mesh.frame import LARGEST, direction
from surfrecon.mesh.texture import NO_COLOUR, checked_pixels


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The keywords of `reconstruct_file` that act on the finished mesh, where they are explained.

    They are checked here, as far as they can be with no scan.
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
        if self.faces is not None:
            whole("faces", self.faces)
        if self.clip is not None:
            checked_box(self.clip)
        if self.up is not None:
            direction("up", self.up)
        for name in ("thickness", "size", "scale"):
            value = getattr(self, name)
            if value is not None and not 1 / LARGEST < number(name, value) < LARGEST:
                raise InputError(f"{name} must lie in {1 / LARGEST:g}..{LARGEST:g}, not {value:g}")
        if self.origin is not None:
            origin = floats("origin", self.origin)
            if origin.shape != (3,) or np.abs(origin).max() > LARGEST:
                raise InputError(f"origin must be three numbers below {LARGEST:g} in size")
        if self.size is not None and self.scale is not None:
            raise InputError("size and scale both set the mesh's scale; give one of them")
        if self.on_bed and self.origin is not None:
            raise InputError("standing on the bed and origin both place the mesh; give one of them")
        if self.size and self.thickness and self.thickness >= self.size:
            raise InputError("thickness must be less than size, whose units it then has")
        if "" in self.field_names:
            raise InputError("fields must be names with commas between, such as intensity,class")
        if self.texture is not None:
            checked_pixels(self.texture)

    @property
    def field_names(self) -> list[str]:
        """`fields` as a list, without repeats."""
        return list(dict.fromkeys(FieldChoice(self.fields).names or ()))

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
        suffix = check_format(output, MESH_SUFFIXES, ascii=self.ascii)
        check_room(output, texture=bool(self.texture), fields=bool(self.field_names))
        if self.preview is not None:
            check_format(self.preview, [".png"])
        beside = companions(Path(output)) if self.texture and suffix == ".obj" else ()
        check_outputs([output, self.preview, surface, *beside], inputs)

    def check_scan(self, cloud: PointCloud | None) -> None:
        """Refuse what the scan lacks, given any part of it, or None for a saved surface."""
        if cloud is None:
            if self.needs_scan:
                wanted = "a texture" if self.texture else "fields" if self.fields else "a preview"
                raise InputError(
                    f"a saved surface does not hold all of its scan, as {wanted} would need; "
                    "ask `reconstruct` for that instead"
                )
            return
        if self.texture and cloud.colors is None:
            raise InputError(NO_COLOUR)

    def check_reach(self, points: np.ndarray) -> None:
        """Refuse a clip that is far from the scan, given its points or the corners of its box."""
        if self.clip is not None:
            (low, high), ends = checked_box(self.clip), np.array([points.min(0), points.max(0)])
            # A surface that closes a gap can bulge past the points.
            margin = np.ptp(ends, axis=0).max() / 4
            if (low > ends[1] + margin).any() or (high < ends[0] - margin).any():
                raise nothing_left("the scan", ends)
