import numpy as np
import pytest
from known_meshes import sphere
from loose_views import ring_of_views, scattered, worst_error

import surfrecon
from surfrecon.cloud.write import write_cloud

VIEWS = ring_of_views(3)[0]
GIVEN = scattered([*VIEWS, ring_of_views(1, seed=5)[0][0]])
FILES = "a.ply b$^$.ply c.ply odd.ply"
LEFT_OUT = "odd.ply is left out: it fits on no other view"


@pytest.fixture
def files(folder):
    for name, points in zip(FILES.split(), GIVEN, strict=True):
        fields = {"intensity": np.full(len(points), 3)}
        write_cloud(
            name, surfrecon.PointCloud(points, colors=np.full(points.shape, 9), fields=fields)
        )


def test_align(command, files, folder):
    facts = command(f"align {FILES} -o all.ply --preview all.png --json").json
    assert (facts["poses"][3], facts["warnings"]) == (None, [LEFT_OUT])
    assert worst_error(GIVEN[:3], facts["poses"][:3], VIEWS) < 0.005
    cloud = surfrecon.read_points("all.ply")
    assert np.abs(cloud.points - np.vstack(VIEWS)).max() < 0.005
    assert (cloud.colors == 9).all()
    assert (cloud.fields["intensity"] == 3).all()
    assert (folder / "all.png").read_bytes().startswith(b"\x89PNG")
    assert "c.ply: overlap" in command("align b$^$.ply c.ply -o two.ply").out


def test_nothing_is_written_if_one_view_is_left(command, files, folder):
    result = command("align a.ply odd.ply -o all.ply")
    assert result.status == 1
    assert "odd.ply: it fits on no other view" in result.err
    assert not (folder / "all.ply").exists()


@pytest.mark.parametrize("tiled", [False, True])
def test_reconstruct_says_that_it_searched(command, files, monkeypatch, tiled):
    if tiled:
        monkeypatch.setattr("surfrecon.tiles.source.Source.whole", lambda *_: None)
    result = command(f"reconstruct {FILES} -o mesh.ply --fields intensity")
    assert result.err.startswith(f"warning: {LEFT_OUT}\n")
    assert "searched for: 3 of 4 placed" in result.out
    assert "1 part" in result.out
    assert ("Tiles" in result.out) == tiled


def test_a_requirement_sets_the_exit_status(command):
    sphere(3).save("ball.ply")
    line = "compare ball.ply ball.xyz --tolerance 0.003 --json --require"
    within = command(line, "10").json["within"]
    assert 0.1 < within < 0.9
    assert command(line, str(100 * within + 0.1)).status == 3
    assert command("compare ball.ply ball.xyz --require 50").status == 2
