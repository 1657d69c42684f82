"""Running the entrants through the splits that a plan asks for."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import NO_INDEX, Ints
from ..compute.pieces import Pieces, Resident, summed
from ..errors import InputError
from ..tables.table import ReadOptions
from .applying import Reading, labelled
from .batched import in_memory, outcomes, pieces_of
from .cases import Cases
from .estimable import train_for_use
from .fairness import scorable
from .folds import LEAVE_ONE_OUT, Plan, Split
from .training import Training
from .validation import Entrant, Showing, validate, validate_by_row

_LINEAR = ("least-squares", "quantile", "logistic", "indicator", "lda")


class Trial(NamedTuple):
    """What came of validation. With repeats, a piece names each row several times."""

    showings: list[Showing]
    constant: Showing
    tested: Pieces[tuple[Cases, Ints]]  # without columns, and their rows in the piece
    overlap: float  # Nadeau and Bengio's 1/J + n_test/n_train, over 1/J
    notes: list[str]


def try_out(
    training: Training, entrants: list[Entrant], plan: Plan, read: ReadOptions | None
) -> Trial:
    if plan.test is not None:
        reading = _reading(training, entrants, read)
        held_out = labelled(reading, plan.test, Cases.uncached)
        split = Resident([[Split(NO_INDEX, NO_INDEX)]])  # `held_out` settles both sides
        found = validate(training, entrants, [split], held_out.pieces)
        tested = held_out.pieces.map(lambda own: (outcomes(own), np.arange(own.count)))
        return Trial(*found, tested, 1, held_out.notes)
    if plan.folds == LEAVE_ONE_OUT:
        training = replace(training, cases=in_memory(training.cases))
        known, notes = scorable(training, None)
        rows = np.flatnonzero(known.first())
        tested = Resident([(outcomes(training.cases).take(rows), rows)])
        return Trial(*validate_by_row(training, entrants, rows), tested, 2, notes)
    rounds = plan.rounds(training)
    known, notes = scorable(training, rounds)
    pieces = pieces_of(training.cases).beside(known, *rounds)

    def in_turn(piece: tuple[Any, ...]) -> tuple[Cases, Ints, int]:
        cases, known, *rounds = piece
        rows = np.concatenate([s.test[known[s.test]] for own in rounds for s in own])
        trained = len(rounds[0][-1].training_rows(cases.count))
        return outcomes(cases).take(rows), rows, trained

    turns = pieces.map(in_turn).kept()
    tests, trained = summed(turns, lambda own: np.array([len(own[1]), own[2]]))
    found = validate(training, entrants, rounds, known=known)
    overlap = 1 + tests / len(rounds) / trained
    return Trial(*found, turns.map(lambda own: own[:2]), overlap, notes)


def _reading(
    training: Training, entrants: list[Entrant], read: ReadOptions | None
) -> Reading:
    """For a test table, leaving out the rows that a linear model would refuse."""
    reading = Reading(training.question, training.design, read, labelled=True)
    for _, method, options in entrants:
        if method.name in _LINEAR:
            with contextlib.suppress(InputError):  # validation will tell of it
                made = train_for_use(method, training, options)
                return replace(reading, design=made.design, aliases=made.aliases)
    return reading
