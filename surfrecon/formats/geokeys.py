"""The coordinate system that the GeoTIFF keys of a LAS file spell out (OGC 19-008r4)."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from surfrecon.formats.crs import parsed, units_of

Keys = Mapping[int, float]

_MODEL, _GEOGRAPHIC, _DATUM, _PROJECTED, _VERTICAL = 1024, 2048, 2050, 3072, 4096
_PROJECTION, _METHOD, _PLAN_UNIT, _PLAN_UNIT_SIZE, _HEIGHT_UNIT = 3074, 3075, 3076, 3077, 4099
_USER_DEFINED = 32767  # codes from here on are not EPSG's
# PROJ's names for the methods that survey grids use, and the keys that can hold each parameter.
_METHODS = {1: "tmerc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 16: "sterea", 18: "cass"}
_PARAMETERS = {
    "lat_0": (3085, 3081, 3089),
    "lon_0": (3084, 3080, 3088),
    "lat_1": (3078, 3081),
    "lat_2": (3079,),
    "k_0": (3092, 3093),
    "x_0": (3086, 3082, 3090),
    "y_0": (3087, 3083, 3091),
}
_UNPLACED = 'LOCAL_CS["unknown",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
_ANY_HEIGHT = 'VERTCRS["unknown",VDATUM["unknown"],CS[vertical,1],AXIS["H",up],UNIT["m",1]]'


def keyed_crs(keys: Keys) -> str | None:
    """The system as "EPSG:code" where that says it all, else as WKT. None if the keys say nothing.

    Where they do not tie the points to the Earth, it is a local system that keeps their units.
    """
    if not keys:
        return None
    # Under a projection, or in geocentric coordinates, the geographic code is only the datum.
    model = keys.get(_MODEL, 1 if keys.keys() & {_PROJECTED, _PROJECTION, _METHOD} else 2)
    if model == 3 and _PROJECTED not in keys:
        return _geocentric(keys)
    code = _code(keys, _GEOGRAPHIC if model == 2 and _PROJECTED not in keys else _PROJECTED)
    height = _code(keys, _VERTICAL)
    named = f"EPSG:{code}" + f"+{height}" * bool(height) if code else None
    if named and (parsed(named) or not _plan_unit(keys)):
        return in_units(named, _plan_unit(keys), height_unit(keys))
    if (plan := _user_defined(keys)) is None:
        return None
    if height and (vertical := parsed(f"EPSG:{height}")) and vertical.is_vertical:
        from pyproj.crs import CompoundCRS

        plan = CompoundCRS(f"{plan.name} + {vertical.name}", [plan, vertical])
    return in_units(plan.to_wkt(), _plan_unit(keys), height_unit(keys))


def height_unit(keys: Keys) -> tuple[str, float] | None:
    """The name and the length in metres of the unit of heights, if a key gives it."""
    return _linear_units().get(int(keys[_HEIGHT_UNIT])) if _HEIGHT_UNIT in keys else None


def in_units(crs: str, plan: tuple[str, float] | None, height: tuple[str, float] | None) -> str:
    """Return `crs` with these units on its axes, as WKT if they are new.

    A key for the unit outweighs the system's code: NAVD88, which is in metres, is often named
    for heights in feet.
    """
    if not (plan or height) or (units := units_of(crs)) is None:
        return crs
    from pyproj import CRS
    from pyproj.crs import CompoundCRS

    system = parsed(crs)
    parts = [part.to_json_dict() for part in system.sub_crs_list or [system]]
    changes = []
    if plan and not units.is_geographic and not np.isclose(plan[1], units.plan_metres, rtol=1e-9):
        changes.append((parts[0], plan))
    if height and (changes or not np.isclose(height[1], units.height_metres, rtol=1e-9)):
        if len(system.axis_info) == 2:
            parts.append(CRS(_ANY_HEIGHT).to_json_dict())
        changes += [(part, height) for part in parts[1:]]
    for part, (name, metres) in changes:
        part.pop("id", None)
        part["coordinate_system"].pop("id", None)
        for axis in part["coordinate_system"]["axis"]:
            axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    if not changes:
        return crs
    name = " + ".join(part.get("source_crs", part)["name"] for part in parts)
    return str((CompoundCRS(name, parts) if len(parts) > 1 else CRS(parts[0])).to_wkt())


def _user_defined(keys: Keys) -> Any:
    """The pyproj system of a plan that has no code, in metres. None if not even a unit is known."""
    import pyproj
    from pyproj.crs import CoordinateOperation, ProjectedCRS

    unit, base = _plan_unit(keys), _geographic(keys)
    with suppress(pyproj.exceptions.CRSError):
        if base and keys.get(_MODEL) == 2:
            return base
        if base and (code := _code(keys, _PROJECTION)):
            projection = CoordinateOperation.from_epsg(code)
            return ProjectedCRS(projection, f"{base.name} / {projection.name}", geodetic_crs=base)
        if base and unit and (method := _METHODS.get(int(keys.get(_METHOD, 0)))):
            words = [f"+proj={method}"]
            for name, holders in _PARAMETERS.items():
                if (value := next((keys[k] for k in holders if k in keys), None)) is not None:
                    words.append(f"+{name}={value * (unit[1] if name in ('x_0', 'y_0') else 1)}")
            spelled: Any = pyproj.CRS(" ".join(words)).coordinate_operation
            return ProjectedCRS(spelled, f"{base.name} / {spelled.method_name}", geodetic_crs=base)
    return parsed(_UNPLACED) if unit else None


def _geographic(keys: Keys) -> Any:
    """The pyproj system of longitude and latitude that the keys name, or None."""
    import pyproj

    with suppress(pyproj.exceptions.CRSError):
        if code := _code(keys, _GEOGRAPHIC):
            return pyproj.CRS.from_epsg(code).geodetic_crs
        if code := _code(keys, _DATUM):
            datum = pyproj.crs.Datum.from_epsg(code)
            return pyproj.crs.GeographicCRS(datum.name, datum)
    return None


def _geocentric(keys: Keys) -> str | None:
    from pyproj import CRS

    if (base := _geographic(keys)) is None:
        return None
    datum = {key: value for key, value in base.to_json_dict().items() if key.startswith("datum")}
    axes = CRS(4978).to_json_dict()["coordinate_system"]
    system = {"type": "GeodeticCRS", "name": base.name, "coordinate_system": axes} | datum
    return str(CRS(system).to_wkt())


def _plan_unit(keys: Keys) -> tuple[str, float] | None:
    if keys.get(_PLAN_UNIT) == _USER_DEFINED and 0 < keys.get(_PLAN_UNIT_SIZE, 0) < np.inf:
        return f"{keys[_PLAN_UNIT_SIZE]:g} m", keys[_PLAN_UNIT_SIZE]
    return _linear_units().get(int(keys[_PLAN_UNIT])) if _PLAN_UNIT in keys else None


def _code(keys: Keys, key: int) -> int | None:
    return int(keys[key]) if 0 < keys.get(key, 0) < _USER_DEFINED else None


@cache
def _linear_units() -> dict[int, tuple[str, float]]:
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return {int(unit.code): (unit.name, unit.conv_factor) for unit in units}
