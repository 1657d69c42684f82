"""The ROC curve, its area, and DeLong's variance (DeLong et al. 1988).

A higher score means the positive class, ties count half, and nothing is ever
flipped. Weights are repeated rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..compute import threads
from ..compute.jit import NO_FLOATS, Bools, Floats
from ..compute.ordered import Band, Ordered
from ..compute.ranks import placement_moments
from ..compute.sorting import sort
from .intervals import quantile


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
    moments = []
    for own, other in ((negative, positive), (positive, negative)):
        # A small input is not worth the kernel's compilation.
        if own.weight.size or own.values.size + other.values.size < 1 << 17:
            moments.append(_moments(other.placements(own.values), own.weight))
        else:
            linear, square = placement_moments(own.values, other.values)
            moments.append((linear / other.total, square / other.total**2))
    return _area(moments, (negative.total, positive.total))


def measures(scores: Ordered, prior: float | None) -> tuple[float, float, float]:
    """`area` and the average precision, a band of the scores at a time.

    The amounts are the negative rows' weights and the positive rows'.
    """
    totals = scores.totals[:, None]

    def of_band(band: Band) -> tuple[list[tuple[float, float]], float]:
        below = band.through - band.sums
        placements = (below + band.sums / 2) / totals
        moments = [_moments(placements[1 - k], band.sums[k]) for k in (0, 1)]
        called = np.maximum(totals - below, band.sums)  # whatever the rounding
        return moments, float(precision(called, scores.totals, prior) @ band.sums[1])

    moments, precisions = zip(*scores.scan(of_band), strict=True)
    average = sum(precisions) / float(scores.totals[1])
    return *_area(np.sum(moments, axis=0).tolist(), scores.totals.tolist()), average


def _moments(placements: Floats, weight: Floats) -> tuple[float, float]:
    centred = placements - 0.5
    weighted = centred * weight if weight.size else centred
    return weighted.sum(), (weighted * centred).sum()


def _area(
    moments: Sequence[Sequence[float]], totals: Sequence[float]
) -> tuple[float, float]:
    """From each class's `_moments` among the other, the negative class's first."""
    variance = sum(
        max(square - linear**2 / n, 0) / (n * (n - 1)) if n > 1 else np.nan
        for (linear, square), n in zip(moments, totals, strict=True)
    )
    return float(moments[1][0] / totals[1] + 0.5), float(variance)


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


def precision(called: Floats, totals: Floats, prior: float | None) -> Floats:
    """From the negative and positive weight called positive, (2, n), and in all."""
    if prior is not None:
        called = called * (np.array([1 - prior, prior]) / totals)[:, None]
    both = called.sum(axis=0)
    return np.asarray(
        np.divide(called[1], both, out=np.ones(len(both)), where=both > 0)
    )


def interval(area: float, variance: float, level: float) -> tuple[float, float]:
    half = quantile(level) * variance**0.5
    return float(np.maximum(area - half, 0)), float(np.minimum(area + half, 1))
