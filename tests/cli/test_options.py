"""What the command line does around the reconstruction, which is replaced by a known mesh."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import trimesh
from known_meshes import SURVEY, on_sphere

from surfrecon.cli.summary import show
from surfrecon.kernels import Matern

COMMANDS = ["reconstruct", "align", "mesh", "normals", "info", "compare", "view"]
TENT = "from surfrecon.kernels import radial\n@radial\ndef tent(r): return max(1.0 - r, 0.0) ** 2\n"


def test_options_reach_the_library(command, calls):
    command(
        "reconstruct ball.xyz ball.xyz -o a.ply --crop -2 -2 0 2 2 2 --keep-outliers --flip "
        "--viewpoint 1 -2 3 --surface open --noise 0.01 --smooth 2 --kernel matern(nu=1.5) "
        "--voxel-size 0.1 --trim 0.2 --fill-holes 0.3 --keep-largest --tolerance 0.02 "
        "--clip -inf -1 0 inf inf 1 --up -y --size 80 --on-bed --no-align"
    )
    command("reconstruct ball.xyz ball.xyz -o a.ply --viewpoint 1 2 3 --viewpoint 4 5 6")
    command("reconstruct ball.xyz -o a.ply --fill-holes all")
    flags = dict.fromkeys(["keep_outliers", "flip", "keep_largest", "on_bed"], True)
    lengths = {"noise": 0.01, "voxel_size": 0.1, "trim": 0.2, "fill_holes": 0.3, "tolerance": 0.02}
    others = {"viewpoint": (1, -2, 3), "surface": "open", "smooth": 2, "kernel": Matern(nu=1.5)}
    boxes = {"crop": ((-2, -2, 0), (2, 2, 2)), "clip": (-np.inf, -1, 0, np.inf, np.inf, 1)}
    given = {name: value for name, value in calls[0].items() if value not in (None, False)}
    assert given.pop("paths") == 2 * [Path("ball.xyz")]
    assert given == flags | lengths | others | boxes | {"up": "-y", "size": 80}
    assert (calls[0]["align"], calls[1]["align"]) == (False, True)
    assert calls[1]["viewpoint"] == [(1, 2, 3), (4, 5, 6)]
    assert calls[2]["fill_holes"] == "all"


def test_json_has_no_nan(capsys):
    show({"volume": np.inf, "deviation": {"mean": np.nan}, "bounds": [[np.nan]]}, as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert (facts["volume"], facts["deviation"], facts["bounds"]) == (
        None,
        {"mean": None},
        [[None]],
    )


@pytest.mark.usefixtures("calls")
def test_the_summary_describes_the_file_as_written(command):
    np.savetxt("far.xyz", on_sphere(500) + SURVEY)
    frame = "--origin 500000 5000000 100 --scale 10"
    facts = command(f"reconstruct far.xyz -o a.stl --ascii --faces 300 {frame} --json -q").json
    written = trimesh.load_mesh("a.stl")
    assert Path("a.stl").read_text().startswith("solid")
    assert facts["faces"] == len(written.faces) <= 300
    assert facts["volume"] == pytest.approx(written.volume)
    assert (facts["origin"], facts["scale"]) == ([500000, 5000000, 100], 10)
    assert np.allclose(written.center_mass, [0, 0, 10], atol=0.1)


@pytest.mark.usefixtures("calls")
def test_quiet_keeps_only_warnings_and_each_is_one_line(command):
    assert command("reconstruct ball.xyz -o a.stl --quiet") == (0, "", "")
    np.savetxt("far.xyz", on_sphere(500) + SURVEY)
    status, out, err = command("reconstruct far.xyz -o a.stl --quiet")
    assert (status, out) == (0, "")
    assert err.startswith("warning: STL holds single precision")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ball.xyz", "--output"),
        ("absent.xyz -o a.ply", "absent.xyz: no such file"),
        ("ball.xyz -o a.fbx", "must end in"),
        ("ball.xyz -o no/a.ply", "no folder"),
        ("ball.xyz -o a.glb --ascii", "binary format"),
        ("ball.xyz old.ply -o ./old.ply", "also an input"),
        ("ball.xyz -o a.ply --save-surface ball.xyz", "also an input"),
        ("ball.xyz -o a.ply --kernel k.py:tent --save-surface k.py", "also an input"),
        ("ball.xyz -o a.ply --save-surface a.ply", "two outputs"),
        ("ball.xyz -o a.ply --preview a.jpg", "must end in .png"),
        ("ball.xyz -o old.ply --voxel-size 0", "--voxel-size"),
        ("ball.xyz -o old.ply --noise nan", "--noise"),
        ("ball.xyz -o old.ply --scale -1", "--scale"),
        ("ball.xyz -o old.ply --scale 1e300", "scale must"),
        ("ball.xyz -o old.ply --size 1 --scale 2", "one of them"),
        ("ball.xyz -o old.ply --fields heat", "no field 'heat'"),
        ("ball.xyz -o old.ply --clip 5 5 5 6 6 6", "leaves nothing"),
        ("ball.xyz -o old.ply --viewpoint 1 nan 3", "--viewpoint"),
        ("ball.xyz -o old.ply --viewpoint 1 up 3", "--viewpoint"),
        ("ball.xyz -o old.ply --fill-holes some", "the word all"),
        ("ball.xyz -o old.ply --origin 0 inf 0", "--origin"),
        ("ball.xyz -o old.ply --faces 0", "--faces"),
        ("ball.xyz -o old.ply --threads 0", "--threads"),
        ("ball.xyz -o old.ply --surface shut", "--surface"),
        ("ball.xyz -o old.ply --classes ground", "--classes"),
        ("ball.xyz -o old.ply --crop 1 2", "--crop"),
        ("ball.xyz -o old.ply --depth 8", "--depth"),
        ("ball.xyz -o old.ply --kernel cubical", "built-in kernels are"),
        ("ball.xyz -o old.ply --kernel k.py", "k.py:NAME"),
        ("ball.xyz -o old.ply --kernel absent.py:tent", "absent.py: no such file"),
        ("ball.xyz -o old.ply --kernel k.py:hut", "defines no 'hut'"),
        ("ball.xyz -o old.ply --kernel k.py:radial", "not a kernel"),
        ("ball.xyz -o old.ply --kernel bad.py:tent", "bad.py, line 2: ZeroDivisionError"),
    ],
)
def test_bad_input_is_refused_before_the_work(refusal, words, cause):
    np.savetxt("ball.xyz", np.eye(3))  # A fit would be refused for another cause.
    Path("old.ply").write_text("old")
    Path("k.py").write_text(TENT)
    Path("bad.py").write_text("\n1 / 0\n")
    assert cause in refusal(f"reconstruct {words}")


@pytest.mark.parametrize(("name", "value"), [("tent", 0.25), ("wide", 0.5625)])
def test_a_kernel_from_a_file(command, calls, name, value):
    Path("my kernels.py").write_text(f"{TENT}wide = tent(scale=2.0)\n")
    command("reconstruct ball.xyz -o a.ply --kernel", f"my kernels.py:{name}")
    assert calls[0]["kernel"]([[0.0]], [[0.5]]).item() == value


@pytest.mark.usefixtures("calls")
def test_names_stay_text(command, refusal):
    name = "[red]ü\x1b[2J\n"
    assert r"[red]ü\x1b[2J\n.xyz" in refusal("reconstruct -o a.ply", f"{name}.xyz")
    assert "No such option" in refusal("reconstruct -o a.ply", f"--{name}")
    assert r"[red]ü\x1b[2J\n.ply" in command("reconstruct ball.xyz -o", f"{name}.ply").out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(command, name):
    status, out, _ = command(f"{name} --help")
    examples = [line for line in out.splitlines() if line.startswith("    surfrecon ")]
    assert status == 0
    assert examples
    for example in examples:
        # Their files do not exist, which is status 1. A mistake in the words would be 2.
        assert command("", *shlex.split(example)[1:]).status == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_option(command, name):
    pages = (Path(__file__).parents[2] / "docs" / page for page in ("cli.md", "align.md"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    flags = {word for word in command(f"{name} --help").out.split() if word.startswith("--")}
    assert [flag for flag in flags if f"`{flag.rstrip('.,')}" not in manual] == []


def test_no_command_lists_the_commands(command):
    status, _, err = command("")
    assert status == 2
    assert all(name in err for name in COMMANDS)
