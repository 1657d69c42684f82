"""The factor of the cross-products, by the quickest route that is accurate.

A Cholesky factor of the shifted cross-products loses as many digits as the worst
column's variance inflation has. It checks that, and where too few would be left, it
gives way to a second pass, to one around plainly aliased columns, or else to the exact
route. All but the last return None for a table that they cannot do justice.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from ..compute import exact, threads, triangular
from ..compute.blocks import Block, Source, in_parts
from ..compute.device import to_host
from ..compute.jit import Bools, Floats, Ints
from ..compute.scores import linear_scores
from ..errors import listed
from .base import Names, refuse_overflow
from .moments import response

MOST_INFLATION = 1e6  # leaves ten digits
# What is left of a column after the others, as a share of its spread, below which
# it is aliased however precisely it was stored. NIST's Filip leaves 5e-8.
_ALIASED = 1e-10
_CACHED_CELLS = 1 << 17
_MOST_PROBES = 32  # suspects whose residuals are taken one by one
EXPLAINED = 10  # aliased columns whose partners are named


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
        kept = self.kept.nonzero()[0]
        own = self.unit.T.take(kept, 0).T
        own /= np.sqrt(self.residual.take(kept))
        return own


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
    upper, failed = triangular.cholesky(_only(gram, kept))
    if failed:
        return None
    inverse = triangular.inverse(upper)
    if not _leaves_digits(
        inverse, size * kept, shift, rounding, MOST_INFLATION, size[0]
    ):
        return None
    root = upper.diagonal()
    inverse *= root
    return Factor(shift, kept, inverse, root * root * kept, upper, fast=True)


def _leaves_digits(
    inverse: Floats,
    size: Floats,
    shift: Floats,
    rounding: float | Floats,
    inflation: float,
    total: float,
) -> bool:
    """Whether each column's residual on the others stands clear of both limits."""
    stored = rounding.size if isinstance(rounding, np.ndarray) else len(size) - 1
    doubt = size * (1 / inflation)
    doubt[1 : 1 + stored] += (total * shift.size) * (rounding * shift[:stored]) ** 2
    return bool(
        (doubt * (size > 0) * np.einsum("ij,ij->i", inverse, inverse)).max() < 1
    )


def _only(gram: Floats, kept: Bools) -> Floats:
    """Unit rows stand in for the other columns, which saves picking the rest out."""
    if np.count_nonzero(kept) == kept.size:
        return gram
    gram = gram.copy()
    gram[~kept] = gram[:, ~kept] = 0
    gram[~kept, ~kept] = 1
    return gram


