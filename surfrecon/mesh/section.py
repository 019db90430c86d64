"""The outlines in which planes cut a mesh: a floor plan, or profiles."""

import math
import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike
from surfrecon.formats.notes import FRAME_KEYS
from surfrecon.formats.write_lines import Line, write_lines
from surfrecon.mesh.straighten import straightened, waviness
from surfrecon.spatial.boxes import box_around

if TYPE_CHECKING:
    from surfrecon.mesh.mesh import Mesh

_MOST_PLANES = 10_000
_WIDEST = 1 / 500  # of the mesh's size: the most that the tolerance is by default
_DEVIATIONS = 8.0  # of the outlines' waviness: the tolerance by default
_EXACT = 1e-6  # of the mesh's size: the least, which allows for single precision


class Plane(NamedTuple):
    """A point, and a normal of length 1."""

    point: np.ndarray
    normal: np.ndarray


class Outline(NamedTuple):
    """One line of a section. Its length and area are true, whatever the CRS distorts."""

    points: np.ndarray  # (n, 3), in the mesh's coordinates. If it is closed, the last is the first
    position: float  # of its plane along the normal, such as the z of a floor plan
    length: float
    area: float | None  # that it encloses, if it is closed


class Section(NamedTuple):
    """What `Mesh.section` gives. The `outlines` come plane by plane, the longest first."""

    outlines: list[Outline]
    normal: np.ndarray
    tolerance: float
    crs: str | None
    view: np.ndarray  # (2, 3): from the mesh's coordinates to true ones in the plane

    @property
    def report(self) -> dict[str, Any]:
        """The measures of each outline, as values for JSON."""
        outlines = [
            dict(zip(each._fields[1:], each[1:], strict=True)) | {"segments": len(each.points) - 1}
            for each in self.outlines
        ]
        facts = {"normal": self.normal.tolist(), "tolerance": self.tolerance, "crs": self.crs}
        return facts | {"outlines": outlines}

    def save(self, path: PathLike) -> dict[str, Any]:
        """Write GeoJSON, DXF or SVG, by the suffix. Returns the report."""
        lines = []
        for points, position, length, area in self.outlines:
            place = {"position": position} if self.normal[:2].any() else {"elevation": points[0, 2]}
            lines.append(Line(points, place | {"length": length, "area": area}, "SECTION"))
        write_lines(path, lines, self.crs, self.view)
        return self.report | {"output": os.fspath(path)}


def checked_plane(at: str | ArrayLike, normal: ArrayLike | None) -> Plane:
    """The plane of words such as "z=1.2", or of a point and a normal."""
    if isinstance(at, str):
        if normal is not None:
            raise InputError("with a normal, the plane's place must be a point, such as 1,2,0.5")
        if not (
            words := re.fullmatch(r"\s*([xyz])\s*=\s*([-+]?[\d.]+(e[-+]?\d+)?)\s*", at.lower())
        ):
            raise InputError(f"a plane is such as z=1.2, or a point with a normal, not {at!r}")
        try:
            value = float(words[2])
        except ValueError:
            raise InputError(f"{words[2]!r} is not a number") from None
        normal = np.eye(3)["xyz".index(words[1])]
        at = np.where(normal, value, 0)
    elif normal is None:
        raise InputError("a plane through a point needs a normal too")
    point, normal = floats("the plane's point", at), floats("the plane's normal", normal)
    if point.shape != (3,) or normal.shape != (3,) or not normal.any():
        raise InputError(
            "a plane's point and normal are three numbers each, and the normal not zero"
        )
    normal = normal / np.abs(normal).max()
    return Plane(point, normal / np.linalg.norm(normal))


