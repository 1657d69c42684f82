"""Panels: a few rows, shifted and transposed, in cache.

Every kernel that reads the user's matrix first packs it into panels with one row
per *column* of x. The arithmetic then runs down whole vectors of observations,
whatever the number of columns, and only this module knows about strides.

Subtracting a rough centre here is what keeps a timestamp from cancelling away
the digits of every product that follows.
"""

import numpy as np

from .jit import Floats, In1, Index1, Ints, Out2, Table, helper, scratch
from .simd import (
    LANES,
    WIDE,
    as_floats,
    cell_bytes,
    load,
    prefetch,
    store,
    transpose_tile,
)

LANE_NUMBERS = np.arange(WIDE)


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
    # A kernel with deep panels has time to prefetch between its own arithmetic.
    ahead = 128 if panel.shape[1] <= WIDE else 0
    whole = count - count % LANES
    if x.strides[0] == cell_bytes(x) and order.size == 0:
        for j in range(columns):
            for t in range(0, whole, LANES):
                prefetch(x, (start + t + ahead, j), 0)
                store(panel, (j, t), as_floats(load(x, (start + t, j))) - shift[j])
    elif x.strides[1] == cell_bytes(x) and columns >= LANES:
        for t in range(0, whole, LANES):
            rows = load(LANE_NUMBERS, (0,)) + (start + t)
            if order.size:
                rows = load(order, (start + t,))
            for j in range(0, columns, LANES):
                for line in range(0, LANES * LANES, 64 // cell_bytes(x)):
                    prefetch(x, (start + t + ahead, 0), j * LANES + line)
                # The last tile overlaps the one before, to stay inside the row.
                transpose_tile(x, rows, min(j, columns - LANES), shift, panel, t)
    else:
        whole = 0
    for t in range(whole, count):
        row = row_number(order, start + t)
        for j in range(columns):
            panel[j, t] = x[row, j] - shift[j]
