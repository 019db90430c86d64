"""What only a whole process shows: imports, signals, a full disk, a terminal, compilation."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from known_meshes import sphere

from surfrecon.cli.ahead import compiling_ahead

pytestmark = pytest.mark.usefixtures("folder")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and terminals")

# The command, with one triangle in place of the reconstruction.
SCRIPT = """
import os, sys, numpy, surfrecon
from surfrecon.cli import main
made = surfrecon.Mesh(numpy.eye(3), [[0, 1, 2]])
surfrecon.reconstruct_file = lambda _, output, **__: made.save(output) or made.report
{}
sys.exit(main("reconstruct ball.xyz -o old.ply".split()))
"""


def python(*words, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([sys.executable, *words], text=True, **streams | options)


def libraries_loaded_by(line):
    script = "import sys, surfrecon.cli as cli; assert cli.main() == 0; print(*sys.modules)"
    loaded = python("-c", script, *line.split(), check=True).stdout.splitlines()[-1].split()
    return set(loaded) & {"numpy", "numba", "scipy", "matplotlib", "trimesh", "rich", "pydantic"}


def test_help_loads_nothing_heavy():
    assert libraries_loaded_by("reconstruct --help") == set()


def test_reconstructing_to_ply_loads_only_the_compiler_and_what_that_imports():
    assert libraries_loaded_by("reconstruct ball.xyz -o ball.ply") <= {"numpy", "numba", "scipy"}


@posix
def test_ctrl_c_during_the_imports_prints_nothing():
    script = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda *event: event[0] == "import" and event[1][0] == "{}" and interrupt())
def interrupt(): signal.raise_signal(signal.SIGINT)
from surfrecon.cli import main
main(["info", "ball.xyz"])
"""
    for library in ("click", "numpy"):
        done = python("-c", script.format(library))
        assert (done.returncode, done.stderr) == (130, "")


def assert_untouched():
    assert sorted(os.listdir()) == ["ball.xyz", "old.ply"]
    assert Path("old.ply").read_text() == "old"


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_the_write_loses_nothing(name):
    Path("old.ply").write_text("old")
    interrupt = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name})"
    )
    done = python("-c", SCRIPT.format(interrupt))
    assert done.returncode == 128 + signal.Signals[name]
    assert "Traceback" not in done.stderr
    assert_untouched()


@posix
def test_a_write_that_runs_out_of_room_loses_nothing():
    Path("old.ply").write_text("old")
    limit = (
        "made.save('warm.ply'); os.remove('warm.ply')\n"  # It may write a cache.
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    )
    done = python("-B", "-c", SCRIPT.format(limit))
    assert (done.returncode, done.stderr) == (1, "error: old.ply: File too large\n")
    assert_untouched()


@posix
def test_a_terminal_gets_progress_with_time_left():
    ours, theirs = os.openpty()
    work = (
        "import time; from surfrecon._support.parallel import report\n"
        "def save(*_, **__):\n"
        "    for done in (1, 2, 4): time.sleep(0.01); report('Fitting', done, 8)\n"
        "made.save = save"
    )
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT.format(work)],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while block := terminal.read(4096):
                shown += block
        out = process.stdout.read()
    assert all(text in shown for text in (b"Fitting", b"50%", b"0:00:"))
    assert b"1 face" in out
    assert b"\x1b" not in out


def test_the_list_of_loops_is_up_to_date_and_other_scans_need_no_more():
    script = f"""
import runpy, numpy, surfrecon
from surfrecon.cli.ahead import compile_listed
compile_listed()
lister = runpy.run_path({str(Path(__file__).parents[2] / "scripts/list_loops.py")!r})
def work():
    land = numpy.random.default_rng(0).random((3000, 3)) * [1, 1, 0.01]
    surfrecon.reconstruct_file("ball.xyz", "a.glb", viewpoint=(0, 0, 3), faces=99, size=1)
    surfrecon.reconstruct_file("ball.xyz", "a.stl", crop=[[-2] * 3, (2, 2, 0.7)], surface="closed")
    surfrecon.reconstruct(land, voxel_size=0.05).thickened(0.1).save("a.3mf")
    surfrecon.reconstruct([land, land + [0.3, 0, 0.02]], viewpoint=[(0, 0, 3), (1, 0, 3)])
    lister["reconstruct_all"]()
print(*lister["lines_of"](work), sep="\\n", end="")
"""
    advice = "run scripts/list_loops.py; if that misses these, add a scan to it that needs them"
    assert python("-c", script, check=True).stdout.splitlines() == [], advice


def test_the_processes_that_compile_ahead_end_with_the_run(monkeypatch):
    monkeypatch.setattr("surfrecon.cli.ahead.available_memory", lambda: 2e9)
    others = psutil.Process().children()
    with compiling_ahead(64):
        helpers = set(psutil.Process().children()) - set(others)
        assert sorted(helper.cmdline()[-2:] for helper in helpers) == [["0", "2"], ["1", "2"]]
    assert not any(helper.is_running() for helper in helpers)


def test_only_the_first_run_says_that_it_compiles(folder):
    sphere().save("ball.ply")
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first, second = (python("-m", "surfrecon", "info", "ball.ply", env=fresh) for _ in range(2))
    assert first.stderr == "Compiling for this machine. Later runs will not need to.\n"
    assert second.stderr == ""
    assert first.stdout == second.stdout != ""
