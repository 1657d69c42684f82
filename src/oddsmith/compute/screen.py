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
from .cells import Cells
from .grid import BIAS, NARROW, RUN, Words, Words1, query_words, round_into
from .heap import (
    PADDING,
    SORTED_UP_TO,
    Found,
    ascending,
    drained,
    new_lists,
    replace_largest,
)
from .jit import (
    Floats,
    In1,
    In2,
    Index1,
    Index2,
    Ints,
    Out1,
    Out2,
    OutIndex1,
    StoredRows,
    helper,
    kernel,
    scratch,
)
from .measure import exact_square
from .simd import (
    HELD,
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
_NEVER = 1 - 2**31  # the score of padding, and of a list's empty places
_ONES = 0x10001  # a pair of them


class Screen:
    """Searches the rows of x under the distance ‖(x - q) * scale‖. Keeps x itself."""

    def __init__(
        self,
        x: Floats,
        scale: Floats,
        centre: Floats,
        unit: float,
        cells: Cells | None = None,
        *,
        coarse: bool,
    ) -> None:
        self.x, self.scale, self.centre = x, scale, centre
        self.unit, self.coarse, self.cells = unit, coarse, cells
        rows, columns = x.shape
        self.ids, self.edges = _by_cell(cells) if cells else _dealt(rows)
        count, words = len(self.ids), -(-columns // (4 if coarse else 2))
        self.tiles = scratch(count, words + 1, HELD).view(np.int32)
        self.tiles[:, -1] = _NEVER
        spans = threads.spans(count, max(1, BLOCK_CELLS // (8 * columns * _TILE)))
        self.move = max(threads.each(self._fill_tiles, spans))

    def _fill_tiles(self, span: slice) -> float:
        tiles, ids = self.tiles[span], self.ids[span].ravel()
        return float(self._round(self.x, tiles, ids, BIAS * self.coarse)[0].max())

    def _round(self, x: Floats, tiles: Words, ids: Ints, bias: int) -> Floats:
        factor = self.scale * self.unit
        return round_into(tiles, ids, x, self.centre, factor, self.coarse, bias)

    def nearest(self, queries: Floats, count: int, *, needed: int) -> Found:
        """The `count` rows that the screen takes for the nearest to each query.

        Those that must lie farther than the first `needed` are left unmeasured,
        unless all rows are asked for: that is a search's last resort, and must settle.
        """
        size, needed = len(queries), count if count == len(self.x) else needed
        words = np.zeros((size, self.tiles.shape[1], 1), np.int32)
        moves, sums = self._round(queries, words, np.arange(size), 0)
        narrow = self.coarse and NARROW
        # ‖x - q‖² = 2 (‖q‖² / 2 - score), and both halves were rounded down.
        half = BIAS * (self.coarse and not narrow) * sums - words[:, -1, 0]
        slack = self.move + moves + 1e-3  # and the scaling's own rounding
        keys, places = new_lists(size, count, integer=True)
        bars = np.full(size, _NEVER, np.int32)

        def reach() -> Floats:
            least = np.sqrt(2 * np.maximum(half - bars, 0)) - slack
            return np.where(bars == _NEVER, np.inf, np.maximum(least, 0) / self.unit)

        words, room = query_words(words[..., 0], narrow), size + 4
        work = (
            np.empty(room, np.int64),
            np.empty((room // 4, 4 * words.shape[1]), np.int32),
            np.empty(room, np.int32),
            np.empty((4, _TILE), np.int32),
        )
        one_round = [(np.zeros((1, size)), np.zeros(size))]
        rounds = self.cells.rounds(queries, count, reach) if self.cells else one_round
        for gaps, limits in rounds:
            _screen(
                self.tiles,
                self.edges,
                gaps,
                limits,
                self.coarse,
                words,
                bars,
                *work,
                keys,
                places,
            )
        keys, places = drained(keys, places)
        rows = self.ids.take(places)
        squares, horizon = np.empty(rows.shape), np.empty(size)
        _measure_within(
            self.x,
            self.scale,
            queries,
            rows,
            keys,
            bars,
            half,
            slack,
            self.unit,
            needed,
            squares,
            horizon,
        )
        return Found(*ascending(squares, rows), horizon)


def _dealt(rows: int) -> tuple[Ints, Ints]:
    """The rows of each tile, and the edges of the one cell that holds all tiles.

    Each tile, and each run of tiles, is a fair sample even of sorted rows.
    """
    count = -(-rows // _TILE)
    stride = int(0.618 * count)
    while math.gcd(stride, count) != 1:
        stride += 1
    ids = (np.arange(count) * stride % count)[:, None] + count * np.arange(_TILE)
    ids[ids >= rows] = -1
    return ids, np.array([0, count])


def _by_cell(cells: Cells) -> tuple[Ints, Ints]:
    """The rows of each tile, and the tile at which each cell starts."""
    sizes = np.diff(cells.edges)
    ids = np.insert(cells.ids, np.repeat(cells.edges[1:], -sizes % _TILE), -1)
    return ids.reshape(-1, _TILE), np.r_[0, np.cumsum(-(-sizes // _TILE))]


@kernel
def _screen(
    tiles: _Tiles,
    edges: Index1,
    gaps: Out2,
    limits: In1,
    coarse: bool,
    queries: _Words2,
    bars: Words1,
    asking: OutIndex1,
    grouped: _Words2,
    grouped_bars: Words1,
    scores: _Words2,
    keys: _Words2,
    places: _Words2,
) -> None:
    """Search each cell for the queries whose gap to it is within their limit.

    Those are grouped in fours. Their gaps become NaN, which is within no later limit.
    """
    for box in range(gaps.shape[0]):
        size = 0
        for q in range(limits.size):
            asking[np.uint64(size)] = q
            size += gaps[box, q] <= limits[q]
        for i in range(size):
            at = np.uint64(asking[i])
            grouped_bars[i], gaps[box, at] = bars[at], np.nan
            for word in range(queries.shape[1]):
                grouped[np.uint64(i >> 2), np.uint64(4 * word + (i & 3))] = queries[
                    at, word
                ]
        for i in range(size, size + 3):
            grouped_bars[i] = -_NEVER
        if size:
            first, last = edges[box], edges[box + 1]
            _screen_cell(
                tiles,
                first,
                last,
                coarse,
                asking,
                grouped,
                (size + 3) >> 2,
                grouped_bars,
                scores,
                keys,
                places,
            )
        for i in range(size):
            bars[asking[i]] = grouped_bars[i]


@helper
def _screen_cell(
    tiles: _Tiles,
    first: int,
    last: int,
    coarse: bool,
    asking: OutIndex1,
    queries: _Words2,
    groups: int,
    bars: Words1,
    scores: _Words2,
    keys: _Words2,
    places: _Words2,
) -> None:
    """Keep the rows of highest score q · x - ‖x‖² / 2. A key is minus a score.

    No row at or under a query's bar is kept. After a share f of all tiles, about
    f m of the final m rows have been met, so the bar is raised to the score of a
    somewhat lower rank than that, which spares most insertions. Should it turn out
    too high, the horizon shows it.
    """
    words, count, total = tiles.shape[1] - 1, keys.shape[1] - PADDING, tiles.shape[0]
    # A heap has no ranks, a list of all the rows must miss none, and a cell among
    # others is no fair sample.
    guessing = count <= min(SORTED_UP_TO, (total - 1) * _TILE) and last - first == total
    guess = 0
    for tile in range(first, last):
        if guessing:
            met = count * (tile + 1) / total
            guess = max(count - int(met + 3.5 * math.sqrt(met)) - 4, 0)
        stored = tiles[np.uint64(tile), 0]  # and on, through the words that follow
        for group in range(groups):
            q, fours = 4 * group, queries[group]
            if 64 * q < (words + 1) * _TILE:
                for line in range(16):
                    prefetch(tiles, (tile + 1, 0, 0), 64 * q + 16 * line)
            s0 = s1 = s2 = s3 = _load_tile(stored, (words * _TILE,))
            if not coarse:
                for word in range(words):
                    points = _load_tile(stored, (word * _TILE,))
                    s0 = add_pair_products(s0, points, cell(fours, (4 * word,)))
                    s1 = add_pair_products(s1, points, cell(fours, (4 * word + 1,)))
                    s2 = add_pair_products(s2, points, cell(fours, (4 * word + 2,)))
                    s3 = add_pair_products(s3, points, cell(fours, (4 * word + 3,)))
            elif not NARROW:
                s0, s1, s2, s3 = _add_quads(stored, fours, 0, words, (s0, s1, s2, s3))
            else:
                sums = s0, s1, s2, s3
                for run in range(words // RUN):
                    sums = _add_run(stored, fours, words, run, RUN, sums)
                if words % RUN:
                    sums = _add_run(
                        stored, fours, words, words // RUN, words % RUN, sums
                    )
                s0, s1, s2, s3 = sums
            some = _beats(s0, bars, q) | _beats(s1, bars, q + 1)
            if some | _beats(s2, bars, q + 2) | _beats(s3, bars, q + 3):
                store(scores, (0, 0), s0)
                store(scores, (1, 0), s1)
                store(scores, (2, 0), s2)
                store(scores, (3, 0), s3)
                for i in range(4):
                    nearer = bits(bars[q + i] < _load_tile(scores, (i, 0)))
                    while nearer:
                        lane = lowest_bit(nearer)
                        nearer &= nearer - 1
                        if scores[i, lane] > bars[q + i]:
                            key, at = -scores[i, lane], np.uint64(asking[q + i])
                            replace_largest(
                                keys, places, at, key, tile * _TILE + lane, guess
                            )
                            bars[q + i] = max(bars[q + i], -keys[at, guess])


@helper
def _add_run(
    stored: Words1, fours: Words1, words: int, run: int, count: int, sums: _Sums
) -> _Sums:
    at = 4 * (words + run)
    starts = (
        _fill_tile(cell(fours, (at,))),
        _fill_tile(cell(fours, (at + 1,))),
        _fill_tile(cell(fours, (at + 2,))),
        _fill_tile(cell(fours, (at + 3,))),
    )
    t0, t1, t2, t3 = _add_quads(stored, fours, RUN * run, count, starts)
    return (
        add_pair_products(sums[0], t0, _ONES),
        add_pair_products(sums[1], t1, _ONES),
        add_pair_products(sums[2], t2, _ONES),
        add_pair_products(sums[3], t3, _ONES),
    )


@helper
def _add_quads(
    stored: Words1, fours: Words1, start: int, count: int, sums: _Sums
) -> _Sums:
    s0, s1, s2, s3 = sums
    for step in range(count):
        word = start + step
        points = _load_tile(stored, (word * _TILE,))
        s0 = add_quad_products(s0, points, cell(fours, (4 * word,)))
        s1 = add_quad_products(s1, points, cell(fours, (4 * word + 1,)))
        s2 = add_quad_products(s2, points, cell(fours, (4 * word + 2,)))
        s3 = add_quad_products(s3, points, cell(fours, (4 * word + 3,)))
    return s0, s1, s2, s3


@helper
def _beats(scores: Vector, bars: Words1, q: int) -> Any:
    return bits(cell(bars, (q,)) < highest(scores))


@kernel
def _measure_within(
    x: StoredRows,
    scale: In1,
    queries: In2,
    rows: Index2,
    keys: _Words2,
    bars: Words1,
    half: In1,
    slack: In1,
    unit: float,
    needed: int,
    squares: Out2,
    horizon: Out1,
) -> None:
    """Measure candidates in the screen's order, while they might matter."""
    for q in range(rows.shape[0]):
        edge, farthest, measured = -bars[q], 0.0, 0
        # Rows kept before the bar rose lie past the horizon, by no fault of rounding.
        while measured < rows.shape[1] and keys[q, measured] <= edge:
            least = _least_square(half[q] + keys[q, measured], slack[q], unit)
            if measured >= needed and least > 1.001 * farthest:
                edge = keys[q, measured]
                break
            squares[q, measured] = exact_square(x, scale, queries, rows, q, measured)
            if measured < needed:
                farthest = max(farthest, squares[q, measured])
            measured += 1
        for i in range(measured, rows.shape[1]):
            squares[q, i] = np.inf
        horizon[q] = _least_square(half[q] + edge, slack[q], unit)


@helper
def _least_square(half: float, slack: float, unit: float) -> float:
    """The bound on a true squared distance, from half of the integer one."""
    return (max(math.sqrt(max(2 * half, 0.0)) - slack, 0.0) / unit) ** 2
