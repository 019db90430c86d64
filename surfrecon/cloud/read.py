"""Point clouds from files, arrays and other libraries."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats
from surfrecon.cloud.cloud import PointCloud, as_views, merge, with_dropped
from surfrecon.cloud.read_filter import PointFilter
from surfrecon.cloud.systems import in_system
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.crs import distortion
from surfrecon.formats.fields import FieldChoice
from surfrecon.formats.files import naming, shown
from surfrecon.formats.points import count_rows, read_scans
from surfrecon.formats.rounding import float32_damage
from surfrecon.formats.scan import Scan
from surfrecon.formats.xyz import parse_columns

FilePath = str | os.PathLike[str]
Paths = FilePath | Iterable[FilePath]
Names = str | Iterable[str]


def read_points(
    paths: Paths,
    *,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    fields: Names | None = None,
    keep_outliers: bool = False,
    viewpoints: ArrayLike | None = None,
) -> PointCloud:
    """Read one file, or merge several, into a cloud.

    The coordinates are those of the first file, as it stores them. Files in another coordinate
    system are transformed to its system, which `crop` and `viewpoints` are in too.

    Args:
        paths: PLY, XYZ, CSV, TXT, ASC, PTS, PTX, OBJ, PCD, LAS, LAZ, E57 or NPY files.
        columns: The columns of a text table in order, such as "_,y,x,z,r,g,b". The names are
            x, y, z, nx, ny, nz, r, g, b, class, intensity, and _ for a column to skip.
        crop: The corners `(low, high)` of the box to keep, its faces included.
        classes: The LAS classes to keep, such as 2 for the ground.
        fields: The other properties to keep, such as ["intensity", "class"], in any case. By
            default all are kept, and `()` saves their time and memory.
        keep_outliers: Keep the LAS classes 7 and 18, which are noise.
        viewpoints: Where the sensor stood, whatever the files say: (3,), or one row for each file.

    Raises:
        InputError: A file is missing, cut, damaged or ambiguous, or no point is left.
    """
    files = _files(paths)
    cloud = read_files(files, columns, crop, classes, fields, keep_outliers, viewpoints)
    if distorted := distortion(cloud.crs, cloud.points):
        warnings.warn(f"{shown(files[0])}: {distorted}", InputWarning, stacklevel=2)
    return cloud


def read_files(
    paths: Paths,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    fields: Names | None = None,
    keep_outliers: bool = False,
    viewpoints: ArrayLike | None = None,
) -> PointCloud:
    """`read_points` for callers that allow for the units of the CRS, and so need no warning."""
    files, keep = _files(paths), PointFilter(crop, classes, keep_outliers)
    sensors = _sensors(viewpoints, len(files))
    return merge(list(_clouds(files, None, _columns(columns), keep, FieldChoice(fields), sensors)))


def stream_points(
    paths: Paths,
    *,
    chunk: int,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    fields: Names | None = (),
    keep_outliers: bool = False,
    viewpoints: ArrayLike | None = None,
) -> Iterator[PointCloud]:
    """Yield the points of `read_points` in clouds of 1 to `chunk` points, in bounded memory.

    Only binary PLY, LAS and LAZ stream. Each cloud counts its own share of the dropped rows.
    It has only the `fields` that are named, or all of them if that is None.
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
    keep, sensors = PointFilter(crop, classes, keep_outliers), _sensors(viewpoints, len(files))
    return _clouds(files, int(chunk), _columns(columns), keep, FieldChoice(fields), sensors)


def count_points(path: FilePath) -> int | None:
    """Return the rows that a file's header declares, or None if its format does not stream."""
    with naming(path := Path(path)):
        return count_rows(path)


def as_cloud(
    source: Any,
    *,
    fields: Names | None = (),
    keep_outliers: bool = False,
    viewpoints: ArrayLike | None = None,
) -> PointCloud:
    """Return the cloud of paths, a PointCloud, an array, a trimesh or Open3D cloud, or a list.

    The options are those of `read_points`, with one viewpoint for each item of a list. A cloud
    that is in memory already keeps all its fields, unless some are named.
    """
    parts = list(source) if _is_list_of_scans(source) else [source]
    if all(map(_is_path, parts)):
        return _usable(
            read_files(parts, fields=fields, keep_outliers=keep_outliers, viewpoints=viewpoints)
        )
    wanted, crs, views = FieldChoice(fields), None, 0
    clouds: list[PointCloud] = []
    for part, sensor in zip(parts, _sensors(viewpoints, len(parts)), strict=True):
        if _is_path(part):
            part = read_files(part, fields=wanted.names, keep_outliers=keep_outliers)
        elif not isinstance(part, PointCloud):
            arrays = _foreign_fields(part)
            part = PointCloud(**arrays)
            if damage := float32_damage(np.asarray(arrays["points"])[:, :3]):
                warnings.warn(damage, InputWarning, stacklevel=2)
                part = with_dropped(part, part.dropped, heard=[damage])
        part, doubt = in_system(part, crs := crs or part.crs)
        if doubt:
            warnings.warn(doubt := f"scan {len(clouds) + 1}: {doubt}", InputWarning, stacklevel=2)
            part = with_dropped(part, part.dropped, part.classed_as_noise, [doubt])
        clouds.append(as_views(part if sensor is None else replace(part, viewpoints=sensor), views))
        views += 1 if part.views is None else part.views.max(initial=0) + 1
    cloud = _usable(merge(clouds))
    if wanted.names:
        return replace(cloud, fields=wanted.take(cloud.fields, cloud.classes))
    return cloud


