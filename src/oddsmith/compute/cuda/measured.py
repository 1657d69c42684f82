"""Squared distances in float64, from differences: to rank, and as the exact screen."""

import cupy
import numpy as np
import triton.language as tl

from ..jit import Floats
from .candidates import QUERIES, TILE, append
from .launch import Array, Kernel, helper, pieces, side, strided, uploaded
from .tiles import cells

_ROWS = 16  # of a tile, that a thread measures at once


class Measured:
    """As `Rounded`, with minus the squared distance as the score."""

    dtype = np.float64

    def __init__(self, x: Array, scale: Floats, slots: Array) -> None:
        self.x, self.scale = x, uploaded(scale)
        self.slots, self.columns = slots, scale.size
        self.step = side(scale.size, 2, 16)

    @property
    def table(self) -> tuple[Array, int, int, Array, int]:
        # The strides cannot be kept: CuPy pickles and copies any layout as C order.
        return *strided(self.x), self.scale, len(self.x)

    def prepared(self, queries: Array) -> Array:
        return cupy.ascontiguousarray(queries, dtype=np.float64)

    def fill_maxima(self, queries: Array, maxima: Array, tops: Array) -> None:
        _maxima(
            pieces(len(queries), QUERIES) * tops.shape[1],
            *self.table,
            self.slots,
            cupy.ascontiguousarray(queries.T),
            maxima,
            tops,
            len(queries),
            len(maxima),
            tops.shape[1],
            COLUMNS=self.columns,
            QUERIES=QUERIES,
            TILE=TILE,
            ROWS=_ROWS,
        )

    def collect(self, queries: Array, bar: Array, *lists: Array) -> None:
        _collect(
            len(bar),
            *self.table,
            self.slots,
            queries,
            bar,
            *lists,
            lists[0].shape[1],
            COLUMNS=self.columns,
            STEP=self.step,
            TILE=TILE,
        )

    def bounds(self, queries: Array, bar: Array) -> tuple[Array, Array]:
        # The kernels add the columns in different orders, and may differ by this much.
        doubt = (self.columns + 8) * 2.0**-51
        return bar * (1 + doubt) - 1e-300, bar * (doubt - 1)

    def squares(self, queries: Array, rows: Array) -> Array:
        """From each query to each of its rows, and inf for a row past the last."""
        out = cupy.empty(rows.shape)
        _measure(
            len(rows) * pieces(rows.shape[1], 64),
            *self.table,
            self.prepared(queries),
            rows,
            out,
            rows.shape[1],
            COLUMNS=self.columns,
            STEP=self.step,
            ROWS=64,
        )
        return out


@helper
def _squares(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    scale: tl.tensor,
    rows: tl.tensor,
    query: tl.tensor,
    row: tl.tensor,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros((row.shape[0], STEP), tl.float64)
    for start in range(0, COLUMNS, STEP):
        column = start + tl.arange(0, STEP)[None, :]
        known = column < COLUMNS
        wanted = known & (row[:, None] < rows)
        gap = cells(x, row_stride, column_stride, row[:, None], column, wanted)
        gap -= tl.load(query + column, known, 0.0)
        gap *= tl.load(scale + column, known, 0.0)
        total += gap * gap
    return tl.where(row < rows, tl.sum(total, 1), float("inf"))


@Kernel
def _measure(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    scale: tl.tensor,
    rows: tl.tensor,
    queries: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(count, ROWS)
    query, at = program // across, program % across * ROWS + tl.arange(0, ROWS)
    row = tl.load(chosen + query * count + at, at < count, 0)
    own = queries + query * COLUMNS
    squares = _squares(
        x, row_stride, column_stride, scale, rows, own, row, COLUMNS, STEP
    )
    tl.store(out + query * count + at, squares, at < count)


@Kernel
def _maxima(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    scale: tl.tensor,
    rows: tl.tensor,
    dealt: tl.tensor,
    queries: tl.tensor,
    maxima: tl.tensor,
    tops: tl.tensor,
    count: tl.tensor,
    tiles: tl.tensor,
    groups: tl.tensor,
    COLUMNS: tl.constexpr,
    QUERIES: tl.constexpr,
    TILE: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """`queries` is (columns, count). A thread has one, and takes its own maxima."""
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(count, QUERIES)
    query, group = program % blocks * QUERIES + tl.arange(0, QUERIES), program // blocks
    top = tl.full((QUERIES,), -float("inf"), tl.float64)
    for tile in range(group, tiles, groups):
        best = tl.full((QUERIES,), -float("inf"), tl.float64)
        for first in range(0, TILE, ROWS):
            row = tl.load(dealt + tile * TILE + first + tl.arange(0, ROWS))[:, None]
            score = tl.where(row < rows, 0.0, -float("inf")).to(tl.float64)
            score += tl.zeros((ROWS, QUERIES), tl.float64)
            for j in range(COLUMNS):
                column = j + tl.zeros((1, 1), tl.int32)
                theirs = cells(x, row_stride, column_stride, row, column, row < rows)
                own = tl.load(queries + j * count + query, query < count, 0.0)
                gap = (theirs - own[None, :]) * tl.load(scale + j)
                score -= gap * gap
            best = tl.maximum(best, tl.max(score, 0))
        tl.store(maxima + tile * blocks * QUERIES + query, best)
        top = tl.maximum(top, best)
    tl.store(tops + query * groups + group, top)


@Kernel
def _collect(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    scale: tl.tensor,
    rows: tl.tensor,
    dealt: tl.tensor,
    queries: tl.tensor,
    bar: tl.tensor,
    tiles: tl.tensor,
    tile_counts: tl.tensor,
    slots: tl.tensor,
    slot_counts: tl.tensor,
    room: tl.tensor,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    query = tl.program_id(0).to(tl.int64)
    least, own = tl.load(bar + query), queries + query * COLUMNS
    for at in range(tl.minimum(tl.load(tile_counts + query), room)):
        slot = tl.load(tiles + query * room + at).to(tl.int64) * TILE
        slot += tl.arange(0, TILE)
        row = tl.load(dealt + slot)
        squares = _squares(
            x, row_stride, column_stride, scale, rows, own, row, COLUMNS, STEP
        )
        append(slots, slot_counts, room, query + 0 * slot, slot, -squares >= least)
