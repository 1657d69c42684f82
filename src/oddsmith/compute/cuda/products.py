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

_SIDE = 64  # two warps hold a tile of this side in half their registers
_DEPTH = 16  # rows in a step


def add_products(
    x: Array,
    shift: Floats,
    groups: Iterable[tuple[int, Group]],
    y: Array,
    out: Products,
) -> Products:
    """Add each group's summary to `out`, and its reach unless that is empty.

    Nothing is fetched until the last group is launched, so the card is never idle.
    """
    q, width = shift.size, side(shift.size + 1, 16, _SIDE)
    across = pieces(q + 1, width)
    padded, y = shift_with_ones(shift, across * width), uploaded(y)
    lower = cupy.zeros((len(out.lower), across * (across + 1) // 2, width, width))
    sums = cupy.zeros((len(out.sums), across, width))
    reach = cupy.zeros(across * width) if out.reach.size else None
    for number, group in groups:
        tiles = _summed(x, y, group, padded, width, reach)
        lower[number if len(lower) > 1 else 0] += tiles
        sums[number] += tiles[-across:, q % width]  # the ones are G's last row
    whole = np.zeros((across, width, across, width))
    i, j = np.tri(across).nonzero()
    for own, tiles in zip(out.lower, lower.get(), strict=True):
        whole[i, :, j] = tiles
        own[:q, :q] += whole.reshape(across * width, -1)[:q, :q]
    out.sums[:] += sums.get().reshape(len(sums), -1)[:, [q, *range(q)]]
    if reach is not None:
        np.maximum(out.reach, reach.get()[:q], out=out.reach)
    return out


def _summed(
    x: Array, y: Array, group: Group, shift: Array, width: int, reach: Array
) -> Array:
    """The tiles of G's lower triangle, row by row. Updates `reach`, if there is one."""
    rows, across = group.rows.size or len(x), shift.size // width
    tiles = across * (across + 1) // 2
    count, share = shares(rows, _DEPTH, launch.PROGRAMS // tiles)
    sums = cupy.empty((count, tiles, width, width))
    far = None if reach is None else cupy.empty((count, shift.size))
    # Each warp reads its operands through shared memory, as does each stage, and that
    # is the limit. So there are as few as can hold their values in registers.
    _, down, along = strided(x)
    paired = along == 1 and down % 2 == 0  # so that one load fetches two cells
    plain = paired and not group.weight.size and far is None
    warps, stages = (2, 1) if plain and width == _SIDE else (width // 16, 3)
    _products(
        count * tiles,
        *strided(x),
        y,
        *map(uploaded, group),
        shift,
        sums,
        far,
        rows,
        share,
        COLUMNS=x.shape[1],
        ACROSS=across,
        SIDE=width,
        DEPTH=_DEPTH,
        warps=warps,
        stages=stages,
    )
    if far is not None:
        np.maximum(reach, far.max(axis=0), out=reach)
    return sums.sum(axis=0)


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
