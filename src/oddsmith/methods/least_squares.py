"""Least squares: β minimises Σ w (y - offset - x'β)² + ridge ‖slopes‖²."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..compute.blocks import Matrix, Rows, Source
from ..compute.jit import Floats
from .base import Names
from .factor import (
    EXPLAINED,
    Factor,
    aliased_notes,
    eligible_columns,
    factor_exactly,
    factor_in_doubles,
)
from .linear import Linear
from .moments import Moments, checked_grams, rough_centre, summarise
from .row_space import row_space, wide_block

_TINY_TABLE = 20_000  # rows × columns², up to which the exact route costs nothing


@dataclass(frozen=True, slots=True, eq=False)
class LeastSquaresFit:
    linear: Linear
    whitener: Floats  # (1 + p, rank): W W' is the inverse of X'X, about the shift
    n: float  # rows, or their total weight if the weights are frequencies
    df_residual: float
    rss: float
    effects: Floats  # (p,): the sum of squares that each column adds in its turn
    total: float  # the sum of squares about the mean, or about zero with no intercept
    log_weight: float  # Σ log w for precision weights, and otherwise 0
    frequency: bool
    ridge: float
    notes: tuple[str, ...]

    @property
    def sigma(self) -> float:
        return (self.rss / self.df_residual) ** 0.5 if self.df_residual > 0 else np.nan

    def predict(self, x: Matrix) -> Floats:
        return self.linear.scores(x)[0]  # type: ignore[no-any-return]


def fit_least_squares(
    source: Source,
    names: Names,
    *,
    intercept: bool = True,
    frequency: bool = False,
    ridge: float = 0.0,
    moments: Moments | None = None,
    leverages: bool = True,
) -> LeastSquaresFit:
    """Weights are relative precisions, as in R, or with `frequency` repeated rows.

    `moments`, from `summarise_least_squares`, saves reading the source. Without
    `leverages`, the whitener may be left empty: in a wide table it is half the work.
    """
    if ridge and (
        fewer := row_space(source, names, ridge, intercept=intercept, exacting=True)
    ):
        fit = fit_least_squares(
            fewer.rows,
            fewer.names,
            intercept=intercept,
            frequency=frequency,
            ridge=ridge,
        )
        return replace(
            fit,
            linear=fewer.widened(fit.linear),
            whitener=fewer.turned(fit.linear, fit.whitener[None])[0]
            if leverages
            else np.empty((0, 0)),
            effects=np.zeros(source.shape[1]),
        )
    if not ridge and (leading := _leading(source, names, intercept)):
        return _padded(_solved(*leading, names, frequency, ridge), source.shape[1])
    moments = moments or summarise_least_squares(source, intercept=intercept)
    gram = checked_grams(moments, source, names)[0]
    factor = _factor(source, gram, moments.shift, intercept, ridge)
    return _solved(moments, factor, names, frequency, ridge)


def _solved(
    moments: Moments, factor: Factor, names: Names, frequency: bool, ridge: float
) -> LeastSquaresFit:
    beta = -factor.unit[None, :-1, -1]
    beta[0, 0] += factor.shift[-1]
    whitener = factor.whitener[:-1]
    effects = factor.upper[1:-1, -1] ** 2
    rss = float(factor.residual[-1])
    total = rss + math.fsum(effects.tolist())
    used: float = whitener.shape[1]
    if ridge:
        rss = max(rss - ridge * float(beta[0, 1:] @ beta[0, 1:]), 0.0)
        used -= ridge * float((whitener[1:] ** 2).sum())  # the hat matrix's trace
    n = float(moments.products.sums[0, 0] if frequency else moments.rows[0])
    notes = aliased_notes(factor, names)
    if ridge or n <= used:
        root = whitener[:, :0]
        if not ridge:
            notes += (
                "There are no more rows than coefficients, so no errors can be "
                "estimated.",
            )
    else:
        root = whitener * (rss / (n - used)) ** 0.5
        if rss <= 1e-26 * total:
            notes += (
                "The fit is perfect up to rounding, so its errors and tests mean "
                "little.",
            )
    linear = Linear(
        factor.shift[:-1], factor.kept[:-1], np.ascontiguousarray(beta), root[None]
    )
    log_weight = 0.0 if frequency else moments.log_weight
    return LeastSquaresFit(
        linear,
        whitener,
        n,
        n - used,
        rss,
        effects,
        total,
        log_weight,
        frequency,
        ridge,
        notes,
    )


def summarise_least_squares(
    source: Source, shift: Floats | None = None, *, intercept: bool = True
) -> Moments:
    if not intercept:
        shift = np.zeros(source.shape[1] + 1)
    return summarise(
        source, rough_centre(source, target=True) if shift is None else shift
    )


def _leading(
    source: Source, names: Names, intercept: bool
) -> tuple[Moments, Factor] | None:
    """Of a wide table's first columns, if they span the rows and so alias the rest."""
    if (block := wide_block(source, names)) is None:
        return None
    rows, varying = len(block.y), np.flatnonzero(np.ptp(block.x, axis=0))
    # The columns that the notes explain must be among them. Levels of categories,
    # and other aliases, may take up some of the first places, so try twice.
    for count in (rows + EXPLAINED, 2 * rows + EXPLAINED):
        if count >= varying.size:
            break
        width = int(varying[count])
        first = Rows(block.x[:, :width], *block[1:], np.resize(source.rounding, width))
        moments = summarise_least_squares(first, intercept=intercept)
        gram = checked_grams(moments, first, Names(names.columns[:width]))[0]
        eligible = np.r_[eligible_columns(width, intercept=intercept), False]
        factor = factor_exactly(first, gram, moments.shift, eligible)
        if np.count_nonzero(factor.kept) == rows:
            return moments, factor
    return None


def _padded(fit: LeastSquaresFit, columns: int) -> LeastSquaresFit:
    """A fit on the leading columns, with all the later ones aliased."""
    own, none = fit.linear, (0, 0)
    rest = 0, columns - own.shift.size
    linear = Linear(
        np.pad(own.shift, rest),
        np.pad(own.kept, rest),
        np.pad(own.beta, [none, rest]),
        np.pad(own.root, [none, rest, none]),
    )
    whitener, effects = np.pad(fit.whitener, [rest, none]), np.pad(fit.effects, rest)
    return replace(fit, linear=linear, whitener=whitener, effects=effects)


def _factor(
    source: Source, gram: Floats, shift: Floats, intercept: bool, ridge: float
) -> Factor:
    """Factor [1, x, y], so that y's column holds the whole answer."""
    rows, columns = source.shape
    eligible = eligible_columns(columns + 1, intercept=intercept)
    # As a column among the rest, y is checked too: a near-perfect fit cancels.
    if rows * columns**2 > _TINY_TABLE and (
        factor := factor_in_doubles(source, gram, shift, eligible, ridge)
    ):
        factor.kept[-1] = False
        return factor
    eligible[-1] = False
    return factor_exactly(source, gram, shift, eligible, ridge=ridge)
