"""The points of a cloud that count: each once, with its weight, and with scan lines spread out."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.hierarchy import Level, build_levels
from surfrecon.cloud.lines import spread_lines
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import follow, inverse

_FARTHEST = 1e100  # a coordinate beyond this marks missing data, and would overflow when cubed
_FAINT = 0.05  # of the usual weight: fainter points are too many to trust and too weak to matter


class Points(NamedTuple):
    """Those near in order are near in space."""

    positions: np.ndarray
    masses: np.ndarray  # 1 for a point of the usual weight
    places: np.ndarray  # for each point of the cloud, its row here, or -1


def sorted_points(cloud: PointCloud) -> tuple[Points, np.ndarray, Tree, list[Level]]:
    """The points that count, with their rows in the cloud, their tree and their hierarchy."""
    rows, places = _distinct(cloud)
    masses = np.ones(len(cloud)) if cloud.weights is None else _relative(cloud.weights)

    def built(positions: np.ndarray) -> tuple[Tree, list[Level]]:
        tree = build_tree(positions)
        normals = None if cloud.normals is None else cloud.normals.take(rows[tree.order], axis=0)
        return tree, build_levels(tree, masses[rows[tree.order]], normals)

    tree, levels = built(cloud.points.take(rows, axis=0))
    steps = spread_lines(tree.points, levels)
    if steps.any():
        tree, levels = built((tree.points + steps).take(inverse(tree.order), axis=0))
    rows, places = rows[tree.order], follow(places, inverse(tree.order))
    return Points(tree.points, masses[rows], places), rows, tree, levels


def _relative(weights: np.ndarray) -> np.ndarray:
    """Weights over that of the points which hold most of the weight."""
    weights = weights / (weights.max() or 1.0)
    return weights * weights.sum() / (weights @ weights or 1.0)


def _distinct(cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the points that count, and each point's place among them. Copies count once."""
    real = np.ones(len(cloud), bool)
    if max(-cloud.points.min(), cloud.points.max()) > _FARTHEST:
        real = np.abs(cloud.points).max(axis=1) <= _FARTHEST
    if cloud.weights is not None:
        real &= _relative(cloud.weights) > _FAINT
    rows, places = np.flatnonzero(real), np.where(real, np.cumsum(real) - 1, -1)
    # Sorting one hash for each point is many times faster than sorting rows.
    bits = (cloud.points[rows] + 0.0).view(np.uint64)  # without negative zeros
    keys = (bits ^ bits >> np.uint64(31)) @ np.random.default_rng(0).integers(
        2**63, size=3, dtype="u8"
    )
    if not np.diff(np.sort(keys)).all():
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(first)
        rows, places = rows[first[order]], follow(places, inverse(order)[copies])
    return rows, places
