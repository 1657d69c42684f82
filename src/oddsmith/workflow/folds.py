"""Cutting rows into folds. A split is the rows to train on and the rows to test."""

import itertools
from typing import NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..errors import InputError, counted


class Split(NamedTuple):
    train: Ints
    test: Ints


def shuffled(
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


def grouped(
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


def forward(time: Floats | Ints, folds: int) -> list[Split]:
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
            np.flatnonzero(period < start),
            np.flatnonzero((period >= start) & (period < stop)),
        )
        for start, stop in itertools.pairwise(edges)
    ]


def _splits(fold: Ints, folds: int) -> list[Split]:
    return [
        Split(np.flatnonzero(fold != f), np.flatnonzero(fold == f))
        for f in range(folds)
    ]


def _check(count: int, folds: int, unit: str) -> None:
    if count < folds:
        raise InputError(
            f"Cannot cut {counted(count, unit)} into {folds} folds. Use fewer folds."
        )
