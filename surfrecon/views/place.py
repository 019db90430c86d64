"""Put views in place: refine their poses, after a search if they do not lie in one frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.vectors import dots, unit
from surfrecon.views.facets import transformed
from surfrecon.views.poses import Alignment, refine_poses, unmoved
from surfrecon.views.sketch import SLACK, beams_of, look

_NEAR = 1 / 6  # of a view's radius: a view that must move further was not given in its place
_CLEARLY = 0.1  # of the disagreement: a smaller gain can come from fitting noise and creases
_MOVED = 0.06  # of what one view has in another's sight is seen through, if the sensor has moved


class Sample(NamedTuple):
    """Some points of each view."""

    points: np.ndarray
    fronts: np.ndarray  # point to the side that was seen, or are zero
    views: np.ndarray
    sensors: np.ndarray  # (views, 3), NaN unless it is known and stood still

    def moved(self, poses: np.ndarray) -> "Sample":
        """The sample after each view has taken its pose, without those whose pose is NaN."""
        placed = np.isfinite(poses[:, 0, 0])
        rows = slice(None) if placed.all() else placed[self.views]
        views, numbers = self.views[rows], np.arange(len(poses), dtype=np.int32)
        fronts = transformed(self.fronts[rows], poses * [1, 1, 1, 0], views)
        sensors = transformed(self.sensors, poses, numbers)
        return Sample(transformed(self.points[rows], poses, views), fronts, views, sensors)

    def refined(self, gain: float = _CLEARLY) -> Alignment:
        return refine_poses(self.points, self.fronts, self.views, len(self.sensors), gain)


class Placement(NamedTuple):
    alignment: Alignment  # in which a view that is left out has a pose of NaN
    searched: bool  # whether views were placed with no regard to where they lay
    causes: list[str]  # why each view is left out, or ""

    def named(self, names: Sequence[str]) -> Sequence[str]:
        """The names of the files if each is one view, and else numbers from 1."""
        numbers = [f"view {number + 1}" for number in range(len(self.causes))]
        return names if len(names) == len(numbers) else numbers

    def remarks(self, names: Sequence[str]) -> list[str]:
        """A warning for each view that is left out."""
        pairs = zip(self.named(names), self.causes, strict=True)
        return [f"{name} is left out: {cause}" for name, cause in pairs if cause]


def place_views(sample: Sample, insist: bool) -> Placement:
    """Refine the poses, and search for them if the views plainly do not lie in one frame.

    To `insist` is to search for every view that does not fit on another, and to leave it out if
    that fails. Else the given poses stand wherever nothing speaks against them.
    """
    near, count = sample.refined(), len(sample.sensors)
    as_given = Placement(near, False, [""] * count)
    clashes = np.vstack([near.crossing, _in_own_frames(sample, near.radius)])
    if not (insist or len(clashes) or near.apart):
        return as_given
    from surfrecon.views.search import search_poses

    # Refining can pull a view a long way onto a shape that it happens to fit. That is no evidence.
    start = near.poses if near.largest_move < _NEAR * near.radius else unmoved(count)
    placed = sample.moved(start)
    sizes = np.bincount(sample.views, minlength=count)
    clouds = np.split(placed.points[np.argsort(sample.views, kind="stable")], np.cumsum(sizes)[:-1])
    poses, causes, kept = search_poses(clouds, placed.sensors, clashes)
    found = np.isfinite(poses[:, 0, 0])
    # A view that fits on no other but clashes with none may be a separate thing in the same frame.
    separate = ~found & ~np.isin(np.arange(count), clashes) & (not insist)
    if len(kept) > 1:
        poses[separate] = poses[kept[0]]
        causes = ["" if stays else cause for cause, stays in zip(causes, separate, strict=True)]
    stayed = len(kept) == found.sum()
    if stayed and not any(causes):
        return as_given
    if not insist and (found.sum() < 2 or (any(causes) and not len(clashes))):
        return as_given
    causes = [cause if size else "" for cause, size in zip(causes, sizes, strict=True)]
    poses = poses @ start
    if found.sum() > 1:
        final = sample.moved(poses).refined(gain=0)  # poses that were searched for are no evidence
        poses, near = (
            final.poses @ poses,
            near._replace(after=final.after, apart=final.apart, radius=final.radius),
        )
    if found.any():
        first = np.isfinite(poses[:, 0, 0]).argmax()
        poses = np.linalg.inv(poses[first]) @ poses
        poses[first] = np.eye(4)
    steps = transformed(sample.points, poses, sample.views) - sample.points
    moves = np.nan_to_num(label_means(sample.views, dots(steps, steps), np.ones(len(steps))))
    alignment = near._replace(poses=poses, largest_move=float(np.sqrt(moves.max())))
    return Placement(alignment, not stayed, causes)


def _in_own_frames(sample: Sample, radius: float) -> np.ndarray:
    """Pairs of views that have their sensor at the same place, and yet see through each other."""
    known = np.flatnonzero(np.isfinite(sample.sensors[:, 0]))
    places = np.unique(sample.sensors[known], axis=0, return_inverse=True)[1].ravel()
    pairs = []
    for place in np.flatnonzero(np.bincount(places) > 1):
        views = known[places == place]
        # Neighbours in a film differ little, so each view is set against one that is far from it.
        partners = np.roll(views, len(views) // 2)
        if any(_sees_through(sample, *pair, radius) for pair in zip(views, partners, strict=True)):
            pairs += [(a, b) for a in views for b in views if a < b]
    return np.array(pairs, int).reshape(-1, 2)


def _sees_through(sample: Sample, view: int, other: int, radius: float) -> bool:
    own, points = (sample.points[sample.views == number] for number in (view, other))
    if (beams := beams_of(own, sample.sensors[view], SLACK * radius)) is None:
        return False
    balance = look(beams, points, unit(points - sample.sensors[view]))
    return bool((balance > 0).sum() > _MOVED * max((balance != 0).sum(), len(points) / 10))
