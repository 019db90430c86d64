"""Give neighbouring normals the same side, by merging groups along their strongest summed vote.

This is Borůvka's spanning tree on mirror votes (Xie et al. 2003), with the votes between two groups
summed before each round (Schertler et al. 2017), so that no single edge decides a large region.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.samples.roughness import SMOOTH
from surfrecon.spatial.graph import components

_BLUR = 4.0  # an edge shorter than this many times the noise has no direction to mirror in


class Votes(NamedTuple):
    """Edges between points or groups. A positive vote says that the two sides agree."""

    first: np.ndarray
    second: np.ndarray
    votes: np.ndarray


def cast_votes(
    points: np.ndarray, normals: np.ndarray, rows: np.ndarray, trust: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """How well each neighbour's normal matches this one's, mirrored in the plane between them.

    Along a sheet the mirror changes nothing. Across a thin wall or a narrow gap it asks for
    opposite normals, and round a crease for the turn that a circle through both points makes.
    """
    votes = np.empty(rows.shape, np.float32)

    def cast(start: int, stop: int) -> None:
        _cast(points, normals, rows, trust, noise, votes, start, stop)

    map_blocks(cast, len(rows), 16384)
    return votes


def merge_groups(
    groups: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge groups of points until no vote is left between two.

    Returns each point's connected piece, and the sign that makes its normal agree with the piece.
    """
    pieces, signs = merge_nodes(groups.max() + 1, Votes(*_between_groups(groups, rows, votes)))
    return pieces[groups], signs[groups]


def merge_nodes(count: int, edges: Votes) -> tuple[np.ndarray, np.ndarray]:
    """`merge_groups` for the nodes of any graph. The edges are overwritten."""
    rounds = []
    while len(edges.votes):
        partners, strengths = np.arange(count, dtype=np.int32), np.zeros(count, np.float32)
        _sum_and_choose(*edges, partners, strengths)
        if not strengths.any():
            break
        labels, flips = _join(partners, strengths)
        rounds.append((labels, flips))
        kept = _relabel(*edges, labels, flips)
        edges, count = Votes(*(part[:kept] for part in edges)), labels.max() + 1
    pieces, signs = np.arange(count, dtype=np.int32), np.ones(count, np.float32)
    for labels, flips in reversed(rounds):
        pieces, signs = pieces[labels], signs[labels] * flips
    return pieces, signs


def _join(partners: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's new label and its flip. Node g stands for "g as it is", g + n for "flipped"."""
    count = len(partners)
    own = np.arange(count, dtype=np.int32)
    crossed = (strengths < 0) & (partners != own)
    first = np.concatenate([own, own + count])
    second = np.concatenate([partners + count * crossed, partners + count * ~crossed])
    kept, flipped = components(2 * count, first, second).reshape(2, count)
    # Labels run in order of first appearance, so the lower of each pair is the lowest of its twins.
    lower = np.minimum(kept, flipped)
    used = np.zeros(2 * count, np.int32)
    used[lower] = 1
    return (np.cumsum(used, dtype=np.int32) - 1)[lower], np.where(kept > flipped, -1, 1).astype("f")


@uncounted
def _cast(
    points: np.ndarray,
    normals: np.ndarray,
    rows: np.ndarray,
    trust: np.ndarray,
    noise: np.ndarray,
    votes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        for k in range(rows.shape[1]):
            j = rows[i, k]
            squared = agree = rise = fall = 0.0
            for axis in range(3):
                step = points[j, axis] - points[i, axis]
                squared += step * step
                agree += normals[i, axis] * normals[j, axis]
                rise += normals[i, axis] * step
                fall += normals[j, axis] * step
            variance = noise[i] * noise[i] + 1e-300
            match = agree - 2 * rise * fall / (squared + _BLUR**2 * variance)
            # On one smooth sheet, two points lie equally far behind each other's planes.
            misfit = (rise + (fall if match > 0 else -fall)) / 2
            doubt = 1 + misfit * misfit / ((_BLUR / 2) ** 2 * variance + SMOOTH**2 * squared)
            votes[i, k] = match * match * match * trust[i] * trust[j] / (doubt * doubt)


def _between_groups(
    groups: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def crossing(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        second = groups[rows[start:stop]]
        first = np.broadcast_to(groups[start:stop, None], second.shape)
        apart = first != second
        return first[apart], second[apart], votes[start:stop][apart]

    first, second, cast = zip(*map_blocks(crossing, len(rows), 16384), strict=True)
    return np.concatenate(first), np.concatenate(second), np.concatenate(cast)


@jit
def _sum_and_choose(
    first: np.ndarray,
    second: np.ndarray,
    votes: np.ndarray,
    partners: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Gather the votes of each pair of groups on one edge, and find each group's strongest."""
    count = len(partners)
    heads, links = np.full(count, -1, np.int32), np.empty(len(votes), np.int32)
    for edge in range(len(votes)):
        low, high = min(first[edge], second[edge]), max(first[edge], second[edge])
        first[edge], second[edge] = low, high
        links[edge], heads[low] = heads[low], edge
    seen = np.full(count, -1, np.int32)
    for group in range(count):
        edge = heads[group]
        while edge >= 0:
            holder = seen[second[edge]]
            if holder >= 0 and first[holder] == group:
                votes[holder] += votes[edge]
                votes[edge] = 0
            else:
                seen[second[edge]] = edge
            edge = links[edge]
    for edge in range(len(votes)):
        for group, other in ((first[edge], second[edge]), (second[edge], first[edge])):
            if abs(votes[edge]) > abs(strengths[group]):
                partners[group], strengths[group] = other, votes[edge]


@jit
def _relabel(
    first: np.ndarray, second: np.ndarray, votes: np.ndarray, labels: np.ndarray, flips: np.ndarray
) -> int:
    """Move the edges that still join two groups to the front, and return their number."""
    kept = 0
    for edge in range(len(votes)):
        a, b = first[edge], second[edge]
        if labels[a] != labels[b] and votes[edge] != 0:
            first[kept], second[kept] = labels[a], labels[b]
            votes[kept] = votes[edge] * flips[a] * flips[b]
            kept += 1
    return kept
