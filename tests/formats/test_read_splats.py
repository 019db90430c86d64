"""The same splats, written to each format's description, come back within its steps."""

import gzip
import io
import json
import struct
import sys
import zipfile

import numpy as np
import pytest
from known_meshes import sphere
from PIL import Image
from scipy.spatial.transform import Rotation

from surfrecon import InputError, read_points
from surfrecon.formats.splats import SHAPE

COUNT, HARMONIC = 200, 0.28209479
_random = np.random.default_rng(0)
CENTRES, COLORS = _random.uniform(-3, 3, (COUNT, 3)), _random.random((COUNT, 3))
LOGS, OPACITIES = _random.uniform(-5, -2, (COUNT, 3)), _random.uniform(0.1, 0.9, COUNT)
TURNS = Rotation.random(COUNT, _random)
XYZW = TURNS.as_quat(canonical=True)
WXYZ, BASE = np.roll(XYZW, 1, axis=1), (COLORS - 0.5) / HARMONIC


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def smallest_three(turns):
    """The place of the largest component, and the others from -1 to 1 once it is positive."""
    place = np.abs(turns).argmax(axis=1)
    others = [np.delete(q, k) * np.sign(q[k]) for q, k in zip(turns, place, strict=True)]
    return place, np.sqrt(2) * np.array(others)


def ply(**elements):
    header, body = "ply\nformat binary_little_endian 1.0\n", b""
    for element, columns in elements.items():
        rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
        header += f"element {element} {len(rows)}\n"
        header += "".join(f"property {v.dtype.name} {name}\n" for name, v in columns.items())
        body += rows.tobytes()
    return f"{header}end_header\n".encode() + body


def plain():
    columns = dict(zip("xyz", CENTRES.T, strict=True))
    for name, values in {"f_dc": BASE, "scale": LOGS, "rot": 3 * WXYZ}.items():
        columns |= {f"{name}_{k}": column for k, column in enumerate(values.T)}
    return ply(vertex=columns | {"opacity": np.log(OPACITIES / (1 - OPACITIES))})


def compressed():
    def packed(shares, *widths):
        steps = np.rint(shares * (2 ** np.array(widths) - 1)).astype(np.int64)
        return (steps << (32 - np.cumsum(widths))).sum(axis=1).astype(np.uint32)

    ends = {"min_": -3, "max_": 3, "min_scale_": -5, "max_scale_": -2}
    place, others = smallest_three(WXYZ)
    vertex = {
        "packed_position": packed((CENTRES + 3) / 6, 11, 10, 11),
        "packed_rotation": packed(np.c_[place / 3, (others + 1) / 2], 2, 10, 10, 10),
        "packed_scale": packed((LOGS + 5) / 3, 11, 10, 11),
        "packed_color": packed(np.c_[COLORS, OPACITIES], 8, 8, 8, 8),
    }
    chunk = {end + axis: np.float32([value]) for end, value in ends.items() for axis in "xyz"}
    return ply(chunk=chunk, vertex=vertex)


def splat():
    floats = np.c_[CENTRES, np.exp(LOGS)].astype("<f4", order="C").view(np.uint8)
    return np.c_[floats, as_bytes(np.c_[255 * COLORS, 255 * OPACITIES, 128 * WXYZ + 128])].tobytes()


def spz(version, count=COUNT):
    place, others = smallest_three(XYZW)
    steps = np.rint(511 * np.abs(others)).astype(np.int64) + 512 * (others < 0)
    words = (np.c_[place, steps] << [30, 20, 10, 0]).sum(axis=1).astype("<u4")
    runs = [
        np.rint(4096 * CENTRES).astype("<i4").view(np.uint8).reshape(-1, 4)[:, :3],
        as_bytes(255 * OPACITIES),
        as_bytes(255 * (0.15 * BASE + 0.5)),
        as_bytes(16 * (LOGS + 10)),
        as_bytes(127.5 * (XYZW[:, :3] + 1)) if version == 2 else words,
    ]
    runs = [run.tobytes() for run in runs]
    header = struct.pack("<4sIIBBBB", b"NGSP", version, count, 0, 12, 0, 5 * (version == 4))
    if version != 4:
        return gzip.compress(header + b"".join(runs))
    zstd = pytest.importorskip(
        f"{'compression' if sys.version_info >= (3, 14) else 'backports'}.zstd"
    )
    small = [zstd.compress(run) for run in runs]
    contents = [struct.pack("<QQ", len(a), len(b)) for a, b in zip(small, runs, strict=True)]
    return b"".join([header, struct.pack("<I20x", 40), *contents, *small])


