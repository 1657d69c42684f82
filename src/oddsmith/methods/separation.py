"""Proving that a logistic likelihood has no maximum, or that it has one.

The data are separated if some direction d raises no other class's score above
a row's own, in any row, and lowers it in some (Albert and Anderson 1984). Newton
steps line up with such a direction when there is one, so the step is checked.

Conversely, a Newton step that changes no score by as much as 1 turns the
residuals into positive weights under which the signed rows sum to zero. By
Stiemke's lemma no such direction then exists.
"""

from typing import NamedTuple

import numpy as np

from ..compute import threads
from ..compute.blocks import Block
from ..compute.jit import Floats
from .likelihood import Likelihood

# A score counts as zero below this share of the terms that were added to get it.
_CANCELLED = 1e-7
# A component of the direction counts as zero below this share of the largest.
_NEGLIGIBLE = 1e-6
_MOST_TRIALS = 20  # passes spent on naming as few columns as possible


class Separation(NamedTuple):
    direction: Floats  # (K - 1, 1 + p)
    excluded: Floats  # (K,): the rows in which each class's probability goes to 0
    complete: bool  # every row is classified perfectly


def separation(likelihood: Likelihood, theta: Floats) -> Separation | None:
    """The separation that the direction θ proves, if it does."""
    size = np.abs(theta) * likelihood.reach
    d = likelihood.beta(np.where(size > _NEGLIGIBLE * size.max(), theta, 0.0))
    classes = likelihood.classes
    absolute = np.abs(d).max(axis=0)
    used = np.flatnonzero(absolute[1:])
    widest = _widest_zero(likelihood, d)

    def summarise(block: Block) -> Floats:
        margin = _margins(likelihood, block, d)
        if margin.min() < -widest:
            return np.array([1.0] + [0.0] * classes)
        # Judged row by row, so that one far outlier cannot hide the others' overlap.
        close = np.flatnonzero(np.count_nonzero(margin <= widest, axis=0) > 1)
        terms = np.abs(block.x[np.ix_(close, used)] - likelihood.shift[used])
        zero = np.zeros(len(block.y))
        zero[close] = _CANCELLED * (absolute[0] + terms @ absolute[1 + used])
        return np.array([np.sum(margin < -zero), *np.sum(margin > zero, axis=1)], float)

    counts = likelihood.source.reduce(summarise, threads.add)
    if counts[0] or not counts.any():
        return None
    complete = counts.sum() == likelihood.source.shape[0] * (classes - 1)
    return Separation(d, counts[1:], bool(complete))


def _widest_zero(likelihood: Likelihood, direction: Floats) -> float:
    """The largest score that counts as zero in any row."""
    reach = likelihood.beta(likelihood.reach)[0]
    return _CANCELLED * float(np.abs(direction).max(axis=0) @ reach)


def perfect(likelihood: Likelihood, theta: Floats) -> Separation | None:
    """Complete separation, if θ as it stands puts each row clearly in its class."""
    d = likelihood.beta(theta)
    counts = _clearly_below(likelihood, d)
    everywhere = counts.sum() == likelihood.source.shape[0] * (likelihood.classes - 1)
    return Separation(d, counts, True) if everywhere else None


def apparent(likelihood: Likelihood, tail: Floats) -> Separation:
    """A tail that stayed flat for as far as the arithmetic could follow it.

    With many classes and sparse columns, the step can be too noisy for a proof.
    """
    size = np.abs(tail) * likelihood.reach
    d = likelihood.beta(np.where(size > 1e-3, tail, 0.0))
    return Separation(d, _clearly_below(likelihood, d), False)


def _clearly_below(likelihood: Likelihood, beta: Floats) -> Floats:
    """For each class, the rows in which its score is well under their own class's."""

    def summarise(block: Block) -> Floats:
        return np.array(np.sum(_margins(likelihood, block, beta) > 0.1, axis=1), float)

    return likelihood.source.reduce(summarise, threads.add)


def _margins(likelihood: Likelihood, block: Block, beta: Floats) -> Floats:
    """How far each class's score lies below the row's own class's: (K, n)."""
    scores = likelihood.scores(block.x, beta)
    return np.asarray(scores[block.y, np.arange(len(block.y))] - scores)


def simplest(likelihood: Likelihood, found: Separation) -> Separation:
    """Drop from the direction the columns that it separates just as well without."""
    if not likelihood.reach.size:  # the classes came apart before any Hessian
        likelihood(likelihood.theta(found.direction), True)
    reach = likelihood.beta(likelihood.reach)[0]
    size = np.abs(found.direction).max(axis=0) * reach
    columns = [j for j in np.argsort(size) if j and size[j]]
    if len(columns) < 2:
        return found
    # The largest column alone is the commonest cause. Then try the others in turn.
    for dropped in [columns[:-1], *([j] for j in columns[:-1][-_MOST_TRIALS:])]:
        if not found.direction[:, dropped].any():
            continue
        trial = found.direction.copy()
        trial[:, dropped] = 0
        if likelihood.classes == 2 and likelihood.kept[0]:
            highest, lowest = _gap(likelihood, trial)
            trial[0, 0] -= (highest + lowest) / 2
            if highest - lowest > 2 * _widest_zero(likelihood, trial):
                continue
        simpler = separation(likelihood, likelihood.theta(trial))
        if simpler and simpler.excluded.sum() >= found.excluded.sum():
            found = simpler
    return found


def _gap(likelihood: Likelihood, direction: Floats) -> tuple[float, float]:
    """The first class's highest score, and the second's lowest."""

    def summarise(block: Block) -> Floats:
        score = likelihood.scores(block.x, direction)[1]
        first, second = score[block.y == 0], -score[block.y == 1]
        return np.array([first.max(initial=-np.inf), second.max(initial=-np.inf)])

    highest, minus_lowest = likelihood.source.reduce(
        summarise, lambda a, b: np.maximum(a, b)
    )
    return float(highest), -float(minus_lowest)


def largest_change(likelihood: Likelihood, theta: Floats, step: Floats) -> float:
    """How far the step moves any score whose probability has not underflowed."""
    beta, change = likelihood.beta(theta), likelihood.beta(step)

    def summarise(block: Block) -> float:
        scores, moved = (likelihood.scores(block.x, b) for b in (beta, change))
        if block.offset.size:
            scores[1] += block.offset
        own = block.y, np.arange(len(block.y))
        return float(np.abs(moved - moved[own])[scores - scores[own] > -700].max())

    return likelihood.source.reduce(summarise, max)
