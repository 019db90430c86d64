"""Point clouds from files, arrays and other libraries."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.cloud.cloud import PointCloud, merge
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.colors import full_scale, to_bytes
from surfrecon.formats.files import identify, naming, shown
from surfrecon.formats.rounding import float32_damage
from surfrecon.formats.scan import Scan

FilePath = str | os.PathLike[str]
Paths = FilePath | Iterable[FilePath]


def read_points(
    paths: Paths,
    *,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
) -> PointCloud:
    """Read one file, or merge several, into a cloud.

    Args:
        paths: PLY, XYZ, CSV, TXT, ASC, PTS, PTX, OBJ, PCD, LAS, LAZ or E57 files.
        columns: The columns of a text table in order, such as "_,y,x,z,r,g,b". The names are
            x, y, z, nx, ny, nz, r, g, b, class, and _ for a column to skip.
        crop: The corners `(low, high)` of the box to keep, its faces included.
        classes: The LAS classes to keep, such as 2 for the ground.

    Raises:
        InputError: A file is missing, cut, damaged or ambiguous, or no point is left.
    """
    return merge(list(_clouds(_files(paths), None, columns, _Filter.of(crop, classes))))


def stream_points(
    paths: Paths,
    *,
    chunk: int,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
) -> Iterator[PointCloud]:
    """Yield the points of `read_points` in clouds of 1 to `chunk` points, in bounded memory.

    Only binary PLY, LAS and LAZ stream. Each cloud counts its own share of the dropped rows.
    """
    if not isinstance(chunk, int | np.integer) or chunk < 1:
        raise InputError(f"chunk must be a positive number of points, not {chunk!r}")
    files = _files(paths)
    for path in files:
        if count_points(path) is None:
            raise InputError(
                f"{shown(path)}: only binary PLY, LAS and LAZ can be streamed; "
                "convert it to one of those, or allow enough memory to read it whole"
            )
    return _clouds(files, int(chunk), columns, _Filter.of(crop, classes))


def count_points(path: FilePath) -> int | None:
    """Return the rows that a file's header declares, or None if its format does not stream."""
    with naming(path := Path(path)):
        name = identify(path)
        return _reader(name).count(path) if name in ("ply", "las") else None


def as_cloud(source: Any) -> PointCloud:
    """Return the cloud of a PointCloud, paths, an (n, 3) array, or a trimesh or Open3D cloud."""
    if isinstance(source, PointCloud):
        cloud = source
    elif _is_path(source) or (isinstance(source, list | tuple) and any(map(_is_path, source[:1]))):
        return read_points(source)
    else:
        fields = _foreign_fields(source)
        cloud = PointCloud(**fields)
        if damage := float32_damage(np.asarray(fields["points"])):
            warnings.warn(damage, InputWarning, stacklevel=2)
    if not len(cloud):
        raise InputError(f"the cloud has no points{' that are finite' if cloud.dropped else ''}")
    return cloud


def _foreign_fields(source: Any) -> dict[str, Any]:
    """Return a foreign cloud's arrays. Its library is loaded already, or it could not exist."""
    trimesh, open3d = sys.modules.get("trimesh"), sys.modules.get("open3d")
    if trimesh and isinstance(source, trimesh.PointCloud):
        fields = {
            "points": source.vertices,
            "colors": source.colors[:, :3] if source.colors.ndim == 2 else (),
        }
    elif open3d and isinstance(source, open3d.geometry.PointCloud):
        fields = {name: np.array(getattr(source, name)) for name in ("points", "normals", "colors")}
    elif open3d and isinstance(source, open3d.t.geometry.PointCloud):
        fields = {"points": np.empty((0, 3))}
        for name, key in {"points": "positions", "normals": "normals", "colors": "colors"}.items():
            if key in source.point:
                fields[name] = source.point[key].cpu().numpy()
    else:
        return {"points": source}
    return {name: array for name, array in fields.items() if name == "points" or len(array)}


@dataclass(frozen=True)
class _Filter:
    """Which points to keep."""

    box: np.ndarray | None
    classes: np.ndarray | None

    @classmethod
    def of(cls, crop: Any, classes: Any) -> "_Filter":
        box = codes = None
        if crop is not None:
            try:
                box = np.array(crop, np.float64)
            except (TypeError, ValueError):
                box = np.empty(0)
            if box.shape != (2, 3) or not (box[0] <= box[1]).all():
                raise InputError(
                    f"crop must be two corners (low, high) of x, y, z with low <= high, not {crop}"
                )
        if classes is not None:
            wanted = list(classes) if isinstance(classes, Iterable) else [classes]
            if not wanted or not all(
                isinstance(c, int | np.integer) and 0 <= c < 256 for c in wanted
            ):
                raise InputError(f"classes must be whole numbers from 0 to 255, not {classes!r}")
            codes = np.array(wanted)
        return cls(box, codes)

    def apply(self, cloud: PointCloud) -> PointCloud:
        if self.classes is not None:
            if cloud.classes is None:
                raise InputError("it has no classes to pick from")
            cloud = cloud.select(np.isin(cloud.classes, self.classes))
        if self.box is not None:
            inside = (cloud.points >= self.box[0]) & (cloud.points <= self.box[1])
            cloud = cloud.select(inside.all(axis=1))
        return cloud


def _clouds(
    files: list[Path], chunk: int | None, columns: Any, keep: _Filter
) -> Iterator[PointCloud]:
    for path in files:
        with naming(path):
            name = identify(path)
            reader = _reader(name)
            for scan in list(reader.read(path, columns) if name == "xyz" else reader.read(path)):
                colors = to_bytes(scan.colors, full_scale(scan.colors))
                yield keep.apply(PointCloud(scan.points, normals=scan.normals, colors=colors))


def _reader(name: str) -> Any:
    return import_module(f"surfrecon.formats.{name}")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _files(paths: Any) -> list[Path]:
    given = list(paths) if isinstance(paths, Iterable) and not _is_path(paths) else [paths]
    if not given:
        raise InputError("no files were given")
    for path in given:
        if not _is_path(path):
            raise InputError(f"expected the path of a file, not {type(path).__name__}")
    return [Path(path) for path in given]
