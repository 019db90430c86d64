"""Gaussian splats in PlayCanvas's SOG, versions 2 and 3: a ZIP of images, a pixel to a splat.

The specification is at developer.playcanvas.com/user-manual/gaussian-splatting/formats/sog.
"""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.files import library_errors
from surfrecon.formats.scan import Scan
from surfrecon.formats.splats import base_colors, check_count, shape_fields, with_largest
from surfrecon.formats.text import quote

_MOST_BYTES = 1 << 28  # of one file in the archive


def read(path: Path) -> Iterator[Scan]:
    """Yield all the splats at once."""
    with library_errors(), zipfile.ZipFile(path) as archive:
        scan = _splats(archive)
    yield scan


def _splats(archive: zipfile.ZipFile) -> Scan:
    if any(member.file_size > _MOST_BYTES for member in archive.infolist()):
        raise InputError(f"a file in it unpacks to more than {_MOST_BYTES >> 20} MB")
    meta = json.loads(archive.read("meta.json"))
    if (version := meta.get("version", 1)) not in (2, 3):
        raise InputError(f"it is SOG version {quote(str(version))}, and only 2 and 3 can be read")
    count = check_count(meta["count"])
    low, high, sizes, turns, paints = (
        _pixels(archive, name, count)
        for key in ("means", "scales", "quats", "sh0")
        for name in meta[key]["files"]
    )
    shares = (low[:, :3] + 256.0 * high[:, :3]) / 65535
    logs = (1 - shares) * meta["means"]["mins"] + shares * meta["means"]["maxs"]
    if version == 2:
        opacities = paints[:, 3] / 255
        turns = with_largest((turns[:, :3] / 255 - 0.5) * np.sqrt(2), turns[:, 3] & 3)
    else:
        opacities = np.minimum(paints[:, 3] / 204, 1) ** 2
        # A vector along the axis of the rotation, whose length is 1 for half a turn.
        axes = (turns[:, :3] - 128.0) / 127
        lengths = np.linalg.norm(axes, axis=1, keepdims=True)
        turns = np.hstack([np.cos(np.pi / 2 * lengths), axes * np.pi / 2 * np.sinc(lengths / 2)])
    return Scan(
        np.sign(logs) * np.expm1(np.abs(logs)),
        colors=base_colors(np.array(meta["sh0"]["codebook"], float)[paints[:, :3]]),
        weights=opacities,
        fields=shape_fields(
            np.exp(np.array(meta["scales"]["codebook"], float))[sizes[:, :3]], turns
        ),
    )


def _pixels(archive: zipfile.ZipFile, name: str, count: int) -> np.ndarray:
    """The first `count` pixels of an image, as (count, 4) bytes."""
    from PIL import Image

    with archive.open(name) as file, Image.open(file, formats=["WEBP", "PNG"]) as image:
        if not 0 <= count <= check_count(image.width * image.height):
            raise InputError(f"damaged: {quote(name)} has no pixel for some of its splats")
        return np.asarray(image.convert("RGBA")).reshape(-1, 4)[:count]
