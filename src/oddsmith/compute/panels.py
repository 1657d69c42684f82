"""Panels: a few rows, shifted and transposed, in cache.

Every kernel that reads the user's matrix first packs it into panels with one row
per *column* of x. The arithmetic then runs down whole vectors of observations,
whatever the number of columns, and only this module knows about strides.

Subtracting a rough centre here is what keeps a timestamp from cancelling away
the digits of every product that follows.
"""

import numpy as np

from .jit import Floats, In1, Index1, Ints, Out2, Table, helper, scratch
from .simd import LANES, load, prefetch, store, transpose_tile

_LANE_NUMBERS = np.arange(LANES)


def new_panel(columns: int, rows: int) -> Floats:
    """Space for a panel. The padding keeps its rows out of each other's cache sets."""
    return scratch(columns, rows + (8 if rows > 64 else 0))


@helper
def row_number(order: Ints, position: int) -> int:
    """The row at a position: order[position], or the position if there is no order."""
    return order[position] if order.size else position


@helper
def pack(
    x: Table, order: Index1, start: int, count: int, shift: In1, panel: Out2
) -> None:
    """panel[j, t] = x[row_number(order, start + t), j] - shift[j], for t < count.

    The rest of the panel keeps whatever it held.
    """
    columns = x.shape[1]
    whole = count - count % LANES
    if x.strides[0] == 8 and order.size == 0:
        for j in range(columns):
            for t in range(0, whole, LANES):
                store(panel, (j, t), load(x, (start + t, j)) - shift[j])
    elif x.strides[1] == 8 and columns >= LANES:
        for t in range(0, whole, LANES):
            if order.size:
                rows = load(order, (start + t,))
            else:
                rows = load(_LANE_NUMBERS, (0,)) + (start + t)
            for j in range(0, columns, LANES):
                # The last tile overlaps the one before, to stay inside the row.
                transpose_tile(x, (0, min(j, columns - LANES)), rows, shift, panel, t)
    else:
        whole = 0
    for t in range(whole, count):
        row = row_number(order, start + t)
        for j in range(columns):
            panel[j, t] = x[row, j] - shift[j]


@helper
def fetch(
    x: Table, order: Index1, start: int, count: int, first: int, last: int
) -> None:
    """Prefetch the share of a coming panel that falls to columns first to last.

    A kernel calls this as it works through the columns of the present panel, so
    that memory and arithmetic overlap.
    """
    columns = x.shape[1]
    count = min(count, (order.size or x.shape[0]) - start)
    if x.strides[0] == 8 and order.size == 0:
        for j in range(first, min(last, columns)):
            for t in range(0, count, 8):
                prefetch(x, (start + t, j))
    elif order.size == 0:
        for cell in range(first * count, min(last, columns) * count, 8):
            prefetch(x, (start, cell))
    elif columns:
        for t in range(first * count // columns, min(last * count // columns, count)):
            for j in range(0, columns + 7, 8):
                prefetch(x, (order[start + t], min(j, columns - 1)))
