"""What every writer is given."""

import io
from typing import NamedTuple

import numpy as np


class Texture(NamedTuple):
    """An image that is wrapped around a mesh."""

    uv: np.ndarray
    """(m, 3, 2) for each corner of each face, from 0 0 at the image's lower left to 1 1."""
    image: np.ndarray
    """(height, width, 3) uint8 sRGB, top row first."""


class Geometry(NamedTuple):
    """A mesh, or a cloud if `faces` is None. A format leaves out what it has no place for."""

    vertices: np.ndarray
    faces: np.ndarray | None = None
    normals: np.ndarray | None = None
    colors: np.ndarray | None = None
    quality: np.ndarray | None = None
    notes: tuple[tuple[str, str], ...] = ()
    """Names with their values, for the file's header."""
    fields: tuple[tuple[str, np.ndarray], ...] = ()
    """Names with one number for each vertex."""
    texture: Texture | None = None


def encode_png(image: np.ndarray) -> bytes:
    """The PNG file of a (height, width, 3) uint8 image."""
    from PIL import Image

    Image.fromarray(image).save(file := io.BytesIO(), "png")
    return file.getvalue()


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each group of equal rows, in their order, and each row's group.

    Sorting by a hash brings equal rows together, several times sooner than `np.unique` does.
    """
    # Adding zero makes -0.0 equal to 0.0 as bits.
    columns = [(column + np.float64(0)).view(np.uint64) for column in rows.T]
    keys, starts = np.zeros(len(rows), np.uint64), np.arange(len(rows)) == 0
    for column in columns:
        keys = (keys ^ column ^ (column >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    order = np.argsort(keys)
    for column in (column.take(order) for column in columns):
        starts[1:] |= column[1:] != column[:-1]
    leaders = np.empty(len(rows), np.intp)
    leaders[order] = np.minimum.reduceat(order, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    leads = leaders == np.arange(len(rows))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[leaders]
