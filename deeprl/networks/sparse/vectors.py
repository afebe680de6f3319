"""Short vectors that a numba loop keeps in registers. LLVM maps them to the instructions of any CPU.

numba vectorises a simple loop by itself, but keeps the sums in memory, which takes twice as long. Nothing here checks
bounds. numba's cache does not notice a change in this file: touch kernels.py after one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types


def intrinsic(define: Callable[..., Any]) -> Any:
    """`define` takes a context and the arguments' types. It gives the signature, and a function that emits the code."""
    return extending.intrinsic(prefer_literal=True)(define)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@extending.register_model(Vector)
class _InRegisters(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    """Of the number that the first two arguments name: an array, and a place in its memory."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    place = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [place]), kind.as_pointer())


def _repeated(builder: Any, number: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, width)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


@intrinsic
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    """`array.flat[start : start + width]`. The width is a constant, and fast only as a power of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, kind), align=4)

    return Vector(array.dtype, width.literal_value)(array, start, width), emit


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """`array.flat[start : start + width] = vector`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.none(array, start, vector), emit


@intrinsic
def plus(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(_repeated(builder, arguments[1], vector.width), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return vector(total, types.float32, vector), emit


@intrinsic
def shifted(_: Any, integers: Any, shift: Any) -> Any:
    """`integers + shift`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(arguments[0], _repeated(builder, arguments[1], integers.width))

    return integers(integers, integers.dtype), emit


@intrinsic
def floats(_: Any, unsigned: Any) -> Any:
    """`unsigned.astype(float32)`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.uitofp(arguments[0], context.get_value_type(signature.return_type))

    return Vector(types.float32, unsigned.width)(unsigned), emit


@intrinsic
def relu(_: Any, vector: Any) -> Any:
    """NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = arguments[0].type(None)
        return builder.select(builder.fcmp_ordered("<", arguments[0], zeros), zeros, arguments[0])

    return vector(vector), emit


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """A number whose bit i says whether `vector[i] != 0`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.uint64(vector), emit
