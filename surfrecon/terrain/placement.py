"""The coordinate system that a terrain is made in, and what its lengths are on the ground."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import shapely

from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.crs import (
    describes,
    geographic_place,
    ground_scale,
    name_of,
    parsed,
    parts_of,
    units_of,
)
from surfrecon.formats.local_frame import local_frame, middle
from surfrecon.formats.reproject import Conversion, conversion
from surfrecon.mesh.mesh import Mesh

_PIECES = 256  # of an outline, since a straight line in one system is a curve in another


class Placement(NamedTuple):
    """A terrain needs a plan in lengths, so degrees and Earth-centred axes are projected first."""

    stored: str | None = None  # the first scan's system
    crs: str | None = None  # the terrain's
    projection: Conversion = Conversion()  # from the one to the other

    @property
    def height_scale(self) -> float:
        """What turns a z into a height in the plan's unit. Negative for depths."""
        return units.up * units.height_scale if (units := units_of(self.crs)) else 1.0

    def area_scale(self, area: shapely.Geometry) -> float:
        """The area on the ground of a unit square of the plan. Exactly 1 in a survey grid."""
        return float(np.linalg.det(ground_scale(self.crs, np.array(area.centroid.coords[0]))))

    def steepness(self, area: shapely.Geometry) -> float:
        """The length in the plan that is as long on the ground as one unit of z."""
        return float(abs(self.height_scale) / self.area_scale(area) ** 0.5)

    def as_stored(self, tin: Mesh) -> Mesh:
        """A TIN in the first scan's coordinates, facing the sky."""
        vertices, facts = tin.vertices, tin._history
        if self.projection.moves:
            vertices = conversion(self.crs, self.stored, middle(vertices))(vertices)
            facts = facts | {"crs": self.stored, "projected_from": None}
        frame = local_frame(self.stored, vertices)
        faces = tin.faces if frame.determinant > 0 else tin.faces[:, ::-1]
        return Mesh(vertices, faces, report=facts | frame.record())

    def facts(self, area: shapely.Geometry) -> dict[str, Any]:
        """What the report says of the system."""
        units = units_of(self.crs)
        return {
            "unit": units and units.plan,
            "height_unit": units and units.height,
            "crs": self.crs,
            "projected_from": self.stored if self.projection.moves else None,
            "ground_scale": self.area_scale(area) ** 0.5,
        }


def placement_of(crs: str | None, place: np.ndarray) -> Placement:
    """The placement of scans in `crs` around a `place`."""
    units = units_of(crs)
    if units is None or not (units.is_geographic or units.is_geocentric):
        return Placement(crs, crs)
    if not describes(crs, place):
        return Placement()
    longitude, latitude = geographic_place(crs, place)
    if not abs(latitude) <= 90:
        raise InputError(f"its CRS is {name_of(crs)}, but its y, {place[1]:.9g}, is no latitude")
    zone = _utm_zone(crs, longitude, latitude)
    return Placement(crs, zone, conversion(crs, zone, place))


def certain(source: str | None, target: str | None, place: np.ndarray, names: str) -> Conversion:
    """The conversion between the systems of two scans. Refuses one that may be off."""
    if parsed(source) is None or parsed(target) is None:
        return Conversion()
    way = conversion(source, target, place)
    if way.doubt:
        raise InputError(
            f"{names} are in different coordinate systems, {name_of(source)} and "
            f"{name_of(target)}: {way.doubt}; bring them into one first"
        )
    return way


def moved_area(area: shapely.Geometry, source: str | None, target: str | None) -> shapely.Geometry:
    """An area of the plan in another system. It is taken as it is if either is unknown."""
    if (units := units_of(target)) is None or units_of(source) is None:
        return area
    start, end = (parts_of(crs)[0].to_wkt() for crs in (source, target))
    way = conversion(start, end, np.append(area.centroid.coords[0], 0))
    if way.doubt:
        message = f"the boundary is in {name_of(source)}, and the scan in {name_of(target)}"
        warnings.warn(f"{message}: {way.doubt}; check that they agree", InputWarning, stacklevel=2)
    if way.transformer is None:
        return area
    fine = area.segmentize(area.length / _PIECES)
    moved = shapely.transform(fine, lambda plan: way(np.pad(plan, ((0, 0), (0, 1))))[:, :2])
    if not np.isfinite(moved.bounds).all():
        return area
    # What stays straight to a millimetre needs no more corners than it had.
    return shapely.make_valid(moved.simplify(1e-3 / units.plan_metres))


def _utm_zone(crs: str | None, longitude: float, latitude: float) -> str:
    """The UTM zone of a place, on the datums of `crs`."""
    from pyproj.crs import CompoundCRS, GeographicCRS, ProjectedCRS
    from pyproj.crs.coordinate_operation import UTMConversion

    plan, vertical = parts_of(crs)
    utm = UTMConversion(str(int((longitude + 180) % 360 // 6) + 1), "S" if latitude < 0 else "N")
    base = GeographicCRS(plan.geodetic_crs.name, plan.geodetic_crs.datum)
    zone: Any = ProjectedCRS(utm, f"{base.name} / {utm.name}", geodetic_crs=base)
    if code := zone.to_epsg():
        zone = parsed(f"EPSG:{code}")
    if vertical is not None:
        zone = CompoundCRS(f"{zone.name} + {vertical.name}", [zone, vertical])
    return str(zone.to_wkt())
