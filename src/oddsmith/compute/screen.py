"""Exact neighbours in many dimensions: an integer product screens, float64 ranks.

Rows and queries are rounded to 16-bit or 8-bit integers, whose products are exact
and several times as fast as float64's. For every row,

    true distance ≥ (integer distance - the row's move - the query's move) / unit.

The search keeps the rows of smallest integer distance and measures them exactly.
The bound, taken at the bar that they passed, is the horizon: no row left out is nearer.
The caller asks again for any query whose answer reaches past its horizon.
"""

import math
from typing import Annotated, Any

import numpy as np
from numba import types

from . import threads
from .blocks import BLOCK_CELLS
from .grid import BIAS, NARROW, RUN, Words, Words1, in_fours, round_into
from .heap import SORTED_UP_TO, Found, ascending, drained, new_lists, replace_largest
from .jit import (
    Floats,
    In1,
    In2,
    Index2,
    Out1,
    Out2,
    OutIndex2,
    helper,
    kernel,
    scratch,
)
from .measure import exact_square
from .simd import (
    HELD,
    LANES,
    Vector,
    add_pair_products,
    add_quad_products,
    bits,
    cell,
    filler,
    highest,
    loader,
    lowest_bit,
    prefetch,
    store,
)

_Words2 = Annotated[Words, types.int32[:, ::1]]
_Tiles = Annotated[Words, types.Array(types.int32, 3, "C", readonly=True)]
_Sums = tuple[Vector, Vector, Vector, Vector]  # a tile's scores for four queries

_TILE = 2 * HELD  # rows scored at once, in int32
_load_tile, _fill_tile = loader(_TILE), filler(_TILE)
_NEVER = -(2**31)  # the score of padding
_ONES = 0x10001  # a pair of them


