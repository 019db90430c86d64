"""Hold a mesh to a tolerance where the surface bends more tightly than its cells can follow.

Each face is measured against the function itself. One that strays is halved across its longest
side (Rivara 1984), which keeps its angles from shrinking, and the new corner moves onto θ = 0.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.extract.marching import Function
from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.repair import corners_of, grown, moved_safely
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import touching
from surfrecon.mesh.undo import Simplified
from surfrecon.spatial.vectors import dots, unit

# Where a face is measured, as shares of its corners: the middles of its sides, and inside it.
_PROBES = np.vstack([(1 - np.eye(3)) / 2, (1 + 3 * np.eye(3)) / 6, np.full((1, 3), 1 / 3)])
_MARGIN = 0.85  # of the tolerance, for the probes: the farthest place may lie between them
_SLOPE = 0.1  # θ rises by about 1 for each unit of length, and by at least this at a sharp edge
_TIGHTEST = 0.03  # in spacings: a bend of a smaller radius is a jump in θ, which no face follows
_FACING = 0.3  # the least cosine between the normals of a face and of the surface at its centre
_IRONINGS = 4  # of a fold, each time over more of its surroundings
_ROUNDS = 16  # of halving. Every two of them quarter the error


class Target(NamedTuple):
    """What a mesh must follow, and how closely."""

    field: Function  # whose zero set it is
    tolerance: float
    exempt: Function  # tells the places at which the mesh need not follow it

    def steps(self, places: np.ndarray, within: float) -> np.ndarray:
        """The step from each place to the surface, or zero if it is `within` that or exempt."""
        steps, values = np.zeros_like(places), self._values(places)
        rows = np.flatnonzero(np.abs(values) > _SLOPE * within)
        rows = rows[~self.exempt(places[rows])]
        places, values = places[rows], values[rows]
        slopes = self._slopes(places, values)
        # Newton's step down the slope, and then the secant's along the same line.
        ways, first = unit(slopes), -values / np.maximum(np.sqrt(dots(slopes, slopes)), _SLOPE)
        after = self._values(places + first[:, None] * ways)
        lengths = first - after / np.maximum((after - values) / first, _SLOPE)
        steps[rows] = (lengths * (np.abs(lengths) > within))[:, None] * ways
        return steps

    def folded(self, corners: np.ndarray) -> np.ndarray:
        """For the (m, 3, 3) corners of faces, whether each stands on end or upside down."""
        a, b, c = corners.swapaxes(0, 1)
        centres = (a + b + c) / 3
        outward = unit(self._slopes(centres, self._values(centres)))
        return (dots(unit(np.cross(b - a, c - a)), outward) < _FACING) & ~self.exempt(centres)

    def _values(self, places: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.field(places)) if len(places) else np.zeros(0)

    def _slopes(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        step = self.tolerance / 8
        return np.column_stack([self._values(places + e) - values for e in step * np.eye(3)]) / step


def subdivided(
    mesh: Simplified, target: Target, spacings: np.ndarray, locked: np.ndarray
) -> Simplified:
    """The mesh, with more faces wherever it strays from the target.

    spacings: of the samples, by the mesh's `sources`.
    locked: a mask, by the same, of the vertices that stay, with the edges between them. A face
        with a locked or an exempt corner is not measured, since it could never be brought in.
    """
    (vertices, faces, sources), limit = mesh, _MARGIN * target.tolerance
    free = ~locked[sources] & ~target.exempt(vertices)
    wanted = vertices + target.steps(vertices, limit) * free[:, None]
    vertices, changed = moved_safely(vertices, faces, wanted), free
    for _ in range(_ROUNDS):
        rows = np.flatnonzero(touching(faces, changed) & ~touching(faces, ~free))
        # On a circle of radius r, a chord of length h strays by h²/8r.
        least = np.sqrt(8 * _TIGHTEST * spacings[sources[faces[rows, 0]]] * target.tolerance)
        rows = rows[np.ptp(vertices[faces[rows]], axis=1).max(axis=1) > least]
        probes = (_PROBES @ vertices[faces[rows]]).reshape(-1, 3)
        rows = rows[target.steps(probes, limit).reshape(-1, _PROBES.size).any(axis=1)]
        if not len(rows):
            break
        faces, ends = _halved(vertices, faces, rows, ~locked[sources])
        old, vertices = len(vertices), np.vstack([vertices, vertices[ends].mean(axis=1)])
        sources = np.append(sources, sources[np.where(locked[sources[ends[:, 1]]], *ends.T)])
        free = np.append(free, free[ends].all(axis=1))
        # The old corners of the new faces go onto the surface too, or small faces would tilt.
        changed = grown(faces, np.arange(len(vertices)) >= old, 1) & free
        wanted = _laid_on(target, vertices, faces, changed, free)
        changed |= (wanted != vertices).any(axis=1)
        vertices = moved_safely(vertices, faces, wanted)
    return Simplified(vertices, faces, sources)


def _laid_on(
    target: Target, vertices: np.ndarray, faces: np.ndarray, chosen: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """The vertices with the `chosen` ones on the surface. Any folds are smoothed out."""
    vertices, inner = vertices.copy(), free & ~rim_vertices(faces, len(vertices))
    for done in range(1 + _IRONINGS):
        vertices[chosen] += target.steps(vertices[chosen], target.tolerance / 16)
        near = faces[touching(faces, chosen)]
        near = near[free[near].all(axis=1)]
        chosen = corners_of(near[target.folded(vertices[near])], len(vertices))
        if done == _IRONINGS or not chosen.any():
            break
        chosen = grown(faces, chosen, done // 2) & inner
        vertices = relax(vertices, faces, 2, chosen.astype(float))
    return vertices


def _halved(
    vertices: np.ndarray, faces: np.ndarray, rows: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The faces with those in `rows` halved, and the two ends of the edge of each new vertex.

    The face across a halved edge is halved too, across its own longest side first.
    """
    count = len(vertices)
    heads = np.roll(faces, -1, axis=1)
    keys = np.minimum(faces, heads).astype(np.int64) * count + np.maximum(faces, heads)
    keys, edges = np.unique(keys, return_inverse=True)
    ends = np.column_stack(np.divmod(keys, count))
    sides = vertices[ends[:, 0]] - vertices[ends[:, 1]]
    # The last entry stands for the edges that are made here.
    lengths = np.append(dots(sides, sides) * free[ends].any(axis=1), 0)
    longest = edges[np.arange(len(faces)), lengths[edges].argmax(axis=1)]
    cut = np.zeros(len(lengths), bool)
    while len(rows):
        cut[longest[rows]] = True
        rows = np.flatnonzero(cut[edges].any(axis=1) & ~cut[longest])
    middles, done = count - 1 + np.cumsum(cut), []
    while len(faces):
        whole = ~cut[edges].any(axis=1)
        done.append(faces[whole])
        faces, edges = faces[~whole], edges[~whole]
        # Turn each face so that the side to cut runs from a to b.
        order = ((lengths * cut)[edges].argmax(axis=1)[:, None] + np.arange(3)) % 3
        (a, b, c), (ab, bc, ca) = (np.take_along_axis(x, order, 1).T for x in (faces, edges))
        m, new = middles[ab], np.full(len(a), -1)
        faces = np.vstack([np.column_stack([a, m, c]), np.column_stack([m, b, c])])
        edges = np.vstack([np.column_stack([new, new, ca]), np.column_stack([new, bc, new])])
    return np.concatenate(done).astype(np.int32), ends[cut[:-1]]
