"""The points of a cloud that count: each once, with its weight, and with scan lines spread out."""

from functools import partial

import numpy as np

from surfrecon._support.parallel import map_blocks, together
from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.hierarchy import Level, build_levels
from surfrecon.samples.lines import spread_lines
from surfrecon.samples.piles import pile_cells
from surfrecon.samples.sections import with_lofted_sections
from surfrecon.samples.table import Table
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, follow, inverse, renumbered, taken, unit

_FARTHEST = 1e100  # a coordinate beyond this marks missing data, and would overflow when cubed
_FAINT = 0.05  # of the usual weight: fainter points are too many to trust and too weak to matter
_FEW_LINES = 0.05  # of the points: so few on scan lines can take the scale of the sheet around them
_HASH = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # odd


def sorted_points(
    cloud: PointCloud, disagreement: float = 0.0, most: float = 1.0
) -> tuple[Table, list[Level]]:
    """The table of the points that count, whose `places` are the cloud's, and their hierarchy.

    Where views pile up, up to `most` points within about their `disagreement` count as one.
    """
    rows, places = _distinct(cloud)
    tree = build_tree(cloud.points if len(rows) == len(cloud) else taken(cloud.points, rows))
    places, rows = together(partial(_sorted_places, places, tree), partial(taken, rows, tree.order))
    masses = np.ones(len(rows)) if cloud.weights is None else _relative(cloud.weights)[rows]
    raw = None
    if cloud.views is not None and disagreement > 0 and most >= 2:
        labels = pile_cells(tree, taken(cloud.views, rows), disagreement, most)
        tree = build_tree(label_means(labels, tree.points, masses))
        # A cell knows what its first point does, since a mean would mix the sides of a thin wall.
        rows = rows[np.flatnonzero(np.diff(labels, prepend=-1))[tree.order]]
        masses, raw = np.bincount(labels, masses)[tree.order], taken(cloud.points, rows)
        places = follow(places, _sorted_places(labels, tree))
    given, sensors, colors = (
        None if column is None else taken(column, rows)
        for column in (cloud.normals, cloud.viewpoints, cloud.colors)
    )
    towards = None if sensors is None else np.nan_to_num(unit(sensors - tree.points), copy=False)
    table = with_lofted_sections(Table(tree, places, masses, given, towards, colors, raw=raw))
    # The means of cells would understate how thick their sheet is.
    measured = table.tree if table.raw is None else build_tree(table.raw, sort=False)
    levels = build_levels(measured, table.masses, table.given)
    steps = spread_lines(table.points, levels)
    if (spread := np.mean(dots(steps, steps) > 0)) > _FEW_LINES:
        table = table.take(np.arange(len(steps)), table.points + steps)
        levels = build_levels(table.tree, table.masses, table.given)
    elif spread:
        table = table._replace(tree=build_tree(table.points + steps, sort=False))
    return table, levels


def _sorted_places(places: np.ndarray, tree: Tree) -> np.ndarray:
    """Rows of the points that a tree was built from, as rows of the tree."""
    return follow(places, inverse(tree.order))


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
    rows, keys = np.flatnonzero(real), np.empty(len(real), np.uint64)

    def scramble(start: int, stop: int) -> None:
        bits = (cloud.points[start:stop] + 0.0).view(np.uint64)  # without negative zeros
        x, y, z = ((bits ^ bits >> np.uint64(31)) * _HASH).T
        keys[start:stop] = x + y + z

    # Sorting one hash for each point is many times faster than sorting rows.
    map_blocks(scramble, len(keys), 16384)
    ranked = np.sort(keys if len(rows) == len(keys) else keys[rows])
    if not len(repeated := ranked[1:][ranked[1:] == ranked[:-1]]):
        return rows, renumbered(real)
    # Only points whose hash begins as a repeated one does can be copies.
    heads = np.zeros(1 << 20, bool)
    heads[repeated >> np.uint64(44)] = True
    suspects = np.flatnonzero(real & heads.take((keys >> np.uint64(44)).view(np.int64)))
    _, first, copies = np.unique(keys[suspects], return_index=True, return_inverse=True)
    originals = suspects[first[copies]]
    real[suspects] = originals == suspects
    places = renumbered(real)
    places[suspects] = places[originals]
    return np.flatnonzero(real), places
