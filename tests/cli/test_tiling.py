"""The options that cut a scan into tiles."""

import os

import numpy as np
import pytest
from known_meshes import on_sphere

import surfrecon
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file

LINE = "reconstruct large.ply --memory 362MB --voxel-size 0.06"


@pytest.fixture(autouse=True)
def large(folder):
    points = on_sphere(16_000)
    colors, fields = (127 + 127 * points).astype(np.uint8), (("heat", points[:, 0]),)
    write_file("large.ply", Geometry(points, colors=colors, fields=fields))


def test_the_summary_describes_the_streamed_file(command):
    facts = command(f"{LINE} -o a.ply --workdir work --scale 2 --json").json
    written = command("info a.ply --json").json
    assert facts["tiles"] > 1
    for name in ("vertices", "faces", "closed", "parts", "holes", "genus", "volume"):
        assert facts[name] == pytest.approx(written[name])
    assert facts["volume"] == pytest.approx(8 * 4.189, rel=0.01)
    assert os.listdir("work") == []
    assert "\nTiles " in command(f"{LINE} -o a.ply").out


def test_tiles_give_a_print_with_its_fields(command):
    line = f"{LINE} --tolerance 0.01 --clip -2 -2 0 2 2 2 --size 80"
    facts = command(f"{line} --fields heat -o a.ply --json").json
    assert facts["tiles"] > 1
    assert facts["volume"] == pytest.approx(2 / 3 * np.pi * 40**3, rel=0.03)
    found = surfrecon.read_points("a.ply")
    assert np.abs(found.fields["heat"] - found.points[:, 0] / 40).max() < 0.05


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o a.ply ball.xyz", "ball.xyz: this needs at least"),
        ("-o a.ply --memory 1MB", "would do"),
        ("-o a.ply --memory lots", "such as 2GB"),
    ],
)
def test_what_cannot_be_tiled_is_refused(refusal, words, cause):
    assert cause in refusal(f"{LINE} {words}")
