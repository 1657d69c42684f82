"""Weighted cross-products of a block: the summary behind every parametric fit.

With z = [1, x - shift], the summary is G = Σ w z z'. Blocks that share a shift
merge by addition.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .blocks import Block
from .device import kernels, on_card, to_host
from .jit import (
    NO_FLOATS,
    NO_INDEX,
    Floats,
    In1,
    In2,
    In3,
    Index1,
    Ints,
    Out1,
    Out2,
    Out3,
    Stored,
    Table,
    helper,
    kernel,
)
from .mixed import Mixed
from .panels import LANE_NUMBERS, new_panel, pack
from .simd import (
    LANES,
    SPAN,
    WIDE,
    cell_bytes,
    fill_held,
    fill_wide,
    largest,
    load,
    load_span,
    load_stacked,
    load_wide,
    magnitude,
    multiply_add,
    prefetch,
    repeated,
    store,
    unstack_sums,
    where,
)

DEPTH = 512 if SPAN == 4 else 384  # rows in a panel; by measurement
_STRIP = 64  # columns whose share of a panel stays in the second-level cache


@dataclass(frozen=True, slots=True, eq=False)
class Products:
    """G for each group of rows, in the parts that the kernel adds up."""

    lower: Floats  # (groups or 1, ≥ q, ≥ q): lower triangle of G without its ones
    sums: Floats  # (groups, 1 + q): G's first row, Σ w z
    reach: Floats  # (q,): the largest |x - shift|; may be empty unless asked for

    def merge(self, other: "Products") -> "Products":
        """Add another block's summary, reusing this one's memory."""
        np.add(self.lower, other.lower, out=self.lower)
        np.add(self.sums, other.sums, out=self.sums)
        np.maximum(self.reach, other.reach, out=self.reach)
        return self

    def grams(self) -> Floats:
        """Each G whole: (groups, 1 + q, 1 + q). Pooled groups give their one sum."""
        size = self.sums.shape[1]
        grams = np.empty((len(self.lower), size, size))
        pooled = len(self.lower) < len(self.sums)
        _unfold(self.lower, self.sums.sum(axis=0)[None] if pooled else self.sums, grams)
        return grams


class Group(NamedTuple):
    """Rows of a block that are summarised together. Empty means all, or all ones."""

    weight: Floats = NO_FLOATS  # (n,), by row of the block
    rows: Ints = NO_INDEX


def cross_products(
    x: Floats,
    shift: Floats,
    groups: Iterable[tuple[int, Group]],
    count: int = 1,
    *,
    y: Floats = NO_FLOATS,
    pooled: bool = False,
    reach: bool = False,
) -> Products:
    """Summarise [x, y] - shift for each (number, group), of `count` possible groups.

    No number may come twice.
    With `pooled`, the groups keep their own sums but share one matrix.
    """
    q = shift.size
    size = (q + 4) // 4 * 4
    lower, sums = (
        np.zeros((1 if pooled else count, size, size)),
        np.zeros((count, 1 + q)),
    )
    if isinstance(x, Mixed):
        if not x.other_shift(shift).any():
            return _of_mixed(x, shift, groups, y, Products(lower, sums, np.zeros(q)))
        x = x[:]
    if on_card(x):
        out = Products(lower, sums, np.zeros(q if reach else 0))
        return cast(
            Products, kernels("products").add_products(x, shift, groups, y, out)
        )
    panel, far = new_panel(size, depth_for(len(x))), np.zeros(q if reach else 0)
    for number, group in groups:
        into = lower[0 if pooled else number]
        _add_products(x, y, *group, shift, panel, into, sums[number], far)
    return Products(lower, sums, far)


def depth_for(rows: int) -> int:
    """Of the panel for so many rows. Clearing a deep one would slow a small fit."""
    return min(DEPTH, rows + -rows % WIDE)


def _of_mixed(
    x: Mixed,
    shift: Floats,
    groups: Iterable[tuple[int, Group]],
    y: Floats,
    out: Products,
) -> Products:
    dense = np.r_[x.dense_columns, x.width : shift.size]  # and y, which comes last
    for number, group in groups:
        lower = out.lower[number if len(out.lower) > 1 else 0]
        own = cross_products(x.dense, shift[dense], [(0, group)], y=y, reach=True)
        cross = x.add_products(
            y, group.weight, group.rows, shift[dense], lower, out.reach
        )
        # Only the lower triangle is read, so both sides of the diagonal can be filled.
        lower[: x.width, dense] += cross[:, 1:]
        lower[dense, : x.width] += cross[:, 1:].T
        lower[np.ix_(dense, dense)] += own.grams()[0, 1:, 1:]
        out.sums[number, 1 : 1 + x.width] += cross[:, 0]
        out.sums[number, np.r_[0, 1 + dense]] += own.sums[0]
        out.reach[dense] = np.maximum(out.reach[dense], own.reach)
    return out


def by_class(block: Block, classes: int) -> Iterator[tuple[int, Group]]:
    """The rows of each class that the block holds."""
    # A narrow type makes the stable sort a radix sort.
    order = np.argsort(block.y.astype(np.min_scalar_type(classes)), kind="stable")
    counts = to_host(np.bincount(block.y, minlength=classes))
    ends = np.cumsum(counts)
    for code in np.flatnonzero(counts):
        yield (
            int(code),
            Group(block.weight, order[ends[code] - counts[code] : ends[code]]),
        )


@kernel
def _unfold(lower: In3, sums: In2, grams: Out3) -> None:
    for group in range(grams.shape[0]):
        for i in range(grams.shape[1]):
            grams[group, 0, i] = grams[group, i, 0] = sums[group, i]
            for j in range(1, i + 1):
                grams[group, i, j] = grams[group, j, i] = lower[group, i - 1, j - 1]


@helper
def finish_panel(
    columns: int,
    y: In1,
    weight: In1,
    order: Index1,
    start: int,
    count: int,
    shift: In1,
    panel: Out2,
    reach: Out1,
) -> int:
    """Make packed x into √w [x - shift, y - shift, 1]. Return the width, padded.

    `reach`, unless it is empty, keeps the largest |x - shift|. Callers `pack` first,
    because Numba would compile that afresh for a helper that called it.
    """
    left = count % WIDE
    if left:
        inside = load_wide(LANE_NUMBERS, (0,)) < left
        for j in range(shift.size + 1):
            at = j, count - left
            store(panel, at, where(inside, load_wide(panel, at), 0.0))
    if order.size:
        for t in range(count):
            row = order[start + t]
            if y.size:
                panel[columns, t] = y[row] - shift[columns]
            panel[shift.size, t] = math.sqrt(weight[row]) if weight.size else 1.0
    else:
        for t in range(count if y.size else 0):
            panel[columns, t] = y[np.uint64(start + t)] - shift[columns]
        for t in range(count):
            panel[shift.size, t] = (
                math.sqrt(weight[np.uint64(start + t)]) if weight.size else 1.0
            )
    for j in range(shift.size if weight.size or reach.size else 0):
        far = fill_wide(0.0)
        for t in range(0, count, WIDE):
            value = load_wide(panel, (j, t))
            far = where(far < magnitude(value), magnitude(value), far)
            store(panel, (j, t), value * load_wide(panel, (shift.size, t)))
        if reach.size:
            reach[j] = max(reach[j], largest(far))
    return count + -count % LANES


@helper
def _add_tile(
    panel: Out2,
    width: int,
    i: int,
    j: int,
    out: Out2,
    x: Table,
    coming: int,
    piece: int,
) -> None:
    """Add the products of panel rows i to i + 4 with rows j to j + SPAN."""
    s0 = s1 = s2 = s3 = fill_held(0.0)
    for t in range(0, width, LANES):
        prefetch(x, (coming, 0), piece + t)
        b = load_stacked(panel, (j, t))
        s0 = multiply_add(repeated(load(panel, (i, t))), b, s0)
        s1 = multiply_add(repeated(load(panel, (i + 1, t))), b, s1)
        s2 = multiply_add(repeated(load(panel, (i + 2, t))), b, s2)
        s3 = multiply_add(repeated(load(panel, (i + 3, t))), b, s3)
    store(out, (i, j), load_span(out, (i, j)) + unstack_sums(s0))
    store(out, (i + 1, j), load_span(out, (i + 1, j)) + unstack_sums(s1))
    store(out, (i + 2, j), load_span(out, (i + 2, j)) + unstack_sums(s2))
    store(out, (i + 3, j), load_span(out, (i + 3, j)) + unstack_sums(s3))


@helper
def _fetch_rows(x: Table, order: Index1, start: int, count: int) -> None:
    for position in range(start, min(start + count, order.size)):
        for j in range(0, x.shape[1] + 7, 8):
            prefetch(x, (order[position], min(j, x.shape[1] - 1)), 0)


@kernel
def _add_products(
    x: Stored,
    y: In1,
    weight: In1,
    order: Index1,
    shift: In1,
    panel: Out2,
    lower: Out2,
    sums: Out1,
    reach: Out1,
) -> None:
    """Add to the lower triangle of G. Its last row, of the ones, moves to `sums`."""
    rows, size = order.size or x.shape[0], lower.shape[0]
    # The next panel is a piece of DEPTH cells for each column, in either layout. Each
    # tile prefetches one, a line at a time: a burst would stall the processor.
    apart = x.strides[1] // cell_bytes(x) if x.strides[0] == cell_bytes(x) else DEPTH
    each = DEPTH * 8 * SPAN // (size * (size + 4)) + 1  # rows to prefetch for each tile
    for start in range(0, rows, DEPTH):
        count = min(DEPTH, rows - start)
        pack(x, order, start, count, shift, panel)
        width = finish_panel(
            x.shape[1], y, weight, order, start, count, shift, panel, reach
        )
        coming, tile = (0 if order.size else start + DEPTH), 0
        for strip in range(0, size, _STRIP):
            for i in range(strip, size, 4):
                for j in range(strip, min(i + 4, strip + _STRIP), SPAN):
                    piece = min(tile, x.shape[1] - 1) * apart
                    if order.size:
                        _fetch_rows(
                            x,
                            order,
                            start + DEPTH + each * tile,
                            min(each, DEPTH - each * tile),
                        )
                    _add_tile(panel, width, i, j, lower, x, coming, piece)
                    tile += 1
    ones = shift.size
    for j in range(ones + 1):
        sums[j + 1 if j < ones else 0], lower[ones, j] = lower[ones, j], 0.0
