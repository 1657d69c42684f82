"""Cross-products and their factorisation in twice the working precision.

Forming X'X squares the condition number. Carrying each number as a pair
high + low (30 digits or more; Dekker 1971, Ogita, Rump and Oishi 2005) pays for
that: the answer is that of the data as given, where QR would lose the condition
number once. Unlike QR factors, the summaries still merge by addition.

The second half of a pair also restores a cell that was typed as a short decimal,
such as 0.1, which a double only approximates.
"""

import math
from typing import Any

import numpy as np

from .blocks import Block
from .jit import (
    NO_FLOATS,
    NO_INDEX,
    Floats,
    In1,
    Index1,
    Out1,
    Out2,
    Out3,
    Table,
    helper,
    kernel,
)
from .panels import new_panel, pack
from .products import DEPTH, depth_for, finish_panel
from .simd import (
    HELD,
    Vector,
    bits,
    fill_held,
    fused_multiply_add,
    load_held,
    magnitude,
    multiply_add,
    rounded,
    square_root,
    store,
    total,
    where,
)

Pair = tuple[Any, Any]  # high and low parts: floats, vectors or arrays

_PRECISION = 2.0**-100  # of the products, against their columns' lengths
_PAST_EXACT_TENS = 5e22  # a double holds no higher power of ten exactly
# A computed double is as near to a decimal of 12 digits about once in 10,000 times.
_SHORT = 1e12


def extents(gram: Floats, shift: Floats) -> tuple[Floats, Floats, Floats]:
    """From a plain G: the shift that is exact, and each column's spread and size.

    Those are its lengths about its mean and about zero.
    """
    out = np.empty((3, shift.size))
    _extents(gram, shift, out)
    return out[0], out[1], out[2]


def exact_products(block: Block, shift: Floats, *, with_target: bool) -> Pair:
    """The lower triangle of G = Σ w z z', for z = [1, x - shift] and perhaps y."""
    size = 1 + shift.size
    high, low = np.zeros((size, size)), np.zeros((size, size))
    y = block.y if with_target else NO_FLOATS
    panel, lengths = (
        new_panel(2 * size + 3, depth_for(len(block.y))),
        np.empty((size, HELD)),
    )
    _add_products(block.x, y, block.weight, NO_INDEX, shift, panel, lengths, high, low)
    return high, low


def eliminate(
    gram: Pair, noise: Floats, least: Floats, kept: Floats
) -> tuple[Floats, Floats, Floats]:
    """Regress each column on the kept columns before it (Gram-Schmidt under G).

    `kept` is 1 for the columns that may serve as regressors. It is cleared for a
    column whose residual is no longer than `least`, or than the `noise` of the
    columns involved.

    Returns `unit`, whose column j combines the columns into j's residual, the
    residual sums of squares, and the Cholesky factor R.
    """
    size = kept.size
    work = np.zeros((4, size, size + -size % HELD))  # whole vectors to each row
    work[0, :, :size], work[1, :, :size] = gram
    residual, upper = np.zeros((2, size)), np.zeros((size, size))
    _eliminate(work, noise, least, kept, residual, upper, np.empty((2, HELD)))
    return work[2, :, :size].T, residual[0], upper


@helper
def _two_sum(a: Any, b: Any) -> Pair:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@helper
def add(a: Pair, b: Pair) -> Pair:
    """a + b. This also merges two summaries."""
    high, error = _two_sum(a[0], b[0])
    return _two_sum(high, error + (a[1] + b[1]))


@helper
def _multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    lost = fused_multiply_add(a[0], b[0], 0.0 - high)
    return high, lost + (a[0] * b[1] + a[1] * b[0])


