"""Exact distances from queries to their candidate rows."""

import numpy as np

from .heap import ascending
from .jit import (
    Floats,
    In1,
    In2,
    Index2,
    Ints,
    Out2,
    StoredRows,
    helper,
    kernel,
)
from .simd import (
    LANES,
    as_floats,
    fill,
    load,
    multiply_add,
    prefetch,
    total,
)


def ranked(
    x: Floats, scale: Floats, queries: Floats, rows: Ints
) -> tuple[Floats, Ints]:
    """Each query's rows with their exact squared distances, nearest first."""
    squares = np.empty(rows.shape)
    _measure(x, scale, queries, rows, squares)
    return ascending(squares, rows)


@kernel
def _measure(x: In2, scale: In1, queries: In2, rows: Index2, squares: Out2) -> None:
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            squares[q, i] = exact_square(x, scale, queries, rows, q, i)


@helper
def exact_square(
    x: StoredRows, scale: In1, queries: In2, rows: Index2, q: int, i: int
) -> float:
    """From query q to its candidate i."""
    columns = x.shape[1]
    whole = columns - columns % LANES
    row, square = rows[q, i], fill(0.0)
    coming = rows[q, min(i + 2, rows.shape[1] - 1)]
    for j in range(0, whole, LANES):
        prefetch(x, (coming, j), 0)
        gap = as_floats(load(x, (row, j))) - load(queries, (q, j))
        gap = gap * load(scale, (j,))
        square = multiply_add(gap, gap, square)
    rest = 0.0
    for j in range(whole, columns):
        rest += ((x[row, j] - queries[q, j]) * scale[j]) ** 2
    return total(square) + rest  # type: ignore[no-any-return]
