"""Vectors for kernels, written in LLVM's portable vector operations.

Numba's automatic vectoriser will not keep a tile of sums in registers, which is
where the speed of a matrix product comes from. These intrinsics let a kernel do
so. A vector may be longer than a register: LLVM splits it, on any processor.
The processor decides only how long the vectors are, and whether there
is an 8-bit product.

Vectors support + - * / and comparisons, and a scalar operand is broadcast.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from .lowering import INT32, Emitter, VectorType, first_vector, lower, typed_intrinsic

Vector = Any  # what kernels annotate with; the Numba type is VectorType

_FEATURES = (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
_AVX512 = "+avx512bw" in _FEATURES

# The width of the sums into which the processor multiplies bytes, or 0 if it cannot.
QUAD_BITS = (
    32 if _AVX512 and "+avx512vnni" in _FEATURES else 16 * ("+avx2" in _FEATURES)
)

LANES = 8 if _AVX512 else 4 if "+avx" in _FEATURES else 2  # float64s in a register
# A wide vector is four registers, whose independent steps hide each other's latency.
WIDE = 4 * LANES
# A product holds four sums of SPAN registers each. They must leave room for their
# operands, and only AVX-512 has 32 registers of full length.
SPAN = 4 if _AVX512 else 2
HELD = SPAN * LANES


def _loading(array: Any, index: Any, lanes: int) -> Any:
    return lower(
        VectorType(array.dtype, lanes),
        (array, index),
        lambda e, a, i: e.load(e.address(a, i), lanes),
    )


def loader(lanes: int) -> Any:
    """Make `load(array, index)`, which reads `lanes` adjacent elements."""

    def load(_: Any, array: Any, index: Any) -> Any:
        return _loading(array, index, lanes)

    return typed_intrinsic(load)


def filler(lanes: int) -> Any:
    """Make `fill(scalar)`, which repeats a scalar in `lanes` lanes."""

    def fill(_: Any, scalar: Any) -> Any:
        vector = VectorType(scalar, lanes)
        return lower(vector, (scalar,), lambda e, s: e.broadcast(s, scalar, vector))

    return typed_intrinsic(fill)


load, load_wide, load_held, load_span = map(loader, (LANES, WIDE, HELD, SPAN))
fill, fill_wide, fill_held = map(filler, (LANES, WIDE, HELD))


@typed_intrinsic
def load_register(_: Any, array: Any, index: Any) -> Any:
    """As many adjacent elements as fill a register."""
    return _loading(array, index, LANES * 64 // array.dtype.bitwidth)


@typed_intrinsic
def cell_bytes(_: Any, array: Any) -> Any:
    """`array.itemsize`, which Numba would look up at run time, as a constant."""
    size = array.dtype.bitwidth // 8
    return lower(types.int64, (array,), lambda e, a: ir.IntType(64)(size))


@typed_intrinsic
def cell(_: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index."""
    return lower(
        array.dtype, (array, index), lambda e, a, i: e.builder.load(e.address(a, i))
    )


@typed_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to adjacent elements, starting at array[index]."""
    return lower(
        types.none,
        (array, index, vector),
        lambda e, a, i, v: e.store(e.address(a, i), v),
    )


@typed_intrinsic
def store_whole(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write whole floats, which an int32 could hold, as an array's integers."""

    def emit(e: Emitter, a: Any, i: Any, v: Any) -> None:
        words = e.builder.fptosi(v, ir.VectorType(INT32, vector.lanes))
        narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), vector.lanes)
        e.store(e.address(a, i), e.builder.trunc(words, narrow))

    return lower(types.none, (array, index, vector), emit)


@typed_intrinsic
def load_stacked(_: Any, array: Any, index: Any) -> Any:
    """One register from each of SPAN consecutive rows, joined into one vector."""

    def emit(e: Emitter, a: Any, i: Any) -> Any:
        parts = [e.load(e.address(a, i, row), LANES) for row in range(SPAN)]
        return e.join(parts)

    return lower(VectorType(array.dtype, HELD), (array, index), emit)


@typed_intrinsic
def repeated(_: Any, vector: Any) -> Any:
    """A register repeated SPAN times, to multiply with `load_stacked`."""
    order = list(range(LANES)) * SPAN
    return lower(
        VectorType(vector.dtype, HELD), (vector,), lambda e, v: e.shuffle(v, v, order)
    )


