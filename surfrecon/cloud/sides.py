"""What only the whole scan can tell: which way each piece faces, and which pieces are solid.

Solids face out, and nest by the even-odd rule. A sheet faces the scanner, whose place is given or
found from the points, and else it faces up or bulges towards its viewer.
"""

from typing import Literal, NamedTuple

import numpy as np

from surfrecon.cloud.enclosure import BALANCED, balanced, enclosed_volume, encloses
from surfrecon.cloud.orientation import CLEAR
from surfrecon.cloud.roughness import NEAR
from surfrecon.cloud.samples import Samples
from surfrecon.cloud.stations import best_view, facing, far_off, find_stations
from surfrecon.cloud.survey import Survey
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.spatial.winding import build_dipoles, winding_numbers

Kind = Literal["auto", "closed", "open"]
_FLAKE = 0.02  # of the area or the points: a smaller sheet beside a solid is debris
_SURE = 500  # samples, over their mean roughness, that make a sparse sheet no chance
_FURNISHED = 0.004  # of the area: so much one-sided surface within a shell shows it to be a room
_LAND = 0.75  # the mean |cosine| with the vertical, from which a scan is seen from the air


class Sides(NamedTuple):
    signs: np.ndarray  # for each piece: 1 to keep its normals, -1 to turn them, 0 to drop it
    solid: np.ndarray  # for each piece
    hints: np.ndarray  # for each sample: a vote to keep its normal after that turn, or to turn it


def settle_sides(survey: Survey, surface: Kind, viewpoint: np.ndarray | None) -> Sides:
    """`survey` is an even share of the whole scan's samples, with its pieces numbered 0, 1, …"""
    few = survey.thinned(4000, NEAR, np.arange(len(survey.pieces)))[0]
    main = int(np.bincount(survey.pieces, survey.samples.areas).argmax())
    sensed, given = (_share(survey, mask) > 0 for mask in (survey.sensed, survey.given))
    signs, solid, enclosed = _as_solids(survey, sensed | given, surface)

    stations = np.empty((0, 3)) if viewpoint is None else viewpoint[None]
    if viewpoint is None and surface != "closed" and not sensed.any():
        # A scanner stood in front of a sheet, and within a shell if that is a room.
        fronts = (
            np.where(solid & (np.arange(len(signs)) != main), signs, -signs) if enclosed else signs
        )
        stations = _stations(survey, fronts, enclosed)
    hints = facing(survey.samples, stations)
    seen = np.where(sensed, 1.0, np.sign(_share(survey, hints)))
    if viewpoint is None and (surface == "open" or not enclosed):
        seen = np.where(given, 1.0, seen)
    if enclosed and surface != "closed":
        if not seen[main] and _is_room(survey, few, signs, given[main] and signs[main] < 0):
            seen[main] = -signs[main]
        enclosed = seen[main] * signs[main] >= 0
    solid &= (seen * signs >= 0) | (surface == "closed")

    sheet_signs = _relative_signs(survey, np.where(seen, seen, given))
    areas, masses = (
        np.bincount(survey.pieces, v) / v.sum() for v in (survey.samples.areas, survey.masses)
    )
    # Scattered points can fall into a wide sheet by chance. The fewer, the flatter it must be.
    flat = _SURE * _share(survey, 1 - survey.trust) < np.bincount(survey.pieces)
    sheet_signs *= flat | (10 * masses > areas)
    if enclosed:
        # A piece of a solid's skin has half of its surroundings inside, and a loose sheet has not.
        solid |= np.abs(_share(few, _windings(survey, signs, few).clip(0, 1)) - 0.5) < 0.25
        solid[main] = True
        sheet_signs *= np.minimum(areas, masses) > _FLAKE
    elif not len(stations) and not (sensed | given).any():
        hints = _from_afar(_turned(survey, sheet_signs)) * sheet_signs[survey.pieces]
    signs = np.where(solid, signs * _nesting_signs(survey, few, signs * solid), sheet_signs)
    hints *= np.where(solid | (given & (viewpoint is None)), 0, signs)[survey.pieces]
    return Sides(signs, solid & (surface == "auto") | (surface == "closed"), hints)


