"""The multinomial log-likelihood of a block and its gradient, in one pass.

Class 0 is the baseline, and class k has the score ηₖ = βₖ · [1, x - shift].
Two classes are the case K = 2, and an offset is then added to η₁.
"""

from typing import Any

import numpy as np

from .blocks import Block
from .elementary import exp, log
from .jit import NO_INDEX, Floats, In1, In2, Index1, Out2, Table, kernel, scratch
from .mixed import Mixed
from .panels import pack
from .scores import combine
from .simd import (
    LANES,
    SPAN,
    WIDE,
    fill_wide,
    fold,
    load,
    load_wide,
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
    space = scratch(shift.size + classes + 2 + -(-beta.size // SPAN), WIDE)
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


@kernel
def _add_terms(
    x: Table,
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

    The work has a row per class, then rows for the code and the weight.
    """
    classes, columns = beta.shape[0] + 1, shift.size
    panel, work = space[:columns], space[columns:]
    lanes = space[columns + classes + 2]  # and on, through the rows that follow
    value = fill_wide(0.0)
    for start in range(0, x.shape[0], WIDE):
        count = min(WIDE, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        store(work, (classes + 1, 0), fill_wide(0.0))
        for t in range(count):
            row = np.uint64(start + t)
            work[classes, t] = y[row]
            work[classes + 1, t] = weight[row] if weight.size else 1.0
        code, w = load_wide(work, (classes, 0)), load_wide(work, (classes + 1, 0))
        top = own_score = own = others = fill_wide(0.0)
        store(work, (0, 0), top)
        for k in range(1, classes):
            store(work, (k, 0), combine(panel, beta, k - 1))
            for t in range(count if offset.size else 0):
                work[k, t] += offset[k - 1, np.uint64(start + t)]
            score = load_wide(work, (k, 0))
            top = where(top < score, score, top)
        for k in range(classes):
            below = load_wide(work, (k, 0)) - top
            odds = exp(below)
            store(work, (k, 0), odds)
            own_score = where(code == k, below, own_score)
            own = where(code == k, odds, own)
            others = others + where(code == k, 0.0, odds)
        value = multiply_add(w, own_score - log(own + others), value)
        scale = 1.0 / (own + others)
        for k in range(classes):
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
