"""Saved surfaces."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import shapes

from surfrecon import InputError, PointCloud, extract_mesh, fit_surface, load_surface
from surfrecon.kernels import Gaussian, Matern, Polynomial, radial

POINTS, PLACES = shapes.sphere(300), shapes.haze(100)


@radial
def inverse_quadric(r):
    return 1 / (1 + r * r)


@pytest.fixture(scope="module")
def theta():
    return fit_surface(PointCloud(POINTS, colors=(1 + POINTS) / 2))


@pytest.fixture
def path(theta, tmp_path):
    theta.save(tmp_path / "ball.npz")
    return tmp_path / "ball.npz"


def arrays_of(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def change_header(path, **changes):
    arrays = arrays_of(path)
    header = json.loads(str(arrays["header"])) | changes
    np.savez(path, **arrays | {"header": json.dumps(header)})


@pytest.mark.parametrize(
    ("cloud", "options"),
    [
        (PointCloud(POINTS + 5e6, colors=(1 + POINTS) / 2, crs="EPSG:32633"), {}),
        (PointCloud(POINTS, normals=POINTS), {"kernel": Matern(nu=1.5) + 0.5 * Gaussian()}),
        (PointCloud(POINTS), {"kernel": Polynomial(degree=3)}),
        (PointCloud(POINTS), {"method": "exact"}),
        (PointCloud(shapes.terrain(300)), {}),
        (PointCloud(shapes.square(12)), {}),
    ],
    ids=["survey", "sum", "not radial", "exact", "open", "tiny"],
)
def test_a_loaded_surface_has_the_same_values_and_mesh(cloud, options, tmp_path):
    theta, places = fit_surface(cloud, **options), PLACES + cloud.points.mean(axis=0)
    theta.save(tmp_path / "any name.surface")
    loaded = load_surface(tmp_path / "any name.surface")
    assert (loaded.kernel, loaded.closed) == (theta.kernel, theta.closed)
    assert loaded.report == theta.report
    assert np.array_equal(loaded(places), theta(places))
    assert np.array_equal(loaded.std(places[:5]), theta.std(places[:5]))
    before, after = (extract_mesh(surface, voxel_size=0.2) for surface in (theta, loaded))
    for name in ("vertices", "faces", "colors", "quality"):
        assert np.array_equal(getattr(before, name), getattr(after, name))


def test_a_users_kernel_is_asked_for_and_checked(tmp_path):
    theta, path = fit_surface(POINTS, kernel=inverse_quadric()), tmp_path / "own.npz"
    theta.save(path)
    with pytest.raises(InputError, match=r"inverse_quadric.*kernel="):
        load_surface(path)
    with pytest.raises(InputError, match="not with"):
        load_surface(path, kernel=inverse_quadric(scale=1.1))
    assert np.array_equal(load_surface(path, kernel=inverse_quadric())(PLACES), theta(PLACES))


def test_a_later_version_asks_for_an_upgrade(path):
    change_header(path, version=99)
    with pytest.raises(InputError, match="version 99; upgrade"):
        load_surface(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz"):
        load_surface(tmp_path / "absent.npz")


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_cut_file_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"ball\.npz: it is damaged"):
        load_surface(path)


def test_a_changed_byte_is_refused_or_harmless(theta, path):
    whole, rng, expected = path.read_bytes(), np.random.default_rng(0), theta(PLACES)
    # The archive's directory is at its end, and no checksum covers it.
    for at in [*rng.integers(len(whole), size=20), *range(len(whole) - 90, len(whole))]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        try:
            loaded = load_surface(path)
        except InputError:
            continue
        assert np.array_equal(loaded(PLACES), expected)


def test_a_changed_length_of_an_arrays_header_is_refused(path):
    whole = path.read_bytes()
    for found in re.finditer(rb"\x93NUMPY", whole):
        at = found.end() + 2
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        with pytest.raises(InputError, match="damaged"):
            load_surface(path)


@pytest.mark.parametrize("fault", ["missing", "short"])
def test_each_missing_or_short_array_is_refused(path, fault):
    arrays = arrays_of(path)
    for name in arrays.keys() - {"header", "colors"}:
        rest = {key: values for key, values in arrays.items() if key != name}
        np.savez(path, **rest, **({name: arrays[name][:-1]} if fault == "short" else {}))
        with pytest.raises(InputError, match="damaged"):
            load_surface(path)


@pytest.mark.parametrize(
    "changes", [{"format": "other"}, {"supports": []}, {"report": None}, {"kernel": "?"}], ids=str
)
def test_a_wrong_header_is_refused(path, changes):
    change_header(path, **changes)
    with pytest.raises(InputError, match="cannot load"):
        load_surface(path)


@pytest.mark.parametrize("name", ["areas", "variances", "points", "radii0", "weights0", "noise0"])
def test_values_that_are_not_numbers_are_refused(path, name):
    arrays = arrays_of(path)
    arrays[name].flat[3] = np.nan
    np.savez(path, **arrays)
    with pytest.raises(InputError, match="damaged"):
        load_surface(path)


def test_a_file_is_evaluated_with_its_own_constants(theta, path):
    change_header(path, blending=theta._model.blending._replace(guard_to=0.49)._asdict())
    assert not np.allclose(load_surface(path)(PLACES), theta(PLACES))


def test_an_old_file_that_is_saved_again_keeps_its_values(tmp_path):
    old = load_surface(Path(__file__).with_name("saved") / "v2-ball.npz")
    old.save(tmp_path / "new.npz")
    assert np.array_equal(load_surface(tmp_path / "new.npz")(PLACES), old(PLACES))


def test_numpy_scalars_are_ordinary_options(tmp_path):
    fit_surface(POINTS, flip=np.False_, noise=np.float32(0.01)).save(tmp_path / "a.npz")
    assert load_surface(tmp_path / "a.npz").closed


def test_another_archive_is_refused(tmp_path):
    np.savez(tmp_path / "points.npz", points=POINTS)
    with pytest.raises(InputError, match="not a saved surface"):
        load_surface(tmp_path / "points.npz")


@pytest.mark.parametrize("name", ["v1-ball", "v1-dome", "v2-ball", "v2-dome", "v3-ball", "v4-ball"])
def test_the_files_of_every_format_version_still_open(name):
    """Never write these files again: they stand for what users have stored."""
    folder = Path(__file__).with_name("saved")
    theta, table = load_surface(folder / f"{name}.npz"), np.loadtxt(folder / f"{name}.txt")
    np.testing.assert_allclose(theta(table[:, :3]), table[:, 3], atol=1e-7)
    np.testing.assert_allclose(theta.std(table[:, :3]), table[:, 4], atol=1e-6)
    mesh, ball = extract_mesh(theta), name.endswith("ball")
    assert mesh.topology == (shapes.solid() if ball else shapes.sheet())
    assert (mesh.colors is not None) == ball