@typed_intrinsic
def moved_down(_: Any, vector: Any, last: Any) -> Any:
    """The lanes after the first, and then the scalar `last`."""

    def emit(e: Emitter, v: Any, s: Any) -> Any:
        return e.shuffle(v, e.broadcast(s, last, vector), range(1, vector.lanes + 1))

    return lower(vector, (vector, last), emit)


@typed_intrinsic
def unstack_sums(_: Any, vector: Any) -> Any:
    """The sum within each of a vector's SPAN registers."""

    def emit(e: Emitter, v: Any) -> Any:
        while v.type.count > SPAN:
            v = e.add_pairs(v)
        return v

    return lower(VectorType(vector.dtype, SPAN), (vector,), emit)


@typed_intrinsic
def fold(_: Any, vector: Any) -> Any:
    """Add the registers of a wide vector into one."""

    def emit(e: Emitter, v: Any) -> Any:
        while v.type.count > LANES:
            v = e.builder.fadd(*e.split(v, 2))
        return v

    return lower(VectorType(vector.dtype, LANES), (vector,), emit)


@typed_intrinsic
def highest(_: Any, vector: Any) -> Any:
    """The lane-by-lane maximum of a vector's SPAN registers of integers."""

    def emit(e: Emitter, v: Any) -> Any:
        for _ in range(SPAN.bit_length() - 1):
            low, high = e.split(v, 2)
            v = e.builder.select(e.builder.icmp_signed("<", low, high), high, low)
        return v

    return lower(VectorType(vector.dtype, vector.lanes // SPAN), (vector,), emit)


def _across_lanes(combine: Callable[[Emitter, Any, Any], Any]) -> Any:
    def apply(_: Any, vector: Any) -> Any:
        def emit(e: Emitter, v: Any) -> Any:
            while v.type.count > 1:
                v = combine(e, *e.split(v, 2))
            return e.builder.extract_element(v, INT32(0))

        return lower(vector.dtype, (vector,), emit)

    return typed_intrinsic(apply)


total = _across_lanes(lambda e, a, b: e.builder.fadd(a, b))
largest = _across_lanes(
    lambda e, a, b: e.builder.select(e.builder.fcmp_ordered("<", a, b), b, a)
)


@typed_intrinsic
def transpose_tile(
    _: Any, x: Any, rows: Any, j: Any, shift: Any, panel: Any, at: Any
) -> Any:
    """panel[j + c, at + r] = x[rows[r], j + c] - shift[j + c], for r, c < LANES.

    `rows` is a vector, and x's rows are contiguous.
    """

    def emit(e: Emitter, xs: Any, rs: Any, j: Any, s: Any, p: Any, t: Any) -> None:
        context, builder = e.context, e.builder

        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, list(index))

        centre, tile = e.load(address(shift, s, j), LANES), []
        for r in range(LANES):
            row = address(x, xs, builder.extract_element(rs, INT32(r)), j.type(0))
            cells = e.widened(e.load(builder.gep(row, [j]), LANES))
            tile.append(builder.fsub(cells, centre))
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

    return lower(types.none, (x, rows, j, shift, panel, at), emit)


@typed_intrinsic
def prefetch(_: Any, array: Any, index: Any, cells: Any) -> Any:
    """Start fetching what lies `cells` past array[index] in memory. Never faults."""

    def emit(e: Emitter, a: Any, i: Any, past: Any) -> None:
        pointer = e.builder.bitcast(
            e.builder.gep(e.address(a, i), [past]), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, *[INT32] * 3])
        function = cgutils.get_or_insert_function(
            e.builder.module, signature, "llvm.prefetch.p0"
        )
        e.builder.call(function, [pointer, INT32(0), INT32(2), INT32(1)])

    return lower(types.none, (array, index, types.int64), emit)


def _multiply_add(name: str) -> Any:
    def apply(_: Any, a: Any, b: Any, c: Any) -> Any:
        if a == b == c:  # also plain floats
            return lower(a, (a, b, c), lambda e, *v: e.call(name, *v))
        return lower(
            first_vector((a, b, c)),
            (a, b, c),
            lambda e, *v: e.call(name, *e.operands(v)),
        )

    return typed_intrinsic(apply)


