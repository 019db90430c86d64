"""What a coordinate reference system means, according to pyproj: units, up, and scale."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# Survey grids keep their scale within this of 1, and surveyors work in them as they are.
_GRID_SCALE = 0.002
_CODES = ("EPSG:", "ESRI:", "OGC:", "URN:OGC:", "HTTP://WWW.OPENGIS.NET/DEF/CRS/", "+PROJ=")
_BEYOND_USE = 15.0  # degrees: countries stretch one zone of a grid over several, but no further


class Units(NamedTuple):
    """The units of the plan (x and y) and of the heights (z)."""

    is_geographic: bool
    """Whether x and y are angles."""
    plan: str
    """The unit's name, such as "metre", "US survey foot" or "degree"."""
    height: str
    """The plan's unit, where the system has no vertical axis. Over angles, that is the metre."""
    plan_metres: float
    """The length of one unit. NaN for an angle."""
    height_metres: float
    up: int
    """-1 if z is a depth, else 1."""
    is_geocentric: bool
    """Whether the axes start at the Earth's centre, so that none of them is up."""

    @property
    def height_scale(self) -> float:
        """What turns a height into the plan's unit, or into metres where the plan is in angles."""
        return self.height_metres / (1.0 if self.is_geographic else self.plan_metres)

    @property
    def stretches_heights(self) -> bool:
        """The foot and the US survey foot differ by two parts in a million: that does not count."""
        return abs(self.height_scale - 1) > 1e-3


@lru_cache(maxsize=16)
def units_of(crs: str | None) -> Units | None:
    """Return the units of WKT or "EPSG:code", or None if there is no system that pyproj knows."""
    system = parsed(crs)
    if system is None or len(axes := system.axis_info) < 2:
        return None
    angles = bool(system.is_geographic)
    plan = axes[0].unit_name, np.nan if angles else axes[0].unit_conversion_factor
    height, up = ("metre", 1.0) if angles else plan, 1
    if len(axes) > 2:
        height = axes[2].unit_name, axes[2].unit_conversion_factor
        up = -1 if axes[2].direction == "down" else 1
    if not (height[1] > 0 and (angles or plan[1] > 0)):
        return None
    return Units(angles, plan[0], height[0], plan[1], height[1], up, bool(system.is_geocentric))


def describes(crs: str | None, place: np.ndarray) -> bool:
    """Whether points at `place` can be in `crs`.

    Projected points are often left under the name of their datum, in degrees or Earth-centred.
    """
    if (units := units_of(crs)) is None:
        return False
    if units.is_geocentric:
        radius = parts_of(crs)[0].ellipsoid.semi_major_metre
        return bool(abs(np.linalg.norm(place) * units.plan_metres / radius - 1) < 0.02)
    return not units.is_geographic or bool((np.abs(place[:2]) <= 400).all())


def geographic_place(crs: str | None, places: np.ndarray) -> np.ndarray:
    """The longitudes and latitudes of (..., 3) places, in degrees on the system's own datum."""
    return np.array(_to_degrees(crs).transform(*np.transpose(places))[:2])


