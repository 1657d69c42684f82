"""The coordinates in which a logistic likelihood is climbed.

Usually these are the shifted columns themselves. Where they are nearly collinear
a Hessian would square their condition number, so the blocks are whitened first.
"""

import numpy as np

from ..compute.blocks import Source, with_columns
from ..compute.jit import Bools, Floats
from ..compute.scores import linear_scores
from .factor import Factor
from .likelihood import Likelihood
from .linear import moved


class Coordinates:
    """A likelihood, and the map between its θ and coefficients of [1, x - shift]."""

    def __init__(self, likelihood: Likelihood, whitening: Factor | None = None) -> None:
        self.likelihood, self.whitening = likelihood, whitening
        self.shift: Floats = whitening.shift if whitening else likelihood.shift
        self.kept: Bools = whitening.kept if whitening else likelihood.kept

    @classmethod
    def whitened(cls, source: Source, classes: int, factor: Factor) -> "Coordinates":
        basis = np.ascontiguousarray(factor.whitener.T)
        white = with_columns(
            source,
            lambda x: linear_scores(x, factor.shift, basis).T,
            len(basis),
            portable=True,
        )
        # The intercept, if any, is now the first of the whitened columns.
        kept = np.r_[False, np.ones(len(basis), bool)]
        return cls(Likelihood(white, classes, np.zeros(len(basis)), kept), factor)

    def theta(self, beta: Floats, shift: Floats) -> Floats:
        """θ for the scores β · [1, x - shift]."""
        if shift is not self.shift:
            beta = moved(beta, self.shift - shift)
        if self.whitening:
            return np.ravel(beta @ self.whitening.upper[self.kept].T)
        return self.likelihood.theta(beta)

    def beta(self, theta: Floats) -> Floats:
        """(K - 1, 1 + p) for a θ, or (K - 1, 1 + p, r) for r of them as columns."""
        count, size = self.likelihood.classes - 1, np.count_nonzero(self.kept)
        rows = theta.reshape(count, size, *theta.shape[1:])
        if self.whitening:
            return np.ascontiguousarray(
                np.einsum("jr,kr...->kj...", self.whitening.whitener, rows)
            )
        if size == self.kept.size:
            return np.ascontiguousarray(rows)
        beta = np.zeros((count, self.kept.size, *theta.shape[1:]))
        beta[:, self.kept] = rows
        return beta
