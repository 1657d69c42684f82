"""Whether probabilities mean what they say."""

import numpy as np

from ..compute.blocks import Rows
from ..compute.jit import Bools, Floats
from ..errors import InputError
from ..methods.base import Names
from ..methods.logistic import fit_logistic
from .intervals import Estimate, quantile, wilson


def slope_and_intercept(
    positive: Bools, log_odds: Floats, weight: Floats, level: float = 0.95
) -> tuple[Estimate, Estimate]:
    """Cox's recalibration: the outcome regressed on the predicted log odds.

    The intercept is that of a second fit with the slope held at 1. Both are
    undefined if any probability is exactly 0 or 1.
    """
    if not np.isfinite(log_odds).all() or positive.all() or not positive.any():
        return Estimate(np.nan), Estimate(np.nan)
    y, x = positive.astype(np.int64), log_odds[:, None]

    def last_coefficient(rows: Rows) -> Estimate:
        try:
            fit = fit_logistic(rows, Names(["log odds"][: rows.shape[1]], ["0", "1"]))
        except InputError:
            return Estimate(np.nan)
        value = np.nan if fit.separation else float(fit.linear.estimate[0, -1])
        half = quantile(level) * float(fit.linear.std_error[0, -1])
        return Estimate(value, value - half, value + half)

    return last_coefficient(Rows(x, y, weight)), last_coefficient(
        Rows(x[:, :0], y, weight, log_odds)
    )


def curve(
    positive: Bools, probability: Floats, weight: Floats, bins: int, level: float = 0.95
) -> dict[str, Floats]:
    """The observed share against the mean probability, in bins of about equal content.

    A row's content is half its weight and half its probability. With a rare class,
    bins of equal weight would leave nearly all of its rows in the last.
    """
    values, which = np.unique(probability, return_inverse=True)
    mass = np.bincount(which, weight)
    content = np.cumsum(mass / mass.sum() + mass * values / (float(mass @ values) or 1))
    start = np.r_[0, content[:-1]] / content[-1]
    group = np.unique((start * bins).astype(int), return_inverse=True)[1][which]
    total = np.bincount(group, weight)
    observed = np.bincount(group, weight * positive) / total
    effective = total**2 / np.bincount(group, weight**2)  # Kish's number of rows
    bounds = np.array(
        [wilson(min(p, 1), n, level) for p, n in zip(observed, effective, strict=True)]
    )
    return {
        "predicted": np.bincount(group, weight * probability) / total,
        "observed": observed,
        "conf_low": bounds[:, 1].copy(),
        "conf_high": bounds[:, 2].copy(),
        "rows": np.bincount(group).astype(float),
    }
