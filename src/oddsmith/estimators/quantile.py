"""Quantile regression as an estimator."""

from typing import Any, Self

from numpy.typing import ArrayLike

from ..methods import options
from ..methods.quantile import fit_quantile
from .linear import LinearRegressor


class QuantileRegression(LinearRegressor):
    """Linear quantile regression, exact and unpenalised, with standard errors.

    The errors are a kernel sandwich, which allows the spread to vary by row.
    `sample_weight` counts repeated rows.

    Args:
        quantile: Between 0 and 1. The default, the median, minimises absolute error.

    Attributes:
        coef_, std_error_: (p,). NaN for an aliased column, which a warning names.
        pseudo_r2_: The share of the check loss that the columns remove.
        intercept_, intercept_std_error_, notes_
    """

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        with self._threads(X):
            fit = fit_quantile(
                *self._rows(X, y, sample_weight, offset),
                quantile=self.quantile,
                intercept=options.flag("fit_intercept", self.fit_intercept),
            )
        self.pseudo_r2_ = fit.pseudo_r2
        self._had_offset = offset is not None
        return self._publish(fit)
