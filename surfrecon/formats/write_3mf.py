"""3MF output: the core specification, and its materials extension for the colour of vertices."""

import io
import zipfile
from collections.abc import Iterator
from html import escape

import numpy as np

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import position_format, printable, text_rows

_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_SCHEMAS = "http://schemas.microsoft.com/3dmanufacturing"
_CONTENT_TYPES = f"""{_XML}<Types xmlns="{_PACKAGE}/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/>
</Types>
"""
_RELATIONSHIPS = f"""{_XML}<Relationships xmlns="{_PACKAGE}/relationships">
<Relationship Id="rel0" Target="/3D/3dmodel.model" Type="{_SCHEMAS}/2013/01/3dmodel"/>
</Relationships>
"""
_MODEL = f"""{_XML}<model unit="millimeter" xml:lang="en-US" xmlns="{_SCHEMAS}/core/2015/02" \
xmlns:m="{_SCHEMAS}/material/2015/02" xmlns:surfrecon="urn:surfrecon">
<metadata name="Application">surfrecon</metadata>
"""


def encode_3mf(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file. Its unit is given as the millimetre, and nothing is converted."""
    parts = {
        "[Content_Types].xml": _CONTENT_TYPES.encode(),
        "_rels/.rels": _RELATIONSHIPS.encode(),
        "3D/3dmodel.model": b"".join(_model(geometry)),
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            # A ZipInfo has a fixed date, so that the same mesh gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    yield file.getvalue()


def _model(geometry: Geometry) -> Iterator[bytes]:
    vertices, faces, _, colors = geometry[:4]
    assert faces is not None
    yield _MODEL.encode()
    for name, value in geometry.notes:
        text = escape(printable(" ".join(value.split())))
        yield f'<metadata name="surfrecon:{name}">{text}</metadata>\n'.encode()
    yield b"<resources>\n"
    triangle, columns, paint = '<triangle v1="%d" v2="%d" v3="%d"', [faces], ""
    if colors is not None:
        palette, shades = np.unique(colors @ [1 << 16, 1 << 8, 1], return_inverse=True)
        yield b'<m:colorgroup id="2">\n'
        yield from text_rows('<m:color color="#%06X"/>', [palette])
        yield b"</m:colorgroup>\n"
        triangle += ' pid="2" p1="%d" p2="%d" p3="%d"'
        columns, paint = [faces, shades[faces]], ' pid="2" pindex="0"'
    yield f'<object id="1" type="model"{paint}>\n<mesh>\n<vertices>\n'.encode()
    x, y, z = position_format(vertices).split()
    yield from text_rows(f'<vertex x="{x}" y="{y}" z="{z}"/>', [vertices])
    yield b"</vertices>\n<triangles>\n"
    yield from text_rows(f"{triangle}/>", columns)
    yield b"</triangles>\n</mesh>\n</object>\n</resources>\n"
    yield b'<build>\n<item objectid="1"/>\n</build>\n</model>\n'
