"""How a command ends when it is asked to."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def leaving_quietly() -> AbstractContextManager[None]:
    """Make Ctrl-C end the process with no exception, which an import would turn into another."""
    return _handling(("SIGINT",), lambda number, _: os._exit(128 + number))


def unwinding() -> AbstractContextManager[None]:
    """Make Ctrl-C and other requests to end raise, so that half-written files are removed."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    return _handling(("SIGINT", "SIGTERM", "SIGHUP"), stop)


def ending_at_once() -> AbstractContextManager[None]:
    """Let Ctrl-C end the process inside a foreign loop, where Python's handler never runs."""
    return _handling(("SIGINT",), signal.SIG_DFL)


@contextmanager
def _handling(names: tuple[str, ...], handler: Any) -> Iterator[None]:
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (number for number in signal.Signals if number.name in names):
            # One that is ignored, as under nohup, stays so.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
