"""Refuse a bad output path before the work starts."""

import os
from collections.abc import Sequence
from pathlib import Path

from surfrecon.errors import InputError


def check_outputs(
    inputs: Sequence[Path], *outputs: tuple[Path | None, Sequence[str] | None], ascii: bool = False
) -> None:
    """Check each (path, allowed suffixes). None stands for no file, and for any suffix."""
    from surfrecon.formats.atomic import check_writable
    from surfrecon.formats.write_file import check_format

    taken = set()
    for path, suffixes in outputs:
        if path is None:
            continue
        check_writable(path, inputs=inputs)
        if suffixes:
            check_format(path, suffixes, ascii=ascii)
        if (place := os.path.normcase(os.path.realpath(path))) in taken:
            raise InputError(f"cannot write {path}: it is named for two outputs")
        taken.add(place)
