"""The rows of highest score for each query, without writing the scores down.

A GPU cannot keep a heap for each query at the pace of its tensor cores, but it can
take a maximum. So the rows are dealt to tiles, and the tiles to groups:

1. One pass scores every row, and keeps only each tile's best score and each group's.
2. The bar is the m-th best of the groups', so at least m rows reach it. With several
   times m groups, not many more do.
3. The few tiles that reach the bar are scored again, to find those rows.
"""

from typing import Any, Protocol

import cupy
import numpy as np
import triton.language as tl

from .launch import Array, Kernel, helper, pieces

TILE = 128  # slots for rows
QUERIES = 128  # scored at once
_FEWEST_TILES = 512  # a small table leaves slots empty, to have enough groups
_FEWEST_GROUPS = 64
_MOST_MAXIMA = 1 << 26
_MOST_CANDIDATES = 1 << 22


class Scorer(Protocol):
    @property
    def dtype(self) -> Any: ...

    def prepared(self, queries: Array) -> Any: ...

    def fill_maxima(self, queries: Any, maxima: Array, tops: Array) -> None:
        """The best scores: (tiles, queries) and (queries, groups), both padded."""

    def bounds(self, queries: Any, bar: Array) -> tuple[Array, Array]:
        """The score that a row must reach, and the square that the rest exceed."""

    def collect(self, queries: Any, bar: Array, *lists: Array) -> None:
        """From lists of tiles and their lengths, fill those of slots likewise."""


def dealt(rows: int) -> Array:
    """The row in each slot, or `rows` for none: (tiles × TILE,).

    Shuffled, since neighbours that crowd into a few groups would lower the bar.
    """
    tiles = max(pieces(rows, TILE), min(rows, _FEWEST_TILES))
    hashes = cupy.arange(rows, dtype=np.uint64)
    for _ in range(2):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    slots = cupy.full(tiles * TILE, rows, np.int64)
    slots[:rows] = cupy.argsort(hashes)
    return cupy.ascontiguousarray(slots.reshape(TILE, tiles).T).ravel()


def batch_size(slots: Array, rows: int, wanted: int) -> int:
    """How many queries to give `candidates` at once."""
    tiles = slots.size // TILE
    room = rows if _takes_all(tiles, wanted) else _room(wanted)
    size = max(min(_MOST_MAXIMA // tiles, _MOST_CANDIDATES // room), 1)
    return size if size < QUERIES else size - size % QUERIES


def candidates(
    scorer: Scorer, slots: Array, rows: int, queries: Array, wanted: int
) -> tuple[Array, Array]:
    """At least `wanted` rows for each query, padded with `rows`, and the horizons."""
    count, tiles = len(queries), slots.size // TILE
    if _takes_all(tiles, wanted):
        every = cupy.zeros((count, 1), np.int64) + cupy.arange(rows)
        return every, cupy.full(count, np.inf)
    groups = min(tiles, max(_FEWEST_GROUPS, 4 * wanted))
    size, room = pieces(count, QUERIES) * QUERIES, _room(wanted)
    maxima = cupy.empty((tiles, size), scorer.dtype)
    tops = cupy.empty((size, groups), scorer.dtype)
    prepared = scorer.prepared(queries)
    scorer.fill_maxima(prepared, maxima, tops)
    bar = cupy.sort(tops[:count], axis=1)[:, groups - wanted].copy()
    bar, horizon = scorer.bounds(prepared, bar)
    good, found = (cupy.full((count, room), -1, np.int64) for _ in range(2))
    good_count, found_count = cupy.zeros((2, count), np.int32)
    _reaching(
        pieces(tiles, 16) * (size // QUERIES),
        maxima,
        bar,
        good,
        good_count,
        room,
        tiles,
        count,
        QUERIES=QUERIES,
        TILES=16,
    )
    scorer.collect(prepared, bar, good, good_count, found, found_count)
    # Where a list has overflowed, nothing is known of the rows left out.
    horizon = cupy.where(np.maximum(good_count, found_count) > room, 0.0, horizon)
    chosen = cupy.where(found < 0, rows, slots[np.maximum(found, 0)])
    return cupy.sort(chosen, axis=1), horizon  # they came in any order


def _takes_all(tiles: int, wanted: int) -> bool:
    return 2 * wanted > tiles


def _room(wanted: int) -> int:
    """With only twice as many groups, about 1.4 times the wanted rows reach the bar."""
    return 2 * wanted + 16


@helper
def append(
    lists: tl.tensor,
    counts: tl.tensor,
    room: tl.tensor,
    query: tl.tensor,
    item: tl.tensor,
    wanted: tl.tensor,
) -> None:
    """Add the wanted items to their queries' lists. A full list goes on counting."""
    at = tl.atomic_add(counts + query, 1, wanted, sem="relaxed")
    tl.store(lists + query * room + at, item, wanted & (at < room))


@Kernel
def _reaching(
    maxima: tl.tensor,
    bar: tl.tensor,
    lists: tl.tensor,
    counts: tl.tensor,
    room: tl.tensor,
    tiles: tl.tensor,
    count: tl.tensor,
    QUERIES: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(count, QUERIES)
    query, tile = tl.broadcast(
        program % blocks * QUERIES + tl.arange(0, QUERIES)[None, :],
        program // blocks * TILES + tl.arange(0, TILES)[:, None],
    )
    best = tl.load(maxima + tile * blocks * QUERIES + query, tile < tiles, 0.0)
    known = (tile < tiles) & (query < count)
    append(
        lists, counts, room, query, tile, known & (best >= tl.load(bar + query, known))
    )
