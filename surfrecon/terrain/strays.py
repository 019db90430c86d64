"""False points that no surface bears out: birds, blunders, and rows of zeros.

From a point of the ground, the ground goes on in some direction, even at the corner of a cliff. A
stray stands over a steep drop in all eight, or at the foot of a steep rise. Or it lies far from the
site in plan, with hardly a point between.

The birds of a flock bear each other out. So the points near a stray are judged again without it,
until the flock is gone.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.jobs import Store
from surfrecon._support.parallel import map_blocks
from surfrecon.terrain.search import OCTANTS, Block, Ground, without

_RISING = 0.3  # the slope that is enough for a lone point beyond the edge of the survey
_LONE = 10.0  # in spacings of the survey: how far beyond the edge that is
_SCATTER = 3.0  # times the interquartile range of the heights around: four deviations of noise
_ROUNDS = 6  # after so many, what is being worn away is a thing and not a flock
_WOODED = 0.06  # of the points: more are vegetation, which is for a ground filter to take away
_FAR = 5.0  # times the radius that holds most of the site
_COMPANY = 8  # points: so many, close together, are a small site of their own
_NONE = np.empty(0, np.int64)


class _Scale(NamedTuple):
    """How far around a point the ground is looked for."""

    each: int  # points from each octant
    beyond: float  # in the survey's spacings: nearer points do not count
    slope: float  # that is steep
    node: int  # points among which a stray of this scale stands out
    margin: float  # by which it does so, in sides of their node


# A stray just off the ground, a flock, and one bird on which a close scanner has put many points.
# No heap or hill keeps up a slope of 1.5, or 56°, on all sides.
_SCALES = _Scale(3, 0, 1.5, 48, 1 / 8), _Scale(13, 0, 1.5, 200, 1 / 8), _Scale(3, 3, 5, 2000, 1 / 3)


class _Survey(NamedTuple):
    ground: Ground
    steepness: float
    spacing: float


def without_strays(ground: Ground, steepness: float, store: Store) -> tuple[Ground, int]:
    """The ground without its strays, and the number of rows that they stood for.

    `steepness` is the length in the plan of one unit of height.
    """
    if ground.count <= _COMPANY or not len(strays := _strays(ground, steepness, store)):
        return ground, 0
    loaders = []
    for number, load in enumerate(ground.loaders):
        first, stop = ground.firsts[number : number + 2]
        rows = strays[(first <= strays) & (strays < stop)] - first
        if not len(rows):
            loaders.append(load)
        elif len(rows) < stop - first:
            job = {f"fit-{ground.count + number}": partial(without, load, rows)}
            loaders += store.run("Indexing", job)
    (places, _, repeats), kept = ground.take(strays), Ground(loaders)
    # The blocks' own samples are not drawn again, so that the division into blocks changes nothing.
    kept.sample = ground.sample[~np.isin(ground.sample[:, :2] @ [1, 1j], places @ [1, 1j])]
    return kept, int(repeats.sum())


def _strays(ground: Ground, steepness: float, store: Store) -> np.ndarray:
    """The numbers of the strays."""
    centre = np.median(ground.sample[:, :2], axis=0)
    radius = np.quantile(np.linalg.norm(ground.sample[:, :2] - centre, axis=1), 0.8, method="lower")
    survey = _Survey(ground, steepness, float(np.median(ground.spacings(ground.sample[:, :2]))))
    sample = _numbers(ground, ground.sample[:500, :2])
    lone = _spikes(survey, sample, scales=_SCALES[:2])[0]
    wooded = len(lone) > max(_WOODED * len(sample), _COMPANY)
    find = partial(_in_block, survey, centre, _FAR * radius, wooded)
    jobs = {f"survey-{number}": partial(find, number) for number in range(len(ground.loaders))}
    found = [load() for load in store.run("Finding strays", jobs)]
    strays, doubtful = (np.concatenate(parts) for parts in zip(*found, strict=True))
    for _ in range(_ROUNDS):
        more, doubtful = _spikes(survey, np.setdiff1d(doubtful, strays), strays)
        strays = np.concatenate([strays, more])
    return strays


def _in_block(
    survey: _Survey, centre: np.ndarray, far: float, wooded: bool, number: int
) -> list[np.ndarray]:
    """What `_spikes` gives for the points of one block, with those that are `far` and alone."""
    ground = survey.ground
    block, first = ground.loaders[number](), ground.firsts[number]
    places, remote = block.tree.points[:, :2], _NONE
    if np.linalg.norm(block.hull - centre, axis=1).max() > far:
        ranges = np.linalg.norm(places - centre, axis=1)
        rows = np.flatnonzero(ranges > far)
        company = ground.reach(places[rows], min(_COMPANY, ground.count // 4))
        remote = first + rows[company > ranges[rows] / 2]
    if wooded:
        return [remote, _NONE]
    corners = _numbers(ground, block.hull)
    corners = corners[(first <= corners) & (corners < first + len(places))]
    suspects = [first + _suspects(block, survey.steepness, scale) for scale in _SCALES]
    spikes, doubtful = _spikes(survey, np.unique(np.concatenate([corners, *suspects])))
    return [np.union1d(remote, spikes), doubtful]


def _numbers(ground: Ground, places: np.ndarray) -> np.ndarray:
    """Of the points at these places. A search leaves such a point out, so it starts beside it."""
    return ground.search(places + 1e-12 * np.abs(ground.hull.bounds).max(), 1, 1)[0][:, 0]


def _suspects(block: Block, steepness: float, scale: _Scale) -> np.ndarray:
    """The rows that stand out from their node of the tree, which spares most a search.

    The test asks for far less than `_judge` does.
    """
    tree = block.tree
    first = min(
        1 << max(len(block.heights) // scale.node, 1).bit_length() - 1, len(tree.spans) // 2
    )
    (starts, stops), boxes = tree.spans[first : 2 * first].T, tree.boxes[first : 2 * first]
    width = (stops - starts).max()
    rows = np.minimum(starts[:, None] + np.arange(width, dtype=np.int32), stops[:, None] - 1)
    heights = block.heights[rows]
    low, high = np.sort(heights, axis=1).T[[width // 4, -1 - width // 4], :, None]
    # The shorter side stays small where a node reaches across a gap.
    sides = (boxes[:, 3:5] - boxes[:, :2]).min(axis=1, keepdims=True)
    margins = high - low + sides * scale.margin / steepness
    return rows[(heights > high + margins) | (heights < low - margins)]


def _spikes(
    survey: _Survey,
    numbers: np.ndarray,
    known: np.ndarray = _NONE,
    scales: tuple[_Scale, ...] = _SCALES,
) -> tuple[np.ndarray, np.ndarray]:
    """The strays among these points, if those `known` bear out nothing, and their companions."""

    def judge(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        some, strays, companions = numbers[start:stop], [], []
        for scale in scales:
            if len(some):
                spike, near = _judge(survey, some, known, scale)
                strays.append(some[spike])
                companions.append(near)
                some = some[~spike]
        return np.concatenate(strays), np.concatenate(companions)

    found = [(_NONE, _NONE), *map_blocks(judge, len(numbers), 2048)]
    strays, companions = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return strays, np.unique(companions)


def _judge(
    survey: _Survey, numbers: np.ndarray, known: np.ndarray, scale: _Scale
) -> tuple[np.ndarray, np.ndarray]:
    """Whether most points in every octant lie steeply below each point, or steeply above.

    Also returns the points around those strays that are off the ground on the same side.
    """
    (ground, steepness, spacing), each = survey, scale.each
    places, heights, _ = ground.take(numbers)
    around, distances = ground.search(places, OCTANTS, each, beyond=scale.beyond * spacing)
    present = (around >= 0) & ~np.isin(around, known)
    rises = (ground.take(np.maximum(around, 0))[1] - heights[:, None]) * steepness
    counts = present.sum(axis=1, keepdims=True)
    ranks = np.hstack([counts // 4, counts // 2, counts - 1 - counts // 4])
    ordered = np.sort(np.where(present, rises, rises.max()))
    low, middle, high = np.take_along_axis(ordered, ranks, 1).T[..., None]
    # At the edge of the survey an octant holds nothing, or only the rest of a flock.
    found = present.reshape(-1, OCTANTS, each).sum(axis=2)
    empty = 2 * found < each
    outside = not scale.beyond and _are_outside(ground, around, distances, empty)
    slopes = np.where(outside, _RISING, scale.slope)[..., None]
    limits = slopes * distances + _SCATTER * (high - low)
    steep = present & (rises * np.sign(middle) > limits)
    gentle = 2 * steep.reshape(-1, OCTANTS, each).sum(axis=2) <= found
    # The top of a thin wall goes on into the further half of an octant, and a flock does not.
    level = (present & (np.abs(rises) < np.abs(middle) / 10)).reshape(-1, OCTANTS, each)
    goes_on = ~empty & (gentle | (level[..., each // 2 :].sum(axis=2) >= 2))
    spikes = ~goes_on.any(axis=1) & (2 * steep.sum(axis=1) > counts[:, 0])
    aloft = (middle - rises) * np.sign(middle) > _SCATTER * (high - low) + np.abs(middle) / 10
    return spikes, around[spikes[:, None] & present & aloft]


def _are_outside(
    ground: Ground, around: np.ndarray, distances: np.ndarray, empty: np.ndarray
) -> np.ndarray:
    """Whether each point lies outside the survey, and far from it beside the survey's spacing."""
    beyond = empty.sum(axis=1) >= OCTANTS / 2
    if len(rows := np.flatnonzero(beyond)):
        # The fourth nearest is past a bird's few companions.
        columns = np.argsort(distances[rows], axis=1)[:, 3]
        spacings = ground.spacings(ground.take(np.maximum(around[rows, columns], 0))[0])
        beyond[rows] = distances[rows, columns] > _LONE * spacings
    return beyond
