"""Poses that might lay one surface on another, by the votes of pairs of facets (Drost et al. 2010).

Seen from one facet, another has a distance, an elevation and a tilt, which no rigid move changes.
If two views have a pair of the same shape, its first facets may be the same place, and the pair
tells the turn about their normal. Each pair votes for that place and turn. Normals may point
either way, so views need no sensor.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.spatial.triples import Vector, dot, minus, row
from surfrecon.spatial.vectors import plane_axes

_DISTANCES = 14  # steps: a longer pair seldom lies within an overlap
_ELEVATIONS = 7
_TILTS = 5  # along each side of a cube's face. With an odd number, square shapes are mid-bin.
_SHAPES = _DISTANCES * _ELEVATIONS * 3 * _TILTS**2
_TURNS = 32
_ASKED = 64  # pairs of one shape, at most: so a shape as common as a flat floor has little say


class PairTable(NamedTuple):
    """The pairs of some facets."""

    points: np.ndarray  # (n, 3)
    frames: np.ndarray  # (n, 3, 3) whose rows are two tangents and the normal
    shapes: np.ndarray  # (n, n) of each pair, or _SHAPES if it is too long or too short
    turns: np.ndarray  # (n, n) twice the second's bearing in 128ths, plus 1 if it lies below
    starts: np.ndarray  # of each shape in `entries`
    entries: np.ndarray  # 256 times the first facet, plus the turn


def pair_table(points: np.ndarray, normals: np.ndarray, step: float) -> PairTable:
    """The table of facets that lie about a `step` apart."""
    frames = np.stack([*plane_axes(normals), normals], axis=1)
    shapes, turns = (np.empty((len(points), len(points)), kind) for kind in (np.uint16, np.uint8))
    _describe(points / step, frames, shapes, turns)
    pairs = np.flatnonzero(shapes < _SHAPES)
    own = shapes.take(pairs)
    pairs = pairs[np.argsort(own, kind="stable")]
    starts = np.r_[0, np.cumsum(np.bincount(own, minlength=_SHAPES + 1))]
    entries = (pairs // max(len(points), 1) * 256 + turns.take(pairs)).astype(np.int32)
    return PairTable(points, frames, shapes, turns, starts, entries)


def voted_poses(
    moving: PairTable, fixed: PairTable, voters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (k, 4, 4) poses that the `voters` of `moving` like best, and the votes for each."""
    winners, votes = np.zeros((2, len(voters)), np.int64)
    _vote(
        moving, fixed, voters, np.empty(len(fixed.points) * 2 * _TURNS, np.uint16), winners, votes
    )
    places, flipped, turns = np.unravel_index(winners, (len(fixed.points), 2, _TURNS))
    angles, signs = 2 * np.pi * (turns + 0.875) / _TURNS, 1 - 2 * flipped
    spins = np.zeros((len(voters), 3, 3))
    spins[:, 0, 0], spins[:, 0, 1] = np.cos(angles), -signs * np.sin(angles)
    spins[:, 1, 0], spins[:, 1, 1] = np.sin(angles), signs * np.cos(angles)
    spins[:, 2, 2] = signs
    poses = np.tile(np.eye(4), (len(voters), 1, 1))
    poses[:, :3, :3] = fixed.frames[places].transpose(0, 2, 1) @ spins @ moving.frames[voters]
    turned = np.einsum("kij,kj->ki", poses[:, :3, :3], moving.points[voters])
    poses[:, :3, 3] = fixed.points[places] - turned
    return poses, votes


@inner
def _tilt(normal: Vector) -> int:
    """Where a line in this direction pierces a cube, as the number of a bin."""
    x, y, z = normal
    face = 0
    if abs(y) > max(abs(x), abs(z)):
        face, x, y, z = 1, y, z, x
    elif abs(z) > abs(x):
        face, x, y, z = 2, z, x, y
    half = 0.4999 * _TILTS
    return (face * _TILTS + int((y / x + 1) * half)) * _TILTS + int((z / x + 1) * half)


@uncounted
def _describe(
    points: np.ndarray, frames: np.ndarray, shapes: np.ndarray, turns: np.ndarray
) -> None:
    for i in range(len(points)):
        first, second, up = row(frames[i], 0), row(frames[i], 1), row(frames[i], 2)
        for j in range(len(points)):
            step = minus(row(points, j), row(points, i))
            length, shapes[i, j] = np.sqrt(dot(step, step)), _SHAPES
            if not 1.5 < length < _DISTANCES + 1.5:
                continue
            x, y, z = dot(step, first), dot(step, second), dot(step, up)
            # The pair is described from the side on which its second facet lies.
            side, flat = np.copysign(1.0, z), np.sqrt(x * x + y * y) + 1e-30
            normal = row(frames[j], 2)
            u, v, w = dot(normal, first), dot(normal, second), dot(normal, up)
            tilt = _tilt(((u * x + v * y + 1e-30) / flat, side * (v * x - u * y) / flat, side * w))
            elevation = int(abs(z) / (abs(z) + flat) * (_ELEVATIONS - 1e-6))
            shapes[i, j] = (int(length - 1.5) * _ELEVATIONS + elevation) * 3 * _TILTS**2 + tilt
            turns[i, j] = 2 * (int(np.arctan2(y, x) * (64 / np.pi) + 128.5) & 127) + (side < 0)


@uncounted
def _vote(
    moving: PairTable,
    fixed: PairTable,
    voters: np.ndarray,
    tally: np.ndarray,
    winners: np.ndarray,
    votes: np.ndarray,
) -> None:
    for voter in range(len(voters)):
        i = voters[voter]
        for slot in range(len(tally)):
            tally[slot] = 0
        best, winner = tally[0], 0
        for j in range(len(moving.points)):
            shape, own = moving.shapes[i, j], moving.turns[i, j]
            start, stop = fixed.starts[shape], fixed.starts[shape + 1]
            stride = (stop - start) // _ASKED + 1
            for k in range(start + j % stride, stop, stride):
                entry = fixed.entries[np.uint64(k)]
                flipped = (entry ^ own) & 1
                turn = ((entry >> 1) + (2 * flipped - 1) * (own >> 1) & 127) >> 2
                # A vote counts for the two nearest turns, lest a bin's edge split the right one.
                base = ((entry >> 8) * 2 + flipped) * _TURNS
                for slot in (base + turn, base + (turn - 1 & _TURNS - 1)):
                    tally[np.uint64(slot)] += 1
                    if tally[np.uint64(slot)] > best:
                        best, winner = tally[np.uint64(slot)], slot
        winners[voter], votes[voter] = winner, best
