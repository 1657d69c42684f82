"""Rows whose truth is known, in pieces, and how to average over them."""

import copy
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from ..compute.jit import Floats
from ..compute.pieces import Pieces, Resident, class_totals, each
from ..decisions.intervals import Mean, Sampling, means
from ..decisions.prior import reweighted
from ..errors import InputError
from .cases import Cases
from .question import Question

T = TypeVar("T")
S = TypeVar("S")


class Tested(Generic[T]):
    """Each piece holds cases, which need no columns, and what a model made of them."""

    def __init__(
        self, question: Question, pieces: Pieces[tuple[Cases, T]], *, repeats: bool
    ) -> None:
        """`repeats`: the weights are repeated rows."""
        classes = len(question.classes)
        found = each(pieces, lambda p: class_totals(p[0].y, p[0].weight, classes))
        self.question, self._repeats = question, repeats
        self.rows, self.weight = np.sum(found, axis=0)  # of each class
        self.count = int(self.rows.sum())
        filled = [at for at, own in enumerate(found) if own.any()]
        self._pieces: Pieces[tuple[Cases, T]] | None = pieces.only(filled)

    @property
    def pieces(self) -> Pieces[tuple[Cases, T]]:
        if self._pieces is None:
            raise InputError(
                "That needs each row's prediction, which a pickle does not hold for a "
                "table in pieces. Evaluate again."
            )
        return self._pieces

    def portable(self) -> "Tested[T]":
        """Itself if the rows are in memory, and otherwise only what was counted."""
        if isinstance(self._pieces, Resident | None):
            return self
        counted = copy.copy(self)
        counted._pieces = None
        return counted

    def map(self, change: Callable[[Cases, T, Sampling], S]) -> Pieces[S]:
        """`change` is also told how its piece's rows count among all the rows."""
        prior, totals, repeats = self.question.prior, self.weight, self._repeats

        def of_piece(piece: tuple[Cases, T]) -> S:
            cases, made = piece
            sampling = Sampling(
                reweighted(cases.y, cases.weight, prior, totals),
                cases.weight if cases.weight.size and repeats else None,
                None if prior is None else cases.y,
                cases.groups,
            )
            return change(cases, made, sampling)

        return self.pieces.map(of_piece)

    def means(self, values: Callable[[Cases, T], Sequence[Floats]]) -> list[Mean]:
        """Of each of the arrays that `values` gives, which have a number for a row."""
        return means(self.map(lambda cases, made, how: (how, values(cases, made))))
