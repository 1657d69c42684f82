"""Priors: the class shares of the population, where the sample's differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..compute.jit import Floats, Ints
from ..errors import InputError, listed
from .labels import position, text


def shares(prior: Mapping[Any, float], classes: Sequence[Any]) -> Floats:
    """The prior in the order of `classes`. One class left out takes the remainder."""
    if not hasattr(prior, "items"):
        raise InputError(
            f'Give the prior by name, such as {{"{text(classes[-1])}": 0.03}}, '
            "so that no share can land on the wrong class."
        )
    out = np.full(len(classes), np.nan)
    for name, share in prior.items():
        at = position(name, classes, "The prior")
        if not isinstance(share, int | float | np.number) or not 0 < share < 1:
            raise InputError(
                f'The prior of "{text(name)}" is {share!r}. Give a share between 0 '
                "and 1, such as 0.03 for 3%."
            )
        if not np.isnan(out[at]):
            raise InputError(f'The prior gives "{text(name)}" twice. Keep one.')
        out[at] = share
    missing = np.flatnonzero(np.isnan(out))
    if missing.size > 1:
        names = listed(text(classes[k]) for k in missing.tolist())
        raise InputError(
            f"The prior gives no share for {names}. Add all but one of them."
        )
    given = float(np.nansum(out))
    # Shares rounded to three places, such as 0.333 thrice, are close enough.
    if given >= 1 if missing.size else abs(given - 1) > 5e-4 * len(out):
        raise InputError(
            f"The prior's shares add up to {given:.4g}. Over all classes they must "
            "add up to 1."
        )
    out[missing] = 1 - given
    return np.asarray(out / out.sum())


def reweighted(
    truth: Ints, weight: Floats, prior: Floats | None, totals: Floats | None = None
) -> Floats:
    """Row weights under which the classes have the prior's shares. The total stays.

    `totals` is each class's weight, where these rows are only some of them.
    """
    weight = weight if weight.size else np.ones(len(truth))
    if prior is None:
        return weight
    if totals is None:
        totals = np.bincount(truth, weight, len(prior)).astype(float)
    return np.asarray(weight * totals.sum() * prior[truth] / totals[truth])
