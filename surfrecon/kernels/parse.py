"""Kernels from the text that they print as. Nothing in the text is executed."""

import ast
import operator
from collections.abc import Mapping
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


def parse_kernel(text: str, own: Mapping[str, Any] | None = None) -> Kernel:
    """Rebuild an expression of built-in kernels. Case is ignored; a bare name has its defaults.

    `own` has further names: kernels, and what makes one when it is called.

    >>> parse_kernel("matern + 0.1 * Gaussian(scale=2)")
    Matern(nu=2.5, scale=1.0) + 0.1 * Gaussian(scale=2.0)
    """
    try:
        kernel = _evaluate(ast.parse(text.strip(), mode="eval").body, own or {})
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


def _evaluate(node: ast.expr, own: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() | None):
            return node.value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item, own) for item in items]
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand, own)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _combine(
                _OPERATORS[type(node.op)], _evaluate(node.left, own), _evaluate(node.right, own)
            )
        case ast.Name(id=name) if name in own:
            return own[name] if isinstance(own[name], Kernel) else own[name]()
        case ast.Call(func=ast.Name(id=name)) if name in own:
            return _call(own[name], node, own)
        case ast.Name(id=name) if name.lower() in _BUILT_IN:
            return _BUILT_IN[name.lower()]()
        case ast.Call(func=ast.Name(id=name)) if name.lower() in _BUILT_IN:
            return _call(_BUILT_IN[name.lower()], node, own)
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _METHODS:
            if isinstance(kernel := _evaluate(owner, own), Kernel):
                return _call(getattr(kernel, method), node, own)
    raise ValueError(f"{ast.unparse(getattr(node, 'func', node))} is not known")


def _call(function: Any, node: ast.Call, own: Mapping[str, Any]) -> Kernel:
    options = {str(option.arg): _evaluate(option.value, own) for option in node.keywords}
    return function(*(_evaluate(argument, own) for argument in node.args), **options)


def _combine(operation: Any, left: Any, right: Any) -> Any:
    left, right = (x if isinstance(x, Kernel) else float(x) for x in (left, right))
    if operation is operator.pow and right > _HIGHEST_POWER:
        raise ValueError(f"powers go up to {_HIGHEST_POWER}")
    return operation(left, right)
