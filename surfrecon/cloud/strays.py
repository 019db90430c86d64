"""Samples that lie on no sheet: outliers, streaks, blobs and foliage.

Each is compared with its neighbours alone. A global distance would drop the thin end of a scan.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.layer import Layer, make_layer, thick_sheets
from surfrecon.cloud.normals import choose_normals
from surfrecon.cloud.roughness import (
    FLAT,
    NEAR,
    NEIGHBOURS,
    ROUND,
    SMOOTH,
    chord_slopes,
    sheet_roughness,
)
from surfrecon.cloud.sparse import NO_SURFACE
from surfrecon.cloud.stations import GRAZING
from surfrecon.errors import InputError
from surfrecon.spatial.graph import number_sets, union
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import gap
from surfrecon.spatial.triples import dot, minus, row
from surfrecon.spatial.vectors import dots, follow, plane_axes, unit

_LONELY = 2.0  # reach over the densest neighbour's: four times the area, beyond chance
_LIFTED = 3.0  # height over the neighbours' planes, over the neighbours' own heights
_SHEET = 0.4  # a whole piece of a thin sheet is flatter than this somewhere
# The mean roughness of a volume within thick noise: at least, and over the scan's median.
_BLOB = (0.62, 0.25)
_LIGHT = 0.3  # of the neighbours' mass


def without_strays(layer: Layer, viewpoint: np.ndarray | None) -> Layer:
    """The layer of the samples that lie on a sheet."""
    usual = float(np.median(layer.means.masses / layer.hoods.areas))
    strays = _find_strays(layer)
    parts, normals = 1 - (strays | _find_flying(layer, viewpoint, usual)), layer.planes.normals
    if (rows := np.flatnonzero(strays)).size > 10 * NEAR:
        # Beside a dense sheet, a thinly scanned one looks like outliers, until it is seen alone.
        alone = layer._replace(places=rows).select(strays)
        sound = ~(_find_strays(alone) | _find_flying(alone, viewpoint, usual))[alone.places]
        # The tails of a thick sheet's noise look like one too, above all where they meet in a wall.
        thick = thick_sheets(layer.hoods, layer.means.thickness)
        tails = thick & (_relative_masses(layer.hoods, layer.means.masses, thick) < _LIGHT)
        sound &= ~tails[rows]
        # It would still be outvoted in every neighbourhood and patch, so its samples are split up.
        ratios = ~thick[rows] * alone.hoods.areas[alone.places] / layer.hoods.areas[rows]
        parts[rows] = sound * (2 * ratios).clip(1, NEIGHBOURS)
        if parts.max() > 1:  # Parts spread across the given normal, or else in their own sheet.
            normals, known, _ = choose_normals(layer)
            normals, bare = normals.copy(), ~known[rows]
            normals[rows[bare]] = alone.planes.normals[alone.places[bare]]
    if (parts == 1).all():
        return layer
    layer = _split(layer, parts, normals)
    # Strays excuse each other, so the last of a haze stand out only when the rest of it has gone.
    restored = strays.repeat(parts)[layer.hoods.tree.order]
    strays = _find_strays(layer) & ~restored
    return _split(layer, 1 - strays, layer.planes.normals) if strays.any() else layer


def _split(layer: Layer, counts: np.ndarray, normals: np.ndarray) -> Layer:
    """The layer with each mean in `counts` parts, in a sunflower's pattern. At 0 it is left out."""
    if np.count_nonzero(counts) < NEAR:
        raise InputError(NO_SURFACE)
    rows, firsts = np.arange(len(counts)).repeat(counts), np.cumsum(counts) - counts
    means, turns = layer.means.select(rows), np.arange(len(rows)) - firsts[rows]
    moved = np.flatnonzero(turns)
    own, angles = rows[moved], np.pi * (3 - np.sqrt(5)) * turns[moved, None]
    # Each part takes half of the mean's area.
    radii = np.sqrt(layer.hoods.areas[own] / (2 * np.pi) * (turns[moved] + 0.5))
    along, across = plane_axes(normals[own])
    means.points[moved] += radii[:, None] * (np.cos(angles) * along + np.sin(angles) * across)
    means = means._replace(masses=means.masses / counts[rows])
    return make_layer(means, follow(layer.places, np.where(counts, firsts, -1)))


