"""A fit joined to its prior and its loss: from cases to probabilities and decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute import threads
from ..compute.jit import NO_FLOATS, NO_INDEX, Floats, Ints
from ..decisions import rule
from ..decisions.prior import reweighted
from ..errors import InputError
from ..methods.base import probabilities
from ..methods.indicator import IndicatorFit
from ..methods.leave_one_out import has_closed_form, leave_one_out
from ..methods.neighbours import NeighboursFit
from ..tables.design import Design
from .batched import Batches, require_rows
from .cases import Cases
from .catalogue import Fit, Job, Method
from .question import Question


@dataclass(frozen=True, slots=True, eq=False)
class Predictions:
    """For classes, `values` is (K, n). For numbers it is (n,), and alone."""

    values: Floats
    action: Ints = field(default_factory=lambda: NO_INDEX)
    expected_loss: Floats = field(default_factory=lambda: NO_FLOATS)
    probable: bool = False  # whether the values are probabilities

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        fields = zip(
            *((p.values, p.action, p.expected_loss) for p in parts), strict=True
        )
        values, action, expected = (
            np.concatenate(arrays, axis=-1) for arrays in fields
        )
        return cls(values, action, expected, parts[0].probable)

    def take(self, rows: Ints) -> "Predictions":
        if not self.action.size:
            return Predictions(self.values[rows])
        return Predictions(
            self.values[:, rows],
            self.action[rows],
            self.expected_loss[rows],
            self.probable,
        )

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
        if isinstance(cases, Batches):
            require_rows(cases.count, 4 + 2 * len(self.question.classes))
            return Predictions.joined(cases.each(self.predict))
        fit: Any = self.fit
        if self.gives_probabilities:
            return self.decide(probabilities(self.log_scores(cases)), cases.cost)
        if self.question.classes:
            return self.decide(fit.fitted(cases.matrix(self.design)), cases.cost)
        values = fit.predict(cases.matrix(self.design))
        return Predictions(values + cases.offset if cases.offset.size else values)

    def log_scores(self, cases: Cases) -> Floats:
        """Log probabilities under the user's prior, up to a constant for each row."""
        fit: Any = self.fit
        scores: Floats = fit.log_scores(cases.matrix(self.design))
        if cases.offset.size:
            scores[self.question.positive] += cases.offset
        if self.question.prior is not None:
            scores += self.prior_shift()[:, None]
        return scores

    def prior_shift(self) -> Floats:
        """What takes log scores from the fit's class shares to the user's prior."""
        fit: Any = self.fit
        prior = self.question.prior
        return np.zeros(len(fit.prior)) if prior is None else np.log(prior / fit.prior)

    def on_training(self, cases: Cases) -> tuple[Cases, Predictions]:
        """For the training rows. Neighbours leave each out, and may take a sample."""
        if not isinstance(self.fit, NeighboursFit):
            return cases, self.predict(cases)
        rows = self.fit.tuning_rows()
        cases = cases.take(rows)
        return cases, self._from_left_out(self._votes_without(rows), cases)

    def left_out(self, cases: Cases) -> Predictions | None:
        """Each training row predicted from the others, if that needs no refitting."""
        fit: Any = self.fit
        if isinstance(fit, NeighboursFit):
            return self._from_left_out(
                self._votes_without(np.arange(cases.count)), cases
            )
        if has_closed_form(fit):
            return self._from_left_out(
                leave_one_out(fit, cases.rows(self.design)), cases
            )
        return None

    def _votes_without(self, rows: Ints) -> Floats:
        assert isinstance(self.fit, NeighboursFit)
        votes = self.fit.leave_one_out(np.array([self.fit.k]), rows)[:, 0]
        with np.errstate(divide="ignore"):
            return np.log(votes.T, order="C") if self.question.classes else votes[:, 0]

    def _from_left_out(self, values: Floats, cases: Cases) -> Predictions:
        if not self.question.classes:
            return Predictions(values)
        return self.decide(
            probabilities(values + self.prior_shift()[:, None]), cases.cost
        )

    def decide(self, values: Floats, cost: Floats) -> Predictions:
        action, expected = (
            np.empty(values.shape[1], np.int64),
            np.empty(values.shape[1]),
        )

        def of_rows(span: slice) -> None:
            risk = rule.expected_losses(
                values[:, span], cost[:, :, span] if cost.shape[2] > 1 else cost
            )
            if self.threshold is None:
                action[span] = rule.cheapest(risk, np.array(self.preference))
            else:
                positive = self.question.positive or 0
                action[span] = np.where(
                    values[positive, span] > self.threshold, positive, 1 - positive
                )
            expected[span] = risk.take(
                action[span] * risk.shape[1] + np.arange(risk.shape[1])
            )

        threads.each(of_rows, threads.spans(len(action), 1 << 15))
        return Predictions(values, action, expected, self.gives_probabilities)


def _check_total_weight(name: str, cases: Cases, needed: int) -> None:
    """Weights that add up to 1 would make a large table count as a single row."""
    if (total := cases.total_weight()) <= needed + 1 < cases.count / 2:
        raise InputError(
            f'The weights "{name}" count as repeated rows, and add up to only '
            f"{total:.3g}. Multiply them so that they add up to the number of rows."
        )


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
    if question.weights and options.get("frequency", method.name != "least-squares"):
        _check_total_weight(
            question.weights.source, cases, sum(design.widths) + len(question.classes)
        )
    fit = method.fit(Job(question, design, cases), **options)
    if not question.classes:
        return Predictor(question, design, fit, (), None)
    pooled = cases.pooled(len(question.classes))
    weight = reweighted(pooled.y, pooled.weight, question.prior)
    order = rule.preference(pooled.y, weight, pooled.cost)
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
