"""Compile all that a reconstruction can need during the first one, on all cores.

`loops.jsonl` lists those loops with the types of their arguments, in the order in which a run meets
them. While the run compiles its way forward, other processes take first what is long and comes
late. So the run seldom has to wait for a long loop, or to compile one that another has begun.
`scripts/list_loops.py` writes the list.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import types
from numba.extending import is_jitted

from surfrecon._support.memory import available_memory
from surfrecon.cli.startup import collect_seldom

LIST = Path(__file__).with_name("loops.jsonl")
_MOST_HELPERS = 7  # more would wait for the longest loop
_BYTES_EACH = 800e6  # twice what a helper takes


@contextmanager
def compiling_ahead(threads: int) -> Iterator[None]:
    """Meanwhile, have a process for each further thread fill numba's cache."""
    count = min(threads - 1, _MOST_HELPERS, int(available_memory() / _BYTES_EACH))
    nothing: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with ExitStack() as stack:
        for number in range(count):
            # Without -P, a file in the user's folder could stand in for a module.
            command = [sys.executable, "-P", "-m", __name__, str(number), str(count)]
            stack.callback(stack.enter_context(subprocess.Popen(command, **nothing)).kill)
        yield


def compile_listed(helper: int = 0, helpers: int = 0) -> None:
    """Compile the listed loops that the cache lacks: all in their order, or one helper's share."""
    loops: list[tuple[int, Any, list[Any]]] = []
    for name, *arguments in map(json.loads, LIST.read_text().splitlines()):
        # A line that is out of date must not spoil a run. Its loop is compiled when it is called.
        with suppress(Exception):
            loop = _named(name)
            loops.append((_length(loop) * len(loops) ** 2, loop, arguments))
    if helpers:
        loops = sorted(loops, key=lambda each: -each[0])[helper::helpers]
    for _, loop, arguments in loops:
        with suppress(Exception):
            loop.compile(tuple(map(_numba_type, arguments)))


def _length(loop: Any) -> int:
    """The bytecode of a loop and of all that it calls, which the time to compile it follows."""
    code, names = loop.py_func.__code__, loop.py_func.__globals__
    called = [names[name] for name in code.co_names if is_jitted(names.get(name))]
    return len(code.co_code) + sum(map(_length, called))


def _named(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(f"surfrecon.{module}"), member)


def _numba_type(written: Any) -> Any:
    """Of a number, "int64"; an array, "float64 2 C"; a tuple, a list; a named tuple, a dict."""
    if isinstance(written, list):
        return types.BaseTuple.from_types(list(map(_numba_type, written)))
    if isinstance(written, dict):
        ((name, fields),) = written.items()
        return types.BaseTuple.from_types(list(map(_numba_type, fields)), _named(name))
    name, *array = written.split()
    item = getattr(types, name)
    return types.Array(item, int(array[0]), array[1], "readonly" in array) if array else item


if __name__ == "__main__":
    collect_seldom()
    compile_listed(*map(int, sys.argv[1:]))
