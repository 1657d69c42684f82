"""How a set of predictions fared against the truth, in brief. Saved with a model."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.jit import Floats
from ..decisions.confusion import count_pairs
from ..decisions.prior import reweighted
from ..methods.neighbours import NeighboursFit
from ..present import decisions as shown
from ..present.document import Block, Heading, say
from ..present.numbers import number
from .batched import Batches
from .cases import Cases
from .confusion import Confusion
from .predictor import Predictions, Predictor
from .question import Question


@dataclass(frozen=True, slots=True, eq=False)
class Assessment:
    basis: str  # which rows, such as "cross-validated"
    loss: float
    confusion: Confusion

    @classmethod
    def of(
        cls, question: Question, cases: Cases, predictions: Predictions, basis: str
    ) -> "Assessment":
        loss = cases.sampling(question).mean(predictions.losses(question, cases))
        return cls(basis, loss, confusion_of(question, cases, predictions))

    @classmethod
    def on_training(cls, predictor: Predictor, cases: Cases) -> "Assessment":
        basis = "on the training rows"
        if isinstance(cases, Batches) and not isinstance(predictor.fit, NeighboursFit):
            return cls(basis, *_by_pieces(predictor, cases))
        seen, predictions = predictor.on_training(cases)
        if isinstance(predictor.fit, NeighboursFit):
            sample = (
                f" of a sample of {seen.count:,}" if seen.count < cases.count else ""
            )
            basis = f"leaving out each row{sample}"
        return cls.of(predictor.question, seen, predictions, basis)

    def blocks(self, question: Question) -> list[Block]:
        rates = self.confusion.estimates()
        return [
            Heading(f"Confusion matrix, {self.basis}"),
            self.confusion.grid(),
            say(
                shown.headline_rates(rates, question.positive_name) if rates else "",
                f"Mean loss {number(self.loss)} a row."
                if question.loss and question.loss.given
                else "",
                "Rates and loss are weighted by the prior; the counts are not."
                if question.prior is not None
                else "",
            ),
        ]


def _by_pieces(predictor: Predictor, batches: Batches) -> tuple[float, Confusion]:
    question, classes = predictor.question, len(predictor.question.classes)

    def of_piece(cases: Cases) -> tuple[Floats, Confusion]:
        predictions = predictor.predict(cases)
        losses = predictions.losses(question, cases) * reweighted(
            cases.y, cases.weight, None
        )
        totals = np.bincount(cases.y, losses, classes).astype(float)
        return totals, confusion_of(question, cases, predictions)

    losses, confusions = zip(*batches.each(of_piece), strict=True)
    confusion = replace(confusions[0], counts=sum(c.counts for c in confusions))
    totals = confusion.counts.sum(axis=1)
    shares = totals / totals.sum() if question.prior is None else question.prior
    return float(shares @ (sum(losses) / totals)), confusion


def confusion_of(
    question: Question, cases: Cases, predictions: Predictions, pandas: bool = False
) -> Confusion:
    classes, actions = question.classes, question.actions
    counts = count_pairs(
        cases.y,
        predictions.action,
        range(len(classes)),
        range(len(actions)),
        cases.weight,
    )
    positive = None if question.positive is None else classes[question.positive]
    return Confusion(classes, actions, counts, positive, question.prior, pandas)
