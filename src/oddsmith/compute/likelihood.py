"""The multinomial log-likelihood of a block and its gradient, in one pass.

Class 0 is the baseline, and class k has the score ηₖ = βₖ · [1, x - shift].
Two classes are the case K = 2, and an offset is then added to η₁.
"""

from typing import Any

import numpy as np

from .blocks import Block
from .device import kernels, on_card
from .elementary import exp, log
from .jit import (
    NO_INDEX,
    Floats,
    In1,
    In2,
    Index1,
    Out2,
    Stored,
    Table,
    helper,
    kernel,
    scratch,
)
from .mixed import Mixed
from .panels import LANE_NUMBERS, pack
from .scores import combine
from .simd import (
    LANES,
    WIDE,
    Vector,
    as_floats,
    cell,
    fill,
    fill_wide,
    fold,
    load,
    load_wide,
    magnitude,
    multiply_add,
    prefetch,
    store,
    total,
    where,
)

_LONG_ROW = 16  # columns for each score, from which transposing them does not pay


def log_likelihood(
    block: Block, shift: Floats, beta: Floats, *, probabilities: bool = False
) -> tuple[float, Floats, Floats]:
    """The log-likelihood, its gradient (K - 1, 1 + p), and if asked for, P (K, n)."""
    x: Any = block.x
    if on_card(x):
        on_gpu = kernels("likelihood").log_likelihood
        return on_gpu(block, shift, beta, probabilities)  # type: ignore[no-any-return]
    if not isinstance(x, Mixed):
        return _dense_terms(
            block,
            block.offset[None],
            shift,
            beta,
            len(beta) + 1 if probabilities else 0,
        )[:3]
    offset = x.scores(beta)
    if block.offset.size:
        offset += block.offset
    value, own, p, residual = _dense_terms(
        block._replace(x=x.dense),
        offset,
        *x.dense_terms(shift, beta),
        2 * len(beta) + 2,
    )
    gradient = np.zeros(beta.shape)
    gradient[:, np.r_[0, 1 + x.dense_columns]] = own
    gradient[:, 1:] -= own[:, :1] * x.other_shift(shift)
    x.add_transposed(residual[1:], gradient)
    return value, gradient, p


