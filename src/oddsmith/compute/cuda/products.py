"""Weighted cross-products on the float64 tensor cores, from one read of the rows.

A program sums one tile of G's lower triangle over one share of the rows. The tiles
of a share run side by side, so all but one of them read it from the cache. Shares
are added in a fixed order, and not by atomics, so results repeat.
"""

from collections.abc import Iterable

import cupy
import numpy as np
import triton.language as tl

from ..jit import Floats
from ..products import Group, Products
from . import launch
from .launch import Array, Kernel, helper, pieces, shares, side, strided, uploaded
from .tiles import cells, row_numbers, shift_with_ones, weights_of

_SIDE = 64  # four warps hold a tile of this side in a quarter of their registers
_DEPTH = 16  # rows in a step


def add_products(
    x: Array,
    shift: Floats,
    groups: Iterable[tuple[int, Group]],
    y: Array,
    out: Products,
) -> Products:
    """Add each group's summary to `out`, and its reach unless that is empty."""
    q = shift.size
    for number, group in groups:
        lower = _lower(x, y, group.weight, group.rows, shift, out.reach)
        out.lower[number if len(out.lower) > 1 else 0, :q, :q] += lower[:q, :q]
        out.sums[number] += np.roll(lower[q], 1)
    return out


def _lower(
    x: Array, y: Array, weight: Array, order: Array, shift: Floats, reach: Floats
) -> Floats:
    """The lower triangle of G, which here has its ones last. Updates `reach`."""
    size = shift.size + 1
    width = side(size, 16, _SIDE)
    across = pieces(size, width)
    tiles, rows = across * (across + 1) // 2, order.size or len(x)
    count, share = shares(rows, _DEPTH, launch.PROGRAMS // tiles)
    sums = cupy.empty((count, tiles, width, width))
    far = cupy.empty((count, across * width)) if reach.size else None
    _products(
        count * tiles,
        *strided(x),
        *map(uploaded, (y, weight, order)),
        shift_with_ones(shift, across * width),
        sums,
        far,
        rows,
        share,
        COLUMNS=x.shape[1],
        ACROSS=across,
        SIDE=width,
        DEPTH=_DEPTH,
    )
    whole = np.zeros((across, width, across, width))
    i, j = np.tril_indices(across)
    whole[i, :, j] = sums.sum(axis=0).get()
    if far is not None:
        np.maximum(reach, far.max(axis=0).get()[: size - 1], out=reach)
    return whole.reshape(across * width, -1)[:size, :size]


@helper
def _panel(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    y: tl.tensor,
    row: tl.tensor,
    inside: tl.tensor,
    column: tl.tensor,
    shift: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Those rows and columns of [x - shift, y - shift, 1]."""
    wanted = inside & (column < COLUMNS)
    z = cells(x, row_stride, column_stride, row, column, wanted)
    if y is not None:
        z = tl.where(column == COLUMNS, tl.load(y + row, inside, 0.0), z)
    return z - shift


@Kernel
def _products(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    y: tl.tensor,
    weight: tl.tensor,
    order: tl.tensor,
    shift: tl.tensor,
    sums: tl.tensor,
    far: tl.tensor,
    rows: tl.tensor,
    share: tl.tensor,
    COLUMNS: tl.constexpr,
    ACROSS: tl.constexpr,
    SIDE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    program = tl.program_id(0)
    part = (program // (ACROSS * (ACROSS + 1) // 2)).to(tl.int64)
    i, j = program * 0, program % (ACROSS * (ACROSS + 1) // 2)
    while j > i:  # tiles are numbered along the rows of the triangle
        j -= i + 1
        i += 1
    lane = tl.arange(0, SIDE)
    left, right = i * SIDE + lane[None, :], j * SIDE + lane[None, :]
    left_shift, right_shift = tl.load(shift + left), tl.load(shift + right)
    total = tl.zeros((SIDE, SIDE), tl.float64)
    largest = tl.zeros((DEPTH, SIDE), tl.float64)
    for start in range(part * share, tl.minimum(part * share + share, rows), DEPTH):
        position = start + tl.arange(0, DEPTH)[:, None]
        inside = position < rows
        row = row_numbers(order, position, inside)
        a = _panel(
            x, row_stride, column_stride, y, row, inside, left, left_shift, COLUMNS
        )
        b = _panel(
            x, row_stride, column_stride, y, row, inside, right, right_shift, COLUMNS
        )
        if far is not None:
            largest = tl.where(inside & (tl.abs(b) > largest), tl.abs(b), largest)
        a *= weights_of(weight, row, inside)
        total = tl.dot(tl.trans(a), b, total, out_dtype=tl.float64)
    cell = lane[:, None] * SIDE + lane[None, :]
    tl.store(sums + program.to(tl.int64) * SIDE * SIDE + cell, total)
    if far is not None:
        tl.store(far + (part * ACROSS + j) * SIDE + lane, tl.max(largest, 0), i == j)
