"""Nearest rows by measuring every row.

For a small table, or a few queries, building an index costs more than it saves.
"""

import numpy as np

from . import threads
from .blocks import Matrix, row_spans, rows_of
from .heap import Found, ascending, drained, new_lists, replace_largest
from .jit import (
    NO_INDEX,
    Floats,
    In1,
    In2,
    In3,
    Index1,
    Ints,
    Out1,
    Out2,
    OutIndex2,
    Stored,
    helper,
    kernel,
)
from .panels import new_panel, pack
from .simd import (
    WIDE,
    bits,
    cell,
    fill_wide,
    load_wide,
    lowest_bit,
    multiply_add,
    store,
)


def nearest_by_scan(x: Matrix, scale: Floats, queries: Floats, count: int) -> Found:
    """The `count` nearest rows under ‖(x - q) * scale‖, in one reading of x."""

    def of_block(span: slice) -> tuple[Floats, Ints]:
        squares, rows = new_lists(len(queries), count)
        panel = new_panel(scale.size + 2, WIDE)
        _scan_panels(
            rows_of(x, span, expand=False),
            span.start,
            NO_INDEX,
            np.zeros(scale.size),
            scale,
            queries,
            panel,
            squares,
            rows,
        )
        return drained(squares, rows)

    def merge(a: tuple[Floats, Ints], b: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
        squares, rows = ascending(np.hstack([a[0], b[0]]), np.hstack([a[1], b[1]]))
        return squares[:, :count].copy(), rows[:, :count].copy()

    squares, rows = threads.reduce(of_block, row_spans(x), merge)
    return Found(squares, rows, squares[:, -1].copy())


def nearest_in_each(x: Floats, queries: Floats, count: int) -> tuple[Floats, Ints]:
    """Squared distances and row numbers, nearest first: (tables × queries, count).

    x is (tables, n, p). The rows are numbered through all the tables.
    """
    squares, rows = new_lists(len(x) * len(queries), count)
    by_column, queries = np.ascontiguousarray(x.mT), np.ascontiguousarray(queries)
    _scan(by_column, queries, np.empty(x.shape[1]), squares, rows)
    return drained(squares, rows)


@kernel
def _scan(x: In3, queries: In2, sums: Out1, squares: Out2, rows: OutIndex2) -> None:
    tables, columns, n = x.shape
    for table in range(tables):
        for q in range(queries.shape[0]):
            for i in range(n):
                sums[i] = 0.0
            for j in range(columns):
                centre = queries[q, j]
                for i in range(n):
                    gap = x[table, j, i] - centre
                    sums[i] += gap * gap
            own, bar = table * queries.shape[0] + q, np.inf
            for i in range(n):
                if sums[i] < bar:
                    replace_largest(squares, rows, own, sums[i], table * n + i)
                    bar = squares[own, 0]


@kernel
def _scan_panels(
    x: Stored,
    first: int,
    order: Index1,
    zeros: In1,
    scale: In1,
    queries: In2,
    panel: Out2,
    squares: Out2,
    rows: OutIndex2,
) -> None:
    """Two queries at a time share each load. The panel's last rows take their sums."""
    columns, last, scaled = scale.size, queries.shape[0] - 1, False
    for j in range(columns):
        scaled |= scale[j] != 1
    for start in range(0, x.shape[0], WIDE):
        count = min(WIDE, x.shape[0] - start)
        pack(x, order, start, count, zeros, panel)
        for pair in range(0, last + 1, 2):
            second = min(pair + 1, last)
            if scaled:  # LLVM would leave this test inside the loop
                _add_squares(panel, scale, True, queries, pair, second)
            else:
                _add_squares(panel, scale, False, queries, pair, second)
            for q in range(pair, second + 1):
                own = columns + q - pair
                nearer = bits(load_wide(panel, (own, 0)) < cell(squares, (q, 0)))
                nearer &= (1 << count) - 1
                while nearer:
                    lane = lowest_bit(nearer)
                    nearer &= nearer - 1
                    square = cell(panel, (own, lane))
                    replace_largest(squares, rows, q, square, first + start + lane)


@helper
def _add_squares(
    panel: Out2, scale: In1, scaled: bool, queries: In2, first: int, second: int
) -> None:
    one = other = fill_wide(0.0)
    for j in range(scale.size):
        values = load_wide(panel, (j, 0))
        a, b = values - cell(queries, (first, j)), values - cell(queries, (second, j))
        if scaled:
            a, b = a * scale[j], b * scale[j]
        one, other = multiply_add(a, a, one), multiply_add(b, b, other)
    store(panel, (scale.size, 0), one)
    store(panel, (scale.size + 1, 0), other)
