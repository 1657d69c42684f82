"""Exact neighbours in many dimensions: an integer product screens, float64 ranks.

Rows and queries are centred, scaled, pulled into a ball and rounded to 16-bit
integers, whose products are exact and four times as fast as float64's. Pulling
into a ball never lengthens a distance, and rounding moves each point by at most
√p / 2. So for every row,

    true distance ≥ (integer distance - √p) / unit.

The search keeps the rows of smallest integer distance and measures them exactly.
The bound, taken at the worst of them, is the horizon: no row left out is nearer.
The caller asks again for any query whose answer reaches past its horizon.
"""

import math
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from . import threads
from .blocks import BLOCK_CELLS, as_floats
from .heap import Found, ascending, replace_largest
from .jit import (
    Floats,
    In1,
    In2,
    Index2,
    Ints,
    Out1,
    Out2,
    OutIndex2,
    kernel,
    scratch,
)
from .simd import (
    LANES,
    WIDE,
    add_pair_products,
    bits,
    fill,
    load,
    loader,
    lowest_bit,
    multiply_add,
    store,
    total,
)

_Words = NDArray[np.int32]
_Words1 = Annotated[_Words, types.int32[::1]]
_Words2 = Annotated[_Words, types.int32[:, ::1]]
_OutTiles = Annotated[_Words, types.int32[:, :, ::1]]
_Tiles = Annotated[_Words, types.Array(types.int32, 3, "C", readonly=True)]

_TILE = 2 * WIDE  # rows scored at once: one wide vector of int32
_load_tile = loader(_TILE)
_RADIUS = 32_000  # scores lie within ±1.5 radius², which int32 holds
_NEVER = -(2**31)  # the score of padding


