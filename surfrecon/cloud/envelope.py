"""The envelope of points that fill an object, as the Gaussian splats of a real one do.

It is a level set of the distance to a measure (Chazal, Cohen-Steiner and Mérigot 2011): the root
mean square distance to the nearest few points, by weight. The level is far enough out to bridge the
gaps between points, and the places on it then move back in, as in a morphological closing.
"""

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, spread_rows, unit

_NEAREST = 12  # points that the distance is taken to: so many outweigh a floater
_LEVEL = (0.97, 1.3)  # a quantile of the points' own distances, and a factor that closes their gaps
_SKIN = 0.1  # of the way from the points out to that level: keeps the sides of a thin part apart


def find_envelope(tree: Tree, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Even places on the envelope, their outward normals, and their distance from the points."""
    some = spread_rows(len(masses), 10_000)
    own = np.sqrt(_measure(tree, masses, tree.points[some])[2])
    level = _LEVEL[1] * np.quantile(own, _LEVEL[0], weights=masses[some], method="inverted_cdf")
    seeds = label_means(cluster_within(tree, np.full(len(masses), level / 2)), tree.points, masses)

    def land(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        places = seeds[start:stop].repeat(_NEAREST, axis=0)
        places += level * unit(np.random.default_rng(start).normal(size=places.shape))
        for _ in range(4):
            centres, normals, squares = _measure(tree, masses, places)
            # The squared distance is that to the centre, plus the variance of the points.
            heights = np.sqrt((level**2 - squares + dots(places - centres, normals) ** 2).clip(0))
            places = centres + heights[:, None] * normals
        # Places that start deep among the points never settle.
        settled = (np.abs(np.sqrt(squares) / level - 1) < 0.05) & (heights > level / 2)
        return (centres + _SKIN * heights[:, None] * normals)[settled], normals[settled]

    places, normals = map(np.concatenate, zip(*map_blocks(land, len(seeds), 1024), strict=True))
    skin, ones = build_tree(places), np.ones(len(places))
    normals = normals[skin.order]
    labels = cluster_within(skin, level / 3 * ones, normals)
    places, normals = (label_means(labels, values, ones) for values in (skin.points, normals))
    return places, normals, float(_SKIN * level)


def _measure(tree: Tree, masses: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """The centre of the points nearest to each place, the way from it, and the squared distance."""
    rows = nearest(tree, places, _NEAREST)[0]
    shares = masses[rows] / masses[rows].sum(axis=1, keepdims=True)
    steps = tree.points.take(rows, axis=0) - places[:, None]
    offsets = (shares[:, None] @ steps)[:, 0]
    return places + offsets, unit(-offsets), dots(shares, dots(steps, steps))
