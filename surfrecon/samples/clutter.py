"""Is this surface at all? Five tests find the samples that are not.

Two ask the sensors, and three compare each sample with its neighbours alone: a global distance
would drop the thin end of a scan. A sixth, on solids, is in `sides/flaps.py`.
"""

from functools import partial

import numpy as np

from surfrecon._support.parallel import map_blocks, together
from surfrecon.errors import InputError
from surfrecon.samples.comparison import Comparison, compare_with_neighbours, mutual_neighbours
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
from surfrecon.spatial.graph import linked_components
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.views.beams import GRAZING, Beams, seen_through

_LONELY = 2.0  # reach over the densest neighbour's: four times the area, beyond chance
_LIFTED = 3.0  # height over the neighbours' planes, over the neighbours' own heights
_SHEET = 0.4  # a whole piece of a thin sheet is flatter than this somewhere
# The mean roughness of a volume within thick noise: at least, and over the scan's median.
_BLOB = (0.62, 0.25)
_SURE = 500  # samples, over their mean roughness, that make a sparse sheet no chance
_HAZE = 0.1  # of the scan's usual density
_LIGHT, _HEAVY = 0.3, 0.7  # of the neighbours' mass


def without_clutter(table: Table, viewpoint: np.ndarray | None, beams: Beams | None) -> Table:
    """The table of the samples that lie on a surface. A `viewpoint` stands for their sensors."""
    false, (strays, tails, sparseness) = together(
        partial(_denied, table, viewpoint, beams), partial(_find_strays, table)
    )
    sure = tails | false
    thin = find_thinly_scanned(table, strays & ~sure, sparseness, int(sure.sum()))
    parts = np.where(thin.parts, thin.parts, ~(strays | false))
    if (parts == 1).all():
        return table
    table = _with_enough(spread_out(table, parts, thin.normals))
    # Strays excuse each other, so the last of a haze stand out only when the rest of it has gone.
    strays = _find_strays(table)[0]
    if (restored := thin.parts.repeat(parts)[table.tree.order] > 0).any():
        strays = np.where(restored, _in_curtains(table, viewpoint), strays)
    return _without(table, strays)


def without_new_clutter(table: Table, viewpoint: np.ndarray | None, beams: Beams | None) -> Table:
    """One round of the tests, for the means of samples that have been through them before."""
    false, (strays, _, _) = together(
        partial(_denied, table, viewpoint, beams), partial(_find_strays, table, merged=True)
    )
    return _without(table, false | strays)


def _without(table: Table, false: np.ndarray) -> Table:
    return _with_enough(table.take(np.flatnonzero(~false))) if false.any() else table


def _with_enough(table: Table) -> Table:
    if len(table.masses) < NEAR:
        raise InputError(NO_SURFACE)
    return with_neighbours(table)


def _denied(table: Table, viewpoint: np.ndarray | None, beams: Beams | None) -> np.ndarray:
    """A mask of the samples that fail one of the two tests that ask the sensors."""
    return _seen_through(table, beams) | _in_curtains(table, viewpoint)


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


