"""The placed meshes of a 3MF file, with the colours of its colour groups."""

import re
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scene import Node, Part, placed_parts
from surfrecon.formats.text import quote

_OTHER_MODEL = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_LISTS = re.compile(rb"(</?(?:vertices|triangles)>)")
_ROW = re.compile(r' *<(vertex|triangle)( +\w+="[^"]*"){1,9} *')
_SPACES = bytes.maketrans(b"\t\r\n", b"   ")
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
    tables: list[np.ndarray]  # that `_lifted` took out of it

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
            xml, tables = _lifted(archive.read(member))
            root = fromstring(xml)
            if (unit := root.get("unit", "millimeter")) not in _MILLIMETRES:
                raise InputError(f"its unit {quote(unit)} is none of {', '.join(_MILLIMETRES)}")
            resources = {each.get("id"): each for each in root.iterfind("{*}resources/*")}
            return _Model(root, resources, unit, tables)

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
        root, _, unit, _ = model(first := links["3dmodel"].attrib["Target"])
        items = [child(item, first) for item in root.iterfind("{*}build/{*}item")]
        parts = placed_parts(Node([], items), find)
    notes = [f"{note.get('name')} {note.text}" for note in root.iterfind("{*}metadata")]
    return parts, [note.removeprefix("surfrecon:") for note in notes], unit


def _lifted(xml: bytes) -> tuple[bytes, list[np.ndarray]]:
    """The XML, with each list of vertices or triangles that are all written alike as a table.

    An element for each would take five times as long, and ten times the memory.
    """
    pieces, tables = _LISTS.split(xml), list[np.ndarray]()
    for at in range(2, len(pieces), 2):
        *lines, rest = pieces[at].translate(_SPACES).decode("latin-1").split("/>")
        if rest.strip() or not lines or not (first := _ROW.fullmatch(lines[0])):
            continue
        # Between the quotes stand the numbers, and around them the same markup in every line.
        markup, kind = lines[0].split('"')[::2], float if first[1] == "vertex" else int
        row: list[tuple[str, Any]] = []
        for n, text in enumerate(markup):
            row += [(f"#{n}", f"S{len(text) + 1}"), (text.split(" ")[-1][:-1], kind)]
        with suppress(ValueError):
            table = np.loadtxt(lines, row[:-1], comments=None, delimiter='"', ndmin=1)
            if all((table[f"#{n}"] == text.encode()).all() for n, text in enumerate(markup)):
                pieces[at] = f'<{first[1]} surfrecon-table="{len(tables)}"/>'.encode()
                tables.append(table)
    return b"".join(pieces), tables


def _mesh(thing: Element, model: _Model) -> Part:
    corners, triangles = (
        [
            item
            for group in thing.iterfind("{*}mesh/{*}" + plural)
            for item in group.findall(group.tag.removesuffix(plural) + name)
        ]
        for plural, name in (("vertices", "vertex"), ("triangles", "triangle"))
    )

    def column(rows: list[Element], name: str, usual: int | None = None) -> np.ndarray:
        """One attribute of all the rows. It may be left out only if it has a `usual` value."""
        if len(rows) == 1 and (number := rows[0].get("surfrecon-table")):
            table = model.tables[int(number)]
            given = usual is None or name in (table.dtype.names or ())
            return table[name] if given else np.full(len(table), usual)
        words = (r.attrib[name] if usual is None else r.get(name) or usual for r in rows)
        return np.fromiter(map(kind := float if rows is corners else int, words), kind)

    vertices = np.column_stack([column(corners, name) for name in "xyz"])
    faces, colors = np.column_stack([column(triangles, f"v{n}") for n in "123"]), None
    groups = np.unique(column(triangles, "pid", int(thing.get("pid") or -1)))
    if len(groups) == 1 and groups[0] >= 0:
        shades = model.resource(str(groups[0])).findall("{*}color")
        if shades:
            digits = "".join(shade.attrib["color"][1:7] for shade in shades)
            palette = np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(len(shades), 3)
            first = column(triangles, "p1", int(thing.get("pindex", 0)))
            chosen = np.column_stack([first, *(column(triangles, p, -1) for p in ("p2", "p3"))])
            colors = np.zeros(vertices.shape, np.uint8)
            colors[faces] = palette[np.where(chosen < 0, first[:, None], chosen)]
    return Part(vertices, faces, colors)
