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
from surfrecon.spatial.triples import dot, minus, row, unsigned
from surfrecon.spatial.vectors import renumbered

_LOCAL = 2  # rounds, after which a group has some twenty points
_BLUR = 4.0  # an edge shorter than this many times the noise has no direction to mirror in


class Votes(NamedTuple):
    """Edges between points or groups. A positive vote says that the two sides agree."""

    first: np.ndarray
    second: np.ndarray
    votes: np.ndarray


def cast_votes(
    points: np.ndarray,
    normals: np.ndarray,
    rows: np.ndarray,
    trust: np.ndarray,
    noise: np.ndarray,
    asked: np.ndarray,
) -> np.ndarray:
    """How well the normal of each neighbour of the `asked` matches theirs, mirrored between them.

    Along a sheet the mirror changes nothing. Across a thin wall or a narrow gap it asks for
    opposite normals, and round a crease for the turn that a circle through both points makes.
    """
    votes, arrays = (
        np.empty((len(asked), rows.shape[1]), np.float32),
        (points, normals, rows, trust, noise),
    )
    map_blocks(lambda a, b: _cast(*arrays, asked[a:b], votes[a:b]), len(asked), 8192)
    return votes


def merge_points(rows: np.ndarray, votes: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """The signs that make each piece's normals agree, with each other and with the `hints`.

    A hint is a vote with one further node, the world. The first rounds join only close points, so
    they run for each block on its own.
    """

    def merge(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        world = stop - start
        second = np.column_stack([rows[start:stop] - start, np.full(world, world, np.int32)])
        cast = np.column_stack([votes[start:stop], hints[start:stop].astype(np.float32)])
        inside = (second >= 0) & (second < world)
        inside[:, -1] = cast[:, -1] != 0
        counts = np.einsum("nk->n", inside, dtype=int)
        first = np.arange(world, dtype=np.int32).repeat(counts)
        waiting = np.append(counts - inside[:, -1] < rows.shape[1], False)
        groups, signs = merge_nodes(world + 1, Votes(first, second[inside], cast[inside]), waiting)
        return np.where(groups == groups[-1], 0, groups + start + 1)[:-1], signs[:-1] * signs[-1]

    groups, signs = map(np.concatenate, zip(*map_blocks(merge, len(rows), 8192), strict=True))
    groups = renumbered(np.bincount(np.append(groups, 0)) > 0)[groups]
    loose = np.flatnonzero((groups > 0) & (hints != 0))
    edges = groups[loose], np.zeros(len(loose), np.int32), (signs * hints)[loose].astype(np.float32)
    both = zip(_between_groups(groups, signs, rows, votes), edges, strict=True)
    pieces, turns = merge_nodes(groups.max() + 1, Votes(*map(np.concatenate, both)))
    return signs * np.where(pieces == pieces[0], turns * turns[0], turns)[groups]


def merge_groups(
    groups: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge groups of points until no vote is left between two.

    Returns each point's connected piece, and the sign that makes its normal agree with the piece.
    """
    edges = _between_groups(groups, np.ones(len(groups), np.float32), rows, votes)
    pieces, signs = merge_nodes(groups.max() + 1, edges)
    return pieces[groups], signs[groups]


def merge_nodes(
    count: int, edges: Votes, waiting: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`merge_groups` for the nodes of any graph. The edges are overwritten.

    If some nodes are `waiting` for edges that are not among these, their groups choose no partner,
    and only the first rounds are run.
    """
    rounds: list[tuple[np.ndarray, np.ndarray]] = []
    while len(edges.votes) and (waiting is None or len(rounds) < _LOCAL):
        partners, strengths = np.arange(count, dtype=np.int32), np.zeros(count, np.float32)
        _sum_and_choose(*edges, partners, strengths)
        if waiting is not None:
            partners[waiting], strengths[waiting] = np.flatnonzero(waiting), 0
        if not strengths.any():
            break
        labels, flips = _join(partners, strengths)
        rounds.append((labels, flips))
        waiting = None if waiting is None else np.bincount(labels, waiting) > 0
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
    asked: np.ndarray,
    votes: np.ndarray,
) -> None:
    for entry in range(len(asked)):
        i = unsigned(asked[entry])
        here, own = row(points, i), row(normals, i)
        for k in range(rows.shape[1]):
            j = unsigned(rows[i, k])
            step, other = minus(row(points, j), here), row(normals, j)
            squared, agree = dot(step, step), dot(own, other)
            rise, fall = dot(own, step), dot(other, step)
            variance = noise[i] * noise[i] + 1e-300
            match = agree - 2 * rise * fall / (squared + _BLUR**2 * variance)
            # On one smooth sheet, two points lie equally far behind each other's planes.
            misfit = (rise + (fall if match > 0 else -fall)) / 2
            doubt = 1 + misfit * misfit / ((_BLUR / 2) ** 2 * variance + SMOOTH**2 * squared)
            votes[entry, k] = match * match * match * trust[i] * trust[j] / (doubt * doubt)


def _between_groups(
    groups: np.ndarray, signs: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> Votes:
    """The votes between points of different groups, once each has taken its sign."""

    def crossing(start: int, stop: int) -> Votes:
        apart = np.flatnonzero(groups.take(rows[start:stop]) != groups[start:stop, None])
        first, second = start + apart // rows.shape[1], rows[start:stop].take(apart)
        cast = votes[start:stop].take(apart) * signs[first] * signs.take(second)
        return Votes(groups[first], groups.take(second), cast)

    return Votes(*map(np.concatenate, zip(*map_blocks(crossing, len(rows), 16384), strict=True)))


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
