"""Fit a scan block by block. A scan in memory is one block.

Each block surveys its own points and those in a halo around it. What no block can see alone is
settled once, from excerpts of all: which way each piece faces, and which pieces are solid. Then
each block fits its finest patches, and the coarse levels are fitted to what the blocks hand on.
"""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.jobs import Job, Store
from surfrecon._support.parallel import rowwise, together
from surfrecon.kernels import Kernel
from surfrecon.samples.samples import Samples, joined_samples
from surfrecon.samples.sparse import MOST_SPARSE
from surfrecon.sides.blocks import BlockSides, Surveyed
from surfrecon.solvers.patches import Patches, make_patches
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, follow, taken
from surfrecon.surface.blend import Blending
from surfrecon.surface.held_out import choose_withheld, mean_square_error
from surfrecon.surface.levels import (
    COARSE,
    THINNING,
    fit_coarse,
    fit_fine,
    fit_pilot,
    thinned,
    with_smoothing,
)
from surfrecon.surface.options import Fitting
from surfrecon.surface.regression import fit_exact
from surfrecon.surface.reweight import reweighted
from surfrecon.surface.solids import settle_solids
from surfrecon.surface.store import Model
from surfrecon.surface.survey import Block, survey_blocks
from surfrecon.views.beams import Beams

# In patch radii. The patch that covers a sample can be centred this far off, in the next block,
# which lays its own patches out differently.
_OVERLAP = 0.6


class Fitted(NamedTuple):
    """What a block owns of θ."""

    samples: Samples
    levels: list[Patches | None]  # the finest few
    handed: Samples | None  # to the first level that is fitted for the whole scan
    counts: dict[str, int]  # of its points, for the report
    held_out: float | None  # the mean squared distance of its points from a fit without them


class Coarse(NamedTuple):
    """What all blocks share of θ."""

    samples: Samples | None
    levels: list[Patches]


class Fit(NamedTuple):
    """Functions that load the parts of θ."""

    blocks: list[Callable[[], Fitted]]
    coarse: Callable[[], Coarse]
    beams: Callable[[], Beams | None]
    report: dict[str, Any]
    closing: Job

    def model(self, kernel: Kernel) -> Model:
        """All of θ at once."""
        blocks = [load() for load in self.blocks]
        fine = zip_longest(*(block.levels for block in blocks))
        levels = [list(filter(None, parts)) for parts in fine]
        levels += [[level] for level in self.coarse().levels]
        samples = joined_samples([block.samples for block in blocks])
        closing, levels = self.closing(), list(filter(None, levels))
        guessed = None if closing is None else closing.is_guess(samples.tree.points)
        return Model(kernel, levels, samples, Blending(), self.report, self.beams(), guessed)


def fit_blocks(
    blocks: list[Block],
    fitting: Fitting,
    beams: Callable[[], Beams | None],
    store: Store,
    room: float = np.inf,
) -> Fit:
    """Fit θ to `blocks` that fill space. There is `room` for so many samples of the whole scan."""
    surveys, sides, facts = survey_blocks(blocks, fitting, beams, store)
    sides, closing = settle_solids(surveys, sides, fitting, beams, store, room)
    # Where even a quarter of the samples is too much, the blocks fit the next levels as well.
    depth = 1
    while sum(side.size for side in sides) > room * THINNING**depth:
        depth += 1
    jobs = {
        f"fit-{number}": partial(_fit_block, load, side, closing, fitting, depth)
        for number, (load, side) in enumerate(zip(surveys, sides, strict=True))
    }
    fitted = [load for load in store.run("Fitting tiles", jobs) if load() is not None]
    (coarse,) = store.run("Filling holes", {"coarse-0": partial(_fit_coarse, fitted, fitting)})
    used, repaired, given = (sum(load().counts[key] for load in fitted) for key in _COUNTS)
    facts |= {
        "points_used": used,
        "outliers": facts.pop("points") - used,
        "normals": "estimated" if not given else "repaired" if repaired else "given",
        "normals_repaired": repaired * bool(given),
        "held_out_error": _held_out_error(fitted),
        "surface": "closed" if all(load().samples.solid.all() for load in fitted) else "open",
        "kernel": repr(fitting.kernel),
    }
    facts |= {} if closing() is None else closing().facts
    return Fit(fitted, coarse, beams, facts, closing)


_COUNTS = "used", "repaired", "given"


def _held_out_error(blocks: list[Callable[[], Fitted]]) -> float | None:
    """The root mean square over all blocks, each of which counts by its points."""
    scores = [(load().held_out, load().counts["used"]) for load in blocks]
    if not (known := [(square, used) for square, used in scores if square is not None and used]):
        return None
    squares, weights = zip(*known, strict=True)
    return float(np.sqrt(np.average(squares, weights=weights)))


