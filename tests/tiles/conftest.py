"""Scans on disk, and their meshes with and without tiles."""

import numpy as np
import pytest
import trimesh

import surfrecon
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file
from surfrecon.tiles import budget


@pytest.fixture(scope="session")
def tight():
    """The least memory that a run accepts, which gives tiles of ten thousand points."""
    return budget.whole_bytes(budget.FEWEST_POINTS)


@pytest.fixture
def scan(tmp_path):
    """Write points as binary PLY, and return the path."""

    def write(points, name="scan.ply", **fields):
        write_file(tmp_path / name, Geometry(points, **fields))
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def read_mesh():
    """The mesh in a PLY file, by another library's reader, with the file's vertex properties."""

    def read(path):
        loaded = trimesh.load_mesh(path, process=False)
        rows = loaded.metadata["_ply_raw"]["vertex"]["data"]
        return surfrecon.Mesh(np.array(loaded.vertices), np.array(loaded.faces)), rows

    return read


@pytest.fixture
def tiled(tmp_path, tight, read_mesh):
    """Reconstruct in tiles, check the report against the file, and return both."""

    def run(paths, **options):
        output = tmp_path / "mesh.ply"
        report = surfrecon.reconstruct_file(paths, output, **{"memory": tight} | options)
        mesh, rows = read_mesh(output)
        assert report["tiles"] > 1
        assert {name: report[name] for name in mesh.report} == pytest.approx(mesh.report)
        assert len(np.unique(mesh.faces)) == len(mesh.vertices)
        assert not list(tmp_path.glob("surfrecon-tiles-*"))
        return mesh, report, rows

    return run