def sog(version, count=COUNT):
    steps = np.rint((np.sign(CENTRES) * np.log1p(np.abs(CENTRES)) + 2) / 4 * 65535)
    place, others = smallest_three(WXYZ)
    old = np.c_[127.5 * (others + 1), 252 + place], 255 * OPACITIES
    new = 128 + 127 * TURNS.as_rotvec() / np.pi, 204 * np.sqrt(OPACITIES)
    turns, opacities = old if version == 2 else new
    images = {"l": steps % 256, "u": steps // 256, "s": 85 * (LOGS + 5), "q": turns}
    images["c"] = np.c_[255 * COLORS, opacities]
    meta = {
        "version": version,
        "count": count,
        "means": {"mins": [-2] * 3, "maxs": [2] * 3, "files": ["l", "u"]},
        "scales": {"codebook": np.linspace(-5, -2, 256).tolist(), "files": ["s"]},
        "quats": {"files": ["q"]},
        "sh0": {"codebook": (np.linspace(-0.5, 0.5, 256) / HARMONIC).tolist(), "files": ["c"]},
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("meta.json", json.dumps(meta))
        for name, values in images.items():
            pixels = np.resize(as_bytes(values), (13, 16, values.shape[1]))
            Image.fromarray(pixels).save(image := io.BytesIO(), "webp", lossless=True, method=0)
            archive.writestr(name, image.getvalue())
    return file.getvalue()


FILES = {
    "plain.ply": plain,
    "compressed.ply": compressed,
    "a.splat": splat,
    **{f"{version}.spz": lambda version=version: spz(version) for version in (2, 3, 4)},
    **{f"{version}.sog": lambda version=version: sog(version) for version in (2, 3)},
}


@pytest.mark.parametrize("name", FILES)
def test_splats_come_back(tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name]())
    cloud = read_points(path, fields=())
    np.testing.assert_allclose(cloud.points, CENTRES, atol=0.003)
    np.testing.assert_allclose(cloud.colors, 255 * COLORS, atol=1.5)
    np.testing.assert_allclose(cloud.weights, OPACITIES, atol=0.005)
    assert tuple(cloud.fields) == SHAPE
    axes = TURNS.as_matrix() * np.exp(LOGS)[:, None]
    true = (axes @ axes.transpose(0, 2, 1))[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    errors = np.abs(np.column_stack(list(cloud.fields.values())) - true).max(axis=1)
    # SPZ stores a variance in steps of 13%.
    assert np.quantile(errors / true[:, :3].sum(axis=1), 0.95) < 0.07


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_refused(tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name]()[:-101])
    with pytest.raises(InputError, match="truncated"):
        read_points(path)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.spz", lambda: spz(5), "SPZ version 5"),
        ("a.spz", lambda: spz(3, COUNT + 1), "lacks some of its 201"),
        ("a.spz", lambda: spz(4, 2**31), "declares more than"),
        ("a.spz", lambda: spz(3, 0), "no points"),
        ("a.spz", lambda: b"1 2 3\n" * 9, "not in SPZ format"),
        ("a.sog", lambda: sog(4), "SOG version"),
        ("a.sog", lambda: sog(2, 999), "no pixel for some"),
        ("a.splat", lambda: bytes(64), "not in SPLAT format"),
    ],
)
def test_other_contents_are_named(tmp_path, name, data, cause):
    (path := tmp_path / name).write_bytes(data())
    with pytest.raises(InputError, match=cause):
        read_points(path)


def test_shapes_are_not_carried_to_a_mesh(tmp_path):
    (path := tmp_path / "a.ply").write_bytes(plain())
    assert list(sphere(1).with_fields(path, "scale_0").fields) == ["scale_0"]