def factor_twice(
    source: Source, gram: Floats, shift: Floats, eligible: Bools, ridge: float = 0.0
) -> Factor | None:
    """The factor after a second pass, or None if even that would not be accurate.

    Columns that cancel are replaced by their residuals under the rough factor, and
    their products are taken again. That loses half the digits that one pass does,
    as QR would. A target that is fitted almost perfectly is such a column.

    `gram` has any `ridge` added already.
    """
    size, columns = gram.diagonal(), 1 + source.shape[1]
    kept = eligible & (size > 0)
    # The target's own pivot is not needed, and may have cancelled away.
    spare = np.where(np.arange(size.size) < columns, 0, size)
    upper, failed = triangular.cholesky(_only(gram, kept) + np.diag(spare))
    if failed:
        return None
    inverse, root = triangular.inverse(upper), upper.diagonal()
    own = inverse[:columns, :columns], (size * kept)[:columns]
    if not _leaves_digits(*own, shift, source.rounding, MOST_INFLATION**2, size[0]):
        return None
    cancelled = np.flatnonzero(kept & (root**2 - spare < 1e-3 * size))
    change = inverse[:, cancelled] * root[cancelled]

    def summarise(block: Block) -> Floats:
        z = np.empty((len(block.y), size.size))
        z[:, 0] = 1
        np.subtract(block.x, shift[: columns - 1], out=z[:, 1:columns])
        z[:, columns:] = response(block)[:, None] - shift[columns - 1 :]
        z[:, cancelled] = residuals = z @ change
        return np.asarray((residuals.T * block.weights()) @ z)

    again = gram.copy()
    # Each part is copied, and should stay in the cache until it has been used.
    by_parts = in_parts(summarise, threads.add, max(_CACHED_CELLS // size.size, 256))
    again[cancelled] = source.reduce(by_parts, threads.add)
    first = np.eye(size.size)
    first[:, cancelled] = change
    if ridge:
        again[cancelled] += ridge * change[1:columns].T @ first[1:columns]
    again[:, cancelled] = again[cancelled].T
    second = factor_quickly(again, shift, kept)
    if second is None or (second.kept != kept)[:columns].any():
        return None
    unit = blas.dtrmm(1.0, first, second.unit, diag=1)
    upper = blas.dtrsm(1.0, first, second.upper, side=1, diag=1)
    return Factor(shift, kept, unit, second.residual, upper, fast=False)


def factor_around_aliases(
    source: Source, gram: Floats, shift: Floats, eligible: Bools
) -> Factor | None:
    """The quick factor, if all that stood in its way were plainly aliased columns.

    G cannot tell a residual of 1e-8 from none. So the suspects' residuals are taken
    from the rows, in a pass that costs far less than the exact route's.
    """
    size = gram.diagonal()
    kept = eligible & (size > 0)
    upper, failed = triangular.cholesky(_only(gram, kept) + np.diag(1e-13 * size))
    suspect = kept & (upper.diagonal() ** 2 * MOST_INFLATION < size)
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
    # Each residual, over the length up to which the exact route would call it none.
    unit = factor.unit[:columns, suspect]
    _, spread, length = (v[: columns - 1] for v in exact.extents(gram, shift))
    noise = np.abs(unit[1:].T) @ (length * source.rounding)
    probes = (unit / np.maximum(noise, _ALIASED * spread[suspect[1:columns]])).T
    if len(probes) > _MOST_PROBES:
        # If a few random mixtures of the residuals vanish, so does each of them.
        probes = np.random.default_rng(0).normal(0, 3.2, (3, len(probes))) @ probes
    probes = np.ascontiguousarray(probes)

    def squares(block: Block) -> Floats:
        return to_host(
            linear_scores(block.x, shift[: columns - 1], probes) ** 2 @ block.weights()
        )

    return factor if source.compact.reduce(squares, threads.add).max() < 1 else None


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
    if not ridge:  # which gives even a column of rounding a slope
        size = own_size if size is None else size
        noise[1 : 1 + columns] = size[:columns] * source.rounding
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
    if not math.isfinite(unit.sum()):
        refuse_overflow()
    return Factor(shift, kept > 0, unit, residual, upper, fast=False)


def factorise(source: Source, gram: Floats, shift: Floats, eligible: Bools) -> Factor:
    """The factor by the quickest route that is accurate."""
    factor = factor_in_doubles(source, gram, shift, eligible)
    return factor or factor_exactly(source, gram, shift, eligible)


def factor_in_doubles(
    source: Source, gram: Floats, shift: Floats, eligible: Bools, ridge: float = 0.0
) -> Factor | None:
    if ridge:
        gram, slopes = gram.copy(), np.arange(1, 1 + source.shape[1])
        gram[slopes, slopes] += ridge
    return (
        factor_quickly(gram, shift, eligible, source.rounding)
        or factor_twice(source, gram, shift, eligible, ridge)
        or (None if ridge else factor_around_aliases(source, gram, shift, eligible))
    )


def eligible_columns(count: int, *, intercept: bool = True) -> Bools:
    """A mask over [1, x] that allows every column, and the ones if wanted."""
    eligible = np.ones(1 + count, bool)
    eligible[0] = intercept
    return eligible


def aliased_notes(factor: Factor, names: Names) -> tuple[str, ...]:
    """A sentence for each column that was left out, naming what it repeats.

    Columns past the factor's end are left out too. The first `EXPLAINED` are not such.
    """
    kept = factor.kept[1 : 1 + len(names.columns)]
    if kept.size < len(names.columns):
        kept = np.pad(kept, (0, len(names.columns) - kept.size))
    if np.count_nonzero(kept) == kept.size:
        return ()

    def named(columns: Ints) -> str:
        return listed((names.columns[j] for j in columns), count=columns.size)

    first = 1 if factor.kept[0] else 0
    length = np.sqrt((factor.upper[first:] ** 2).sum(axis=0))
    notes = []
    aliased = np.flatnonzero(~kept)
    for j in aliased[:EXPLAINED]:
        share = np.abs(factor.unit[1 : 1 + j, 1 + j]) * length[1 : 1 + j]
        partners = np.flatnonzero(share > 1e-6 * length[1 + j])
        flat = length[1 + j] <= 1e-13 * abs(factor.shift[j] * factor.upper[0, 0])
        cause = (
            f"a combination of {named(partners)}"
            if partners.size and not flat
            else "constant"
        )
        notes.append(
            f'"{names.columns[j]}" is aliased and has no estimate: it is {cause}.'
        )
    if aliased.size > EXPLAINED:
        notes.append(f"Also aliased: {named(aliased[EXPLAINED:])}.")
    return tuple(notes)
