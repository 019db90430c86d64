"""The area that the user asks for, from GeoJSON or shapely, in the terrain's system."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from surfrecon.errors import InputError
from surfrecon.formats.crs import describes, parsed, units_of
from surfrecon.formats.files import naming
from surfrecon.formats.text import decode, quote
from surfrecon.terrain.placement import Placement, moved_area

_LONGITUDE_LATITUDE = "EPSG:4326"
_MALFORMED = AttributeError, LookupError, TypeError, ValueError, RecursionError


class Boundary(NamedTuple):
    """Polygons, and the system that they say they are in."""

    area: shapely.Geometry
    crs: str | None

    def placed(self, placement: Placement, hull: shapely.Geometry) -> shapely.Geometry:
        """The area in the system of a terrain whose points have this `hull`.

        GeoJSON that names no system should be in longitude and latitude, but is as often in the
        scan's. It is taken to be in the one in which it meets the points.
        """
        if describes(self.crs, corner := np.array(self.area.bounds[:3])):
            return moved_area(self.area, self.crs, placement.crs)
        if self.area.intersects(hull) or not describes(_LONGITUDE_LATITUDE, corner):
            return self.area
        units = units_of(placement.stored)
        angles = placement.stored if units and units.is_geographic else _LONGITUDE_LATITUDE
        return moved_area(self.area, angles, placement.crs)


def read_boundary(boundary: Any) -> Boundary | None:
    """The boundary in a GeoJSON file or mapping, or in what has a `__geo_interface__`."""
    if boundary is None:
        return None
    if isinstance(boundary, str | os.PathLike):
        with naming(path := Path(boundary)):
            text = decode(path.read_bytes())
            try:
                return _boundary(json.loads(text), None)
            except InputError:
                raise
            except (*_MALFORMED, shapely.errors.ShapelyError) as error:
                raise InputError(f"it is not a GeoJSON polygon: {quote(str(error))}") from None
    try:
        # A frame of GeoPandas keeps its system beside its features.
        crs = getattr(boundary, "crs", None)
        return _boundary(getattr(boundary, "__geo_interface__", boundary), crs and crs.to_wkt())
    except InputError:
        raise
    except (*_MALFORMED, shapely.errors.ShapelyError):
        raise InputError(
            "boundary must be a GeoJSON file, a GeoJSON mapping or a shapely polygon"
        ) from None


def _boundary(content: Mapping[str, Any], crs: str | None) -> Boundary:
    parts = shapely.get_parts(shapely.force_2d(np.array(list(_geometries(content)), object)))
    polygons = parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]
    if not len(polygons):
        raise InputError("the boundary holds no polygon")
    for polygon in polygons[~shapely.is_valid(polygons)]:
        raise InputError(f"the boundary is no valid polygon: {shapely.is_valid_reason(polygon)}")
    return Boundary(shapely.union_all(polygons), crs or _named_crs(content))


def _geometries(content: Mapping[str, Any] | None) -> Iterator[shapely.Geometry]:
    """Those of any GeoJSON object. A feature that has no place has the geometry null."""
    if content is None:
        return
    match content["type"]:
        case "FeatureCollection":
            members = content["features"]
        case "GeometryCollection":
            members = content["geometries"]
        case "Feature":
            members = [content.get("geometry")]
        case _:
            members = []
            yield shapely.geometry.shape(content)
    for member in members:
        yield from _geometries(member)


def _named_crs(content: Mapping[str, Any]) -> str | None:
    """The member `crs` of GeoJSON before RFC 7946, which GIS programs still write."""
    if not (member := content.get("crs")):
        return None
    name = member
    if isinstance(member, Mapping):
        named = member["properties"]
        name = f"EPSG:{named['code']}" if "code" in named else named.get("name", named.get("href"))
    if parsed(str(name)) is None:
        raise InputError(f"the boundary's coordinate system, {quote(str(name))}, is not known")
    return str(name)
