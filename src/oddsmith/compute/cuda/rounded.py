"""The screen's scores q · x - ‖x‖² / 2, on the half-precision tensor cores.

Points are centred, scaled, pulled into a ball and rounded to whole numbers, as in
`compute.screen`, whose bound holds here too. Float16 holds every whole number up to
2048. In a ball that small, every partial sum of q · x is a whole number under 2²³,
which float32 holds. So nothing is rounded, in whatever order and direction the
tensor cores add, and the only error is each point's move, which is measured.
"""

from typing import NamedTuple

import cupy
import numpy as np
import triton.language as tl

from ..jit import Floats
from .candidates import QUERIES, TILE, append
from .launch import Array, Kernel, pieces, side, strided, uploaded
from .tiles import cells, row_numbers

_RADIUS = 2000
_ROWS = 32  # that a program rounds


class _Points(NamedTuple):
    whole: Array  # (n, width), float16
    halves: Array  # (n,), float32: ‖x‖² / 2 rounded down, or inf for padding
    moves: Array  # (n,)


class Rounded:
    """Scores the rows of x, which are dealt to tiles as `slots` says."""

    dtype = np.float32

    def __init__(self, x: Array, scale: Floats, slots: Array) -> None:
        sample = x[:: len(x) // 256 | 1].get().astype(np.float64)
        centre = np.median(sample, axis=0)
        lengths = np.linalg.norm((sample - centre) * scale, axis=1)
        # A few far rows must not take the resolution from all the others.
        radius = float(min(1.25 * lengths.max(), 8 * np.quantile(lengths, 0.75)))
        self.unit = _RADIUS / radius if radius > 1e-100 else 1.0
        self.frame = uploaded(np.stack([centre, scale * self.unit]))
        self.step = side(scale.size, 16, 128) if scale.size <= 128 else 64
        self.width = pieces(scale.size, self.step) * self.step
        self.rows = self._round(x, slots, slots.size)
        self.move = float(self.rows.moves.max())

    def prepared(self, queries: Array) -> _Points:
        return self._round(queries, None, pieces(len(queries), QUERIES) * QUERIES)

    def fill_maxima(self, queries: _Points, maxima: Array, tops: Array) -> None:
        tiles, size = maxima.shape
        _maxima(
            size // QUERIES * tops.shape[1],
            *self.rows[:2],
            queries.whole,
            maxima,
            tops,
            tiles,
            size // QUERIES,
            tops.shape[1],
            WIDTH=self.width,
            STEP=self.step,
            QUERIES=QUERIES,
            TILE=TILE,
            # Two programs then fit a multiprocessor, and one multiplies while the
            # other takes its maxima.
            stages=2 if self.step == 128 else 3,
        )

    def collect(self, queries: _Points, bar: Array, *lists: Array) -> None:
        _collect(
            len(bar),
            *self.rows[:2],
            queries.whole,
            bar,
            *lists,
            lists[0].shape[1],
            WIDTH=self.width,
            STEP=min(self.step, 64),
            TILE=TILE,
        )

    def bounds(self, queries: _Points, bar: Array) -> tuple[Array, Array]:
        # ‖x - q‖² = 2 (‖q‖² / 2 - score), and both halves were rounded down.
        half = queries.halves[: len(bar)].astype(np.float64) - bar
        slack = self.move + queries.moves[: len(bar)] + 1e-3  # and the scaling's error
        reach = np.maximum(np.sqrt(np.maximum(2 * half, 0)) - slack, 0) / self.unit
        return bar, reach * reach

    def _round(self, x: Array, slots: Array, size: int) -> _Points:
        points = _Points(
            cupy.empty((size, self.width), np.float16),
            cupy.empty(size, np.float32),
            cupy.empty(size),
        )
        _round(
            size // _ROWS,
            *strided(x),
            slots,
            self.frame,
            *points,
            len(x),
            COLUMNS=x.shape[1],
            WIDTH=self.width,
            STEP=min(self.step, 32),
            ROWS=_ROWS,
            RADIUS=_RADIUS,
        )
        return points


@Kernel
def _round(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    slots: tl.tensor,
    frame: tl.tensor,
    whole: tl.tensor,
    halves: tl.tensor,
    moves: tl.tensor,
    rows: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    RADIUS: tl.constexpr,
) -> None:
    slot = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    row = row_numbers(slots, slot, slot >= 0)
    pull, move = tl.full((ROWS, 1), 1, tl.float64), tl.zeros((ROWS, 1), tl.float64)
    # The first time round measures each point, and the second rounds it.
    for rounding in tl.static_range(2):
        square = tl.zeros((ROWS, 1), tl.float64)
        for start in range(0, WIDTH, STEP):
            column = start + tl.arange(0, STEP)[None, :]
            wanted = (row < rows) & (column < COLUMNS)
            point = cells(x, row_stride, column_stride, row, column, wanted)
            point -= tl.load(frame + column, column < COLUMNS, 0.0)
            point *= tl.load(frame + COLUMNS + column, column < COLUMNS, 0.0)
            # The wide cube only averts overflow.
            point = tl.where(wanted, tl.minimum(tl.maximum(point, -1e9), 1e9), 0.0)
            if rounding:
                exact = point * pull
                point = tl.floor(exact + 0.5)
                move += tl.sum((exact - point) * (exact - point), 1, True)
                narrow = point.to(tl.float32).to(tl.float16)
                tl.store(whole + slot * WIDTH + column, narrow)
            square += tl.sum(point * point, 1, True)
        pull = RADIUS / tl.maximum(tl.sqrt(square), RADIUS)
    half = tl.floor(square / 2).to(tl.float32)
    tl.store(halves + slot, tl.where(row < rows, half, float("inf")))
    tl.store(moves + slot, tl.sqrt(move))


@Kernel
def _maxima(
    points: tl.tensor,
    halves: tl.tensor,
    queries: tl.tensor,
    maxima: tl.tensor,
    tops: tl.tensor,
    tiles: tl.tensor,
    blocks: tl.tensor,
    groups: tl.tensor,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    QUERIES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    # The programs of a group run side by side, and share its tiles in the cache.
    program = tl.program_id(0).to(tl.int64)
    query, group = program % blocks * QUERIES + tl.arange(0, QUERIES), program // blocks
    column, lane = tl.arange(0, STEP), tl.arange(0, TILE)
    own = queries + query[:, None] * WIDTH + column[None, :]
    cell = lane[None, :] * WIDTH + column[:, None]
    if WIDTH == STEP:
        held = tl.load(own)
    top = tl.full((QUERIES,), -float("inf"), tl.float32)
    for tile in range(group, tiles, groups):
        theirs = points + tile * TILE * WIDTH + cell
        if WIDTH == STEP:
            product = tl.dot(held, tl.load(theirs))
        else:
            product = tl.zeros((QUERIES, TILE), tl.float32)
            for start in range(0, WIDTH, STEP):
                product = tl.dot(tl.load(own + start), tl.load(theirs + start), product)
        score = product - tl.load(halves + tile * TILE + lane)[None, :]
        best = tl.max(score, 1)
        tl.store(maxima + tile * blocks * QUERIES + query, best)
        top = tl.maximum(top, best)
    tl.store(tops + query * groups + group, top)


@Kernel
def _collect(
    points: tl.tensor,
    halves: tl.tensor,
    queries: tl.tensor,
    bar: tl.tensor,
    tiles: tl.tensor,
    tile_counts: tl.tensor,
    slots: tl.tensor,
    slot_counts: tl.tensor,
    room: tl.tensor,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    query = tl.program_id(0).to(tl.int64)
    least = tl.load(bar + query)
    for at in range(tl.minimum(tl.load(tile_counts + query), room)):
        slot = tl.load(tiles + query * room + at).to(tl.int64) * TILE
        slot += tl.arange(0, TILE)
        score = -tl.load(halves + slot)
        for start in tl.range(0, WIDTH, STEP):
            column = start + tl.arange(0, STEP)[None, :]
            theirs = tl.load(points + slot[:, None] * WIDTH + column).to(tl.float32)
            own = tl.load(queries + query * WIDTH + column).to(tl.float32)
            score += tl.sum(theirs * own, 1)
        append(slots, slot_counts, room, query + 0 * slot, slot, score >= least)
