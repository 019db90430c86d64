"""The refusal of dense arrays that would not fit in memory."""

from surfrecon._support.cgroups import memory_left
from surfrecon.errors import InputError

# Entries of a block of a Gram matrix, where one is evaluated in parts: 32 MB.
BLOCK_ENTRIES = 1 << 22


def require_memory(rows: int, columns: int, *, copies: int = 1, task: str, instead: str) -> None:
    """Raise `InputError` unless `copies` float64 arrays of this shape fit in memory."""
    needed = 8 * copies * rows * columns
    if needed > 8 * BLOCK_ENTRIES and needed > (available := available_memory()):
        raise InputError(
            f"{task} needs {needed / 1e9:,.1f} GB for a dense {rows:,} × {columns:,} matrix and "
            f"its workspace, and {available / 1e9:,.1f} GB is available. {instead}"
        )


def available_memory() -> int:
    """The bytes that this process can still take."""
    import psutil

    allowed = memory_left(psutil.Process().memory_info().rss)
    return int(max(min(psutil.virtual_memory().available, allowed), 0))
