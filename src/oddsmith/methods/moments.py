"""The mergeable summary of least squares and the discriminants."""

from dataclasses import dataclass

import numpy as np

from ..compute.blocks import MOST_COLUMNS, Block, Source
from ..compute.centre import coarse_medians
from ..compute.jit import NO_FLOATS, Floats
from ..compute.mixed import Mixed
from ..compute.products import Group, Products, by_class, cross_products
from ..errors import InputError, listed
from .base import Names, refuse_non_finite

SMALLEST = 1e-140  # below this a sum of squares loses digits to underflow


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    """G = Σ w z z' for z = [1, x - shift], by class or with the target appended."""

    shift: Floats  # (q,)
    products: Products
    rows: Floats  # (groups,)
    log_weight: float  # Σ log w, where there is a target

    def merge(self, other: "Moments") -> "Moments":
        """Add a summary that has the same shift, reusing this one's memory."""
        products = self.products.merge(other.products)
        log_weight = self.log_weight + other.log_weight
        return Moments(self.shift, products, self.rows + other.rows, log_weight)

    def check(self, source: Source, names: Names) -> None:
        """Refuse the source that this summarises, if it could not be squared."""
        checked_grams(self, source, names)


def rough_centre(source: Source, *, target: bool = False) -> Floats:
    """A median of a few rows. It resists outliers, and zeroes a constant exactly."""
    block = source.compact.peek(15)
    centre = coarse_medians(block.x[:], response(block) if target else NO_FLOATS)
    if isinstance(x := block.x, Mixed):
        centre[: x.width] -= x.other_shift(centre)
    return centre


def response(block: Block) -> Floats:
    return block.y - block.offset if block.offset.size else block.y


def summarise(
    source: Source,
    shift: Floats,
    *,
    classes: int = 0,
    pooled: bool = False,
    reach: bool = False,
) -> Moments:
    """Read the source once. A shift longer than x appends the target."""
    if source.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"There are {source.shape[1]:,} columns, and the limit for this method is "
            f"{MOST_COLUMNS:,}. Select fewer, or use naive Bayes or neighbours."
        )

    def of_block(block: Block) -> Moments:
        log_weight = (
            float(np.log(block.weight).sum())
            if block.weight.size and shift.size > block.x.shape[1]
            else 0.0
        )
        if classes:
            groups, rows = list(by_class(block, classes)), np.zeros(classes)
            products = cross_products(block.x, shift, groups, classes, pooled=pooled)
            for code, group in groups:
                rows[code] = group.rows.size
        else:
            y = response(block) if shift.size > block.x.shape[1] else NO_FLOATS
            products = cross_products(
                block.x, shift, [(0, Group(block.weight))], y=y, reach=reach
            )
            rows = np.array([float(len(block.y))])
        return Moments(shift, products, rows, log_weight)

    return source.compact.reduce(of_block, Moments.merge)


def checked_grams(moments: Moments, source: Source, names: Names) -> Floats:
    """Each group's G, once it is clear that the data could be squared."""
    grams = moments.products.grams()
    squares = grams.diagonal(axis1=1, axis2=2)  # no other entry is larger
    ordered = np.sort(squares, axis=None)  # NaN comes last
    if not ordered[-1] < np.inf:
        refuse_non_finite(source, names)
    if ordered[0] > SMALLEST**2:
        return grams
    refuse_tiny(source, names, squares.sum(axis=0)[1:])
    return grams


def refuse_tiny(source: Source, names: Names, squares: Floats) -> None:
    """Name the columns that vary, although their sums of `squares` have vanished."""
    if not (tiny := squares <= SMALLEST**2).any():
        return
    block = source.peek(1000)
    values = np.column_stack([block.x, response(block)])[:, : squares.size]
    if found := np.flatnonzero(tiny & (np.ptp(values, axis=0) > 0)).tolist():
        columns = [[*names.columns, "the target"][j] for j in found]
        raise InputError(
            f"The values of {listed(columns)} differ by less than {SMALLEST:g}, "
            "too little to square. Rescale them."
        )
