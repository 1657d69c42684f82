"""Rounding points to the 16-bit (fine) or 8-bit (coarse) integers that a screen takes.

Points are first pulled into a ball or a cube, so that no sum of products overflows.
Pulling in never lengthens a distance, and how far rounding moves each is measured.
Coordinates are packed into words of 32 bits.
"""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import (
    Floats,
    In1,
    Index1,
    Ints,
    Out1,
    Out2,
    StoredRows,
    helper,
    kernel,
)
from .simd import (
    LANES,
    QUAD_BITS,
    as_floats,
    cell,
    fill,
    load,
    multiply_add,
    prefetch,
    rounded,
    store,
    store_whole,
    total,
    where,
)

Words = NDArray[np.int32]
Words1 = Annotated[Words, types.int32[::1]]
_Halves = Annotated[NDArray[np.int16], types.int16[::1]]
_Octets = Annotated[NDArray[np.int8], types.int8[::1]]
_OutTiles = Annotated[Words, types.int32[:, :, ::1]]

_RADIUS = 32_000  # fine scores lie within ±1.5 radius², which int32 holds
MOST_COARSE_COLUMNS = 30_000  # keeps the coarse scores within int32 too
# AVX2 multiplies bytes into 16-bit sums, two to a word. So the cube is smaller, lest a
# pair of products overflow, and the sums are widened after each run of words. The
# coordinates that go into one sum are pulled into a ball, which keeps it in range.
NARROW = QUAD_BITS == 16
_EDGE, BIAS = (90, 90) if NARROW else (127, 128)  # the product wants unsigned rows
RUN = 8
_RUN_RADIUS = 179  # rounding adds at most 2, and 181² is an int16


def coarse_unit(sample: Floats) -> float:
    """The unit at which next to nothing of a centred sample need be pulled in."""
    edge = np.quantile(np.abs(sample), 0.9995) / _EDGE
    if NARROW:
        squares = np.pad(sample**2, [(0, 0), (0, -sample.shape[1] % (4 * RUN))])
        sums = squares.reshape(-1, RUN, 2, 2).sum(axis=(1, 3))
        edge = max(edge, np.quantile(sums, 0.995) ** 0.5 / _RUN_RADIUS)
    return 1 / max(float(edge), 1e-300)


def round_into(
    tiles: Words,
    ids: Ints,
    x: Floats,
    centre: Floats,
    factor: Floats,
    coarse: bool,
    bias: int,
) -> Floats:
    """Fill the tiles: word after word of (x - centre) * factor, then -‖that‖² / 2.

    `ids` has the row for each lane in turn, or -1 for none. Returns each lane's move,
    and the sum of its integer coordinates. x has at least a vector's worth of columns.
    """
    point = np.zeros(4 * (tiles.shape[1] + RUN))
    packed = np.zeros(point.size, np.int32)
    views = packed, packed.view(np.int16), packed.view(np.int8)
    facts = np.zeros((2, ids.size))
    _round(x, centre, factor, coarse, bias, ids, point, *views, tiles, facts)
    return facts


def fine_unit(sample: Floats) -> float:
    lengths = np.sort(np.linalg.norm(sample, axis=1))
    # A few far rows must not take the resolution from all the others.
    radius = float(min(1.5 * lengths[-1], 16 * lengths[3 * len(lengths) // 4]))
    return _RADIUS / radius if radius > 1e-300 else 1.0


def query_words(queries: Words, narrow: bool) -> Words:
    """For `narrow` sums, there follows what each run starts from to cancel the bias."""
    words = queries[:, :-1]
    if not narrow:
        return words.copy()
    pairs = words.view(np.int8).reshape(len(words), -1, 2, 2)
    pairs = pairs[..., 0].astype(np.int16) + pairs[..., 1]
    sums = np.add.reduceat(pairs, range(0, pairs.shape[1], RUN), 1, np.int16)
    return np.hstack([words, (sums * np.int16(-BIAS)).view(np.int32)[..., 0]])


@kernel
def _round(
    x: StoredRows,
    centre: In1,
    factor: In1,
    coarse: bool,
    bias: int,
    ids: Index1,
    point: Out1,
    packed: Words1,
    halves: _Halves,
    octets: _Octets,
    tiles: _OutTiles,
    facts: Out2,
) -> None:
    """`packed`, `halves` and `octets` are views of one rounded point."""
    words, width, columns = tiles.shape[1] - 1, tiles.shape[2], x.shape[1]
    edge = fill(float(_EDGE) if coarse else 1e9)  # the wide cube only averts overflow
    tile, lane = 0, -1
    for i in range(ids.size):
        tile, lane = (tile, lane + 1) if lane + 1 < width else (tile + 1, 0)
        row, own = ids[i], tiles[tile]
        coming = ids[min(i + 8, ids.size - 1)]
        if row < 0:  # padding, whose products must come to nothing
            for word in range(words):
                own[word, lane] = bias * NARROW * 0x01010101
            continue
        for start in range(0, columns, LANES):
            j = min(start, columns - LANES)  # the last overlaps the one before
            prefetch(x, (coming, j), 0)
            z = (as_floats(load(x, (row, j))) - load(centre, (j,))) * load(factor, (j,))
            z = where(z < edge, z, edge)
            store(point, (j,), where(z < 0.0 - edge, 0.0 - edge, z))
        for j in range(0, columns if coarse and NARROW else 0, 4 * RUN):
            _pull_run(point, j)
        pull = 1.0
        if not coarse:
            square = _square(point, 0, columns)
            pull = _RADIUS / math.sqrt(square) if square > _RADIUS**2 else 1.0
        move = length = linear = fill(0.0)
        for j in range(0, columns, LANES):
            exact = load(point, (j,)) * pull
            whole = rounded(exact)
            if coarse:
                store_whole(octets, (j,), whole + bias)
            else:
                store_whole(halves, (j,), whole)
            move = multiply_add(exact - whole, exact - whole, move)
            length, linear = multiply_add(whole, whole, length), linear + whole
        facts[0, i], facts[1, i] = math.sqrt(total(move)), total(linear)
        for word in range(words):
            own[word, np.uint64(lane)] = packed[word]
        own[words, lane] = -(int(total(length)) >> 1)


@helper
def _square(point: Out1, start: int, stop: int) -> float:
    square = fill(0.0)
    for j in range(start, stop, LANES):
        square = multiply_add(load(point, (j,)), load(point, (j,)), square)
    return total(square)  # type: ignore[no-any-return]


@helper
def _pull_run(point: Out1, start: int) -> None:
    """Pull in the first pairs of a run's words, and then the second pairs."""
    if _square(point, start, start + 4 * RUN) <= _RUN_RADIUS**2:
        return
    for first in range(start, start + 4, 2):
        length = 0.0
        for j in range(first, first + 4 * RUN, 4):
            length += cell(point, (j,)) ** 2 + cell(point, (j + 1,)) ** 2
        if length > _RUN_RADIUS**2:
            pull = _RUN_RADIUS / math.sqrt(length)
            for j in range(first, first + 4 * RUN, 4):
                point[j] *= pull
                point[j + 1] *= pull
