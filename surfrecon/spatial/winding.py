"""The generalised winding number of oriented points: about 1 inside, ½ on them and 0 outside.

w(x) = Σ aᵢ nᵢ·(pᵢ − x) / (4π |pᵢ − x|³), with distant nodes of the tree summed as one dipole
(Barill et al., "Fast winding numbers for soups and clouds", 2018).
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import MAX_DEPTH, Tree, gap, over_nodes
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
        stack = np.empty(MAX_DEPTH, np.int64)
        _sum(
            tree.points,
            tree.spans,
            moments,
            nodes,
            softening,
            queries[start:stop],
            values[start:stop],
            stack,
        )

    map_blocks(add, len(queries), 2048)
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
) -> None:
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        value, top, stack[0] = 0.0, 1, 1
        while top:
            top -= 1
            node = stack[top]
            if gap(nodes, node, x, y, z) > nodes[node, 6]:
                value += _dipole(nodes, nodes, node, 3, 0.0, x, y, z)
            elif 2 * node < len(spans):
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
            else:
                for i in range(spans[node, 0], spans[node, 1]):
                    value += _dipole(points, moments, i, 0, softening * moments[i, 3], x, y, z)
        values[query] = value / (4 * np.pi)


@inner
def _dipole(
    places: np.ndarray,
    moments: np.ndarray,
    i: int,
    column: int,
    softening: float,
    x: float,
    y: float,
    z: float,
) -> float:
    dx, dy, dz = places[i, 0] - x, places[i, 1] - y, places[i, 2] - z
    squared = dx * dx + dy * dy + dz * dz + softening
    along = dx * moments[i, column] + dy * moments[i, column + 1] + dz * moments[i, column + 2]
    return along / (squared * np.sqrt(squared))
