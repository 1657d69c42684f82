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
    fill_wide,
    fold,
    load,
    load_wide,
    magnitude,
    multiply_add,
    store,
    total,
    where,
)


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
    space = scratch(shift.size + classes + 1 + -(-beta.size * LANES // WIDE), WIDE)
    value = _add_terms(
        block.x,
        block.y,
        block.weight,
        offset,
        NO_INDEX,
        shift,
        beta,
        space,
        gradient,
        out,
    )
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


@kernel
def _add_terms(
    x: Stored,
    y: Index1,
    weight: In1,
    offset: In2,
    order: Index1,
    shift: In1,
    beta: In2,
    space: Out2,
    gradient: Out2,
    out: Out2,
) -> float:
    """`space` holds the panel, the work, and a register for each gradient entry.

    The work has a row per class, and a spare one.
    """
    classes, columns = beta.shape[0] + 1, shift.size
    panel, work = space[:columns], space[columns : columns + classes + 1]
    lanes = space[columns + classes + 1]  # and on, through the rows that follow
    value = fill_wide(0.0)
    for start in range(0, x.shape[0], WIDE):
        count = min(WIDE, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        code = _stretch(y, start, count, work)
        w = where(load_wide(LANE_NUMBERS, (0,)) < count, fill_wide(1.0), 0.0)
        if weight.size:
            w = _stretch(weight, start, count, work)
        top = own_score = own = others = fill_wide(0.0)
        store(work, (0, 0), top)
        for k in range(1, classes):
            score = combine(panel, beta, k - 1)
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
        value = multiply_add(w, own_score - log(own + others), value)
        scale = 1.0 / (own + others)
        for k in range(0 if out.shape[0] else 1, classes):
            p = load_wide(work, (k, 0)) * scale
            # 1 - p would cancel to zero in the tail; the others' sum does not.
            residual = w * where(code == k, others * scale, 0.0 - p)
            if out.shape[0]:
                store(out, (k, start), p)
            if out.shape[0] > classes:
                store(out, (classes + k, start), residual)
            if k:
                at = (k - 1) * (1 + columns) * LANES
                store(lanes, (at,), load(lanes, (at,)) + fold(residual))
                for j in range(columns):
                    at += LANES
                    term = fold(load_wide(panel, (j, 0)) * residual)
                    store(lanes, (at,), load(lanes, (at,)) + term)
    for k in range(classes - 1):
        for j in range(1 + columns):
            gradient[k, j] = total(load(lanes, ((k * (1 + columns) + j) * LANES,)))
    return total(value)  # type: ignore[no-any-return]
