"""Kernels from the text that they print as. Nothing in the text is executed."""

import ast
import operator
from typing import Any

from surfrecon import kernels
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel

_BUILT_IN = {
    name.lower(): kind
    for name, kind in vars(kernels).items()
    if isinstance(kind, type)
    and issubclass(kind, Kernel)
    and kind not in (Kernel, kernels.Pairwise)
}
_METHODS = ("exp", "normalized", "polynomial")
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
# A power is stored as that many coefficients, and the text may come from a file.
_HIGHEST_POWER = 100


def parse_kernel(text: str) -> Kernel:
    """Rebuild an expression of built-in kernels. Case is ignored; a bare name has its defaults.

    >>> parse_kernel("matern + 0.1 * Gaussian(scale=2)")
    Matern(nu=2.5, scale=1.0) + 0.1 * Gaussian(scale=2.0)
    """
    try:
        kernel = _evaluate(ast.parse(text.strip(), mode="eval").body)
        if isinstance(kernel, Kernel):
            return kernel
        reason = "it names no kernel"
    except InputError:
        raise
    except SyntaxError as error:
        reason = error.msg
    except (ArithmeticError, MemoryError, RecursionError, TypeError, ValueError) as error:
        reason = str(error).replace(".__init__()", "")
    names = ", ".join(sorted(kind.__name__ for kind in _BUILT_IN.values()))
    raise InputError(f"cannot read the kernel {text!r}: {reason}. The built-in kernels are {names}")


def is_builtin(kernel: Kernel) -> bool:
    """Whether `parse_kernel(repr(kernel))` gives this very kernel back."""
    try:
        return parse_kernel(repr(kernel)) == kernel
    except InputError:
        return False


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() | None):
            return node.value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item) for item in items]
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _combine(_OPERATORS[type(node.op)], _evaluate(node.left), _evaluate(node.right))
        case ast.Name(id=name) if name.lower() in _BUILT_IN:
            return _BUILT_IN[name.lower()]()
        case ast.Call(func=ast.Name(id=name)) if name.lower() in _BUILT_IN:
            return _call(_BUILT_IN[name.lower()], node)
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _METHODS:
            if isinstance(kernel := _evaluate(owner), Kernel):
                return _call(getattr(kernel, method), node)
    raise ValueError(f"{ast.unparse(getattr(node, 'func', node))} is not known")


def _call(function: Any, node: ast.Call) -> Kernel:
    options = {str(option.arg): _evaluate(option.value) for option in node.keywords}
    return function(*map(_evaluate, node.args), **options)


def _combine(operation: Any, left: Any, right: Any) -> Any:
    left, right = (x if isinstance(x, Kernel) else float(x) for x in (left, right))
    if operation is operator.pow and right > _HIGHEST_POWER:
        raise ValueError(f"powers go up to {_HIGHEST_POWER}")
    return operation(left, right)
