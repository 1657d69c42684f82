"""Rows that are equal, merged into one *point* for the search and told apart after."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blocks import as_floats, row_spans
from .device import to_host
from .heap import Found
from .jit import (
    NO_INDEX,
    Floats,
    In2,
    Index1,
    Index2,
    Ints,
    Out1,
    Out2,
    OutIndex1,
    OutIndex2,
    Table,
    helper,
    kernel,
)
from .mixed import Mixed
from .simd import as_integer

_FEW_ROWS = 256  # for which even a quadratic search is quick
_MIXER = 0x9E3779B97F4A7C15


class Twins(NamedTuple):
    """All empty where each row is its own point."""

    first: Ints = NO_INDEX  # (points,): each point's first row
    point: Ints = NO_INDEX  # (rows,)
    following: Ints = NO_INDEX  # (rows,): the next row of the same point, or -1


def find_twins(x: NDArray[Any] | Mixed) -> Twins:
    """Merge equal rows, unless a sample shows that few of them repeat."""
    if len(x) <= _FEW_ROWS:
        return Twins()
    if isinstance(x, Mixed):
        return _sparse_twins(x)
    sample = _sample(len(x))
    return _merged(x) if len(sample) - len(_merged(x[sample]).first) >= 8 else Twins()


def earliest_rows(
    found: Found, twins: Twins, numbers: Ints, distances: Floats, rows: Ints
) -> Floats:
    """Write the k nearest of the candidates' rows, and of tied rows the earliest.

    They go to the queries' `numbers`. Returns each k-th's squared distance, which is
    infinite where the candidates have fewer rows.
    """
    last, places = np.empty(len(numbers)), (twins.first, twins.following, numbers)
    _earliest(found.squares, found.rows, *places, distances, rows, last)
    return last


def row_hashes(x: NDArray[Any] | Mixed) -> NDArray[np.uint64]:
    """A well-mixed number for each row, which depends on its values alone."""
    if isinstance(x, Mixed):
        return np.concatenate([row_hashes(x[span]) for span in row_spans(x)])
    hashes = np.empty(len(x), np.int64)
    _hash_rows(as_floats(to_host(x)), hashes)
    return hashes.view(np.uint64)


@functools.lru_cache(maxsize=8)
def _sample(rows: int) -> Ints:
    # Among 4√n rows, a table whose rows have m twins each shows about 8m pairs.
    size = min(rows, 4 * math.isqrt(rows) + 16)
    return np.random.default_rng(0).choice(rows, size, replace=False)


def _sparse_twins(x: Mixed) -> Twins:
    """Equal rows have equal random scores. Should unequal ones too, none is merged."""
    mixtures = np.random.default_rng(0).standard_normal((2, 1 + x.width))
    twins = find_twins(x.scores(mixtures).T)
    later = np.flatnonzero(twins.first[twins.point] != np.arange(twins.point.size))
    a, b = x.part(later), x.part(twins.first[twins.point[later]])
    parts = (a.starts, b.starts), (a.columns, b.columns), (a.values, b.values)
    return twins if all(np.array_equal(*pair) for pair in parts) else Twins()


def _merged(x: NDArray[Any]) -> Twins:
    x = as_floats(to_host(x))
    point, following = row_hashes(x).view(np.int64), np.empty(len(x), np.int64)
    first, slots = np.empty_like(point), np.zeros(2 << len(x).bit_length(), np.int64)
    return Twins(first[: _merge(x, slots, first, point, following)], point, following)


@kernel
def _hash_rows(x: Table, hashes: OutIndex1) -> None:
    for i in range(x.shape[0]):
        mixed = np.uint64(0)
        for j in range(x.shape[1]):
            mixed ^= as_integer(x[i, j] + 0.0)  # -0.0 is 0.0
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(_MIXER)
        hashes[i] = mixed


@helper
def _equal(x: Table, a: int, b: int) -> bool:
    differences = 0
    for j in range(x.shape[1]):
        differences += x[a, j] != x[b, j]
    return differences == 0


@kernel
def _merge(
    x: Table, slots: OutIndex1, first: OutIndex1, point: OutIndex1, following: OutIndex1
) -> int:
    """`point` comes in as the hashes. A slot holds 1 + the last row of its point."""
    points, last_slot = 0, slots.size - 1
    for row in range(x.shape[0]):
        slot = (point[row] ^ (point[row] >> 32)) & last_slot
        while slots[slot] and not _equal(x, row, slots[slot] - 1):
            slot = (slot + 1) & last_slot
        if slots[slot]:
            point[row], following[slots[slot] - 1] = point[slots[slot] - 1], row
        else:
            point[row], first[points] = points, row
            points += 1
        slots[slot], following[row] = row + 1, -1
    return points


@kernel
def _earliest(
    found: In2,
    points: Index2,
    first: Index1,
    following: Index1,
    numbers: Index1,
    distances: Out2,
    all_rows: OutIndex2,
    last: Out1,
) -> None:
    """The candidates come nearest first, so a row displaces only one it ties with."""
    k = all_rows.shape[1]
    for q in range(points.shape[0]):
        squares, rows, filled = distances[numbers[q]], all_rows[numbers[q]], 0
        for i in range(points.shape[1]):
            square = found[q, i]
            if filled == k and square > squares[k - 1]:
                break
            row = first[points[q, i]] if first.size else points[q, i]
            while row >= 0 and (filled < k or row < rows[k - 1]):
                at = min(filled, k - 1)
                filled, squares[at] = at + 1, square
                while at and squares[at - 1] == square and rows[at - 1] > row:
                    rows[at] = rows[at - 1]
                    at -= 1
                rows[at] = row
                row = following[row] if first.size else -1
        last[q] = squares[k - 1] if filled == k else np.inf
        for at in range(filled):
            squares[at] = math.sqrt(squares[at])
