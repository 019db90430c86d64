"""The rows in which a spreadsheet sums up its other rows. They are no points."""

import re

import numpy as np

# As in "Total", "Grand total" and "Pegs total", which may stand between groups of rows.
TOTAL = re.compile(r"(?i)((\b|sub)(total(s|e|es)?|totaal|totaux)|summe|ergebnis)\W*$")
# These could also be a surveyor's codes for real points, such as SUM for a summit.
STATISTIC = re.compile(
    r"(?i)(sum(s|a|ma)?|som(me|ma)?|gesamt|count|anzahl|mean|average|avg|median|mittel(wert)?"
    r"|moyenne|media|promedio|min(imum)?|max(imum)?|range|(std?|standard)[. ]*(dev(iation)?)?)\W*"
)
_CLOSE = 0.01  # A sum may be shown with fewer digits, or be one of values that were then rounded.


def may_hold_total(text: str) -> bool:
    """Whether `TOTAL` could match any cell. This is far quicker than that."""
    lower = text.lower()
    return any(stem in lower for stem in ("tota", "summe", "ergebnis"))


def without_sums(table: np.ndarray) -> np.ndarray:
    """The table without a last or a first row that is the sum of the others, whatever its label."""
    if len(table) > 3:
        for row, others in ((table[-1], table[:-1]), (table[0], table[1:])):
            if _is_sum(row, others):
                return others
    return table


def _is_sum(row: np.ndarray, others: np.ndarray) -> bool:
    # A real point can be the sum too, such as the centre of a symmetric shape. But it would not
    # lie outside the box of all the others. A few of them settle that for nearly every table.
    for rows in (others[:: 1 + len(others) // 1000], others):
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        if not (outside := (row < low) | (row > high)).any():
            return False
    sums = others.sum(axis=0, where=np.isfinite(others))
    equal = abs(row - sums) <= _CLOSE * np.maximum(abs(sums), high - low)
    return bool(equal.sum() >= 3 and (equal & outside).any())
