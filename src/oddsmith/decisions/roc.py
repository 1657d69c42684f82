"""The ROC curve, its area, and DeLong's variance (DeLong et al. 1988).

A higher score means the positive class, ties count half, and nothing is ever
flipped. Weights are repeated rows.
"""

from dataclasses import dataclass

import numpy as np

from ..compute import threads
from ..compute.jit import NO_FLOATS, Bools, Floats
from ..compute.ranks import placement_moments
from ..compute.sorting import sort


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """One class's scores in ascending order, with their weights if there are any."""

    values: Floats
    weight: Floats

    @property
    def total(self) -> float:
        return float(self.weight.sum() if self.weight.size else self.values.size)

    def below(self, points: Floats, *, inclusive: bool = False) -> Floats:
        """The weight of the scores below each point."""
        count = np.searchsorted(self.values, points, "right" if inclusive else "left")
        return (
            np.r_[0, np.cumsum(self.weight)][count]
            if self.weight.size
            else count.astype(float)
        )

    def placements(self, points: Floats) -> Floats:
        """The share of the scores below each point, ties as half."""
        return (self.below(points) + self.below(points, inclusive=True)) / (
            2 * self.total
        )


def split(
    positive: Bools, score: Floats, weight: Floats = NO_FLOATS
) -> tuple[Scores, Scores]:
    """The negative rows' scores, and the positive rows'."""

    def of_class(wanted: bool) -> Scores:
        rows = np.flatnonzero(positive == wanted)
        values = score.take(rows)
        if weight.size:
            order = np.argsort(values)
            return Scores(values[order], weight[rows[order]])
        sort(values)
        return Scores(values, NO_FLOATS)

    large = score.size > 1 << 16
    first, second = (
        threads.each(of_class, [False, True]) if large else map(of_class, [False, True])
    )
    return first, second


def area(negative: Scores, positive: Scores) -> tuple[float, float]:
    """The area and its variance, which is NaN for a class of one row."""
    means, variance = [], 0.0
    for own, other in ((positive, negative), (negative, positive)):
        # A small input is not worth the kernel's compilation.
        if own.weight.size or own.values.size + other.values.size < 1 << 17:
            centred = other.placements(own.values) - 0.5
            weighted = centred * own.weight if own.weight.size else centred
            linear, square = weighted.sum(), (weighted * centred).sum()
        else:
            linear, square = placement_moments(own.values, other.values)
            linear, square = linear / other.total, square / other.total**2
        n = own.total
        means.append(linear / n + 0.5)
        variance += max(square - linear**2 / n, 0) / (n * (n - 1)) if n > 1 else np.nan
    return float(means[0]), float(variance)


def curve(negative: Scores, positive: Scores) -> tuple[Floats, Floats, Floats]:
    """Thresholds falling from infinity, and each class's weight at or above them."""
    thresholds = np.union1d(negative.values, positive.values)
    false, true = (
        s.below(np.array([np.inf]), inclusive=True) - s.below(thresholds)
        for s in (negative, positive)
    )
    return np.r_[np.inf, thresholds[::-1]], np.r_[0, false[::-1]], np.r_[0, true[::-1]]


def difference(
    positive: Bools, first: Floats, second: Floats, weight: Floats
) -> tuple[float, float]:
    """The first score's area less the second's on the same rows, and its variance."""
    classes = split(positive, first, weight), split(positive, second, weight)
    means, variance = [], 0.0
    for other, rows in ((0, positive), (1, ~positive)):
        w = weight[rows] if weight.size else np.ones(int(rows.sum()))
        gap = classes[0][other].placements(first[rows]) - classes[1][other].placements(
            second[rows]
        )
        n = float(w.sum())
        means.append(float(w @ gap) / n)
        variance += (
            float(w @ (gap - means[-1]) ** 2) / (n * (n - 1)) if n > 1 else np.nan
        )
    return means[0], variance


def precision_recall(false: Floats, true: Floats) -> tuple[Floats, Floats, float]:
    """From `curve`, less its first point: precision, recall and average precision."""
    called = (true + false)[1:]
    precision = np.divide(true[1:], called, out=np.ones(len(called)), where=called > 0)
    return precision, true[1:] / true[-1], float(precision @ np.diff(true) / true[-1])
