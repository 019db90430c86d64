"""Scan lines: spread the points of each line over the strips that join it to the next lines.

A spinning LiDAR or a stack of sections leaves points that are close along a line and far apart
across it, so that no neighbourhood shows a plane. Where several lines lie evenly side by side,
the surface between them is known. Each point then moves sideways within it, and keeps its noise.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.samples.hierarchy import Level
from surfrecon.samples.roughness import NEAR
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import Vector, cross, dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import GOLDEN, dots, follow, inverse, unit

_TURN = 0.35  # the sine of the most that lines may diverge, or the way across them turn: 20°
_EVEN = 2.5  # how many times wider than the next a gap may be: a wider one is a shadow
_FEWEST = 5  # lines side by side: fewer may be wires, such as power lines
_CANDIDATES = 64  # segments around each, which reach two lines to either side


class _Segments(NamedTuple):
    """Short, straight pieces of lines."""

    centres: np.ndarray
    tangents: np.ndarray
    reach: np.ndarray  # how far from its centre each is known to be a line
    lengths: np.ndarray


def spread_lines(points: np.ndarray, levels: list[Level]) -> np.ndarray:
    """The step that each of the points of these levels takes. Most scans get only zeros."""
    steps = np.zeros(points.shape)
    if sum(np.count_nonzero(level.tangents) for level in levels[:2]) < 3 * _FEWEST:
        return steps
    segments, labels = _find_segments(levels)
    links = _find_links(segments)
    rows = np.flatnonzero(np.append(links.any(axis=(1, 2)), False)[labels])
    # Successive points of a line take successive steps of the golden ratio, which spread evenly.
    rows = rows[np.lexsort((dots(points[rows], segments.tangents[labels[rows]]), labels[rows]))]
    ahead, behind = links[labels[rows]].swapaxes(0, 1)
    widths = np.sqrt([dots(ahead, ahead), dots(behind, behind)])
    offsets = np.arange(len(rows)) * GOLDEN % 1 * widths.sum(axis=0) - widths[1]
    shares = np.maximum([offsets, -offsets], 0) / (widths + 1e-300) / 2
    steps[rows] = shares[0, :, None] * ahead + shares[1, :, None] * behind
    return steps


def _find_segments(levels: list[Level]) -> tuple[_Segments, np.ndarray]:
    """The largest clusters that lie on a line, in tree order, and each point's among them or -1."""
    # From afar, a slat or a pipe is a line too. A scan line is one on the first two levels.
    shares = [dots(level.tangents, level.tangents) for level in levels[:2]]
    for lower, upper in pairwise(levels[1:]):
        shares.append(label_means(upper.labels, shares[-1], lower.masses))
    steps = [levels[0].scales[:, 1] - np.log(NEAR / 2)]  # from point to point, as logarithms
    for lower, upper in pairwise(levels):
        steps.append(label_means(upper.labels, steps[-1], lower.masses))
    labels, parts, count = np.full(len(levels[-1].masses), -1), [], 0
    columns = zip(levels, shares, steps, _directions(levels), strict=True)
    for level, share, step, tangents in reversed(list(columns)):
        new = np.flatnonzero((labels < 0) & (share > 0.5) & level.tangents.any(axis=1))
        labels[new], count = count + np.arange(len(new)), count + len(new)
        reach, lengths = np.exp(level.scales[new, 1]), level.masses[new] * np.exp(step[new])
        parts.append((level.means[new], tangents[new], reach, lengths))
        labels = labels[level.labels]
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    order = build_tree(fields[0]).order
    return _Segments(*(field[order] for field in fields)), follow(labels, inverse(order))


def _directions(levels: list[Level]) -> list[np.ndarray]:
    """For each level, the direction of its lines, as the mean of those of their parts.

    A wide neighbourhood's own would lean towards a wall that its line runs into.
    """
    found = [level.tangents for level in levels[:2]]
    for lower, upper in pairwise(levels[1:]):
        signs = np.sign(dots(found[-1], upper.tangents[upper.labels]))
        means = label_means(upper.labels, signs[:, None] * found[-1], lower.masses)
        found.append(np.where(means.any(axis=1, keepdims=True), unit(means), upper.tangents))
    return found


