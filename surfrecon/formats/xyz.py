"""Points from columns of text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from surfrecon.errors import InputError
from surfrecon.formats.scan import Scan, assemble
from surfrecon.formats.text import decode, regular_rows


def read(path: Path, columns: Sequence[str] | None = None) -> Iterator[Scan]:
    """Yield the table's points."""
    table = regular_rows(decode(path.read_bytes()).split("\n"))
    if table is None:
        raise InputError("it is not a table of numbers")
    names = columns or ("x", "y", "z", "nx", "ny", "nz")
    yield assemble(dict(zip(names, table.T, strict=False)))
