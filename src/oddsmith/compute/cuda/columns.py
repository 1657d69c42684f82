"""Each column's weighted sum and sum of squares, over some of a block's rows."""

import cupy
import numpy as np
import triton.language as tl

from ..jit import Floats
from . import launch
from .launch import Array, Kernel, pieces, shares, side, strided, uploaded
from .tiles import cells, row_numbers, weights_of


def column_sums(
    x: Array, weight: Array, order: Array, shift: Floats, centre: Floats
) -> Floats:
    """Σ w z and Σ w z², for z = (x - shift) - centre: (2, p)."""
    if not shift.size:
        return np.zeros((2, 0))
    width = side(shift.size, 16, 128)
    across, rows, step = pieces(shift.size, width), order.size, 1024 // width
    count, share = shares(rows, step, launch.PROGRAMS // across)
    sums = cupy.empty((count, 2, shift.size))
    _sums(
        count * across,
        *strided(x),
        *map(uploaded, (weight, order, np.stack([shift, centre]))),
        sums,
        rows,
        share,
        COLUMNS=shift.size,
        WIDTH=width,
        ROWS=step,
    )
    return np.asarray(sums.sum(axis=0).get())


@Kernel
def _sums(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    weight: tl.tensor,
    order: tl.tensor,
    shifts: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    share: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    program, across = tl.program_id(0).to(tl.int64), (COLUMNS + WIDTH - 1) // WIDTH
    part, column = program // across, program % across * WIDTH + tl.arange(0, WIDTH)
    known = column < COLUMNS
    shift = tl.load(shifts + column, known, 0.0)[None, :]
    centre = tl.load(shifts + COLUMNS + column, known, 0.0)[None, :]
    linear = tl.zeros((ROWS, WIDTH), tl.float64)
    square = tl.zeros((ROWS, WIDTH), tl.float64)
    for start in range(part * share, tl.minimum(part * share + share, rows), ROWS):
        position = start + tl.arange(0, ROWS)[:, None]
        inside = position < rows
        row = row_numbers(order, position, inside)
        wanted = inside & known[None, :]
        z = cells(x, row_stride, column_stride, row, column[None, :], wanted)
        z = z - shift - centre
        weighted = z * weights_of(weight, row, inside)
        linear += weighted
        square += weighted * z
    tl.store(sums + 2 * part * COLUMNS + column, tl.sum(linear, 0), known)
    tl.store(sums + (2 * part + 1) * COLUMNS + column, tl.sum(square, 0), known)