def _dense_terms(
    block: Block, offset: Floats, shift: Floats, beta: Floats, outputs: int
) -> tuple[float, Floats, Floats, Floats]:
    """`outputs` is 0, K for the probabilities, or 2K for the weighted residuals too."""
    rows, classes = len(block.y), len(beta) + 1
    gradient, out = np.empty(beta.shape), np.empty((outputs, rows + -rows % WIDE))
    x, given = block.x, (block.y, block.weight, offset, shift, beta)
    if shift.size >= _LONG_ROW * len(beta) and x.strides[1] == x.itemsize:
        work = scratch(classes + 1, WIDE)
        sums = scratch(classes, shift.size + -shift.size % LANES + LANES)
        value = _add_terms_by_rows(x, *given, work, sums, gradient, out)
    else:
        space = scratch(shift.size + classes + 1 + -(-beta.size * LANES // WIDE), WIDE)
        value = _add_terms(x, *given, NO_INDEX, space, gradient, out)
    return value, gradient, out[:classes, :rows], out[classes:]


@helper
def _stretch(values: Any, start: int, count: int, work: Out2) -> Vector:
    """values[start : start + count] as floats, padded with zeros."""
    if count == WIDE:
        return as_floats(load_wide(values, (start,)))
    spare = work.shape[0] - 1
    for t in range(WIDE):
        work[spare, t] = values[start + t] if t < count else 0.0
    return load_wide(work, (spare, 0))


@helper
def _to_residuals(
    y: Index1, weight: In1, offset: In2, start: int, count: int, work: Out2, out: Out2
) -> Vector:
    """Turn WIDE rows' scores into weighted residuals. Return their log-likelihoods.

    The `work` has a row per class, and a spare one. Rows past `count` weigh nothing.
    """
    classes = work.shape[0] - 1
    code = _stretch(y, start, count, work)
    w = where(load_wide(LANE_NUMBERS, (0,)) < count, fill_wide(1.0), 0.0)
    if weight.size:
        w = _stretch(weight, start, count, work)
    top = own_score = own = others = fill_wide(0.0)
    store(work, (0, 0), top)
    for k in range(1, classes):
        score = load_wide(work, (k, 0))
        if offset.size:
            score = score + _stretch(offset[k - 1], start, count, work)
            store(work, (k, 0), score)
        top = where(top < score, score, top)
    lesser = top
    if classes == 2:  # one of the two is on top, so a single exp serves both
        lesser = exp(0.0 - magnitude(load_wide(work, (1, 0))))
    for k in range(classes):
        below = load_wide(work, (k, 0)) - top
        odds = where(below == 0.0, 1.0, lesser) if classes == 2 else exp(below)
        store(work, (k, 0), odds)
        own_score = where(code == k, below, own_score)
        own = where(code == k, odds, own)
        others = others + where(code == k, 0.0, odds)
    scale = 1.0 / (own + others)
    for k in range(0 if out.shape[0] else 1, classes):
        p = load_wide(work, (k, 0)) * scale
        # 1 - p would cancel to zero in the tail; the others' sum does not.
        residual = w * where(code == k, others * scale, 0.0 - p)
        store(work, (k, 0), residual)
        if out.shape[0]:
            store(out, (k, start), p)
        if out.shape[0] > classes:
            store(out, (classes + k, start), residual)
    # What the sum rounds away is all the loss of a row that is far from doubt.
    lost = (others - ((own + others) - own)) * scale
    return w * (own_score - log(own + others) - lost)


@kernel
def _add_terms(
    x: Stored,
    y: Index1,
    weight: In1,
    offset: In2,
    shift: In1,
    beta: In2,
    order: Index1,
    space: Out2,
    gradient: Out2,
    out: Out2,
) -> float:
    """`space` holds the panel, the work, and a register for each gradient entry."""
    classes, columns = beta.shape[0] + 1, shift.size
    panel, work = space[:columns], space[columns : columns + classes + 1]
    lanes = space[columns + classes + 1]  # and on, through the rows that follow
    value = fill_wide(0.0)
    for start in range(0, x.shape[0], WIDE):
        count = min(WIDE, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        for k in range(1, classes):
            store(work, (k, 0), combine(panel, beta, k - 1))
        value = value + _to_residuals(y, weight, offset, start, count, work, out)
        for k in range(1, classes):
            residual, at = load_wide(work, (k, 0)), (k - 1) * (1 + columns) * LANES
            store(lanes, (at,), load(lanes, (at,)) + fold(residual))
            for j in range(columns):
                at += LANES
                term = fold(load_wide(panel, (j, 0)) * residual)
                store(lanes, (at,), load(lanes, (at,)) + term)
    for k in range(classes - 1):
        for j in range(1 + columns):
            gradient[k, j] = total(load(lanes, ((k * (1 + columns) + j) * LANES,)))
    return total(value)  # type: ignore[no-any-return]


@helper
def _four_rows(x: Table, row: int, j: int, shift: In1, coming: int) -> Any:
    """A register of each from column j, shifted. The last row stands in for later ones.

    A sweep along them fetches two `coming` rows, so that memory is never idle.
    """
    last, centre = x.shape[0] - 1, load(shift, (j,))
    prefetch(x, (coming, 0), 2 * j)
    prefetch(x, (coming, 0), 2 * j + 8)
    return (
        as_floats(load(x, (min(row, last), j))) - centre,
        as_floats(load(x, (min(row + 1, last), j))) - centre,
        as_floats(load(x, (min(row + 2, last), j))) - centre,
        as_floats(load(x, (min(row + 3, last), j))) - centre,
    )


@kernel
def _add_terms_by_rows(
    x: Stored,
    y: Index1,
    weight: In1,
    offset: In2,
    shift: In1,
    beta: In2,
    work: Out2,
    sums: Out2,
    gradient: Out2,
    out: Out2,
) -> float:
    """The same along rows of adjacent cells, which need not be transposed.

    A row's last register overlaps the one before. In `sums` it has its own place, and
    the ones' sum comes last.
    """
    classes, columns, value = beta.shape[0] + 1, shift.size, fill_wide(0.0)
    ones = sums.shape[1] - LANES
    for start in range(0, x.shape[0], WIDE):
        for t in range(0, WIDE, 4):
            coming = start + WIDE + t // 2
            for k in range(1, classes):
                s0 = s1 = s2 = s3 = fill(0.0)
                for place in range(0, columns, LANES):
                    j = min(place, columns - LANES)
                    z0, z1, z2, z3 = _four_rows(x, start + t, j, shift, coming)
                    again = load(LANE_NUMBERS, (0,)) < place - j
                    b = where(again, 0.0, load(beta, (k - 1, 1 + j)))
                    s0, s1 = multiply_add(z0, b, s0), multiply_add(z1, b, s1)
                    s2, s3 = multiply_add(z2, b, s2), multiply_add(z3, b, s3)
                for i, score in enumerate((total(s0), total(s1), total(s2), total(s3))):
                    work[k, t + i] = beta[k - 1, 0] + score
        count = min(WIDE, x.shape[0] - start)
        value = value + _to_residuals(y, weight, offset, start, count, work, out)
        for k in range(1, classes):
            store(
                sums, (k, ones), load(sums, (k, ones)) + fold(load_wide(work, (k, 0)))
            )
            for t in range(0, WIDE, 4):
                coming = start + WIDE + (WIDE + t) // 2
                r0, r1 = cell(work, (k, t)), cell(work, (k, t + 1))
                r2, r3 = cell(work, (k, t + 2)), cell(work, (k, t + 3))
                for place in range(0, columns, LANES):
                    j = min(place, columns - LANES)
                    z0, z1, z2, z3 = _four_rows(x, start + t, j, shift, coming)
                    term = multiply_add(z0, r0, z1 * r1) + multiply_add(z2, r2, z3 * r3)
                    store(sums, (k, place), load(sums, (k, place)) + term)
    for k in range(1, classes):
        gradient[k - 1, 0] = total(load(sums, (k, ones)))
        for j in range(columns):
            late = j >= columns - columns % LANES
            gradient[k - 1, 1 + j] = sums[k, j + late * (-columns % LANES)]
    return total(value)  # type: ignore[no-any-return]
