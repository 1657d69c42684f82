"""Nearest rows in each of many small tables, by measuring every row.

For a small table, or a few queries, building an index costs more than it saves.
"""

import numpy as np

from .heap import drained, new_lists, replace_largest
from .jit import Floats, In2, In3, Ints, Out1, Out2, OutIndex2, kernel


def nearest_in_each(x: Floats, queries: Floats, count: int) -> tuple[Floats, Ints]:
    """Squared distances and row numbers, nearest first: (tables × queries, count).

    x is (tables, n, p). The rows are numbered through all the tables.
    """
    squares, rows = new_lists(len(x) * len(queries), count, np.inf)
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
