"""The vector type that Numba sees, its operators, and how intrinsics emit LLVM."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class Emitter:
    """The few instructions from which the intrinsics are put together."""

    def __init__(self, context: Any, builder: Any, kinds: Sequence[Any]) -> None:
        self.context, self.builder, self.kinds = context, builder, kinds

    def address(self, array: Any, index: Any, row: int = 0) -> Any:
        """Where array[index] lies, `row` rows further down. Nothing is checked."""
        context, builder = self.context, self.builder
        array_type, index_type = self.kinds[:2]
        indices = [
            context.cast(builder, value, kind, types.intp)
            for value, kind in zip(
                cgutils.unpack_tuple(builder, index), index_type, strict=True
            )
        ]
        indices[0] = builder.add(indices[0], indices[0].type(row))
        view = context.make_array(array_type)(context, builder, array)
        return cgutils.get_item_pointer(context, builder, array_type, view, indices)

    def load(self, address: Any, lanes: int) -> Any:
        vector = ir.VectorType(address.type.pointee, lanes)
        return self.builder.load(
            self.builder.bitcast(address, vector.as_pointer()), align=1
        )

    def store(self, address: Any, value: Any) -> None:
        target = self.builder.bitcast(address, value.type.as_pointer())
        self.builder.store(value, target, align=1)

    def widened(self, value: Any) -> Any:
        floats = ir.VectorType(ir.DoubleType(), value.type.count)
        if isinstance(value.type.element, ir.IntType):
            return self.builder.sitofp(value, floats)
        return value if value.type == floats else self.builder.fpext(value, floats)

    def shuffle(self, a: Any, b: Any, order: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(INT32, len(order)), list(order))
        return self.builder.shuffle_vector(a, b, mask)

    def broadcast(self, value: Any, kind: Any, vector: VectorType) -> Any:
        if isinstance(kind, VectorType):
            return value
        scalar = self.context.cast(self.builder, value, kind, vector.dtype)
        empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        single = self.builder.insert_element(empty, scalar, INT32(0))
        return self.shuffle(single, single, [0] * vector.lanes)

    def operands(self, values: Sequence[Any]) -> list[Any]:
        vector = first_vector(self.kinds)
        pairs = zip(values, self.kinds, strict=True)
        return [self.broadcast(value, kind, vector) for value, kind in pairs]

    def call(self, name: str, *values: Any) -> Any:
        kind = values[0].type
        signature = ir.FunctionType(kind, [kind] * len(values))
        lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        name = f"llvm.{name}.{lanes}f64"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, values)

    def add_pairs(self, value: Any) -> Any:
        count = value.type.count
        even, odd = (self.shuffle(value, value, range(i, count, 2)) for i in (0, 1))
        floating = isinstance(value.type.element, ir.DoubleType)
        return (self.builder.fadd if floating else self.builder.add)(even, odd)

    def split(self, value: Any, count: int) -> list[Any]:
        size = value.type.count // count
        return [
            self.shuffle(value, value, range(i * size, (i + 1) * size))
            for i in range(count)
        ]

    def join(self, parts: list[Any]) -> Any:
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(low, high, order) for low, high in pairs]
        return parts[0]


def first_vector(kinds: Sequence[Any]) -> VectorType:
    return next(kind for kind in kinds if isinstance(kind, VectorType))


def lower(result: Any, kinds: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """Pair a signature with `emit(emitter, *values)`, as `intrinsic` wants."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Or else a spilled register may straddle two pages, in some threads only.
        builder.function.attributes.alignstack = 64
        builder.function.attributes.add("nounwind")  # llvmlite omits an empty set
        value = emit(Emitter(context, builder, kinds), *values)
        return context.get_dummy_value() if value is None else value

    return result(*kinds), generate


def typed_intrinsic(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


def _overload(symbol: Any, floating: str, integer: str, *compare: str) -> None:
    def typer(a, b):  # type: ignore[no-untyped-def]  # Numba compares signatures
        if not (isinstance(a, VectorType) or isinstance(b, VectorType)):
            return None
        vector = first_vector((a, b))
        return VectorType(types.boolean, vector.lanes) if compare else vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = Emitter(context, builder, signature.args).operands(values)
        name = (
            floating if isinstance(operands[0].type.element, ir.DoubleType) else integer
        )
        return getattr(builder, name)(*compare, *operands)

    type_callable(symbol)(lambda _: typer)
    for pair in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(symbol, *pair)(generate)


_overload(operator.add, "fadd", "add")
_overload(operator.sub, "fsub", "sub")
_overload(operator.mul, "fmul", "mul")
_overload(operator.truediv, "fdiv", "sdiv")
_overload(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_overload(operator.eq, "fcmp_ordered", "icmp_signed", "==")
