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
