"""A numba type for WIDTH numbers that are computed on together.

Kernels read like scalar code, and LLVM maps each operation to the CPU's vector instructions.
Automatic vectorization would keep the sums of a matrix product in memory, not in registers.
A pack holds float64, uint64 or booleans; a plain number beside it stands for a copy in each lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

_CHOSEN = vars(config)["CPU_FEATURES"]  # numba sets it from the environment
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
WIDTH = 32 if "+avx512f" in _FEATURES else 16
"""Four vector registers' worth, since more would spill. No result depends on it."""

intrinsic: Any = extending.intrinsic  # callers omit the first parameter, which its type hides

Pack = Any
"""The annotation of a pack, since packs exist only inside compiled code."""


class _PackType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Pack({dtype})")


@register_model(_PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: _PackType) -> None:
        element = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, WIDTH))


_REALS, _WORDS, _FLAGS = (_PackType(t) for t in (types.float64, types.uint64, types.boolean))


def _as_pack(context: Any, builder: Any, value: Any, given: Any, pack: _PackType) -> Any:
    if isinstance(given, _PackType):
        return value
    index = ir.IntType(32)
    empty = ir.Constant(context.get_value_type(pack), ir.Undefined)
    one = builder.insert_element(empty, context.cast(builder, value, given, pack.dtype), index(0))
    return builder.shuffle_vector(one, empty, ir.Constant(ir.VectorType(index, WIDTH), None))


def _define(operators: list[Any], operand: _PackType, result: _PackType, emit: Any) -> None:
    def typer(left: Any, right: Any) -> _PackType | None:
        packs = {side for side in (left, right) if not isinstance(side, types.Number)}
        return result if packs == {operand} else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_pack(context, builder, v, t, operand) for v, t in sides))

    for function in operators:
        type_callable(function)(lambda _: typer)
        for sides in ((operand, operand), (operand, types.Number), (types.Number, operand)):
            lower_builtin(function, *sides)(lower)


def _fusable(instruction: str) -> Any:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


_define([operator.add, operator.iadd], _REALS, _REALS, _fusable("fadd"))
_define([operator.sub, operator.isub], _REALS, _REALS, _fusable("fsub"))
_define([operator.mul, operator.imul], _REALS, _REALS, _fusable("fmul"))
_define([operator.truediv], _REALS, _REALS, ir.IRBuilder.fdiv)
_define([operator.lt], _REALS, _FLAGS, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define([operator.gt], _REALS, _FLAGS, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define([operator.add], _WORDS, _WORDS, ir.IRBuilder.add)
_define([operator.mul], _WORDS, _WORDS, ir.IRBuilder.mul)
_define([operator.and_], _WORDS, _WORDS, ir.IRBuilder.and_)
_define([operator.or_], _WORDS, _WORDS, ir.IRBuilder.or_)
_define([operator.xor], _WORDS, _WORDS, ir.IRBuilder.xor)
_define([operator.lshift], _WORDS, _WORDS, ir.IRBuilder.shl)
_define([operator.rshift], _WORDS, _WORDS, ir.IRBuilder.lshr)


def _pack_of(number: Any) -> _PackType:
    return _REALS if isinstance(number, types.Float) else _WORDS


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    tile, row = signature.args[:2]
    data = context.make_array(tile)(context, builder, values[0]).data
    rows = builder.bitcast(data, context.get_value_type(_pack_of(tile.dtype)).as_pointer())
    return builder.gep(rows, [context.cast(builder, values[1], row, types.intp)])


def _call(builder: Any, name: str, result: Any, values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


@intrinsic
def load(_: Any, tile: Any, row: Any) -> Any:
    """Return row `row` of a contiguous [rows, WIDTH] array."""
    return _pack_of(tile.dtype)(tile, row), lambda *a: a[1].load(_row_pointer(*a), align=8)


@intrinsic
def store(_: Any, tile: Any, row: Any, pack: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return (types.void(tile, row, pack), lower) if pack == _pack_of(tile.dtype) else None


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """Return the same number in every lane."""
    pack = _pack_of(number)
    return pack(number), lambda c, builder, _, values: _as_pack(c, builder, values[0], number, pack)


@intrinsic
def where(_: Any, flags: Any, yes: Any, no: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_as_pack(context, builder, *s, _REALS) for s in sides))

    return _REALS(flags, yes, no), lower


@intrinsic
def anywhere(_: Any, flags: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(flags), lower


@intrinsic
def reinterpret(_: Any, pack: Any) -> Any:
    """Return the bits of reals as words, or of words as reals."""
    other = _WORDS if pack == _REALS else _REALS
    return other(pack), lambda c, builder, _, v: builder.bitcast(v[0], c.get_value_type(other))


@intrinsic
def sqrt(_: Any, pack: Any) -> Any:
    return pack(pack), lambda _, b, __, v: _call(b, f"llvm.sqrt.v{WIDTH}f64", v[0].type, v)


@intrinsic
def absolute(_: Any, pack: Any) -> Any:
    return pack(pack), lambda _, b, __, v: _call(b, f"llvm.fabs.v{WIDTH}f64", v[0].type, v)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. An index past the end does no harm."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        read, keep, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        address = builder.bitcast(item, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, read, keep, as_data])
        return context.get_dummy_value()

    return types.void(array, types.intp), lower
