"""Linear scores with their covariance: what every regression returns."""

from dataclasses import dataclass

import numpy as np

from ..compute.blocks import Matrix
from ..compute.jit import Bools, Floats
from ..compute.scores import linear_scores
from .base import by_blocks


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """T scores βₜ · [1, x - shift].

    Everything stays about the shift. With a timestamp among the columns, the
    intercept at zero is huge, and predicting from it would cancel most digits.
    """

    shift: Floats  # (p,)
    kept: Bools  # (1 + p,): False for an aliased column or an absent intercept
    beta: Floats  # (T, 1 + p), zero where not kept
    root: Floats  # (T, 1 + p, r): root root' is the covariance; r = 0 if there is none

    @property
    def estimate(self) -> Floats:
        """The coefficients of [1, x]: (T, 1 + p), NaN where not kept."""
        return self._where_kept(self.about_zero(self.beta))

    @property
    def std_error(self) -> Floats:
        root = self.root
        if not root.size:
            return np.full(self.beta.shape, np.nan)
        squares = (
            np.vecdot(root, root)
            if root.size < 1000  # it starts sooner, but is slow across strides
            else np.einsum("tjr,tjr->tj", root, root)
        )
        for t in range(len(root)):  # only the intercept depends on the shift
            intercept = root[t, 0] - self.shift @ root[t, 1:]
            squares[t, 0] = intercept.dot(intercept)
        return self._where_kept(np.sqrt(squares))

    def _where_kept(self, values: Floats) -> Floats:
        whole = np.count_nonzero(self.kept) == self.kept.size
        return values if whole else np.where(self.kept, values, np.nan)

    @property
    def covariance(self) -> Floats:
        """Of the flattened estimate."""
        root = self.about_zero(self.root).reshape(self.beta.size, -1)
        known = np.isfinite(self.std_error).ravel()
        return np.where(np.outer(known, known), root @ root.T, np.nan)

    def about_zero(self, values: Floats) -> Floats:
        """Turn coefficients (T, 1 + p, ...) about the shift into ones about zero."""
        return moved(values, -self.shift)

    def about(self, shift: Floats) -> "Linear":
        """The same scores, about another shift."""
        return Linear(
            shift,
            self.kept,
            moved(self.beta, shift - self.shift),
            moved(self.root, shift - self.shift),
        )

    def scores(self, x: Matrix, *, baseline: bool = False) -> Floats:
        """(T, n), after a row of zeros if `baseline`."""
        beta = (
            np.vstack([np.zeros(self.kept.size), self.beta]) if baseline else self.beta
        )
        return by_blocks(
            lambda block: linear_scores(block, self.shift, beta),
            x,
            len(beta),
            expand=False,
            portable=True,
        )

    def design(self, x: Floats) -> Floats:
        """[1, x - shift]: (n, 1 + p)."""
        z = np.ones((len(x), self.kept.size))
        np.subtract(x, self.shift, out=z[:, 1:])
        return z


def moved(coefficients: Floats, by: Floats) -> Floats:
    """Coefficients (T, 1 + p, ...) for the same scores, once the shift has moved."""
    coefficients = coefficients.copy()
    for t in range(len(coefficients)):
        coefficients[t, 0] += by.dot(coefficients[t, 1:])
    return coefficients
