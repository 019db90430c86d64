"""Cut and fill between the ground and a base, with their uncertainty.

The difference of the heights is summed over cells, each weighted by its exact area within the
outline. Noise would add to both cut and fill, so it is left to cancel first: cells are merged four
at a time, and a sum is booked as cut or as fill only once it stands out from its noise. Whatever
remains at the top is booked by its sign. So the net volume is the plain sum, and a change that is
thinner than the noise but wide is still found.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from surfrecon._support.chance import generator
from surfrecon._support.jobs import InMemory
from surfrecon._support.lanes import WIDTH
from surfrecon.errors import InputError, InputWarning
from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.predict import predict_batch
from surfrecon.solvers.ridge import solve_ridge
from surfrecon.solvers.tail import monomials
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.outline import extent
from surfrecon.terrain.placement import certain, moved_area
from surfrecon.terrain.search import Ground, make_block
from surfrecon.terrain.uncertainty import GAP, doubts
from surfrecon.terrain.windows import SIDE, Each, Window, window_over

_SIGNIFICANT = 4.0  # standard deviations: noise alone passes this in one sum of 16,000
_COARSE = 8  # cells along the side of a square in which the uncertainty is estimated once
_FEW = 0.04  # of the cells: a larger share is met by enough of the lots
_MOST_RIM_POINTS = 1024
_MEMBRANE = Polyharmonic(power=1)


class Base(NamedTuple):
    """What the ground is compared with."""

    heights: Callable[[np.ndarray], np.ndarray]
    model: Kriging | None = None  # of a second survey
    rim_deviation: float = 0.0  # of the heights that a taut base was drawn through
    level_deviation: float = 0.0  # of that base's mean height


class Volumes(NamedTuple):
    fill: float
    cut: float
    variance: float  # of their difference


def level_base(level: float) -> Base:
    """A horizontal plane."""
    return Base(partial(_level, level))


def taut_base(model: Kriging, polygon: shapely.Polygon) -> Base:
    """The taut surface through the ground along the polygon's outer ring. A plane stays a plane."""
    ring = polygon.exterior
    count = int(np.clip(ring.length / model.spacing, 256, _MOST_RIM_POINTS)) // WIDTH * WIDTH
    along = shapely.line_interpolate_point(ring, np.arange(count) / count, normalized=True)
    places = shapely.get_coordinates(along)
    rim = model.estimate(places)
    centre, radius = places.mean(axis=0), ring.length / 4
    sites = (places - centre) / radius
    fit = solve_ridge(_MEMBRANE(sites), 1e-9, model.unsmoothed(places), tail=monomials(sites, 2))
    weights = np.concatenate([fit.weights, fit.tail_weights])
    # Along the rim, noise averages out from point to point, and other errors from patch to patch.
    lengths = np.array([model.ground.spacings(places), 2 * model.ground.reach(places, 12)])
    shares = (lengths / ring.length).clip(1 / count, 1)
    variance = np.mean(rim.noises**2 * shares[0] + rim.deviations**2 * shares[1])
    # The membrane has no detail finer than its sites, and a survey may have millions of cells.
    corner, step = np.array(polygon.bounds[:2]), ring.length / _MOST_RIM_POINTS
    shape = ((polygon.bounds[2:] - corner) // step).astype(int) + 2
    nodes = (corner - centre + step * np.argwhere(np.ones(shape))) / radius
    only = np.zeros(len(nodes), np.intp)
    lattice = predict_batch(_MEMBRANE, sites.T[None].copy(), weights[None], only, nodes, order=2)
    heights = partial(_bilinear, lattice.reshape(shape), corner, step)
    return Base(heights, None, float(np.sqrt(np.mean(rim.deviations**2))), float(variance**0.5))


def survey_base(
    site: shapely.Geometry,
    crs: str | None,
    steepness: float,
    model: Kriging,
    covered: shapely.Geometry,
    own: str | None,
) -> tuple[shapely.Geometry, Base]:
    """The part of a site in `crs` that another survey has `covered`, and that survey as its base.

    If the survey's `own` system is another, its points are transformed, in memory.
    """
    ground = model.ground
    if (way := certain(own, crs, ground.sample[0, :3], "the two surveys")).moves:
        places, heights, _ = ground.take(np.arange(ground.count))
        job = partial(make_block, way(np.column_stack([places, heights])))
        model = Kriging(Ground(InMemory().run("Indexing", {"fit-0": job})), steepness)
        covered = moved_area(covered, own, crs)
    if not (common := site.intersection(covered)).area:
        raise InputError(
            f"the two surveys do not overlap: one lies {extent(site)}, and the base "
            f"{extent(covered)}"
        )
    # The hulls of two surveys of one site never agree exactly.
    if (lost := 1 - common.area / site.area) > 0.05:
        message = f"the base does not cover {lost:.0%} of the area, which is left out"
        warnings.warn(message, InputWarning, stacklevel=4)
    return common, Base(model.unsmoothed, model)


def measure(
    model: Kriging, base: Base, outline: shapely.Geometry, cell_size: float, each: Each
) -> Volumes:
    """The volumes above and below the base, within the outline."""
    whole = window_over(outline, cell_size)
    work = partial(_measure_window, model, base, outline)
    results = np.array(list(each("Measuring", work, whole.parts())))
    sums = results[:, 2:5].T.reshape(3, -(-whole.shape[0] // SIDE), -1)
    fill, cut, rest, variance, area = _book(sums, base.rim_deviation)
    fill, cut = results[:, 0].sum() + fill + max(rest, 0), results[:, 1].sum() + cut - min(rest, 0)
    gaps, contours, walls = results[:, 5:].sum(axis=0)
    # Between contours, the signs that withholding gives can cancel where the true ones do not.
    # Three deviations cover those errors even if they all add up.
    shared = area * base.level_deviation, max(abs(gaps), contours / 3), walls
    return Volumes(float(fill), float(cut), float(variance + np.square(shared).sum()))


def _measure_window(
    model: Kriging, base: Base, outline: shapely.Geometry, window: Window
) -> np.ndarray:
    """What `_book` gives, then the sums of the `Doubts` that places share."""
    places, areas = _cells(window, window.clip(outline))
    if not (inside := areas > 0).any():
        return np.zeros(8)
    places, sums = places[inside], np.zeros((3, *window.shape))
    heights, under = model.unsmoothed(places), base.heights(places)
    sums[0][inside], sums[2] = (heights - under) * areas[inside], areas
    in_gap = ~model.ground.are_crowded(places, GAP * model.spacing, 1)
    drawn, owners = _speakers(inside, in_gap)
    found = np.array(doubts(model, places[drawn], heights[drawn]))
    if base.model is not None:
        found += np.array(doubts(base.model, places[drawn], under[drawn])) * [[1], [-1], [1], [1]]
    sums[1][inside] = found[0][owners] * areas[inside]
    return np.append(
        _book(sums, base.rim_deviation), found[1:] @ np.bincount(owners, areas[inside])
    )


def _speakers(inside: np.ndarray, in_gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the cells `inside`, one to speak for each coarse square, and each cell's square.

    It is drawn by lot, so that a narrow band counts too. Where few cells are in gaps, those have
    small squares of their own, so that the lots overlook no gap.
    """
    rows, columns = np.nonzero(inside)
    apart = in_gap & (in_gap.mean() < _FEW)
    sides = np.where(apart, _COARSE // 4, _COARSE)
    squares = 2 * (rows // sides * SIDE + columns // sides) + apart
    _, owners, counts = np.unique(squares, return_inverse=True, return_counts=True)
    lots = generator("cells that speak for squares").integers(counts)
    return np.argsort(squares, kind="stable")[np.cumsum(counts) - counts + lots], owners


def _cells(window: Window, piece: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The centroid and the area of the part of each cell that lies in the piece."""
    size, places = window.cell_size, window.centres()
    areas = window.inside(piece) * size**2
    if piece.is_empty:
        return places, areas
    # The cells that the outline passes through are among those that hold a point of this band.
    line = shapely.get_coordinates(piece.boundary.segmentize(size / 4))
    band = np.concatenate([line + size / 8 * np.array([i, j]) for i in (-1, 1) for j in (-1, 1)])
    cells = ((band - places[0, 0]) / [size, -size]).round().astype(int)[:, ::-1]
    crossed = np.zeros(window.shape, bool)
    crossed[*cells.clip(0, np.subtract(window.shape, 1)).T] = True
    boxes = shapely.box(*(places[crossed] - size / 2).T, *(places[crossed] + size / 2).T)
    parts = shapely.intersection(boxes, piece)
    areas[crossed] = shapely.area(parts)
    places[crossed & (areas > 0)] = shapely.get_coordinates(
        shapely.centroid(parts[areas[crossed] > 0])
    )
    return places, areas


def _book(sums: np.ndarray, shared: float) -> np.ndarray:
    """Merge (3, rows, columns) of volume, variance and area into one cell.

    Returns the fill and the cut that stood out on the way, then what is left of the three. `shared`
    is the deviation of an error in height that merging does not reduce.
    """
    booked = np.zeros(2)
    while True:
        volumes, variances, areas = sums
        clear = volumes**2 > _SIGNIFICANT**2 * (variances + (shared * areas) ** 2)
        booked += volumes[clear].clip(min=0).sum(), -volumes[clear].clip(max=0).sum()
        volumes[clear] = 0
        if volumes.size == 1:
            return np.concatenate([booked, sums.ravel()])
        sums = np.pad(sums, [(0, 0), *((0, count % 2) for count in volumes.shape)])
        sums = sums.reshape(3, sums.shape[1] // 2, 2, -1, 2).sum(axis=(2, 4))


def _level(level: float, places: np.ndarray) -> np.ndarray:
    return np.full(len(places), level)


def _bilinear(
    lattice: np.ndarray, corner: np.ndarray, step: float, places: np.ndarray
) -> np.ndarray:
    """The values at places between the nodes of a lattice."""
    x, y = ((places[:, axis] - corner[axis]) / step for axis in (0, 1))
    i, j = (
        at.astype(int).clip(0, size - 2) for at, size in zip((x, y), lattice.shape, strict=True)
    )
    x, y, first = x - i, y - j, i * lattice.shape[1] + j
    west, east = (
        lattice.take(row) * (1 - y) + lattice.take(row + 1) * y
        for row in (first, first + lattice.shape[1])
    )
    return west + x * (east - west)
