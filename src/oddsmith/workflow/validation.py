"""Cross-validation: every entrant predicts every test row, from the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..decisions import rule
from ..errors import InputError, listed
from ..methods.neighbours import MOST_TUNING_ROWS, NeighboursFit
from ..present.progress import tracked
from ..tables.design import Design
from .cases import Cases
from .catalogue import Method
from .folds import Split
from .predictor import Predictions, train
from .question import Question
from .training import Training


class Entrant(NamedTuple):
    label: str
    method: Method
    options: Mapping[str, Any]


@dataclass(slots=True, eq=False)
class Showing:
    """An entrant's predictions for the test rows, split after split."""

    parts: list[Predictions] = field(default_factory=list)
    failure: str | None = None
    ks: list[int] = field(default_factory=list)  # the k of each split, for neighbours
    sampled: bool = False  # whether k was chosen on a sample of the rows
    separated: int = 0  # the splits in which logistic regression met separation

    def joined(self) -> Predictions:
        fields = zip(
            *((p.values, p.action, p.expected_loss) for p in self.parts), strict=True
        )
        return Predictions(*(np.concatenate(parts, axis=-1) for parts in fields))


def validate(
    training: Training,
    entrants: Sequence[Entrant],
    splits: Sequence[Split],
    held_out: Cases | None = None,
) -> tuple[list[Showing], Showing]:
    """Each entrant's showing, and the best constant's.

    The test rows are those of `held_out`, if it is given. An entrant that fails
    in any split drops out with the reason, and the rest go on.
    """
    question = training.question
    showings, constant = [Showing() for _ in entrants], Showing()
    for split in tracked(splits, "Cross-validating"):
        seen, unseen = (
            training.cases.take(split.train),
            held_out or training.cases.take(split.test),
        )
        _check_classes(question, seen.y)
        design = training.design.relearned(training.terms, seen.columns, seen.count)
        constant.parts.append(_constant(question, seen, unseen))
        for entrant, showing in zip(entrants, showings, strict=True):
            if showing.failure is None:
                try:
                    _enter(entrant, showing, question, design, seen, unseen)
                except InputError as error:
                    showing.failure = str(error)
    return showings, constant


def _enter(
    entrant: Entrant,
    showing: Showing,
    question: Question,
    design: Design,
    seen: Cases,
    unseen: Cases,
) -> None:
    predictor = train(entrant.method, question, design, seen, entrant.options)
    predictions = predictor.predict(unseen)
    if not np.isfinite(predictions.values).all():
        raise InputError("Some test rows have values too large to score.")
    showing.parts.append(predictions)
    if isinstance(predictor.fit, NeighboursFit):
        showing.ks.append(predictor.fit.k)
        showing.sampled |= seen.count > MOST_TUNING_ROWS
    showing.separated += bool(getattr(predictor.fit, "separation", ""))


def _constant(question: Question, seen: Cases, unseen: Cases) -> Predictions:
    """The one action, or number, that did best on the training rows."""
    weight = seen.sampling(question).weight
    if question.classes:
        action = int(rule.constant_losses(seen.y, weight, seen.cost).argmin())
        shares = np.bincount(seen.y, weight) / weight.sum()
        return Predictions(
            np.repeat(shares[:, None], unseen.count, axis=1),
            np.full(unseen.count, action),
        )
    y: Floats = seen.y - seen.offset if seen.offset.size else seen.y
    if question.absolute:
        centre = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
    else:
        centre = np.average(y, weights=weight)
    return Predictions(
        centre + (unseen.offset if unseen.offset.size else np.zeros(unseen.count))
    )


def _check_classes(question: Question, y: Ints) -> None:
    if (
        question.classes
        and not (counts := np.bincount(y, minlength=len(question.classes))).all()
    ):
        absent = listed(question.class_names[k] for k in np.flatnonzero(counts == 0))
        raise InputError(
            f"Cannot cross-validate: class {absent} is so rare that one fold has no "
            "row "
            "of it to learn from. Drop that class, or merge it with another."
        )
