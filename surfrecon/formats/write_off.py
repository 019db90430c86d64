"""OFF output, as COFF where there is colour, which trimesh's writer would drop."""

from collections.abc import Iterator

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_ply import face_records
from surfrecon.formats.write_text import comment_lines, position_format, text_rows


def encode_off(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file, in blocks. It is text whatever `ascii` says."""
    vertices, faces, _, colors = geometry[:4]
    assert faces is not None
    keyword, line, columns = "OFF", position_format(vertices), [vertices]
    if colors is not None:
        keyword, line, columns = "COFF", f"{line} %d %d %d 255", [vertices, colors]
    yield f"{keyword}\n{len(vertices)} {len(faces)} 0\n".encode()
    yield from text_rows(line, columns)
    yield from face_records(faces, ascii=True)
    # Last, because a reader that knows no comments never gets this far.
    yield comment_lines("#", geometry.notes).encode()
