"""Tiles on a real Dask cluster of two worker processes, on loopback."""

import json
import os
import socket
import time
from functools import partial

import numpy as np
import pytest
import shapes

import surfrecon
from surfrecon._support.parallel import running
from surfrecon.cli import main
from surfrecon.kernels import radial
from surfrecon.tiles.folder import MARKER
from surfrecon.tiles.workers import Workers

distributed = pytest.importorskip("distributed")

KERNEL = """
import numpy as np
from surfrecon.kernels import radial

def fifth(r):
    return -(r**5)

kernel = radial(order=3)(fifth)()
"""


def local_cluster(folder, workers, processes=True):
    return distributed.LocalCluster(
        n_workers=workers,
        processes=processes,
        protocol="tcp",
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit="2GB",
        local_directory=folder,
    )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = local_cluster(tmp_path_factory.mktemp("dask"), 2)
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def ring(scan):
    return scan(shapes.torus(20_000) + np.random.default_rng(1).normal(0, 0.002, (20_000, 3)))


def error(mesh):
    return np.abs(shapes.torus_distance(mesh.vertices)).mean()


def test_the_workers_mesh_is_as_good_as_the_one_from_memory(client, ring, tiled, monkeypatch):
    whole = surfrecon.reconstruct(ring, voxel_size=0.05)
    monkeypatch.setattr("surfrecon.surface.survey.average_points", None)  # No tile is fitted here.
    mesh = tiled(ring, client=client, memory=None, voxel_size=0.05)[0]
    assert mesh.topology == whole.topology == shapes.solid(genus=1)
    assert error(mesh) == pytest.approx(error(whole), rel=0.05)


def test_a_users_kernel_travels(client, ring, tiled, tight, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(KERNEL)
    output, address = tmp_path / "mesh.ply", client.scheduler.address
    options = ["--voxel-size", "0.05", "--kernel", f"{tmp_path / 'mine.py'}:kernel", "--json"]
    options += ["--memory", f"{tight / 1e6}MB"]
    assert (
        main(["reconstruct", str(ring), "-o", str(output), "--scheduler", address, *options]) == 0
    )
    assert "fifth" in json.loads(capsys.readouterr().out)["kernel"]
    remote = output.read_bytes()

    @radial(order=3)
    def fifth(r):
        return -(r**5)

    tiled(ring, kernel=fifth(), voxel_size=0.05)
    assert output.read_bytes() == remote
    tiled(ring, voxel_size=0.05)
    assert output.read_bytes() != remote


def test_a_worker_that_cannot_see_the_folder_says_so(client, ring, tmp_path):
    def hide(stage, done, total):
        if (stage, done) == ("Fitting tiles", 0):
            next(tmp_path.glob(f"*/{MARKER}")).unlink()

    with pytest.raises(surfrecon.InputError, match="a worker cannot see"):
        surfrecon.reconstruct_file(ring, tmp_path / "mesh.ply", client=client, progress=hide)


def test_a_scheduler_that_does_not_answer_is_one_line(ring, tmp_path, capsys):
    import dask

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status = main(
            ["reconstruct", str(ring), "-o", str(tmp_path / "a.ply"), "--scheduler", address]
        )
    assert status == 1
    assert capsys.readouterr().err.startswith(f"error: cannot reach a Dask scheduler at {address}")


def test_a_worker_killed_in_the_middle_of_a_tile_costs_no_result(client, ring, tiled, tmp_path):
    def plant():
        """Make this worker die after it has fitted a tile, and before it has saved it."""
        import psutil

        from surfrecon.tiles import archive

        archive.save = lambda *_: psutil.Process().kill()

    tiled(ring, voxel_size=0.05)
    expected = (tmp_path / "mesh.ply").read_bytes()
    before = client.run(os.getpid)
    victim = min(before)
    client.run(plant, workers=[victim])
    tiled(ring, client=client, voxel_size=0.05)
    assert before[victim] not in client.run(os.getpid).values()
    assert (tmp_path / "mesh.ply").read_bytes() == expected


def test_a_cluster_that_starts_workers_on_demand_is_used(tmp_path):
    with local_cluster(tmp_path, 0, processes=False) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        with distributed.Client(cluster, set_as_default=False) as client:
            assert Workers(client, None).slots == 1


def test_a_lost_scheduler_is_one_line(tmp_path):
    import dask

    (tmp_path / MARKER).touch()
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        local_cluster(tmp_path, 1, processes=False) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        workers = Workers(client, None)

        def close(stage, done, total):
            if done == 1:
                cluster.sync(cluster.scheduler.close)

        # Once in the middle of a stage, and once before the next.
        for _ in range(2):
            with running(progress=close), pytest.raises(surfrecon.InputError, match="was lost"):
                workers.run(tmp_path, "Waiting", [partial(time.sleep, 0.2)] * 20)


def test_an_address_in_place_of_a_client_is_refused(scan, tmp_path):
    path = scan(shapes.sphere())
    with pytest.raises(surfrecon.InputError, match="Client"):
        surfrecon.reconstruct_file(path, tmp_path / "mesh.ply", client="tcp://127.0.0.1:8786")
    assert os.listdir(tmp_path) == [path.name]
