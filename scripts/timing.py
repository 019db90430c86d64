"""What the benchmarks share: clocks and verdicts."""

import contextlib
import math
import subprocess
import time
from collections.abc import Callable
from typing import Any

import psutil


def race(repeats: int, **entrants: Callable[[], Any]) -> tuple[list[float], list[Any]]:
    """Run the entrants in turn, so that a drift in load is shared. Print and return best times."""
    best, results = dict.fromkeys(entrants, math.inf), {}
    for _ in range(repeats):
        for name, run in entrants.items():
            start = time.perf_counter()
            results[name] = run()
            best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"  {name:<12} {seconds:8.3f} s")
    return list(best.values()), list(results.values())


def peak_megabytes(*command: object) -> float:
    """Run a command to its end, and return the most memory that it was seen to hold."""
    process, peak = psutil.Popen([str(word) for word in command]), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak / 1e6


def verdict(finding: str, met: bool) -> bool:
    print(f"  {finding}: {'met' if met else 'MISSED'}")
    return met
