"""The surface that a viewer sees of Gaussian splats: where they become opaque.

A plain side of an object is a few wide splats, and a glossy one is many faint splats at all depths,
so their centres say little. Here the splats are drawn from all around. A pixel's depth is blended
as its colour would be, and the depths are fused into a truncated signed distance on a grid (Curless
and Levoy 1996).
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.splats import covariances, shape_of
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import dot, row
from surfrecon.spatial.vectors import GOLDEN, plane_axes, spread_rows, unit

_VIEWS, _CELLS = 32, 4e6  # pictures, and the most cells of the grid
_CUTOFF = 2.5  # standard deviations, beyond which a splat covers next to nothing
_BAND = 3.0  # cells on either side of the surface, within which depths are averaged
_HIDDEN = 0.05  # the say of a view that cannot see a cell, so that one stray depth bores no hole
_EMPTY = 12  # views that see well past a cell, after which no more are asked
_COVERED = 0.75  # of a pixel: the splats behind so much cover are reflections, or the far side
_BLUR = 0.25  # the variance of a pixel
_SHOWN = 0.85  # the least share of the splats, or of their area, that must lie by the surface
_SWELL = 0.25  # cells towards the viewer: keeps the two sides of a leaf apart
_MARGIN = 6  # cells around the splats


class Opaque(NamedTuple):
    places: np.ndarray  # (n, 3) where the surface crosses the edges of the grid
    normals: np.ndarray  # (n, 3) outward
    step: float  # of that grid


def find_opaque(cloud: PointCloud, gap: float) -> Opaque | None:
    """The surface of splats with opacities, whose centres are at most about a `gap` apart.

    None if they have no shapes, if a far background makes the grid coarser than that gap, or if
    much of them does not show from outside, as in a room.
    """
    if cloud.weights is None or not shape_of(cloud.fields):
        return None
    shapes = covariances(cloud.fields)
    rows = np.flatnonzero(np.isfinite(shapes).all(axis=(1, 2)) & (cloud.weights > 0.02))
    if not rows.size:
        return None
    centres, shapes, opacities = cloud.points[rows], shapes[rows], cloud.weights[rows].clip(0, 1)
    some = spread_rows(len(rows), 10_000)
    low, high = np.quantile(centres[some], [0.001, 0.999], axis=0)
    # Cells much finer than the splats would show only their outlines.
    _, widths, lengths = np.sqrt(np.linalg.eigvalsh(shapes[some]).clip(0)).T
    low, high = low - (high - low).max() / 50, high + (high - low).max() / 50
    step = float(max(np.cbrt(np.prod(high - low) / _CELLS), np.median(widths) / 2))
    if not 0 < step <= gap:
        return None
    size = np.ceil((high - low) / step).astype(int) + 2 * _MARGIN
    middle = (low + high) / 2
    field = _fused((centres - middle) / step, shapes / step**2, opacities, size)
    places, normals = _crossings(field)
    if not len(places := middle + (places - (size - 1) / 2) * step):
        return None
    shown = nearest(build_tree(places), centres[some], 1)[1] < gap + widths
    # A haze within is many small splats, and a reflection few large ones. Furniture is both.
    share = max(
        shown.mean(), np.average(shown, weights=opacities[some] * widths * lengths + 1e-300)
    )
    return Opaque(places, normals, step) if share > _SHOWN else None


def _fused(
    centres: np.ndarray, shapes: np.ndarray, opacities: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """The signed distance over `_BAND`, on a grid of this size about the origin, in its cells."""
    from scipy.ndimage import uniform_filter

    # A Fibonacci spiral, taken in an order in which any few directions are far apart.
    index = np.argsort(np.arange(_VIEWS) * np.sqrt(2) % 1)
    heights, turns = (2 * index + 1) / _VIEWS - 1, np.exp(2j * np.pi * GOLDEN * index)
    flat = np.sqrt(1 - heights**2) * turns
    eyes = np.column_stack([flat.real, flat.imag, heights])
    frames, side = np.stack([*plane_axes(eyes), eyes], axis=1), int(np.linalg.norm(size)) + 3
    depths, field = np.zeros((_VIEWS, side, side), np.float32), np.empty(size, np.float32)

    def draw(view: int, _: int) -> None:
        seen = centres @ frames[view].T + [side / 2, side / 2, 0]
        turned = shapes.reshape(-1, 9) @ np.kron(frames[view], frames[view]).T
        covers = np.zeros((side, side), np.float32)
        _draw(np.argsort(-seen[:, 2]), seen, turned, opacities, covers, depths[view])
        depths[view] = np.where(covers > 0.5, depths[view] / covers.clip(0.5) + _SWELL, -np.inf)

    map_blocks(draw, _VIEWS, 1)
    axes = frames.reshape(-1, 3)
    map_blocks(lambda start, stop: _fuse(axes, depths, field, start, stop), size[0], 4)
    return uniform_filter(field, 3, mode="nearest")


def _crossings(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a field is zero on the edges of its grid, in cells, and the way that it rises there."""
    places, slopes, inside, steps = [], [], field[1:-1, 1:-1, 1:-1] < 0, np.eye(3, dtype=int)

    def slope(cells: np.ndarray) -> np.ndarray:
        return np.column_stack([field[*(cells + s).T] - field[*(cells - s).T] for s in steps])

    for axis, step in enumerate(steps):
        cells = np.argwhere(np.diff(inside, axis=axis)) + 1
        first, second = field[*cells.T][:, None], field[*(cells + step).T][:, None]
        shares = first / (first - second)
        places.append(cells + shares * step)
        slopes.append((1 - shares) * slope(cells) + shares * slope(cells + step))
    return np.vstack(places), unit(np.vstack(slopes).astype(float))


