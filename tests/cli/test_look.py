import sys
from unittest.mock import Mock

import laspy
import numpy as np
import pytest
from known_meshes import SURVEY, on_sphere, sheet, sphere, torus
from matplotlib.image import imread

from surfrecon import Mesh


def test_info_counts_classes(command):
    survey = laspy.create(point_format=0)
    survey.x, survey.y, survey.z = np.arange(30.0).reshape(3, 10)
    survey.classification = [2] * 7 + [5] * 3
    survey.write("survey.las")
    facts = command("info survey.las --json").json
    assert (facts["kind"], facts["points_read"]) == ("cloud", 10)
    assert facts["classes"] == {"2": 7, "5": 3}
    assert facts["bounds"] == [[0, 10, 20], [9, 19, 29]]
    assert "Class 2    7 points" in command("info survey.las").out
    assert command("info survey.las --classes 5,9 --json").json["points_read"] == 3


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb", "off", "3mf"])
def test_info_reads_what_save_writes(command, suffix):
    torus().save(f"ring.{suffix}")
    facts = command(f"info ring.{suffix} --json").json
    assert facts["kind"] == "mesh"
    assert {name: facts[name] for name in torus().report} == pytest.approx(torus().report)
    assert "closed, 1 part, 0 holes, genus 1" in command(f"info ring.{suffix}").out


def test_compare_measures_in_the_scans_units(command):
    points = sheet().vertices + SURVEY
    np.savetxt("above.xyz", points + np.array([0, 0, 0.02]))
    sheet().transformed(scale=1000).save("sheet.stl")
    frame = "--scale 1000 --origin {} {} {}".format(*SURVEY)
    facts = command(f"compare sheet.stl above.xyz {frame} --json --preview a.png").json
    assert facts["points_read"] == len(points)
    names = ["mean", "rms", "median", "p95", "max", "bias"]
    assert facts["deviation"] == pytest.approx(dict.fromkeys(names, 0.02))
    assert "--origin" in command("compare sheet.stl above.xyz --json").json["warnings"][0]
    assert imread("a.png").shape[:2] == (1650, 1500)


def test_compare_undoes_what_the_file_records_or_says_what_to_pass(command, refusal):
    np.savetxt("far.xyz", sheet().vertices / 7 - SURVEY)
    far = sheet().transformed(origin=7 * SURVEY, scale=1 / 7)
    far = Mesh(far.vertices, far.faces).turned("-y").resized(77).on_bed()
    far.save("a.ply")
    assert command("compare a.ply far.xyz --json").json["deviation"]["max"] < 1e-6
    far.save("a.stl")
    assert "pass the --origin and --scale" in refusal("compare a.stl far.xyz")
    frame = "--scale {} --origin {} {} {}".format(far.report["scale"], *far.report["origin"])
    Mesh(far.vertices, far.faces).save("bare.ply")
    for words in ("a.stl", "bare.ply --up -y"):
        facts = command(f"compare {words} far.xyz {frame} --json").json
        assert (facts["deviation"]["max"], facts["warnings"]) == (pytest.approx(0, abs=1e-6), [])


def test_compare_with_its_files_swapped(refusal):
    sphere().save("ball.ply")
    assert "mesh first" in refusal("compare ball.xyz ball.ply")


@pytest.fixture
def viewer(monkeypatch):
    window = Mock()
    monkeypatch.setattr(pytest.importorskip("open3d").visualization, "Visualizer", lambda: window)
    monkeypatch.setenv("DISPLAY", "mock")
    return window


def test_view_shows_all_files_together_near_zero(command, viewer):
    sphere(centre=SURVEY).save("far.ply")
    np.savetxt("far.xyz", on_sphere(100) + SURVEY)
    assert command("view far.ply far.xyz").status == 0
    mesh, cloud = (call.args[0] for call in viewer.add_geometry.call_args_list)
    assert np.allclose(mesh.vertices, sphere().vertices, atol=1e-6)
    assert np.allclose(cloud.points, on_sphere(100), atol=1e-6)
    viewer.run.assert_called_once()


def test_view_when_no_window_opens(refusal, viewer):
    viewer.create_window.return_value = False
    assert "--preview" in refusal("view ball.xyz")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no DISPLAY")
def test_view_without_a_screen_does_not_wait(refusal, viewer, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert "--preview" in refusal("view ball.xyz")
    viewer.create_window.assert_not_called()


def test_view_without_the_extra_says_how_to_install_it(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    assert 'pip install "surfrecon[open3d]"' in refusal("view ball.xyz")
