"""How a formula becomes machine code, and how that code is cached and travels."""

import math
import os
import pickle
import runpy
import subprocess
import sys
from types import ModuleType

import numba
import numpy as np
import pytest

from surfrecon import InputError
from surfrecon.kernels import Gaussian, Polyharmonic, radial
from surfrecon.kernels.program import apply_profile

USER_FILE = """
import math, numba
from surfrecon.kernels import radial
RATE = {rate}

@numba.njit
def helper(r):
    return RATE * r

@radial
def decay(r):
    return math.exp(-helper(r))
"""
REPORT = """
import numpy as np
from surfrecon.kernels import program
out = np.empty(1)
program.apply_profile(decay().program(), np.ones(1), out, np.empty(2))
(compiled,) = program._compiled.values()
print(round(-math.log(out[0])), compiled.cache_hits, len(program.apply_profile.stats.cache_hits))
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def at(kernel, *radii):
    out = np.empty(len(radii))
    apply_profile(kernel.program(), np.array(radii, float), out, np.empty(2 * len(radii)))
    return out


def test_a_new_process_hits_the_cache_until_a_global_is_edited(tmp_path):
    reports = []
    for rate in (2, 2, 3):
        (tmp_path / "user.py").write_text(USER_FILE.format(rate=rate) + REPORT)
        reports.append(python(tmp_path / "user.py", NUMBA_CACHE_DIR=str(tmp_path / "cache")))
    assert reports == ["2 0 0", "2 1 1", "3 0 1"]


def test_a_kernel_from_a_file_works_in_a_process_without_the_file(tmp_path):
    source, saved = tmp_path / "user.py", tmp_path / "kernel.pickle"
    source.write_text(USER_FILE.format(rate=4))
    kernel = 2 * runpy.run_path(str(source))["decay"](scale=2.0)
    saved.write_bytes(pickle.dumps(kernel))
    source.unlink()
    load = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))([[0]], [[1]])[0, 0])"
    for _ in range(2):  # the second process finds the first one's cache
        value = python("-c", load, saved, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert float(value) == pytest.approx(2 * math.exp(-2))


def test_importing_kernels_loads_neither_numba_nor_scipy():
    loaded = "import sys, surfrecon.kernels.parse; print({'numba', 'scipy'} & set(sys.modules))"
    assert python("-c", loaded) == "set()"


def test_a_kernel_keeps_the_globals_it_was_made_with():
    namespace = {"WIDTH": 1.0}
    family = radial(eval("lambda r: WIDTH * r", namespace))
    before = family()
    namespace["WIDTH"] = 2.0
    assert before != family()
    assert [at(before, 1)[0], at(family(), 1)[0]] == [1, 2]


def test_every_kind_of_edit_makes_another_kernel():
    def make(text, **names):
        return radial(eval(text, names))()

    def settings(width):
        module = ModuleType("settings")
        module.WIDTH = width
        return module

    long = np.zeros(5000)
    edited = long.copy()
    edited[2500] = 1
    assert make("lambda r: 2 * r") == make("lambda r: 2 * r")
    assert make("lambda r: 2 * r") != make("lambda r: 3 * r")
    assert make("lambda r: 2 * r") != make("lambda r: 2 + r")
    assert make("lambda r, c=1: c") != make("lambda r, c=2: c")
    assert make("lambda r: m.sin(r)", m=math) != make("lambda r: m.cos(r)", m=math)
    assert make("lambda r: table[2500]", table=long) != make("lambda r: table[2500]", table=edited)
    double, triple = numba.vectorize(lambda r: 2 * r), numba.vectorize(lambda r: 3 * r)
    assert make("lambda r: f(r)", f=double) != make("lambda r: f(r)", f=triple)
    assert make("lambda r: s.WIDTH", s=settings(1)) != make("lambda r: s.WIDTH", s=settings(2))


def test_a_table_edited_in_place_does_not_change_an_earlier_kernel():
    table = np.array([5.0])
    family = radial(lambda r: table[0])
    before = family()
    table[0] = 6.0
    assert [at(family(), 0)[0], at(before, 0)[0]] == [6, 5]


def test_all_programs_have_one_type():
    kernels = [Gaussian(), Polyharmonic() + Gaussian() ** 2 + 1, 0 * Gaussian()]
    assert len({numba.typeof(kernel.program()) for kernel in kernels}) == 1


def test_the_compiled_exponential_is_numpys_to_rounding():
    x = np.concatenate([np.linspace(-750, 712, 20001), [0, -1e300, 1e300, -np.inf, np.inf, np.nan]])
    with np.errstate(over="ignore"):
        expected = np.exp(x)
    np.testing.assert_allclose(at(radial(lambda r: np.exp(r))(), *x), expected, 5e-16, 1e-323)


def test_a_formula_that_cannot_be_compiled_says_why():
    def helper(r):
        return r

    @radial
    def opaque(r):
        return helper(r)

    with pytest.raises(InputError, match=r"opaque cannot be compiled .*helper"):
        opaque()([[0.0]])


@pytest.mark.parametrize("formula", [lambda r: None, lambda r: "one", lambda r: 1j * r])
def test_a_formula_must_return_a_real_number(formula):
    with pytest.raises(InputError, match="one real number"):
        radial(formula)()([[0.0]])


def test_a_formula_that_raises_gives_no_stale_numbers(monkeypatch):
    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)

    @radial
    def picky(r):
        if r > 1:
            raise ValueError("too far")
        return 1.0

    with pytest.raises(InputError, match="NaN"):
        picky()([[0.0], [2.0]])
    assert str(printed[0].exc_value) == "too far"


@pytest.mark.parametrize("formula", [1.0, math.exp, lambda: 0.0])
def test_radial_takes_a_function_of_the_radius(formula):
    with pytest.raises(InputError, match="first argument is the radius"):
        radial(formula)


def test_a_formula_undefined_at_zero_is_reported():
    with pytest.raises(InputError, match="r = 0"):
        radial(lambda r: math.sin(r) / r)()([[0.0]])