@uncounted
def _draw(
    order: np.ndarray,
    centres: np.ndarray,
    shapes: np.ndarray,
    opacities: np.ndarray,
    covers: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Blend the splats in this order. Add up each pixel's cover, and its depths times their cover.

    Lengths are in pixels, z points to the viewer, and `shapes` are (n, 9) covariances.
    """
    side = len(covers)
    for i in order:
        x, y, z = row(centres, i)
        xx, xy, yy = shapes[i, 0] + _BLUR, shapes[i, 1], shapes[i, 4] + _BLUR
        area, reach = xx * yy - xy * xy, _CUTOFF * np.sqrt(xx)
        # A pixel's blur spreads a splat, and must not make it cover more.
        peak = opacities[i] * np.sqrt(max(shapes[i, 0] * shapes[i, 4] - xy * xy, 0.0) / area)
        for a in range(int(max(x - reach + 1, 0)), int(min(x + reach + 1, side))):
            u = a - x
            middle, half = y + u * xy / xx, np.sqrt(max(_CUTOFF**2 - u * u / xx, 0.0) * area / xx)
            for b in range(int(max(middle - half + 1, 0)), int(min(middle + half + 1, side))):
                cover = covers[a, b]
                if cover < _COVERED:
                    s, t = (yy * u - xy * (b - y)) / area, (xx * (b - y) - xy * u) / area
                    share = (1 - cover) * peak * np.exp(-0.5 * (s * u + t * (b - y)))
                    share = min(share, _COVERED - cover)
                    # Off its centre, a slanted splat lies at another depth.
                    depths[a, b] += share * (z + s * shapes[i, 2] + t * shapes[i, 5])
                    covers[a, b] += share


@uncounted
def _fuse(frames: np.ndarray, depths: np.ndarray, field: np.ndarray, start: int, stop: int) -> None:
    """Average each cell's height over the depths that the views show, for some of the first axis.

    View n has its axes in the three rows of `frames` from 3n on.
    """
    middle, (width, depth, length) = depths.shape[1] / 2 + 0.5, field.shape
    for i in range(start, stop):
        for j in range(depth):
            for k in range(length):
                place = i - (width - 1) / 2, j - (depth - 1) / 2, k - (length - 1) / 2
                total, say, empty = 0.0, 0.0, 0
                for n in range(len(depths)):
                    a = int(dot(row(frames, 3 * n), place) + middle)
                    b = int(dot(row(frames, 3 * n + 1), place) + middle)
                    height = (dot(row(frames, 3 * n + 2), place) - depths[n, a, b]) / _BAND
                    weight = 1.0 if height > -1 else _HIDDEN
                    total, say = total + weight * min(max(height, -1.0), 1.0), say + weight
                    empty += height > 1
                    if empty == _EMPTY:
                        break
                field[i, j, k] = total / say
