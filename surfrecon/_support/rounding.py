"""Round numbers, for lengths that people read."""

import math


def round_above(length: float) -> float:
    """The least of 1, 2 and 5 times a power of ten that is not below `length`."""
    return min(value for value in _around(length, 1, 2, 5) if value >= length)


def round_below(length: float) -> float:
    """The largest of 1, 2, 2.5 and 5 times a power of ten that is not above `length`."""
    return max(value for value in _around(length, 1, 2, 2.5, 5) if value <= length)


def _around(length: float, *digits: float) -> list[float]:
    power = math.floor(math.log10(length))
    return [float(f"{each}e{power + shift}") for shift in (-1, 0, 1) for each in digits]
