"""Exact neighbours in many dimensions: an integer product screens, float64 ranks.

Rows and queries are centred, scaled, pulled into a ball or a cube, and rounded to
16-bit or 8-bit integers, whose products are exact and 4 or 8 times as fast as
float64's. Pulling in never lengthens a distance, and how far rounding moves each
point is measured. So for every row,

    true distance ≥ (integer distance - the row's move - the query's move) / unit.

The search keeps the rows of smallest integer distance and measures them exactly.
The bound, taken at the bar that they passed, is the horizon: no row left out is nearer.
The caller asks again for any query whose answer reaches past its horizon.
"""

import math
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from . import threads
from .blocks import BLOCK_CELLS
from .heap import SORTED_UP_TO, Found, ascending, drained, new_lists, replace_largest
from .jit import (
    Floats,
    In1,
    In2,
    Index2,
    Ints,
    Out2,
    OutIndex2,
    helper,
    kernel,
    scratch,
)
from .simd import (
    HELD,
    LANES,
    Vector,
    add_pair_products,
    add_quad_products,
    bits,
    fill,
    highest,
    load,
    loader,
    lowest_bit,
    multiply_add,
    prefetch,
    store,
    total,
)

_Words = NDArray[np.int32]
_Words1 = Annotated[_Words, types.int32[::1]]
_Words2 = Annotated[_Words, types.int32[:, ::1]]
_OutTiles = Annotated[_Words, types.int32[:, :, ::1]]
_Tiles = Annotated[_Words, types.Array(types.int32, 3, "C", readonly=True)]

_TILE = 2 * HELD  # rows scored at once, in int32
_load_tile = loader(_TILE)
_RADIUS = 32_000  # scores lie within ±1.5 radius², which int32 holds
_NEVER = -(2**31)  # the score of padding
_BIAS = 128  # the 8-bit product wants the rows unsigned
MOST_COARSE_COLUMNS = 30_000  # keeps the 8-bit scores within int32 too


def coarse_unit(sample: Floats) -> float:
    """The unit at which nearly every coordinate of a centred sample fits in 8 bits."""
    return 127 / max(float(np.quantile(np.abs(sample), 0.9995)), 1e-300)


