"""The placed meshes and points of a binary glTF 2.0 file.

trimesh's reader is not used: it ignores `normalized` and the extensions that a file requires, and
so returns wrong numbers for quantised or compressed geometry.
"""

import base64
import json
import re
import struct
from typing import Any

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scene import Node, Part, fans, placed_parts, strips
from surfrecon.formats.srgb import from_linear
from surfrecon.formats.text import decode, quote

# The specification's codes, which are OpenGL's.
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_INSTANCES = "EXT_mesh_gpu_instancing"
# Extensions that are read, or that change only how the geometry is lit and painted.
_HARMLESS = re.compile(rf"KHR_mesh_quantization|{_INSTANCES}|[A-Z]+_(materials|texture|lights)_.*")


def read_glb(data: bytes) -> tuple[list[Part], list[str]]:
    """The parts of the scene, and the first mesh's `extras` as lines "name value"."""
    file = _File(data)
    tree = file.tree
    if unread := [e for e in tree.get("extensionsRequired", ()) if not _HARMLESS.fullmatch(e)]:
        raise InputError(
            f"it needs the glTF extension {', '.join(map(quote, unread))}, which is not read; "
            "export it again without compression, or as PLY"
        )
    if scenes := tree.get("scenes"):
        top = [file.child(row) for row in scenes[tree.get("scene", 0)].get("nodes", ())]
    else:  # A library of meshes, with no scene to place them.
        top = [(("meshes", row), np.eye(4)) for row in range(len(tree.get("meshes", ())))]
    extras = (tree.get("meshes") or [{}])[0].get("extras")
    notes = [f"{k} {v}" for k, v in extras.items()] if isinstance(extras, dict) else []
    return placed_parts(Node([], top), file.find), notes


class _File:
    """The JSON of a file, and the arrays that it describes."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"glTF"):
            raise InputError(f"not in GLB format: it starts with {quote(decode(data[:256]))}")
        version, size, length = struct.unpack_from("<III", data, 4)
        if version != 2:
            raise InputError(f"it is in version {version} of glTF, and only version 2 is read")
        if len(data) < size:
            raise InputError(f"truncated: it has {len(data):,} of the {size:,} bytes it declares")
        self.tree: dict[str, Any] = json.loads(data[20 : 20 + length])
        self._binary = memoryview(data)[28 + length :]

    def child(self, row: int) -> tuple[tuple[str, int], np.ndarray]:
        """The key of a node, and its transform."""
        node = self.tree["nodes"][row]
        if "matrix" in node:
            return ("nodes", row), np.array(node["matrix"], float).reshape(4, 4).T
        return ("nodes", row), _transform(*map(node.get, ("translation", "rotation", "scale")))

    def find(self, key: tuple[str, int]) -> Node:
        kind, row = key
        entry = self.tree[kind][row]
        if kind == "meshes":
            return Node(list(filter(None, map(self._part, entry["primitives"]))), [])
        children = [self.child(row) for row in entry.get("children", ())]
        if "mesh" not in entry:
            return Node([], children)
        return Node([], [(("meshes", entry["mesh"]), m) for m in self._instances(entry)] + children)

    def _instances(self, node: dict[str, Any]) -> list[np.ndarray]:
        """The transform of each copy of a node's mesh."""
        rows = node.get("extensions", {}).get(_INSTANCES, {}).get("attributes", {})
        names = "TRANSLATION", "ROTATION", "SCALE"
        columns = {name: self._array(rows[name]) for name in names if name in rows}
        copies = (dict(zip(columns, c, strict=True)) for c in zip(*columns.values(), strict=True))
        return [_transform(*map(copy.get, names)) for copy in copies] or [np.eye(4)]

    def _part(self, primitive: dict[str, Any]) -> Part | None:
        """None for lines."""
        rows, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
        if "POSITION" not in rows or mode not in (_POINTS, _TRIANGLES, _STRIP, _FAN):
            return None
        vertices = self._array(rows["POSITION"]).astype(np.float64)
        corners = np.arange(len(vertices))
        if "indices" in primitive:
            corners = self._array(primitive["indices"]).ravel().astype(np.int64)
        if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
            raise InputError(f"damaged: a face names none of its {len(vertices):,} vertices")
        colors = self._colors(rows["COLOR_0"]) if "COLOR_0" in rows else None
        if mode == _POINTS:
            normals = self._array(rows["NORMAL"])[corners] if "NORMAL" in rows else None
            colors = None if colors is None else colors[corners]
            return Part(vertices[corners], np.empty((0, 3), np.int64), colors, normals)
        if mode != _TRIANGLES:
            corners = (strips if mode == _STRIP else fans)(np.array([len(corners)]), corners)
        return Part(vertices, corners.reshape(-1, 3), colors)

    def _colors(self, row: int) -> np.ndarray:
        values = self._array(row, normalized=True)[:, :3]
        # Colours are linear by the specification, but trimesh stores the bytes of sRGB.
        if "trimesh" in self.tree["asset"].get("generator", ""):
            return np.rint(255 * values.clip(0, 1)).astype(np.uint8)
        return from_linear(values)

    def _array(self, row: int, normalized: bool = False) -> np.ndarray:
        """An accessor's rows. Integers that are `normalized` stand for fractions of their range."""
        accessor = self.tree["accessors"][row]
        kind, width = accessor["componentType"], _WIDTHS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._rows(accessor, kind, accessor["count"], width)
        elif "sparse" in accessor and accessor["count"] <= len(self._binary):
            values = np.zeros((accessor["count"], width), _COMPONENTS[kind])
        else:
            raise InputError("damaged: an array of its geometry has no data")
        if sparse := accessor.get("sparse"):
            at, count, values = sparse["indices"], sparse["count"], values.copy()
            changed = self._rows(at, at["componentType"], count, 1)[:, 0]
            values[changed] = self._rows(sparse["values"], kind, count, width)
        if values.dtype.kind != "f" and accessor.get("normalized", normalized):
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _rows(self, place: dict[str, Any], kind: int, count: int, width: int) -> np.ndarray:
        view, dtype = self.tree["bufferViews"][place["bufferView"]], np.dtype(_COMPONENTS[kind])
        buffer = self._binary
        if uri := self.tree["buffers"][view["buffer"]].get("uri"):
            if not uri.startswith("data:"):
                raise InputError(f"its geometry is in another file, {quote(uri)}; embed that")
            buffer = memoryview(base64.b64decode(uri.partition(",")[2]))
        content = buffer[view.get("byteOffset", 0) :][: view["byteLength"]]
        strides = view.get("byteStride") or width * dtype.itemsize, dtype.itemsize
        return np.ndarray((count, width), dtype, content, place.get("byteOffset", 0), strides)


def _transform(translation: Any, rotation: Any, scale: Any) -> np.ndarray:
    """The matrix that scales, turns by a quaternion (x, y, z, w), and shifts. Any may be None."""
    matrix = np.eye(4)
    if rotation is not None:
        from scipy.spatial.transform import Rotation

        matrix[:3, :3] = Rotation.from_quat(np.array(rotation, float)).as_matrix()
    matrix[:3, :3] *= 1 if scale is None else scale
    matrix[:3, 3] = 0 if translation is None else translation
    return matrix
