"""Point clouds from files, arrays and other libraries."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.cloud.cloud import PointCloud, merge, with_dropped
from surfrecon.cloud.read_filter import PointFilter
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.files import naming, shown
from surfrecon.formats.points import count_rows, read_scans
from surfrecon.formats.rounding import float32_damage
from surfrecon.formats.xyz import parse_columns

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
    return merge(list(_clouds(_files(paths), None, _columns(columns), PointFilter(crop, classes))))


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
    return _clouds(files, int(chunk), _columns(columns), PointFilter(crop, classes))


def count_points(path: FilePath) -> int | None:
    """Return the rows that a file's header declares, or None if its format does not stream."""
    with naming(path := Path(path)):
        return count_rows(path)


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


def _clouds(
    files: list[Path], chunk: int | None, columns: dict[str, int] | None, keep: PointFilter
) -> Iterator[PointCloud]:
    """Yield the clouds that have points, each with the rows dropped since the last."""
    held: PointCloud | None = None
    dropped = 0
    systems: dict[str, str] = {}
    for path in files:
        with naming(path):
            for whole in _file_clouds(path, chunk, columns):
                if whole.crs and whole.crs not in systems:
                    if first := next(iter(systems.values()), None):
                        _warn(
                            path,
                            f"its coordinate system is not that of {first}; check that they agree",
                        )
                    systems[whole.crs] = shown(path)
                cloud = keep.apply(whole)
                dropped += cloud.dropped
                if len(cloud):
                    # One cloud is held back, to carry rows that are dropped after the last point.
                    if held is not None:
                        yield held
                    held, dropped = with_dropped(cloud, dropped), 0
    if held is None:
        others = " and the other files" if len(files) > 1 else ""
        raise InputError(f"{shown(files[0])}{others}: {keep.why_empty()}")
    yield with_dropped(held, held.dropped + dropped)


def _file_clouds(
    path: Path, chunk: int | None, columns: dict[str, int] | None
) -> Iterator[PointCloud]:
    finite = rows = 0
    for scan in read_scans(path, chunk, columns):
        cloud = PointCloud(
            scan.points,
            normals=scan.normals,
            colors=scan.colors,
            viewpoints=scan.viewpoint,
            classes=scan.classes,
            crs=scan.crs,
        )
        if scan.remark:
            _warn(path, scan.remark)
        finite, rows = finite + len(cloud), rows + len(scan.points)
        yield cloud
    if not finite:
        raise InputError(f"it holds no points{' with finite coordinates' * bool(rows)}")


def _warn(path: Path, message: str) -> None:
    warnings.warn(f"{shown(path)}: {message}", InputWarning, stacklevel=2)


def _columns(columns: str | Sequence[str] | None) -> dict[str, int] | None:
    return None if columns is None else parse_columns(columns)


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
