"""How well h predicts points that it has not seen, and whether the points are a terrain at all."""

import warnings
from typing import Any

import numpy as np

from surfrecon.errors import InputError, InputWarning
from surfrecon.terrain.given_contours import ALONG, are_lines, on_contours
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.outline import extent
from surfrecon.terrain.search import OCTANTS, Ground

STEEP = 2.0  # in spacings: a point that misses by more is on no slope that the others show
_STACKED_SHARE = 0.02  # walls and cliffs in real ground points stay under it
_LINED = 0.2  # of the points: at random, one in twelve has its neighbours in a line
_WITHHELD = 0.9  # of the distance to the next line, which must stay
_EMPTY = 400  # times the area that the points stand for


def require_plan(ground: Ground) -> None:
    """Refuse points that cover no area, or whose x and y are evidently degrees."""
    if not ground.hull.area > 1e-9 * ground.hull.length**2:
        raise InputError(
            "seen from above, the points lie on one line, so they have no terrain; z must be up. "
            "`surfrecon reconstruct` meshes a wall"
        )
    west, south, east, north = ground.hull.bounds
    tall = np.ptp(ground.sample[:, 2]) > 20 * max(east - west, north - south)
    if tall and max(-west, east) <= 360 and max(-south, north) <= 180:
        raise InputError(
            f"x and y, {extent(ground.hull)}, span far less than z: they seem to be in degrees, "
            "and the scan has no CRS that says so; project the points first (to UTM, say)"
        )


def assess(model: Kriging, classified: bool) -> tuple[dict[str, Any], float]:
    """The noise and the error at the ground's sample, and the median miss of a single point.

    Warns of what is no terrain.
    """
    ground = model.ground
    places, (heights, spreads) = ground.sample[:, :2], ground.sample[:, 2:].T
    others = model.left_out(places)
    errors = np.abs(heights - others.heights)
    single, misses = float(np.median(errors)), np.maximum(errors, spreads) * model.steepness
    bound = np.maximum(STEEP * ground.spacings(places), model.roughness * model.steepness)
    stacked = np.mean(misses > bound)
    if stacked > _STACKED_SHARE:
        plants = "If that is vegetation, the result is not bare earth: see `surfrecon ground`. "
        _warn(
            f"{stacked:.0%} of the points lie far above or below their neighbours, and a terrain "
            f"has one height for each place. {plants * (not classified)}"
            "For walls and overhangs, use `surfrecon reconstruct`"
        )
    if ground.hull.area > _EMPTY * ground.count * model.spacing**2:
        _warn(
            f"most of the points lie in a small part of their hull, {extent(ground.hull)}; if the "
            "others are strays, leave them out with --crop or --boundary"
        )
    # A point of a line is foretold by the next, however wrong the ground between the lines is.
    radii = _line_gaps(model, places, heights)
    if len(rows := np.flatnonzero(radii > 0)):
        errors[rows] = np.abs(heights[rows] - model.left_out(places[rows], radii[rows]).heights)
        errors = errors[~np.isnan(radii)]
    summary = {"mean": errors.mean(), "median": np.median(errors), "rms": np.mean(errors**2) ** 0.5}
    return {
        "noise": float(np.median(others.noises)),
        "leave_one_out": {name: float(value) for name, value in summary.items()},
        "on_lines": bool(len(rows)),
    }, single


def _line_gaps(model: Kriging, places: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """For points on a contour or a profile, about the distance to the next line. Else zero.

    It is NaN at the edge of the survey, where a line has no other beyond it to be told from.
    """
    ground = model.ground
    if ground.count <= ALONG:
        return np.zeros(len(places))
    near = ground.take(ground.search(places, 1, ALONG)[0])[0]
    lined = are_lines((near - places[:, None]) @ [1, 1j])
    if model.interval:
        lined |= on_contours(ground, places, heights)
    elif lined.mean() < _LINED:
        return np.zeros(len(places))
    # The line itself takes up two octants, or four where it bends or runs between two.
    distances = np.sort(ground.search(places, OCTANTS, 1)[1])
    gaps = np.where(np.isfinite(distances[:, -1]), _WITHHELD * distances[:, 4], np.nan)
    if np.isnan(gaps[lined]).all():  # two profiles, say: each is told from the other
        gaps = _WITHHELD * np.nan_to_num(distances[:, 4], posinf=0)
    return np.where(lined, gaps, 0)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
