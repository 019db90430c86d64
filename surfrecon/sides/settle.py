"""What only the whole scan can tell: which way each piece faces, and which pieces are solid.

Each source of evidence adds log odds to the edge between a piece and the world. Solids face out,
and nest by the even-odd rule. A sheet faces the scanner, whose place is given or found from the
points. With neither, the weak evidence of `upright.py` decides.
"""

from typing import Literal, NamedTuple

import numpy as np

from surfrecon.samples.roughness import NEAR
from surfrecon.samples.table import Table
from surfrecon.sides.ballot import CLEAR
from surfrecon.sides.enclosure import enclosed_volume, encloses, outward_signs, windings_at
from surfrecon.sides.pieces import excerpt, piece_means, piece_shares, solve_pieces, turned_pieces
from surfrecon.sides.sight import facing
from surfrecon.sides.stations import find_stations
from surfrecon.sides.upright import (
    Floor,
    find_floor,
    is_boxy,
    is_land,
    seen_from_afar,
    upright_odds,
)
from surfrecon.spatial.vectors import dots

Kind = Literal["auto", "closed", "open"]
# Log odds. Each source outweighs all those after it together.
_SENSED, _GIVEN, _STATION, _ROOM, _SHELL, _GIVEN_ON_SOLID = 32, 16, 8, 4, 2, 1
_SIGHT = 100  # times the mean of the hints of a guessed line of sight
_INSIDE_OUT = 0.1  # minus the winding number: a loose sheet has 0, and a skin that faces in has ½
_FLAKE = 0.02  # of the area or the points: a smaller sheet beside a solid is debris
_FURNISHED = 0.004  # of the area: so much one-sided surface within a shell shows it to be a room
_MOST = 0.75  # of the area: if one piece has so much, the other pieces' sides hardly matter


class Sides(NamedTuple):
    signs: np.ndarray  # for each piece: 1 to keep its normals, -1 to turn them, 0 to drop it
    solid: np.ndarray  # for each piece
    hints: np.ndarray  # for each sample: a vote to keep its normal after that turn, or to turn it
    contested: float  # the share of the area whose evidence for a side conflicts


class _Shells(NamedTuple):
    """What the winding number says, before anything is known of where the scanner stood."""

    outward: np.ndarray  # for each piece, the sign that it would have on a solid
    alone: np.ndarray  # whether the piece encloses a volume on its own
    whole: bool  # whether all pieces together do


def settle_sides(scan: Table, surface: Kind, viewpoint: np.ndarray | None, search: bool) -> Sides:
    """`scan` is an even share of the whole scan's samples, with its pieces numbered 0, 1, …

    Without the `search` for a sheet's scanner, only which pieces are solid is settled for good.
    """
    few = excerpt(scan, 4000, NEAR, np.arange(len(scan.pieces)))[0]
    sensed, given = (piece_means(scan, mask) > 0 for mask in (scan.sensed, scan.vouched))
    if surface == "closed" and (sensed.any() or viewpoint is not None):
        surface = "auto"  # what a sensor saw faces it, and closing gives that a back
    floor = find_floor(scan)
    weak = (cues := upright_odds(scan, floor)).sum(axis=0)
    shells = _find_shells(scan, few, sensed | given, weak, surface)

    stations = np.empty((0, 3)) if viewpoint is None else viewpoint[None]
    if viewpoint is None and surface != "closed" and not sensed.any() and (search or shells.whole):
        stations = _find_stations(scan, shells, floor)
    hints = facing(scan, stations)
    # The normals of many objects were turned inward by mistake, so there they count for little.
    trusted = viewpoint is None and (surface == "open" or not shells.whole)
    firm = np.array(
        [
            _SENSED * sensed,
            _STATION * np.sign(piece_means(scan, hints)),
            (_GIVEN if trusted else _GIVEN_ON_SOLID) * given,
        ]
    )
    odds = firm.sum(axis=0)
    odds += _room_odds(scan, few, shells, odds) * (surface != "closed")
    solid, enclosed = _find_solids(scan, few, shells, odds * (surface != "closed"))

    if search and not (enclosed or len(stations) or (sensed | given).any()):
        hints = seen_from_afar(scan, floor, weak)
        weak += _SIGHT * piece_means(scan, hints)
    signs = solve_pieces(scan, np.where(solid, shells.outward, odds), weak)
    signs *= _nesting_signs(scan, few, signs * solid) * (solid | ~(enclosed & _is_flake(scan)))
    hints *= np.where(solid | (given & (viewpoint is None)), 0, signs)[scan.pieces]
    # A side that the user has asked for is not in doubt.
    odds = np.vstack([firm, cues * ~firm.any(axis=0)]) * signs * ~solid * (viewpoint is None)
    turned = turned_pieces(scan, signs)
    solid = solid & (surface == "auto") | (surface == "closed" and encloses(turned))
    return Sides(signs, solid, hints, _contested(turned, odds))