def reading_facts(cloud: PointCloud, count: int) -> dict[str, Any]:
    """What the report says of the reading of `count` points, of which `cloud` holds some or all."""
    return {
        "points_read": count + cloud.dropped,
        "dropped": cloud.dropped,
        "classed_as_noise": cloud.classed_as_noise,
        "crs": cloud.crs,
    }


def _usable(cloud: PointCloud) -> PointCloud:
    if not len(cloud):
        raise InputError(f"the cloud has no points{' that are finite' if cloud.dropped else ''}")
    if cloud.weights is not None and not cloud.weights.any():
        raise InputError("every point of the cloud has a weight of zero")
    return cloud


def _is_list_of_scans(source: Any) -> bool:
    """Whether `source` is a list of several things to read, and not the rows of one array."""
    if not isinstance(source, list | tuple) or not source:
        return False
    first = source[0]
    if isinstance(first, list | tuple):
        return bool(first) and isinstance(first[0], list | tuple | np.ndarray)
    return _is_path(first) or getattr(first, "ndim", 0 if np.isscalar(first) else 2) == 2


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
    files: list[Path],
    chunk: int | None,
    columns: dict[str, int] | None,
    keep: PointFilter,
    wanted: FieldChoice,
    sensors: list[np.ndarray | None],
) -> Iterator[PointCloud]:
    """Yield the clouds that have points, each with the rows left out since the last."""
    held: PointCloud | None = None
    dropped = noise = views = 0
    crs: str | None = None
    heard: list[str] = []

    def warn(path: Path, message: str) -> None:
        if (line := f"{shown(path)}: {message}") not in heard:
            heard.append(line)
            warnings.warn(line, InputWarning, stacklevel=2)

    for path, sensor in zip(files, sensors, strict=True):
        with naming(path):
            for scan, whole in _file_clouds(read_scans(path, chunk, columns, wanted)):
                whole, doubt = in_system(whole, crs := crs or whole.crs)
                for message in filter(None, [scan.remark, doubt]):
                    warn(path, message)
                if sensor is not None:
                    whole = replace(whole, viewpoints=sensor)
                cloud = as_views(keep.apply(whole, scan.noise_classes), views)
                views += chunk is None  # a file that is read whole comes scan by scan
                dropped, noise = dropped + cloud.dropped, noise + cloud.classed_as_noise
                if len(cloud):
                    # One cloud is held back, to carry rows that are dropped after the last point.
                    if held is not None:
                        yield held
                    held, dropped, noise = with_dropped(cloud, dropped, noise, heard), 0, 0
        views += chunk is not None
    if held is None:
        others = " and the other files" if len(files) > 1 else ""
        raise InputError(f"{shown(files[0])}{others}: {keep.why_empty()}")
    yield with_dropped(held, held.dropped + dropped, held.classed_as_noise + noise, heard)


def _file_clouds(scans: Iterator[Scan]) -> Iterator[tuple[Scan, PointCloud]]:
    finite = rows = 0
    for scan in scans:
        cloud = PointCloud(
            scan.points,
            normals=scan.normals,
            colors=scan.colors,
            viewpoints=scan.viewpoint,
            classes=scan.classes,
            weights=scan.weights,
            fields=scan.fields,
            crs=scan.crs,
        )
        finite, rows = finite + len(cloud), rows + len(scan.points)
        yield scan, cloud
    if not finite:
        raise InputError(f"it holds no points{' with finite coordinates' * bool(rows)}")


def _sensors(viewpoints: ArrayLike | None, inputs: int) -> list[np.ndarray | None]:
    """Return the sensor's position for each input, from one for all or one for each."""
    if viewpoints is None:
        return [None] * inputs
    places = floats("viewpoints", viewpoints)
    if places.shape not in ((3,), (1, 3), (inputs, 3)):
        found = f"{len(places)} positions" if places.shape[1:] == (3,) else f"shape {places.shape}"
        raise InputError(
            f"give one viewpoint (x, y, z) for all inputs, or one for each of the {inputs}, "
            f"not {found}"
        )
    return list(np.broadcast_to(places, (inputs, 3)))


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
