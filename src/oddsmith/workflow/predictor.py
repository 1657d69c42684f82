"""A fit joined to its prior and its loss: from cases to probabilities and decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute import threads
from ..compute.jit import NO_FLOATS, NO_INDEX, Floats, Ints
from ..compute.pieces import Pieces, Resident
from ..decisions import rule
from ..decisions.prior import reweighted
from ..errors import InputError
from ..methods.base import probabilities
from ..methods.indicator import IndicatorFit
from ..methods.leave_one_out import has_closed_form, leave_one_out
from ..methods.neighbours import NeighboursFit
from ..tables.design import Design
from ..tables.expressions import learn_from, learns
from ..tables.formula import Term
from .aliases import Aliases
from .batched import outcomes, outcomes_at, pieces_of, preference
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
        action, expected = self.action, self.expected_loss
        return Predictions(
            self.values[..., rows],
            action[rows] if action.size else action,
            expected[rows] if expected.size else expected,
            self.probable,
        )

    def losses(self, question: Question, cases: Cases) -> Floats:
        """What each prediction cost, given the truth."""
        if question.classes:
            return rule.incurred(cases.y, self.action, cases.cost)
        return question.losses(self.values - cases.y)


Judged = tuple[Cases, Predictions]  # the cases need no columns


@dataclass(frozen=True, slots=True, eq=False)
class Predictor:
    question: Question
    design: Design
    fit: Fit
    # The actions from the best constant decision to the worst, which settles ties.
    preference: tuple[int, ...]
    threshold: float | None  # on the positive class, where the user demanded one
    aliases: Aliases | None = None

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.question.classes) and not isinstance(self.fit, IndicatorFit)

    def predict(self, cases: Cases) -> Predictions:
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

    def on_training(self, cases: Cases) -> Pieces[Judged]:
        """For the training rows. Neighbours leave each out, and may take a sample."""
        if not isinstance(self.fit, NeighboursFit):
            return pieces_of(cases).map(lambda own: (outcomes(own), self.predict(own)))
        rows = self.fit.tuning_rows()
        cases = outcomes_at(cases, rows)
        return Resident(
            [(cases, self._from_left_out(self._votes_without(rows), cases))]
        )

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


def relearned(
    design: Design, terms: Sequence[Term], cases: Cases, *, weighted: bool = False
) -> Design:
    """With scales and knots taken from these cases. The levels stay as they are."""
    nodes = dict.fromkeys(node for term in terms for node in term)
    if not any(map(learns, nodes)):
        return design
    pieces = pieces_of(cases).map(
        lambda own: (own.columns, own.count, own.weight if weighted else NO_FLOATS)
    )
    factors = (
        replace(factor, node=learn_from(node, pieces))
        for factor, node in zip(design.factors, nodes, strict=True)
    )
    return replace(design, factors=tuple(factors))


def train(
    method: Method,
    question: Question,
    design: Design,
    cases: Cases,
    options: Mapping[str, Any],
    terms: Sequence[Term] = (),
) -> Predictor:
    """Everything that is learned from data is learned here, from these cases alone.

    From the `terms`, scales and knots are learned again if the weights repeat rows.
    """
    method.check_applies(question, design)
    design = method.recode(design)
    question = replace(question, quantile=options.get("quantile", question.quantile))
    if question.weights and options.get("frequency", method.name != "least-squares"):
        _check_total_weight(
            question.weights.source, cases, sum(design.widths) + len(question.classes)
        )
        design = relearned(design, terms, cases, weighted=True)
    fit = method.fit(Job(question, design, cases), **options)
    if not question.classes:
        return Predictor(question, design, fit, (), None)
    order = tuple(preference(question, cases).tolist())
    predictor = Predictor(question, design, fit, order, None)
    if question.demand is None:
        return predictor
    if question.demand.kind == "threshold":
        return replace(predictor, threshold=question.demand.value)
    sensitive, positive = question.demand.kind == "sensitivity", question.positive

    def scores(piece: Judged) -> tuple[Floats, Floats]:
        seen, made = piece
        rows = (seen.y == positive) == sensitive
        return made.values[positive][rows], reweighted(seen.y, seen.weight, None)[rows]

    pieces = predictor.on_training(cases).map(scores)
    threshold = rule.threshold_for(pieces, question.demand.value, above=sensitive)
    return replace(predictor, threshold=threshold)
