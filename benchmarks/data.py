"""Seeded data for the cases."""

import numpy as np


def correlated(rows, columns, seed=0, correlation=0.6):
    """Standard normal columns, each correlated with its neighbours."""
    x = np.random.default_rng(seed).standard_normal((columns, rows))
    for j in range(1, columns):
        x[j] = correlation * x[j - 1] + (1 - correlation**2) ** 0.5 * x[j]
    return np.ascontiguousarray(x.T)


def numbers(x, seed=1):
    rng = np.random.default_rng(seed)
    return _signal(x, 1, rng)[:, 0] + rng.standard_normal(len(x))


def classes(x, count=2, seed=1, handicap=0.0):
    """Drawn from a logistic model. `handicap` makes all but the first class rarer."""
    rng = np.random.default_rng(seed)
    scores = _signal(x, count, rng) + rng.gumbel(size=(len(x), count))
    scores[:, 0] += handicap
    return scores.argmax(axis=1)


def _signal(x, count, rng):
    slopes = rng.standard_normal((x.shape[1], count)) / x.shape[1] ** 0.5
    sample = x[:5000]
    slopes /= np.where(sample.std(axis=0) > 0, sample.std(axis=0), 1)[:, None]
    return x @ slopes - sample.mean(axis=0) @ slopes
