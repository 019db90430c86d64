"""Points from E57, through pye57's binding of libE57Format."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from surfrecon._support.extras import require
from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.fields import FieldChoice, as_declared
from surfrecon.formats.files import library_errors
from surfrecon.formats.scan import Scan
from surfrecon.formats.stations import is_station

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")
_COLOR = ("colorRed", "colorGreen", "colorBlue")
_STATES = ("cartesianInvalidState", "sphericalInvalidState", "isColorInvalid")
_USED = (*_CARTESIAN, *_SPHERICAL, *_NORMAL, *_COLOR, *_STATES)
_PIECE = 1 << 18


def read(path: Path, wanted: FieldChoice) -> Iterator[Scan]:
    """Yield each scan, in the file's frame."""
    with path.open("rb") as file:
        (declared,) = struct.unpack("<16xQ", file.read(24).ljust(24, b"\xff"))
    size = path.stat().st_size
    if size < declared:
        raise InputError(f"truncated: it has {size:,} bytes, fewer than its header declares")
    libe57 = require("pye57.libe57", "e57")
    with library_errors():
        # Not pye57.E57, which drops normals and may delete a file that it fails to open.
        image = libe57.ImageFile(os.fsencode(path), "r")
        try:
            root = image.root()
            crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
            for index in range(root["data3D"].childCount()):
                node = root["data3D"][index]
                if node["points"].childCount() > 8 * size:
                    raise InputError("damaged: a scan declares more points than the file can hold")
                if node["points"].childCount():
                    columns = _columns(libe57, image, node["points"], wanted)
                    yield _scan(node, columns, crs.strip() or None)
        finally:
            image.close()


def _columns(
    libe57: ModuleType, image: Any, points: Any, wanted: FieldChoice
) -> dict[str, np.ndarray]:
    prototype = libe57.StructureNode(points.prototype())
    nodes = map(prototype.get, range(prototype.childCount()))
    kinds = {node.elementName(): node.type() for node in nodes}
    numeric = (libe57.E57_INTEGER, libe57.E57_SCALED_INTEGER, libe57.E57_FLOAT)
    others = [name for name, kind in kinds.items() if kind in numeric and name not in _USED]
    present, fields = set(kinds), wanted.pick(others).values()
    names = present & {*_USED, *fields}
    if not (names.issuperset(_CARTESIAN) or names.issuperset(_SPHERICAL)):
        raise InputError("a scan has neither Cartesian nor spherical coordinates")
    capacity = min(points.childCount(), _PIECE)
    piece = {name: np.empty(capacity) for name in sorted(names)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in piece.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, capacity, True, True))
    parts: dict[str, list[np.ndarray]] = {name: [] for name in piece}
    reader, total = points.reader(buffers), 0
    try:
        while count := reader.read():
            total += count
            for name, array in piece.items():
                parts[name].append(array[:count].copy())
    finally:
        reader.close()
    if total != points.childCount():
        raise InputError(f"damaged: a scan has {total:,} of its {points.childCount():,} points")
    columns = {name: np.concatenate(parts.pop(name)) for name in piece}
    for name in fields:
        if kinds[name] == libe57.E57_INTEGER:
            columns[name] = as_declared(columns[name], np.int32)
    if present & {"rowIndex", "columnIndex"}:
        columns["grid"] = np.empty(0)
    return columns


def _scan(node: Any, columns: dict[str, np.ndarray], crs: str | None) -> Scan:
    is_cartesian = columns.keys() >= set(_CARTESIAN)
    state = columns.get(_STATES[0] if is_cartesian else _STATES[1])
    valid = slice(None) if state is None else state == 0

    def triple(names: tuple[str, ...]) -> np.ndarray | None:
        if not columns.keys() >= set(names):
            return None
        return np.column_stack([columns[name][valid] for name in names])

    points = np.column_stack(
        [columns[name][valid] for name in (_CARTESIAN if is_cartesian else _SPHERICAL)]
    )
    if not is_cartesian:
        distance, azimuth, elevation = points.T
        level = distance * np.cos(elevation)
        points = np.column_stack(
            [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
        )
    normals, colors = triple(_NORMAL), triple(_COLOR)
    if colors is not None and "isColorInvalid" in columns:
        colors[columns["isColorInvalid"][valid] != 0] = 0
    rotation, translation = _pose(node)
    points = points @ rotation.T + translation
    # Grids and angles are a scanner's own. A merged or converted cloud has neither.
    from_scanner = "grid" in columns or "sphericalRange" in columns
    if translation.any() and not from_scanner:
        is_turned = not np.allclose(rotation, np.eye(3))
        from_scanner = is_station(points, translation, is_turned=is_turned)
    return Scan(
        points,
        normals=None if normals is None else normals @ rotation.T,
        colors=_bytes(node, colors),
        viewpoint=translation if from_scanner else None,
        fields={name: v[valid] for name, v in columns.items() if name not in (*_USED, "grid")},
        crs=crs,
    )


def _pose(node: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation matrix and translation. Children go by name, not by order."""
    from scipy.spatial.transform import Rotation

    quaternion = np.array([_number(node, f"pose/rotation/{name}") for name in "xyzw"])
    translation = np.array([_number(node, f"pose/translation/{name}") for name in "xyz"])
    rotation = Rotation.from_quat(quaternion).as_matrix() if quaternion.any() else np.eye(3)
    return rotation, translation


def _bytes(node: Any, colors: np.ndarray | None) -> np.ndarray | None:
    """Scale colours by the limits that the scan declares, as far as its values bear them out."""
    if colors is None:
        return None
    limit = max(_number(node, f"colorLimits/{name}Maximum") for name in _COLOR)
    # 255 and 65535 are often written whatever the values are; 1023 or 4095 is meant.
    if 255 < limit < 65280:
        return to_bytes(colors / limit, 1) if colors.any() else None
    return to_bytes(colors)


def _number(node: Any, path: str) -> float:
    """Return the number at a path below `node`, or 0 if there is none."""
    for name in path.split("/"):
        if not node.isDefined(name):
            return 0.0
        node = node[name]
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())