def to_wgs84(crs: str | None, place: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """What takes (n, 3) points near `place` to longitude, latitude and height, as GeoJSON has them.

    Heights stay as they are, unless the axes are Earth-centred. None if the points are tied to no
    place on the Earth.
    """
    if (units := units_of(crs)) is None or not describes(crs, place) or _to_degrees(crs) is None:
        return None
    import pyproj

    plan, target = parts_of(crs)[0], "EPSG:4979" if units.is_geocentric else "EPSG:4326"
    try:
        way = pyproj.Transformer.from_crs(plan, target, always_xy=True)
    except pyproj.exceptions.ProjError:  # a system of another planet
        return None
    if not np.isfinite(way.transform(place[0], place[1], place[2])).all():
        return None

    def moved(points: np.ndarray) -> np.ndarray:
        x, y, z = way.transform(points[:, 0], points[:, 1], points[:, 2])
        return np.column_stack([x, y, z if units.is_geocentric else points[:, 2]])

    return moved


def ground_scale(crs: str | None, place: np.ndarray) -> np.ndarray:
    """The symmetric (2, 2) matrix that turns a step in the plan at `place` into one on the ground.

    The result is in the plan's unit, or in metres for angles. It is exactly the identity in a
    survey grid, and where the system is tied to no place on the Earth.
    """
    units = units_of(crs)
    if units is None or units.is_geocentric or _to_degrees(crs) is None:
        return np.eye(2)
    plan, step = parts_of(crs)[0], 1e-4 if units.is_geographic else 10.0
    steps = step * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    longitudes, latitudes = geographic_place(crs, np.append(place[:2], 0) + steps)
    azimuths, _, lengths = plan.get_geod().inv(
        longitudes[[0, 0]], latitudes[[0, 0]], longitudes[1:], latitudes[1:]
    )
    if not (lengths > 0).all():  # or NaN: the place is off the map
        return np.eye(2)
    lengths /= step * (1.0 if units.is_geographic else units.plan_metres)
    skew = np.cos(np.radians(azimuths[0] - azimuths[1]))
    if not units.is_geographic:
        is_grid = max(*np.abs(lengths - 1), abs(skew)) <= _GRID_SCALE
        if is_grid or not _is_in_use(plan, longitudes[0], latitudes[0]):
            return np.eye(2)
    if abs(skew) <= _GRID_SCALE:
        return np.diag(lengths)
    squares, axes = np.linalg.eigh(np.outer(lengths, lengths) * [[1, skew], [skew, 1]])
    return np.array(axes * np.sqrt(squares) @ axes.T)


def _is_in_use(plan: Any, longitude: float, latitude: float) -> bool:
    """Whether a place is near the area that a projection is for.

    If it is not, the points were shifted after they were projected, and their place says nothing.
    """
    if (area := plan.area_of_use) is None:
        return True
    width = (area.east - area.west) % 360 or 360
    across = (longitude - area.west + _BEYOND_USE) % 360 <= width + 2 * _BEYOND_USE
    return bool(across and area.south - _BEYOND_USE <= latitude <= area.north + _BEYOND_USE)


@lru_cache(maxsize=16)
def _to_degrees(crs: str | None) -> Any:
    import pyproj

    plan = parts_of(crs)[0]
    if plan.geodetic_crs is None:
        return None
    try:
        degrees = pyproj.crs.GeographicCRS(datum=plan.geodetic_crs.datum)
        return pyproj.Transformer.from_crs(plan, degrees, always_xy=True)
    except pyproj.exceptions.ProjError:  # a projection that PROJ cannot invert
        return None


@lru_cache(maxsize=16)
def parts_of(crs: str | None) -> tuple[Any, Any]:
    """The pyproj systems of the plan, and of the heights if they have one of their own."""
    system = parsed(crs)
    plan, *others = system.sub_crs_list or [system]
    vertical = next((part.source_crs if part.is_bound else part for part in others), None)
    return (plan if plan.is_geocentric else plan.to_2d()), vertical


def wkt1(system: Any, dialect: str) -> str | None:
    """A pyproj system in the old WKT of "GDAL" or "ESRI", or None if that has no words for it."""
    import pyproj

    try:
        text: str | None = system.to_wkt(f"WKT1_{dialect}")
    except pyproj.exceptions.CRSError:
        return None
    return text


def name_of(crs: str | None) -> str:
    """A system's name in quotes, for a message."""
    system = parsed(crs)
    return repr(system.name if system else str(crs)[:40])


def distortion(crs: str | None, points: np.ndarray) -> str | None:
    """Describe how the units of `crs` distort the shape of `points`, if they do."""
    if (units := units_of(crs)) is None:
        return None
    if units.is_geographic:
        if not len(points) or not describes(crs, points[0]):
            return None
        fault = f"its x and y are {units.plan.lower()}s, which distorts every shape"
    elif units.stretches_heights:
        fault = (
            f"its x and y are in the unit {units.plan!r} and its z in {units.height!r}, so heights "
            f"are stretched by {1 / units.height_scale:.3g}"
        )
    else:
        return None
    return f"{fault}; a fit allows for that, as long as the cloud keeps its CRS"


@lru_cache(maxsize=16)
def parsed(crs: str | None) -> Any:
    """Return the pyproj CRS of WKT or "EPSG:code", or None."""
    if not crs:
        return None
    import pyproj

    # A file may hold any text here, and a search by name would find something for most of it.
    if not (crs.upper().startswith(_CODES) or pyproj.crs.is_wkt(crs)):
        return None
    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        # Vertical codes of GeoTIFF 1.0, such as 5103, name no EPSG system. The plan still counts.
        plan, _, height = crs.rpartition("+")
        return parsed(plan) if height.isdecimal() else None