def _as_solids(
    survey: Survey, sided: np.ndarray, surface: Kind
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Signs that face outward, the pieces that enclose a volume alone, and whether all do."""
    outward = _outward_signs(survey)
    solid = outward != 0
    signs = _relative_signs(survey, np.where(solid, outward, sided))
    whole = _turned(survey, signs)
    enclosed = surface == "closed" or bool(solid.all()) or encloses(whole)
    if enclosed and enclosed_volume(whole) < 0:
        signs = np.where(solid, signs, -signs)
    return signs, solid, enclosed


def _stations(survey: Survey, fronts: np.ndarray, enclosed: bool) -> np.ndarray:
    """The places of the stations, if any are found. `fronts` is a guess of the pieces' signs."""
    guesses = [(fronts, True)]
    # A station's mirror image under the ground leaves the same density, so land keeps its side.
    if not enclosed and not _is_land(survey.samples):
        # The guess holds, or its opposite does, only if most of the scan is one piece.
        areas = np.bincount(survey.pieces, survey.samples.areas)
        guesses = [*guesses, (-fronts, True)] if areas.max() > _LAND * areas.sum() else []
        guesses.append((fronts, False))
    for signs, sided in guesses:
        if len(stations := find_stations(_turned(survey, signs), survey.masses, sided)):
            break
    return stations


def _is_room(survey: Survey, few: Survey, outward: np.ndarray, given_inward: bool) -> bool:
    """Whether a shell of walls and floors has normals that say so, or furniture.

    Furniture is flat surface with the inside of the shell on both its sides, which no solid has.
    """
    # A hand-held scanner's frame can be tilted, so the normals of some samples are tried as up.
    normals = few.samples.normals
    level = np.abs(normals[spread_rows(len(normals), 100)] @ normals.T)
    if np.average((level < 0.1) | (level > 0.99), axis=1, weights=few.samples.areas).max() < _LAND:
        return False
    within = (np.abs(_windings(survey, outward, few) - 1) < 0.15) & (few.trust > 0.9)
    return given_inward or bool(np.average(within, weights=few.samples.areas) > _FURNISHED)


def _is_land(samples: Samples) -> bool:
    return bool(np.average(np.abs(samples.normals[:, 2]), weights=samples.areas) > _LAND)


def _share(survey: Survey, values: np.ndarray) -> np.ndarray:
    """The mean of `values` over each piece, by area."""
    return label_means(survey.pieces, values, survey.samples.areas)


def _turned(survey: Survey, signs: np.ndarray) -> Samples:
    return survey.samples._replace(normals=survey.samples.normals * signs[survey.pieces, None])


def _windings(survey: Survey, signs: np.ndarray, few: Survey) -> np.ndarray:
    """The winding number of the pieces with these signs, at a `few` samples."""
    samples = _turned(survey, signs)
    dipoles = build_dipoles(samples.tree, samples.normals, samples.areas)
    return winding_numbers(dipoles, few.samples.tree.points)


def _outward_signs(survey: Survey) -> np.ndarray:
    """For each piece that encloses a volume on its own, the sign that turns it outward; else 0."""
    sizes = np.bincount(survey.pieces)
    likely = balanced(np.linalg.norm(_share(survey, survey.samples.normals), axis=1), sizes)
    members = np.split(np.argsort(survey.pieces, kind="stable"), np.cumsum(sizes))
    signs = np.zeros(len(sizes))
    for piece in np.flatnonzero(likely & (sizes >= min(3 * NEAR, sizes.max()))):
        samples = survey.samples.select(members[piece])
        signs[piece] = np.sign(enclosed_volume(samples)) * encloses(samples)
    return signs


def _relative_signs(survey: Survey, signs: np.ndarray) -> np.ndarray:
    """Fill in the zeros of `signs`: each such piece continues the nearest that has a sign."""
    samples, pieces = survey.samples, survey.pieces
    signs, alone = signs.astype(float), _upward_signs(survey)
    main = np.bincount(pieces, samples.areas).argmax()
    signs[main] = signs[main] or alone[main]
    if (loose := signs[pieces] == 0).any():
        tree = build_tree(samples.tree.points[~loose])
        closest = np.flatnonzero(~loose)[tree.order[nearest(tree, samples.tree.points, 1)[0][:, 0]]]
        cosines = dots(samples.normals, samples.normals[closest]) * signs[pieces[closest]]
        agreement = _share(survey, cosines)
        signs = np.where(
            signs, signs, np.where(np.abs(agreement) > CLEAR, np.sign(agreement), alone)
        )
    return signs


def _upward_signs(survey: Survey) -> np.ndarray:
    """The sign that makes each piece face its camera, else up, else bulge outward."""
    points, normals = survey.samples.tree.points, survey.samples.normals
    middles = _share(survey, points)
    up, offsets = _share(survey, normals[:, 2]), points - middles[survey.pieces]
    signs = np.where(np.abs(up) < BALANCED, _share(survey, dots(offsets, normals)), up)
    # A camera's frame has its origin at the camera, a few of the subject's sizes before it.
    ranges, sizes = np.linalg.norm(middles, axis=1), np.sqrt(_share(survey, dots(offsets, offsets)))
    towards = -dots(_share(survey, normals), middles)
    filmed = (2 * sizes < ranges) & (ranges < 15 * sizes) & (np.abs(towards) > BALANCED * ranges)
    filmed &= _share(survey, np.abs(normals[:, 2])) < _LAND
    return np.where(np.where(filmed, towards, signs) < 0, -1.0, 1.0)


def _from_afar(samples: Samples) -> np.ndarray:
    """Hints for a scan that was taken from one side: what that side sees faces it. Else zeros.

    For land that side is the sky. For other scans it is a guess, which only decides weak seams.
    """
    direction, say = np.array([0.0, 0.0, 1.0]), 1.0
    if not _is_land(samples):
        direction, seen = best_view(samples)
        say = CLEAR * (seen > _LAND)
    cosines = facing(samples, far_off(samples, direction))
    return say * np.where(np.abs(cosines) > _LAND, cosines, 0)


def _nesting_signs(survey: Survey, few: Survey, outward: np.ndarray) -> np.ndarray:
    """-1 for the solids that lie within an odd number of others, and so are cavities."""
    if np.count_nonzero(outward) < 2:
        return np.ones(len(outward))
    return np.where(_share(few, _windings(survey, outward, few)).clip(0).astype(int) % 2, -1, 1)
