"""Which points of the scans are the ground, in one system with a plan in lengths."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import (
    _is_list_of_scans,
    as_cloud,
    count_points,
    read_files,
    stream_points,
)
from surfrecon.cloud.read_filter import PointFilter
from surfrecon.errors import InputError
from surfrecon.formats.files import naming, shown
from surfrecon.formats.local_frame import middle
from surfrecon.formats.reproject import Conversion
from surfrecon.terrain.no_data import is_no_data
from surfrecon.terrain.placement import Placement, certain, placement_of

GROUND = (2, 8)  # LAS classes: the ground, and the key points that were picked from it
_CHUNK = 1 << 18
Part = Path | list[PointCloud]


class Scans:
    """Files or clouds. Iterating gives the ground's points as (n, 3) arrays, any number of times.

    Unless `classes` are named or `all_points` asked for, a survey that has ground points gives only
    those. Files that can be streamed are not kept in memory, unless they are raw and have no more
    than `most` points in all. A `placement` is that of another survey, which this one joins.

    sift: if it is set, gives the classes of the points that have none to choose by.
    """

    def __init__(
        self,
        source: Any,
        columns: str | Sequence[str] | None = None,
        crop: ArrayLike | None = None,
        classes: int | Iterable[int] | None = None,
        placement: Placement | None = None,
        all_points: bool = False,
        most: float = 0,
    ) -> None:
        self.paths, self._columns, self._crop = paths_of(source), columns, crop
        self._named = list(classes) if isinstance(classes, Iterable) else classes
        PointFilter(crop, self._named, False)  # refuses a bad box or class before anything is read
        if all_points and classes is not None:
            raise InputError("ask for all points or for some classes, not both")
        self._chooses = classes is None and not all_points
        self.sift: Callable[[np.ndarray], np.ndarray] | None = None
        self.placement = placement or Placement()
        self.declared = self.read = self.used = self.dropped = self.no_data = self.sifted = 0
        self.classes: list[int] | None = None  # those that were used, if any were picked
        self._parts: list[tuple[Part, Conversion]] = []
        self._classified: list[bool] = []
        self._has_ground = False
        self._holds = crop is None and sum(count_points(path) or 0 for path in self.paths) <= most
        report("Reading", 0, 0)
        for item in source if _is_list_of_scans(source) else [source]:
            self._add(Path(item) if isinstance(item, str | os.PathLike) else as_cloud(item))

    @property
    def is_raw(self) -> bool:
        """Whether the ground is wanted, and some part has no ground class to tell it by."""
        return self._chooses and not (self._has_ground and all(self._classified))

    def __iter__(self) -> Iterator[np.ndarray]:
        self.read = self.used = self.dropped = self.no_data = self.sifted = 0
        met = np.zeros(256, bool)
        for (part, way), classified in zip(self._parts, self._classified, strict=True):
            # The choice is the survey's, so that a tile which holds only roofs gives nothing. A
            # part that was never classified, such as a list of pegs, has nothing to choose by.
            classes = GROUND if self._has_ground and classified else self._named
            keep = PointFilter(self._crop, classes, False)
            for cloud in self._clouds(part):
                self.read += len(cloud) + cloud.dropped + cloud.classed_as_noise
                self.dropped += cloud.dropped
                report("Reading", self.read, self.declared)
                if (blank := is_no_data(cloud.points[:, 2])).any():
                    cloud, self.no_data = cloud.select(~blank), self.no_data + int(blank.sum())
                if way.moves:
                    moved = way(cloud.points)
                    cloud = PointCloud(moved, classes=cloud.classes, weights=cloud.weights)
                cloud = keep.apply(cloud, ())
                if classes is not None:
                    met[cloud.classes] = True
                points = self._projected(cloud)
                if self.sift and classes is None:
                    kept = self.sift(points) == GROUND[0]
                    points, self.sifted = points[kept], self.sifted + int((~kept).sum())
                if len(points):
                    self.used += len(points)
                    yield points
        self.classes = np.flatnonzero(met).tolist() or None
        if not self.used:
            if self.no_data and self.no_data + self.dropped == self.read:
                raise InputError("every height is a mark for no data, such as -9999")
            raise InputError(keep.why_empty())

    def _projected(self, cloud: PointCloud) -> np.ndarray:
        points = cloud.points if cloud.weights is None else cloud.points[cloud.weights > 0]
        if not self.placement.projection.moves:
            return points
        projected = self.placement.projection(points)
        known = np.isfinite(projected).all(axis=1)  # A false point can be off the map.
        self.dropped += int((~known).sum())
        return projected[known]

    def close(self) -> None:
        """Let go of the points, once they will not be asked for again."""
        self._parts, self._classified, self.sift = [], [], None

    def _add(self, item: Path | PointCloud) -> None:
        name = shown(item) if isinstance(item, Path) else "the cloud"
        if isinstance(item, Path) and count_points(item) is None:
            item = read_files(item, columns=self._columns, fields=())
        self.declared += len(item) if isinstance(item, PointCloud) else count_points(item) or 0
        part: Part = [item] if isinstance(item, PointCloud) else item
        first = next(clouds := self._clouds(part))
        if first.classes is None and self._named is not None:
            raise InputError(f"{name} has no classes to pick from")
        place = middle(first.points)
        if self.placement.stored is None:
            with naming(Path(name)):
                self.placement = placement_of(first.crs, place)
        way = certain(first.crs, self.placement.stored, place, f"{name} and the first scan")
        classified, seen = False, []
        if self._chooses and first.classes is not None:
            for cloud in chain([first], clouds):
                present = np.bincount(np.asarray(cloud.classes), minlength=256) > 0
                classified |= bool(present[1:].any())
                self._has_ground |= bool(present[list(GROUND)].any())
                if classified and self._has_ground:
                    break
                if self._holds:
                    seen.append(replace(cloud, normals=None, colors=None, viewpoints=None))
            else:
                # All of a raw file has now been unpacked, and it will be gone through twice more.
                part = seen or part
        self._parts.append((part, way))
        self._classified.append(classified)

    def _clouds(self, part: Part) -> Iterator[PointCloud]:
        if isinstance(part, list):
            return iter(part)
        named = self._named is not None  # and so perhaps the classes of noise
        return stream_points(part, chunk=_CHUNK, columns=self._columns, keep_outliers=named)


def paths_of(source: Any) -> list[Path]:
    """The files that a source names."""
    parts = source if _is_list_of_scans(source) else [source]
    return [Path(part) for part in parts if isinstance(part, str | os.PathLike)]