multiply_add = _multiply_add("fmuladd")  # a * b + c, fused where that is faster
fused_multiply_add = _multiply_add("fma")  # a * b + c with one rounding, always


@typed_intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    """A vector of integers or floats, as float64s."""
    return lower(VectorType(types.float64, vector.lanes), (vector,), Emitter.widened)


@typed_intrinsic
def as_integer(_: Any, value: Any) -> Any:
    """The bits of a float64."""
    return lower(
        types.uint64, (value,), lambda e, v: e.builder.bitcast(v, ir.IntType(64))
    )


def _by_lane(name: str) -> Any:
    def apply(_: Any, vector: Any) -> Any:
        return lower(vector, (vector,), lambda e, v: e.call(name, v))

    return typed_intrinsic(apply)


magnitude, rounded, square_root = map(_by_lane, ("fabs", "rint", "sqrt"))


@typed_intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """a in the lanes where the mask holds, b elsewhere."""
    vector = first_vector((a, b))

    def emit(e: Emitter, m: Any, x: Any, y: Any) -> Any:
        return e.builder.select(m, e.broadcast(x, a, vector), e.broadcast(y, b, vector))

    return lower(vector, (mask, a, b), emit)


@typed_intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def emit(e: Emitter, m: Any) -> Any:
        packed = e.builder.bitcast(m, ir.IntType(mask.lanes))
        return e.builder.zext(packed, ir.IntType(64))

    return lower(types.int64, (mask,), emit)


@typed_intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return lower(word, (word,), lambda e, w: e.builder.cttz(w, cgutils.true_bit))


@typed_intrinsic
def as_exponent(_: Any, vector: Any) -> Any:
    """The floats whose exponent fields are the low bits of the given floats."""

    def emit(e: Emitter, v: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), vector.lanes)
        moved = e.builder.shl(e.builder.bitcast(v, words), words([52] * vector.lanes))
        return e.builder.bitcast(moved, v.type)

    return lower(vector, (vector,), emit)


@typed_intrinsic
def add_pair_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """sums + pairs · pair, where each int32 lane holds two int16 coordinates.

    This is the pattern that LLVM turns into one `pmaddwd` or `vpdpwssd`.
    """

    def emit(e: Emitter, s: Any, many: Any, one: Any) -> Any:
        builder = e.builder
        halves = ir.VectorType(ir.IntType(16), 2 * sums.lanes)
        words = ir.VectorType(INT32, 2 * sums.lanes)
        a, b = (
            builder.sext(builder.bitcast(value, halves), words)
            for value in (many, e.broadcast(one, pair, sums))
        )
        return builder.add(s, e.add_pairs(builder.mul(a, b)))

    return lower(sums, (sums, pairs, pair), emit)


@typed_intrinsic
def add_quad_products(_: Any, sums: Any, quads: Any, quad: Any) -> Any:
    """The same for four bytes a lane, unsigned in `quads` and signed in `quad`.

    Where QUAD_BITS is 16, a lane of `sums` is two int16s, one for each pair of
    bytes. A pair's products must add up to an int16, and the sums wrap round. Where
    it is 0, this must not be reached. No portable pattern becomes either
    instruction, so they are named.
    """

    def emit(e: Emitter, s: Any, many: Any, one: Any) -> Any:
        builder, lanes = e.builder, 16 if QUAD_BITS == 32 else 8
        words = ir.VectorType(INT32, lanes)
        halves = ir.VectorType(ir.IntType(16), 2 * lanes)
        octets = ir.VectorType(ir.IntType(8), 4 * lanes)

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            return builder.call(function, values)

        def add(own: Any, part: Any) -> Any:
            factors = builder.bitcast(part, octets), builder.bitcast(signed, octets)
            if QUAD_BITS == 32:
                return call("llvm.x86.avx512.vpdpbusd.512", words, own, *factors)
            pairs = call("llvm.x86.avx2.pmadd.ub.sw", halves, *factors)
            added = builder.add(builder.bitcast(own, halves), pairs)
            return builder.bitcast(added, words)

        if not QUAD_BITS:
            call("llvm.trap", ir.VoidType())
            return s
        signed = e.broadcast(one, quad, VectorType(types.int32, lanes))
        count = sums.lanes // lanes
        return e.join(list(map(add, e.split(s, count), e.split(many, count))))

    return lower(sums, (sums, quads, quad), emit)
