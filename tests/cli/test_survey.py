"""`surfrecon ground` and `surfrecon section`, and `terrain` and `volume` on a raw scan."""

import json

import pytest
from sites import PILE, SITE, UTM, pile, survey, write_las
from trimesh import creation

from surfrecon import Mesh
from surfrecon.terrain import fit, intake, model


@pytest.fixture
def yard(folder, monkeypatch):
    """A pile, and a container of 24 cubic metres."""
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 2000)
    points = survey(lambda x, y: pile(x, y) + 2 * ((abs(x) < 3) & (abs(y - 7) < 1)), noise=0.01)
    write_las(folder / "yard.laz", points + UTM, 0, SITE)


def test_a_raw_scan_is_classified_or_cleared_on_the_way(command, yard):
    assert "Class 2" in command("ground yard.laz -o a.laz").out
    for words, net in (("a.laz", PILE), ("yard.laz --ground", PILE), ("yard.laz", PILE + 24)):
        assert command(f"volume {words} --json").json["net"] == pytest.approx(net, rel=0.03)
    out = command("terrain yard.laz -o a.dxf --interval 0.5").out
    assert "points kept" in out
    assert "lines, every 0.5 metre" in out
    facts = command("terrain a.laz -o a.asc --cell-size 1 --all-points --json").json
    assert facts["points_used"] == 4000


def test_bare_earth_in_tiles_has_the_same_bytes(command, yard, folder, monkeypatch):
    command("terrain yard.laz -o a.geojson")
    for module in (fit, intake):
        monkeypatch.setattr(module, "BYTES_PER_POINT", 100_000)
    assert command("terrain yard.laz -o b.geojson --memory 500MB --json").json["tiles"] > 1
    assert (folder / "a.geojson").read_bytes() == (folder / "b.geojson").read_bytes()


def test_a_scan_is_reconstructed_and_cut(command):
    facts = command("section ball.xyz --at 0,0,0.6 --normal 0 0 1 -o a.svg --json").json
    assert [outline["area"] for outline in facts["outlines"]] == [pytest.approx(2.01, abs=0.03)]


def test_a_mesh_file_is_cut_in_its_crs(command, folder):
    room = creation.box([5, 4, 2])
    Mesh(room.vertices + UTM, room.faces, report={"crs": SITE}).save("room.ply")
    out = command("section room.ply --at z=150.5 -o a.geojson").out
    assert "z=150.5: length 18, area 20, 4 segments" in out
    (feature,) = json.loads((folder / "a.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"][0] == pytest.approx([13.43, 55.04], abs=0.01)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ground yard.laz -o yard.laz", "also an input"),
        ("ground yard.laz -o a.tif", ".laz"),
        ("ground yard.laz ball.xyz -o a.laz", "each kind apart"),
        ("terrain yard.laz -o a.asc --interval 1", "takes no interval"),
        ("terrain yard.laz -o a.dxf --tolerance 1", "takes no tolerance"),
        ("terrain yard.laz -o a.asc --all-points --classes 2", "not both"),
        ("section ball.xyz --at z=0 -o a.ply", ".dxf"),
        ("section ball.xyz --at 1.2 -o a.dxf", "z=1.2"),
    ],
)
def test_refusals(refusal, yard, line, cause):
    assert cause in refusal(line)
