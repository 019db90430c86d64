"""What every reader returns, and what the fields of a file are called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.text import quote


@dataclass(frozen=True)
class Scan:
    """Rows of one file, in the types that it stores. Any value may be non-finite."""

    points: np.ndarray
    normals: np.ndarray | None = None
    colors: np.ndarray | None = None
    """(n, 3), on whatever scale the file uses."""
    viewpoint: np.ndarray | None = None
    """(3,), the sensor's position, or (n, 3) if each row has its own."""
    classes: np.ndarray | None = None
    noise_classes: tuple[int, ...] = ()
    """The classes that the format reserves for false points."""
    weights: np.ndarray | None = None
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """Every other property, under the file's name for it."""
    crs: str | None = None
    remark: str | None = None
    """What the user should know about how the file was read."""


POINT = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")
COLOR = ("r", "g", "b")
CLASS = "class"

_SPELLINGS = {
    "x": "e east easting eastings rechtswert",
    "y": "n north northing northings hochwert",
    "z": "h el elev elevation height alt altitude höhe hoehe",
    "r": "red diffusered colorr colourr colorred rf rot",
    "g": "green diffusegreen colorg colourg colorgreen gf grün gruen",
    "b": "blue diffuseblue colorb colourb colorblue bf blau",
    CLASS: "classification scalarclassification",
}
_AXIS = "{0}coord {0}coordinate coord{0} {0}pos {0}position pos{0} position{0} point{0} points{0}"
_DIRECTION = "normal{0} normals{0} norm{0} {0}normal scalarn{0}"
_SYNONYMS = {
    **{word: name for name, words in _SPELLINGS.items() for word in words.split()},
    **{word: axis for axis in POINT for word in _AXIS.format(axis).split()},
    **{word: f"n{axis}" for axis in POINT for word in _DIRECTION.format(axis).split()},
    **{f"points{index}": axis for index, axis in enumerate(POINT)},
    **{f"normals{index}": axis for index, axis in enumerate(NORMAL)},
}
_UNIT = re.compile(r"[(\[].{0,40}?[)\]]|[\s_/](?:[mck]?m|ft|in|feet|meters|metres)\s*$")


def locate(names: Sequence[str]) -> dict[str, int]:
    """Return the position in `names` of each field that surfrecon uses.

    Case, punctuation and units do not count, and a field's own name wins over a synonym.
    """
    words = [re.sub(r"[\W_]", "", _UNIT.sub("", name.lower())) for name in names]
    found: dict[str, int] = {}
    for index, word in enumerate(words):
        if word in (*POINT, *NORMAL, *COLOR, CLASS):
            found.setdefault(word, index)
    # One-letter synonyms come last: "N" is as often a row number as a northing.
    for index, word in sorted(enumerate(words), key=lambda pair: len(pair[1]) == 1):
        if word in _SYNONYMS:
            found.setdefault(_SYNONYMS[word], index)
    return found


def assemble(columns: Mapping[str, np.ndarray]) -> Scan:
    """Gather named columns of equal length into a scan."""
    arrays = list(columns.values())
    places = whole_triples(locate(list(columns)))
    points, normals, colors = (
        side_by_side([arrays[places[name]] for name in names]) if names[0] in places else None
        for names in (POINT, NORMAL, COLOR)
    )
    if points is None:
        raise InputError(f"no x, y and z among its fields {quote(' '.join(columns))}")
    classes = None
    if CLASS in places:
        codes = arrays[places[CLASS]]
        # Other labels go by this name too; 0 is the LAS code for "never classified".
        classes = np.where((codes >= 0) & (codes <= 255), codes, 0).astype(np.uint8)
        if (classes != codes).any():
            del places[CLASS]
    rest = {name: arrays[at] for at, name in enumerate(columns) if at not in places.values()}
    return Scan(points, normals, colors, classes=classes, fields=rest)


def whole_triples(places: dict[str, int]) -> dict[str, int]:
    """Return `places` without the parts of a triple that is incomplete, such as a lone "r"."""
    broken = [names for names in (POINT, NORMAL, COLOR) if not places.keys() >= set(names)]
    return {name: at for name, at in places.items() if not any(name in names for names in broken)}


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return `np.column_stack(columns)`, as a view where they are neighbours in one record."""
    first = columns[0]
    adjacent = first.base is not None and all(
        column.base is first.base
        and (column.dtype, column.strides) == (first.dtype, first.strides)
        and column.ctypes.data == first.ctypes.data + index * first.itemsize
        for index, column in enumerate(columns)
    )
    if not adjacent:
        return np.column_stack(columns)
    shape, strides = (len(first), len(columns)), (first.strides[0], first.itemsize)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=first.flags.writeable)
