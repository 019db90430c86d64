"""The placed meshes of a 3MF file, with the colours of its colour groups."""

import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scene import Node, Part, placed_parts
from surfrecon.formats.text import quote

_OTHER_MODEL = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_SHADES = "p1", "p2", "p3"
_MOST_BYTES = 1 << 30  # of one model's XML, whose tree takes some ten times as much memory
_MILLIMETRES = {
    "micron": 0.001,
    "millimeter": 1,
    "centimeter": 10,
    "inch": 25.4,
    "foot": 304.8,
    "meter": 1000,
}


class _Model(NamedTuple):
    """One XML file of the archive."""

    root: Element
    resources: dict[str | None, Element]
    unit: str

    def resource(self, number: str) -> Element:
        if number not in self.resources:
            raise InputError("damaged: it refers to a resource that it does not hold")
        return self.resources[number]


def read_3mf(path: Path) -> tuple[list[Part], list[str], str]:
    """The parts in the file's own unit, its metadata as lines "name value", and that unit."""
    with zipfile.ZipFile(path) as archive:

        @cache
        def model(name: str) -> _Model:
            member = archive.getinfo(name.lstrip("/"))
            if member.file_size > _MOST_BYTES:
                raise InputError("its model unpacks to more than 1 GB; save it as PLY or STL")
            root = fromstring(archive.read(member))
            if (unit := root.get("unit", "millimeter")) not in _MILLIMETRES:
                raise InputError(f"its unit {quote(unit)} is none of {', '.join(_MILLIMETRES)}")
            return _Model(root, {r.get("id"): r for r in root.iterfind("{*}resources/*")}, unit)

        def child(reference: Element, name: str) -> tuple[tuple[str, str], np.ndarray]:
            """The key of the object that a build item or a component refers to, and its place."""
            home, matrix = reference.get(_OTHER_MODEL) or name, np.eye(4)
            if numbers := reference.get("transform"):
                matrix[:3] = np.array(numbers.split(), float).reshape(4, 3).T
            matrix[:3, :3] *= _MILLIMETRES[model(home).unit] / _MILLIMETRES[model(name).unit]
            return (home, reference.attrib["objectid"]), matrix

        def find(key: tuple[str, str]) -> Node:
            name, number = key
            thing = model(name).resource(number)
            parts = [] if thing.find("{*}mesh") is None else [_mesh(thing, model(name))]
            components = thing.iterfind("{*}components/{*}component")
            return Node(parts, [child(component, name) for component in components])

        links = {link.attrib["Type"].split("/")[-1]: link for link in model("_rels/.rels").root}
        root, _, unit = model(first := links["3dmodel"].attrib["Target"])
        items = [child(item, first) for item in root.iterfind("{*}build/{*}item")]
        parts = placed_parts(Node([], items), find)
    notes = [f"{note.get('name')} {note.text}" for note in root.iterfind("{*}metadata")]
    return parts, [note.removeprefix("surfrecon:") for note in notes], unit


def _mesh(thing: Element, model: _Model) -> Part:
    corners, triangles = (
        [
            item
            for group in thing.iterfind("{*}mesh/{*}" + plural)
            for item in group.findall(group.tag.removesuffix(plural) + name)
        ]
        for plural, name in (("vertices", "vertex"), ("triangles", "triangle"))
    )
    vertices = _table(corners, ("x", "y", "z"), float)
    faces, colors = _table(triangles, ("v1", "v2", "v3"), int), None
    usual, index = thing.get("pid", ""), thing.get("pindex", "0")
    groups = [triangle.get("pid", usual) for triangle in triangles]
    if len(set(groups)) == 1 and groups[0]:
        shades = model.resource(groups[0]).findall("{*}color")
        if shades:
            palette = np.array([list(bytes.fromhex(s.attrib["color"][1:7])) for s in shades])
            chosen = [int(t.get(p) or t.get("p1", index)) for t in triangles for p in _SHADES]
            colors = np.zeros(vertices.shape, np.uint8)
            colors[faces] = palette[np.reshape(chosen, (-1, 3))]
    return Part(vertices, faces, colors)


def _table(elements: list[Element], names: tuple[str, ...], kind: type) -> np.ndarray:
    """A row of attributes for each element. A list for each would keep the collector busy."""
    words = (element.attrib[name] for element in elements for name in names)
    return np.fromiter(map(kind, words), kind).reshape(-1, len(names))