def cut(mesh: "Mesh", plane: Plane, every: float | None, tolerance: float | None) -> Section:
    """What `Mesh.section` returns."""
    # A mesh that was moved is cut as it stands, and is no longer in its scan's system.
    is_moved = bool(mesh._history.keys() & FRAME_KEYS)
    crs = None if is_moved else mesh._history.get("crs")
    vertices, faces, shape = mesh.vertices, mesh.faces, mesh._shape
    back = np.linalg.inv(shape)
    if not len(faces):
        raise InputError("the mesh has no faces to cut")
    across = plane.normal @ back
    view = _axes(across) @ shape
    origin = vertices[faces[0, 0]]
    flat, along = (vertices - origin) @ view.T, vertices @ plane.normal
    corners = along.take(faces.T)
    ends = corners.min(axis=0), corners.max(axis=0)
    step = None if every is None else number("every", every) * float(np.linalg.norm(across))
    positions = _positions(float(plane.point @ plane.normal), step, ends[0].min(), ends[1].max())
    cuts = []
    for position in positions:
        # A plane through the mesh's very top is raised no further, and so still gives its outline.
        sign = -1 if position >= ends[1].max() else 1
        crossed = faces[(ends[0] <= position) & (position <= ends[1])]
        cuts += [(position, line) for line in _lines(flat, sign * (along - position), crossed)]
    if not cuts:
        raise InputError(
            "the plane misses the mesh, which lies from "
            f"{ends[0].min():.9g} to {ends[1].max():.9g} along its normal"
        )
    if tolerance is None:
        size = float(np.linalg.norm(np.ptp(box_around(vertices), axis=0) @ np.abs(shape.T)))
        waves = waviness([line for _, line in cuts], _WIDEST * size)
        tolerance = float(f"{np.clip(_DEVIATIONS * waves, _EXACT * size, _WIDEST * size):.2g}")
    tolerance, lift = number("tolerance", tolerance), np.linalg.inv([*view, plane.normal])
    outlines = []
    for position, line in cuts:
        line = straightened(line, tolerance)
        closed = len(line) > 3 and (line[0] == line[-1]).all()
        heights = np.full(len(line), position - origin @ plane.normal)
        points = origin + np.column_stack([line, heights]) @ lift.T
        if np.count_nonzero(plane.normal) == 1:  # A level line must be level to the last bit.
            points[:, plane.normal != 0] = position * plane.normal.sum()
        points[-1] = points[0 if closed else -1]
        area = shapely.Polygon(line).area if closed else None
        outlines.append(Outline(points, position, shapely.LineString(line).length, area))
    outlines.sort(key=lambda outline: (outline.position, -outline.length))
    return Section(outlines, plane.normal, tolerance, crs, view)


def _axes(normal: np.ndarray) -> np.ndarray:
    """Right and up in a drawing of the plane: east and north in a plan, and z up in a profile."""
    normal = normal / np.linalg.norm(normal)
    if np.abs(normal[:2]).max() < 1e-9:
        return np.eye(3)[:2]
    right = np.array([-normal[1], normal[0], 0]) / np.hypot(*normal[:2])
    return np.array([right * np.sign(right[np.abs(right).argmax()]), np.cross(normal, right)])


def _positions(first: float, step: float | None, low: float, high: float) -> list[float]:
    if not step:
        return [first]
    if (count := (high - low) / step) > _MOST_PLANES:
        raise InputError(f"that spacing gives {count:.2g} planes, and {_MOST_PLANES:,} is the most")
    numbers = range(math.ceil((low - first) / step), math.floor((high - first) / step) + 1)
    return [float(f"{first + k * step:.14g}") for k in numbers]


def _lines(flat: np.ndarray, heights: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    """Where the faces pass zero height, as (n, 2) polylines. A vertex at zero counts as below.

    Faces that share an edge get the very same point on it, also where they share no vertex, as in
    an STL file. So the segments are joined by their ends alone.
    """
    above = heights[faces] > 0
    rows, columns = np.nonzero(above != np.roll(above, -1, axis=1))
    starts, stops = faces[rows, columns], faces[rows, (columns + 1) % 3]
    low, high = np.where(above[rows, columns], [stops, starts], [starts, stops])
    shares = heights[low] / (heights[low] - heights[high])
    ends = (flat[low] + shares[:, None] * (flat[high] - flat[low])).reshape(-1, 2, 2)
    if not len(ends := ends[(ends[:, 0] != ends[:, 1]).any(axis=1)]):
        return []
    merged = shapely.line_merge(shapely.multilinestrings(shapely.linestrings(ends)))
    return [shapely.get_coordinates(line) for line in shapely.get_parts(merged)]
