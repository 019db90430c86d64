"""The limits that Linux control groups set on a container, a Slurm job or a systemd slice.

The system's own figures show the whole machine. A limit may stand on the process's group or on any
group above it, and the tightest one holds. Both versions of the interface are read.
"""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
# Memory that cannot be handed back, unlike the cache of files, under its names in both versions.
_HELD = ("anon", "shmem", "total_rss", "total_shmem")


def memory_left(own: int) -> float:
    """The bytes that the groups still allow a process that holds `own`. Infinite with no limit."""
    left = math.inf
    for group in _groups("memory"):
        if limits := [limit for name in _MEMORY_LIMITS for limit in _numbers(group / name)]:
            words = _read(group / "memory.stat").split()
            counts = dict(zip(words[::2], words[1::2], strict=False))
            held = sum(int(counts.get(name, 0)) for name in _HELD)
            left = min(left, min(limits) - max(held, own))
    return left


def cpu_quota() -> float:
    """The cores' worth of time that the groups allow. Infinite with no quota."""
    cores = math.inf
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match [number for name in names for number in _numbers(group / name)]:
                case [quota, period]:
                    cores = min(cores, quota / period)
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it. Not all of them need exist."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        # Version 2 has one tree, which names no controller.
        if not controllers or controller in controllers.split(","):
            mount, group = _MOUNT / (controllers and controller), PurePosixPath(name.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a file. "max" and -1, which both mean no limit, are left out."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
