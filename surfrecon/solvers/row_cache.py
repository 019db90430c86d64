"""The rows of a Gram matrix that were used last, in a fixed amount of memory."""

import numpy as np

from surfrecon.solvers.smo_steps import Flags, squeeze_rows


class RowCache:
    """Row v of a square matrix is `rows[slots[v]]`, unless its slot is -1.

    It holds at most `size` bytes, but always two rows. Readers note the time in `last_used`.
    """

    def __init__(self, count: int, size: float) -> None:
        self._memory = np.empty(int(min(count * count, max(2 * count, size // 8))))
        self.clear(count)

    def clear(self, count: int) -> None:
        """Forget every row, and make room for rows of `count` entries."""
        capacity = min(count, len(self._memory) // count)
        self.rows = self._memory[: capacity * count].reshape(capacity, count)
        self.slots = np.full(count, -1, np.int64)
        self.last_used = np.full(capacity, -1, np.int64)
        self._owners = np.full(capacity, -1, np.int64)

    def claim(self, row: int) -> int:
        """Give `row` the slot that has gone unused longest. The caller fills it."""
        slot = int(self.last_used.argmin())
        if (owner := self._owners[slot]) >= 0:
            self.slots[owner] = -1
        self.slots[row], self._owners[slot] = slot, row
        return slot

    def keep(self, kept: Flags) -> None:
        """Restrict the matrix to the `kept` rows and columns. Shorter rows make room for more."""
        old_slots = np.flatnonzero((self._owners >= 0) & kept[self._owners])
        owners = (np.cumsum(kept) - 1)[self._owners[old_slots]]
        last_used = self.last_used[old_slots]
        squeeze_rows(self._memory, len(kept), old_slots, np.flatnonzero(kept))
        self.clear(int(kept.sum()))
        self.slots[owners] = np.arange(len(owners))
        self._owners[: len(owners)], self.last_used[: len(owners)] = owners, last_used
