"""Which side of the surface each normal points to."""

import numpy as np

from surfrecon.cloud.enclosure import BALANCED
from surfrecon.cloud.groups import group_means
from surfrecon.cloud.votes import cast_votes, merge_groups
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import Neighbourhoods, nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, spread_rows

VOTERS = 8  # neighbours of each point
_PLAIN = 0.7  # a vote that leaves no doubt
_SCRAMBLED = 0.1  # the share of votes against, above which given sides mean nothing
_SEAM = 0.5  # of the typical vote: how strongly a region's border must ask for it to be turned
_OUTLINE = 8.0  # about the edges across the rim of half a ball, over the root of its points
_CLEAR = 0.3  # a mean cosine that decides a side


def orient(
    hoods: Neighbourhoods, normals: np.ndarray, trust: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Signs that make unoriented normals agree, with solids facing out and land facing up."""
    points, rows = hoods.tree.points, _voters(hoods)
    votes = cast_votes(points, normals, rows, trust, noise)
    pieces, signs = merge_groups(np.arange(len(rows), dtype=np.int32), rows, votes)
    return signs * _piece_signs(hoods, normals * signs[:, None], pieces)[pieces]


def repair(
    hoods: Neighbourhoods, normals: np.ndarray, trust: np.ndarray, noise: np.ndarray, sensed: bool
) -> np.ndarray:
    """Signs that mend normals which are meant to be oriented, keeping the side that most take.

    `sensed` says that they face their sensors.
    """
    rows = _voters(hoods)
    votes = cast_votes(hoods.tree.points, normals, rows, trust, noise)
    against, strength = -votes.clip(max=0).sum(dtype=float), np.abs(votes).sum(dtype=float)
    if not against:
        return np.ones(len(rows))
    if against > _SCRAMBLED * strength:
        signs = orient(hoods, normals, trust, noise)
        return signs if abs(signs.mean()) < _CLEAR else signs * np.sign(signs.mean())
    agreed = _components(rows, votes > _PLAIN * trust[:, None] ** 2)
    pieces, signs = merge_groups(agreed, rows, votes)
    turned = signs * np.where(np.bincount(pieces, signs) < 0, -1, 1)[pieces] < 0

    # On thin parts the votes are weak and often wrong, so only a clear seam overrules the input.
    inside = turned[:, None] & turned[rows]
    regions, border = _components(rows, inside), turned[:, None] & ~inside
    asked = -np.bincount(regions, (votes * border).sum(axis=1))
    edges = np.bincount(regions, border.sum(axis=1))
    if sensed:
        # A sensor is wrong only behind a whole silhouette. A pipe hangs on by a far shorter seam.
        edges = np.maximum(edges, _OUTLINE * np.sqrt(np.bincount(regions)))
    needed = _SEAM * strength / votes.size * edges
    return np.where(turned & (asked >= needed)[regions], -1.0, 1.0)


def outvoted(hoods: Neighbourhoods, normals: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A mask of the normals that most of their neighbours contradict."""
    votes = cast_votes(hoods.tree.points, normals, hoods.rows, np.ones(len(normals)), noise)
    return votes.sum(axis=1) < -_CLEAR * np.abs(votes).sum(axis=1)


def _voters(hoods: Neighbourhoods) -> np.ndarray:
    """The nearest few, and some of the farthest, which join scan lines and clumps."""
    count = hoods.rows.shape[1]
    ranks = np.unique(np.geomspace(1, count - 1, VOTERS + 1).round().astype(int))
    return np.ascontiguousarray(hoods.rows[:, ranks])


def _components(rows: np.ndarray, linked: np.ndarray) -> np.ndarray:
    first = np.repeat(np.arange(len(rows), dtype=np.int32), linked.sum(axis=1))
    return components(len(rows), first, rows[linked])


def _piece_signs(hoods: Neighbourhoods, normals: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """A solid faces out. A sheet agrees with the pieces that anchor the scene, else faces up."""
    points, areas = hoods.tree.points, hoods.areas
    weights = areas / group_means(pieces, areas)[pieces]
    facing = group_means(pieces, normals * weights[:, None])
    offsets = points - group_means(pieces, points)[pieces]
    bulge = group_means(pieces, dots(offsets, normals) * weights)
    solid = np.linalg.norm(facing, axis=1) < BALANCED
    signs = np.where(
        np.where(solid | (np.abs(facing[:, 2]) < BALANCED), bulge, facing[:, 2]) < 0, -1, 1
    )

    anchors = solid.copy()
    anchors[np.bincount(pieces).argmax()] = True
    if not anchors.all():
        fixed, loose = np.flatnonzero(anchors[pieces]), np.flatnonzero(~anchors[pieces])
        fixed = fixed[spread_rows(len(fixed), 100_000)]
        tree = build_tree(points[fixed])
        closest = fixed[tree.order[nearest(tree, points[loose], 1)[0][:, 0]]]
        cosines = dots(normals[loose], normals[closest]) * signs[pieces[closest]]
        agreement = np.bincount(pieces[loose], cosines, len(signs)) / np.bincount(pieces)
        signs = np.where(np.abs(agreement) > _CLEAR, np.sign(agreement), signs)
    return signs
