"""Is this surface at all? Five tests find the samples that are not.

Two ask the sensors, and three compare each sample with its neighbours alone: a global distance
would drop the thin end of a scan. A sixth, on solids, is in `sides/flaps.py`.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError
from surfrecon.samples.roughness import (
    FLAT,
    NEAR,
    ROUND,
    SMOOTH,
    chord_slopes,
    sheet_roughness,
)
from surfrecon.samples.sparse import NO_SURFACE
from surfrecon.samples.table import Table, thick_sheets, with_neighbours
from surfrecon.samples.thinly import find_thinly_scanned, spread_out
from surfrecon.spatial.graph import number_sets, union
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import gap
from surfrecon.spatial.triples import dot, minus, row
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.views.beams import GRAZING, Beams, seen_through

_LONELY = 2.0  # reach over the densest neighbour's: four times the area, beyond chance
_LIFTED = 3.0  # height over the neighbours' planes, over the neighbours' own heights
_SHEET = 0.4  # a whole piece of a thin sheet is flatter than this somewhere
# The mean roughness of a volume within thick noise: at least, and over the scan's median.
_BLOB = (0.62, 0.25)
_SURE = 500  # samples, over their mean roughness, that make a sparse sheet no chance
_HAZE = 0.1  # of the scan's usual density
_LIGHT = 0.3  # of the neighbours' mass


def without_clutter(table: Table, viewpoint: np.ndarray | None, beams: Beams | None) -> Table:
    """The table of the samples that lie on a surface. A `viewpoint` stands for their sensors."""
    false = _seen_through(table, beams) | _in_curtains(table, viewpoint)
    strays, tails = _find_strays(table)
    thin = find_thinly_scanned(table, strays & ~(tails | false), int(np.sum(tails | false)))
    parts = np.where(thin.parts, thin.parts, ~(strays | false))
    if (parts == 1).all():
        return table
    table = _with_enough(spread_out(table, parts, thin.normals))
    # Strays excuse each other, so the last of a haze stand out only when the rest of it has gone.
    strays = _find_strays(table)[0]
    if (restored := thin.parts.repeat(parts)[table.tree.order] > 0).any():
        strays = np.where(restored, _in_curtains(table, viewpoint), strays)
    return _with_enough(table.take(np.flatnonzero(~strays))) if strays.any() else table


def _with_enough(table: Table) -> Table:
    if len(table.masses) < NEAR:
        raise InputError(NO_SURFACE)
    return with_neighbours(table)


def _seen_through(table: Table, beams: Beams | None) -> np.ndarray:
    """The first test: more views saw through the sample than saw it."""
    if beams is None:
        return np.zeros(len(table.masses), bool)
    return seen_through(beams, table.points, table.normals, table.thickness, table.areas) > 0


def _in_curtains(table: Table, viewpoint: np.ndarray | None) -> np.ndarray:
    """The second test: flying pixels, which hang along the beams where those grazed an edge.

    They are less dense than is usual in the scan. Far ground and the walls of a corridor are seen
    at a slant too, but they lie in a plane that nearer beams met squarely.
    """
    towards = table.towards if viewpoint is None else viewpoint - table.points
    if towards is None:
        return np.zeros(len(table.masses), bool)
    hoods, points, density = table.hoods, table.points - table.points[0], table.masses / table.areas
    cosines = np.abs(dots(towards, table.normals)) / np.sqrt(dots(towards, towards) + 1e-300)
    grazing = (cosines < GRAZING) & towards.any(axis=1)
    suspects, square = np.flatnonzero(grazing), np.flatnonzero(cosines > 2 * GRAZING)
    square = square[spread_rows(len(square) + 1, 300)]
    places, normals = points[square], table.normals[square]

    def goes_on(start: int, stop: int) -> None:
        own = suspects[start:stop]
        heights = points[own] @ normals.T - dots(places, normals)
        squares = dots(points[own], points[own])[:, None] - 2 * points[own] @ places.T
        in_plane = heights**2 < (GRAZING / 3) ** 2 * (squares + dots(places, places))
        parallel = np.abs(table.normals[own] @ normals.T) > 1 - GRAZING / 3
        grazing[own] = np.count_nonzero(in_plane & parallel, axis=1) <= len(square) / 50

    map_blocks(goes_on, len(suspects), 2048)
    return (hoods.average(grazing) > 0.3) & (hoods.average(density) < 0.6 * np.median(density))


def _find_strays(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the samples that fail one of the three other tests, and of the tails among them."""
    lifts, slopes, densest = np.empty((3, len(table.masses)))
    arrays = table.points, table.normals, table.neighbours, table.reach, lifts, slopes, densest
    map_blocks(lambda start, stop: _measure(*arrays, start, stop), len(lifts), 16384)
    lonely = table.reach > _LONELY * densest
    thick = thick_sheets(table)
    tails = _in_tails(table, thick, slopes)
    strays = tails | _stand_off(table, lifts, lonely & (slopes > SMOOTH))
    strays |= _flat_nowhere(table, thick, lonely, strays)
    # What has lost its neighbours goes with them.
    return strays | (table.hoods.average(strays) > np.where(lonely, 0.25, 0.6)), tails


