"""Confusion counts, truth in rows and decision in columns, and their rates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import Bools, Floats
from .intervals import Estimate, wilson

# Each rate's numerator and the rest of its denominator, then its other names.
_RATES = {
    "sensitivity": ("tp", "fn", "recall true_positive_rate power"),
    "specificity": ("tn", "fp", "true_negative_rate"),
    "precision": ("tp", "fp", "positive_predictive_value ppv"),
    "negative_predictive_value": ("tn", "fn", "npv"),
    "false_positive_rate": ("fp", "tn", "type_i_error"),
    "false_negative_rate": ("fn", "tp", "type_ii_error"),
    "false_discovery_proportion": ("fp", "tp", "false_discovery_rate"),
}
RATE_NAMES = {
    **{name: name for name in ("error_rate", "accuracy", *_RATES)},
    **{
        other: name for name, (*_, others) in _RATES.items() for other in others.split()
    },
}


def count_pairs(
    truth: NDArray[Any],
    decision: NDArray[Any],
    rows: range,
    columns: range,
    weight: Floats,
) -> Floats:
    """How much weight has each pair of integers from `rows` and `columns`."""
    cells = len(rows) * len(columns)

    def summarise(span: slice) -> Floats:
        cell = np.multiply(truth[span], len(columns), dtype=np.int64, casting="unsafe")
        np.add(cell, decision[span], out=cell, dtype=np.int64, casting="unsafe")
        if first := rows.start * len(columns) + columns.start:
            cell -= first
        return np.bincount(cell, weight[span] if weight.size else None, cells).astype(
            float
        )

    counts = threads.reduce(
        summarise, threads.spans(len(truth), max(1 << 16, cells)), threads.add
    )
    return counts.reshape(len(rows), len(columns))


def rates(
    counts: Floats,
    correct: Bools,
    positive: int | None,
    prior: Floats | None = None,
    level: float = 0.95,
) -> dict[str, Estimate]:
    """Every rate that applies, `positive` against the rest.

    `correct` (K, A) marks the action that names each class. An action that names
    no class, such as a referral, is neither right nor wrong: it stays in the
    denominators of the rates within a class.
    """
    decided = np.broadcast_to(correct.any(axis=0), counts.shape)
    everything = np.ones(counts.shape, bool)
    parts = {
        "error_rate": (decided & ~correct, everything),
        "accuracy": (correct, everything),
    }
    if positive is not None:
        truly = (np.arange(len(counts)) == positive)[:, None] & everything
        called, denied = correct[positive] & everything, decided & ~correct[positive]
        cells = {"tp": truly & called, "fn": truly & denied}
        cells |= {"fp": ~truly & called, "tn": ~truly & denied}
        whole = {"fn tp": truly, "fp tn": ~truly, "fp tp": called, "fn tn": denied}
        for name, (part, rest, _) in _RATES.items():
            parts[name] = cells[part], whole[" ".join(sorted([part, rest]))]
    return {name: _rate(counts, *masks, prior, level) for name, masks in parts.items()}


def _rate(
    counts: Floats, part: Bools, whole: Bools, prior: Floats | None, level: float
) -> Estimate:
    size = float(counts[whole].sum())
    if size == 0:
        return Estimate(np.nan)
    if prior is None or whole.any(axis=1).sum() == 1:
        return wilson(float(counts[part].sum()) / size, size, level)
    totals = counts.sum(axis=1, keepdims=True)
    if not totals.all():
        return Estimate(np.nan)
    within = counts / totals
    mass = within * prior[:, None]
    rate = float(mass[part].sum() / mass[whole].sum())
    # Wilson's interval at the sample size that would give the delta method's variance.
    slope = (part - rate * whole) * prior[:, None] / mass[whole].sum()
    slope -= (within * slope).sum(axis=1, keepdims=True)
    variance = float((within * slope**2 / totals).sum())
    return wilson(rate, rate * (1 - rate) / variance if variance > 0 else size, level)
