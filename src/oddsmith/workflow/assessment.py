"""How a set of predictions fared against the truth, in brief. Saved with a model."""

from dataclasses import dataclass

import numpy as np

from ..compute.jit import Floats
from ..compute.pieces import Pieces, summed
from ..decisions.confusion import count_pairs
from ..decisions.prior import reweighted
from ..methods.neighbours import MOST_TUNING_ROWS, NeighboursFit
from ..present import decisions as shown
from ..present.document import Block, Heading, say
from ..present.numbers import number
from .cases import Cases
from .confusion import Confusion
from .predictor import Judged, Predictor
from .question import Question


@dataclass(frozen=True, slots=True, eq=False)
class Assessment:
    basis: str  # which rows, such as "cross-validated"
    loss: float
    confusion: Confusion

    @classmethod
    def of(cls, question: Question, judged: Pieces[Judged], basis: str) -> "Assessment":
        """In one pass."""
        classes, actions = question.classes, question.actions
        sides = range(len(classes)), range(len(actions))

        def of_piece(piece: Judged) -> Floats:
            cases, made = piece
            losses = made.losses(question, cases) * reweighted(
                cases.y, cases.weight, None
            )
            counts = count_pairs(cases.y, made.action, *sides, cases.weight)
            return np.column_stack([counts, np.bincount(cases.y, losses, len(classes))])

        sums = summed(judged, of_piece)
        counts, losses = sums[:, :-1].copy(), sums[:, -1]
        loss = (
            losses.sum() / counts.sum()
            if question.prior is None
            else question.prior @ (losses / counts.sum(axis=1))
        )
        positive = None if question.positive is None else classes[question.positive]
        confusion = Confusion(classes, actions, counts, positive, question.prior)
        return cls(basis, float(loss), confusion)

    @classmethod
    def on_training(cls, predictor: Predictor, cases: Cases) -> "Assessment":
        basis = "on the training rows"
        if isinstance(predictor.fit, NeighboursFit):
            some = cases.count > MOST_TUNING_ROWS
            basis = (
                "leaving out each row" + f" of a sample of {MOST_TUNING_ROWS:,}" * some
            )
        return cls.of(predictor.question, predictor.on_training(cases), basis)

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
