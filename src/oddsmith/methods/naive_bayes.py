"""Naive Bayes: within a class, the predictors are taken to be independent.

A number is Gaussian, with divisor nₖ - 1. A category has its share in the class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.blocks import Block, Matrix, Source, reaches_card
from ..compute.columns import column_moments, scaled_squares
from ..compute.device import beside, to_host
from ..compute.jit import Floats, Ints
from ..compute.products import by_class
from ..errors import InputError, counted, listed
from .base import Names, by_blocks, refuse_non_finite
from .moments import rough_centre

# Stands for log 0, as the limit of ever less smoothing. A row that every class
# rules out then goes to the class that rules it out least often.
_LOG_NEVER = -1000.0


@dataclass(frozen=True, slots=True, eq=False)
class NaiveBayesFit:
    counts: Floats  # (K,)
    prior: Floats  # (K,)
    levels: Ints  # (p,): how many each column has; 0 for a number
    shift: Floats  # (numeric columns,)
    centres: Floats  # (K, numeric columns): the means, less the shift
    deviations: Floats  # (K, numeric columns); inf for a constant that is left out
    shares: Floats  # (K, all levels): P(level | class), column after column
    notes: tuple[str, ...]

    @property
    def means(self) -> Floats:
        return self.shift + self.centres

    def log_scores(self, x: Matrix) -> Floats:
        numeric, coded = np.flatnonzero(self.levels == 0), np.flatnonzero(self.levels)
        starts = np.cumsum(self.levels) - self.levels
        used = np.isfinite(self.deviations[0])
        constant = np.log(self.prior) - np.log(self.deviations[:, used]).sum(axis=1)
        never = np.broadcast_to(
            _LOG_NEVER - np.log(self.counts)[:, None], self.shares.shape
        )
        log_shares = np.log(self.shares, out=never.copy(), where=self.shares > 0)
        log_shares[:, ~self.shares.any(axis=0)] = 0  # a level never seen says nothing

        def score(block: Floats) -> Floats:
            values = block[:, numeric] if coded.size else block
            squares = scaled_squares(
                values, self.shift, self.centres, 1 / self.deviations
            )
            out: Floats = beside(constant[:, None], block) - squares / 2
            for j in coded:
                level = starts[j] + block[:, j].astype(np.int64)
                out += beside(log_shares, block)[:, level]
            return out

        return by_blocks(score, x, len(constant), portable=True)


@dataclass(frozen=True, slots=True, eq=False)
class _Summary:
    shift: Floats  # (numeric,)
    counts: Floats  # (K, 1)
    means: Floats  # (K, numeric), less the shift
    squares: Floats  # (K, numeric), about the means
    tallies: Floats  # (K, all levels)

    def merge(self, other: "_Summary") -> "_Summary":
        """Chan, Golub and LeVeque's update, in which nothing cancels."""
        counts = self.counts + other.counts
        share = np.divide(
            other.counts, counts, out=np.zeros_like(counts), where=counts > 0
        )
        gap = other.means - self.means
        squares = self.squares + other.squares + gap**2 * self.counts * share
        return _Summary(
            self.shift,
            counts,
            self.means + gap * share,
            squares,
            self.tallies + other.tallies,
        )

    @property
    def rows(self) -> Floats:
        return self.counts[:, 0]

    def check(self, source: Source, names: Names) -> None:
        """Refuse the source that this summarises, if it could not be squared."""
        if not np.isfinite(self.squares).all():
            refuse_non_finite(source, names)


def summarise_naive_bayes(
    source: Source, classes: int, levels: Sequence[int], shift: Floats | None = None
) -> _Summary:
    sizes = np.array(levels, np.int64)
    centre = rough_centre(source)[sizes == 0] if shift is None else shift
    with np.errstate(over="ignore", invalid="ignore"):
        return (source.compact if reaches_card(source) else source).reduce(
            lambda b: _summarise(b, classes, sizes, centre), _Summary.merge
        )


def fit_naive_bayes(
    source: Source,
    names: Names,
    *,
    levels: Sequence[int] | None = None,
    prior: Floats | None = None,
    smoothing: float = 0.0,
    mle: bool = False,
    summary: _Summary | None = None,
) -> NaiveBayesFit:
    """A column with `levels` holds codes from 0. `smoothing` is added to each count."""
    classes = len(names.classes)
    sizes = np.array(levels if levels is not None else [0] * source.shape[1], np.int64)
    numeric = np.flatnonzero(sizes == 0)
    summary = summary or summarise_naive_bayes(source, classes, sizes.tolist())
    summary.check(source, names)
    shift = summary.shift
    counts, means = summary.counts[:, 0], summary.means + shift
    if numeric.size and counts.min() <= 1:
        raise InputError(
            f'Cannot fit naive Bayes: class "{names.classes[int(counts.argmin())]}" '
            f"has {counted(counts.min(), 'row')}, and a variance needs at least 2. "
            "Drop or merge that class."
        )
    deviations = np.sqrt(summary.squares / (summary.counts - (0 if mle else 1)))
    flat = deviations <= 1e-14 * np.abs(means)
    constant = flat.all(axis=0) & (np.ptp(means, axis=0) <= 1e-14 * np.abs(means[0]))
    for k, j in np.argwhere(flat & ~constant)[:1]:
        name = names.columns[numeric[j]]
        raise InputError(
            f'Cannot fit naive Bayes: "{name}" is constant within class '
            f'"{names.classes[k]}", so it has no variance there. Drop it, or treat it '
            f"as categories, as C({name})."
        )
    deviations[:, constant] = np.inf
    shares = (summary.tallies + smoothing) / (
        summary.counts + smoothing * np.repeat(sizes, sizes)
    )
    notes = []
    if constant.any():
        notes.append(
            "Left out for being constant: "
            f"{listed(names.columns[j] for j in numeric[constant])}."
        )
    if (
        gaps := np.unique(
            np.repeat(np.arange(sizes.size), sizes)[(shares == 0).any(axis=0)]
        )
    ).size:
        notes.append(
            f"Some level of {listed(names.columns[j] for j in gaps)} never occurs in "
            "some class, which then gets probability 0. Set smoothing to soften that."
        )
    prior = counts / counts.sum() if prior is None else prior
    return NaiveBayesFit(
        counts, prior, sizes, shift, summary.means, deviations, shares, tuple(notes)
    )


def _summarise(block: Block, classes: int, sizes: Ints, shift: Floats) -> _Summary:
    values = block.x[:, np.flatnonzero(sizes == 0)] if sizes.any() else block.x
    counts = np.zeros(classes)
    means, squares = np.zeros((2, classes, shift.size))
    for k, group in by_class(block, classes):
        counts[k], means[k], squares[k] = column_moments(values, group, shift)
    tallies: list[NDArray[Any]] = [np.empty((classes, 0))]
    for j in np.flatnonzero(sizes):
        # On the host, where a weighted count adds in a fixed order.
        cell = to_host(block.y * sizes[j] + block.x[:, j].astype(np.int64))
        tally = np.bincount(cell, to_host(block.weights()), classes * sizes[j])
        tallies.append(tally.reshape(classes, -1))
    return _Summary(shift, counts[:, None], means, squares, np.hstack(tallies))
