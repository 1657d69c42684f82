"""Cross-validation: every entrant predicts every test row, from the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Bools, Floats, Ints
from ..decisions import rule
from ..errors import InputError, listed
from ..methods.neighbours import MOST_TUNING_ROWS, NeighboursFit
from ..present.progress import tracked
from ..tables.expressions import learns
from .cases import Cases
from .catalogue import Method
from .folds import Split
from .predictor import Predictions, Predictor, train
from .question import Question
from .reuse import Reuse
from .training import Training

MOST_REFITS = 2_000  # for leave-one-out, where a method has no closed form


class Entrant(NamedTuple):
    label: str
    method: Method
    options: Mapping[str, Any]


@dataclass(slots=True, eq=False)
class Showing:
    """An entrant's predictions for the test rows, split after split."""

    parts: list[Predictions] = field(default_factory=list)
    failure: str | None = None
    tried: list[Floats] = field(default_factory=list)  # for neighbours, by split
    ks: list[int] = field(default_factory=list)
    sampled: bool = False  # whether k was chosen on a sample of the rows
    separated: int = 0  # the splits in which logistic regression met separation

    def add(self, predictor: Predictor, predictions: Predictions) -> None:
        if not np.isfinite(predictions.values).all():
            raise InputError(
                "Some test row cannot be scored: it is extreme, or the fit is "
                "singular without it."
            )
        self.parts.append(predictions)
        fit = predictor.fit
        if isinstance(fit, NeighboursFit):
            self.ks.append(fit.k)
            self.tried.append(fit.tried)
            self.sampled |= len(fit.y) > MOST_TUNING_ROWS
        self.separated += bool(getattr(fit, "separation", ""))

    def joined(self, splits: int | None = None) -> Predictions:
        """The predictions of all splits, or of the first so many."""
        return Predictions.joined(self.parts[:splits])


def validate(
    training: Training,
    entrants: Sequence[Entrant],
    rounds: Sequence[Sequence[Split]],
    held_out: Cases | None = None,
    known: Bools | None = None,
) -> tuple[list[Showing], Showing]:
    """Each entrant's showing, and the best constant's, over rounds of splits.

    The test rows are those of `held_out`, if it is given, and only the `known` ones.
    An entrant that fails in any split drops out with the reason, and the rest go on.
    """
    question, cases = training.question, training.cases
    showings, constant = [Showing() for _ in entrants], Showing()
    steps = [(splits, fold) for splits in rounds for fold in range(len(splits))]
    for splits, fold in tracked(steps, "Cross-validating"):
        if fold == 0:
            reuses = [Reuse(training, entrant.method, splits) for entrant in entrants]
        seen = cases.take(splits[fold].training_rows(cases.count))
        test = splits[fold].test
        unseen = held_out or cases.take(test if known is None else test[known[test]])
        _check_classes(question, seen.y)
        design = training.design.relearned(training.terms, seen.columns, seen.count)
        # Among balanced classes, the commonest in a training set is the rarest in its
        # fold. The constant of all rows avoids that, and can only be flattered.
        basis = cases if splits[fold].train is None else seen
        constant.parts.append(_constant(question, basis, unseen))
        for entrant, showing, reuse in zip(entrants, showings, reuses, strict=True):
            if showing.failure is None:
                try:
                    predictor = train(
                        entrant.method,
                        question,
                        design,
                        seen,
                        {**entrant.options, **reuse.options(fold)},
                    )
                    showing.add(predictor, predictor.predict(unseen))
                    reuse.remember(predictor.fit)
                except InputError as error:
                    showing.failure = str(error)
    return showings, constant


def validate_by_row(
    training: Training, entrants: Sequence[Entrant], rows: Ints
) -> tuple[list[Showing], Showing]:
    """As `validate`, leaving out one row at a time, in closed form if that is honest.

    It is not for neighbours that standardise or choose k, which must be done anew.
    """
    question, cases = training.question, training.cases
    showings = [Showing() for _ in entrants]
    for entrant, showing in zip(entrants, showings, strict=True):
        given = entrant.options
        tuned = entrant.method.name == "knn" and (
            "k" not in given or given.get("standardize", True)
        )
        try:
            predictor = train(entrant.method, question, training.design, cases, given)
            fixed = not (
                tuned
                or question.demand
                or any(learns(f) for term in training.terms for f in term)
            )
            found = (fixed and predictor.left_out(cases)) or left_out(training, entrant)
            showing.add(predictor, found.take(rows))
        except InputError as error:
            showing.failure = str(error)
        showing.ks.clear()
    return showings, Showing([_constant(question, cases, cases.take(rows))])


def left_out(training: Training, entrant: Entrant) -> Predictions:
    """Leave-one-out by fitting again for every row."""
    if training.cases.count > MOST_REFITS:
        raise InputError(
            f"Leave-one-out would fit it again for each of {training.cases.count:,} "
            f"rows, and the limit is {MOST_REFITS:,}. Use folds."
        )
    splits = [Split(np.array([row])) for row in range(training.cases.count)]
    (showing,), _ = validate(training, [entrant], [splits])
    if showing.failure:
        raise InputError(showing.failure)
    return showing.joined()


def _constant(question: Question, seen: Cases, unseen: Cases) -> Predictions:
    """The one action, or number, that did best on the training rows."""
    weight = seen.sampling(question).weight
    if question.classes:
        action = int(rule.preference(seen.y, weight, seen.cost)[0])
        if question.demand and question.demand.kind != "threshold":
            # Only one constant reaches a required rate.
            action = int((question.demand.kind == "sensitivity") == question.positive)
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
            "row of it to learn from. Drop that class, or merge it with another."
        )
