"""Eight doubles as one value in compiled loops, so that eight small tasks advance together.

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
Lanes = Any  # in annotations: the type exists only in compiled code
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


def _in_every_lane(builder: Any, value: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    for lane in range(WIDTH):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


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
        return _in_every_lane(builder, arguments[0])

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


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    """The lesser of each pair of lanes, and `b` where either is NaN."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return _lanes(_lanes, _lanes), generate


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """The greater of each pair of lanes, and `b` where either is NaN."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _lanes(_lanes, _lanes), generate


@intrinsic
def if_below(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """The lanes of `then` where `a` is less than `b`, and else those of `otherwise`."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), generate


@intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set if lane i of `a` is less than that of `b`."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_lanes, _lanes), generate


@intrinsic
def tagged(_: Any, value: Any, mask: Any, tag: Any) -> Any:
    """Each lane with the bits of `mask` replaced by those of `tag`, so that it carries a label."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value, mask, tag = arguments
        kept, tag = _in_every_lane(builder, builder.not_(mask)), _in_every_lane(builder, tag)
        bits = builder.or_(builder.and_(builder.bitcast(value, tag.type), kept), tag)
        return builder.bitcast(bits, _VECTOR)

    return _lanes(_lanes, types.int64, types.int64), generate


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
