"""How well h predicts points that it has not seen, and whether the points are a terrain at all."""

import warnings
from typing import Any

import numpy as np

from surfrecon.errors import InputError, InputWarning
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.outline import extent
from surfrecon.terrain.scans import in_degrees
from surfrecon.terrain.search import Ground

_STEEP = 2.0  # in spacings: a point that misses by more is on no slope that the others show
_STACKED_SHARE = 0.02  # walls and cliffs in real ground points stay under it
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
        raise in_degrees(f"x and y, {extent(ground.hull)}, span far less than z: they seem to be")


def assess(model: Kriging, height_scale: float, classified: bool) -> dict[str, Any]:
    """The noise and the leave-one-out error at the ground's sample. Warns of what is no terrain."""
    ground = model.ground
    places, (heights, spreads) = ground.sample[:, :2], ground.sample[:, 2:].T
    others = model.left_out(places)
    errors = np.abs(heights - others.heights)

    # Dense, noisy points also miss by several spacings. But they all miss alike, and by little.
    misses = np.maximum(errors, spreads) * height_scale
    noise_bound = min(15 * np.quantile(misses, 0.25), 0.01 * np.sqrt(ground.hull.area))
    stacked = np.mean(misses > np.maximum(_STEEP * ground.spacings(places), noise_bound))
    if stacked > _STACKED_SHARE:
        plants = "If that is vegetation, the result is not bare earth: classify the ground first. "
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
    summary = {"mean": errors.mean(), "median": np.median(errors), "rms": np.mean(errors**2) ** 0.5}
    return {
        "noise": float(np.median(others.noises)),
        "leave_one_out": {name: float(value) for name, value in summary.items()},
    }


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
