"""A fit joined to its prior and its loss: from cases to probabilities and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute.jit import NO_FLOATS, NO_INDEX, Floats, Ints
from ..decisions import rule
from ..decisions.prior import reweighted
from ..methods.base import probabilities
from ..methods.indicator import IndicatorFit
from ..methods.neighbours import NeighboursFit
from ..tables.design import Design
from .cases import Cases
from .catalogue import Fit, Job, Method
from .question import Question


@dataclass(frozen=True, slots=True, eq=False)
class Predictions:
    """For classes, `values` is (K, n). For numbers it is (n,), and alone."""

    values: Floats
    action: Ints = field(default_factory=lambda: NO_INDEX)
    expected_loss: Floats = field(default_factory=lambda: NO_FLOATS)

    def losses(self, question: Question, cases: Cases) -> Floats:
        """What each prediction cost, given the truth."""
        if question.classes:
            return rule.incurred(cases.y, self.action, cases.cost)
        error = np.abs(self.values - cases.y)
        return np.asarray(error if question.absolute else error**2)


@dataclass(frozen=True, slots=True, eq=False)
class Predictor:
    question: Question
    design: Design
    fit: Fit
    # The actions from the best constant decision to the worst, which settles ties.
    preference: tuple[int, ...]
    threshold: float | None  # on the positive class, where the user demanded one

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.question.classes) and not isinstance(self.fit, IndicatorFit)

    def predict(self, cases: Cases) -> Predictions:
        x, fit = cases.matrix(self.design), self.fit
        if isinstance(fit, IndicatorFit):
            return self.decide(fit.fitted(x), cases.cost)
        if not self.question.classes:
            values = fit.predict(x)  # type: ignore[union-attr]
            return Predictions(values + cases.offset if cases.offset.size else values)
        scores = fit.log_scores(x)  # type: ignore[union-attr]
        if cases.offset.size:
            scores[self.question.positive] += cases.offset
        return self.decide(self.corrected(scores), cases.cost)

    def on_training(self, cases: Cases) -> tuple[Cases, Predictions]:
        """For the training rows. Neighbours leave each out, and may take a sample."""
        if not isinstance(self.fit, NeighboursFit):
            return cases, self.predict(cases)
        rows = self.fit.tuning_rows()
        votes = self.fit.leave_one_out(np.array([self.fit.k]), rows)[:, 0]
        cases = cases.take(rows)
        if not self.question.classes:
            return cases, Predictions(votes[:, 0])
        with np.errstate(divide="ignore"):
            return cases, self.decide(
                self.corrected(np.log(votes.T, order="C")), cases.cost
            )

    def corrected(self, scores: Floats) -> Floats:
        """Probabilities under the user's prior, from log scores under the fit's own."""
        if self.question.prior is not None:
            scores += np.log(self.question.prior / self.fit.prior)[:, None]  # type: ignore[union-attr]
        return probabilities(scores)

    def decide(self, values: Floats, cost: Floats) -> Predictions:
        risk = rule.expected_losses(values, cost)
        if self.threshold is None:
            action = rule.cheapest(risk, np.array(self.preference))
        else:
            positive = self.question.positive or 0
            action = np.where(values[positive] > self.threshold, positive, 1 - positive)
        return Predictions(values, action, risk[action, np.arange(len(action))])


def train(
    method: Method,
    question: Question,
    design: Design,
    cases: Cases,
    options: Mapping[str, Any],
) -> Predictor:
    """Everything that is learned from data is learned here, from these cases alone."""
    method.check_applies(question, design)
    design = method.recode(design)
    fit = method.fit(Job(question, design, cases), **options)
    if not question.classes:
        return Predictor(question, design, fit, (), None)
    weight = reweighted(cases.y, cases.weight, question.prior)
    order = np.argsort(rule.constant_losses(cases.y, weight, cases.cost), kind="stable")
    predictor = Predictor(question, design, fit, tuple(order.tolist()), None)
    if question.demand is None:
        return predictor
    if question.demand.kind == "threshold":
        return replace(predictor, threshold=question.demand.value)
    seen, predictions = predictor.on_training(cases)
    sensitive = question.demand.kind == "sensitivity"
    rows = (seen.y == question.positive) == sensitive
    weight = reweighted(seen.y, seen.weight, None)[rows]
    score = predictions.values[question.positive][rows]
    return replace(
        predictor,
        threshold=rule.threshold_for(
            score, weight, question.demand.value, above=sensitive
        ),
    )
