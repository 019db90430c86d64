"""Merge points that tell no more about a surface than their mean: copies, lines and dense flats."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon._support.parallel import map_blocks, together
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.groups import find_groups, gather
from surfrecon.errors import InputError
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import Neighbourhoods, find_neighbourhoods, nearest
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.vectors import dots, spread_rows

FEWEST_POINTS = 10
NEIGHBOURS = 20
_LINE = 0.35  # a neighbourhood narrower than this share of its length does not span a plane
_CROWDED = 0.1  # in spacings: 3% of random points have a neighbour this close
_FEW = 0.05  # this share of any scan looks crowded by chance, or like lines at its rims
_ELLIPSE = 1.25  # so that away from rims the ellipse seldom decides
_MANY = 0.3
_MOST_COPIES = 64
_ROUNDS = 30  # each round halves the points concerned
_FARTHEST = 1e100  # a coordinate beyond this marks missing data, and would overflow when cubed
_PLENTY = 330_000  # points that a larger cloud is merged towards, where it is flat
_LARGEST_GROUP = 8
_FLAT = 0.25  # roughness above the usual, below which groups lose no detail
_THICK = 0.35  # in a rougher sheet the nearest points share their noise, and their mean keeps it


class Survey(NamedTuple):
    """Points in tree order, with what every later stage needs to know of their neighbourhoods."""

    cloud: PointCloud
    hoods: Neighbourhoods
    planes: Planes
    places: np.ndarray  # for each point of the input, its row here, or -1 if it was dropped
    counts: np.ndarray  # the number of measurements that each point is the mean of

    def merged(self, labels: np.ndarray, unwanted: np.ndarray | None = None) -> "Survey":
        """The survey of each group's mean, but for the groups of the `unwanted` points."""
        cloud, labels = self.cloud, labels.astype(np.int32, copy=False)
        members = np.empty(labels.max() + 1, np.int32)
        members[labels] = np.arange(len(labels), dtype=np.int32)
        merged = cloud.select(members)
        if len(members) < len(labels):
            given = cloud.normals
            means = np.zeros((len(members), 6))
            sides = self.planes.normals if given is None else given
            _merge(cloud.points, self.planes.normals, sides, labels, members, means)
            merged = PointCloud(
                means[:, :3],
                normals=None if given is None else means[:, 3:],
                colors=merged.colors,
                viewpoints=merged.viewpoints,
            )
        counts, places = np.bincount(labels, self.counts), _follow(self.places, labels)
        if unwanted is not None:
            kept = ~unwanted[members]
            merged, counts = merged.select(kept), counts[kept]
            places = _follow(places, np.where(kept, np.cumsum(kept) - 1, -1))
        return _survey(merged, places, counts)

    def without(self, unwanted: np.ndarray) -> "Survey":
        return self.merged(np.arange(len(unwanted)), unwanted) if unwanted.any() else self

    def reduced(self, outliers: np.ndarray, share: float = 1.0) -> "Survey":
        """Without the outliers, and in groups where a large cloud is denser than its shape.

        A tile that holds a `share` of its scan makes the groups that the whole scan would.
        """
        excess = len(outliers) / share / _PLENTY
        # From groups of three on, more points go half to larger groups and half to more detail.
        size = round(min(excess, np.sqrt(3 * excess), _LARGEST_GROUP))
        roughness = self.planes.roughness
        usual = np.median(roughness[spread_rows(len(roughness), 10_000)])
        if size < 2 or usual > _THICK:
            return self.without(outliers)
        # Where the shape is rough, single points tell more than their mean. Noise is everywhere.
        joinable = ~outliers & (roughness < usual + _FLAT)
        sides = self.cloud.normals
        sides = np.ones((len(outliers), 3)) if sides is None else sides
        return self.merged(gather(self.hoods.rows, size, sides, joinable), outliers)


def survey_distinct(cloud: PointCloud) -> Survey:
    """Survey the cloud, merging points until their neighbourhoods span planes."""
    places = np.arange(len(cloud), dtype=np.int32)
    if max(-cloud.points.min(initial=0), cloud.points.max(initial=0)) > _FARTHEST:
        real = np.abs(cloud.points).max(axis=1) <= _FARTHEST
        cloud, places = cloud.select(real), np.where(real, np.cumsum(real) - 1, -1)
    survey = _survey(cloud, places, np.ones(len(cloud)))
    closest = map_blocks(lambda a, b: _closest(survey, slice(a, b)), len(survey.cloud), 16384)
    if (copied := (np.concatenate(closest) == 0) | (survey.hoods.reach == 0)).any():
        points = survey.cloud.points[copied] + 0.0  # without negative zeros
        survey = survey.merged(_only(copied, np.unique(points, axis=0, return_inverse=True)[1]))
        survey.counts[:] = 1
    for _ in range(_ROUNDS):
        spreads = survey.planes.spreads
        narrow = survey.hoods.average(spreads[:, 1] < _LINE * spreads[:, 2]) > 0.5
        if (labels := _clumps(survey, survey.counts.max() > 1)) is None:
            if narrow.mean() < _FEW or narrow.sum() < 2:
                break
            labels = _only(narrow, find_groups(survey.cloud.points[narrow], 2))
        if labels.max() < FEWEST_POINTS - 1 and narrow.mean() > 0.5:
            raise InputError("the points lie on a line or a curve, which spans no surface")
        survey = survey.merged(labels)
    return survey


