"""Binary glTF 2.0 output, with linear vertex colours and a matte material."""

import io
import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from surfrecon.formats.srgb import to_linear
from surfrecon.formats.write_arrays import Geometry, distinct_rows

# The specification's codes, which are OpenGL's.
_COMPONENTS = {"<f4": 5126, "<u4": 5125}
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963
_SAMPLER = {"magFilter": 9729, "minFilter": 9987, "wrapS": 33071, "wrapT": 33071}  # smooth, clamped


class _Document:
    """The JSON of a file, and the binary buffer that it describes."""

    def __init__(self) -> None:
        self.tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "surfrecon"}}
        self.buffer = bytearray()

    def add(self, kind: str, **entry: Any) -> int:
        """Append an entry to one of the top-level lists, and return its index."""
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def view(self, data: bytes, **entry: Any) -> int:
        start = len(self.buffer)
        self.buffer += data + bytes(-len(data) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(data), **entry)

    def accessor(self, values: np.ndarray, kind: str = "<f4", target: int = _VERTEX_BUFFER) -> int:
        rows = np.ascontiguousarray(values, kind).reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.view(rows.tobytes(), target=target),
            componentType=_COMPONENTS[kind],
            count=len(rows),
            type="SCALAR" if rows.shape[1] == 1 else f"VEC{rows.shape[1]}",
            min=[column.min().item() for column in rows.T],
            max=[column.max().item() for column in rows.T],
        )


def encode_glb(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file, with the notes as the mesh's `extras`."""
    assert geometry.faces is not None
    document, scene = _Document(), {}
    if len(geometry.faces):
        primitives = [_primitive(document, geometry)]
        mesh = document.add("meshes", primitives=primitives, extras=dict(geometry.notes))
        scene["nodes"] = [document.add("nodes", mesh=mesh)]
        document.add("buffers", byteLength=len(document.buffer))
    document.tree["scene"] = document.add("scenes", **scene)
    text = json.dumps(document.tree, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    blocks = [struct.pack("<I4s", len(text), b"JSON"), text]
    if document.buffer:
        blocks += [struct.pack("<I4s", len(document.buffer), b"BIN\0"), bytes(document.buffer)]
    yield struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, blocks)))
    yield from blocks


def _primitive(document: _Document, geometry: Geometry) -> dict[str, Any]:
    assert geometry.faces is not None
    columns = {"POSITION": geometry.vertices, "_quality": geometry.quality}
    if (normals := geometry.normals) is not None:
        # Each must have unit length, even on a face with no area.
        columns["NORMAL"] = np.where(normals.any(axis=1, keepdims=True), normals, [0, 1, 0])
    material: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": 1}
    corners = geometry.faces.ravel()
    if texture := geometry.texture:
        # A vertex has one place in the image, so it is repeated on each side of a seam.
        places = np.column_stack([corners, texture.uv.reshape(-1, 2)])
        firsts, corners = distinct_rows(places)
        places = places[firsts]
        rows = places[:, 0].astype(np.intp)
        columns = {name: values[rows] for name, values in columns.items() if values is not None}
        columns["TEXCOORD_0"] = np.column_stack([places[:, 1], 1 - places[:, 2]])
        jpeg = document.view(_encode_jpeg(texture.image))
        image = document.add("images", bufferView=jpeg, mimeType="image/jpeg")
        sampler = document.add("samplers", **_SAMPLER)
        index = document.add("textures", source=image, sampler=sampler)
        material["baseColorTexture"] = {"index": index}
    elif geometry.colors is not None:  # Never with a texture, which they would darken.
        columns["COLOR_0"] = to_linear(geometry.colors)
    return {
        "attributes": {k: document.accessor(v) for k, v in columns.items() if v is not None},
        "indices": document.accessor(corners.ravel(), "<u4", _INDEX_BUFFER),
        "material": document.add(
            "materials", name="matte", pbrMetallicRoughness=material, doubleSided=_is_open(geometry)
        ),
    }


def _is_open(geometry: Geometry) -> bool:
    """Whether some edge is run along more often one way than back, so that a face's back shows."""
    # Vertices are repeated along creases, so it is their places that count.
    places, rows = distinct_rows(geometry.vertices)
    starts = rows[geometry.faces].astype(np.int64)
    ends = np.roll(starts, 1, axis=1)
    forth, back = starts * len(places) + ends, ends * len(places) + starts
    return not np.array_equal(np.sort(forth, axis=None), np.sort(back, axis=None))


def _encode_jpeg(image: np.ndarray) -> bytes:
    from PIL import Image

    # Colour at half the resolution, which is usual, would bleed from one chart into the next.
    Image.fromarray(image).save(file := io.BytesIO(), "jpeg", quality=90, subsampling="4:4:4")
    return file.getvalue()
