"""Pairs of facets from different views that stand for the same place, and how they disagree."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import GOLDEN
from surfrecon.views.facets import Facets, transformed

_QUERIES = (8000, 100)  # facets that look for partners: in all, and at least for each view
_PARTNERS = 12


class Pairs(NamedTuple):
    """Rows of facets from different views that stand for the same place."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray


class Asking(NamedTuple):
    """The facets that look for partners."""

    rows: np.ndarray
    shares: np.ndarray  # for each, the share of its view that does


def in_tree_order(facets: Facets, poses: np.ndarray) -> Facets:
    """The facets, sorted once for all searches in poses near to these."""
    return facets.select(build_tree(transformed(facets.points, poses, facets.views)).order)


def asking_facets(views: np.ndarray) -> Asking:
    """An even share of each view's facets."""
    shares = np.maximum(_QUERIES[0] / len(views), _QUERIES[1] / np.bincount(views).clip(1))
    turns, shares = np.arange(len(views)) * GOLDEN, shares.clip(max=1).take(views)
    rows = np.flatnonzero(turns - np.floor(turns) < shares).astype(np.int32)
    return Asking(rows, shares[rows])


def find_pairs(facets: Facets, asking: Asking | None = None) -> Pairs:
    """Some facets of each view, each with the facets of other views that lie in its column."""
    tree = build_tree(facets.points, sort=False)
    queries, shares = asking or asking_facets(facets.views)

    def pair(start: int, stop: int) -> Pairs:
        first = queries[start:stop]
        second = nearest(tree, facets.points.take(first, axis=0), _PARTNERS)[0]
        weights = np.zeros(second.shape)
        _weigh(facets, first, second, weights)
        weights /= shares[start:stop, None]
        found = np.flatnonzero(weights)
        return Pairs(first[found // second.shape[1]], second.take(found), weights.take(found))

    return Pairs(*map(np.concatenate, zip(*map_blocks(pair, len(queries), 2048), strict=True)))


def pair_heights(facets: Facets, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """The height of each first facet over its second, and the direction that it is taken in.

    That is the mean of their normals, to which a chord of a circle is at right angles.
    """
    heights, normals = np.empty(len(pairs.first)), np.empty((len(pairs.first), 3))
    _measure(facets.points, facets.normals, pairs.first, pairs.second, heights, normals)
    return heights, normals


def disagreement(facets: Facets, pairs: Pairs) -> float:
    """The standard deviation of the pairs' heights, or NaN if there are none."""
    if not len(pairs.first):
        return np.nan
    heights = np.abs(pair_heights(facets, pairs)[0])
    return float(np.sqrt(np.pi / 2) * np.average(heights, weights=pairs.weights))


@uncounted
def _measure(
    points: np.ndarray,
    normals: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    heights: np.ndarray,
    directions: np.ndarray,
) -> None:
    for pair in range(len(first)):
        own, other = row(normals, first[pair]), row(normals, second[pair])
        mean = plus_scaled(own, np.copysign(1.0, dot(own, other)), other)
        x, y, z = mean = plus_scaled((0.0, 0.0, 0.0), 1 / np.sqrt(dot(mean, mean)), mean)
        heights[pair] = dot(minus(row(points, first[pair]), row(points, second[pair])), mean)
        directions[pair, 0], directions[pair, 1], directions[pair, 2] = x, y, z


@uncounted
def _weigh(facets: Facets, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> None:
    """Weigh each facet's partners by how flat and how parallel they are. They share one say."""
    points, normals, trust, sided, views, side = facets
    for entry in range(len(first)):
        i, partners = first[entry], 0
        for rank in range(second.shape[1]):
            j = second[entry, rank]
            cosine = dot(row(normals, i), row(normals, j))
            cosine = cosine if sided[i] and sided[j] else abs(cosine)
            step = minus(row(points, j), row(points, i))
            height = dot(step, row(normals, i))
            aside = plus_scaled(step, -height, row(normals, i))
            in_column = dot(aside, aside) < side**2 and abs(height) < 2 * side
            if views[i] != views[j] and in_column and cosine > np.sqrt(0.5):
                weights[entry, rank] = trust[i] * trust[j] * (2 * cosine**2 - 1)
                partners += 1
        for rank in range(second.shape[1]):
            weights[entry, rank] /= max(partners, 1)
