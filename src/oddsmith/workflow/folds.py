"""Cutting rows into folds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..compute.pieces import Pieces, Resident
from ..compute.twins import row_hashes
from ..errors import InputError, counted
from ..methods import options
from ..tables.columns import Labels
from .batched import pieces_of, spread, totals_by_piece
from .cases import Cases
from .training import Training

LEAVE_ONE_OUT = "loo"
MOST_SHUFFLED = 1_000_000  # rows; more are dealt without holding anything for each


class Split(NamedTuple):
    test: Ints
    train: Ints | None = None  # None for all the other rows

    def training_rows(self, count: int) -> Ints:
        return (
            np.delete(np.arange(count), self.test) if self.train is None else self.train
        )


Round = Pieces[list[Split]]  # each piece's share of every split, by its own row numbers


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """How `compare` was asked to split the rows."""

    folds: int | str
    repeats: int
    group: str | None
    time: str | None
    test: Any
    seed: int

    def __post_init__(self) -> None:
        if self.folds != LEAVE_ONE_OUT:
            options.whole("folds", self.folds, 2)
        for name in (self.group, self.time):
            if not isinstance(name, str | None):
                raise InputError(
                    "Give group and time as the name of one column, as in "
                    'group="patient".'
                )
        options.whole("repeats", self.repeats)
        options.whole("seed", self.seed, 0)
        fixed = (
            (self.time is not None)
            + (self.test is not None)
            + (self.folds == LEAVE_ONE_OUT)
        )
        if fixed > 1 or (fixed and (self.group or self.repeats > 1)):
            raise InputError(
                "A time order, a test table or leave-one-out fixes the split. Do not "
                "combine it with another way to split."
            )

    def groups(self, training: Training) -> Ints | None:
        if not self.group:
            return None
        values = training.cases.columns[self.group]
        return (
            values if isinstance(values, Labels) else Labels.of_numbers(values)
        ).codes

    def rounds(self, training: Training) -> list[Round]:
        """The splits of each repeat."""
        cases, folds, timed = training.cases, int(self.folds), bool(self.time)
        rng = np.random.default_rng(self.seed)

        def splits(fold: Ints) -> list[Split]:
            return [
                Split(
                    np.flatnonzero(fold == f),
                    np.flatnonzero(fold < f) if timed else None,
                )
                for f in range(folds)
            ]

        if self.group or self.time or cases.count <= MOST_SHUFFLED:
            dealt = (
                pieces_of(cases)
                .beside(spread(cases, self._folds(training, rng)))
                .map(lambda piece: piece[1])
                for _ in range(self.repeats)
            )
        else:
            dealt = (_in_turns(cases, folds, rng) for _ in range(self.repeats))
        return [own.map(splits).kept() for own in dealt]

    def _folds(self, training: Training, rng: np.random.Generator) -> Ints:
        cases, folds = training.cases, int(self.folds)
        if self.time:
            if isinstance(times := cases.columns[self.time], Labels):
                raise InputError(
                    f'"{self.time}" holds text, such as "{times.levels[0]}", and '
                    "cannot be put in time order. Use dates or numbers."
                )
            return _forward(times, folds)
        classes = cases.y if training.question.classes else None
        if cases.groups is None:
            return _shuffled(cases.count, classes, folds, rng)
        return _grouped(cases.groups, classes, folds, rng)

    def describe(self, tested: int) -> str:
        if self.test is not None:
            return f"on {counted(tested, 'test row')}"
        if self.time:
            return (
                f'on the last {tested:,} rows by "{self.time}", in {self.folds} periods'
            )
        if self.folds == LEAVE_ONE_OUT:
            return "by leave-one-out"
        grouped = f', grouped by "{self.group}"' if self.group else ""
        repeated = f", {self.repeats} times over" if self.repeats > 1 else ""
        return f"by {self.folds}-fold cross-validation{grouped}{repeated}"


def _shuffled(
    count: int, classes: Ints | None, folds: int, rng: np.random.Generator
) -> Ints:
    """Deal the rows round, class by class, so that each fold has each class's share."""
    _check(count, folds, "row")
    order = rng.permutation(count)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    fold = np.empty(count, np.int64)
    fold[order] = np.arange(count) % folds
    return fold


def _in_turns(cases: Cases, folds: int, rng: np.random.Generator) -> Pieces[Ints]:
    """Deal each class's rows round in their order, each turn from a random fold.

    A row's fold then follows from how many of its class come before it, so a piece
    can work it out alone, and it does not matter where the pieces are cut.
    """
    counts = totals_by_piece(cases)[:, 0].astype(np.int64)
    key, stratified = rng.integers(1 << 52), counts.shape[1] > 1

    def deal(piece: tuple[Cases, Ints]) -> Ints:
        own, before = piece
        codes = own.y if stratified else np.zeros(own.count, np.int64)
        order = np.argsort(codes, kind="stable")
        place = np.empty(own.count, np.int64)
        place[order] = np.arange(own.count) - codes[order].searchsorted(codes[order])
        place += before[codes]
        turn = np.column_stack([np.full(own.count, float(key)), codes, place // folds])
        start = (row_hashes(turn) >> np.uint64(11)).astype(np.int64)
        return np.asarray((start + place) % folds)

    earlier = Resident(list(counts.cumsum(axis=0) - counts))
    return pieces_of(cases).beside(earlier).map(deal)


def _grouped(
    groups: Ints, classes: Ints | None, folds: int, rng: np.random.Generator
) -> Ints:
    """Keep each group whole. Like groups are dealt to different folds."""
    sizes = np.bincount(groups)
    _check(len(sizes), folds, "group")
    mix = (
        np.zeros(len(sizes))
        if classes is None
        else np.bincount(groups, classes) / sizes
    )
    order = np.lexsort((rng.random(len(sizes)), sizes, mix))
    fold = np.empty(len(sizes), np.int64)
    rounds = np.tile(np.arange(folds), (-(-len(sizes) // folds), 1))
    fold[order] = rng.permuted(rounds, axis=1).ravel()[: len(sizes)]
    return fold[groups]


def _forward(time: Floats | Ints, folds: int) -> Ints:
    """Each row's period, to be tested on all earlier rows. Equal times stay together.

    The earlier half of the times is period -1, and only ever trained on, so that no
    fold's model is much smaller than the final one.
    """
    times, period = np.unique(time, return_inverse=True)
    _check(len(times) - 1, folds, "later time")
    first = min(len(times) // 2, len(times) - folds)
    edges = first + (len(times) - first) * np.arange(folds + 1) // folds
    return np.asarray(edges.searchsorted(period, "right") - 1)


def _check(count: int, folds: int, unit: str) -> None:
    if count < folds:
        raise InputError(
            f"Cannot cut {counted(count, unit)} into {folds} folds. Use fewer folds."
        )