def _find_strays(layer: Layer) -> np.ndarray:
    """A mask of the samples that stand off their neighbours' sheet, or lie in none."""
    hoods, means, normals = layer.hoods, layer.means, layer.planes.normals
    points, rows, reach = hoods.tree.points, hoods.rows, hoods.reach
    planes = fit_planes(points, rows[:, :NEAR], np.sqrt(means.masses))
    own = sheet_roughness(planes)
    roughness = hoods.average(own)
    if means.normals is not None:
        # Only the mean counts: normals that were estimated in a haze fit here and there by chance.
        rough = np.flatnonzero(own > SMOOTH)
        own[rough] = chord_slopes(points, means.normals, rows[rough])
        roughness = np.minimum(roughness, hoods.average(own))
    lifts, slopes, densest = np.empty((3, len(points)))

    def measure(start: int, stop: int) -> None:
        _measure(points, normals, rows, reach, lifts, slopes, densest, start, stop)

    map_blocks(measure, len(points), 16384)
    # Means of many points lie far apart too, but their points are not sparse.
    lonely, steps = reach > _LONELY * densest, reach / np.sqrt(means.masses)
    lonely[lonely] = steps[lonely] > _LONELY * steps[rows[lonely]].min(axis=1)
    strays = _find_lifted(hoods, normals, lifts) | lonely & (slopes > SMOOTH)
    # A limb no wider than the noise is rough too, and so is a sheet of clumps. A blob is far
    # rougher than most of its scan, and has a core that is as rough as any volume.
    limb, around = thick_sheets(hoods, means.thickness), hoods.average(roughness)
    fuzzy = around > np.where(limb, max(_BLOB[0], np.median(around) + _BLOB[1]), FLAT[2])
    groups = _pieces(hoods, ~fuzzy)
    strays |= fuzzy & (~limb | (np.bincount(groups, around > ROUND[1]) > 0)[groups])
    # The long tails of a thick sheet leave samples beside it, each of a few points among many.
    # Those past its rim lie in its plane, where only the very lightest are sure to be tails.
    light = _LIGHT * np.minimum(slopes / SMOOTH, 1)
    strays |= limb & (_relative_masses(hoods, means.masses, limb) < light)

    pieces = _pieces(hoods, strays | lonely)
    # Means of several points on a thick sheet may be as rough as a limb. A haze has none.
    flat = np.bincount(pieces, roughness < np.where(limb & (means.masses > 2), FLAT[2], _SHEET))
    false = flat < np.clip(np.bincount(pieces) / 4, rows.shape[1] // 2, 10 * NEAR)
    strays |= ~lonely & false[pieces]
    # What has lost its neighbours goes with them.
    return strays | (hoods.average(strays) > np.where(lonely, 0.25, 0.6))


def _relative_masses(hoods: Neighbourhoods, masses: np.ndarray, thick: np.ndarray) -> np.ndarray:
    """The mass of each sample over the mean around it, for use in `thick` sheets.

    One or two dense clumps span no sheet that could have tails. So none counts for more than the
    third heaviest sample of its own neighbourhood.
    """
    capped = masses.copy()
    capped[thick] = np.minimum(masses[thick], np.sort(masses[hoods.rows[thick]])[:, -3])
    return masses / hoods.average(capped)


def _pieces(hoods: Neighbourhoods, apart: np.ndarray) -> np.ndarray:
    """Labels of the groups of mutual neighbours. Each sample that stays `apart` has its own."""
    parent = np.arange(len(apart), dtype=np.int32)
    _link(hoods.tree.points, hoods.rows, hoods.reach, apart, parent)
    return number_sets(parent)


def _find_lifted(hoods: Neighbourhoods, normals: np.ndarray, lifts: np.ndarray) -> np.ndarray:
    """A mask of the samples that stand far over the planes of three in four of their neighbours.

    A sample on a crease lies in more of the planes than that. `lifts` are the mean heights, and a
    neighbourhood's is their median, or strays would excuse each other.
    """
    points, lifted = hoods.tree.points, np.zeros(len(lifts), bool)
    suspects = np.flatnonzero(lifts > SMOOTH * hoods.reach)

    def judge(start: int, stop: int) -> None:
        own = suspects[start:stop]
        near = hoods.rows[own, 1:]
        heights = np.abs(dots(points[own, None] - points[near], normals[near]))
        least = np.maximum(_LIFTED * np.median(lifts[near], axis=1), SMOOTH * hoods.reach[own])
        lifted[own] = np.quantile(heights, 0.25, axis=1) > least

    map_blocks(judge, len(suspects), 4096)
    return lifted


def _find_flying(layer: Layer, viewpoint: np.ndarray | None, usual: float) -> np.ndarray:
    """A mask of the flying pixels: curtains along the beams, where those grazed an edge.

    They are less dense than is `usual` in the scan.
    """
    hoods, normals, points = layer.hoods, layer.planes.normals, layer.means.points
    towards = layer.means.towards if viewpoint is None else unit(viewpoint - points)
    if towards is None:
        return np.zeros(len(points), bool)
    grazing = dots(towards, normals) ** 2 < GRAZING**2 * dots(towards, towards)
    grazing &= np.abs(normals[:, 2]) < 1 - GRAZING  # but far ground is always seen so
    density = hoods.average(layer.means.masses / hoods.areas)
    return (hoods.average(grazing) > 0.3) & (density < 0.6 * usual)


@uncounted
def _measure(
    points: np.ndarray,
    normals: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    lifts: np.ndarray,
    slopes: np.ndarray,
    densest: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        lift, distance, lowest = 0.0, 1e-300, reach[i]
        for k in range(1, rows.shape[1]):
            j = rows[i, k]
            step = minus(row(points, i), row(points, j))
            lift += abs(dot(step, row(normals, j)))
            distance += np.sqrt(dot(step, step))
            lowest = min(lowest, reach[j])
        lifts[i], slopes[i], densest[i] = lift / (rows.shape[1] - 1), lift / distance, lowest


@uncounted
def _link(
    points: np.ndarray, rows: np.ndarray, reach: np.ndarray, apart: np.ndarray, parent: np.ndarray
) -> None:
    """Join points that are in each other's neighbourhoods, unless one is to stay `apart`."""
    for i in range(len(rows)):
        for k in range(1, rows.shape[1]):
            j = rows[i, k]
            if j > i or parent[j] == parent[i] or apart[i] or apart[j]:
                continue
            if gap(points, j, points[i, 0], points[i, 1], points[i, 2]) <= reach[j] ** 2:
                union(parent, i, j)
