"""The multinomial log-likelihood of a block and its gradient, in one pass.

Class 0 is the baseline, and class k has the score ηₖ = βₖ · [1, x - shift].
Two classes are the case K = 2, and an offset is then added to η₁.
"""

import numpy as np

from .blocks import Block
from .elementary import exp, log
from .jit import NO_INDEX, Floats, In1, In2, Index1, Out2, Out3, Table, kernel, scratch
from .panels import fetch, new_panel, pack
from .scores import combine
from .simd import (
    LANES,
    WIDE,
    fill,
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
    rows, classes = len(block.y), len(beta) + 1
    gradient = scratch(*beta.shape, LANES)
    out = np.empty((classes, rows + -rows % WIDE if probabilities else 0))
    value = _add_terms(
        block.x,
        block.y,
        block.weight,
        block.offset,
        NO_INDEX,
        shift,
        beta,
        new_panel(shift.size, WIDE),
        scratch(classes + 3, WIDE),
        gradient,
        out,
    )
    return value, gradient.sum(axis=2), out[:, :rows]


@kernel
def _add_terms(
    x: Table,
    y: Index1,
    weight: In1,
    offset: In1,
    order: Index1,
    shift: In1,
    beta: In2,
    panel: Out2,
    work: Out2,
    gradient: Out3,
    probability: Out2,
) -> float:
    """`work` has a row per class, then rows for the code, weight and offset."""
    classes, columns = beta.shape[0] + 1, shift.size
    value = fill(0.0)
    for start in range(0, x.shape[0], WIDE):
        count = min(WIDE, x.shape[0] - start)
        pack(x, order, start, count, shift, panel)
        for t in range(count):
            work[classes, t] = y[start + t]
            work[classes + 1, t] = weight[start + t] if weight.size else 1.0
            work[classes + 2, t] = offset[start + t] if offset.size else 0.0
        for t in range(count, WIDE):
            work[classes + 1, t] = 0.0
        store(work, (0, 0), fill_wide(0.0))
        for k in range(1, classes):
            score = combine(panel, beta, k - 1) + load_wide(work, (classes + 2, 0))
            store(work, (k, 0), score)
        for t in range(0, WIDE, LANES):
            first, last = columns * t // WIDE, columns * (t + LANES) // WIDE
            fetch(x, order, start + 2 * WIDE, WIDE, first, last)
            code, w = load(work, (classes, t)), load(work, (classes + 1, t))
            top = own_score = own = others = fill(0.0)
            for k in range(1, classes):
                top = where(top < load(work, (k, t)), load(work, (k, t)), top)
            for k in range(classes):
                below = load(work, (k, t)) - top
                odds = exp(below)
                store(work, (k, t), odds)
                own_score = where(code == k, below, own_score)
                own = where(code == k, odds, own)
                others = others + where(code == k, 0.0, odds)
            value = multiply_add(w, own_score - log(own + others), value)
            scale = 1.0 / (own + others)
            for k in range(classes):
                p = load(work, (k, t)) * scale
                if probability.size:
                    store(probability, (k, start + t), p)
                # 1 - p would cancel to zero in the tail; the others' sum does not.
                store(work, (k, t), w * where(code == k, others * scale, 0.0 - p))
        for k in range(classes - 1):
            residual = load_wide(work, (k + 1, 0))
            store(gradient, (k, 0, 0), load(gradient, (k, 0, 0)) + fold(residual))
            for j in range(columns):
                term = fold(load_wide(panel, (j, 0)) * residual)
                store(gradient, (k, 1 + j, 0), load(gradient, (k, 1 + j, 0)) + term)
    return total(value)  # type: ignore[no-any-return]
