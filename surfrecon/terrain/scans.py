"""Which points of the scans are the ground, and whether their coordinates can be used."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import as_cloud, count_points, read_points, stream_points
from surfrecon.cloud.read_filter import PointFilter
from surfrecon.errors import InputError
from surfrecon.formats.crs import parsed, units_of
from surfrecon.formats.files import shown

GROUND = 2  # its LAS class
_CHUNK = 1 << 18
_SAME_PLACE = 1e-3  # in units of the plan: systems that move a point by less are one system


class Scans:
    """Files or clouds. Iterating gives the ground's points as (n, 3) arrays, any number of times.

    Unless `classes` are named, a scan that has ground points gives only those. Files that can be
    streamed are not kept in memory.
    """

    def __init__(
        self,
        source: Any,
        columns: str | Sequence[str] | None = None,
        crop: ArrayLike | None = None,
        classes: int | Iterable[int] | None = None,
    ) -> None:
        self.paths = paths_of(source)
        named = list(classes) if isinstance(classes, Iterable) else classes
        self.reading: dict[str, Any] = {"columns": columns, "crop": crop, "classes": named}
        PointFilter(crop, named, False)  # refuses a bad box or class before anything is read
        self.crs: str | None = None
        self.declared = self.read = self.used = self.dropped = 0
        self._parts: list[tuple[Path | PointCloud, Any]] = []
        report("Reading", 0, 0)
        for path in self.paths:
            self._add(path)
        if not self.paths:
            self._add(as_cloud(source))

    @property
    def classes(self) -> list[int] | None:
        """The LAS classes that are kept, or None if no scan is filtered by class."""
        codes = [np.ravel(codes) for _, codes in self._parts if codes is not None]
        return np.unique(np.concatenate(codes)).tolist() if codes else None

    def __iter__(self) -> Iterator[np.ndarray]:
        self.read = self.used = self.dropped = 0
        for part, classes in self._parts:
            keep = PointFilter(self.reading["crop"], classes, False)
            for cloud in self._clouds(part):
                self.read += len(cloud) + cloud.dropped + cloud.classed_as_noise
                self.dropped += cloud.dropped
                report("Reading", self.read, self.declared)
                cloud = keep.apply(cloud, ())
                points = cloud.points if cloud.weights is None else cloud.points[cloud.weights > 0]
                if len(points):
                    self.used += len(points)
                    yield points
        if not self.used:
            raise InputError(keep.why_empty())

    def _add(self, part: Path | PointCloud) -> None:
        name = shown(part) if isinstance(part, Path) else "the cloud"
        if isinstance(part, Path) and count_points(part) is None:
            part = read_points(part, columns=self.reading["columns"], fields=())
        self.declared += len(part) if isinstance(part, PointCloud) else count_points(part) or 0
        first, classes = next(self._clouds(part)), self.reading["classes"]
        units = units_of(first.crs)
        # Projected points are often left under the name of their datum.
        if units and units.is_geographic and np.abs(first.points[:, :2]).max() <= 400:
            raise in_degrees(f"{name} says that its x and y are")
        if first.crs and not (units and units.is_geographic):
            require_one_system(self.crs, first.crs, first.points[0], f"{name} and the scan before")
            self.crs = self.crs or first.crs
        if first.classes is None and classes is not None:
            raise InputError(f"{name} has no classes to pick from")
        if first.classes is not None and classes is None:
            classes = (
                GROUND if any(np.any(c.classes == GROUND) for c in self._clouds(part)) else None
            )
        self._parts.append((part, classes))

    def _clouds(self, part: Path | PointCloud) -> Iterator[PointCloud]:
        if isinstance(part, PointCloud):
            return iter([part])
        named = self.reading["classes"] is not None  # and so perhaps the classes of noise
        return stream_points(
            part, chunk=_CHUNK, columns=self.reading["columns"], keep_outliers=named
        )


def in_degrees(evidence: str) -> InputError:
    """The refusal of longitudes and latitudes."""
    return InputError(
        f"{evidence} in degrees, in which distances, slopes and areas mean nothing; project the "
        "points first (to UTM, say)"
    )


def require_one_system(
    first: str | None, second: str | None, place: np.ndarray, names: str
) -> None:
    """Refuse two coordinate systems that disagree about a `place` in the plan, or about heights."""
    one, other = parsed(first), parsed(second)
    if one is None or other is None or one == other:
        return
    import pyproj

    # The same system is spelled in many ways, so what counts is whether it moves a point.
    try:
        moved = pyproj.Transformer.from_crs(one.to_2d(), other.to_2d(), always_xy=True)
        same = np.abs(np.subtract(moved.transform(*place[:2]), place[:2])).max() < _SAME_PLACE
    except pyproj.exceptions.ProjError:  # as between two local systems
        same = one.to_2d().equals(other.to_2d())
    if one.is_compound and other.is_compound:
        datums = {getattr(crs.sub_crs_list[1].datum, "name", "unknown") for crs in (one, other)}
        same &= len(datums - {"unknown"}) < 2
    heights = [units.height_metres for crs in (first, second) if (units := units_of(crs))]
    if not (same and np.allclose(heights, heights[:1], rtol=1e-4)):
        raise InputError(
            f"{names} are in different coordinate systems, {other.name!r} and {one.name!r}; "
            "bring them into one first"
        )


def paths_of(source: Any) -> list[Path]:
    """The files that a source names, if it is nothing but files."""
    parts = source if isinstance(source, list | tuple) else [source]
    return list(map(Path, parts)) if all(isinstance(p, str | os.PathLike) for p in parts) else []
