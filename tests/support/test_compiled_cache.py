"""Cached machine code is made again when anything that it inlines changes, or it is damaged."""

import errno
import subprocess
import sys

import numba
import pytest

from surfrecon._support.code_cache import code_cache
from surfrecon._support.compiled import inner

FILES = {
    "constants.py": "STEP = 1\n",
    "deep.py": "@inner\ndef start():\n    return 10\n",
    "helpers.py": (
        "from constants import STEP\nfrom deep import start\n"
        "@inner\ndef helper():\n    return start() + STEP\n"
    ),
    "loops.py": (
        "from helpers import helper\n@jit\ndef loop():\n    return helper()\n"
        "print(loop(), len(loop.stats.cache_hits))\n"
    ),
}


def write(folder, file, text):
    (folder / file).write_text(f"from surfrecon._support.compiled import inner, jit\n{text}")


def run(folder):
    script = f"import sys; sys.path.append({str(folder)!r}); import loops"
    return subprocess.check_output([sys.executable, "-B", "-c", script], text=True).split()


@pytest.mark.parametrize(("name", "value"), [("deep.py", 201), ("constants.py", 30)])
def test_a_change_in_another_file_is_compiled(tmp_path, name, value):
    for file, text in FILES.items():
        write(tmp_path, file, text)
    assert [run(tmp_path), run(tmp_path)] == [["11", "0"], ["11", "1"]]
    write(tmp_path, name, FILES[name].replace("1", "20"))
    assert run(tmp_path) == [str(value), "0"]


def test_a_cached_loop_loads_no_compiler_and_a_new_loop_can_still_call_it(tmp_path):
    loops = """
import sys, numba, numpy as np
@jit
def loop(x):
    return np.searchsorted(np.sort(x), np.arange(2.0)) + (hash("text") == hash("text"))
print(*loop(np.array([3, 0.5])), "scipy.linalg" in sys.modules)
print(numba.njit(lambda x: loop(x).sum())(np.array([3, 0.5])))
"""
    write(tmp_path, "loops.py", loops)
    assert [run(tmp_path), run(tmp_path)] == [["1", "2", "True", "3"], ["1", "2", "False", "3"]]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Call a loop as a new process would, and return its value and whether it was in the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def call(half=21):
        def double(x):
            return 2 * x

        loop = numba.njit(double)
        loop._cache = code_cache(double)
        return loop(half), bool(loop.stats.cache_hits)

    return call


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[: len(old) // 2],
        lambda old: bytes(len(old)),
        lambda old: old[:150] + bytes(20) + old[170:],
    ],
)
def test_a_damaged_file_is_compiled_and_saved_again(start, tmp_path, suffix, damage):
    start()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [(42, False), (42, True)]


def test_code_that_another_process_saved_for_other_types_is_not_run(start, tmp_path):
    assert [start(21), start(0.25)] == [(42, False), (0.5, False)]
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert [start(0.25), start(0.25)] == [(0.5, False), (0.5, True)]


def test_a_full_cache_folder_does_not_stop_the_run(start, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.replace", full)
    assert start() == (42, False)


def test_a_helper_is_compiled_once_for_all_constants_and_only_as_part_of_its_callers():
    @inner
    def twice(x):
        return 2 * x

    @inner
    def both(x):
        return twice(x) + twice(3)

    assert numba.njit(lambda x: both(x) + both(1) + twice(4))(10) == 26 + 8 + 8
    (compiled,) = twice.overloads.values()
    assert compiled.fndesc.llvm_func_name not in compiled.library.get_llvm_str()
