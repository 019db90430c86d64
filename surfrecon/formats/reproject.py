"""From one coordinate reference system to another, through pyproj."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from surfrecon.formats.crs import Units, describes, parsed, parts_of, units_of

_SAME_PLACE = 1e-3  # metres: systems that move a point by less are two spellings of one
_ELLIPSOID = "the ellipsoid"
_NO_SHIFT = "the shift between their datums is not known"


class Conversion(NamedTuple):
    """Takes (n, 3) points from one system to another. With the defaults it changes nothing."""

    transformer: Any = None
    before: float = 1.0  # turns a stored z into the height that the transformer takes
    after: float = 1.0  # and the resulting height into the target's z
    keeps_heights: bool = True  # they are above one datum, whatever the plan's datum does
    doubt: str | None = None
    """Why the result may be off, if PROJ lacks what it needs."""

    @property
    def moves(self) -> bool:
        """Whether any point changes."""
        return self.transformer is not None or self.before * self.after != 1

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points[:, 0], points[:, 1], points[:, 2] * self.before
        if self.transformer is not None:
            x, y, height = self.transformer.transform(x, y, z)
            z = z if self.keeps_heights else height
        return np.column_stack([x, y, z * self.after])


def conversion(source: str | None, target: str | None, place: np.ndarray) -> Conversion:
    """The way from `source` to `target` for points near `place`, which is in the source.

    This is the one comparison of systems. One system is spelled in many ways, so what counts is
    whether a point moves. Points that have no system are taken to agree with any.
    """
    if not source or not target or source == target:
        return Conversion()
    start, end = units_of(source), units_of(target)
    if start is None or end is None:
        return Conversion(doubt="one of the two cannot be read")
    if not describes(source, place):
        return Conversion()
    way = _way(source, target, start, end)
    metres = 1e5 if end.is_geographic else end.plan_metres
    # Two projections can agree at one place, such as their origin, so a second is tried.
    probes = place + np.array([[0], [1e-3 if start.is_geographic else 100]])
    shifts = np.abs(way(probes) - probes) * [metres, metres, end.height_metres]
    if not np.isfinite(shifts).all():
        return Conversion(doubt="its points lie outside the area that the two have in common")
    if shifts.max() < _SAME_PLACE:
        # PROJ calls it a guess where a spelling leaves the datum's name out.
        return Conversion(doubt=None if way.doubt == _NO_SHIFT else way.doubt)
    return way


@lru_cache(maxsize=16)
def _way(source: str, target: str, start: Units, end: Units) -> Conversion:
    datums = _height_datum(source), _height_datum(target)
    doubt = None
    if None not in datums and datums[0] != datums[1]:
        if exact := _transformer(parsed(source), parsed(target), guess=False):
            return Conversion(exact, keeps_heights=False)
        doubt = "their heights are above {} and {}, and PROJ has no grid between those".format(
            *datums
        )
    # Heights are handed over in metres and upward, as a system that pyproj makes 3-D has them.
    before, after = (
        1.0 if units.is_geocentric else units.up * units.height_metres for units in (start, end)
    )
    keeps = datums != (_ELLIPSOID, _ELLIPSOID) and not (start.is_geocentric or end.is_geocentric)
    plans = [parts_of(crs)[0] for crs in (source, target)]
    transformer = None
    if not plans[0].equals(plans[1], ignore_axis_order=True):
        first, second = (plan.to_3d() for plan in plans)
        if (transformer := _transformer(first, second, guess=False)) is None:
            transformer = _transformer(first, second, guess=True)
            doubt = doubt or (_NO_SHIFT if transformer else "no way between the two is known")
    return Conversion(transformer, before, 1 / after, keeps, doubt)


def _transformer(source: Any, target: Any, guess: bool) -> Any:
    """None if PROJ knows no way. With `guess`, it may take two datums to be the same."""
    import pyproj

    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True, allow_ballpark=guess)
    except pyproj.exceptions.ProjError:
        return None


def _height_datum(crs: str) -> str | None:
    """What heights are measured from, or None if the system does not say."""
    vertical = parts_of(crs)[1]
    if vertical is None:
        return _ELLIPSOID if len(parsed(crs).axis_info) > 2 else None
    name = vertical.datum.name if vertical.datum else "unknown"
    return None if name.lower().startswith("unknown") else str(name)
