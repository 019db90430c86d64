"""The results of a run's jobs, each in a file of the working folder."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from surfrecon._support.jobs import Job
from surfrecon.tiles import archive
from surfrecon.tiles.folder import tile_file
from surfrecon.tiles.workers import Workers


class FolderStore(NamedTuple):
    """A `Store` that skips the jobs whose results an earlier run has left."""

    folder: Path
    workers: Workers

    def run(self, stage: str, jobs: Mapping[str, Job]) -> list[Job]:
        """Do the named jobs. For each, return a function that loads its result in any process."""
        paths = {tile_file(self.folder, name): job for name, job in jobs.items()}
        self.workers.run(self.folder, stage, [partial(_keep, *each) for each in paths.items()])
        return [partial(archive.load, path) for path in paths]


def _keep(path: Path, job: Job) -> None:
    if not path.exists():
        archive.save(path, job())