class Screen:
    """Searches the rows of x under the distance ‖(x - q) * scale‖. Keeps x itself."""

    def __init__(
        self, x: Floats, scale: Floats, centre: Floats, unit: float, *, coarse: bool
    ) -> None:
        self.x, self.scale, self.centre = x, scale, centre
        self.unit, self.coarse = unit, coarse
        # Rows are dealt round the tiles, so each is a fair sample even of sorted rows.
        rows, columns = x.shape
        count, words = -(-rows // _TILE), -(-columns // (4 if coarse else 2))
        self.tiles = scratch(count, words + 1, HELD).view(np.int32)
        self.tiles[:, -1] = _NEVER
        spans = threads.spans(count, max(1, BLOCK_CELLS // (8 * columns * _TILE)))
        self.move = max(threads.each(self._fill_tiles, spans))

    def _fill_tiles(self, span: slice) -> float:
        return float(self._round(self.x, self.tiles, span, BIAS * self.coarse)[0].max())

    def _round(self, x: Floats, tiles: Words, span: slice, bias: int) -> Floats:
        factor = self.scale * self.unit
        return round_into(tiles, span, x, self.centre, factor, self.coarse, bias)

    def nearest(self, queries: Floats, count: int, *, needed: int) -> Found:
        """The `count` rows that the screen takes for the nearest to each query.

        Those that must lie farther than the first `needed` are left unmeasured,
        unless all rows are asked for: that is a search's last resort, and must settle.
        """
        size, needed = len(queries), count if count == len(self.x) else needed
        words = np.zeros((size + -size % 4, self.tiles.shape[1], 1), np.int32)
        moves, sums = self._round(queries, words, slice(0, size), 0)
        keys, rows = new_lists(len(words), count, -float(_NEVER))
        bar = np.full(len(words), _NEVER, np.int32)
        bar[size:] = -(_NEVER + 1)
        # Nor may the tiles come in order, or sorted rows would come in runs.
        stride = int(0.618 * len(self.tiles))
        while math.gcd(stride, len(self.tiles)) != 1:
            stride += 1
        lanes, narrow = np.empty((4, _TILE), np.int32), self.coarse and NARROW
        _screen(
            self.tiles,
            stride,
            self.coarse,
            in_fours(words[..., 0], narrow),
            bar,
            lanes,
            keys,
            rows,
        )
        keys, rows = drained(keys[:size], rows[:size])
        # ‖x - q‖² = 2 (‖q‖² / 2 - score), and both halves were rounded down.
        own = BIAS * (self.coarse and not narrow) * sums - words[:size, -1, 0]
        slack = self.move + moves + 1e-3  # and the scaling's own rounding
        squares, horizon = np.empty(rows.shape), np.empty(size)
        _measure_within(
            self.x,
            self.scale,
            queries,
            rows,
            keys,
            bar,
            own,
            slack,
            self.unit,
            needed,
            squares,
            horizon,
        )
        return Found(*ascending(squares, rows), horizon)


@kernel
def _screen(
    tiles: _Tiles,
    stride: int,
    coarse: bool,
    queries: _Words2,
    bar: Words1,
    lanes: _Words2,
    keys: Out2,
    rows: OutIndex2,
) -> None:
    """Keep the rows of highest score q · x - ‖x‖² / 2. A key is minus a score.

    No row at or under a query's `bar` is kept. After a share f of the tiles, about
    f m of the final m rows have been met, so the bar is raised to the score of a
    somewhat lower rank than that, which spares most insertions. Should it turn out
    too high, the horizon shows it.
    """
    words, tile, count = tiles.shape[1] - 1, 0, keys.shape[1] - LANES
    # A heap has no ranks, and a list of all the rows must miss none.
    guessing = count <= min(SORTED_UP_TO, (tiles.shape[0] - 1) * _TILE)
    for done in range(tiles.shape[0]):
        met = count * (done + 1) / tiles.shape[0]
        guess = max(count - int(met + 3.5 * math.sqrt(met)) - 4, 0) * guessing
        following = (tile + stride) % tiles.shape[0]
        own = tiles[np.uint64(tile), 0]  # and on, through the words that follow
        for group in range(queries.shape[0]):
            q, fours = 4 * group, queries[group]
            if 64 * q < (words + 1) * _TILE:
                for line in range(16):
                    prefetch(tiles, (following, 0, 0), 64 * q + 16 * line)
            s0 = s1 = s2 = s3 = _load_tile(own, (words * _TILE,))
            if not coarse:
                for word in range(words):
                    points = _load_tile(own, (word * _TILE,))
                    s0 = add_pair_products(s0, points, cell(fours, (4 * word,)))
                    s1 = add_pair_products(s1, points, cell(fours, (4 * word + 1,)))
                    s2 = add_pair_products(s2, points, cell(fours, (4 * word + 2,)))
                    s3 = add_pair_products(s3, points, cell(fours, (4 * word + 3,)))
            elif not NARROW:
                s0, s1, s2, s3 = _add_quads(own, fours, 0, words, (s0, s1, s2, s3))
            else:
                sums = s0, s1, s2, s3
                for run in range(words // RUN):
                    sums = _add_run(own, fours, words, run, RUN, sums)
                if words % RUN:
                    sums = _add_run(own, fours, words, words // RUN, words % RUN, sums)
                s0, s1, s2, s3 = sums
            first, second = _beats(s0, bar, q), _beats(s1, bar, q + 1)
            if first | second | _beats(s2, bar, q + 2) | _beats(s3, bar, q + 3):
                store(lanes, (0, 0), s0)
                store(lanes, (1, 0), s1)
                store(lanes, (2, 0), s2)
                store(lanes, (3, 0), s3)
                for i in range(4):
                    nearer = bits(bar[q + i] < _load_tile(lanes, (i, 0)))
                    while nearer:
                        lane = lowest_bit(nearer)
                        nearer &= nearer - 1
                        if lanes[i, lane] > bar[q + i]:
                            key = -float(lanes[i, lane])
                            replace_largest(
                                keys, rows, q + i, key, tile + lane * tiles.shape[0]
                            )
                            if keys[q + i, guess] < -_NEVER:  # a row has that rank
                                bar[q + i] = max(bar[q + i], -int(keys[q + i, guess]))
        tile = following


@helper
def _add_run(
    own: Words1, fours: Words1, words: int, run: int, count: int, sums: _Sums
) -> _Sums:
    at = 4 * (words + run)
    starts = (
        _fill_tile(cell(fours, (at,))),
        _fill_tile(cell(fours, (at + 1,))),
        _fill_tile(cell(fours, (at + 2,))),
        _fill_tile(cell(fours, (at + 3,))),
    )
    t0, t1, t2, t3 = _add_quads(own, fours, RUN * run, count, starts)
    return (
        add_pair_products(sums[0], t0, _ONES),
        add_pair_products(sums[1], t1, _ONES),
        add_pair_products(sums[2], t2, _ONES),
        add_pair_products(sums[3], t3, _ONES),
    )


@helper
def _add_quads(
    own: Words1, fours: Words1, start: int, count: int, sums: _Sums
) -> _Sums:
    s0, s1, s2, s3 = sums
    for step in range(count):
        word = start + step
        points = _load_tile(own, (word * _TILE,))
        s0 = add_quad_products(s0, points, cell(fours, (4 * word,)))
        s1 = add_quad_products(s1, points, cell(fours, (4 * word + 1,)))
        s2 = add_quad_products(s2, points, cell(fours, (4 * word + 2,)))
        s3 = add_quad_products(s3, points, cell(fours, (4 * word + 3,)))
    return s0, s1, s2, s3


@helper
def _beats(scores: Vector, bar: Words1, q: int) -> Any:
    return bits(cell(bar, (q,)) < highest(scores))


@kernel
def _measure_within(
    x: In2,
    scale: In1,
    queries: In2,
    rows: Index2,
    keys: In2,
    bar: Words1,
    own: In1,
    slack: In1,
    unit: float,
    needed: int,
    squares: Out2,
    horizon: Out1,
) -> None:
    """Measure candidates in the screen's order, while they might matter."""
    for q in range(rows.shape[0]):
        edge, farthest, measured = -float(bar[q]), 0.0, 0
        # Rows kept before the bar rose lie past the horizon, by no fault of rounding.
        while measured < rows.shape[1] and keys[q, measured] <= edge:
            least = _least_square(own[q] + keys[q, measured], slack[q], unit)
            if measured >= needed and least > 1.001 * farthest:
                edge = keys[q, measured]
                break
            squares[q, measured] = exact_square(x, scale, queries, rows, q, measured)
            if measured < needed:
                farthest = max(farthest, squares[q, measured])
            measured += 1
        for i in range(measured, rows.shape[1]):
            squares[q, i] = np.inf
        horizon[q] = _least_square(own[q] + edge, slack[q], unit)


@helper
def _least_square(half: float, slack: float, unit: float) -> float:
    """The bound on a true squared distance, from half of the integer one."""
    return (max(math.sqrt(max(2 * half, 0.0)) - slack, 0.0) / unit) ** 2
