"""The Bayes decision: the action a that minimises Σₖ L(k, a) P(k | x).

A cost array is (K, A, 1), or (K, A, n) where costs differ by row. Probabilities
are (K, n).
"""

from typing import NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..compute.ordered import Ordered
from ..compute.pieces import Pieces

# Expected losses this close are tied: 4 × 0.2 and 0.8 differ only by rounding.
_TIE = 1e-12


class Region(NamedTuple):
    """The action to take while the positive class's probability is in this range."""

    low: float
    high: float
    action: int


def expected_losses(probability: Floats, cost: Floats) -> Floats:
    """Of each action in each row: (A, n)."""
    if cost.shape[2] == 1:
        return cost[:, :, 0].T @ probability
    return np.asarray(np.einsum("kan,kn->an", cost, probability))


def cheapest(risk: Floats, preference: Ints) -> Ints:
    """Each row's best action. A tie goes to the earlier in `preference`."""
    margin = _TIE * np.abs(risk).max(axis=0)
    return first_reaching(-risk, -risk.min(axis=0) - margin, preference)


def first_reaching(scores: Floats, bar: Floats, order: Ints) -> Ints:
    """For each column of `scores`, the first row in `order` that reaches the bar."""
    chosen: Ints = np.full(len(bar), order[-1])
    for candidate in order[-2::-1]:
        chosen += (scores[candidate] >= bar) * (candidate - chosen)  # `where` branches
    return chosen


def constant_losses(truth: Ints, weight: Floats, cost: Floats) -> Floats:
    """The mean loss of taking each action in every row: (A,)."""
    if cost.shape[2] == 1:
        totals = np.bincount(truth, weight, len(cost))
        return np.asarray(totals @ cost[:, :, 0] / totals.sum())
    return np.asarray(weight @ cost[truth, :, np.arange(len(truth))] / weight.sum())


def preference(truth: Ints, weight: Floats, cost: Floats) -> Ints:
    """The actions from the best constant decision to the worst, which settles ties."""
    return np.argsort(constant_losses(truth, weight, cost), kind="stable")


def incurred(truth: Ints, action: Ints, cost: Floats) -> Floats:
    """What each row's action cost, given its true class."""
    rows = 0 if cost.shape[2] == 1 else np.arange(len(truth))
    return np.asarray(cost[truth, action, rows])


def regions(cost: Floats, positive: int) -> list[Region]:
    """For two classes and costs (2, A): the best action as P(positive) rises."""
    start, slope = cost[1 - positive], cost[positive] - cost[1 - positive]
    found: list[Region] = []
    low = 0.0
    action = int(np.lexsort((slope, start))[0])
    while True:
        better = np.flatnonzero(slope < slope[action])
        crossing = (start[better] - start[action]) / (slope[action] - slope[better])
        if not better.size or crossing.min() >= 1:
            return [*found, Region(low, 1.0, action)]
        first = np.lexsort((slope[better], crossing))[0]
        found.append(Region(low, float(crossing[first]), action))
        low, action = float(crossing[first]), int(better[first])


def threshold_for(
    pieces: Pieces[tuple[Floats, Floats]], share: float, *, above: bool
) -> float:
    """A threshold with at least `share` of the weight above it, or else at or below.

    It lies as far as it can in the other direction, so that the other class
    suffers least. Each piece holds scores and their weights.
    """
    sign = -1 if above else 1
    edge = sign * Ordered(pieces.map(lambda p: (sign * p[0], p[1:]))).quantile(share)
    return float(np.nextafter(edge, -1) if above else edge)


def threshold_amounts(
    truth: Ints, weight: Floats, cost: Floats, positive: int
) -> list[Floats]:
    """What `by_threshold` needs summed. The actions of `cost` are the two classes."""
    call, deny = (
        incurred(truth, np.full(len(truth), a), cost) for a in (positive, 1 - positive)
    )
    return [weight * own for own in (truth == positive, truth != positive, call, deny)]


def by_threshold(scores: Ordered, most: int | None) -> dict[str, Floats]:
    """What calling positive above each distinct score, or `most`, would bring."""
    thresholds, sums = scores.table(most, highest=True)
    above = np.pad(np.cumsum(sums[:, :0:-1], axis=1)[:, ::-1], [(0, 0), (0, 1)])
    found, alarms, called, spared = above
    positives, negatives, _, denied = scores.totals
    total = positives + negatives
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "threshold": thresholds,
            "loss": (denied - spared + called) / total,
            "error_rate": (positives - found + alarms) / total,
            "false_positive_rate": alarms / negatives,
            "false_negative_rate": 1 - found / positives,
        }
