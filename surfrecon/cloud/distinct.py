"""Merge points that tell no more about a surface than their mean: copies, and dense scan lines."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.groups import find_groups, group_means
from surfrecon.cloud.neighbours import Neighbourhoods, find_neighbourhoods
from surfrecon.cloud.planes import Planes, fit_planes
from surfrecon.cloud.vectors import dots
from surfrecon.errors import InputError

FEWEST_POINTS = 10
NEIGHBOURS = 20
_LINE = 0.35  # a neighbourhood narrower than this share of its length does not span a plane
_FEW_LINES = 0.05  # rims and thin parts make about this share look like lines in any scan


class Survey(NamedTuple):
    """Points in tree order, with what every later stage needs to know of their neighbourhoods."""

    cloud: PointCloud
    hoods: Neighbourhoods
    planes: Planes
    places: np.ndarray  # for each point of the input, its row here, or -1 if it was dropped

    def without(self, unwanted: np.ndarray) -> "Survey":
        labels = np.where(unwanted, -1, np.cumsum(~unwanted) - 1)
        return _survey(self.cloud.select(~unwanted), _follow(self.places, labels))

    def merged(self, labels: np.ndarray) -> "Survey":
        cloud = self.cloud
        fields = {"normals": cloud.normals, "colors": cloud.colors, "viewpoints": cloud.viewpoints}
        member = np.empty(labels.max() + 1, np.intp)
        member[labels] = np.arange(len(labels))
        kept = {name: values[member] for name, values in fields.items() if values is not None}
        # Means of offsets, so that copies merge to the very same point.
        anchors = cloud.points[member]
        points = anchors + group_means(labels, cloud.points - anchors[labels])
        return _survey(PointCloud(points, **kept), _follow(self.places, labels))


def survey_distinct(cloud: PointCloud) -> Survey:
    """Survey the cloud, merging points until their neighbourhoods span planes."""
    survey = _survey(cloud, np.arange(len(cloud), dtype=np.int32))
    points = survey.cloud.points
    steps = points[survey.hoods.rows[:, 1]] - points
    if (copied := (dots(steps, steps) == 0) | (survey.hoods.reach == 0)).any():
        copies = np.unique(points[copied] + 0.0, axis=0, return_inverse=True)[1].ravel()
        survey = survey.merged(_only(copied, copies))
    while True:
        spreads = survey.planes.spreads
        narrow = survey.hoods.average(spreads[:, 1] < _LINE * spreads[:, 2]) > 0.5
        if narrow.mean() < _FEW_LINES or narrow.sum() < 2:
            return survey
        labels = _only(narrow, find_groups(survey.cloud.points[narrow], 2))
        if labels.max() < FEWEST_POINTS:
            raise InputError("the points lie on a line or a curve, which spans no surface")
        survey = survey.merged(labels)


def _survey(cloud: PointCloud, places: np.ndarray) -> Survey:
    if len(cloud) < FEWEST_POINTS:
        found = "1 distinct point" if len(cloud) == 1 else f"{len(cloud)} distinct points"
        raise InputError(f"the cloud has only {found}, and a surface needs {FEWEST_POINTS}")
    # In a tiny cloud, twenty neighbours would reach round to its other side.
    count = min(max(len(cloud) // 6, 6), NEIGHBOURS)
    hoods = find_neighbourhoods(cloud.points, count, "Finding neighbours")
    rows = np.empty(len(cloud), np.int32)
    rows[hoods.tree.order] = np.arange(len(cloud))
    planes = fit_planes(hoods.tree.points, hoods.rows)
    return Survey(cloud.select(hoods.tree.order), hoods, planes, _follow(places, rows))


def _follow(places: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(places < 0, -1, labels[places]).astype(np.int32)


def _only(chosen: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Labels that put the chosen points in their groups and leave every other point alone."""
    labels = np.cumsum(~chosen) + groups.max()
    labels[chosen] = groups
    return labels
