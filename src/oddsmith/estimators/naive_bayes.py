"""Naive Bayes as an estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from ..compute.blocks import Matrix, Source
from ..compute.device import to_host
from ..compute.jit import Floats
from ..decisions.labels import encode, text
from ..errors import InputError
from ..methods import options
from ..methods.base import Names
from ..methods.naive_bayes import fit_naive_bayes, summarise_naive_bayes
from .base import as_input_errors
from .partial import SummarisingClassifier


class NaiveBayes(SummarisingClassifier):
    """Naive Bayes: Gaussian for numbers, and shares for categories.

    As in `LDA`, `frequency` repeats rows.

    Args:
        priors: {class: share}, or shares in the order of `classes_`.
        categorical_features: The names or positions of the columns that hold
            categories. A frame's text and categorical columns always do.
        smoothing: Added to the count of each level in each class.
        mle: Divide each variance by nₖ, as scikit-learn does, and not by nₖ - 1.

    Attributes:
        theta_, var_: (K, numeric columns): the means and variances.
        categories_, category_shares_: By column position, its levels and (K, levels).
        class_prior_, class_count_, classes_, notes_
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        categorical_features: Sequence[int | str] | None = None,
        smoothing: float = 0.0,
        mle: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.priors = priors
        self.categorical_features = categorical_features
        self.smoothing = smoothing
        self.mle = mle
        self.n_jobs = n_jobs
        self.device = device

    def _levels(self) -> list[int]:
        return [len(self.categories_.get(j, ())) for j in range(self.n_features_in_)]

    def _summarise(self, rows: Source, shift: Floats | None) -> Any:
        return summarise_naive_bayes(rows, len(self.classes_), self._levels(), shift)

    def _solve(self, rows: Source, names: Names, summary: Any) -> None:
        levels = self._levels()
        fit = fit_naive_bayes(
            rows,
            names,
            summary=summary,
            levels=levels,
            prior=self._prior(self.priors),
            smoothing=options.non_negative("smoothing", self.smoothing),
            mle=options.flag("mle", self.mle),
        )
        self.theta_, self.var_ = fit.means, fit.deviations**2
        self.class_prior_, self.class_count_ = fit.prior, fit.counts
        shares = np.split(fit.shares, np.cumsum(levels), axis=1)
        self.category_shares_ = {j: shares[j] for j in self.categories_}
        self._keep(fit)

    def _validated(self, X: Any, *, reset: bool) -> Matrix:
        if reset:
            self.categories_: dict[int, NDArray[Any]] = {
                j: np.empty(0) for j in self._categorical(X)
            }
        if not getattr(self, "categories_", None):
            return super()._validated(X, reset=reset)
        X = to_host(X)  # where levels are coded
        with as_input_errors():
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = (
                [X[name] for name in X.columns]
                if hasattr(X, "columns")
                else list(np.asarray(X).T)
            )
            for j in self.categories_:
                columns[j] = self._codes(j, columns[j], reset)
            return np.array(columns, np.float64).T

    def _categorical(self, X: Any) -> list[int]:
        names = list(getattr(X, "columns", ()))
        found = {j for j, name in enumerate(names) if _holds_categories(X[name])}
        for feature in (
            () if self.categorical_features is None else self.categorical_features
        ):
            if feature not in (
                names if isinstance(feature, str) else range(np.shape(X)[1])
            ):
                raise InputError(
                    f'categorical_features names "{feature}", which is not a column '
                    "of X."
                )
            found.add(
                names.index(feature) if isinstance(feature, str) else int(feature)
            )
        return sorted(found)

    def _codes(self, j: int, values: Any, learn: bool) -> NDArray[Any]:
        name = f'Column "{self._column_names()[j]}"'
        levels, codes = encode(values, name)
        if learn:
            self.categories_[j] = levels
        known = {text(level): code for code, level in enumerate(self.categories_[j])}
        for level in levels:
            if text(level) not in known:
                raise InputError(
                    f'{name} holds "{text(level)}", which the training data did not '
                    "have. Drop such rows."
                )
        return np.array([known[text(level)] for level in levels])[codes]


def _holds_categories(column: Any) -> bool:
    return (
        str(column.dtype) == "category" or np.asarray(column[:1]).dtype.kind in "bOUS"
    )
