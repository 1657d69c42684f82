"""Quantile regression: β minimises Σ w ρ(y - offset - x'β), ρ(r) = r (τ - [r < 0]).

The work is done in whitened columns. They make timestamps, mixed units and nearly
collinear columns as easy as any others, and do not depend on the order of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..compute.blocks import Block, Mapped, Matrix, Source, gather
from ..compute.jit import NO_FLOATS, Floats
from ..compute.scores import linear_scores
from ..errors import InputError
from . import options
from .band import minimise
from .base import Names
from .factor import Factor, aliased_notes, eligible_columns, factorise
from .interior import Goal, check_loss
from .least_squares import summarise_least_squares
from .linear import Linear
from .moments import checked_grams, response
from .quantile_errors import quantiles_of, sandwich
from .simplex import ON_PLANE, Corners

_SAME = 100 * ON_PLANE  # allows for the conditioning of the rows that fix a plane


@dataclass(frozen=True, slots=True, eq=False)
class QuantileFit:
    linear: Linear
    quantile: float
    n: float  # the rows' total weight
    df_residual: float
    loss: float  # Σ w ρ(r)
    null_loss: float  # the same for the intercept alone, or with none for zero
    unique: bool  # whether every other plane has a greater loss
    notes: tuple[str, ...]

    @property
    def pseudo_r2(self) -> float:
        """The share of the loss that the columns remove (Koenker and Machado, 1999)."""
        return 1 - self.loss / self.null_loss if self.null_loss else np.nan

    def predict(self, x: Matrix) -> Floats:
        return np.asarray(self.linear.scores(x)[0])


def fit_quantile(
    source: Source, names: Names, *, quantile: float = 0.5, intercept: bool = True
) -> QuantileFit:
    """The exact minimiser, with errors that allow the spread to vary by row.

    Weights are repeated rows. The errors are Powell's kernel sandwich, with Hall
    and Sheather's bandwidth. Of several minimisers a low one is taken: for an
    intercept alone, the lower median.
    """
    quantile = options.share("quantile", quantile)
    moments = summarise_least_squares(source, intercept=intercept)
    gram = checked_grams(moments, source, names)[0]
    eligible = np.r_[eligible_columns(source.shape[1], intercept=intercept), False]
    factor = factorise(source, gram, moments.shift, eligible)
    n, shift, centre = float(gram[0, 0]), moments.shift[:-1], moments.shift[-1]
    basis = _basis(factor, shift, n)
    white = _whitened(source, shift, centre, basis)

    target = _residuals(source, lambda block: response(block) - centre)
    goal = Goal(quantile, _typical(target.y))
    plane, highest = _solve(white, n, goal)
    unique = bool(np.linalg.norm(highest - plane) <= _SAME * goal.size(plane))
    left = _residuals(white, lambda block: block.y - block.x @ plane)
    root, doubts = sandwich(white, left, plane, goal)
    level = quantiles_of(target, [quantile])[0] if intercept else 0.0
    beta = basis @ plane
    beta[0] += centre
    notes = aliased_notes(factor, names)
    if not unique:
        notes += (
            "Other coefficients fit exactly as well, as any value between the middle "
            "two is a median. These were chosen by a rule that does not depend on the "
            "order of the rows.",
        )
    return QuantileFit(
        Linear(shift, factor.kept[:-1], beta[None], (basis @ root)[None]),
        quantile,
        n,
        n - plane.size,
        check_loss(left.y, left.weights(), quantile),
        check_loss(target.y - level, target.weights(), quantile),
        unique,
        notes + doubts,
    )


def _basis(factor: Factor, shift: Floats, n: float) -> Floats:
    """B, of shape (1 + p, rank), such that z = B'[1, x - shift] has Σ w z z' = n I."""
    basis: Floats = factor.whitener[:-1] * n**0.5
    basis[0] += (shift - factor.shift[:-1]) @ basis[1:]
    return basis


def _whitened(source: Source, shift: Floats, centre: float, basis: Floats) -> Source:
    rows = np.ascontiguousarray(basis.T)

    def change(block: Block) -> Block:
        z = linear_scores(block.x, shift, rows).T
        return Block(z, response(block) - centre, block.weight)

    return Mapped(source, change, len(rows))


def _residuals(source: Source, of: Callable[[Block], Floats]) -> Block:
    """A number for every row, as y, with the weights but without the columns."""
    return gather(source, lambda block: Block(NO_FLOATS, of(block), block.weight))


def _typical(values: Floats) -> float:
    """A magnitude that neither outliers nor a mass of zeros can move."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if sizes.size else 1.0


def _solve(white: Source, n: float, goal: Goal) -> Corners:
    if not white.shape[1]:
        return Corners(np.zeros(0), np.zeros(0))
    if corners := minimise(white, n, goal):
        return corners
    raise InputError(
        "Quantile regression did not converge: rounding hides which rows lie above "
        "the fit. Drop columns that nearly repeat others, or rows with extreme "
        "values or weights."
    )
