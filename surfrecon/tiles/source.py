"""The files of a run: read whole where they fit, and else as a stream."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud, merge, with_dropped
from surfrecon.cloud.read import Paths, _files, count_points, read_files, stream_points
from surfrecon.cloud.systems import in_local_frame
from surfrecon.errors import InputError
from surfrecon.extract.cells import cell_ratio
from surfrecon.extract.options import FACES_PER_AREA, Meshing, rough_area
from surfrecon.formats.files import shown
from surfrecon.formats.local_frame import LocalFrame, local_frame
from surfrecon.tiles.budget import BASE, shown_size, tile_capacity, whole_bytes
from surfrecon.views.views import posed

_CHUNK = 1 << 18
READING = 4  # bytes of memory for each byte of a file that is read whole


class Source(NamedTuple):
    """Files, and the keywords of `read_points`."""

    paths: list[Path]
    reading: dict[str, Any]
    frame: LocalFrame = LocalFrame()  # of the streamed points
    poses: np.ndarray = np.eye(4)[None]  # that its views take in that frame

    def localised(self) -> tuple["Source", str | None]:
        """The source that streams the points in their local frame, and the scan's CRS."""
        for path in self.paths:
            first = next(stream_points(path, chunk=_CHUNK // 4, keep_outliers=True))
            if first.crs:
                return self._replace(frame=local_frame(first.crs, first.points)), first.crs
        return self, None

    def declared(self) -> int:
        """The points that the headers declare. Refuses a file that cannot be streamed."""
        stream_points(self.paths, chunk=1, **self.reading)
        return sum(count_points(path) or 0 for path in self.paths)

    def stream(self, most: int, stage: str) -> Iterator[PointCloud]:
        """The points, in clouds of no more than `most`."""
        done, total = 0, self.declared()
        for cloud in stream_points(self.paths, chunk=min(most, _CHUNK), **self.reading):
            report(stage, done := done + len(cloud), total)
            if len(placed := posed(in_local_frame(cloud, self.frame), self.poses)):
                yield placed

    def identity(self) -> list[Any]:
        """What changes when the points do."""
        files = [(os.path.realpath(path), os.stat(path)) for path in self.paths]
        reading = {name: np.array(value).tolist() for name, value in self.reading.items()}
        return [reading, *((name, state.st_size, state.st_mtime_ns) for name, state in files)]

    def subsample(self, size: int) -> tuple[PointCloud, int]:
        """Up to `size` random points that carry the count of dropped rows, and the count of all."""
        random, threshold, count, dropped, noise = generator("subsample"), 1.0, 0, 0, 0
        clouds: list[PointCloud] = []
        keys: list[np.ndarray] = []

        def lowest() -> float:
            drawn = np.concatenate(keys)
            limit = np.partition(drawn, size)[size] if len(drawn) > size else threshold
            clouds[:], keys[:] = [merge(clouds).select(drawn < limit)], [drawn[drawn < limit]]
            return limit

        for cloud in self.stream(size, "Reading"):
            count, dropped = count + len(cloud), dropped + cloud.dropped
            noise += cloud.classed_as_noise
            drawn = random.random(len(cloud))
            clouds.append(cloud.select(drawn < threshold))
            keys.append(drawn[drawn < threshold])
            if sum(map(len, keys)) > 2 * size:
                threshold = lowest()
        lowest()
        return with_dropped(clouds[0], dropped, noise), count

    def whole(self, budget: float, meshing: Meshing) -> PointCloud | None:
        """The cloud if it can be reconstructed in one piece, and None if it needs tiles."""
        counts = [count_points(path) for path in self.paths]
        unread = [path for path, count in zip(self.paths, counts, strict=True) if count is None]
        needed = whole_bytes(sum(count or 0 for count in counts))
        cloud, voxel_size = None, meshing.voxel_size if meshing.bounds is None else None
        if unread:
            needed = max(needed, BASE + READING * sum(map(os.path.getsize, unread)))
        if needed <= budget:
            report("Reading", 0, 0)
            cloud = read_files(self.paths, **self.reading)
        elif not unread and any(self.reading.get(name) is not None for name in ("crop", "classes")):
            cloud = self._filtered(budget)
        if cloud is not None:
            needed = _needed(cloud, voxel_size)
            if needed <= budget:
                return cloud
        if unread:
            tile_capacity(budget, 1)
            coarser = "use a larger voxel size, " if voxel_size and cloud is not None else ""
            raise InputError(
                f"{shown(unread[0])}: this needs at least {shown_size(needed)} of memory, not "
                f"{shown_size(budget)}, and only binary PLY, LAS and LAZ can be streamed into "
                f"tiles; {coarser}convert it to one of those, or allow more memory"
            )
        return None

    def _filtered(self, budget: float) -> PointCloud | None:
        """What a crop or a choice of classes leaves of large files, unless that is too much."""
        clouds, count = [], 0
        for cloud in self.stream(_CHUNK // 4, "Reading"):
            if whole_bytes(count := count + len(cloud)) > budget:
                return None
            clouds.append(cloud)
        return merge(clouds)


def _needed(cloud: PointCloud, voxel_size: float | None) -> float:
    """The memory for a cloud in one piece, with the faces that its surface will have."""
    if voxel_size:
        points = local_frame(cloud.crs, cloud.points).apply(cloud.points)
        voxels = rough_area(points) / voxel_size / voxel_size
    else:
        voxels = len(cloud) / cell_ratio(len(cloud), 0.0) ** 2
    return whole_bytes(len(cloud), FACES_PER_AREA * voxels)


def as_source(paths: Paths, **reading: Any) -> Source:
    """The source of one path or several. Iterators are kept as lists, to be read again."""
    lists = {k: list(v) if isinstance(v, Iterator | set) else v for k, v in reading.items()}
    return Source(_files(paths), lists)
