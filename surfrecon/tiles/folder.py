"""The working folder of one run, which outlives it only if it is interrupted."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from surfrecon.errors import InputError
from surfrecon.tiles.archive import is_complete

MARKER = "surfrecon.lock"
_STEPS = r"plan|(points|survey|layers|fit|coarse|march|piece)-[0-9]+"
_OURS = re.compile(rf"({_STEPS})\.tile|\.surfrecon-[0-9a-f]{{16}}\.part")


def tile_file(folder: Path, *name: object) -> Path:
    """The file of a step, such as ("fit", 3)."""
    return folder / f"{'-'.join(map(str, name))}.tile"


@contextmanager
def working_folder(parent: Path, key: str) -> Iterator[Path]:
    """A folder in `parent` for the run that `key` names, with what that run has finished so far."""
    folder = parent.resolve() / f"surfrecon-tiles-{key}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.is_symlink() or (any(folder.iterdir()) and not (folder / MARKER).is_file()):
            raise InputError(f"cannot work in {folder}: it holds files that are not surfrecon's")
        marker = (folder / MARKER).open("ab")
    except OSError as error:
        raise InputError(f"cannot work in {parent}: {str(error.strerror).lower()}") from None
    locked = False
    try:
        with marker:
            _lock(marker, folder)
            locked = True
            _discard_damaged(folder)
            yield folder
            # On Windows a file that any program has open, such as a virus scanner, cannot be
            # deleted. The result is written by now, so that must not fail the run.
            with suppress(PermissionError):
                clear(folder)
    finally:
        with suppress(OSError):
            if locked and os.listdir(folder) == [MARKER]:
                (folder / MARKER).unlink()
                folder.rmdir()


def clear(folder: Path) -> None:
    """Delete the files that a run makes, and no other: first the plan, which vouches for them."""
    tile_file(folder, "plan").unlink(missing_ok=True)
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            path.unlink(missing_ok=True)


def _discard_damaged(folder: Path) -> None:
    """Delete the files that were cut short, so that they are made again."""
    for path in folder.glob("*.tile"):
        if _OURS.fullmatch(path.name) and not is_complete(path):
            if path.name.startswith(("plan", "points")):  # these come only all together
                return clear(folder)
            path.unlink()


def _lock(marker: BinaryIO, folder: Path) -> None:
    """Hold the lock until `marker` is closed."""
    from filelock import lock_descriptor

    with suppress(OSError):  # Some file systems have no locks.
        if not lock_descriptor(marker.fileno(), blocking=False):
            raise InputError(f"the same reconstruction is already running in {folder}")
