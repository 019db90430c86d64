"""Named jobs, whose results are kept in memory or, for tiles, in files."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

Job = Callable[[], Any]


class Store(Protocol):
    """Where the blocks' results are kept, and who works them out."""

    def run(self, stage: str, jobs: Mapping[str, Job]) -> list[Job]:
        """Do the named jobs. For each, return a function that gives its result."""


class InMemory:
    """The `Store` of a run in this process's memory."""

    def run(self, stage: str, jobs: Mapping[str, Job]) -> list[Job]:
        return [partial(_same, job()) for job in jobs.values()]


def _same(result: Any) -> Any:
    return result
