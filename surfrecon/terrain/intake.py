"""Taking a survey in within the memory allowed: held whole if it fits, and else through files."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surfrecon._support.arguments import number
from surfrecon.cloud.read import count_points, stream_points
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike
from surfrecon.kernels.profile import digest
from surfrecon.terrain.scans import Scans
from surfrecon.tiles.budget import BASE, memory_budget, shown_size
from surfrecon.tiles.folder import clear, working_folder
from surfrecon.tiles.source import READING
from surfrecon.tiles.store import FolderStore
from surfrecon.tiles.workers import Workers

if TYPE_CHECKING:
    from surfrecon.terrain.ground.sieve import Sieve

# Measured peaks, with a margin.
BYTES_PER_POINT = 200  # of a block while it is made
BYTES_PER_THREAD = 150e6  # of the work on one window
_PLANNING_POINTS = 100_000  # from which the tiles are drawn


class Intake:
    """The memory, the workers and the folders of one run. The folders go when `stack` closes.

    With no `workdir`, all is held in memory. `paths` are refused if they can be neither held nor
    streamed. `most` is the number of points that can be held.
    """

    def __init__(
        self,
        stack: ExitStack,
        memory: str | float | None = None,
        client: Any = None,
        workdir: PathLike | None = None,
        threads: int | None = None,
        paths: Sequence[Path] = (),
    ) -> None:
        budget = np.inf if workdir is None else memory_budget(memory)
        for path in paths:
            if count_points(path) is None and BASE + READING * os.path.getsize(path) > budget:
                stream_points(path, chunk=1)  # refuses it, and says what can be streamed
        self.workers, self.spare = Workers(client, threads), _spare(budget)
        self.spare_on_workers = _spare(self.workers.memory, " for a worker's thread")
        self.most = 0 if client else self.spare / BYTES_PER_POINT
        self._stack, self._workdir = stack, Path(workdir or ".")

    def first_pass(self, scans: Scans) -> tuple[list[np.ndarray], np.ndarray]:
        """All the points, or none if they are too many to hold; and an even subsample."""
        held, some = [], []
        for points in scans:
            some.append(points[:: scans.declared // _PLANNING_POINTS + 1].copy())
            held.append(points)
            if scans.used > self.most:
                held.clear()
        return held, np.concatenate(some)

    def store(self, purpose: str) -> FolderStore:
        """A store in a new folder."""
        key = digest(os.getpid(), id(self), purpose)
        folder = self._stack.enter_context(working_folder(self._workdir, key))
        self._stack.callback(clear, folder)  # sorting is quick, so an interrupted run keeps nothing
        return FolderStore(folder, self.workers)

    def sieve(
        self, scans: Scans, held: list[np.ndarray], some: np.ndarray, building: float | None
    ) -> "Sieve":
        """Find the ground, after the `first_pass`."""
        from surfrecon.terrain.ground.sieve import Sieve, grid_for

        grid = grid_for(some, scans.used, scans.placement, building)
        if held:
            return Sieve(held, grid, self.spare, None)
        spare = self.spare if self.most else self.spare_on_workers
        return Sieve(scans, grid, spare, self.store("ground"))


def checked_building(building: Any) -> float | None:
    """The option that gives the width of the largest building."""
    return None if building is None else number("building", building)


def _spare(budget: float, holder: str = "") -> float:
    """The bytes that are left for points and windows."""
    if budget < (least := BASE + BYTES_PER_THREAD):
        raise InputError(
            f"{shown_size(budget)} of memory{holder} is too little; {shown_size(least)} would do"
        )
    return budget - BASE
