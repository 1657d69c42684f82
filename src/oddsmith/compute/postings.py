"""Exact neighbours among sparse rows, which are never filled in.

Each column lists the rows that have an entry in it, so a query visits only the
entries that it shares. That gives ‖x‖² - 2 q · x + ‖q‖², which can cancel. So it only
screens, short of its worst rounding, and differences rank the rows that pass.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .heap import Found, ascending, drained, new_lists, replace_largest
from .jit import Floats, In1, Index1, Index2, Out1, Out2, OutIndex2, kernel
from .mixed import Mixed, Narrow
from .simd import WIDE, bits, load_wide, lowest_bit, store


class Postings:
    """Searches x under the distance ‖(x - q) * scale‖. Neither has dense columns."""

    def __init__(self, x: Mixed, scale: Floats) -> None:
        self.x, self.scale = x, scale
        scaled = self._scaled(x)
        self.longest = int(np.diff(x.starts).max())
        self.lengths = np.full(len(x) + -len(x) % WIDE, np.inf)
        self.lengths[: len(x)] = _lengths(scaled)
        self.by_column = _parts(scaled.tocsc())

    def _scaled(self, x: Mixed) -> Any:
        columns = x.columns[x.starts[0] : x.starts[-1]]
        values = x.entries * self.scale[columns]
        return sparse.csr_array((values, columns, x.starts - x.starts[0]), x.shape)

    def nearest(self, queries: Mixed | Floats, count: int) -> Found:
        """The `count` rows that the screen takes for the nearest to each query."""
        if not isinstance(queries, Mixed):
            queries = Mixed.of_sparse(sparse.csr_array(queries))
        scaled = self._scaled(queries)
        # Each of the sums' terms may add a rounding of the two squared lengths' size.
        terms = self.longest + int(np.diff(queries.starts).max()) + 8
        sure = 1 - terms * 2.0**-50
        keys, rows = new_lists(len(queries), count)
        lengths, scores = self.lengths * sure, np.empty_like(self.lengths)
        _screen(*self.by_column, *_parts(scaled), lengths, scores, keys, rows)
        keys, rows = drained(keys, rows)
        squares = np.empty(rows.shape)
        own, asked = ((m.starts, m.columns, m.values) for m in (self.x, queries))
        _measure(*own, *asked, self.scale, rows, squares)
        return Found(*ascending(squares, rows), keys[:, -1] + _lengths(scaled) * sure)


def _lengths(matrix: Any) -> Floats:
    return np.asarray(matrix.power(2).sum(axis=1))


def _parts(matrix: Any) -> tuple[Index1, Narrow, In1]:
    starts, places = matrix.indptr, matrix.indices
    return np.asarray(starts, np.int64), np.asarray(places, np.int32), matrix.data


@kernel
def _screen(
    starts: Index1,
    members: Narrow,
    values: In1,
    query_starts: Index1,
    query_columns: Narrow,
    query_values: In1,
    lengths: In1,
    scores: Out1,
    keys: Out2,
    rows: OutIndex2,
) -> None:
    """Keep the rows of least ‖x‖² - 2 q · x."""
    for q in range(keys.shape[0]):
        for t in range(0, scores.size, WIDE):
            store(scores, (t,), load_wide(lengths, (t,)))
        for entry in range(query_starts[q], query_starts[q + 1]):
            j, twice = query_columns[entry], 2 * query_values[entry]
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                scores[np.uint32(members[at])] -= twice * values[at]
        for t in range(0, scores.size, WIDE):
            nearer = bits(load_wide(scores, (t,)) < keys[q, 0])
            while nearer:
                row = t + lowest_bit(nearer)
                nearer &= nearer - 1
                if scores[row] < keys[q, 0]:
                    replace_largest(keys, rows, q, scores[row], row)


@kernel
def _measure(
    starts: Index1,
    columns: Narrow,
    values: In1,
    query_starts: Index1,
    query_columns: Narrow,
    query_values: In1,
    scale: In1,
    rows: Index2,
    squares: Out2,
) -> None:
    """Walk along a row and its query together, in the order of the columns."""
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            a, a_end = starts[rows[q, i]], starts[rows[q, i] + 1]
            b, b_end = query_starts[q], query_starts[q + 1]
            square = 0.0
            while a < a_end or b < b_end:
                own = columns[a] if a < a_end else scale.size
                asked = query_columns[b] if b < b_end else scale.size
                gap = values[a] if own <= asked else 0.0
                gap -= query_values[b] if asked <= own else 0.0
                square += (gap * scale[min(own, asked)]) ** 2
                a, b = a + (own <= asked), b + (asked <= own)
            squares[q, i] = square
