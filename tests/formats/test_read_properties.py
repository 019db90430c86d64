"""Whatever happens to a file, our parsers give a sound cloud or an InputError."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from surfrecon import InputError, read_points
from surfrecon.formats.meshes import read_mesh

pytestmark = pytest.mark.filterwarnings("error", "ignore::surfrecon.InputWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

ROWS = "".join(f"{i}.5 {i * i}.25 -{i % 3}.75 {40 * i} 70 {250 - i}\n" for i in range(6))
PLY = (
    "ply\nformat {} 1.0\nelement vertex 6\n"
    + "".join(f"property float {name}\n" for name in ("x", "y", "z", "red", "green", "blue"))
    + "element face 2\nproperty list char int vertex_indices\nend_header\n"
)
PCD = (
    "FIELDS x y z rgb a b\nSIZE 4 4 4 4 4 4\nTYPE F F F F F F\nCOUNT 1 1 1 1 1 1\nWIDTH 3\n"
    "HEIGHT 2\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 6\nDATA {}\n"
)
FLOATS = np.array(ROWS.split(), "<f4").tobytes()
# LZF, in runs of 16 literal bytes.
LITERALS = b"".join(b"\x0f" + FLOATS[at : at + 16] for at in range(0, len(FLOATS), 16))
FACES = struct.pack("<b3ib4i", 3, 0, 1, 2, 4, 2, 3, 4, 5)
POSE = "1 2 3\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3 1\n"
FILES = {
    "text.ply": (PLY.format("ascii") + ROWS + "3 0 1 2\n4 2 3 4 5\n").encode(),
    "binary.ply": PLY.format("binary_little_endian").encode() + FLOATS + FACES,
    "text.pcd": (PCD.format("ascii") + ROWS).encode(),
    "binary.pcd": PCD.format("binary").encode() + FLOATS,
    "packed.pcd": PCD.format("binary_compressed").encode()
    + struct.pack("<II", 153, 144)
    + LITERALS,
    "a.xyz": ROWS.encode(),
    "a.csv": ('Title\n"x";y;z;r;g;b\n' + ROWS.replace(" ", ";").replace(".", ",")).encode(),
    "a.pts": f"6\n{ROWS}6\n{ROWS}".encode(),
    "a.ptx": f"3\n2\n{POSE}{ROWS}".encode() * 2,
    "a.obj": ("v " + ROWS.replace("\n", "\nv ")[:-2] + "vn 0 0 1\nf 1//1 2//1 3//1\n").encode(),
}
WORDS = [b"", b"\n", b"\r", b" ", b"\t", b",", b";", b'"', b"-", b"#", b"nan", b"1e999", b"9" * 25]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(WORDS) | st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def outcome(reader, path, data):
    """What `reader` makes of `data`, or None if it refuses in one printable line."""
    path.write_bytes(data)
    try:
        return reader(path)
    except InputError as error:
        message = str(error)
    assert message.startswith(f"{path}: ")
    assert message.isprintable()
    assert len(message) < len(str(path)) + 300
    return None


@pytest.mark.parametrize("name", FILES)
@seeded
@given(edits=EDITS)
def test_mutated_files(folder, name, edits):
    data = FILES[name]
    for place, length, new in edits:
        at = int(place * len(data))
        data = data[:at] + new + data[at + length :]
    if (cloud := outcome(read_points, folder / name, data)) is not None:
        assert len(cloud) > 0
        assert np.isfinite(cloud.points).all()
    if name.endswith("ply") and (mesh := outcome(read_mesh, folder / name, data)) is not None:
        assert np.isfinite(mesh.vertices[mesh.faces]).all()


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_never_gains_a_point(folder, name):
    data = FILES[name]
    whole = outcome(read_points, folder / name, data).points
    for size in range(0, len(data), 3):
        if (cloud := outcome(read_points, folder / name, data[:size])) is not None:
            # Where nothing is counted, a cut inside the last number cannot be seen.
            np.testing.assert_array_equal(cloud.points[:-1], whole[: len(cloud) - 1])
            assert len(cloud) % 6 == 0 or name in ("a.xyz", "a.csv", "a.obj")


@seeded
@given(
    points=arrays(float, st.tuples(st.integers(1, 9), st.just(3)), elements=st.floats(-1e30, 1e30)),
    order=st.permutations(range(3)),
    marks=st.sampled_from([" .", "\t.", ",.", ";.", ";,", "\t,", " ,"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_tables_keep_every_bit(folder, points, order, marks, line_end, encoding):
    rows = [["XYZ"[axis] for axis in order], *points[:, order].tolist()]
    text = line_end.join(marks[0].join(map(str, row)) for row in rows).replace(".", marks[1])
    cloud = outcome(read_points, folder / "b.txt", text.encode(encoding))
    np.testing.assert_array_equal(cloud.points, points)