def fine_unit(sample: Floats) -> float:
    lengths = np.sort(np.linalg.norm(sample, axis=1))
    # A few far rows must not take the resolution from all the others.
    radius = float(min(1.5 * lengths[-1], 16 * lengths[3 * len(lengths) // 4]))
    return _RADIUS / radius if radius > 1e-300 else 1.0


class Screen:
    """Searches the rows of x under the distance ‖(x - q) * scale‖. Keeps x itself."""

    def __init__(
        self, x: Floats, scale: Floats, centre: Floats, unit: float, *, coarse: bool
    ) -> None:
        self.x, self.scale, self.centre, self.unit, self.coarse = (
            x,
            scale,
            centre,
            unit,
            coarse,
        )
        # A tile holds word after word of packed coordinates, and then -‖x‖² / 2.
        # Rows are dealt round the tiles, so each is a fair sample even of sorted rows.
        rows, columns = x.shape
        count, words = -(-rows // _TILE), -(-columns // (4 if coarse else 2))
        self.tiles = scratch(count, words + 1, HELD).view(np.int32)
        self.tiles[:, -1] = _NEVER
        spans = threads.spans(count, max(1, BLOCK_CELLS // (columns * _TILE)))
        self.move = max(threads.each(self._fill_tiles, spans))

    def _fill_tiles(self, span: slice) -> float:
        return float(
            self._round(self.x, self.tiles, span, _BIAS * self.coarse)[0].max()
        )

    def _round(self, x: Floats, tiles: _Words, span: slice, bias: int) -> Floats:
        """Returns each row's move, and the sum of its integer coordinates."""
        point = np.zeros((2, 4 * tiles.shape[1] + LANES))
        facts = np.zeros((2, (span.stop - span.start) * tiles.shape[2]))
        _round(
            x,
            self.centre,
            self.scale * self.unit,
            self.coarse,
            bias,
            span.start,
            point,
            tiles,
            facts,
        )
        return facts

    def nearest(self, queries: Floats, count: int) -> Found:
        """The `count` rows that the screen takes for the nearest to each query."""
        size = len(queries)
        words = np.zeros((size + -size % 4, self.tiles.shape[1], 1), np.int32)
        moves, sums = self._round(queries, words, slice(0, size), 0)
        keys, rows = new_lists(len(words), count, -float(_NEVER))
        bar = np.full(len(words), _NEVER, np.int32)
        bar[size:] = -(_NEVER + 1)
        # Nor may the tiles come in order, or sorted rows would come in runs.
        stride = int(0.618 * len(self.tiles))
        while math.gcd(stride, len(self.tiles)) != 1:
            stride += 1
        lanes = np.empty((4, _TILE), np.int32)
        _screen(
            self.tiles,
            stride,
            self.coarse,
            words.reshape(len(words), -1),
            bar,
            lanes,
            keys,
            rows,
        )
        # ‖x - q‖² = 2 (‖q‖² / 2 - score), and both halves were rounded down.
        half = _BIAS * self.coarse * sums - bar[:size] - words[:size, -1, 0]
        slack = self.move + moves + 1e-3  # and the scaling's own rounding
        horizon = np.maximum(np.sqrt(np.maximum(2 * half, 0)) - slack, 0) / self.unit
        keys, rows = drained(keys[:size], rows[:size])
        squares = np.empty(rows.shape)
        _measure(self.x, self.scale, queries, rows, squares)
        # Rows kept before the bar rose lie past the horizon, by no fault of rounding.
        squares[keys > -bar[:size, None].astype(float)] = np.inf
        return Found(*ascending(squares, rows), horizon**2)


def ranked(
    x: Floats, scale: Floats, queries: Floats, rows: Ints
) -> tuple[Floats, Ints]:
    """Each query's rows with their exact squared distances, nearest first."""
    squares = np.empty(rows.shape)
    _measure(x, scale, queries, rows, squares)
    return ascending(squares, rows)


@kernel
def _round(
    x: In2,
    centre: In1,
    factor: In1,
    coarse: bool,
    bias: int,
    first: int,
    point: Out2,
    tiles: _OutTiles,
    facts: Out2,
) -> None:
    """Fill tiles from the `first` on. Lane l of tile t holds row t + l × tiles."""
    words, width, columns = tiles.shape[1] - 1, tiles.shape[2], x.shape[1]
    edge = 127.0 if coarse else 1e9  # the wide cube only averts overflow
    for i in range(facts.shape[1]):
        tile, lane = first + i // width, i % width
        row = tile + lane * tiles.shape[0]
        if row >= x.shape[0]:
            continue
        prefetch(x, (row + 2, 0), 0)
        for j in range(columns):
            point[0, j] = min(max((x[row, j] - centre[j]) * factor[j], -edge), edge)
        square = fill(0.0)
        for j in range(0, 0 if coarse else columns, LANES):
            square = multiply_add(load(point, (0, j)), load(point, (0, j)), square)
        pull = _RADIUS / max(math.sqrt(total(square)), _RADIUS)
        move = length = linear = fill(0.0)
        for j in range(0, columns, LANES):
            exact = load(point, (0, j)) * pull
            rounded = (exact + 1.5 * 2.0**52) - 1.5 * 2.0**52
            store(point, (1, j), rounded)
            move = multiply_add(exact - rounded, exact - rounded, move)
            length, linear = multiply_add(rounded, rounded, length), linear + rounded
        facts[0, i], facts[1, i] = math.sqrt(total(move)), total(linear)
        for word in range(words):
            if coarse:
                packed = 0
                for part in range(4):
                    packed |= (
                        (int(point[1, 4 * word + part]) + bias) & 0xFF
                    ) << 8 * part
            else:
                packed = (int(point[1, 2 * word]) & 0xFFFF) | int(
                    point[1, 2 * word + 1]
                ) << 16
            tiles[tile, word, lane] = packed
        tiles[tile, words, lane] = -(int(total(length)) // 2)


@kernel
def _screen(
    tiles: _Tiles,
    stride: int,
    coarse: bool,
    queries: _Words2,
    bar: _Words1,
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
    for done in range(tiles.shape[0]):
        met = count * (done + 1) / tiles.shape[0]
        guess = max(count - int(met + 3.5 * math.sqrt(met)) - 4, 0) * (
            count <= SORTED_UP_TO
        )
        following = (tile + stride) % tiles.shape[0]
        for q in range(0, queries.shape[0], 4):
            for line in range(q * 4, min(q * 4 + 16, (words + 1) * _TILE // 16)):
                prefetch(tiles, (following, 0, 0), line * 16)
            s0 = s1 = s2 = s3 = _load_tile(tiles, (tile, words, 0))
            for word in range(words if coarse else 0):
                points = _load_tile(tiles, (tile, word, 0))
                s0 = add_quad_products(s0, points, queries[q, word])
                s1 = add_quad_products(s1, points, queries[q + 1, word])
                s2 = add_quad_products(s2, points, queries[q + 2, word])
                s3 = add_quad_products(s3, points, queries[q + 3, word])
            for word in range(0 if coarse else words):
                points = _load_tile(tiles, (tile, word, 0))
                s0 = add_pair_products(s0, points, queries[q, word])
                s1 = add_pair_products(s1, points, queries[q + 1, word])
                s2 = add_pair_products(s2, points, queries[q + 2, word])
                s3 = add_pair_products(s3, points, queries[q + 3, word])
            first, second = _beats(s0, bar[q]), _beats(s1, bar[q + 1])
            if first | second | _beats(s2, bar[q + 2]) | _beats(s3, bar[q + 3]):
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
                            if keys[q + i, 0] < -_NEVER:  # the list is full
                                bar[q + i] = max(bar[q + i], -int(keys[q + i, guess]))
        tile = following


@helper
def _beats(scores: Vector, bar: int) -> Any:
    return bits(bar < highest(scores))


@kernel
def _measure(x: In2, scale: In1, queries: In2, rows: Index2, squares: Out2) -> None:
    columns = x.shape[1]
    whole = columns - columns % LANES
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            row, square = rows[q, i], fill(0.0)
            coming = rows[q, min(i + 2, rows.shape[1] - 1)]
            for j in range(0, whole, LANES):
                prefetch(x, (coming, j), 0)
                gap = (load(x, (row, j)) - load(queries, (q, j))) * load(scale, (j,))
                square = multiply_add(gap, gap, square)
            rest = 0.0
            for j in range(whole, columns):
                rest += ((x[row, j] - queries[q, j]) * scale[j]) ** 2
            squares[q, i] = total(square) + rest
