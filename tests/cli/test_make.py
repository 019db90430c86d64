"""The commands that write, from file to file with the real reconstruction."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from known_meshes import on_sphere

import surfrecon


def test_a_scan_becomes_a_closed_mesh_with_a_summary(command):
    status, out, err = command("reconstruct ball.xyz -o ball.obj --preview ball.png")
    assert (status, err) == (0, "")
    mesh = trimesh.load_mesh("ball.obj")
    assert mesh.is_volume
    # The points are exact and 0.08 apart; a chord of that length sags by 0.001.
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 1).max() < 0.005
    summary = {line[:10].strip(): line[11:] for line in out.splitlines()}
    assert {"Spacing", "Noise", "Deviation", "Wrote"} <= summary.keys()
    assert summary["Points"] == "2,000 used of 2,000"
    assert summary["Surface"] == "closed"
    assert summary["Mesh"].startswith(f"{len(mesh.faces):,} faces")
    assert summary["Topology"] == "closed, 1 part, 0 holes, genus 0"
    assert float(summary["Volume"]) == pytest.approx(4 * np.pi / 3, rel=0.01)
    assert Path("ball.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_surface_gives_the_same_mesh_or_another_voxel_size(command):
    command("reconstruct ball.xyz -o a.ply --save-surface ball.surface")
    command("reconstruct ball.xyz -o b.ply --threads 1")
    command("mesh ball.surface -o c.ply")
    assert Path("a.ply").read_bytes() == Path("b.ply").read_bytes() == Path("c.ply").read_bytes()
    fine, coarse = (
        command(f"mesh ball.surface -o d.ply --json --voxel-size {v}") for v in (0.1, 0.2)
    )
    assert coarse.json["faces"] == pytest.approx(fine.json["faces"] / 4, rel=0.1)


def test_a_saved_surface_makes_a_print_but_no_fields(command, refusal):
    command("reconstruct ball.xyz -o a.ply --save-surface ball.surface")
    facts = command("mesh ball.surface -o a.3mf --clip -2 -2 0 2 2 2 --size 2 --on-bed --json").json
    assert facts["volume"] == pytest.approx(2 * np.pi / 3, rel=0.01)
    assert "ask `reconstruct`" in refusal("mesh ball.surface -o b.ply --fields heat")


def test_a_surface_asks_for_the_users_kernel(command, refusal):
    Path("k.py").write_text(
        "from surfrecon.kernels import radial\n@radial(order=2)\ndef cubic(r): return r * r * r\n"
    )
    kernel = "--kernel k.py:cubic"
    assert command(f"reconstruct ball.xyz -o a.ply --save-surface s {kernel} --json").json["closed"]
    assert "cubic" in refusal("mesh s -o b.ply")
    command(f"mesh s -o b.ply {kernel}")
    assert Path("a.ply").read_bytes() == Path("b.ply").read_bytes()


@pytest.mark.parametrize("saving", ["", "--save-surface ball.surface"])
def test_a_voxel_too_small_for_memory_is_refused(refusal, saving):
    assert "voxel" in refusal(f"reconstruct ball.xyz -o a.ply --voxel-size 1e-7 {saving}")


@pytest.mark.parametrize(("output", "sign"), [("a.ply", 1), ("a.obj --flip", -1)])
def test_normals_writes_the_clean_cloud(command, output, sign):
    np.savetxt("dirty.xyz", np.vstack([on_sphere(2000), [[9, 9, 9], [np.nan, 0, 0]]]))
    facts = command(f"normals dirty.xyz -o {output} --json").json
    cloud = surfrecon.read_points(facts["output"])
    assert (facts["points_read"], facts["outliers"], facts["dropped"]) == (2001, 1, 1)
    assert facts["points_used"] == len(cloud) == 2000
    assert (sign * np.sum(cloud.points * cloud.normals, axis=1)).min() > 0.99
