"""The examples in the core's docstrings."""

import doctest
import pkgutil
from importlib import import_module

import pytest


@pytest.mark.parametrize("package", ["surfrecon.kernels", "surfrecon.learn"])
def test_examples_run(package):
    found = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    results = [doctest.testmod(import_module(module.name)) for module in found]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)
