"""Least squares, logistic regression and indicator regression as estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from ..compute.blocks import Source
from ..compute.device import beside
from ..compute.jit import Floats
from ..decisions.labels import text
from ..errors import InputError
from ..methods import options
from ..methods.base import Names
from ..methods.indicator import fit_indicator
from ..methods.least_squares import fit_least_squares, summarise_least_squares
from ..methods.linear import Linear
from ..methods.logistic import fit_logistic
from ..methods.moments import Moments
from ..methods.row_space import is_wide
from . import card, partitioned
from .base import Estimator, ScoringClassifier, class_codes, column_of
from .partial import Summarising

_SMALL_SUMMARY = 500  # columns, whose p × p summary is always worth keeping


class LinearRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    _had_offset: bool

    @partitioned.lazily
    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """`offset` is needed if, and only if, the fit had one."""
        with self._threads(X):
            x = self._matrix(X, reset=False)
            values = self._checked(self._fit.predict(x), x)
        if self._had_offset != (offset is not None):
            raise InputError("Give predict an offset if, and only if, fit had one.")
        return (
            values
            if offset is None
            else values + beside(column_of(offset, len(values), "offset"), values)
        )

    def _publish(self, fit: Any) -> Self:
        estimate, error = _coefficients(fit.linear)
        self.intercept_, self.coef_ = float(estimate[0, 0]), estimate[0, 1:]
        self.intercept_std_error_, self.std_error_ = float(error[0, 0]), error[0, 1:]
        self._keep(fit)
        return self


class LeastSquares(Summarising, LinearRegressor):
    """Least squares, with standard errors.

    Args:
        ridge: Adds ridge ‖coef‖² to the sum of squares, like scikit-learn's `alpha`.
            The standard errors are then NaN.
        frequency: Treat `sample_weight` as repeated rows, and not as relative
            precisions. This changes only the standard errors.

    Attributes:
        coef_, std_error_: (p,). NaN for an aliased column, which a warning names.
        intercept_, intercept_std_error_, sigma_, rank_, notes_
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        ridge: float = 0.0,
        frequency: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.ridge = ridge
        self.frequency = frequency
        self.n_jobs = n_jobs
        self.device = device

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        self._had_offset = offset is not None
        return self._fit_all(X, y, sample_weight, offset)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those fitted so far."""
        if hasattr(self, "_summary") and self._had_offset != (offset is not None):
            raise InputError("Give an offset with every batch of rows, or with none.")
        self._had_offset = offset is not None
        return self._fit_more(X, y, sample_weight, offset)

    def _summarise(self, rows: Source, shift: Floats | None) -> Moments:
        intercept = options.flag("fit_intercept", self.fit_intercept)
        if shift is not None and not intercept and shift.any():
            raise InputError("fit_intercept has changed since the first rows. Use fit.")
        return summarise_least_squares(rows, shift, intercept=intercept)

    def _summarises(self, rows: Source) -> bool:
        return rows.shape[1] < _SMALL_SUMMARY or not is_wide(rows)

    def _solve(self, rows: Source, names: Names, summary: Moments | None) -> None:
        fit = fit_least_squares(
            rows,
            names,
            moments=summary,
            intercept=options.flag("fit_intercept", self.fit_intercept),
            frequency=options.flag("frequency", self.frequency),
            ridge=options.non_negative("ridge", self.ridge),
            leverages=False,
        )
        self.sigma_, self.rank_ = fit.sigma, int(np.count_nonzero(fit.linear.kept[1:]))
        self._publish(fit)


class Logistic(ScoringClassifier):
    """Logistic regression for two classes or more, unpenalised, with standard errors.

    Separated classes get Firth's estimate, and a warning that names the columns.

    Args:
        ridge: Takes ridge ‖coef‖² / 2 from the log-likelihood: scikit-learn's 1 / C.
        firth: Use Firth's estimate even where the usual one exists.

    Attributes:
        coef_, std_error_: (1, p) for two classes: the log odds of the second. Else
            (K, p), against the first class, whose row is zero.
        intercept_, intercept_std_error_, classes_, n_iter_, separation_, notes_
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        ridge: float = 0.0,
        firth: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.ridge = ridge
        self.firth = firth
        self.n_jobs = n_jobs
        self.device = device

    @card.aware
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, names = self._source(X, y, sample_weight)
        # With many classes, even a tiny array has a large Hessian.
        with self._threads(X if len(names.classes) == 2 else None):
            fit = fit_logistic(
                rows,
                names,
                intercept=options.flag("fit_intercept", self.fit_intercept),
                ridge=options.non_negative("ridge", self.ridge),
                firth=options.flag("firth", self.firth),
            )
            estimate, error = _coefficients(fit.linear)
        if len(estimate) > 1:
            estimate, error = (
                np.pad(rows, ((1, 0), (0, 0))) for rows in (estimate, error)
            )
        self.intercept_, self.coef_ = estimate[:, 0], estimate[:, 1:]
        self.intercept_std_error_, self.std_error_ = error[:, 0], error[:, 1:]
        self.n_iter_, self.separation_ = np.array([fit.steps]), fit.separation or None
        self._keep(fit)
        return self


class IndicatorRegression(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Least squares on class indicators; the largest fitted value wins.

    There is no `predict_proba`, because the fitted values are not probabilities.

    Attributes:
        coef_, intercept_: (K, p) and (K,), a row for each class.
        std_error_: All NaN: an indicator breaks the equal variance that they assume.
        share_outside_: Of the training rows' fitted values, outside [0, 1].
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.device = device

    @card.aware
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        intercept = options.flag("fit_intercept", self.fit_intercept)
        with self._threads(X):
            fit = fit_indicator(*self._source(X, y, sample_weight), intercept=intercept)
            estimate, error = _coefficients(fit.linear)
        self.intercept_, self.coef_, self.std_error_ = (
            estimate[:, 0],
            estimate[:, 1:],
            error[:, 1:],
        )
        self.share_outside_ = fit.share_outside
        self._keep(fit)
        return self

    @partitioned.lazily
    def fitted_values(self, X: Any) -> Floats:
        """(n, K), in the order of `classes_`."""
        with self._threads(X):
            x = self._matrix(X, reset=False)
            return self._checked(self._fit.fitted(x), x).T

    @partitioned.lazily
    def decision_function(self, X: Any) -> Floats:
        """The fitted values, or for two classes the second's less the first's."""
        values = self.fitted_values(X)
        return values[:, 1] - values[:, 0] if values.shape[1] == 2 else values

    @partitioned.lazily
    def predict(self, X: Any) -> NDArray[Any]:
        best = self.fitted_values(X).argmax(axis=1)
        return card.labelled(self.classes_, best)

    def _target(self, y: Any) -> tuple[NDArray[Any], list[str]]:
        self.classes_, codes = class_codes(y)
        return codes, [text(label) for label in self.classes_]


def _coefficients(linear: Linear) -> tuple[Floats, Floats]:
    """Estimates and errors, with the zero that scikit-learn has for no intercept."""
    estimate, error = linear.estimate, linear.std_error
    if not linear.kept[0]:
        estimate[:, 0] = 0
    return estimate, error
