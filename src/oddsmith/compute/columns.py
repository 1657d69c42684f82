"""Columns taken one at a time, for naive Bayes: their moments, and scaled distances."""

from typing import cast

import numpy as np

from .device import kernels, on_card, to_host
from .jit import NO_INDEX, Floats, In1, In2, Index1, Out2, Out3, Stored, kernel, scratch
from .panels import new_panel, pack, row_number
from .products import Group
from .simd import (
    LANES,
    WIDE,
    fill_wide,
    fold,
    load,
    load_wide,
    multiply_add,
    store,
    where,
)


def column_moments(
    x: Floats, group: Group, shift: Floats
) -> tuple[float, Floats, Floats]:
    """Of the group's rows: their weight, mean less the shift, and squares about it.

    The rows are read twice, since squares about anything but the mean would cancel.
    """
    weight, order = group
    sums = kernels("columns").column_sums if on_card(x) else _column_sums
    total = float(weight[order].sum()) if weight.size else float(order.size)
    mean = to_host(x[order[:1]])[0] - shift  # so that a constant gives exactly zero
    mean += sums(x, weight, order, shift, mean)[0] / total
    linear, square = sums(x, weight, order, shift, mean)
    # A mean far from the shift has been rounded, and this takes that error out.
    return total, mean, np.maximum(square - linear * linear / total, 0)


def scaled_squares(x: Floats, shift: Floats, centres: Floats, scales: Floats) -> Floats:
    """‖((x - shift) - centreₖ) * scaleₖ‖² for each k: (K, n)."""
    if on_card(x):
        return cast(Floats, kernels("scores").scaled_squares(x, shift, centres, scales))
    out = np.empty((len(centres), len(x) + -len(x) % WIDE))
    centres, scales = np.ascontiguousarray(centres), np.ascontiguousarray(scales)
    _scaled_squares(
        x, NO_INDEX, shift, centres, scales, new_panel(shift.size, WIDE), out
    )
    return out[:, : len(x)]


def _column_sums(
    x: Floats, weight: Floats, order: Index1, shift: Floats, centre: Floats
) -> Floats:
    """Σ w z and Σ w z², for z = (x - shift) - centre: (2, p)."""
    sums, panel = scratch(2, shift.size, LANES), new_panel(shift.size + 1, WIDE)
    _add_sums(x, weight, order, shift, centre, panel, sums)
    return np.asarray(sums.sum(axis=2))


@kernel
def _add_sums(
    x: Stored,
    weight: In1,
    order: Index1,
    shift: In1,
    centre: In1,
    panel: Out2,
    sums: Out3,
) -> None:
    """The panel's last row takes the weights."""
    for start in range(0, order.size, WIDE):
        count = min(WIDE, order.size - start)
        pack(x, order, start, count, shift, panel)
        store(panel, (shift.size, 0), fill_wide(0.0))
        for t in range(count):
            row = row_number(order, start + t)
            panel[shift.size, t] = weight[row] if weight.size else 1.0
        w = load_wide(panel, (shift.size, 0))
        for j in range(shift.size):
            z = where(w == 0.0, 0.0, load_wide(panel, (j, 0)) - centre[j])
            store(sums, (0, j, 0), load(sums, (0, j, 0)) + fold(w * z))
            store(sums, (1, j, 0), load(sums, (1, j, 0)) + fold(w * z * z))


@kernel
def _scaled_squares(
    x: Stored,
    order: Index1,
    shift: In1,
    centres: In2,
    scales: In2,
    panel: Out2,
    out: Out2,
) -> None:
    for start in range(0, x.shape[0], WIDE):
        pack(x, order, start, min(WIDE, x.shape[0] - start), shift, panel)
        for k in range(centres.shape[0]):
            length = fill_wide(0.0)
            for j in range(shift.size):
                z = (load_wide(panel, (j, 0)) - centres[k, j]) * scales[k, j]
                length = multiply_add(z, z, length)
            store(out, (k, start), length)
