"""Eight doubles as one value in compiled loops, so that eight small systems advance together.

Numba's own vectoriser leaves short loops scalar. LLVM maps this type onto whatever vector
registers the processor has. `+`, `-`, `*` and `/` act lane by lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # callers leave out the typing context, which its types miss
WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> tuple[Any, Any]:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The eight floats from `offset` on, counted through a C-contiguous array. Unchecked."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, vector = _pointer(context, builder, array, *arguments)
        value = builder.load(pointer, align=4)
        return value if vector == _VECTOR else builder.fpext(value, _VECTOR)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write eight doubles from `offset` on. Unchecked."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2])[0], align=8)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vector = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), generate


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _lanes(_lanes), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        terms = [builder.extract_element(arguments[0], ir.IntType(32)(i)) for i in range(WIDTH)]
        while half := len(terms) // 2:
            terms = [builder.fadd(terms[i], terms[i + half]) for i in range(half)]
        return terms[0]

    return types.float64(_lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda a, b: _lanes if a == b == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
