"""The mergeable summary of least squares and the discriminants, and its factor.

The fast route is a Cholesky factor of the shifted cross-products. It loses as
many digits as the worst column's variance inflation has, so it checks that, and
hands over to the exact route when too few would be left.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..compute import exact, threads
from ..compute.blocks import Block, Source
from ..compute.centre import coarse_medians
from ..compute.jit import NO_FLOATS, Bools, Floats
from ..compute.mixed import Mixed
from ..compute.products import Group, Products, by_class, cross_products
from ..compute.scores import linear_scores
from ..errors import InputError, listed
from .base import Names, refuse_non_finite

MOST_COLUMNS = 10_000  # their cross-products take 800 MB
MOST_INFLATION = 1e6  # leaves ten digits
SMALLEST = 1e-140  # below this a sum of squares loses digits to underflow
# What is left of a column after the others, as a share of its spread, below which
# it is aliased however precisely it was stored. NIST's Filip leaves 5e-8.
_ALIASED = 1e-10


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


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """G reduced column by column, each regressed on the kept columns before it."""

    shift: Floats  # (q,)
    kept: Bools  # (1 + q,): neither aliased nor excluded
    unit: Floats  # (1 + q, 1 + q): column j combines the columns into j's residual
    residual: Floats  # (1 + q,): each residual's sum of squares
    upper: Floats  # (1 + q, 1 + q): R, with R'R = G on the kept columns
    fast: bool

    @property
    def whitener(self) -> Floats:
        """W, of shape (1 + q, rank), with W'GW = I. W W' is the inverse of G."""
        return self.unit.compress(self.kept, axis=1) / np.sqrt(self.residual[self.kept])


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
            groups = by_class(block, classes)
            products = cross_products(block.x, shift, groups, classes, pooled=pooled)
            rows = np.bincount(block.y, minlength=classes).astype(float)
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
    if (tiny := np.flatnonzero(tiny & (np.ptp(values, axis=0) > 0))).size:
        columns = [[*names.columns, "the target"][j] for j in tiny.tolist()]
        raise InputError(
            f"The values of {listed(columns)} differ by less than {SMALLEST:g}, "
            "too little to square. Rescale them."
        )


def factor_quickly(
    gram: Floats,
    shift: Floats,
    eligible: Bools,
    rounding: float | Floats = 0.0,
    size: Floats | None = None,
) -> Factor | None:
    """The factor on the eligible columns, or None if it would not be accurate.

    Nor is it, if a column's residual may be no more than the `rounding` with which
    the columns were stored. `size` is the diagonal from which `gram` was got by
    subtraction, if it was.
    """
    size = gram.diagonal() if size is None else size
    kept = eligible & (size > 0)  # a constant is exactly zero after the shift
    if not kept.all():
        # Unit rows stand in for the other columns, which saves picking the rest out.
        gram = gram * np.outer(kept, kept) + np.diag(~kept)
    upper, failed = lapack.dpotrf(gram.T)
    if failed:
        return None
    inverse = lapack.dtrtri(upper)[0]
    stored = rounding.size if isinstance(rounding, np.ndarray) else shift.size
    doubt = size * (1 / MOST_INFLATION)
    doubt[1 : 1 + stored] += (size[0] * shift.size) * (rounding * shift[:stored]) ** 2
    if not (doubt * kept * np.square(inverse).sum(axis=1)).max() < 1:
        return None
    root = upper.diagonal()
    return Factor(shift, kept, inverse * root, root * root * kept, upper, fast=True)


def factor_around_aliases(
    source: Source, gram: Floats, shift: Floats, eligible: Bools
) -> Factor | None:
    """The quick factor, if all that stood in its way were plainly aliased columns.

    G cannot tell a residual of 1e-8 from none. So the suspects' residuals are taken
    from the rows, in a pass that costs far less than the exact route's.
    """
    size = gram.diagonal()
    kept = eligible & (size > 0)
    lifted = gram * np.outer(kept, kept) + np.diag(np.where(kept, 1e-12 * size, 1))
    upper, failed = lapack.dpotrf(lifted.T)
    suspect = kept & (upper.diagonal() ** 2 < 1e-8 * size)
    columns = 1 + source.shape[1]
    if failed or not suspect.any() or suspect[columns:].any():
        return None
    factor = factor_quickly(gram, shift, kept & ~suspect, source.rounding)
    if factor is None:
        return None
    regressors = factor.whitener[:, : factor.kept[:columns].sum()]
    effects = regressors.T @ gram[:, suspect]
    factor.unit[:, suspect] -= regressors @ effects
    factor.upper[:, suspect] = 0
    factor.upper[np.ix_(np.flatnonzero(factor.kept[:columns]), suspect)] = effects
    # If a few random mixtures of the residuals vanish, so does each of them.
    mixtures = np.random.default_rng(0).standard_normal((3, suspect.sum())) / np.sqrt(
        size[suspect]
    )
    probes = mixtures @ factor.unit[:columns, suspect].T

    def squares(block: Block) -> Floats:
        return np.asarray(
            linear_scores(block.x, shift[: columns - 1], probes) ** 2 @ block.weights()
        )

    return (
        factor
        if source.compact.reduce(squares, threads.add).max() < _ALIASED**2 / 10
        else None
    )


def factor_exactly(
    source: Source,
    gram: Floats,
    shift: Floats,
    eligible: Bools,
    *,
    ridge: float = 0.0,
    size: Floats | None = None,
) -> Factor:
    """Read the source again and factor in doubled precision, finding aliased columns.

    `gram` is the fast route's, and tells each column's spread and size. `size`
    overrides the latter where the source has been centred.
    """
    columns = source.shape[1]
    shift, spread, own_size = exact.extents(gram, shift)
    noise = np.zeros(1 + shift.size)
    noise[1 : 1 + columns] = (own_size if size is None else size)[
        :columns
    ] * source.rounding
    with_target = shift.size > columns

    def of_block(block: Block) -> exact.Pair:
        if with_target:
            block = block._replace(y=response(block))
        return exact.exact_products(block, shift, with_target=with_target)

    products = source.reduce(of_block, exact.add)
    if ridge:
        penalty = np.diag(np.r_[0, [ridge] * columns, [0] * with_target])
        products = exact.add(products, (penalty, 0.0))
    kept = eligible.astype(float)
    unit, residual, upper = exact.eliminate(products, noise, _ALIASED * spread, kept)
    return Factor(shift, kept > 0, unit, residual, upper, fast=False)


def factorise(source: Source, gram: Floats, shift: Floats, eligible: Bools) -> Factor:
    """The factor by the fast route if that is accurate, and else by the exact one."""
    factor = factor_quickly(gram, shift, eligible, source.rounding)
    factor = factor or factor_around_aliases(source, gram, shift, eligible)
    return factor or factor_exactly(source, gram, shift, eligible)


def eligible_columns(count: int, *, intercept: bool = True) -> Bools:
    """A mask over [1, x] that allows every column, and the ones if wanted."""
    eligible = np.ones(1 + count, bool)
    eligible[0] = intercept
    return eligible


def aliased_notes(factor: Factor, names: Names) -> tuple[str, ...]:
    """A sentence for each column that was left out, naming what it repeats."""
    kept = factor.kept[1 : 1 + len(names.columns)]
    if np.count_nonzero(kept) == kept.size:
        return ()
    first = 1 if factor.kept[0] else 0
    length = np.sqrt((factor.upper[first:] ** 2).sum(axis=0))
    notes = []
    aliased = np.flatnonzero(~kept)
    for j in aliased[:10]:
        share = np.abs(factor.unit[1 : 1 + j, 1 + j]) * length[1 : 1 + j]
        partners = [
            names.columns[i]
            for i in np.flatnonzero(share > 1e-6 * length[1 + j]).tolist()
        ]
        flat = length[1 + j] <= 1e-13 * abs(factor.shift[j] * factor.upper[0, 0])
        cause = (
            f"a combination of {listed(partners)}"
            if partners and not flat
            else "constant"
        )
        notes.append(
            f'"{names.columns[j]}" is aliased and has no estimate: it is {cause}.'
        )
    if aliased.size > 10:
        rest = listed(names.columns[j] for j in aliased[10:])
        notes.append(f"Also aliased: {rest}.")
    return tuple(notes)
