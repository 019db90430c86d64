"""The points of a cloud that count: each once, with its weight, and with scan lines spread out."""

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.hierarchy import Level, build_levels
from surfrecon.samples.lines import spread_lines
from surfrecon.samples.sections import with_lofted_sections
from surfrecon.samples.table import Table
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import follow, inverse, unit

_FARTHEST = 1e100  # a coordinate beyond this marks missing data, and would overflow when cubed
_FAINT = 0.05  # of the usual weight: fainter points are too many to trust and too weak to matter


def sorted_points(cloud: PointCloud) -> tuple[Table, list[Level]]:
    """The table of the points that count, whose `places` are the cloud's, and their hierarchy."""
    rows, places = _distinct(cloud)
    tree = build_tree(cloud.points.take(rows, axis=0))
    rows, places = rows[tree.order], follow(places, inverse(tree.order))
    masses = np.ones(len(rows)) if cloud.weights is None else _relative(cloud.weights)[rows]
    given, sensors, colors = (
        None if column is None else column.take(rows, axis=0)
        for column in (cloud.normals, cloud.viewpoints, cloud.colors)
    )
    towards = None if sensors is None else np.nan_to_num(unit(sensors - tree.points), copy=False)
    table = with_lofted_sections(Table(tree, places, masses, given, towards, colors))
    levels = build_levels(table.tree, table.masses, table.given)
    if (steps := spread_lines(table.points, levels)).any():
        table = table.take(np.arange(len(steps)), table.points + steps)
        levels = build_levels(table.tree, table.masses, table.given)
    return table, levels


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
