"""A TIN as a LandXML 1.2 surface, for CAD."""

import warnings
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from surfrecon.errors import InputWarning
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.crs import name_of, parsed, parts_of, units_of, wkt1
from surfrecon.formats.write_text import position_format, printable, text_rows

_METRIC = (
    '<Metric areaUnit="squareMeter" linearUnit="meter" volumeUnit="cubicMeter" '
    'temperatureUnit="celsius" pressureUnit="milliBars"/>'
)
_IMPERIAL = (
    '<Imperial areaUnit="squareFoot" linearUnit="{}" volumeUnit="cubicYard" '
    'temperatureUnit="fahrenheit" pressureUnit="inchHG"/>'
)
_UNITS = {
    1.0: _METRIC,
    0.3048: _IMPERIAL.format("foot"),
    round(1200 / 3937, 9): _IMPERIAL.format("USSurveyFoot"),
}
# The schema requires a date. A fixed one keeps the bytes the same from run to run.
_OPENING = """<?xml version="1.0" encoding="UTF-8"?>
<LandXML xmlns="http://www.landxml.org/schema/LandXML-1.2" version="1.2" \
date="2000-01-01" time="00:00:00">
<Units>{units}</Units>
{system}<Application name="surfrecon"/>
<Surfaces><Surface name={name}><Definition surfType="TIN">
<Pnts>
"""


def write_landxml(path: PathLike, vertices: np.ndarray, faces: np.ndarray, crs: str | None) -> None:
    """Write points as northing, easting and height upward, all in the unit of the plan."""
    units, system = units_of(crs), parsed(crs)
    element = _UNITS.get(round(units.plan_metres, 9)) if units else None
    if element is None:
        cause = "the scan gives none that it knows"
        if crs and not system:
            cause = f"the scan's CRS, {name_of(crs)}, cannot be read"
        message = f"LandXML must name a unit, and {cause}; it says metres"
        warnings.warn(message, InputWarning, stacklevel=2)
    named, height_scale = "", units.up * units.height_scale if units else 1
    if system:
        plan = parts_of(crs)[0]
        code = f' epsgCode="{epsg}"' if (epsg := plan.to_epsg()) else ""
        # The heights' own system is true of the file only if they are written as they were.
        whole = system.is_compound and height_scale == 1 and wkt1(system, "GDAL")
        text = whole or wkt1(plan, "GDAL") or plan.to_wkt()
        if len(system.axis_info) > 2 and not whole:
            datum = (parts_of(crs)[1] or system).datum
            heights = f"Heights above {datum.name if system.is_compound else 'the ellipsoid'}"
            code += f" desc={quoteattr(printable(heights))}"
        named = f"<CoordinateSystem{code} ogcWktCode={quoteattr(printable(text))}/>\n"
    points = vertices[:, [1, 0, 2]] * [1, 1, height_scale]
    name, numbers = quoteattr(printable(Path(path).stem)), np.arange(1, len(points) + 1)
    with replacing(path) as file:
        file.write(_OPENING.format(units=element or _METRIC, system=named, name=name).encode())
        file.writelines(text_rows(f'<P id="%d">{position_format(points)}</P>', [numbers, points]))
        file.write(b"</Pnts>\n<Faces>\n")
        file.writelines(text_rows("<F>%d %d %d</F>", [faces + 1]))
        file.write(b"</Faces>\n</Definition></Surface></Surfaces>\n</LandXML>\n")
