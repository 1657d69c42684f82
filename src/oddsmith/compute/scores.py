"""Linear and quadratic scores of a block of rows: one row of output per score."""

from typing import cast

import numpy as np

from .device import kernels, on_card
from .jit import NO_INDEX, Floats, In1, In2, In3, Index1, Out2, Stored, helper, kernel
from .mixed import Mixed
from .panels import new_panel, pack
from .simd import (
    HELD,
    WIDE,
    Vector,
    fill_held,
    fill_wide,
    load_held,
    load_wide,
    multiply_add,
    store,
)


def linear_scores(x: Floats, shift: Floats, coefficients: Floats) -> Floats:
    """coefficients · [1, x - shift]: (T, 1 + p) and (n, p) give (T, n)."""
    if isinstance(x, Mixed):
        return linear_scores(x.dense, *x.dense_terms(shift, coefficients)) + x.scores(
            coefficients
        )
    if on_card(x):
        return cast(Floats, kernels("scores").linear_scores(x, shift, coefficients))
    out = np.empty((len(coefficients), len(x) + -len(x) % WIDE))
    _linear(x, NO_INDEX, shift, coefficients, new_panel(shift.size, WIDE), out)
    return out[:, : len(x)]


def squared_lengths(x: Floats, shift: Floats, whiteners: Floats) -> Floats:
    """‖Aₖ [1, x - shift]‖² for each k: (K, n).

    `whiteners` is (K, rows, 1 + p), with rows a multiple of four, and row i of
    each Aₖ involves only the first i + 1 columns of x.
    """
    if on_card(x):
        return cast(Floats, kernels("scores").squared_lengths(x, shift, whiteners))
    out = np.empty((len(whiteners), len(x) + -len(x) % WIDE))
    _quadratic(x, NO_INDEX, shift, whiteners, new_panel(shift.size, WIDE), out)
    return out[:, : len(x)]


@helper
def combine(panel: Out2, coefficients: In2, k: int) -> Vector:
    """Score k of the panel's rows."""
    score = fill_wide(coefficients[k, 0])
    for j in range(panel.shape[0]):
        score = multiply_add(load_wide(panel, (j, 0)), coefficients[k, 1 + j], score)
    return score


@kernel
def _linear(
    x: Stored, order: Index1, shift: In1, coefficients: In2, panel: Out2, out: Out2
) -> None:
    for start in range(0, x.shape[0], WIDE):
        pack(x, order, start, min(WIDE, x.shape[0] - start), shift, panel)
        for k in range(coefficients.shape[0]):
            store(out, (k, start), combine(panel, coefficients, k))


@kernel
def _quadratic(
    x: Stored, order: Index1, shift: In1, a: In3, panel: Out2, out: Out2
) -> None:
    for start in range(0, x.shape[0], WIDE):
        pack(x, order, start, min(WIDE, x.shape[0] - start), shift, panel)
        for k in range(a.shape[0]):
            for t in range(0, WIDE, HELD):
                length = fill_held(0.0)
                for i in range(0, a.shape[1], 4):
                    z0, z1 = fill_held(a[k, i, 0]), fill_held(a[k, i + 1, 0])
                    z2, z3 = fill_held(a[k, i + 2, 0]), fill_held(a[k, i + 3, 0])
                    for j in range(min(i + 4, shift.size)):
                        column = load_held(panel, (j, t))
                        z0 = multiply_add(column, a[k, i, 1 + j], z0)
                        z1 = multiply_add(column, a[k, i + 1, 1 + j], z1)
                        z2 = multiply_add(column, a[k, i + 2, 1 + j], z2)
                        z3 = multiply_add(column, a[k, i + 3, 1 + j], z3)
                    length = multiply_add(z0, z0, multiply_add(z1, z1, length))
                    length = multiply_add(z2, z2, multiply_add(z3, z3, length))
                store(out, (k, start + t), length)
