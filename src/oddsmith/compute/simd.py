"""Vectors for kernels, written in LLVM's portable vector operations.

Numba's automatic vectoriser will not keep a tile of sums in registers, which is
where the speed of a matrix product comes from. These intrinsics let a kernel do
so. A vector may be longer than a register: LLVM splits it, on any processor.
The processor decides only how long the vectors are, never what they compute.

Vectors support + - * / and comparisons, and a scalar operand is broadcast.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

Vector = Any  # what kernels annotate with; the Numba type is _Vector

_FEATURES = (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
_AVX512 = "+avx512bw" in _FEATURES

HAS_QUAD_PRODUCTS = _AVX512 and "+avx512vnni" in _FEATURES

LANES = 8 if _AVX512 else 4 if "+avx" in _FEATURES else 2  # float64s in a register
# Registers in a wide vector. Four wide sums must leave room for their operands,
# and only AVX-512 has 32 registers of full length.
SPAN = 4 if _AVX512 else 2
WIDE = SPAN * LANES

_INT32 = ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class _Emitter:
    """The few instructions from which the intrinsics below are put together."""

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

    def shuffle(self, a: Any, b: Any, order: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INT32, len(order)), list(order))
        return self.builder.shuffle_vector(a, b, mask)

    def broadcast(self, value: Any, kind: Any, vector: _Vector) -> Any:
        if isinstance(kind, _Vector):
            return value
        scalar = self.context.cast(self.builder, value, kind, vector.dtype)
        empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        single = self.builder.insert_element(empty, scalar, _INT32(0))
        return self.shuffle(single, single, [0] * vector.lanes)

    def operands(self, values: Sequence[Any]) -> list[Any]:
        vector = _first_vector(self.kinds)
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


def _first_vector(kinds: Sequence[Any]) -> _Vector:
    return next(kind for kind in kinds if isinstance(kind, _Vector))


def _lower(result: Any, kinds: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """Pair a signature with `emit(emitter, *values)`, as `intrinsic` wants."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(_Emitter(context, builder, kinds), *values)
        return context.get_dummy_value() if value is None else value

    return result(*kinds), generate