def _in_tails(table: Table, thick: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The third test: a mean of few points beside those of many is a tail of their noise.

    Tails past a sheet's rim lie in its plane, where only the very lightest are sure to be such.
    """
    # One or two dense clumps span no sheet that could have tails. So none counts for more than the
    # third heaviest sample of its own neighbourhood.
    masses, capped = table.masses, table.masses.copy()
    capped[thick] = np.minimum(masses[thick], np.sort(masses[table.neighbours[thick]])[:, -3])
    return thick & (masses < _LIGHT * np.minimum(slopes / SMOOTH, 1) * table.hoods.average(capped))


def _stand_off(table: Table, lifts: np.ndarray, lonely: np.ndarray) -> np.ndarray:
    """The fourth test: it is `lonely`, or far over the planes of three in four of its neighbours.

    A sample on a crease lies in more of the planes than that. `lifts` are the mean heights, and a
    neighbourhood's is their median, or strays would excuse each other.
    """
    points, off = table.points, lonely.copy()
    suspects = np.flatnonzero(~lonely & (lifts > SMOOTH * table.reach))

    def judge(start: int, stop: int) -> None:
        own = suspects[start:stop]
        near = table.neighbours[own, 1:]
        heights = np.abs(dots(points[own, None] - points[near], table.normals[near]))
        least = np.maximum(_LIFTED * np.median(lifts[near], axis=1), SMOOTH * table.reach[own])
        off[own] = np.quantile(heights, 0.25, axis=1) > least

    map_blocks(judge, len(suspects), 4096)
    return off


def _flat_nowhere(
    table: Table, thick: np.ndarray, lonely: np.ndarray, strays: np.ndarray
) -> np.ndarray:
    """The fifth test: it lies in a volume, or in a piece with too little that is flat."""
    hoods, rows = table.hoods, table.neighbours
    own = sheet_roughness(fit_planes(table.points, rows[:, :NEAR], np.sqrt(table.masses)))
    roughness = hoods.average(own)
    if table.given is not None:
        # Only the mean counts: normals that were estimated in a haze fit here and there by chance.
        rough = np.flatnonzero(own > SMOOTH)
        own[rough] = chord_slopes(table.points, table.given, rows[rough])
        roughness = np.minimum(roughness, hoods.average(own))
    # A limb no wider than the noise is rough too, and so is a sheet of clumps. A blob is far
    # rougher than most of its scan, and has a core that is as rough as any volume.
    around, density = hoods.average(roughness), table.masses / table.areas
    # A limb is as dense as the rest of its scan, and a haze of flying pixels is not.
    usual = np.quantile(density, 0.5, weights=table.masses, method="inverted_cdf")
    thick = thick & (hoods.average(density) > _HAZE * usual)
    fuzzy = around > np.where(thick, max(_BLOB[0], np.median(around) + _BLOB[1]), FLAT[2])
    if (fuzzy & thick).any():
        blobs = _pieces(table, ~fuzzy)
        fuzzy &= ~thick | (np.bincount(blobs, around > ROUND[1]) > 0)[blobs]
    pieces = _pieces(table, strays | fuzzy | lonely)
    # Means of several points on a thick sheet may be as rough as a limb. A haze has none.
    flat = np.bincount(pieces, roughness < np.where(thick & (table.masses > 2), FLAT[2], _SHEET))
    sizes, areas = (
        np.bincount(pieces),
        np.bincount(pieces, table.areas * ~(strays | fuzzy | lonely)),
    )
    false = flat < np.clip(sizes / 4, rows.shape[1] // 2, 10 * NEAR)
    # Scattered points can fall into a wide sheet by chance. The fewer, the flatter it must be.
    sparse = areas * table.masses.sum() > 10 * np.bincount(pieces, table.masses) * areas.sum()
    false |= sparse & (sizes**2 < _SURE * np.bincount(pieces, table.roughness))
    return fuzzy | ~lonely & false[pieces]


def _pieces(table: Table, apart: np.ndarray) -> np.ndarray:
    """Labels of the groups of mutual neighbours. Each sample that stays `apart` has its own."""
    parent = np.arange(len(apart), dtype=np.int32)
    _link(table.points, table.neighbours, table.reach, apart, parent)
    return number_sets(parent)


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
