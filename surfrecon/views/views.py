"""Which points were measured together, and what all blocks of a scan know of those views."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.chance import generator
from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.spatial.cells import run_labels
from surfrecon.spatial.vectors import inverse, unit
from surfrecon.views.beams import Beams, blank_beams
from surfrecon.views.facets import transformed
from surfrecon.views.poses import Alignment, refine_poses, unmoved

_FEWEST = 100  # points from each position of a sensor that stood still
_FAN = 0.1  # the depth of a fan of beams over its width: a flatter one is a profile of a path
_ENOUGH = (400_000, 5000)  # points to refine poses by: in all, and at least for each view


class Views(NamedTuple):
    alignment: Alignment
    beams: Beams | None  # in the frame of the result

    def facts(self, frame: LocalFrame) -> dict[str, Any]:
        """For the report. Its poses are in the scan's coordinates, and these views in `frame`."""
        poses, before, after, move, apart = self.alignment
        local = np.eye(4)
        local[:3, :3] = frame.matrix
        facts: dict[str, Any] = {
            "poses": (np.linalg.inv(local) @ poses @ local if move else poses).tolist()
        }
        if np.isfinite(after):
            facts["disagreement"] = {
                "before": before,
                "after": after,
                "largest_move": move,
                "apart": apart,
            }
        return facts


def with_views(cloud: PointCloud) -> PointCloud:
    """The cloud with a view of its own for each place at which a sensor stood still.

    A moving sensor's path stays one view. Views keep the order in which they were read.
    """
    sensors = cloud.viewpoints
    if sensors is None or sensors.strides[0] == 0:
        return cloud
    given = np.zeros(len(cloud), np.int32) if cloud.views is None else cloud.views
    keys = np.nan_to_num(sensors @ np.array([1, np.e, np.pi]), nan=np.inf)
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


def settle_views(some: PointCloud, count: int, align: bool, sensed: bool, least: int = 1) -> Views:
    """The poses and the blank beams of a scan of `count` points, from `some` random ones.

    Unless the scan's sensors are to count as `sensed`, it has no beams. It has at `least` so many
    views, though `some` may miss a small one.
    """
    views = np.zeros(len(some), np.int32) if some.views is None else some.views
    sizes = np.bincount(views, minlength=least)
    poses = unmoved(len(sizes))
    if len(sizes) == 1 and some.viewpoints is None:
        return Views(Alignment(poses), None)
    shares = max(_ENOUGH[0] / len(sizes), _ENOUGH[1]) / sizes.clip(1)
    rows = np.flatnonzero(generator("poses").random(len(views), np.float32) < shares[views])
    rows = rows[np.abs(some.points[rows]).max(axis=1) < 1e100]
    few, views = some.select(rows), views[rows]
    sensors = few.viewpoints if sensed else None
    fronts = few.normals if sensors is None else np.nan_to_num(sensors - few.points)
    alignment = Alignment(poses)
    if np.count_nonzero(sizes) > 1:
        fronts = np.zeros_like(few.points) if fronts is None else fronts
        alignment = refine_poses(few.points, fronts, views, len(sizes), align)
    if sensors is None:
        return Views(alignment, None)
    few = posed(few, alignment.poses)
    assert few.viewpoints is not None
    stands = np.full((len(sizes), 3), np.nan)
    stands[views] = few.viewpoints
    stands[views[(stands[views] != few.viewpoints).any(axis=1)]] = np.nan
    disagreement = float(np.nan_to_num(alignment.after))
    beams = blank_beams(few.points, views, stands, sizes * count / len(some), disagreement)
    return Views(alignment, beams)


def posed(cloud: PointCloud, poses: np.ndarray) -> PointCloud:
    """The cloud with each view moved by its (4, 4) pose."""
    if cloud.views is None and len(poses) > 1:
        cloud = replace(cloud, views=np.zeros(len(cloud), np.int32))
    if cloud.views is None or (poses == np.eye(4)).all():
        return cloud
    return replace(
        cloud,
        points=transformed(cloud.points, poses, cloud.views),
        normals=cloud.normals
        if cloud.normals is None
        else transformed(cloud.normals, poses * [1, 1, 1, 0], cloud.views),
        viewpoints=cloud.viewpoints
        if cloud.viewpoints is None
        else transformed(cloud.viewpoints, poses, cloud.views),
    )
