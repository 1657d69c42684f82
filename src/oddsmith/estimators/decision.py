"""The Bayes decision around any classifier that gives probabilities."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..compute.device import to_host
from ..compute.jit import Floats, Ints
from ..decisions import rule
from ..decisions.labels import encode, position
from ..decisions.loss import match
from ..decisions.prior import reweighted, shares
from ..errors import InputError
from ..methods.outside import check_probabilities
from . import card
from .base import column_of


class BayesDecision(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predict the action of least expected loss, under the population's class shares.

    Args:
        estimator: Any classifier with `predict_proba`. Its probabilities must be
            those of the training sample: no `class_weight`, and no priors of its own.
        loss: {true class: cost of missing it}, or {true class: {action: cost}}.
        prior: {class: share} in the population.

    Attributes:
        estimator_, classes_, actions_, cost_ (classes, actions)
    """

    device = None  # the estimator's own counts. Decisions are taken on the host

    def __init__(
        self,
        estimator: Any,
        *,
        loss: Mapping[Any, Any] | None = None,
        prior: Mapping[Any, float] | None = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.prior = prior

    @card.aware
    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        """`fit_params`, such as `sample_weight`, go to the estimator."""
        check_probabilities(
            self.estimator, corrected=self.prior is not None or self.loss is not None
        )
        self.estimator_ = clone(self.estimator).fit(X, y, **fit_params)
        self.classes_, codes = encode(column_or_1d(to_host(y)), "y")
        classes = tuple(self.classes_.tolist())
        self._columns = [
            self.estimator_.classes_.tolist().index(label) for label in classes
        ]
        actions, self.cost_ = _costs(self.loss, classes)
        self.actions_ = self.classes_ if actions == classes else np.array(actions)
        given = fit_params.get("sample_weight", fit_params.get("frequency"))
        weight = reweighted(codes, column_of(given, len(codes), "The weight"), None)
        wanted = reweighted(
            codes, weight, None if self.prior is None else shares(self.prior, classes)
        )
        self._correction = np.bincount(codes, wanted) / np.maximum(
            np.bincount(codes, weight), 1e-300
        )
        self._preference: Ints = rule.preference(codes, wanted, self.cost_[:, :, None])
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    @card.aware
    def predict_proba(self, X: Any) -> Floats:
        """(n, K), corrected to the prior."""
        return self._probabilities(X)

    @card.aware
    def expected_losses(self, X: Any) -> Floats:
        """(n, actions), in the order of `actions_`."""
        return self._risks(X).T

    @card.aware
    def predict(self, X: Any) -> NDArray[Any]:
        action = rule.cheapest(self._risks(X), self._preference)
        return self.actions_[action]

    @card.aware
    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the mean loss under the prior, so that a grid search minimises cost."""
        action = rule.cheapest(self._risks(X), self._preference)
        labels, codes = encode(column_or_1d(to_host(y)), "y")
        classes = self.classes_.tolist()
        truth = np.array([position(label, classes, "y") for label in labels.tolist()])[
            codes
        ]
        prior = None if self.prior is None else shares(self.prior, classes)
        weight = reweighted(
            truth, column_of(sample_weight, len(truth), "The weight"), prior
        )
        return -float(
            np.average(
                rule.incurred(truth, action, self.cost_[:, :, None]), weights=weight
            )
        )

    def _probabilities(self, X: Any) -> Floats:
        check_is_fitted(self)
        found = to_host(self.estimator_.predict_proba(X))
        found = found[:, self._columns] * self._correction
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def _risks(self, X: Any) -> Floats:
        return rule.expected_losses(self._probabilities(X).T, self.cost_[:, :, None])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _costs(loss: Any, classes: tuple[Any, ...]) -> tuple[tuple[Any, ...], Floats]:
    if not isinstance(loss, Mapping | None):
        raise InputError(
            'Give the loss by name, as {"Yes": 4} or {true class: {action: cost}}.'
        )
    actions, cells = match(loss or {}, classes)
    if not all(
        isinstance(c, int | float | np.number) and np.isfinite(c)
        for row in cells
        for c in row
    ):
        raise InputError(
            "Each cost must be a finite number. For costs from columns, give the "
            "estimator to od.fit as its method."
        )
    return actions, np.array(cells, float)
