"""An exponential made of plain arithmetic, which a loop can run in vector registers.

The C library's is a call per number, and would be most of the cost of a Gaussian Gram matrix.
"""

import math
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

# Adding 1.5·2⁵² rounds to an integer, and leaves that integer in the low bits.
_ROUND = 1.5 * 2.0**52
_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has 32 bits, so that its multiples are exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# On |x| ≤ ln(2)/2, the first term left out is 4e-18.
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


def vectorizable(value: Any) -> Any:
    """Return `value`, with this exponential in the place of that of `math` or NumPy."""
    if value is math.exp or value is np.exp:
        return exp
    if value is math or value is np:
        twin = ModuleType(value.__name__)
        vars(twin).update(vars(value), exp=exp)
        return twin
    return value


def exp(x: Any) -> Any:
    """eˣ. In compiled code a float goes through `_exp`."""
    return np.exp(x)


def _exp(x: Any) -> Any:
    """eˣ = 2ᵏ·eʳ with k = round(x/ln 2), to about one unit in the last place."""
    # Beyond these the result is 0 or infinity. Comparisons let NaN through.
    y = -746.0 if x < -746.0 else x
    y = 710.0 if y > 710.0 else y
    shifted = y * _LOG2_E + _ROUND
    k = shifted - _ROUND
    r = (y - k * _LN2_HIGH) - k * _LN2_LOW
    series = 0.0
    for i in range(len(_TAYLOR)):
        series = series * r + _TAYLOR[i]
    power = np.float64(shifted).view(np.int64) - np.float64(_ROUND).view(np.int64)
    # Two factors, because 2ᵏ itself is out of range at both ends.
    first = np.int64(((power >> 1) + 1023) << 52).view(np.float64)
    second = np.int64((power - (power >> 1) + 1023) << 52).view(np.float64)
    return series * first * second


# No reordering here: it would cancel the rounding step and merge the two parts of ln 2.
@overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True}, strict=False)
def _choose(x: Any) -> Any:
    return _exp if x == numba.float64 else lambda x: np.exp(x)