def _closest(survey: Survey, rows: slice = slice(None)) -> np.ndarray:
    """The squared distance from each point to the nearest other."""
    points = survey.cloud.points
    steps = points.take(survey.hoods.rows[rows, 1], axis=0) - points[rows]
    return dots(steps, steps)


def _clumps(survey: Survey, begun: bool) -> np.ndarray | None:
    """Labels that join each point to a neighbour far closer than the spacing, if many have one.

    Repeated frames make such clumps. The spacing is measured on a subsample too thin to see them.
    """
    points = survey.cloud.points
    stride = min(max(len(points) // 100, 1), _MOST_COPIES)
    thin = find_neighbourhoods(points[::stride], survey.hoods.rows.shape[1])

    def crowded(rows: slice) -> np.ndarray:
        areas = thin.areas[nearest(thin.tree, points[rows], 1)[0][:, 0]] / stride
        return _closest(survey, rows) < _CROWDED**2 * areas

    if crowded(spread_rows(len(points), 2000)).mean() < (_FEW if begun else _MANY):
        return None
    rows = np.flatnonzero(crowded(slice(None)))
    return components(len(points), rows, survey.hoods.rows[rows, 1])


def _survey(cloud: PointCloud, places: np.ndarray, counts: np.ndarray) -> Survey:
    if len(cloud) < FEWEST_POINTS:
        found = "1 distinct point" if len(cloud) == 1 else f"{len(cloud)} distinct points"
        raise InputError(f"the cloud has only {found}, and a surface needs {FEWEST_POINTS}")
    # In a tiny cloud, twenty neighbours would reach round to its other side.
    count = min(max(len(cloud) // 6, 6), NEIGHBOURS)
    hoods = find_neighbourhoods(cloud.points, count, "Finding neighbours")
    order = hoods.tree.order

    def reorder() -> tuple[PointCloud, np.ndarray, np.ndarray]:
        rows = np.empty(len(order), np.int32)
        rows[order] = np.arange(len(order), dtype=np.int32)
        return cloud.select(order), _follow(places, rows), counts[order]

    planes, (cloud, places, counts) = together(
        lambda: fit_planes(hoods.tree.points, hoods.rows), reorder
    )
    # At a rim the neighbours fill only part of their ball, but most of their own ellipse.
    ellipses = 4 * np.pi * planes.spreads[:, 1] * planes.spreads[:, 2] / count
    hoods = hoods._replace(areas=np.clip(_ELLIPSE * ellipses, hoods.areas / 4, hoods.areas))
    return Survey(cloud, hoods, planes, places, counts)


def _follow(places: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(places < 0, -1, labels[places]).astype(np.int32)


def _only(chosen: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Labels that put the chosen points in their groups and leave every other point alone."""
    labels = np.cumsum(~chosen) + groups.max()
    labels[chosen] = groups
    return labels


@jit
def _merge(
    points: np.ndarray,
    planes: np.ndarray,
    normals: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    means: np.ndarray,
) -> None:
    """Each group's mean point, put back on the surface, and its summed normal.

    The mean of points on a curved surface lies below it by half the covariance of place and
    normal. Sums are of steps from one member, so that copies merge to the very same point.
    """
    sums = np.zeros((len(members), 5))  # turn of the normal, step·turn, count
    for i in range(len(labels)):
        group, member = labels[i], members[labels[i]]
        plane_side = normal_side = 0.0
        for axis in range(3):
            plane_side += planes[i, axis] * planes[member, axis]
            normal_side += normals[i, axis] * normals[member, axis]
        for axis in range(3):
            step = points[i, axis] - points[member, axis]
            turn = np.copysign(1.0, plane_side) * planes[i, axis] - planes[member, axis]
            means[group, axis] += step
            means[group, 3 + axis] += np.copysign(1.0, normal_side) * normals[i, axis]
            sums[group, axis] += turn
            sums[group, 3] += step * turn
        sums[group, 4] += 1
    for group, member in enumerate(members):
        count = sums[group, 4]
        sag = sums[group, 3] / count
        for axis in range(3):
            sag -= means[group, axis] * sums[group, axis] / (count * count)
        for axis in range(3):
            mean = means[group, axis] / count + sag / 2 * planes[member, axis]
            means[group, axis] = points[member, axis] + mean
