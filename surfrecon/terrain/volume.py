"""Cut and fill between the ground and a base, with their uncertainty.

The difference of the heights is summed over cells, each weighted by its exact area within the
outline. Noise would add to both cut and fill, so it is left to cancel first: cells are merged four
at a time, and a sum is booked as cut or as fill only once it stands out from its noise. Whatever
remains at the top is booked by its sign. So the net volume is the plain sum, and a change that is
thinner than the noise but wide is still found.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.batched import predict_batch
from surfrecon.solvers.lanes import WIDTH
from surfrecon.solvers.ridge import solve_ridge
from surfrecon.solvers.tail import monomials
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.windows import SIDE, Each, Window, window_over

_SIGNIFICANT = 4.0  # standard deviations: noise alone passes this in one sum of 16,000
_COARSE = 8  # cells along the side of a square in which the uncertainty is estimated once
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
    heights = partial(_membrane, sites.T.copy(), weights, centre, radius)
    return Base(heights, None, float(np.sqrt(np.mean(rim.deviations**2))), float(variance**0.5))


def measure(
    model: Kriging, base: Base, outline: shapely.Geometry, cell_size: float, each: Each
) -> Volumes:
    """The volumes above and below the base, within the outline."""
    whole = window_over(outline, cell_size)
    work = partial(_measure_window, model, base, outline)
    results = np.array(list(each("Measuring", work, whole.parts())))
    sums = results[:, 2:].T.reshape(3, -(-whole.shape[0] // SIDE), -1)
    fill, cut, rest, variance, area = _book(sums, base.rim_deviation)
    fill, cut = results[:, 0].sum() + fill + max(rest, 0), results[:, 1].sum() + cut - min(rest, 0)
    return Volumes(float(fill), float(cut), float(variance + (area * base.level_deviation) ** 2))


def _measure_window(
    model: Kriging, base: Base, outline: shapely.Geometry, window: Window
) -> np.ndarray:
    places, areas = _cells(window, window.clip(outline))
    if not (inside := areas > 0).any():
        return np.zeros(5)
    sums = np.zeros((3, *window.shape))
    sums[0][inside] = (model.unsmoothed(places[inside]) - base.heights(places[inside])) * areas[
        inside
    ]
    # One cell speaks for each coarse square.
    rows, columns = np.nonzero(inside)
    squares = rows // _COARSE * SIDE + columns // _COARSE
    _, owners, counts = np.unique(squares, return_inverse=True, return_counts=True)
    middles = places[inside][
        np.argsort(squares, kind="stable")[np.cumsum(counts) - counts // 2 - 1]
    ]
    densities = sum(_variance_density(m, middles) for m in (model, base.model) if m is not None)
    sums[1][inside], sums[2] = np.asarray(densities)[owners] * areas[inside], areas
    return _book(sums, base.rim_deviation)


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


def _variance_density(model: Kriging, places: np.ndarray) -> np.ndarray:
    """The variance that a unit of area adds to a volume.

    It is that of a height, times the area over which its error is shared: a point's own share of
    the plan, or in a gap the disc that is free of points.
    """
    found = model.estimate(places)
    own, free = model.ground.spacings(places) ** 2, np.pi * model.ground.reach(places, 1) ** 2
    return found.noises**2 * own + found.deviations**2 * np.maximum(own, free)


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


def _membrane(
    sites: np.ndarray, weights: np.ndarray, centre: np.ndarray, radius: float, places: np.ndarray
) -> np.ndarray:
    only, queries = np.zeros(len(places), np.intp), (places - centre) / radius
    return predict_batch(_MEMBRANE, sites[None], weights[None], only, queries, order=2)
