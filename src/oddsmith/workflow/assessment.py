"""How a set of predictions fared against the truth, in brief. Saved with a model."""

from dataclasses import dataclass

from ..decisions.confusion import count_pairs
from ..methods.neighbours import NeighboursFit
from ..present import decisions as shown
from ..present.document import Block, Heading, say
from ..present.numbers import number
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
        seen, predictions = predictor.on_training(cases)
        basis = "on the training rows"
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
