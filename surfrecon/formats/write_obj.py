"""OBJ output, with the common extension that puts a colour after each position.

trimesh's writer is not used: it holds every number of the file as a Python object at once, and it
swallows a Ctrl-C that comes while it formats the normals.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import numpy as np

from surfrecon.formats.text import decode
from surfrecon.formats.write_arrays import Geometry, Texture, encode_png
from surfrecon.formats.write_text import BLOCK, comment_lines, position_format, text_rows


def companions(path: Path) -> tuple[Path, Path]:
    """Where the MTL and PNG files of a textured OBJ go, so that no other file is lost.

    They take the place of the old OBJ's own, and else the first names that are free. They are named
    in statements that have no quoting, so only letters, digits, _ . and - are kept.
    """
    stem = re.sub(r"[^\w.-]|^-", "_", path.stem)
    numbered = (f"{stem}-{number}" for number in count(2))
    names = (name for name in chain([stem], numbered) if _is_free(path, name))
    name = _own_name(path, stem) or next(names)
    return path.with_name(f"{name}.mtl"), path.with_name(f"{name}.png")


def _is_free(path: Path, name: str) -> bool:
    return not any(os.path.lexists(path.with_name(name + end)) for end in (".mtl", ".png"))


def _own_name(path: Path, stem: str) -> str | None:
    """The name of the files that surfrecon wrote with the OBJ at `path`, unless they are shared."""
    head = _head(path)
    found = re.search(rf"(?m)^mtllib ({re.escape(stem)}(-\d+)?)\.mtl$", head)
    if not found or not head.startswith("# generator surfrecon\n"):
        return None
    if _head(path.with_name(f"{found[1]}.mtl")) != _material(f"{found[1]}.png"):
        return None
    others = (p for p in path.parent.glob("*.[oO][bB][jJ]") if p.is_file() and not p.samefile(path))
    return None if any(found[0] in _head(other) for other in others) else found[1]


def _head(path: Path) -> str:
    """The start of a file, or nothing if there is none to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return decode(file.read(1 << 16))
    return ""


def _material(image: str) -> str:
    return f"newmtl scan\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {image}\n"


def textured_files(path: Path, geometry: Geometry, texture: Texture) -> dict[Path, Iterable[bytes]]:
    """The content of the OBJ file at `path`, and of its companions."""
    library, image = companions(path)
    return {
        image: [encode_png(texture.image)],
        library: [_material(image.name).encode()],
        path: encode_obj(geometry, True, library.name),
    }


def encode_obj(geometry: Geometry, ascii: bool, library: str | None = None) -> Iterator[bytes]:
    """The whole file, in blocks. It is text whatever `ascii` says. `library` names its MTL."""
    vertices, faces, normals, colors = geometry[:4]
    yield comment_lines("#", geometry.notes).encode()
    if library:
        yield f"mtllib {library}\n".encode()
    line = f"v {position_format(vertices)}"
    if colors is None or geometry.texture:
        yield from text_rows(line, [vertices])
    else:
        # Rounded up, so that readers which truncate 255·c get the same byte as those which round.
        yield from text_rows(f"{line} %.4f %.4f %.4f", [vertices, (colors / 255 + 6e-5).clip(0, 1)])
    if normals is not None:
        yield from text_rows("vn %.6f %.6f %.6f", [normals])
    if faces is not None and geometry.texture:
        places, rows = np.unique(geometry.texture.uv.reshape(-1, 2), axis=0, return_inverse=True)
        yield from text_rows("vt %.7f %.7f", [places])
        yield b"usemtl scan\n"
        corners = np.stack([faces, rows.reshape(-1, 3), faces], axis=2).reshape(-1, 9) + 1
        yield from text_rows("f" + 3 * " %d/%d/%d", [corners])
    elif faces is not None:
        corner, uses = (" %d", 1) if normals is None else (" %d//%d", 2)
        for start in range(0, len(faces), BLOCK):
            numbers = faces[start : start + BLOCK] + 1
            yield from text_rows("f" + 3 * corner, [numbers.repeat(uses, axis=1)])
