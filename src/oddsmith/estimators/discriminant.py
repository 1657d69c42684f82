"""LDA and QDA as estimators.

Row weights are called `frequency`. scikit-learn requires whatever takes
`sample_weight` to fit a singular covariance, which these refuse by name.
"""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..compute.blocks import Source
from ..compute.jit import Floats
from ..errors import InputError
from ..methods import options
from ..methods.base import Names
from ..methods.covariance import Shrinkage
from ..methods.discriminant import fit_lda, fit_qda
from ..methods.moments import Moments, rough_centre, summarise
from . import partitioned
from .base import ScoringClassifier
from .partial import SummarisingClassifier


class LDA(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    SummarisingClassifier,
    ScoringClassifier,
):
    """Linear discriminant analysis. `frequency` repeats rows.

    Args:
        priors: {class: share}, or shares in the order of `classes_`. They never
            change the covariance.
        shrinkage: From 0 to 1, or "auto": how far to shrink the covariance towards
            its diagonal. Needed with more columns than rows.
        n_components: How many discriminant coordinates `transform` returns.
        rank: Classify in only this many coordinates (reduced-rank LDA).
        mle: Divide the covariance by n, as scikit-learn does, and not by R's n - K.

    Attributes:
        means_, covariance_, priors_, coef_, intercept_, scalings_, xbar_,
        explained_variance_ratio_, shrinkage_, classes_, notes_
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        shrinkage: Shrinkage = None,
        n_components: int | None = None,
        rank: int | None = None,
        mle: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.priors = priors
        self.shrinkage = shrinkage
        self.n_components = n_components
        self.rank = rank
        self.mle = mle
        self.n_jobs = n_jobs
        self.device = device

    def _summarise(self, rows: Source, shift: Floats | None) -> Moments:
        shift = rough_centre(rows) if shift is None else shift
        return summarise(rows, shift, classes=len(self.classes_), pooled=True)

    def _solve(self, rows: Source, names: Names, summary: Moments) -> None:
        fit = fit_lda(
            rows,
            names,
            moments=summary,
            prior=self._prior(self.priors),
            mle=options.flag("mle", self.mle),
            shrinkage=options.shrinkage("shrinkage", self.shrinkage),
            rank=None if self.rank is None else options.whole("rank", self.rank),
        )
        most = len(fit.scaling)
        count = (
            most
            if self.n_components is None
            else options.whole("n_components", self.n_components)
        )
        if count > most:
            raise InputError(
                f"n_components is {count}, and there are only {most} discriminant "
                "coordinates."
            )
        self.means_, self.covariance_, self.priors_ = (
            fit.means,
            fit.covariance,
            fit.prior,
        )
        self.scalings_, self.xbar_, self.shrinkage_ = (
            fit.scaling[:, 1:].T,
            fit.shift,
            fit.shrinkage,
        )
        self.explained_variance_ratio_ = fit.proportion_of_trace[:count]
        beta = np.diff(fit.beta, axis=0) if len(fit.beta) == 2 else fit.beta
        self.coef_, self.intercept_ = beta[:, 1:], beta[:, 0] - beta[:, 1:] @ fit.shift
        self._n_features_out = count
        self._keep(fit)

    @partitioned.lazily
    def transform(self, X: Any) -> Floats:
        """The discriminant coordinates: within a class, white noise of variance 1."""
        with self._threads(X):
            x = self._matrix(X, reset=False)
            return self._checked(self._fit.coordinates(x)[: self._n_features_out], x).T


class QDA(SummarisingClassifier, ScoringClassifier):
    """Quadratic discriminant analysis. `frequency` repeats rows.

    Args:
        priors: {class: share}, or shares in the order of `classes_`.
        shrinkage: From 0 to 1, or "auto": how far to shrink each covariance towards
            the pooled variances. Needed where a class has too few rows.
        mle: Divide each covariance by nₖ, and not by nₖ - 1, as R does.

    Attributes:
        means_, covariance_ (K, p, p), priors_, shrinkage_, classes_, notes_
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        shrinkage: Shrinkage = None,
        mle: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.priors = priors
        self.shrinkage = shrinkage
        self.mle = mle
        self.n_jobs = n_jobs
        self.device = device

    def _summarise(self, rows: Source, shift: Floats | None) -> Moments:
        shift = rough_centre(rows) if shift is None else shift
        return summarise(rows, shift, classes=len(self.classes_))

    def _solve(self, rows: Source, names: Names, summary: Moments) -> None:
        fit = fit_qda(
            rows,
            names,
            moments=summary,
            prior=self._prior(self.priors),
            mle=options.flag("mle", self.mle),
            shrinkage=options.shrinkage("shrinkage", self.shrinkage),
        )
        self.means_, self.covariance_, self.priors_ = (
            fit.means,
            fit.covariances,
            fit.prior,
        )
        self.shrinkage_ = fit.shrinkage
        self._keep(fit)
