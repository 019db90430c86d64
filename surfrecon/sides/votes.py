"""Give neighbouring normals the same side, by merging groups along their strongest summed vote.

This is Borůvka's spanning tree on mirror votes (Xie et al. 2003), with the votes between two groups
summed before each round (Schertler et al. 2017), so that no single edge decides a large region.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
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
    labels, flips = np.arange(count, dtype=np.int32), np.ones(count, np.float32)
    while waiting is None or len(rounds) < _LOCAL:
        # Two single points share two votes at most, which agree: summing them would decide nothing.
        if waiting is None or rounds:
            table = np.full(1 << len(edges.votes).bit_length(), len(edges.votes), np.int32)
            kept = _sum_pairs(*edges, labels, flips, table)
            edges = Votes(*(part[:kept] for part in edges))
        partners, strengths = np.arange(count, dtype=np.int32), np.zeros(count, np.float32)
        _choose(*edges, partners, strengths)
        if waiting is not None:
            partners[waiting], strengths[waiting] = np.flatnonzero(waiting), 0
        if not strengths.any():
            break
        labels, flips = _join(partners, strengths)
        rounds.append((labels, flips))
        waiting = None if waiting is None else np.bincount(labels, waiting) > 0
        count = labels.max() + 1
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


@uncounted
def _sum_pairs(
    first: np.ndarray,
    second: np.ndarray,
    votes: np.ndarray,
    labels: np.ndarray,
    flips: np.ndarray,
    table: np.ndarray,
) -> int:
    """Move one edge for each pair of new groups to the front, with all its votes, and count them.

    `table` is a hash table of those edges. Its free entries hold a number that no edge has.
    """
    kept = 0
    for edge in range(len(votes)):
        a, b = unsigned(first[edge]), unsigned(second[edge])
        low, high = min(labels[a], labels[b]), max(labels[a], labels[b])
        first[kept], second[kept], votes[kept] = low, high, votes[edge] * flips[a] * flips[b]
        kept += low != high
    count, kept = kept, 0
    for edge in range(count):
        low, high, vote = first[edge], second[edge], votes[edge]
        # The edge is written down as if it were new, since a branch could not be predicted.
        first[kept], second[kept], votes[kept] = low, high, 0
        entry = 8 * np.int64(low) + (high & 7)
        while True:
            holder = unsigned(min(table[entry & len(table) - 1], kept))
            if (first[holder] == low) & (second[holder] == high):
                break
            entry += 2 * np.int64(high) * 0x9E3779B1 + 1
        table[entry & len(table) - 1] = holder
        votes[holder] += vote
        kept += holder == kept
    return kept


@uncounted
def _choose(
    first: np.ndarray,
    second: np.ndarray,
    votes: np.ndarray,
    partners: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Find each group's strongest edge."""
    for edge in range(len(votes)):
        for group, other in ((first[edge], second[edge]), (second[edge], first[edge])):
            own, partner = strengths[unsigned(group)], partners[unsigned(group)]
            stronger = abs(votes[edge]) > abs(own)
            partners[unsigned(group)] = partner + stronger * (other - partner)
            strengths[unsigned(group)] = votes[edge] if stronger else own
