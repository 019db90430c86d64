"""The library inside someone else's program: threads, forks, output and the compiler's cache."""

import doctest
import os
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
import shapes

from surfrecon import fit_surface, reconstruct

PRELUDE = """
import numpy as np, surfrecon
points = np.random.default_rng(0).normal(size=(600, 3))
points /= np.linalg.norm(points, axis=1, keepdims=True)
"""
FORKED = """
import multiprocessing
def volume(threads):
    return surfrecon.reconstruct(points, threads=threads).volume
first = volume(2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(volume, [2, 2]) == [first, first]
"""
COMPILED = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    surfrecon.reconstruct(points).report
print(*{entry.data["dispatcher"].py_func.__qualname__ for _, entry in recorder.buffer}, end="")
"""


def run(script):
    # The limit only turns a deadlock into a failure.
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def test_calls_from_several_threads_give_the_same_meshes():
    clouds = [shapes.sphere(500), shapes.terrain(500), shapes.torus(800)] * 2
    expected = [reconstruct(points) for points in clouds[:3]] * 2
    with ThreadPoolExecutor(3) as pool:
        for mesh, alone in zip(pool.map(reconstruct, clouds), expected, strict=True):
            assert np.array_equal(mesh.vertices, alone.vertices)
            assert np.array_equal(mesh.faces, alone.faces)


def test_threads_may_share_one_surface():
    theta, places = fit_surface(shapes.sphere(500)), shapes.haze(5000)
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(got, theta(places)) for got in pool.map(theta, [places] * 3))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_workers_give_the_same_mesh():
    result = run(FORKED)
    assert result.returncode == 0, result.stderr


def test_a_second_process_compiles_nothing_and_prints_nothing():
    reconstruct(shapes.sphere(600)).report  # noqa: B018 (fills the cache)
    result = run(COMPILED)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.filterwarnings("error")
def test_progress_goes_to_the_callback_alone(capfd):
    calls = []
    points = np.vstack([shapes.terrain(), shapes.haze(30)])
    reconstruct(points, progress=lambda *call: calls.append(call))
    assert capfd.readouterr() == ("", "")
    assert {"Fitting", "Meshing"} <= {stage for stage, _, _ in calls}
    assert all(0 <= done <= total for _, done, total in calls if total)


def test_the_callback_can_stop_the_work():
    def stop(stage, done, total):
        if stage == "Fitting":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reconstruct(shapes.sphere(300), progress=stop)
    assert reconstruct(shapes.sphere(300)).topology.closed


def test_docstring_examples_run():
    names = ["surfrecon.pipeline"]
    for package in (
        f"surfrecon.{name}"
        for name in ("cloud", "extract", "mesh", "solvers", "spatial", "surface")
    ):
        found = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
        names += [module.name for module in found]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)
