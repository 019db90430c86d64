"""The compiled inner loop of sequential minimal optimisation; `smo.py` states the problem.

Pairs are chosen by second-order information: Fan, Chen and Lin, JMLR 6 (2005). A search for the
largest float does not vectorise, but one for the largest integer does. So each search maps a score
to an integer of the same order, and keeps the candidate's index in its lowest bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats
from surfrecon._support.compiled import inner, jit

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

CONVERGED = -1
PAUSED = -2
_LOWEST = -(2**63)
_MAGNITUDE = 2**63 - 1
# For coincident samples: the objective is then linear along the pair, and the step goes to a bound.
_LEAST_CURVATURE = 1e-150


class Variables(NamedTuple):
    """The variables being optimised, one entry each."""

    values: Floats
    slopes: Floats
    lower: Floats
    upper: Floats
    diagonal: Floats
    can_rise: Flags
    can_fall: Flags


class Position(NamedTuple):
    """Where the loop stands, so that it can leave to ask for a row and then go on."""

    steps: Indices  # one entry: the steps taken
    pair: Indices  # the variables chosen to rise and to fall, or -1


@jit
def take_steps(
    variables: Variables,
    position: Position,
    rows: Floats,
    slots: Indices,
    last_used: Indices,
    tolerance: float,
    last_step: int,
) -> int:
    """Optimise pairs. Return CONVERGED, PAUSED at `last_step`, or a variable whose row is missing.

    Variable v's row of K is `rows[slots[v]]`, unless its slot is -1.
    """
    values, slopes, lower, upper, diagonal, can_rise, can_fall = variables
    steps, pair = position
    index_bits = 1
    while index_bits < len(values):
        index_bits = 2 * index_bits + 1
    if pair[0] < 0:
        # Steps of zero. The first finds a level for the second.
        for _ in range(2):
            pair[0] = _update(
                slopes, slopes[pair[0]], 0.0, diagonal, diagonal, can_rise, index_bits
            )

    while steps[0] < last_step:
        i = pair[0]
        if i < 0:
            return CONVERGED
        if slots[i] < 0:
            return i
        row_i = rows[slots[i]]
        last_used[slots[i]] = 2 * steps[0] + 1
        if pair[1] < 0:
            j, violation = _partner(i, slopes, diagonal, row_i, can_fall, index_bits)
            if not violation > tolerance:
                return CONVERGED
            pair[1] = j
        j = pair[1]
        if slots[j] < 0:
            return j
        last_used[slots[j]] = 2 * steps[0] + 2

        room_i, room_j = upper[i] - values[i], values[j] - lower[j]
        curvature = max(diagonal[i] + diagonal[j] - 2 * row_i[j], _LEAST_CURVATURE)
        step = min((slopes[i] - slopes[j]) / curvature, room_i, room_j)
        # A variable that reaches a bound gets it exactly, or rounding would leave it free.
        values[i] = upper[i] if step >= room_i * (1 - 1e-13) else values[i] + step
        values[j] = lower[j] if step >= room_j * (1 - 1e-13) else values[j] - step
        for v in (i, j):
            can_rise[v], can_fall[v] = values[v] < upper[v], values[v] > lower[v]
        pair[0] = _update(slopes, slopes[i], step, row_i, rows[slots[j]], can_rise, index_bits)
        pair[1] = -1
        steps[0] += 1
    return PAUSED


@inner
def _update(
    slopes: Floats,
    level: float,
    step: float,
    row_i: Floats,
    row_j: Floats,
    can_rise: Flags,
    index_bits: int,
) -> int:
    """Apply a step to the slopes. Return the steepest variable that can rise, or -1.

    Slopes are compared less `level`, which is near them, so the index overwrites no needed digit.
    """
    best: Any = _LOWEST
    for v in range(len(slopes)):
        slope = slopes[v] - step * (row_i[v] - row_j[v])
        slopes[v] = slope
        bits = np.float64(slope - level).view(np.int64)
        # Negative floats count backwards.
        key = ((bits ^ ((bits >> 63) & _MAGNITUDE)) & ~index_bits) | v
        best = max(best, key if can_rise[v] else _LOWEST)
    return -1 if best == _LOWEST else best & index_bits


@inner
def _partner(
    i: int, slopes: Floats, diagonal: Floats, row: Floats, can_fall: Flags, index_bits: int
) -> tuple[int, float]:
    """Return the variable whose fall, with i's rise, gains most, and the largest violation."""
    top, own = slopes[i], diagonal[i]
    best: Any = 0
    widest: Any = 0
    for v in range(len(slopes)):
        gap = top - slopes[v]
        gain = gap * gap / max(own + diagonal[v] - 2 * row[v], _LEAST_CURVATURE)
        eligible = can_fall[v] & (gap > 0)
        key = (np.float64(gain).view(np.int64) & ~index_bits) | v
        best = max(best, key if eligible else 0)
        widest = max(widest, np.float64(gap).view(np.int64) if eligible else 0)
    return best & index_bits, np.int64(widest).view(np.float64)


@jit
def squeeze_rows(memory: Floats, width: int, old_slots: Indices, columns: Indices) -> None:
    """Keep some rows and columns of a matrix of `width`, in place. Both lists ascend."""
    for slot in range(len(old_slots)):
        source, target = old_slots[slot] * width, slot * len(columns)
        for c in range(len(columns)):
            memory[target + c] = memory[source + columns[c]]