def _find_links(segments: _Segments) -> np.ndarray:
    """(n, 2, 3): the steps from each segment to the line on either side, or zeros."""
    tree, count = build_tree(segments.centres, sort=False), len(segments.reach)
    links = np.zeros((count, 2, 3))
    # For each segment, the two at the ends of its links, and its two nearest.
    ends = np.arange(count, dtype=np.int32).repeat(4).reshape(-1, 4)

    def link(start: int, stop: int) -> None:
        rows = nearest(tree, tree.points[start:stop], _CANDIDATES)[0]
        ends[start:stop, 2:] = rows.take([1, 2], axis=1, mode="clip")
        _link(segments, rows, links[start:stop], ends[start:stop], np.empty((_CANDIDATES, 3)))

    map_blocks(link, count, 4096)
    # A web of strips counts as a whole. A line that stayed among spread ones would be a stray.
    webs = components(count, np.arange(count).repeat(4), ends.ravel())
    abreast = label_means(webs, _lines_abreast(links, ends) >= _FEWEST, segments.lengths)
    return links * (abreast > 0.3)[webs, None, None]


def _lines_abreast(links: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How many lines a few steps along the links reach from each segment, its own included."""
    counts = np.ones(len(links))
    for side in range(2):
        rows, way, going = ends[:, side], links[:, side], links[:, side].any(axis=1)
        for _ in range(_FEWEST - 1):
            counts += going
            onward = dots(links[rows], way[:, None])
            rows, going = ends[rows, onward.argmax(axis=1)], going & (onward.max(axis=1) > 0)
    return counts


@uncounted
def _link(
    segments: _Segments, rows: np.ndarray, links: np.ndarray, ends: np.ndarray, steps: np.ndarray
) -> None:
    """Fill in each segment's links, and the segments at which they end. `rows` is overwritten."""
    for entry in range(len(rows)):
        count, widest = _steps_across(segments, rows[entry], steps)
        first, found = (0.0, 0.0, 0.0), 0
        for k in range(count):
            step = row(steps, k)
            if found == 2 or dot(step, step) > widest**2:
                break
            # The second link leads away from the first, though perhaps round a gentle crease.
            away = 2 * dot(step, first) < -np.sqrt(dot(step, step) * dot(first, first))
            wanted = not found or (away and _even(step, first))
            if wanted and _goes_on(step, steps, count, widest):
                links[entry, found, 0], links[entry, found, 1], links[entry, found, 2] = step
                ends[entry, found], first, found = rows[entry, k], step, found + 1


@inner
def _steps_across(segments: _Segments, near: np.ndarray, steps: np.ndarray) -> tuple[int, float]:
    """Put the steps from segment `near[0]` to the parallel lines beside it into `steps`.

    Their segments move to the front of `near`. Returns their count, and the length of its own
    straight line. No strip is wider than that, or a ring of wire would join its own far side.
    """
    centres, tangents, reach, lengths = segments
    i, count, straight = near[0], 0, lengths[near[0]]
    for j in near[1:]:
        step = minus(row(centres, j), row(centres, i))
        cosine = dot(row(tangents, i), row(tangents, j))
        if cosine**2 < 1 - _TURN**2:
            continue
        along = dot(step, row(tangents, i))
        aside = np.sqrt(max(dot(step, step) - along**2, 0.0))
        if aside < _TURN / 2 * abs(along):
            straight += lengths[j]
        # A line beside it overlaps it along their length, and lies clear of its noise.
        elif abs(along) < 0.6 * reach[j] and 2 * aside > min(reach[i], reach[j]):
            step = plus_scaled(step, -along / cosine, row(tangents, j))
            steps[count, 0], steps[count, 1], steps[count, 2] = step
            near[count], count = j, count + 1
    return count, straight


@inner
def _goes_on(step: Vector, steps: np.ndarray, count: int, widest: float) -> bool:
    """Whether a third line continues the strip that `step` crosses, behind it or beyond it."""
    for k in range(count):
        other = row(steps, k)
        if dot(other, other) <= (2 * widest) ** 2:
            other = minus(other, step) if dot(other, step) > 0 else other
            turn, most = cross(step, other), _TURN**2 * dot(step, step) * dot(other, other)
            if _even(step, other) and dot(turn, turn) < most:
                return True
    return False


@inner
def _even(step: Vector, other: Vector) -> bool:
    return dot(step, step) < _EVEN**2 * dot(other, other) < _EVEN**4 * dot(step, step)
