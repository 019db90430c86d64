"""What a coordinate reference system says about the units of the axes, according to pyproj."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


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

    @property
    def height_scale(self) -> float:
        """What turns a height into the plan's unit. 1 where the plan is in angles."""
        return 1.0 if self.is_geographic else self.height_metres / self.plan_metres


@lru_cache(maxsize=16)
def units_of(crs: str | None) -> Units | None:
    """Return the units of WKT or "EPSG:code", or None if there is no system that pyproj knows."""
    system = parsed(crs)
    if system is None or len(axes := system.axis_info) < 2:
        return None
    angles = bool(system.is_geographic)
    plan = axes[0].unit_name, np.nan if angles else axes[0].unit_conversion_factor
    height = ("metre", 1.0) if angles else plan
    if len(axes) > 2:
        height = axes[2].unit_name, axes[2].unit_conversion_factor
    if not (height[1] > 0 and (angles or plan[1] > 0)):
        return None
    return Units(angles, plan[0], height[0], plan[1], height[1])


def distortion(crs: str | None, points: np.ndarray) -> str | None:
    """Describe how the units of `crs` distort the shape of `points`, if they do."""
    if (units := units_of(crs)) is None:
        return None
    if units.is_geographic:
        # Projected points are often left under the name of their datum.
        if (abs(points[:, :2]) > 400).any():
            return None
        return (
            f"its x and y are {units.plan.lower()}s, which distorts every shape; "
            "project it first (to UTM, say)"
        )
    # The foot and the US survey foot differ by two parts in a million, which distorts nothing.
    if abs(units.height_scale - 1) < 1e-3:
        return None
    return (
        f"its x and y are in the unit {units.plan!r} and its z in {units.height!r}, so heights are "
        f"stretched by {1 / units.height_scale:.3g}; the coordinates are left as they are, so "
        "convert z first for true shapes"
    )


def in_units(crs: str, plan_code: int | None, height_code: int | None) -> str:
    """Return `crs` with the EPSG units that GeoTIFF keys give its axes, as WKT if they are new.

    A key for the unit outweighs the system's code: NAVD88, which is in metres, is often named
    for heights in feet.
    """
    if not (plan_code or height_code) or (units := units_of(crs)) is None:
        return crs
    from pyproj import CRS
    from pyproj.crs import CompoundCRS
    from pyproj.database import get_units_map

    known = {unit.code: unit for unit in get_units_map("EPSG", "linear").values()}
    plan = None if units.is_geographic else known.get(str(plan_code))
    height = known.get(str(height_code))
    system = parsed(crs)
    parts = [part.to_json_dict() for part in system.sub_crs_list or [system]]
    changes = []
    if plan and not np.isclose(plan.conv_factor, units.plan_metres, rtol=1e-9):
        changes.append((parts[0], plan))
    if height and (changes or not np.isclose(height.conv_factor, units.height_metres, rtol=1e-9)):
        if len(system.axis_info) == 2:
            unknown = 'VERTCRS["unknown",VDATUM["unknown"],CS[vertical,1],AXIS["H",up],UNIT["m",1]]'
            parts.append(CRS(unknown).to_json_dict())
        changes += [(part, height) for part in parts[1:]]
    for part, unit in changes:
        part.pop("id", None)
        part["coordinate_system"].pop("id", None)
        for axis in part["coordinate_system"]["axis"]:
            factor = unit.conv_factor
            axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": factor}
    if not changes:
        return crs
    name = " + ".join(part["name"] for part in parts)
    return str((CompoundCRS(name, parts) if len(parts) > 1 else CRS(parts[0])).to_wkt())


def parsed(crs: str | None) -> Any:
    """Return the pyproj CRS of WKT or "EPSG:code", or None."""
    if not crs:
        return None
    import pyproj

    # A file may hold any text here, and a search by name would find something for most of it.
    if not (crs.upper().startswith(("EPSG:", "+PROJ=")) or pyproj.crs.is_wkt(crs)):
        return None
    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        # Vertical codes of GeoTIFF 1.0, such as 5103, name no EPSG system. The plan still counts.
        plan, _, height = crs.rpartition("+")
        return parsed(plan) if height.isdecimal() else None
