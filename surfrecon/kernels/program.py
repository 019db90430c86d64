"""Radial kernels as data for compiled loops.

Each profile is compiled to a C function over an array of radii, and a program lists their
addresses. Every program has the same type, so a loop that takes one is compiled once for all
kernels and is found in the disk cache.
"""

import re
import threading
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats
from surfrecon._support.compiled import OPTIONS, callback, inner, uncounted
from surfrecon.errors import InputError
from surfrecon.kernels.exponential import _exp, vectorizable
from surfrecon.kernels.profile import Profile, Term, digest, freeze, rebuilt


class RadialProgram(NamedTuple):
    """A sum of terms, each a product of factors weight · profile(r · inverse_scale).

    The first three arrays have an entry per factor. Term t holds those in `starts[t]:starts[t+1]`.
    """

    addresses: NDArray[np.intp]
    inverse_scales: Floats
    weights: Floats
    starts: NDArray[np.intp]


def assemble(terms: list[Term]) -> RadialProgram:
    """Compile the profiles of `terms`, unless that is done, and lay them out."""
    addresses, inverse_scales, weights, starts = [], [], [], [0]
    for weight, factors in terms:
        for position, (profile, scale) in enumerate(factors or [(_ONE, 1.0)]):
            addresses.append(_address(profile))
            inverse_scales.append(1 / scale)
            weights.append(1.0 if position else weight)
        starts.append(len(addresses))
    return RadialProgram(
        np.array(addresses, np.intp),
        np.array(inverse_scales, np.float64),
        np.array(weights, np.float64),
        np.array(starts, np.intp),
    )


def _type_call(typing: Any, address: Any, radii: Any, scale: Any, weight: Any, out: Any) -> Any:
    """Call the compiled `_profile_loop` at `address` on two arrays. Gives 0 if it failed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(radii)(context, builder, values[1])
        target = context.make_array(out)(context, builder, values[4])
        done = cgutils.alloca_once_value(builder, context.get_constant(numba.intp, 0))
        arguments = [source.data, source.nitems, values[2], values[3], target.data, done]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        return builder.load(done)

    return numba.intp(address, radii, scale, weight, out), generate


_call: Any = intrinsic(_type_call)


@uncounted
def apply_profile(program: RadialProgram, radii: Floats, out: Floats, scratch: Floats) -> None:
    """Set out[i] = k(radii[i]) for i < len(radii).

    The arrays are contiguous and do not overlap. `scratch` is at least twice as long as `radii`.
    """
    addresses, inverse_scales, weights, starts = program
    count = len(radii)
    factor, spare = scratch[:count], scratch[count:]
    done = 1
    for term in range(len(starts) - 1):
        product = spare if term else out
        first = starts[term]
        done &= _call(addresses[first], radii, inverse_scales[first], weights[first], product)
        for f in range(first + 1, starts[term + 1]):
            done &= _call(addresses[f], radii, inverse_scales[f], weights[f], factor)
            for i in range(count):
                product[i] *= factor[i]
        if term:
            for i in range(count):
                out[i] += product[i]
    if not done:
        for i in range(count):
            out[i] = np.nan


# Stand-ins: each profile gets a copy of `_profile_loop` in which these two names are its own.
_formula: Any = None
_support = 0.0


def _profile_loop(
    radii: Any, count: int, inverse_scale: float, weight: float, out: Any, done: Any
) -> None:
    for i in range(count):
        r = radii[i] * inverse_scale
        out[i] = 0.0 if r > _support else weight * _formula(r)
    # If the formula raises, numba prints the exception and returns without getting here.
    done[0] = 1


_ONE = freeze(lambda r: 1.0, np.inf)
# Never emptied, because programs hold bare addresses into this code.
_compiled: dict[Profile, Any] = {}
_lock = threading.Lock()


def _address(profile: Profile) -> int:
    with _lock:
        if profile not in _compiled:
            _compiled[profile] = _compile(profile)
        return _compiled[profile].address


def _compile(profile: Profile) -> Any:
    """Return the `cfunc` of a profile, from the disk cache if it is there."""
    # numba files a cached function under its name and ignores its globals. So the name is a hash
    # of all that the machine code depends on.
    key = digest(profile.formula, profile.support, _build_settings())
    formula = rebuilt(profile.formula, vectorizable)
    formula.__qualname__ = f"formula_{key}"
    namespace = {"__name__": __name__, "_formula": inner(formula), "_support": profile.support}
    loop = FunctionType(_profile_loop.__code__, namespace)
    loop.__qualname__ = f"profile_{key}"
    pointer = numba.types.CPointer(numba.float64)
    flag = numba.types.CPointer(numba.intp)
    signature = numba.void(pointer, numba.intp, numba.float64, numba.float64, pointer, flag)
    try:
        return callback(loop, signature)
    except Exception as error:  # numba's errors have no common base class
        raise InputError(
            f"the radial formula {formula.__name__} cannot be compiled ({_reason(error)}). It must "
            "return one real number, using arithmetic, math, NumPy's scalar functions and "
            "numba.njit helpers. Pairwise takes any Python function"
        ) from error


@lru_cache
def _build_settings() -> str:
    return digest(_exp, tuple(sorted(OPTIONS["fastmath"])), OPTIONS["error_model"])


def _reason(error: Exception) -> str:
    """The first line of a numba error that says something."""
    lines = (line.strip() for line in re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines())
    telling = (line for line in lines if line and not line.startswith("Failed in"))
    return next(telling, type(error).__name__).rstrip(".:")