@helper
def _divide(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    return _two_sum(first, add(a, _multiply((-first, 0.0), b))[0] / b[0])


@kernel
def _extents(gram: Table, shift: In1, out: Out2) -> None:
    root = math.sqrt(gram[0, 0])
    for j in range(shift.size):
        mean = gram[0, 1 + j] / gram[0, 0]
        spread = math.sqrt(max(gram[1 + j, 1 + j] - gram[0, 0] * mean * mean, 0.0))
        # Subtraction is exact only among close numbers, so only those are shifted.
        out[0, j] = shift[j] if abs(shift[j]) * root > 1e3 * spread else 0.0
        out[1, j], out[2, j] = spread, math.hypot(spread, (shift[j] + mean) * root)


@helper
def _lost_in_storing(x: Vector) -> Vector:
    """What x lacks of the short decimal that it stands for, or 0 if there is none."""
    scale = fill_held(1.0)
    for power in (1e16, 1e8, 1e4, 1e2, 1e1):
        more = scale * power
        fits = where(magnitude(x) * more < _SHORT, more, scale)
        scale = where(more < _PAST_EXACT_TENS, fits, scale)
    digits = rounded(x * scale)
    lost = fused_multiply_add(0.0 - x, scale, digits)
    if not bits(magnitude(lost) < _SHORT * 2.0**-52):  # which spares most the division
        return fill_held(0.0)
    return where(digits / scale == x, lost / scale, 0.0)


@helper
def _lengths(panel: Out2, row: int, weights: int, width: int) -> Vector:
    """The weighted length of each lane's share of a row."""
    squares = fill_held(0.0)
    for t in range(0, width, HELD):
        value = load_held(panel, (row, t))
        squares = multiply_add(value * load_held(panel, (weights, t)), value, squares)
    return square_root(squares)


@helper
def _total(lanes: Vector, bound: float) -> Pair:
    """Of lanes whose sizes add up to at most a third of `bound`."""
    coarse = (lanes + bound) - bound  # multiples of one unit, which add exactly
    return total(coarse), total(lanes - coarse)


@kernel
def _add_products(
    x: Table,
    y: In1,
    weight: In1,
    order: Index1,
    shift: In1,
    panel: Out2,
    lengths: Out2,
    high: Out2,
    low: Out2,
) -> None:
    """Below z, the panel holds its low parts, then w, then one w z as a pair."""
    ones, size = shift.size, shift.size + 1
    weights, heavy = 2 * size, 2 * size + 1
    for start in range(0, x.shape[0], DEPTH):
        count = min(DEPTH, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        finish_panel(
            x.shape[1], y, weight[:0], order, start, count, shift, panel, lengths[0, :0]
        )
        width = count + -count % HELD
        for t in range(count):
            panel[weights, t] = weight[np.uint64(start + t)] if weight.size else 1.0
        for j in range(size):
            store(lengths, (j, 0), _lengths(panel, j, weights, width))
            for t in range(0, width if j < ones else 0, HELD):
                store(panel, (size + j, t), _lost_in_storing(load_held(panel, (j, t))))
        for i in range(size):
            row_i = i - 1 if i else ones  # the ones come first in G, last in the panel
            own, own_low = (heavy, heavy + 1) if weight.size else (row_i, size + row_i)
            for t in range(0, width if weight.size else 0, HELD):
                z = load_held(panel, (row_i, t)), load_held(panel, (size + row_i, t))
                weighted = _multiply(z, (load_held(panel, (weights, t)), 0.0))
                store(panel, (heavy, t), weighted[0])
                store(panel, (heavy + 1, t), weighted[1])
            for j in range(i + 1):
                row_j = j - 1 if j else ones
                # No partial sum passes a third of this, so the running sum stays near
                # it, and what each step adds is known exactly (Sterbenz's lemma).
                offset = load_held(lengths, (row_i, 0)) * load_held(lengths, (row_j, 0))
                sums = offset = 3.01 * offset
                errors = fill_held(0.0)
                for t in range(0, width, HELD):
                    a, b = load_held(panel, (own, t)), load_held(panel, (row_j, t))
                    after = fused_multiply_add(a, b, sums)
                    lost = fused_multiply_add(a, b, sums - after)
                    lost = multiply_add(a, load_held(panel, (size + row_j, t)), lost)
                    lost = multiply_add(b, load_held(panel, (own_low, t)), lost)
                    sums, errors = after, errors + lost
                part = add(_total(sums - offset, total(offset)), (total(errors), 0.0))
                high[i, j], low[i, j] = add((high[i, j], low[i, j]), part)


@helper
def _load_pair(work: Out3, first: int, row: int, at: int) -> Pair:
    return load_held(work, (first, row, at)), load_held(work, (first + 1, row, at))


@kernel
def _eliminate(
    work: Out3,
    noise: In1,
    least: In1,
    kept: Out1,
    residuals: Out2,
    upper: Out2,
    lanes: Out2,
) -> None:
    """`work` holds the pair G, and then takes the pair `unit`, transposed.

    `least` has no entry for the ones.
    """
    high, unit, residual, residual_low = work[0], work[2], residuals[0], residuals[1]
    for j in range(kept.size):
        unit[j, j] = 1.0
        left = high[j, j], work[1, j, j]
        for k in range(j):
            if not kept[k]:
                continue
            sums = fill_held(0.0), fill_held(0.0)
            for i in range(0, k + 1, HELD):
                sums = add(
                    sums,
                    _multiply(_load_pair(work, 2, k, i), _load_pair(work, 0, j, i)),
                )
            store(lanes, (0, 0), sums[0])
            store(lanes, (1, 0), sums[1])
            overlap = 0.0, 0.0
            for lane in range(min(HELD, k + 1)):
                overlap = add(overlap, (lanes[0, lane], lanes[1, lane]))
            slope = _divide((-overlap[0], -overlap[1]), (residual[k], residual_low[k]))
            left = add(left, _multiply(slope, overlap))
            upper[k, j] = overlap[0] / math.sqrt(residual[k])
            for i in range(0, k + 1, HELD):
                term = _multiply(_load_pair(work, 2, k, i), slope)
                sums = add(_load_pair(work, 2, j, i), term)
                store(work, (2, j, i), sums[0])
                store(work, (3, j, i), sums[1])
        rounding = size = 0.0
        for i in range(j + 1):
            rounding += abs(unit[j, i]) * noise[i]
            size += abs(unit[j, i]) * math.sqrt(high[i, i])
        if left[0] / size > _PRECISION * size:  # or else no digit of it is known
            residual[j], residual_low[j] = left
        if math.sqrt(residual[j]) <= max(rounding, least[j - 1] if j else 0.0):
            kept[j] = 0.0
        upper[j, j] = math.sqrt(residual[j]) * kept[j]