def _intrinsic(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


def loader(lanes: int) -> Any:
    """Make `load(array, index)`, which reads `lanes` adjacent elements."""

    def load(_: Any, array: Any, index: Any) -> Any:
        return _lower(
            _Vector(array.dtype, lanes),
            (array, index),
            lambda e, a, i: e.load(e.address(a, i), lanes),
        )

    return _intrinsic(load)


def filler(lanes: int) -> Any:
    """Make `fill(scalar)`, which repeats a scalar in `lanes` lanes."""

    def fill(_: Any, scalar: Any) -> Any:
        vector = _Vector(scalar, lanes)
        return _lower(vector, (scalar,), lambda e, s: e.broadcast(s, scalar, vector))

    return _intrinsic(fill)


load, load_wide, load_span = loader(LANES), loader(WIDE), loader(SPAN)
fill, fill_wide = filler(LANES), filler(WIDE)


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to adjacent elements, starting at array[index]."""
    return _lower(
        types.none,
        (array, index, vector),
        lambda e, a, i, v: e.store(e.address(a, i), v),
    )


@_intrinsic
def load_stacked(_: Any, array: Any, index: Any) -> Any:
    """One register from each of SPAN consecutive rows, joined into a wide vector."""

    def emit(e: _Emitter, a: Any, i: Any) -> Any:
        parts = [e.load(e.address(a, i, row), LANES) for row in range(SPAN)]
        return e.join(parts)

    return _lower(_Vector(array.dtype, WIDE), (array, index), emit)


@_intrinsic
def repeated(_: Any, vector: Any) -> Any:
    """A register repeated SPAN times, to multiply with `load_stacked`."""
    order = list(range(LANES)) * SPAN
    return _lower(
        _Vector(vector.dtype, WIDE), (vector,), lambda e, v: e.shuffle(v, v, order)
    )


@_intrinsic
def unstack_sums(_: Any, vector: Any) -> Any:
    """The sum within each register of a wide vector: SPAN numbers."""

    def emit(e: _Emitter, v: Any) -> Any:
        while v.type.count > SPAN:
            v = e.add_pairs(v)
        return v

    return _lower(_Vector(vector.dtype, SPAN), (vector,), emit)


@_intrinsic
def fold(_: Any, vector: Any) -> Any:
    """Add the registers of a wide vector into one."""

    def emit(e: _Emitter, v: Any) -> Any:
        while v.type.count > LANES:
            v = e.builder.fadd(*e.split(v, 2))
        return v

    return _lower(_Vector(vector.dtype, LANES), (vector,), emit)


@_intrinsic
def highest(_: Any, vector: Any) -> Any:
    """The lane-by-lane maximum of the registers of a wide vector of integers."""

    def emit(e: _Emitter, v: Any) -> Any:
        for _ in range(SPAN.bit_length() - 1):
            low, high = e.split(v, 2)
            v = e.builder.select(e.builder.icmp_signed("<", low, high), high, low)
        return v

    return _lower(_Vector(vector.dtype, vector.lanes // SPAN), (vector,), emit)


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def emit(e: _Emitter, v: Any) -> Any:
        while v.type.count > 1:
            v = e.builder.fadd(*e.split(v, 2))
        return e.builder.extract_element(v, _INT32(0))

    return _lower(vector.dtype, (vector,), emit)


@_intrinsic
def transpose_tile(
    _: Any, x: Any, corner: Any, rows: Any, first: Any, shift: Any, panel: Any, at: Any
) -> Any:
    """panel[j + c, at + r] = x[i + rows[first + r], j + c] - shift[j + c].

    That is for r, c < LANES and `corner` = (i, j). x's rows are contiguous.
    """

    def emit(
        e: _Emitter, xs: Any, ij: Any, rs: Any, f: Any, s: Any, p: Any, t: Any
    ) -> None:
        context, builder = e.context, e.builder

        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, list(index))

        i, j = cgutils.unpack_tuple(builder, ij)
        centre, tile = e.load(address(shift, s, j), LANES), []
        for r in range(LANES):
            row = builder.add(
                i, builder.load(address(rows, rs, builder.add(f, f.type(r))))
            )
            tile.append(builder.fsub(e.load(address(x, xs, row, j), LANES), centre))
        # Swapping the off-diagonal blocks at each size transposes the whole.
        size = LANES // 2
        while size:
            low = [c + (LANES - size if c & size else 0) for c in range(LANES)]
            high = [c + size for c in low]
            for r in (r for r in range(LANES) if not r & size):
                a, b = tile[r], tile[r + size]
                tile[r], tile[r + size] = e.shuffle(a, b, low), e.shuffle(a, b, high)
            size //= 2
        for c, column in enumerate(tile):
            e.store(address(panel, p, builder.add(j, j.type(c)), t), column)

    return _lower(types.none, (x, corner, rows, first, shift, panel, at), emit)


@_intrinsic
def prefetch(_: Any, array: Any, index: Any, cells: Any) -> Any:
    """Start fetching what lies `cells` past array[index] in memory. Never faults."""

    def emit(e: _Emitter, a: Any, i: Any, past: Any) -> None:
        pointer = e.builder.bitcast(
            e.builder.gep(e.address(a, i), [past]), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, *[_INT32] * 3])
        function = cgutils.get_or_insert_function(
            e.builder.module, signature, "llvm.prefetch.p0"
        )
        e.builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])

    return _lower(types.none, (array, index, types.int64), emit)


def _overload(symbol: Any, floating: str, integer: str, *compare: str) -> None:
    def typer(a, b):  # type: ignore[no-untyped-def]  # Numba compares signatures
        if not (isinstance(a, _Vector) or isinstance(b, _Vector)):
            return None
        vector = _first_vector((a, b))
        return _Vector(types.boolean, vector.lanes) if compare else vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _Emitter(context, builder, signature.args).operands(values)
        name = (
            floating if isinstance(operands[0].type.element, ir.DoubleType) else integer
        )
        return getattr(builder, name)(*compare, *operands)

    type_callable(symbol)(lambda _: typer)
    for pair in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(symbol, *pair)(generate)


_overload(operator.add, "fadd", "add")
_overload(operator.sub, "fsub", "sub")
_overload(operator.mul, "fmul", "mul")
_overload(operator.truediv, "fdiv", "sdiv")
_overload(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_overload(operator.eq, "fcmp_ordered", "icmp_signed", "==")


def _multiply_add(name: str) -> Any:
    def apply(_: Any, a: Any, b: Any, c: Any) -> Any:
        if a == b == c:  # also plain floats
            return _lower(a, (a, b, c), lambda e, *v: e.call(name, *v))
        return _lower(
            _first_vector((a, b, c)),
            (a, b, c),
            lambda e, *v: e.call(name, *e.operands(v)),
        )

    return _intrinsic(apply)


multiply_add = _multiply_add("fmuladd")  # a * b + c, fused where that is faster
fused_multiply_add = _multiply_add("fma")  # a * b + c with one rounding, always


@_intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """The absolute value of each lane."""
    return _lower(vector, (vector,), lambda e, v: e.call("fabs", v))


@_intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """a in the lanes where the mask holds, b elsewhere."""
    vector = _first_vector((a, b))

    def emit(e: _Emitter, m: Any, x: Any, y: Any) -> Any:
        return e.builder.select(m, e.broadcast(x, a, vector), e.broadcast(y, b, vector))

    return _lower(vector, (mask, a, b), emit)


@_intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def emit(e: _Emitter, m: Any) -> Any:
        packed = e.builder.bitcast(m, ir.IntType(mask.lanes))
        return e.builder.zext(packed, ir.IntType(64))

    return _lower(types.int64, (mask,), emit)


@_intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return _lower(word, (word,), lambda e, w: e.builder.cttz(w, cgutils.true_bit))


@_intrinsic
def as_exponent(_: Any, vector: Any) -> Any:
    """The floats whose exponent fields are the low bits of the given floats."""

    def emit(e: _Emitter, v: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), vector.lanes)
        moved = e.builder.shl(e.builder.bitcast(v, words), words([52] * vector.lanes))
        return e.builder.bitcast(moved, v.type)

    return _lower(vector, (vector,), emit)


@_intrinsic
def add_pair_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """sums + pairs · pair, where each int32 lane holds two int16 coordinates.

    This is the pattern that LLVM turns into one `pmaddwd` or `vpdpwssd`.
    """

    def emit(e: _Emitter, s: Any, many: Any, one: Any) -> Any:
        builder = e.builder
        halves = ir.VectorType(ir.IntType(16), 2 * sums.lanes)
        words = ir.VectorType(_INT32, 2 * sums.lanes)
        a, b = (
            builder.sext(builder.bitcast(value, halves), words)
            for value in (many, e.broadcast(one, pair, sums))
        )
        return builder.add(s, e.add_pairs(builder.mul(a, b)))

    return _lower(sums, (sums, pairs, pair), emit)


@_intrinsic
def add_quad_products(_: Any, sums: Any, quads: Any, quad: Any) -> Any:
    """The same for four bytes a lane, unsigned in `quads` and signed in `quad`.

    No portable pattern becomes `vpdpbusd`, so it is named. Without that instruction
    (see HAS_QUAD_PRODUCTS) this traps, and must not be reached.
    """

    def emit(e: _Emitter, s: Any, many: Any, one: Any) -> Any:
        builder = e.builder
        if not HAS_QUAD_PRODUCTS:
            builder.call(
                builder.module.declare_intrinsic(
                    "llvm.trap", fnty=ir.FunctionType(ir.VoidType(), [])
                ),
                [],
            )
            return s
        words, octets = ir.VectorType(_INT32, 16), ir.VectorType(ir.IntType(8), 64)
        signature = ir.FunctionType(words, [words, octets, octets])
        function = cgutils.get_or_insert_function(
            builder.module, signature, "llvm.x86.avx512.vpdpbusd.512"
        )
        signed = builder.bitcast(
            e.broadcast(one, quad, _Vector(types.int32, 16)), octets
        )
        pairs = zip(e.split(s, SPAN), e.split(many, SPAN), strict=True)
        return e.join(
            [
                builder.call(function, [own, builder.bitcast(part, octets), signed])
                for own, part in pairs
            ]
        )

    return _lower(sums, (sums, quads, quad), emit)
