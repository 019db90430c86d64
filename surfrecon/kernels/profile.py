"""A radial kernel's formula, as a value that compares, pickles and names its machine code."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

Formula = Callable[..., float]


@dataclass(frozen=True)
class Profile:
    """A function of a radius, with the globals it reads frozen, and zero beyond `support`.

    Each further argument has a default: `float` or `int` for a parameter, else a constant.
    """

    formula: FunctionType = field(compare=False)
    support: float
    digest: str

    def __reduce__(self) -> tuple[Any, ...]:
        # By value, because another process may be unable to import the formula's module.
        from numba import cloudpickle

        return _unpickle, (cloudpickle.dumps(self.formula), self.support)

    def __deepcopy__(self, memo: object) -> "Profile":
        return self


class Factor(NamedTuple):
    """profile(r, *parameters), where r = ‖(x − x′)/axes‖/scale."""

    profile: Profile
    scale: float = 1.0
    axes: tuple[float, ...] = ()  # a length for each, or none where all are 1
    parameters: tuple[float, ...] = ()


class Term(NamedTuple):
    """A weight times the product of its factors."""

    weight: float
    factors: tuple[Factor, ...]


def freeze(formula: Any, support: float) -> Profile:
    """Capture `formula` with the present values of the names it reads."""
    frozen = rebuilt(formula, lambda v: v.copy() if type(v) is np.ndarray else v)
    return Profile(frozen, support, digest(frozen, support))


def rebuilt(function: FunctionType, convert: Callable[[Any], Any]) -> FunctionType:
    """Copy `function` into a namespace of its own, with `convert` applied to what it reads."""
    names = _names(function.__code__)
    namespace = {n: convert(function.__globals__[n]) for n in names if n in function.__globals__}
    namespace["__name__"] = __name__
    cells = tuple(CellType(convert(cell.cell_contents)) for cell in function.__closure__ or ())
    defaults = function.__defaults__ and tuple(map(convert, function.__defaults__))
    return FunctionType(function.__code__, namespace, function.__name__, defaults, cells)


def digest(*values: Any) -> str:
    """Hash values so that any edit to a function, or to what it reads, changes the result.

    It is the same in every process, which a pickle of a function is not.
    """
    parts = (part for value in values for part in _describe(value, [], set()))
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:20]


def _describe(value: Any, names: list[str], seen: set[int]) -> Iterator[Any]:
    """Yield what identifies `value`. `names` are the attributes that may be read from a module."""
    # Through numba's decorators, to the function that was written.
    value = inspect.unwrap(value) if callable(value) else value
    inside: list[Any] = []
    if callable(value) and _is_library(getattr(value, "__module__", "")):
        yield value.__module__, getattr(value, "__name__", None) or repr(value)
    elif isinstance(value, FunctionType | ModuleType) and id(value) in seen:
        yield value.__name__
    elif isinstance(value, FunctionType):
        names = _names(value.__code__)
        inside = [value.__code__, value.__defaults__]
        inside += [cell.cell_contents for cell in value.__closure__ or ()]
        inside += [value.__globals__[name] for name in names if name in value.__globals__]
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_library(value.__name__):
            inside = [vars(value)[name] for name in names if name in vars(value)]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        inside = list(value.co_consts)
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        inside = list(value)
    elif hasattr(value, "tobytes") and not isinstance(value, type):
        yield str(getattr(value, "dtype", "")), value.shape, value.tobytes()
    else:
        yield repr(value)
    for item in inside:
        yield from _describe(item, names, seen | {id(value)})


def _is_library(module: str | None) -> bool:
    """Whether a module is one that its users do not edit, so that a name identifies its parts."""
    return str(module).partition(".")[0] in ("math", "numba", "numpy", "scipy")


def _names(code: CodeType) -> list[str]:
    """The global and attribute names in `code` and in the functions nested in it."""
    nested = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return sorted(set(code.co_names).union(*nested))


def _unpickle(formula: bytes, support: float) -> Profile:
    return freeze(pickle.loads(formula), support)
