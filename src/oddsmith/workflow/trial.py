"""Running the entrants through the splits that a plan asks for."""

from typing import NamedTuple

import numpy as np

from ..compute.jit import Ints
from ..tables.table import ReadOptions
from .batched import Batches, require_rows
from .cases import Cases
from .fairness import scorable
from .folds import LEAVE_ONE_OUT, Plan, Split
from .intake import take_in
from .training import Training
from .validation import Entrant, Showing, validate, validate_by_row


class Trial(NamedTuple):
    """What came of validation. With repeats, `rows` names each row several times."""

    showings: list[Showing]
    constant: Showing
    rows: Ints
    tested: Cases
    overlap: float  # Nadeau and Bengio's 1/J + n_test/n_train, over 1/J
    notes: list[str]


def try_out(
    training: Training, entrants: list[Entrant], plan: Plan, read: ReadOptions | None
) -> Trial:
    cases = training.cases
    if isinstance(cases, Batches):  # every entrant's predictions for every row are held
        each = 6 + 2 * len(training.question.classes)
        require_rows(cases.count, 8 + plan.repeats * (1 + len(entrants)) * each)
    if plan.test is not None:
        intake = take_in(
            plan.test, training.question, training.design, labelled=True, options=read
        )
        notes, rows = intake.require_rows(), np.arange(intake.cases.count)
        split = Split(rows, np.arange(cases.count))
        return Trial(
            *validate(training, entrants, [[split]], intake.cases),
            rows,
            intake.cases,
            1,
            notes,
        )
    if plan.folds == LEAVE_ONE_OUT:
        known, notes = scorable(training, None)
        rows = np.flatnonzero(known)
        return Trial(
            *validate_by_row(training, entrants, rows), rows, cases.take(rows), 2, notes
        )
    rounds = plan.rounds(training)
    known, notes = scorable(training, [split for splits in rounds for split in splits])
    rows = np.concatenate([s.test[known[s.test]] for splits in rounds for s in splits])
    overlap = 1 + len(rows) / len(rounds) / len(
        rounds[0][-1].training_rows(cases.count)
    )
    showings, constant = validate(training, entrants, rounds, known=known)
    return Trial(showings, constant, rows, cases.outcomes().take(rows), overlap, notes)
