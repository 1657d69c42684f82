"""Cross-validation: every entrant predicts every test row, from the same folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Bools, Floats, Ints
from ..compute.ordered import Ordered
from ..compute.pieces import Pieces, Resident, each, summed
from ..decisions.prior import reweighted
from ..errors import InputError, listed
from ..methods.neighbours import MOST_TUNING_ROWS, NeighboursFit
from ..present.progress import tracked
from ..tables.expressions import learns
from .batched import (
    in_memory,
    pieces_of,
    preference,
    rows_of,
    subset,
    totals_by_piece,
    totals_of,
)
from .cases import Cases
from .catalogue import Fit, Method
from .folds import Round, Split
from .predictor import Predictions, relearned, train
from .question import Question
from .reuse import Reuse
from .training import Training

MOST_REFITS = 2_000  # for leave-one-out, where a method has no closed form
_MOST_PARTS = 10  # that are kept apart, since each may be an open file


class Entrant(NamedTuple):
    label: str
    method: Method
    options: Mapping[str, Any]


@dataclass(slots=True, eq=False)
class Showing:
    """An entrant's predictions for each piece's test rows, split after split."""

    parts: list[Pieces[Predictions]] = field(default_factory=list)
    failure: str | None = None
    tried: list[Floats] = field(default_factory=list)  # for neighbours, by split
    ks: list[int] = field(default_factory=list)
    sampled: bool = False  # whether k was chosen on a sample of the rows
    separated: int = 0  # the splits in which logistic regression met separation

    def add(self, predictions: Pieces[Predictions], fit: Fit | None = None) -> None:
        predictions = predictions.kept()
        if not all(each(predictions, lambda own: np.isfinite(own.values).all())):
            raise InputError(
                "Some test row cannot be scored: it is extreme, or the fit is "
                "singular without it."
            )
        self.parts.append(predictions)
        if len(self.parts) > _MOST_PARTS:
            self.joined()
        if isinstance(fit, NeighboursFit):
            self.ks.append(fit.k)
            self.tried.append(fit.tried)
            self.sampled |= fit.size > MOST_TUNING_ROWS
        self.separated += bool(getattr(fit, "separation", ""))

    def joined(self) -> Pieces[Predictions]:
        first, *rest = self.parts
        if rest:
            self.parts = [first.beside(*rest).map(Predictions.joined).kept()]
        return self.parts[0]


def validate(
    training: Training,
    entrants: Sequence[Entrant],
    rounds: Sequence[Round],
    held_out: Pieces[Cases] | None = None,
    known: Pieces[Bools] | None = None,
) -> tuple[list[Showing], Showing]:
    """Each entrant's showing, and the best constant's, over rounds of splits.

    The test rows are those of `held_out`, if it is given, and only the `known` ones.
    An entrant that fails in any split drops out with the reason, and the rest go on.
    """
    question, cases = training.question, training.cases
    showings, constant = [Showing() for _ in entrants], Showing()
    # Among balanced classes, the commonest in a training set is the rarest in its
    # fold. The constant of all rows avoids that, and can only be flattered.
    own_rows = rounds[0].map(lambda own: [s.train is not None for s in own]).first()
    overall = None if any(own_rows) else _constant(question, cases)
    steps = [(splits, fold) for splits in rounds for fold in range(len(own_rows))]
    for splits, fold in tracked(steps, "Cross-validating"):
        if fold == 0:
            reuses = [Reuse(training, entrant.method, splits) for entrant in entrants]
        seen, unseen = _sides(cases, splits, fold, held_out, known)
        _check_classes(question, totals_of(seen)[0])
        design = relearned(training.design, training.terms, seen)
        constant.add(unseen.map(overall or _constant(question, seen)))
        for entrant, showing, reuse in zip(entrants, showings, reuses, strict=True):
            if showing.failure is None:
                given = {**entrant.options, **reuse.options(fold)}
                try:
                    predictor = train(
                        entrant.method, question, design, seen, given, training.terms
                    )
                    showing.add(unseen.map(predictor.predict), predictor.fit)
                    reuse.remember(predictor.fit)
                except InputError as error:
                    showing.failure = str(error)
    return showings, constant


def _sides(
    cases: Cases,
    splits: Round,
    fold: int,
    held_out: Pieces[Cases] | None,
    known: Pieces[Bools] | None,
) -> tuple[Cases, Pieces[Cases]]:
    """The rows to train on, and those to test."""
    if held_out is not None:
        return cases, held_out
    split = splits.map(lambda own: own[fold])
    sizes = Resident(totals_by_piece(cases)[:, 0].sum(axis=1).astype(int).tolist())
    seen = subset(cases, split.beside(sizes).map(lambda p: p[0].training_rows(p[1])))
    test = split.map(lambda own: own.test)
    if known is not None:
        test = test.beside(known).map(lambda p: p[0][p[1][p[0]]])
    return seen, rows_of(cases, test)


def validate_by_row(
    training: Training, entrants: Sequence[Entrant], rows: Ints
) -> tuple[list[Showing], Showing]:
    """As `validate`, leaving out one row at a time, in closed form if that is honest.

    It is not for neighbours that standardise or choose k, which must be done anew.
    The rows are in memory.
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
            showing.add(Resident([found.take(rows)]), predictor.fit)
        except InputError as error:
            showing.failure = str(error)
        showing.ks.clear()
    return showings, Showing([Resident([_constant(question, cases)(cases.take(rows))])])


def left_out(training: Training, entrant: Entrant) -> Predictions:
    """Leave-one-out by fitting again for every row."""
    if training.cases.count > MOST_REFITS:
        raise InputError(
            f"Leave-one-out would fit it again for each of {training.cases.count:,} "
            f"rows, and the limit is {MOST_REFITS:,}. Use folds."
        )
    splits = [Split(np.array([row])) for row in range(training.cases.count)]
    training = replace(training, cases=in_memory(training.cases))
    (showing,), _ = validate(training, [entrant], [Resident([splits])])
    if showing.failure:
        raise InputError(showing.failure)
    return showing.joined().first()


def _constant(question: Question, seen: Cases) -> Callable[[Cases], Predictions]:
    """What predicts the one action, or number, that did best on the training rows."""
    totals = totals_of(seen)[1]
    if question.classes:
        action = int(preference(question, seen)[0])
        if question.demand and question.demand.kind != "threshold":
            # Only one constant reaches a required rate.
            action = int((question.demand.kind == "sensitivity") == question.positive)
        shares = totals / totals.sum() if question.prior is None else question.prior
        return lambda unseen: Predictions(
            np.repeat(shares[:, None], unseen.count, axis=1),
            np.full(unseen.count, action),
        )
    values = pieces_of(seen).map(
        lambda own: (own.y - _offset(own), [reweighted(own.y, own.weight, None)])
    )
    if question.absolute or question.quantile != 0.5:
        centre = Ordered(values).quantile(question.quantile)
    else:
        centre = float(summed(values, lambda own: own[0] @ own[1][0]) / totals[0])
    return lambda unseen: Predictions(centre + _offset(unseen))


def _offset(cases: Cases) -> Floats:
    return cases.offset if cases.offset.size else np.zeros(cases.count)


def _check_classes(question: Question, counts: Floats) -> None:
    if question.classes and not counts.all():
        absent = listed(question.class_names[k] for k in np.flatnonzero(counts == 0))
        raise InputError(
            f"Cannot cross-validate: class {absent} is so rare that one fold has no "
            "row of it to learn from. Drop that class, or merge it with another."
        )
