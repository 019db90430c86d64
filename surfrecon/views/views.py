"""Which points were measured together, and what all blocks of a scan know of those views."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud, with_dropped
from surfrecon.errors import InputWarning
from surfrecon.formats.files import shown
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.formats.splats import shape_of, turned_shapes
from surfrecon.spatial.cells import run_labels
from surfrecon.spatial.vectors import inverse, taken, unit
from surfrecon.views.beams import Beams, blank_beams
from surfrecon.views.facets import transformed
from surfrecon.views.place import Placement, Sample, place_views
from surfrecon.views.poses import Alignment, unmoved

_FEWEST = 100  # points from each position of a sensor that stood still
_FAN = 0.1  # the depth of a fan of beams over its width: a flatter one is a profile of a path
_ENOUGH = (400_000, 5000)  # points to refine poses by: in all, and at least for each view


class Views(NamedTuple):
    placement: Placement
    beams: Beams | None  # in the frame of the result

    @property
    def poses(self) -> np.ndarray:
        """(views, 4, 4), and NaN for a view that is left out."""
        return self.placement.alignment.poses

    @property
    def disagreement(self) -> float:
        """How far the views lie from each other where they overlap, or 0."""
        return float(np.nan_to_num(self.placement.alignment.after))

    def facts(self, frame: LocalFrame) -> dict[str, Any]:
        """For the report. Its poses are in the scan's coordinates, and these views in `frame`."""
        poses, before, after, move, apart, *_ = self.placement.alignment
        local = np.eye(4)
        local[:3, :3] = frame.matrix
        poses = np.linalg.inv(local) @ poses @ local if move else poses
        facts: dict[str, Any] = {
            "poses": [p.tolist() if np.isfinite(p).all() else None for p in poses]
        }
        if self.placement.searched:
            facts["searched"], before = True, np.nan
        if np.isfinite(after):
            known = before if np.isfinite(before) else None
            facts["disagreement"] = {
                "before": known,
                "after": after,
                "largest_move": move,
                "apart": apart,
            }
        return facts

    def announced(self, cloud: PointCloud, names: Sequence[str]) -> PointCloud:
        """Warn of each view that is left out, and return the cloud with those warnings."""
        for remark in (remarks := self.placement.remarks(names)):
            warnings.warn(remark, InputWarning, stacklevel=4)
        return with_dropped(cloud, cloud.dropped, cloud.classed_as_noise, remarks)


def pose_array(poses: Sequence[Any]) -> np.ndarray:
    """The poses of a report, with NaN for None."""
    return np.array([np.full((4, 4), np.nan) if pose is None else pose for pose in poses])


def view_names(scans: Any) -> list[str]:
    """The names of the files, if the scans are a list of paths."""
    paths = isinstance(scans, list | tuple) and all(isinstance(s, str | PathLike) for s in scans)
    return [shown(Path(path)) for path in scans] if paths else []


