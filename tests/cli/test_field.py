"""`surfrecon field`, and the score in the summary."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import shapes

import surfrecon


@pytest.fixture(scope="module")
def theta():
    return surfrecon.fit_surface(shapes.sphere() * [1, 0.8, 0.5] + [5e5, 4e6, 10])


@pytest.fixture(autouse=True)
def saved(theta, folder):
    theta.save("egg.surface")


def test_npz_holds_the_grid(command, theta):
    facts = command("field egg.surface --step 0.1 -o egg.npz --json").json
    values, origin = theta.grid(0.1)
    with np.load("egg.npz") as file:
        assert np.array_equal(file["values"], values)
        assert np.array_equal(file["origin"], origin)
        assert file["step"].tolist() == facts["step"] == [0.1] * 3
    assert facts["shape"] == list(values.shape)


def test_vti_holds_it_with_x_running_fastest(command, theta, folder):
    result = command(
        "field egg.surface -o egg.vti --bounds 499999 4000000 10 500001 4000000.5 10.1"
    )
    assert "129 x 33 x 8" in result.out
    head, data = (folder / "egg.vti").read_bytes().split(b'<AppendedData encoding="raw">')
    image = ElementTree.fromstring(head + b"</VTKFile>").find("ImageData")
    origin, step, extent = (
        np.array(image.get(key).split(), float) for key in ("Origin", "Spacing", "WholeExtent")
    )
    data, shape = data.partition(b"_")[2], extent[1::2].astype(int) + 1
    values = np.frombuffer(data, "<f4", int.from_bytes(data[:8], "little") // 4, 8)
    places = origin + step * np.column_stack(np.unravel_index(range(len(values)), shape, "F"))
    assert len(values) == shape.prod()
    np.testing.assert_allclose(values, theta.distance(places), atol=1e-6)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("egg.surface -o egg.npz --step 0.00001", "GB is available"),
        ("egg.surface -o egg.ply", ".npz or .vti"),
        ("egg.surface -o egg.surface", "also an input"),
        ("ball.xyz -o egg.npz", "not a saved surface"),
    ],
)
def test_refusals(refusal, words, cause):
    assert cause in refusal(f"field {words}")


def test_a_grid_that_the_disk_has_no_room_for_is_refused(refusal, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "its disk has" in refusal("field egg.surface -o egg.npz")


def test_the_summary_prints_the_score_that_the_surface_has_kept(command, theta):
    printed = re.search(r"Held out +(\S+)", command("mesh egg.surface -o egg.ply").out)
    assert float(printed[1]) == pytest.approx(theta.report["held_out_error"], rel=0.01)
