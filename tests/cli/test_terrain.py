"""`surfrecon terrain` and `surfrecon volume`, in memory and in tiles."""

import json

import numpy as np
import pytest
import shapely
from sites import PILE, UTM, hills, pile, slope, stored, survey, write_las

from surfrecon.terrain import fit, intake, model, preview

TOE = shapely.Point(UTM[:2]).buffer(7)


@pytest.fixture(autouse=True)
def coarsely(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 2000)
    monkeypatch.setattr(preview, "PIXELS", 30)


@pytest.fixture
def yard(folder):
    write_las(folder / "yard.laz", survey(pile, noise=0.01) + UTM, crs="EPSG:32633")
    features = [{"type": "Feature", "properties": {}, "geometry": TOE.__geo_interface__}]
    (folder / "toe.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    return folder


def test_the_summary_names_the_class_the_error_and_the_units(command, yard):
    status, out, err = command("terrain yard.laz -o a.asc --cell-size 0.5 --preview a.png")
    assert (status, err) == (0, "")
    for words in ("2 (ground)", "metre, at points left out", "40 x 40 cells of 0.5 metre"):
        assert words in out
    assert (yard / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_mesh_takes_a_boundary_a_tolerance_and_a_frame(command, yard):
    words = "terrain yard.laz -o a.obj --boundary toe.json --tolerance 0.1 --json --origin"
    facts = command(words, *map(str, UTM)).json
    assert (facts["tolerance"], facts["area"]) == (0.1, pytest.approx(TOE.area))
    low, high = np.array(command("info a.obj --json").json["bounds"])
    np.testing.assert_allclose([*low[:2], *high[:2]], [-7, -7, 7, 7], atol=1e-6)


def test_volumes_over_each_kind_of_base(command, yard):
    np.savetxt("before.xyz", survey(slope, noise=0.01, seed=1) + UTM)
    for base, below in (("", 0), ("--base before.xyz", 0), ("--base -50", 200 * TOE.area)):
        facts = command(f"volume yard.laz --boundary toe.json --json {base}").json
        assert (facts["fill"], facts["cut"]) == pytest.approx((PILE + below, 0), abs=0.4)
        assert facts["net"] == facts["fill"] - facts["cut"]
    out = command("volume yard.laz --preview a.png").out
    assert "cubic metre above the base" in out
    assert "cubic metre below the base" in out
    assert "leaves out what the ground under the pile really does" in out
    assert (yard / "a.png").exists()


def test_the_summary_says_how_the_system_was_allowed_for(command, yard):
    for code, words in ((3857, "0.57"), (4326, "to 'WGS 84 / UTM zone 33N'")):
        points = stored(survey(slope, 500) + UTM, f"EPSG:{code}")
        write_las(yard / "before.las", np.vstack([points, points[:1]]), crs=f"EPSG:{code}")
        assert words in command("volume before.las").out
        # The boundary and the crop are in the first scan's system, for the base too.
        words = "volume yard.laz --base before.las --boundary toe.json --json --crop"
        facts = command(words, *map(str, [*(UTM - 9), *(UTM + 9)])).json
        assert facts["net"] == pytest.approx(PILE, abs=0.4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("terrain yard.laz -o a.jpg", ".tif"),
        ("terrain yard.laz -o a.asc --cell-size 3e-5", "would fill the disk"),
        ("terrain yard.laz -o a.asc --cell-size 1e-30", "would fill any disk"),
        ("terrain yard.laz -o a.asc --tolerance 1", "takes no tolerance"),
        ("terrain yard.laz -o a.ply --cell-size 1", "takes no cell size"),
        ("terrain yard.laz -o a.xml --scale 2", "takes no scale"),
        ("terrain yard.laz -o a.asc --boundary ball.xyz", "ball.xyz: it is not a GeoJSON"),
        ("terrain yard.laz -o a.asc --boundary none.json", "none.json"),
        ("terrain yard.laz -o a.asc --memory 100MB", "500MB would do"),
        ("terrain yard.laz west.las -o a.asc", "different coordinate systems"),
        ("volume yard.laz --base west.las", "different coordinate systems"),
        ("volume yard.laz --base nan", "finite"),
    ],
)
def test_refusals(refusal, yard, line, cause):
    write_las(yard / "west.las", survey(slope, 100) + UTM, crs='LOCAL_CS["site",UNIT["metre",1]]')
    assert cause in refusal(line)


@pytest.fixture
def whole(command, folder):
    """The grid of a site with a lake and birds, made in one piece."""
    points = survey(hills, 6000, 0.01)
    points[::500, 2] += 30  # birds
    write_las(folder / "site.las", points[np.hypot(*points.T[:2]) > 4] + UTM)
    assert "tiles" not in command("terrain site.las -o a.asc --cell-size 0.5 --json").json
    return (folder / "a.asc").read_bytes()


def test_tiles_give_the_same_bytes_and_leave_nothing(command, folder, whole, monkeypatch):
    for module in (fit, intake):
        monkeypatch.setattr(module, "BYTES_PER_POINT", 150_000)
    facts = command("terrain site.las -o a.asc --cell-size 0.5 --memory 500MB --json").json
    assert facts["tiles"] > 4
    assert (folder / "a.asc").read_bytes() == whole
    assert not list(folder.glob("surfrecon-*"))


def test_a_cluster_gives_the_same_bytes(folder, whole, monkeypatch):
    monkeypatch.setattr(fit, "MOST_POINTS", 3000)
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(**options, **quiet, local_directory=folder / "dask") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        fit.open_terrain("site.las", client=client) as h,
    ):
        assert h.save("a.asc", cell_size=0.5)["tiles"] > 1
        assert len(h.mesh(0.2).faces) > 20
        assert h.volume(0)["fill"] == pytest.approx(400 * UTM[2], rel=0.01)
    assert (folder / "a.asc").read_bytes() == whole
