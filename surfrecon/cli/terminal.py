"""Messages and progress, on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from surfrecon._support.parallel import Progress, running, thread_count
from surfrecon.cli.options import Running
from surfrecon.cli.signals import unwinding
from surfrecon.cli.startup import collect_seldom, load
from surfrecon.errors import InputWarning

_COMPILING = "Compiling for this machine. Later runs will not need to."
_UNCACHED = "Compiling. To spare later runs, set NUMBA_CACHE_DIR to a writable folder."

warned: ContextVar[list[str]] = ContextVar("warned")
"""The warnings that the command has printed so far."""


def say(message: str) -> None:
    """Print one line. No file name or header text in it can steer the terminal."""
    from surfrecon.formats.write_text import printable

    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning as one line, once, and keep it in `warned`."""
    shown: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.append(str(message))
            say(f"warning: {message}")

    warned.set(shown)
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = show
        yield


@contextmanager
def working(run: Running, fits: bool = False) -> Iterator[None]:
    """Apply `--threads` to the work inside, and show its progress unless `--quiet`.

    Work that `fits` a surface and meshes it has most to compile, and uses all its threads for that.
    """
    load("surfrecon.file_to_file" if fits else "numba")
    from surfrecon.formats.las import on_all_cores

    with unwinding(), ExitStack() as stack:
        stack.callback(on_all_cores.reset, on_all_cores.set(run.threads is None))
        compilers = (run.threads or thread_count()) if fits else 1
        stack.enter_context(_compiling_once(run.quiet, compilers))
        shown = not run.quiet and sys.stderr.isatty()
        progress = stack.enter_context(_progress_bar()) if shown else None
        stack.enter_context(running(run.threads, progress))
        yield


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """One bar, for the stage in hand. It leaves nothing behind."""
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    task = bars.add_task("Starting", total=None)
    shown = ("", 0)

    def show(stage: str, done: int, total: int) -> None:
        nonlocal task, shown
        if shown != (stage, total):
            bars.remove_task(task)
            task = bars.add_task(stage[:1].upper() + stage[1:], total=total or None)
            shown = (stage, total)
        bars.update(task, completed=done)

    with bars:
        yield show


@contextmanager
def _compiling_once(quiet: bool, compilers: int) -> Iterator[None]:
    """Explain the wait when numba starts on a loop of ours that its cache lacks.

    A run that had to compile the fit goes on to compile what other scans would need. Where it may
    have several `compilers`, the others are processes that compile the later stages meanwhile.
    """
    from numba.core import event

    class Watcher(event.Listener):
        started, fitted = False, False

        def on_start(self, compiling: Any) -> None:
            loop = compiling.data["dispatcher"]
            module = loop.py_func.__module__
            if not module.startswith("surfrecon.") or not loop.targetoptions.get("nogil"):
                return
            self.fitted |= bool(loop.stats.cache_path) and module.startswith("surfrecon.surface.")
            if not self.started and not quiet:
                say(_COMPILING if loop.stats.cache_path else _UNCACHED)
            if not self.started and compilers > 1 and loop.stats.cache_path:
                from surfrecon.cli.ahead import compiling_ahead

                helpers.enter_context(compiling_ahead(compilers))
            collect_seldom()
            self.started = True

        def on_end(self, ended: Any) -> None:
            """Listeners must have this method."""

    with ExitStack() as helpers, event.install_listener("numba:compile", watcher := Watcher()):
        yield
        if watcher.fitted:
            from surfrecon.cli.ahead import compile_listed

            compile_listed()
