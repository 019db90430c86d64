"""The choice of tiles, their memory, their working folder, and going on after an interruption."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapes
import trimesh

import surfrecon
from surfrecon import InputError, reconstruct_file
from surfrecon.kernels import Matern
from surfrecon.tiles import plan
from surfrecon.tiles.budget import memory_budget
from surfrecon.tiles.folder import working_folder


@pytest.fixture
def ball(scan):
    return scan(shapes.sphere(16_000))


@pytest.fixture
def run(ball, tight, tmp_path):
    """Reconstruct the ball coarsely in tiles, or stop at a (stage, done), and return the report."""

    def reconstruct(stop=None, **options):
        def progress(stage, done, total):
            if (stage, done) == stop:
                raise KeyboardInterrupt

        options = {"memory": tight, "voxel_size": 0.06, "progress": progress} | options
        return reconstruct_file(ball, tmp_path / "mesh.ply", **options)

    return reconstruct


@pytest.fixture
def fitted(monkeypatch):
    """The files of the tiles that have been surveyed."""
    paths, read = [], plan.read_spilled
    monkeypatch.setattr(plan, "read_spilled", lambda *given: paths.append(given[0]) or read(*given))
    return paths


def test_a_scan_that_fits_is_not_tiled(scan, tmp_path):
    path = scan(shapes.sphere())
    report = reconstruct_file(path, tmp_path / "a.obj", memory="1GB", scale=2)
    surfrecon.reconstruct(path).transformed(scale=2).save(tmp_path / "b.obj")
    assert "tiles" not in report
    assert (tmp_path / "a.obj").read_bytes() == (tmp_path / "b.obj").read_bytes()


def test_a_crop_that_fits_is_not_tiled(run):
    report = run(crop=[(-2, -2, 0.5), (2, 2, 2)])
    assert "tiles" not in report
    assert report["points_read"] == np.sum(shapes.sphere(16_000)[:, 2] >= 0.5)


@pytest.mark.parametrize(
    ("stop", "kept"), [(("Sorting into tiles", 10_000), 0), (("Surveying tiles", 2), 2)]
)
def test_an_interrupted_run_goes_on_from_its_finished_tiles(run, fitted, tmp_path, stop, kept):
    tiles, output = run()["tiles"], tmp_path / "mesh.ply"
    expected = output.read_bytes()
    output.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        run(stop)
    assert output.read_text() == "old"
    fitted.clear()
    run()
    assert len(fitted) == tiles - kept > 0
    assert output.read_bytes() == expected
    assert sorted(os.listdir(tmp_path)) == ["mesh.ply", "scan.ply"]


def test_files_that_were_cut_short_are_made_again(run, fitted, tmp_path):
    def cut_short(*names):
        with pytest.raises(KeyboardInterrupt):
            run(("Writing", 0))
        for name in names:
            (path,) = tmp_path.glob(f"*/{name}.tile")
            os.truncate(path, path.stat().st_size // 2)
        fitted.clear()
        return run()["tiles"], (tmp_path / "mesh.ply").read_bytes()

    first = cut_short("survey-1", "fit-0", "coarse-0", "march-0", "piece-0")
    assert len(fitted) == 1
    assert cut_short("points-1") == first
    assert len(fitted) == first[0]


def test_every_output_works_while_the_mesh_fits(ball, tight, tmp_path):
    extras = {"preview": tmp_path / "a.png", "save_surface": tmp_path / "a.surface"}
    report = reconstruct_file(
        ball, tmp_path / "a.stl", memory=tight, tolerance=0.002, faces=500, **extras
    )
    assert report["tiles"] > 1
    assert report["closed"]
    assert report["faces"] <= 500
    assert extras["preview"].stat().st_size
    theta = surfrecon.load_surface(extras["save_surface"])
    assert np.abs(theta(shapes.sphere(seed=1))).max() < 1e-3
    assert theta.contains([0, 0, 0])
    assert theta.std([1, 0, 0]) < 0.01


def test_a_mesh_too_large_to_hold_is_streamed_as_the_same_file(scan, tight, tmp_path, monkeypatch):
    points = shapes.holed_sphere(16_000)
    path = scan(points, colors=np.uint8(127 * (1 + points)))
    options = {"memory": tight, "voxel_size": 0.06, "surface": "open", "scale": 2}
    held = reconstruct_file(path, tmp_path / "a.ply", **options)
    monkeypatch.setattr("surfrecon.tiles.stream.BYTES_PER_FINISHED_FACE", 10_000)
    with pytest.raises(InputError, match="option faces needs the whole mesh"):
        reconstruct_file(path, tmp_path / "b.ply", faces=100, **options)
    streamed = reconstruct_file(path, tmp_path / "b.ply", **options)
    assert streamed | {"seconds": 0} == held | {"seconds": 0}
    a, b = (trimesh.load_mesh(tmp_path / name, process=False) for name in ("a.ply", "b.ply"))
    for name in ("vertices", "faces", "vertex_normals"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), atol=1e-6)
    np.testing.assert_array_equal(a.visual.vertex_colors, b.visual.vertex_colors)


@pytest.mark.parametrize("change", ["scan", "kernel", "noise", "crop"])
def test_tiles_of_other_inputs_or_options_are_not_used(run, fitted, scan, change):
    with pytest.raises(KeyboardInterrupt):
        run(("Surveying tiles", 1))
    options = {"kernel": Matern(nu=2.5), "noise": 0.01, "crop": [(-2, -2, -2), (2, 2, 0.99)]}
    if change == "scan":
        scan(1.1 * shapes.sphere(16_000))
    with pytest.raises(KeyboardInterrupt):
        run(("Surveying tiles", 1), **({change: options[change]} if change in options else {}))
    assert len(set(fitted)) == 2
    assert fitted[0].name == fitted[1].name


def test_the_working_folder_loses_nothing_that_is_not_ours(run, tmp_path):
    work = tmp_path / "work"
    with pytest.raises(KeyboardInterrupt):
        run(("Finishing tiles", 0), workdir=work)
    (folder,) = work.iterdir()
    notes = [work / "fit-0.tile", folder / "notes.tile"]
    for path in notes:
        path.write_text("mine")
    assert run(workdir=work)["closed"]
    assert [path.read_text() for path in notes] == ["mine", "mine"]
    assert sorted(os.listdir(folder)) == ["notes.tile", "surfrecon.lock"]
    (folder / "surfrecon.lock").unlink()
    with pytest.raises(InputError, match="not surfrecon's"):
        run(workdir=work)
    with pytest.raises(InputError, match="cannot work in"):
        run(workdir=notes[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the maps from /proc")
def test_no_file_is_deleted_while_it_is_in_use(run, tmp_path, monkeypatch):
    """Windows refuses to delete a file that is mapped or open."""

    def unlink(path, **options):
        opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        if str(path) in opened or str(path) in Path("/proc/self/maps").read_text():
            raise PermissionError(errno.EACCES, "used by another process", str(path))
        remove(path, **options)

    remove = Path.unlink
    monkeypatch.setattr(Path, "unlink", unlink)
    with pytest.raises(KeyboardInterrupt):
        run(("Surveying tiles", 1))
    assert run(save_surface=tmp_path / "a.surface", preview=tmp_path / "a.png")["closed"]
    assert not list(tmp_path.glob("surfrecon-tiles-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_failed_write_names_the_file_and_the_cause(run):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*points-\d+\.tile"):
            run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with working_folder(tmp_path, "same") as folder:
        with pytest.raises(InputError, match="already running"), working_folder(tmp_path, "same"):
            pass
        assert folder.is_dir()
    assert not os.listdir(tmp_path)


def test_too_little_memory_is_refused_with_an_amount_that_does(run):
    with pytest.raises(InputError, match="50MB of memory is too little") as refusal:
        run(memory="50MB")
    assert run(memory=re.search(r"(\w+) would do", str(refusal.value))[1])["closed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memory": "plenty"}, "such as 2GB"),
        ({"memory": "2"}, "such as 2GB"),
        ({"memory": float("nan")}, "such as 2GB"),
        ({"voxel_size": 1e-7}, "too many for"),
        ({"voxel_size": -1}, "voxel_size"),
        ({"scale": 0}, "scale"),
        ({"surface": "shut"}, "surface"),
    ],
)
def test_bad_options_are_refused(run, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        run(**options)
    assert os.listdir(tmp_path) == ["scan.ply"]


def test_formats_that_do_not_stream_say_so(ball, tight, tmp_path):
    np.savetxt(text := tmp_path / "scan.xyz", shapes.sphere(16_000))
    with pytest.raises(InputError, match="only binary PLY, LAS and LAZ can be streamed"):
        reconstruct_file(text, tmp_path / "mesh.ply", memory=tight)
    with pytest.raises(InputError, match="also an input"):
        reconstruct_file(ball, ball, memory=tight)


@pytest.mark.parametrize(
    ("size", "count"), [("2GB", 2e9), ("1.5 GiB", 1.5 * 2**30), ("800m", 8e8), (10**9, 1e9)]
)
def test_sizes(size, count):
    assert memory_budget(size) == count


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_peak_stays_below_the_budget(scan, tmp_path):
    script = (
        "import sys, surfrecon\n"
        "report = surfrecon.reconstruct_file(*sys.argv[1:], memory='400MB', voxel_size=0.0055)\n"
        "print(report['faces'], open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    words = [sys.executable, "-c", script, scan(shapes.sphere(100_000)), tmp_path / "mesh.ply"]
    faces, kibibytes = map(int, subprocess.check_output(words).split())
    assert faces > 1e6
    assert kibibytes * 1024 < 400e6
