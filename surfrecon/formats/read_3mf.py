"""The placed meshes of a 3MF file, with the colours of its colour groups."""

import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from surfrecon.errors import InputError

Part = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""Vertices, faces and the colour of each vertex."""

_OTHER_MODEL = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_MOST_BYTES = 1 << 30  # of one model's XML, whose tree takes some ten times as much memory


def read_3mf(path: Path) -> tuple[list[Part], list[str]]:
    """The parts in the file's own unit, and its metadata as lines "name value"."""
    with zipfile.ZipFile(path) as archive:

        @cache
        def tree(name: str) -> Element:
            member = archive.getinfo(name.lstrip("/"))
            if member.file_size > _MOST_BYTES:
                raise InputError("its model unpacks to more than 1 GB; save it as PLY or STL")
            return fromstring(archive.read(member))

        def placed(reference: Element, model: Element) -> Iterator[Part]:
            """The parts of the object that a build item or a component refers to."""
            if other := reference.get(_OTHER_MODEL):
                model = tree(other)
            thing = _resource(model, reference.attrib["objectid"])
            parts = [_mesh(thing, model)] if thing.find("{*}mesh") is not None else []
            for component in thing.iterfind("{*}components/{*}component"):
                parts += placed(component, model)
            numbers = reference.get("transform", "1 0 0 0 1 0 0 0 1 0 0 0").split()
            matrix = np.array(numbers, float).reshape(4, 3)
            winding = -1 if np.linalg.det(matrix[:3]) < 0 else 1
            for vertices, faces, colors in parts:
                yield vertices @ matrix[:3] + matrix[3], faces[:, ::winding], colors

        links = {link.attrib["Type"].split("/")[-1]: link for link in tree("_rels/.rels")}
        root = tree(links["3dmodel"].attrib["Target"])
        parts = [part for item in root.iterfind("{*}build/{*}item") for part in placed(item, root)]
    notes = [f"{note.get('name')} {note.text}" for note in root.iterfind("{*}metadata")]
    return parts, [note.removeprefix("surfrecon:") for note in notes]


def _resource(model: Element, number: str) -> Element:
    for resource in model.iterfind("{*}resources/*"):
        if resource.get("id") == number:
            return resource
    raise InputError("damaged: it refers to a resource that it does not hold")


def _mesh(thing: Element, model: Element) -> Part:
    corners = thing.findall("{*}mesh/{*}vertices/{*}vertex")
    triangles = thing.findall("{*}mesh/{*}triangles/{*}triangle")
    vertices = np.array([[float(v.attrib[axis]) for axis in "xyz"] for v in corners])
    faces = np.array([[int(t.attrib[v]) for v in ("v1", "v2", "v3")] for t in triangles], np.int64)
    vertices, faces, colors = vertices.reshape(-1, 3), faces.reshape(-1, 3), None
    groups = [triangle.get("pid", thing.get("pid", "")) for triangle in triangles]
    if len(set(groups)) == 1 and groups[0]:
        shades = _resource(model, groups[0]).findall("{*}color")
        if shades:
            palette = np.array([list(bytes.fromhex(s.attrib["color"][1:7])) for s in shades])
            firsts = [(t, t.get("p1", thing.get("pindex", "0"))) for t in triangles]
            chosen = [[int(t.get(p, first)) for p in ("p1", "p2", "p3")] for t, first in firsts]
            colors = np.zeros(vertices.shape, np.uint8)
            colors[faces] = palette[chosen]
    return vertices, faces, colors