def _find_strays(table: Table, merged: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the samples that fail one of the three other tests, and of the tails among them.

    Also returns each one's reach over that of its densest neighbour.
    """
    thick = thick_sheets(table)

    def compared() -> tuple[np.ndarray, ...]:
        near = compare_with_neighbours(table)
        lonely, tails = near.sparseness > _LONELY, _in_tails(table, thick, near)
        off = _stand_off(table, near.lifts, lonely & (near.slopes > SMOOTH))
        if merged:  # Such means are wide apart, and the heavy ones stand off by the relief.
            off &= table.masses < _HEAVY * table.hoods.average(table.masses)
        return tails | off, tails, lonely, near.sparseness

    (strays, tails, lonely, sparseness), (fuzzy, flat) = together(
        compared, partial(_fuzzy_and_flat, table, thick)
    )
    strays |= fuzzy | ~lonely & _in_rough_pieces(table, strays | fuzzy | lonely, flat)
    # What has lost its neighbours goes with them.
    strays |= table.hoods.average(strays) > np.where(lonely, 0.25, 0.6)
    return strays, tails, sparseness


def _in_tails(table: Table, thick: np.ndarray, near: Comparison) -> np.ndarray:
    """The third test: a mean of few points beside those of many is a tail of their noise.

    Tails past a sheet's rim lie in its plane, where only the very lightest are sure to be such.
    """
    if not thick.any():
        return thick
    # One or two dense clumps span no sheet that could have tails. So none counts for more than the
    # third heaviest sample of its own neighbourhood.
    capped = np.where(thick, np.minimum(table.masses, near.third_heaviest), table.masses)
    limits = _LIGHT * np.minimum(near.slopes / SMOOTH, 1) * table.hoods.average(capped)
    return thick & (table.masses < limits)


def _stand_off(table: Table, lifts: np.ndarray, lonely: np.ndarray) -> np.ndarray:
    """The fourth test: it is `lonely`, or far over the planes of three in four of its neighbours.

    A sample on a crease lies in more of the planes than that. `lifts` are the mean heights, and a
    neighbourhood's is their median, or strays would excuse each other.
    """
    points, off = table.points, lonely.copy()
    suspects = np.flatnonzero(~lonely & (lifts > SMOOTH * table.reach))

    def judge(start: int, stop: int) -> None:
        own = suspects[start:stop]
        near = table.neighbours[own, 1:].astype(np.intp)
        usual = np.sort(lifts.take(near))[:, near.shape[1] // 2]
        least = np.maximum(_LIFTED * usual, SMOOTH * table.reach[own])
        # Most suspects are not even so high on average, nor nearly so.
        own, near, least = (part[lifts[own] > 0.7 * least] for part in (own, near, least))
        steps = points[own, None] - points.take(near, axis=0)
        heights = np.abs(dots(steps, table.normals.take(near, axis=0)))
        off[own] = np.quantile(heights, 0.25, axis=1) > least

    map_blocks(judge, len(suspects), 4096)
    return off


def _fuzzy_and_flat(table: Table, thick: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the fifth test, masks of the samples that lie in a volume, and of the flat ones."""
    hoods, rows, masses = table.hoods, table.neighbours, np.sqrt(table.masses)
    own = sheet_roughness(fit_planes(table.points, rows[:, :NEAR], masses))
    # Limbs and clumps are as dense as the rest of their scan, and a haze of flying pixels is not.
    density, some = table.masses / table.areas, spread_rows(len(rows), 10_000)
    usual = np.quantile(density[some], 0.5, weights=table.masses[some], method="inverted_cdf")
    dense = hoods.average(density) > _HAZE * usual
    # The nearest few can be two clumps, which span no plane.
    lines = np.flatnonzero(dense & (own == 1))
    own[lines] = sheet_roughness(fit_planes(table.points, rows[lines], masses))
    roughness = hoods.average(own)
    if table.given is not None:
        # Only the mean counts: normals that were estimated in a haze fit here and there by chance.
        rough = np.flatnonzero(own > SMOOTH)
        own[rough] = chord_slopes(table.points, table.given, rows[rough])
        roughness = np.minimum(roughness, hoods.average(own))
    # A limb no wider than the noise is rough too, and so is a sheet of clumps. A blob is far
    # rougher than most of its scan, and has a core that is as rough as any volume.
    around, thick = hoods.average(roughness), thick & dense
    fuzzy = around > np.where(thick, max(_BLOB[0], np.median(around[some]) + _BLOB[1]), FLAT[2])
    if (fuzzy & thick).any():
        blobs = _pieces(table, ~fuzzy)
        fuzzy &= ~thick | (np.bincount(blobs, around > ROUND[1]) > 0)[blobs]
    # Means of several points on a thick sheet may be as rough as a limb. A haze has none.
    return fuzzy, roughness < np.where(thick & (table.masses > 2), FLAT[2], _SHEET)


def _in_rough_pieces(table: Table, apart: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The rest of the fifth test: its piece, without those `apart`, has too little that is flat."""
    pieces = _pieces(table, apart).astype(np.intp)
    sizes, flats, areas, masses, roughness = together(
        *(
            partial(np.bincount, pieces, values)
            for values in (None, flat, table.areas * ~apart, table.masses, table.roughness)
        )
    )
    false = flats < np.clip(sizes / 4, table.neighbours.shape[1] // 2, 10 * NEAR)
    # Scattered points can fall into a wide sheet by chance. The fewer, the flatter it must be.
    sparse = areas * masses.sum() > 10 * masses * areas.sum()
    return (false | sparse & (sizes**2 < _SURE * roughness))[pieces]


def _pieces(table: Table, apart: np.ndarray) -> np.ndarray:
    """Labels of the groups of mutual neighbours. Each sample that stays `apart` has its own."""
    return linked_components(table.neighbours, mutual_neighbours(table, apart))
