"""Cross-products and their factorisation in twice the working precision.

Forming X'X squares the condition number. Carrying each number as a pair
high + low (about 32 digits; Dekker 1971, Ogita, Rump and Oishi 2005) pays for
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
    In2,
    Index1,
    Out1,
    Out2,
    Table,
    helper,
    kernel,
)
from .panels import new_panel, pack
from .products import DEPTH, depth_for, finish_panel
from .simd import LANES, fill, fused_multiply_add, load, multiply_add, store

Pair = tuple[Any, Any]  # high and low parts: floats, vectors or arrays

_PRECISION = 2.0**-104  # of a pair
_TENS = 10.0 ** np.arange(23)  # those that a double holds exactly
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
    panel, lanes = (
        new_panel(2 * size + 3, depth_for(len(block.y))),
        np.empty((2, LANES)),
    )
    _add_products(block.x, y, block.weight, NO_INDEX, shift, panel, lanes, high, low)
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
    unit, residual = np.zeros((2, size, size)), np.zeros((2, size))
    upper = np.zeros((size, size))
    _eliminate(
        *gram, noise, least, kept, unit[0], unit[1], residual[0], residual[1], upper
    )
    return unit[0].T, residual[0], upper


@helper
def _two_sum(a: Any, b: Any) -> Pair:
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@helper
def add(a: Pair, b: Pair) -> Pair:
    """a + b. This also merges two summaries."""
    high, error = _two_sum(a[0], b[0])
    return _two_sum(high, error + (a[1] + b[1]))


@helper
def _multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return high, fused_multiply_add(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])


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
def _lost_in_storing(x: float) -> float:
    """What x lacks of the short decimal that it stands for, or 0 if there is none."""
    places = 0
    for step in (16, 8, 4, 2, 1):
        if places + step < _TENS.size and abs(x) * _TENS[places + step] < _SHORT:
            places += step
    scale = _TENS[places]
    digits = np.rint(x * scale)
    lost: float = fused_multiply_add(-x, scale, digits) / scale
    return lost if digits / scale == x else 0.0


@kernel
def _add_products(
    x: Table,
    y: In1,
    weight: In1,
    order: Index1,
    shift: In1,
    panel: Out2,
    lanes: Out2,
    high: Out2,
    low: Out2,
) -> None:
    """Below z, the panel holds its low parts, then w, then one w z as a pair."""
    ones, size = shift.size, shift.size + 1
    weights, heavy = 2 * size, 2 * size + 1
    for start in range(0, x.shape[0], DEPTH):
        count = min(DEPTH, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        width = finish_panel(
            x.shape[1], y, weight[:0], order, start, count, shift, panel, lanes[0, :0]
        )
        for j in range(ones):
            for t in range(width):
                panel[size + j, t] = _lost_in_storing(panel[j, t])
        for t in range(count):
            panel[weights, t] = weight[start + t] if weight.size else 1.0
        for i in range(size):
            row_i = i - 1 if i else ones  # the ones come first in G, last in the panel
            for t in range(width):
                panel[heavy, t], panel[heavy + 1, t] = _multiply(
                    (panel[row_i, t], panel[size + row_i, t]), (panel[weights, t], 0.0)
                )
            for j in range(i + 1):
                row_j = j - 1 if j else ones
                sums = errors = fill(0.0)
                for t in range(0, width, LANES):
                    a, b = load(panel, (heavy, t)), load(panel, (row_j, t))
                    product = a * b
                    sums, error = _two_sum(sums, product)
                    lost = a * load(panel, (size + row_j, t))
                    lost = multiply_add(b, load(panel, (heavy + 1, t)), lost)
                    error = error + fused_multiply_add(a, b, 0.0 - product)
                    errors = errors + (error + lost)
                store(lanes, (0, 0), sums)
                store(lanes, (1, 0), errors)
                cell = high[i, j], low[i, j]
                for lane in range(LANES):
                    cell = add(cell, (lanes[0, lane], lanes[1, lane]))
                high[i, j], low[i, j] = cell


@kernel
def _eliminate(
    high: In2,
    low: In2,
    noise: In1,
    least: In1,
    kept: Out1,
    unit: Out2,
    unit_low: Out2,
    residual: Out1,
    residual_low: Out1,
    upper: Out2,
) -> None:
    """`unit` goes out transposed. `least` has no entry for the ones."""
    for j in range(kept.size):
        unit[j, j] = 1.0
        left = high[j, j], low[j, j]
        for k in range(j):
            if not kept[k]:
                continue
            overlap = 0.0, 0.0
            for i in range(k + 1):
                term = _multiply((unit[k, i], unit_low[k, i]), (high[j, i], low[j, i]))
                overlap = add(overlap, term)
            slope = _divide((-overlap[0], -overlap[1]), (residual[k], residual_low[k]))
            left = add(left, _multiply(slope, overlap))
            upper[k, j] = overlap[0] / math.sqrt(residual[k])
            for i in range(k + 1):
                term = _multiply(slope, (unit[k, i], unit_low[k, i]))
                unit[j, i], unit_low[j, i] = add((unit[j, i], unit_low[j, i]), term)
        rounding = size = 0.0
        for i in range(j + 1):
            rounding += abs(unit[j, i]) * noise[i]
            size += abs(unit[j, i]) * math.sqrt(high[i, i])
        if left[0] > _PRECISION * size * size:  # or else no digit of it is known
            residual[j], residual_low[j] = left
        if math.sqrt(residual[j]) <= max(rounding, least[j - 1] if j else 0.0):
            kept[j] = 0.0
        upper[j, j] = math.sqrt(residual[j]) * kept[j]
