"""The parameters of a radial kernel: its scale, and the further arguments of its formula."""

import inspect
import numbers
from types import FunctionType
from typing import Any

import numpy as np

from surfrecon._support.arguments import floats, number
from surfrecon.errors import InputError

REQUIRED = inspect.Parameter.empty


def checked_scale(scale: Any) -> float | tuple[float, ...]:
    """Return one length, or a tuple with one for each axis."""
    if isinstance(scale, str) or not np.iterable(scale):
        return number("scale", scale)
    if not (lengths := tuple(number("scale", length) for length in scale)):
        raise InputError("scale must be a number, or a list with one for each axis")
    return lengths


def checked_value(name: str, value: Any, kind: type) -> float:
    """Return a parameter's value as a `kind` of number: float or int."""
    real = floats(name, value)
    if real.ndim or (kind is int and real % 1):
        raise InputError(f"{name} must be one {'whole ' * (kind is int)}number, not {value!r}")
    return kind(real)


def split_formula(formula: Any) -> tuple[FunctionType, dict[str, Any]]:
    """Return `formula` as a `Profile` holds it, and each parameter's default or `REQUIRED`.

    An argument whose default is no number, such as a table, is a constant and no parameter.
    """
    function: Any = getattr(formula, "py_func", formula)  # under a numba decorator
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        raise InputError(
            f"radial takes a Python function whose first argument is the radius, not {formula!r}. "
            "Give options by name, as in @radial(support=1.0)"
        )
    _, *arguments = inspect.signature(function, follow_wrapped=False).parameters.values()
    defaults, slots = {}, []
    for argument in arguments:
        name, default = argument.name, argument.default
        if name == "scale" or argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            raise InputError(
                f"the formula {function.__name__} cannot take {argument}. Give each parameter a "
                "name of its own; r has been divided by the kernel's scale already"
            )
        if default is REQUIRED or isinstance(default, numbers.Real):
            defaults[name] = default
            is_whole = argument.annotation in (int, "int") or isinstance(default, bool)
            default = int if is_whole else float
        slots.append(default)
    # Compiled code passes every argument by position.
    code = function.__code__.replace(co_argcount=1 + len(arguments), co_kwonlyargcount=0)
    facts = function.__globals__, function.__name__, tuple(slots) or None, function.__closure__
    return FunctionType(code, *facts), defaults


def parameter_kinds(formula: FunctionType) -> list[type]:
    """`float` or `int` for each parameter of a formula from `split_formula`."""
    return [slot for slot in formula.__defaults__ or () if slot is float or slot is int]
