"""Replace a file in one step, so that a failed write leaves the old one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from surfrecon.errors import InputError

PathLike = str | os.PathLike[str]

# Inside `all_or_none`: each finished draft, with the file whose place it will take.
_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting", default=None)


def check_writable(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `InputError` unless a file can be written at `path` and it is none of `inputs`."""
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir():
            cause = "it is a folder"
        elif not target.parent.is_dir():
            cause = f"there is no folder {target.parent}"
        elif target.exists() and not target.is_file():
            cause = "it is not a regular file"
        elif target.exists() and any(os.path.exists(p) and target.samefile(p) for p in inputs):
            cause = "it is also an input"
        elif target.exists() and not os.access(target, os.W_OK):
            cause = "it is read-only"
        elif not os.access(target.parent, os.W_OK | os.X_OK):
            cause = "its folder is read-only"
        else:
            return
    except OSError as error:
        cause = str(error.strerror).lower()
    raise InputError(f"cannot write {os.fspath(path)}: {cause}")


def check_outputs(paths: Iterable[PathLike | None], inputs: Iterable[PathLike] = ()) -> None:
    """`check_writable` for each path that is not None. No two of them may be the same file."""
    inputs, taken = list(inputs), set()
    for path in (path for path in paths if path is not None):
        check_writable(path, inputs=inputs)
        if (place := os.path.normcase(os.path.realpath(path))) in taken:
            raise InputError(f"cannot write {os.fspath(path)}: it is named for two outputs")
        taken.add(place)


@contextmanager
def all_or_none() -> Iterator[None]:
    """Hold back the files that `replacing` writes inside, until all of them are on the disk."""
    if _waiting.get() is not None:
        yield
        return
    drafts: dict[Path, Path] = {}
    token = _waiting.set(drafts)
    try:
        yield
        _swap_in(drafts)
    finally:
        _waiting.reset(token)
        for draft in drafts:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` if the block ends without an exception.

    A symbolic link is written through, and a replaced file's permissions are kept.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    draft = _beside(target)
    with all_or_none(), errors_naming(path, draft):
        drafts = _waiting.get()
        assert drafts is not None
        try:
            with open(draft, "xb") as file:
                with suppress(OSError):  # No old file, or a file system without permissions.
                    shutil.copymode(target, draft)
                yield file
                _flush(file)
            drafts[draft] = target
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def _beside(target: Path) -> Path:
    # Not tempfile, whose files only their owner can read.
    return target.with_name(f".surfrecon-{secrets.token_hex(8)}.part")


def _swap_in(drafts: dict[Path, Path]) -> None:
    """Rename each draft. Old files are set aside until the last is in, to be put back otherwise."""
    last = next(reversed(drafts), None)
    asides = {draft: _beside(target) for draft, target in drafts.items() if draft != last}
    try:
        for draft, target in drafts.items():
            with errors_naming(target, draft):
                if draft != last and target.exists():
                    os.replace(target, asides[draft])
                os.replace(draft, target)
    finally:
        failed = last is not None and last.exists()
        for draft, aside in asides.items():
            if not failed:
                aside.unlink(missing_ok=True)
            elif aside.exists():
                os.replace(aside, drafts[draft])
            elif not draft.exists():
                drafts[draft].unlink()


@contextmanager
def errors_naming(path: PathLike, draft: Path | None = None) -> Iterator[None]:
    """Name `path` in an error that names no file, such as a full disk, or only its `draft`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def _flush(file: BinaryIO) -> None:
    """Wait for the disk: some file systems report that they are full only now."""
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
