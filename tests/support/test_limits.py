"""The limits of control groups, in made-up trees, and those on the size of arguments."""

import math

import numpy as np
import pytest

from surfrecon import InputError
from surfrecon._support import cgroups, parallel
from surfrecon._support.arguments import number, whole
from surfrecon._support.memory import available_memory


@pytest.fixture
def tree(tmp_path, monkeypatch):
    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(parallel, "_quota", cgroups.cpu_quota)
    return make


def test_the_tightest_limit_above_a_job_holds_and_its_other_processes_count(tree):
    files = {
        "slurm/memory.max": 9000,
        "slurm/job/memory.max": 5000,
        "slurm/job/memory.stat": "anon 1000\nfile 3000\nshmem 200",
        "slurm/job/cpu.max": "50000 100000",
        "slurm/job/step/memory.max": "max",
        "slurm/job/step/cpu.max": "max 100000",
        "slurm/other/memory.max": 1,
    }
    tree("0::/slurm/job/step", files)
    assert (cgroups.memory_left(100), cgroups.cpu_quota()) == (3800, 0.5)
    assert (available_memory(), parallel.thread_count()) == (0, 1)
    with parallel.running(np.int64(3)):
        assert parallel.thread_count() == 3


def test_version_1_in_a_container_that_sees_only_its_own_group(tree):
    files = {
        "memory/memory.limit_in_bytes": 5000,
        "cpu/cpu.cfs_quota_us": 250_000,
        "cpu/cpu.cfs_period_us": 100_000,
        "cpu/docker/cpu.cfs_quota_us": -1,
        "cpu/docker/cpu.cfs_period_us": 100_000,
    }
    tree("4:memory:/docker/a:b\n3:cpu,cpuacct:/docker/a:b\n1:name=systemd:/", files)
    assert (cgroups.memory_left(100), cgroups.cpu_quota()) == (4900, 2.5)


def test_without_control_groups_there_is_no_limit(tree):
    assert cgroups.memory_left(100) == cgroups.cpu_quota() == math.inf


@pytest.mark.parametrize("value", [1e300, 1e-300, 10**400, np.inf, np.nan, -1, np.True_, "1"])
@pytest.mark.parametrize("check", [number, whole])
def test_arguments_that_would_overflow_are_named(check, value):
    with pytest.raises(InputError, match=r"^size must"):
        check("size", value)


@pytest.mark.parametrize("value", [np.float16(3), np.uint8(3), np.longdouble(3), np.array(3)])
def test_numpy_scalars_become_plain_numbers(value):
    assert repr((number("size", value), whole("size", value))) == "(3.0, 3)"
