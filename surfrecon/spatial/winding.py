"""The generalised winding number of oriented points: about 1 inside, ½ on them and 0 outside.

w(x) = Σ aᵢ nᵢ·(pᵢ − x) / (4π |pᵢ − x|³), with distant nodes of the tree summed as one dipole
(Barill et al., "Fast winding numbers for soups and clouds", 2018).
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, Lanes, below, if_below, load, root, splat, store
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import MAX_DEPTH, Tree, over_nodes
from surfrecon.spatial.triples import Vector, dot, eight_rows, in_lanes, minus
from surfrecon.spatial.vectors import spread_rows

OPENING = 2.0  # a node counts as one dipole from this many of its radii away
SOFTENING = 0.25  # half a spacing, squared, keeps the sum finite at the points


class Dipoles(NamedTuple):
    tree: Tree
    moments: np.ndarray  # (n, 4): area × normal, and area
    nodes: np.ndarray  # (nodes, 7): centre, summed moment, and the squared distance to open it
    softening: float


def build_dipoles(
    tree: Tree,
    normals: np.ndarray,
    areas: np.ndarray,
    opening: float = OPENING,
    softening: float = SOFTENING,
) -> Dipoles:
    """Normals and areas are in tree order."""
    moments = np.column_stack([normals * areas[:, None], areas])
    sums = over_nodes(np.add, tree, moments, 0.0)
    centres = over_nodes(np.add, tree, tree.points * areas[:, None], 0.0) / (sums[:, 3:] + 1e-300)
    filled = np.diff(tree.spans)[:, 0] > 0
    corners = np.maximum(centres - tree.boxes[:, :3], tree.boxes[:, 3:] - centres)[filled]
    limits = np.zeros(len(centres))
    limits[filled] = opening**2 * np.square(corners).sum(axis=1)
    return Dipoles(tree, moments, np.column_stack([centres, sums[:, :3], limits]), softening)


def winding_numbers(dipoles: Dipoles, queries: np.ndarray) -> np.ndarray:
    """The winding number at each of (n, 3) queries."""
    queries = np.ascontiguousarray(queries, np.float64)
    values = np.empty(len(queries))
    tree, moments, nodes, softening = dipoles

    def add(start: int, stop: int) -> None:
        arrays = tree.points, tree.spans, moments, nodes, softening
        stack, work = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, WIDTH))
        _sum(*arrays, queries[start:stop], values[start:stop], stack, work)

    map_blocks(add, len(queries), 1024)
    return values


def surface_winding(dipoles: Dipoles) -> float:
    """The median winding number at the points themselves."""
    points = dipoles.tree.points
    return float(np.median(winding_numbers(dipoles, points[spread_rows(len(points), 2000)])))


@uncounted
def _sum(
    points: np.ndarray,
    spans: np.ndarray,
    moments: np.ndarray,
    nodes: np.ndarray,
    softening: float,
    queries: np.ndarray,
    values: np.ndarray,
    stack: np.ndarray,
    work: np.ndarray,
) -> None:
    """Eight queries walk together. For each node on the stack, `work` is 1 where one needs it."""
    zero = splat(0.0)
    for first in range(0, len(queries), WIDTH):
        here, value, top, stack[0] = eight_rows(queries, first, work), zero, 1, 1
        store(work, 0, splat(1.0))
        while top:
            top -= 1
            node, needed = stack[top], load(work, top * WIDTH)
            step = minus(in_lanes(nodes, node, 0), here)
            squared = dot(step, step)
            near = if_below(splat(nodes[node, 6]), squared, zero, needed)
            far = _dipole(step, in_lanes(nodes, node, 3), squared)
            value = value + if_below(near, needed, far, zero)
            if not below(zero, near):
                continue
            if 2 * node < len(spans):
                for child in range(2 * node, 2 * node + 2):
                    store(work, top * WIDTH, near)
                    stack[top], top = child, top + 1
                continue
            for i in range(spans[node, 0], spans[node, 1]):
                step = minus(in_lanes(points, i, 0), here)
                squared = dot(step, step) + splat(softening * moments[i, 3])
                own = _dipole(step, in_lanes(moments, i, 0), squared)
                value = value + if_below(zero, near, own, zero)
        store(work, 0, value)
        for lane in range(min(WIDTH, len(queries) - first)):
            values[first + lane] = work[0, lane] / (4 * np.pi)


@inner
def _dipole(step: Vector, moment: Vector, squared: Lanes) -> Lanes:
    return dot(step, moment) / (squared * root(squared))
