"""OBJ output, with the common extension that puts a colour after each position.

trimesh's writer is not used: it holds every number of the file as a Python object at once, and it
swallows a Ctrl-C that comes while it formats the normals.
"""

from collections.abc import Iterator

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import BLOCK, comment_lines, position_format, text_rows


def encode_obj(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file, in blocks. It is text whatever `ascii` says."""
    vertices, faces, normals, colors = geometry[:4]
    yield comment_lines("#", geometry.notes).encode()
    line = f"v {position_format(vertices)}"
    if colors is None:
        yield from text_rows(line, [vertices])
    else:
        # Rounded up, so that readers which truncate 255·c get the same byte as those which round.
        yield from text_rows(f"{line} %.4f %.4f %.4f", [vertices, (colors / 255 + 6e-5).clip(0, 1)])
    if normals is not None:
        yield from text_rows("vn %.6f %.6f %.6f", [normals])
    if faces is not None:
        corner, uses = (" %d", 1) if normals is None else (" %d//%d", 2)
        for start in range(0, len(faces), BLOCK):
            numbers = faces[start : start + BLOCK] + 1
            yield from text_rows("f" + 3 * corner, [numbers.repeat(uses, axis=1)])
