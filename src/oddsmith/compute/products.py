"""Weighted cross-products of a block: the summary behind every parametric fit.

With z = [1, x - shift], the summary is G = Σ w z z'. Blocks that share a shift
merge by addition.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .blocks import Block
from .jit import (
    NO_FLOATS,
    NO_INDEX,
    Bools,
    Floats,
    In1,
    Index1,
    Ints,
    Out1,
    Out2,
    Table,
    helper,
    kernel,
)
from .mixed import Mixed
from .panels import fetch, new_panel, pack, row_number
from .simd import (
    LANES,
    SPAN,
    fill,
    fill_wide,
    load,
    load_span,
    load_stacked,
    magnitude,
    multiply_add,
    repeated,
    store,
    total,
    unstack_sums,
    where,
)

DEPTH = 256  # rows in a panel
_STRIP = 128  # columns whose share of a panel stays in the second-level cache


@dataclass(frozen=True, slots=True, eq=False)
class Products:
    """G for each group of rows, in the parts that the kernel adds up."""

    lower: Floats  # (groups or 1, ≥ q, ≥ q): lower triangle of G without its ones
    sums: Floats  # (groups, 1 + q): G's first row, Σ w z
    reach: Floats  # (q,): the largest |x - shift|

    def merge(self, other: "Products") -> "Products":
        """Add another block's summary, reusing this one's memory."""
        np.add(self.lower, other.lower, out=self.lower)
        np.add(self.sums, other.sums, out=self.sums)
        np.maximum(self.reach, other.reach, out=self.reach)
        return self

    def grams(self) -> Floats:
        """Each G whole: (groups, 1 + q, 1 + q). Pooled groups give their one sum."""
        q = self.reach.size
        sums = self.sums if len(self.lower) > 1 else self.sums.sum(axis=0)
        lower = self.lower[:, :q, :q]
        grams = np.empty((len(lower), 1 + q, 1 + q))
        grams[:, 1:, 1:] = np.where(_below_diagonal(q), lower, lower.swapaxes(1, 2))
        grams[:, 0, :] = grams[:, :, 0] = sums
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
) -> Products:
    """Summarise [x, y] - shift for each (number, group), of `count` possible groups.

    With `pooled`, the groups keep their own sums but share one matrix.
    """
    size = shift.size + -shift.size % 4
    lower = np.zeros((1 if pooled else count, size, size))
    sums = np.zeros((count, 1 + shift.size))
    if isinstance(x, Mixed):
        if not x.other_shift(shift).any():
            return _of_mixed(
                x, shift, groups, y, Products(lower, sums, np.zeros(shift.size))
            )
        x = x[:]
    panel, reach = new_panel(size + 1, DEPTH), np.zeros((shift.size, LANES))
    for number, group in groups:
        into = lower[0 if pooled else number]
        _add_products(
            x, y, group.weight, group.rows, shift, panel, into, sums[number], reach
        )
    return Products(lower, sums, reach.max(axis=1))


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
        own = cross_products(x.dense, shift[dense], [(0, group)], y=y)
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
    counts = np.bincount(block.y, minlength=classes)
    ends = np.cumsum(counts)
    for code in np.flatnonzero(counts):
        yield (
            int(code),
            Group(block.weight, order[ends[code] - counts[code] : ends[code]]),
        )


@functools.lru_cache(maxsize=4)
def _below_diagonal(size: int) -> Bools:
    return np.tri(size, dtype=bool)


@helper
def fill_panel(
    x: Table,
    y: In1,
    weight: In1,
    order: Index1,
    start: int,
    count: int,
    shift: In1,
    panel: Out2,
) -> int:
    """Pack [x, y] - shift, then a row of √w. Return the width, padded with zeros."""
    columns = x.shape[1]
    pack(x, order, start, count, shift, panel)
    for t in range(count):
        row = row_number(order, start + t)
        if y.size:
            panel[columns, t] = y[row] - shift[columns]
        panel[shift.size, t] = math.sqrt(weight[row]) if weight.size else 1.0
    width = count + -count % LANES
    for t in range(count, width):
        for j in range(shift.size + 1):
            panel[j, t] = 0.0
    return width


@helper
def _add_tile(panel: Out2, width: int, i: int, j: int, out: Out2) -> None:
    """Add the products of panel rows i to i + 4 with rows j to j + SPAN."""
    s0 = s1 = s2 = s3 = fill_wide(0.0)
    for t in range(0, width, LANES):
        b = load_stacked(panel, (j, t))
        s0 = multiply_add(repeated(load(panel, (i, t))), b, s0)
        s1 = multiply_add(repeated(load(panel, (i + 1, t))), b, s1)
        s2 = multiply_add(repeated(load(panel, (i + 2, t))), b, s2)
        s3 = multiply_add(repeated(load(panel, (i + 3, t))), b, s3)
    store(out, (i, j), load_span(out, (i, j)) + unstack_sums(s0))
    store(out, (i + 1, j), load_span(out, (i + 1, j)) + unstack_sums(s1))
    store(out, (i + 2, j), load_span(out, (i + 2, j)) + unstack_sums(s2))
    store(out, (i + 3, j), load_span(out, (i + 3, j)) + unstack_sums(s3))


@kernel
def _add_products(
    x: Table,
    y: In1,
    weight: In1,
    order: Index1,
    shift: In1,
    panel: Out2,
    lower: Out2,
    sums: Out1,
    reach: Out2,
) -> None:
    """Add to the fields of `Products`. `reach` has one maximum per lane."""
    rows, ones = order.size or x.shape[0], shift.size
    size = lower.shape[0]
    for start in range(0, rows, DEPTH):
        count = min(DEPTH, rows - start)
        width = fill_panel(x, y, weight, order, start, count, shift, panel)
        for j in range(ones):
            far, linear = load(reach, (j, 0)), fill(0.0)
            for t in range(0, width, LANES):
                value, root = load(panel, (j, t)), load(panel, (ones, t))
                far = where(far < magnitude(value), magnitude(value), far)
                linear = multiply_add(value * root, root, linear)
                store(panel, (j, t), value * root)
            store(reach, (j, 0), far)
            sums[1 + j] += total(linear)
        linear = fill(0.0)
        for t in range(0, width, LANES):
            linear = multiply_add(
                load(panel, (ones, t)), load(panel, (ones, t)), linear
            )
        sums[0] += total(linear)
        for strip in range(0, size, _STRIP):
            for i in range(strip, size, 4):
                if strip == 0:
                    fetch(x, order, start + DEPTH, DEPTH, i, i + 4)
                for j in range(strip, min(i + 4, strip + _STRIP), SPAN):
                    _add_tile(panel, width, i, j, lower)
