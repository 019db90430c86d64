"""The fit of a subsample, which answers for every tile what no tile can see alone."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.cloud.clean import Clean
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.samples import Samples
from surfrecon.solvers.patches import Patches
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots
from surfrecon.surface.blend import Guard, make_guard
from surfrecon.surface.fit import Fitting
from surfrecon.tiles import archive
from surfrecon.tiles.folder import tile_file

_LINKS = 6  # neighbours of each point
_FIRM = 0.9  # the cosine between normals, and between step and plane, within one sheet
_MAJORITY = 5.0  # of the guide's normals, by which a region is decided on its own
_TRUST = 3.0  # how many of them a piece's given normals or sensors outweigh


class Guide(NamedTuple):
    samples: Samples
    levels: list[Patches]  # the coarse ones
    guard: Guard | None  # of a closed surface
    spacings: np.ndarray  # of the whole cloud, around each sample
    report: dict[str, Any]


def fit_guide(subsample: PointCloud, count: int, fitting: Fitting) -> Guide:
    """The guide of a cloud of `count` points."""
    found = [fitting.clean(subsample)]
    closed, facts = found[0].closed, found[0].report
    samples, levels = fitting.fit(found)
    spacings = np.sqrt(samples.areas * len(samples.areas) / count)
    return Guide(samples, levels[1:], make_guard(samples) if closed else None, spacings, facts)


def load_guide(folder: Path) -> Guide:
    """The guide of the run in `folder`."""
    return archive.load(tile_file(folder, "guide"))


def turns(found: Clean, guide: Guide, hinted: bool) -> np.ndarray:
    """Signs that put a tile's normals on the guide's side.

    The guide is too sparse to be copied: its nearest point may lie across a thin wall. So the tile
    orients itself, and each region that hangs firmly together is turned as one. Two sheets that
    nearly touch are two regions, since what relates them may lie outside the tile.
    """
    tree, normals, samples = found.hoods.tree, found.normals, guide.samples
    rows = found.hoods.rows[:, 1 : _LINKS + 1]
    tails = np.repeat(np.arange(len(rows), dtype=np.int32), rows.shape[1])
    firm = np.column_stack([_firm(tree.points, normals, heads) for heads in rows.T]).ravel()
    regions = components(len(rows), tails[firm], rows.ravel()[firm])
    pieces = components(len(rows), tails, rows.ravel())

    voters = np.flatnonzero(holds(tree.boxes[1].reshape(2, 3), samples.tree.points))
    matches, gaps = nearest(tree, samples.tree.points[voters], 1)
    near = gaps < found.hoods.reach[matches[:, 0]]
    matches = matches[near, 0]
    votes = dots(normals[matches], samples.normals[voters[near]])
    scores = np.bincount(regions[matches], votes, regions.max() + 1)[regions]
    decided = np.abs(scores) >= _MAJORITY
    if decided.all():
        return np.sign(scores)

    # The rest follow the nearest decided point of their piece, or else the piece's own vote.
    rest = np.flatnonzero(~decided)
    beside = samples.normals[nearest(samples.tree, tree.points[rest], 1)[0][:, 0]]
    hunch = np.bincount(pieces[rest], dots(normals[rest], beside), pieces.max() + 1)
    leaning = hunch / np.bincount(pieces) + np.bincount(pieces[matches], votes, len(hunch))
    scores[rest] = (leaning + hinted * _TRUST * np.sign(votes.sum()))[pieces[rest]]
    if decided.any():
        anchors = build_tree(tree.points[decided])
        leaders = np.flatnonzero(decided)[anchors.order[nearest(anchors, tree.points[rest], 1)[0]]]
        same = pieces[leaders[:, 0]] == pieces[rest]
        scores[rest[same]] = scores[leaders[same, 0]]
    return np.where(scores < 0, -1.0, 1.0)


def _firm(points: np.ndarray, normals: np.ndarray, others: np.ndarray) -> np.ndarray:
    steps = points[others] - points
    level = dots(steps, normals) ** 2 < (1 - _FIRM**2) * dots(steps, steps)
    return level & (dots(normals, normals[others]) > _FIRM)