def _contested(scan: Table, odds: np.ndarray) -> float:
    """The share of the area that faces away from its sensors, or whose (sources, pieces) `odds`
    speak clearly against its side, and half as strongly as for it."""
    against = -odds.clip(max=0).sum(axis=0)
    contested = (against > _SHELL) & (2 * against >= odds.clip(0).sum(axis=0))
    away = (
        False if scan.towards is None else scan.sensed & (dots(scan.normals, scan.towards) < -CLEAR)
    )
    return float(np.average(contested[scan.pieces] | away, weights=scan.areas))


def _find_shells(
    scan: Table, few: Table, sided: np.ndarray, weak: np.ndarray, surface: Kind
) -> _Shells:
    outward = outward_signs(scan)
    signs = solve_pieces(scan, _SHELL * outward + _GIVEN_ON_SOLID * sided, weak)
    turned = turned_pieces(scan, signs)
    whole = surface == "closed" or bool(outward.all()) or encloses(turned)
    if whole and enclosed_volume(turned) < 0:
        signs = np.where(outward, signs, -signs)
    if whole and not outward.all():
        # A further piece of the solid is inside out if the winding number on it is negative.
        windings = piece_means(few, windings_at(turned_pieces(scan, signs), few.points))
        signs = np.where((outward == 0) & (windings < -_INSIDE_OUT), -signs, signs)
    return _Shells(signs, outward != 0, whole)


def _find_stations(scan: Table, shells: _Shells, floor: Floor) -> np.ndarray:
    """The places of the stations, if any are found: in front of a sheet, and within a room."""
    fronts, shares = shells.outward, piece_shares(scan)
    guesses = [(fronts, True)]
    if shells.whole:
        furniture = shells.alone & (np.arange(len(shares)) != shares.argmax())
        guesses = [(np.where(furniture, fronts, -fronts), True)]
    # A station's mirror image under the ground leaves the same density, so land keeps its side.
    elif not is_land(scan, floor):
        guesses = [*guesses, (-fronts, True)] if shares.max() > _MOST else []
        guesses.append((fronts, False))
    for signs, sided in guesses:
        if len(stations := find_stations(turned_pieces(scan, signs), sided)):
            break
    return stations


def _room_odds(scan: Table, few: Table, shells: _Shells, odds: np.ndarray) -> np.ndarray:
    """Odds that turn a shell of walls and floors inward, if it has furniture or inward normals.

    Furniture is flat surface with the inside of the shell on both its sides, which no solid has.
    """
    found, main = np.zeros(len(odds)), piece_shares(scan).argmax()
    if shells.whole and is_boxy(scan):
        steps = np.multiply.outer([-1, 0, 1], np.sqrt(np.median(scan.areas)) * few.normals)
        places = (few.points + steps).reshape(-1, 3)
        windings = windings_at(turned_pieces(scan, shells.outward), places).reshape(3, -1)
        # Uneven samples understate their areas, so the inside is known as twice the shell's value.
        shell = np.median(windings[1])
        inside = np.abs(windings.mean(axis=0) - 2.2 * shell) < shell / 2
        within = inside & (few.trust > 0.9 * np.median(few.trust))
        furnished = np.average(within, weights=few.areas) > _FURNISHED
        found[main] = (
            -_ROOM * shells.outward[main] * (furnished or odds[main] * shells.outward[main] < 0)
        )
    return found


def _find_solids(
    scan: Table, few: Table, shells: _Shells, odds: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A mask of the shells that the `odds` leave facing out, and whether the scan is a solid."""
    outward, main = odds * shells.outward + _SHELL > 0, piece_shares(scan).argmax()
    solid, enclosed = shells.alone & outward, shells.whole and bool(outward[main])
    if enclosed:
        # A piece of a solid's skin has half of its surroundings inside, and a loose sheet has not.
        windings = windings_at(turned_pieces(scan, shells.outward), few.points)
        solid |= np.abs(piece_means(few, windings.clip(0, 1)) - 0.5) < 0.25
        solid[main] = True
    return solid, enclosed


def _is_flake(scan: Table) -> np.ndarray:
    """A mask of the pieces that are small enough to be debris, if they are off a solid's skin."""
    masses = np.bincount(scan.pieces, scan.masses) / scan.masses.sum()
    return np.minimum(piece_shares(scan), masses) < _FLAKE


def _nesting_signs(scan: Table, few: Table, outward: np.ndarray) -> np.ndarray:
    """-1 for the solids that lie within an odd number of others, and so are cavities."""
    if np.count_nonzero(outward) < 2:
        return np.ones(len(outward))
    depths = piece_means(few, windings_at(turned_pieces(scan, outward), few.points))
    return np.where(outward * (depths.clip(0).astype(int) % 2), -1, 1)
