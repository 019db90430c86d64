"""Polylines, such as contours and floor plans, as GeoJSON, DXF or SVG."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.crs import to_wgs84
from surfrecon.formats.write_file import check_format
from surfrecon.formats.write_text import text_rows
from surfrecon.spatial.boxes import longest_side

LINE_SUFFIXES = (".geojson", ".dxf", ".svg")
_PAGE = 1000  # the longer side of an SVG, in pixels


class Line(NamedTuple):
    """One polyline. If it is closed, its last point repeats its first."""

    points: np.ndarray  # (n, 3)
    properties: dict[str, Any]  # numbers by name. With an `elevation` the line is level
    layer: str  # capitals and underscores

    @property
    def closed(self) -> bool:
        return bool((self.points[0] == self.points[-1]).all())


def write_lines(
    path: PathLike, lines: Sequence[Line], crs: str | None, view: np.ndarray | None = None
) -> None:
    """Write by the suffix. An SVG shows `points @ view.T`, which is by default the plan."""
    suffix = check_format(path, LINE_SUFFIXES)
    if suffix == ".geojson":
        blocks = _geojson(lines, crs)
    elif suffix == ".dxf":
        blocks = _dxf(lines)
    else:
        blocks = _svg(lines, np.eye(3)[:2] if view is None else view)
    with replacing(path) as file:
        file.writelines(blocks)


def _geojson(lines: Sequence[Line], crs: str | None) -> Iterator[bytes]:
    """RFC 7946 asks for longitude and latitude. A level line has its height only as a property."""
    way = to_wgs84(crs, lines[0].points[0]) if lines else None
    yield b'{"type": "FeatureCollection", "features": ['
    for number, line in enumerate(lines):
        points = line.points if way is None else way(line.points)
        places = points[:, :2] if "elevation" in line.properties else points
        geometry = {"type": "LineString", "coordinates": places.tolist()}
        feature = {"type": "Feature", "properties": line.properties, "geometry": geometry}
        yield f"{',' * bool(number)}\n{json.dumps(feature)}".encode()
    yield b"\n]}\n"


def _dxf(lines: Sequence[Line]) -> Iterator[bytes]:
    """Release 12, which every CAD program reads. A level line is a 2-D polyline at its height."""
    yield b"0\nSECTION\n2\nHEADER\n9\n$ACADVER\n1\nAC1009\n0\nENDSEC\n0\nSECTION\n2\nENTITIES\n"
    for line in lines:
        height, layer = line.properties.get("elevation"), f"8\n{line.layer}"
        flags, vertex_flags = (8, 32) if height is None else (0, 0)
        start = f"0\nPOLYLINE\n{layer}\n66\n1\n10\n0\n20\n0\n30\n{height or 0}\n"
        yield f"{start}70\n{flags + line.closed}\n".encode()
        vertex = f"0\nVERTEX\n{layer}\n10\n%.15g\n20\n%.15g\n30\n%.15g\n70\n{vertex_flags}"
        yield from text_rows(vertex, [line.points[: -1 if line.closed else None]])
        yield f"0\nSEQEND\n{layer}\n".encode()
    yield b"0\nENDSEC\n0\nEOF\n"


def _svg(lines: Sequence[Line], view: np.ndarray) -> Iterator[bytes]:
    """The drawing's units are the scan's. They start at its corner, since viewers use float32."""
    drawn = [line.points @ view.T * [1, -1] for line in lines]
    every = np.concatenate(drawn or [np.eye(2)])
    pixel = longest_side(every) / _PAGE
    corner, size = every.min(axis=0) - 10 * pixel, np.ptp(every, axis=0) + 20 * pixel
    digits = max(3 - math.floor(math.log10(pixel)), 0)
    yield (
        (
            '<svg xmlns="http://www.w3.org/2000/svg" width="{:.0f}" height="{:.0f}" '
            'viewBox="0 0 {:.9g} {:.9g}" fill="none" stroke="black" stroke-linejoin="round">\n'
        )
        .format(*size / pixel, *size)
        .encode()
    )
    for line, points in zip(lines, drawn, strict=True):
        width = pixel * (0.6 if line.layer.endswith("MINOR") else 1.4)
        shape, points = ("polygon", points[:-1]) if line.closed else ("polyline", points)
        yield f'<{shape} class="{line.layer}" stroke-width="{width:.3g}" points="'.encode()
        yield from text_rows(f"%.{digits}f,%.{digits}f", [points - corner])
        title = ", ".join(f"{k} {v:.10g}" for k, v in line.properties.items() if v is not None)
        yield f'"><title>{title}</title></{shape}>\n'.encode()
    yield b"</svg>\n"