def with_views(cloud: PointCloud) -> PointCloud:
    """The cloud with a view of its own for each place at which a sensor stood still.

    A moving sensor's path stays one view. Views keep the order in which they were read.
    """
    sensors = cloud.viewpoints
    if sensors is None or sensors.strides[0] == 0:
        return cloud
    given = np.zeros(len(cloud), np.int32) if cloud.views is None else cloud.views
    keys = np.nan_to_num(sensors @ np.array([1, np.exp(1), np.pi]), nan=np.inf)
    runs = run_labels(given, keys)
    heads = np.flatnonzero(np.diff(runs, prepend=-1))
    _, first, places = np.unique(given[heads] + 1j * np.minimum(keys[heads], 1e300), True, True)
    first, places = heads[first], places[runs]
    sizes, owners = np.bincount(places), given[first]
    moving = np.zeros(given.max() + 1, bool)
    for view in np.flatnonzero(np.bincount(owners) > 1):
        own = np.flatnonzero(owners == view)
        usual = own[np.argsort(sizes[own])[len(own) // 2]]
        moving[view] = not _stood_still(cloud.points[places == usual] - sensors[first[usual]])
    # Each further place in a view takes the next number, and moves all later views up by one.
    order = np.lexsort((first, owners))
    further = np.r_[False, np.diff(owners[order]) == 0] & ~moving[owners[order]]
    if not further.any():
        return cloud
    return replace(cloud, views=(owners[order] + np.cumsum(further))[inverse(order)][places])


def _stood_still(beams: np.ndarray) -> bool:
    if len(beams) < _FEWEST or not np.isfinite(beams).all():
        return len(beams) >= _FEWEST
    spreads = np.linalg.svd(unit(beams), compute_uv=False)
    return bool(spreads[2] > _FAN * spreads[1])


def sample_views(cloud: PointCloud, sensed: bool, least: int = 1) -> Sample:
    """Enough points of each of at `least` so many views to place them by.

    Unless the cloud's sensors are to count as `sensed`, they are unknown.
    """
    views = np.zeros(len(cloud), np.int32) if cloud.views is None else cloud.views
    sizes = np.bincount(views, minlength=least)
    shares = max(_ENOUGH[0] / len(sizes), _ENOUGH[1]) / sizes.clip(1)
    rows = np.flatnonzero(generator("poses").random(len(views), np.float32) < shares[views])
    rows = rows[np.einsum("nd->n", np.abs(taken(cloud.points, rows))) < 1e100]
    points, views = taken(cloud.points, rows), views[rows]
    stands = np.full((len(sizes), 3), np.nan)
    if not sensed or cloud.viewpoints is None:
        fronts = np.zeros_like(points) if cloud.normals is None else taken(cloud.normals, rows)
        return Sample(points, fronts, views, stands)
    sensors, last = taken(cloud.viewpoints, rows), np.full(len(sizes), -1)
    last[views] = np.arange(len(views))
    stands[last >= 0] = sensors[last[last >= 0]]
    stands[views[np.flatnonzero(stands.take(views, axis=0) != sensors) // 3]] = np.nan
    fronts = sensors - points
    fronts[np.isnan(fronts)] = 0
    return Sample(points, fronts, views, stands)


def settle_views(some: PointCloud, count: int, align: bool, sensed: bool, least: int = 1) -> Views:
    """The poses and the blank beams of a scan of `count` points, from `some` random ones.

    Unless the scan's sensors are to count as `sensed`, it has no beams. It has at `least` so many
    views, though `some` may miss a small one.
    """
    views = np.zeros(len(some), np.int32) if some.views is None else some.views
    sizes = np.bincount(views, minlength=least)
    placement = Placement(Alignment(unmoved(len(sizes))), False, [""] * len(sizes))
    if len(sizes) == 1 and some.viewpoints is None:
        return Views(placement, None)
    report("Placing views", 0, 0)
    sample = sample_views(some, sensed, least)
    if np.count_nonzero(sizes) > 1 and align:
        placement = place_views(sample, insist=False)
    elif np.count_nonzero(sizes) > 1:
        placement = placement._replace(alignment=sample.refined(gain=1))
    if np.isnan(sample.sensors).all():
        return Views(placement, None)
    points, _, views, stands = sample.moved(placement.alignment.poses)
    disagreement = Views(placement, None).disagreement
    beams = blank_beams(points, views, stands, sizes * count / len(some), disagreement)
    return Views(placement, beams)


def posed(cloud: PointCloud, poses: np.ndarray) -> PointCloud:
    """The cloud with each view moved by its (4, 4) pose, and without those whose pose is NaN."""
    if cloud.views is None and len(poses) > 1:
        cloud = replace(cloud, views=np.zeros(len(cloud), np.int32))
    if (poses == np.eye(4)).all():
        return cloud
    views = np.zeros(len(cloud), np.int32) if cloud.views is None else cloud.views
    if not (placed := np.isfinite(poses[:, 0, 0])).all():
        cloud, views = cloud.select(placed[views]), views[placed[views]]
    normals, sensors, fields = cloud.normals, cloud.viewpoints, dict(cloud.fields)
    if shape_of(fields):
        fields |= turned_shapes(fields, poses[views, :3, :3])
    return replace(
        cloud,
        fields=fields,
        points=transformed(cloud.points, poses, views),
        normals=None if normals is None else transformed(normals, poses * [1, 1, 1, 0], views),
        viewpoints=None if sensors is None else transformed(sensors, poses, views),
    )
