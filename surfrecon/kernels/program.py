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
from surfrecon.kernels.profile import Factor, Profile, Term, digest, freeze, rebuilt


class RadialProgram(NamedTuple):
    """A sum of terms, each a product of factors weight · profile(r · inverse_scale, *parameters).

    The first five arrays have a row per factor. Term t holds those in `starts[t]:starts[t+1]`.
    Each of the `metrics` is one way to measure r: a multiplier for each axis.
    """

    addresses: NDArray[np.intp]
    inverse_scales: Floats
    weights: Floats
    parameters: Floats
    measures: NDArray[np.intp]  # the row of `metrics` that gives its r
    starts: NDArray[np.intp]
    metrics: Floats


def assemble(terms: list[Term], dim: int) -> RadialProgram:
    """Compile the profiles of `terms`, unless that is done, and lay them out for `dim` axes."""
    kinds = list(dict.fromkeys(factor.axes for term in terms for factor in term.factors)) or [()]
    factors: list[Factor] = []
    weights, starts = [], [0]
    for weight, own in terms:
        factors += own or [Factor(_ONE, axes=kinds[0])]
        weights += [weight] + [1.0] * (len(own) - 1)
        starts.append(len(factors))
    width = max(len(factor.parameters) for factor in factors)
    return RadialProgram(
        np.array([_address(factor.profile) for factor in factors], np.intp),
        np.array([1 / factor.scale for factor in factors], np.float64),
        np.array(weights, np.float64),
        np.array([(*factor.parameters, *[0] * width)[:width] for factor in factors], np.float64),
        np.array([kinds.index(factor.axes) for factor in factors], np.intp),
        np.array(starts, np.intp),
        1 / np.array([axes or [1] * dim for axes in kinds], np.float64),
    )


@inner
def is_uneven(metrics: Floats) -> bool:
    """Whether any axis has a multiplier other than 1. Most kernels can skip them."""
    uneven = False
    for row in range(len(metrics)):
        for axis in range(metrics.shape[1]):
            uneven |= metrics[row, axis] != 1
    return uneven


def _type_call(
    typing: Any, address: Any, radii: Any, scale: Any, weight: Any, parameters: Any, out: Any
) -> Any:
    """Call the compiled `_profile_loop` at `address` on three arrays. Gives 0 if it failed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, given, target = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (1, 4, 5)
        )
        done = cgutils.alloca_once_value(builder, context.get_constant(numba.intp, 0))
        arguments = [source.data, source.nitems, *values[2:4], given.data, target.data, done]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        return builder.load(done)

    return numba.intp(address, radii, scale, weight, parameters, out), generate


_call: Any = intrinsic(_type_call)


@uncounted
def apply_profile(program: RadialProgram, radii: Floats, out: Floats, scratch: Floats) -> None:
    """Set out[i] = k at the i-th pair of samples, for as many as `radii` tells of.

    `radii` holds the distances of all pairs by the program's first metric, then by the next.
    The arrays are contiguous and do not overlap. `scratch` has room for twice the pairs.
    """
    addresses, inverse_scales, weights, parameters, measures, starts, metrics = program
    count = len(radii) // len(metrics)
    factor, spare = scratch[:count], scratch[count:]
    done = 1
    for term in range(len(starts) - 1):
        product = spare if term else out
        for f in range(starts[term], starts[term + 1]):
            own, later = radii[measures[f] * count : (measures[f] + 1) * count], f > starts[term]
            target = factor if later else product
            done &= _call(addresses[f], own, inverse_scales[f], weights[f], parameters[f], target)
            if later:
                for i in range(count):
                    product[i] *= factor[i]
        if term:
            for i in range(count):
                out[i] += product[i]
    if not done:
        for i in range(count):
            out[i] = np.nan


# Stand-ins: each profile gets a copy of `_profile_loop` in which these names are its own.
_formula: Any = None
_arguments: Any = None
_support = 0.0


def _profile_loop(
    radii: Any, count: int, inverse_scale: float, weight: float, given: Any, out: Any, done: Any
) -> None:
    arguments = _arguments(given)
    for i in range(count):
        r = radii[i] * inverse_scale
        out[i] = 0.0 if r > _support else weight * _formula(r, *arguments)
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
    arguments, formula.__defaults__ = _unpacking(formula.__defaults__ or (), key), None
    namespace = {"__name__": __name__, "_formula": inner(formula), "_support": profile.support}
    namespace["_arguments"] = inner(arguments)
    loop = FunctionType(_profile_loop.__code__, namespace)
    loop.__qualname__ = f"profile_{key}"
    pointer = numba.types.CPointer(numba.float64)
    flag = numba.types.CPointer(numba.intp)
    signature = numba.void(pointer, numba.intp, *[numba.float64] * 2, pointer, pointer, flag)
    try:
        return callback(loop, signature)
    except Exception as error:  # numba's errors have no common base class
        raise InputError(
            f"the radial formula {formula.__name__} cannot be compiled ({_reason(error)}). It must "
            "return one real number, using arithmetic, math, NumPy's scalar functions and "
            "numba.njit helpers. A parameter is a float unless it is annotated as int. Pairwise "
            "takes any Python function"
        ) from error


def _unpacking(slots: tuple[Any, ...], key: str) -> Any:
    """The function from the array of a formula's parameters to all its arguments after r."""
    # numba builds a tuple of mixed types only from source that spells each item out.
    items, at = [], 0
    for number, slot in enumerate(slots):
        is_parameter = slot is float or slot is int
        items.append(f"slot{number}(given[{at}])," if is_parameter else f"slot{number},")
        at += is_parameter
    namespace = {"__name__": __name__} | {f"slot{n}": slot for n, slot in enumerate(slots)}
    function = eval(f"lambda given: ({''.join(items)})", namespace)
    function.__qualname__ = f"arguments_{key}"
    return function


@lru_cache
def _build_settings() -> str:
    return digest(_exp, tuple(sorted(OPTIONS["fastmath"])), OPTIONS["error_model"])


def _reason(error: Exception) -> str:
    """The first line of a numba error that says something."""
    lines = (line.strip() for line in re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines())
    telling = (line for line in lines if line and not line.startswith("Failed in"))
    return next(telling, type(error).__name__).rstrip(".:")