def final_samples(
    block: Surveyed, sides: BlockSides, fitting: Fitting
) -> tuple[Samples, np.ndarray]:
    """A block's samples, and the normal of each of its `points`, which is zero for an outlier."""
    table, kernel = block.table, fitting.kernel
    samples, rows = sides.applied(block, fitting.keep_outliers, fitting.flip)
    owners = follow(table.places, rows)
    # Exact normals say more than a pilot can, and points without noise need none.
    exact = sides.exact or fitting.noise == 0 or not fitting.smooth
    if exact or table.is_sparse or not len(samples.areas):
        return samples, np.vstack([samples.normals, np.zeros(3)]).take(owners, axis=0)
    shared = np.bincount(rows + 1, table.shared > 0.5, len(samples.areas) + 1)[1:] > 0
    pilot = fit_pilot(samples, kernel)
    return reweighted(samples, pilot, kernel, block.points, owners, fitting.noise, shared)


def _count_points(block: Surveyed, normals: np.ndarray, counted: np.ndarray) -> dict[str, int]:
    """The `_COUNTS` of the box's points, from the normals of `final_samples` and their mask."""
    places = block.points.places
    used = block.inside & taken(np.append(counted, False), places)
    agreement = np.empty(0)
    if block.given is not None:
        cosines = rowwise(
            lambda given, rows: dots(given, normals.take(rows, axis=0)), block.given, places
        )
        agreement = cosines[used & (follow(places, block.table.places) >= 0)]
    counts = np.count_nonzero(used), np.sum(agreement <= 0), np.count_nonzero(agreement)
    return dict(zip(_COUNTS, map(int, counts), strict=True))


def _fit_block(
    load: Callable[[], Surveyed], sides: BlockSides, closing: Job, fitting: Fitting, depth: int
) -> Fitted | None:
    surveyed = load()
    samples, normals = final_samples(surveyed, sides, fitting)
    if not holds(surveyed.box, samples.tree.points).any():
        return None
    if (unseen := closing()) is not None:
        samples = unseen.completed(samples, surveyed.box)
    samples = with_smoothing(samples, fitting.smooth)
    # Points too few to form a sheet are too few for patches, too.
    sparse = surveyed.table.is_sparse and len(samples.areas) <= MOST_SPARSE
    exact = sides.exact and fitting.smooth <= 1
    local = fitting.method != "exact" and not sparse
    fit = partial(fit_fine if local else fit_exact, kernel=fitting.kernel, exact=exact)
    counted = rowwise(dots, normals, normals) > 0
    counts = _count_points(surveyed, normals, counted)
    del normals

    def score() -> float | None:
        points = surveyed.points.points if surveyed.points.raw is None else surveyed.points.raw
        used = np.flatnonzero(counted & holds(surveyed.box, points))
        withheld = choose_withheld(points, used, surveyed.table.places)
        return mean_square_error(withheld, samples, fit, fitting.kernel, local)

    if local:
        finest, held_out, handed = together(partial(fit, samples), score, partial(thinned, samples))
        patches = [finest]
        for _ in range(depth - 1):
            patches, handed = [*patches, fit_coarse(handed, fitting.kernel)], thinned(handed)
    else:  # There may be memory for one dense solve only.
        patches, held_out, handed = [fit(samples)], score(), None
    own = _within(samples, surveyed.box)
    assert own is not None
    levels = [level if own is samples else _owned(level, surveyed.box, own) for level in patches]
    handed = handed and _within(handed, surveyed.box)
    return Fitted(own, levels, handed, counts, held_out)


def _fit_coarse(blocks: list[Callable[[], Fitted]], fitting: Fitting) -> Coarse:
    """Levels on ever fewer samples, until one patch holds them all."""
    if not (parts := [handed for load in blocks if (handed := load().handed)]):
        return Coarse(None, [])
    first = samples = joined_samples(parts)
    levels = [fit_coarse(samples, fitting.kernel)]
    while len(samples.areas) > COARSE.points:
        samples = thinned(samples)
        levels.append(fit_coarse(samples, fitting.kernel))
    return Coarse(first, levels)


def _within(samples: Samples, box: np.ndarray) -> Samples | None:
    inside = holds(box, samples.tree.points)
    return samples if inside.all() else samples.select(inside) if inside.any() else None


def _owned(level: Patches, box: np.ndarray, samples: Samples) -> Patches | None:
    """The patches in the box or over its samples."""
    gaps = nearest(samples.tree, level.tree.points, 1)[1]
    rows = np.flatnonzero(holds(box, level.tree.points) | (gaps < _OVERLAP * level.radii))
    if not rows.size:
        return None
    centres = build_tree(level.tree.points[rows])
    rows = rows[centres.order]
    arrays = (values if values is level.bases else values[rows] for values in level[2:])
    return make_patches(centres, level.support, *arrays)
