"""Cutting rows into folds."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..errors import InputError, counted
from ..methods import options
from ..tables.columns import Labels
from .training import Training

LEAVE_ONE_OUT = "loo"


class Split(NamedTuple):
    test: Ints
    train: Ints | None = None  # None for all the other rows

    def training_rows(self, count: int) -> Ints:
        return (
            np.delete(np.arange(count), self.test) if self.train is None else self.train
        )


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

    def rounds(self, training: Training) -> list[list[Split]]:
        """The splits of each repeat."""
        cases, folds, rng = (
            training.cases,
            int(self.folds),
            np.random.default_rng(self.seed),
        )
        if self.time:
            if isinstance(times := cases.columns[self.time], Labels):
                raise InputError(
                    f'"{self.time}" holds text, such as "{times.levels[0]}", and '
                    "cannot be put in time order. Use dates or numbers."
                )
            return [_forward(times, folds)]
        classes, groups = (
            cases.y if training.question.classes else None,
            self.groups(training),
        )
        return [
            _shuffled(cases.count, classes, folds, rng)
            if groups is None
            else _grouped(groups, classes, folds, rng)
            for _ in range(self.repeats)
        ]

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
) -> list[Split]:
    """Deal the rows round, class by class, so that each fold has each class's share."""
    _check(count, folds, "row")
    order = rng.permutation(count)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    fold = np.empty(count, np.int64)
    fold[order] = np.arange(count) % folds
    return _splits(fold, folds)


def _grouped(
    groups: Ints, classes: Ints | None, folds: int, rng: np.random.Generator
) -> list[Split]:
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
    return _splits(fold[groups], folds)


def _forward(time: Floats | Ints, folds: int) -> list[Split]:
    """Test each period on a model of all earlier rows. Equal times stay together.

    The earlier half of the times is only ever trained on, so that no fold's model
    is much smaller than the final one.
    """
    times, period = np.unique(time, return_inverse=True)
    _check(len(times) - 1, folds, "later time")
    first = min(len(times) // 2, len(times) - folds)
    edges = first + (len(times) - first) * np.arange(folds + 1) // folds
    return [
        Split(
            np.flatnonzero((period >= start) & (period < stop)),
            np.flatnonzero(period < start),
        )
        for start, stop in itertools.pairwise(edges)
    ]


def _splits(fold: Ints, folds: int) -> list[Split]:
    return [Split(np.flatnonzero(fold == f)) for f in range(folds)]


def _check(count: int, folds: int, unit: str) -> None:
    if count < folds:
        raise InputError(
            f"Cannot cut {counted(count, unit)} into {folds} folds. Use fewer folds."
        )