class Screen:
    """Searches the rows of x under the distance ‖(x - q) * scale‖. Keeps x itself."""

    def __init__(self, x: NDArray[Any], scale: Floats, sample: Floats) -> None:
        self.x, self.scale = np.ascontiguousarray(as_floats(x)), scale
        self.centre = np.median(sample, axis=0)
        lengths = np.linalg.norm((sample - self.centre) * scale, axis=1)
        # A few far rows must not take the resolution from all the others.
        radius = min(1.5 * lengths.max(), 16 * np.quantile(lengths, 0.75))
        self.unit = _RADIUS / radius if radius > 1e-300 else 1.0
        # A tile holds pair after pair of coordinates, and then -‖x‖² / 2.
        rows, columns = x.shape
        shape = (-(-rows // _TILE), (columns + 1) // 2 + 1, _TILE)
        self.tiles = scratch(*shape[:2], WIDE).view(np.int32)
        self.tiles[-1, -1] = _NEVER
        step = max(1, BLOCK_CELLS // (columns * _TILE))
        threads.each(self._fill_tiles, threads.spans(shape[0], step))

    def _fill_tiles(self, span: slice) -> None:
        self._round(self.x[span.start * _TILE : span.stop * _TILE], self.tiles[span])

    def _round(self, x: Floats, tiles: _Words) -> None:
        factor, point = self.scale * self.unit, np.zeros(2 * tiles.shape[1] + LANES)
        _round(x, self.centre, factor, point, tiles)

    def nearest(self, queries: Floats, count: int) -> Found:
        """The `count` rows that the screen takes for the nearest to each query."""
        size = len(queries)
        words = np.zeros((size + -size % 4, self.tiles.shape[1], 1), np.int32)
        self._round(queries, words)
        keys = np.full((len(words), count), -float(_NEVER))
        rows = np.zeros(keys.shape, np.int64)
        bar = np.full(len(words), _NEVER, np.int32)
        bar[size:] = -(_NEVER + 1)
        # Sorted rows, met in order, would each displace the one before.
        stride = int(0.618 * len(self.tiles))
        while math.gcd(stride, len(self.tiles)) != 1:
            stride += 1
        lanes = np.empty((4, _TILE), np.int32)
        _screen(
            self.tiles, stride, words.reshape(len(words), -1), bar, lanes, keys, rows
        )
        # ‖x - q‖² = 2 (key + ‖q‖² / 2), and both halves were rounded down.
        farthest = np.sqrt(np.maximum(2 * (keys[:size, 0] - words[:size, -1, 0]), 0))
        slack = math.sqrt(queries.shape[1]) + 0.01  # and the scaling's own rounding
        horizon = (np.maximum(farthest - slack, 0) / self.unit) ** 2
        return Found(*self._rank(queries, rows[:size]), horizon)

    def scan(self, queries: Floats, count: int) -> Found:
        """The `count` nearest rows by measuring them all, for a blunt screen."""
        everything = np.tile(np.arange(len(self.x)), (len(queries), 1))
        squares, rows = self._rank(queries, everything)
        return Found(
            squares[:, :count].copy(), rows[:, :count].copy(), squares[:, count - 1]
        )

    def _rank(self, queries: Floats, rows: Ints) -> tuple[Floats, Ints]:
        squares = np.empty(rows.shape)
        _measure(self.x, self.scale, queries, rows, squares)
        return ascending(squares, rows, ordered=False)


@kernel
def _round(x: In2, centre: In1, factor: In1, point: Out1, tiles: _OutTiles) -> None:
    """Write row i of x to lane i of the tiles, counting across them."""
    pairs, width = tiles.shape[1] - 1, tiles.shape[2]
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            # Clipping to a cube shortens distances too, and averts overflow.
            point[j] = min(max((x[i, j] - centre[j]) * factor[j], -1e9), 1e9)
        square = fill(0.0)
        for j in range(0, x.shape[1], LANES):
            square = multiply_add(load(point, (j,)), load(point, (j,)), square)
        pull = _RADIUS / max(math.sqrt(total(square)), _RADIUS)
        tile, lane, length = i // width, i % width, 0
        for pair in range(pairs):
            even = int(np.rint(point[2 * pair] * pull))
            odd = int(np.rint(point[2 * pair + 1] * pull))
            tiles[tile, pair, lane] = (even & 0xFFFF) | (odd << 16)
            length += even * even + odd * odd
        tiles[tile, pairs, lane] = -(length // 2)


@kernel
def _screen(
    tiles: _Tiles,
    stride: int,
    queries: _Words2,
    bar: _Words1,
    lanes: _Words2,
    keys: Out2,
    rows: OutIndex2,
) -> None:
    """Keep the rows of highest score q · x - ‖x‖² / 2. A key is minus a score."""
    pairs, tile = tiles.shape[1] - 1, 0
    for _ in range(tiles.shape[0]):
        for q in range(0, queries.shape[0], 4):
            s0 = s1 = s2 = s3 = _load_tile(tiles, (tile, pairs, 0))
            for pair in range(pairs):
                points = _load_tile(tiles, (tile, pair, 0))
                s0 = add_pair_products(s0, points, queries[q, pair])
                s1 = add_pair_products(s1, points, queries[q + 1, pair])
                s2 = add_pair_products(s2, points, queries[q + 2, pair])
                s3 = add_pair_products(s3, points, queries[q + 3, pair])
            hits = (
                bits(bar[q] < s0),
                bits(bar[q + 1] < s1),
                bits(bar[q + 2] < s2),
                bits(bar[q + 3] < s3),
            )
            if hits[0] | hits[1] | hits[2] | hits[3]:
                store(lanes, (0, 0), s0)
                store(lanes, (1, 0), s1)
                store(lanes, (2, 0), s2)
                store(lanes, (3, 0), s3)
                for i in range(4):
                    nearer = hits[i]
                    while nearer:
                        lane = lowest_bit(nearer)
                        nearer &= nearer - 1
                        if lanes[i, lane] > bar[q + i]:
                            key = -float(lanes[i, lane])
                            replace_largest(keys, rows, q + i, key, tile * _TILE + lane)
                            bar[q + i] = -int(keys[q + i, 0])
        tile = (tile + stride) % tiles.shape[0]


@kernel
def _measure(x: In2, scale: In1, queries: In2, rows: Index2, squares: Out2) -> None:
    columns = x.shape[1]
    whole = columns - columns % LANES
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            row, square = rows[q, i], fill(0.0)
            for j in range(0, whole, LANES):
                gap = (load(x, (row, j)) - load(queries, (q, j))) * load(scale, (j,))
                square = multiply_add(gap, gap, square)
            rest = 0.0
            for j in range(whole, columns):
                rest += ((x[row, j] - queries[q, j]) * scale[j]) ** 2
            squares[q, i] = total(square) + rest
