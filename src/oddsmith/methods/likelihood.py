"""The logistic log-likelihood of a source, as an objective to climb.

With K classes, the information is a sum over pairs of classes,

    H = Σ_{a<b} (eₐ - e_b)(eₐ - e_b)' ⊗ Σᵢ wᵢ pᵢₐ pᵢ_b zᵢ zᵢ',     z = [1, x - shift],

so each piece is a cross-product with positive weights, and nothing cancels.
"""

import itertools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..compute import threads
from ..compute.blocks import BLOCK_CELLS, Block, Source, reaches_card
from ..compute.jit import NO_FLOATS, Bools, Floats
from ..compute.likelihood import log_likelihood
from ..compute.products import Group, Products, cross_products
from ..compute.scores import linear_scores
from .ascent import Point

S = TypeVar("S")
_Summary = tuple[float, Floats, Products | None]


class Likelihood:
    """θ holds the kept coefficients of each class but the first, class by class."""

    def __init__(
        self,
        source: Source,
        classes: int,
        shift: Floats,
        kept: Bools,
        penalty: Floats | None = None,
    ) -> None:
        """With a `penalty` matrix P, the objective is ℓ - θ'Pθ / 2."""
        self.source, self.classes, self.shift = source, classes, shift
        self.kept, self.penalty = kept, penalty
        self.pairs = list(itertools.combinations(range(classes), 2))
        self.reach = NO_FLOATS  # each θ's largest |z|, known after the first Hessian
        rows, columns = source.shape
        self.work = rows * columns**2 * len(self.pairs)  # the products in a Hessian
        self._all = bool(kept.all())

    def beta(self, theta: Floats) -> Floats:
        """θ as (K - 1, 1 + p), with zeros for the columns that are not kept."""
        rows = theta.reshape(self.classes - 1, -1)
        if self._all:
            return rows
        beta = np.zeros((self.classes - 1, self.kept.size))
        beta[:, self.kept] = rows
        return beta

    def theta(self, beta: Floats) -> Floats:
        return (beta if self._all else beta[:, self.kept]).ravel()

    def on_kept(self, grams: Floats) -> Floats:
        return (
            grams if self._all else grams.compress(self.kept, 1).compress(self.kept, 2)
        )

    def by_coefficient(self, reach: Floats) -> Floats:
        """A reach for each column of x, repeated for each entry of θ."""
        return np.concatenate(
            [np.concatenate([[1.0], reach])[self.kept]] * (self.classes - 1)
        )

    def scores(self, x: Floats, beta: Floats) -> Floats:
        """The score of every class, the baseline's zero included: (K, n)."""
        return linear_scores(x, self.shift, np.vstack([np.zeros(self.kept.size), beta]))

    def shared(
        self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]
    ) -> Callable[[Block], S]:
        """With many pairs of classes, even one block is worth sharing among threads."""
        rows, columns = self.source.shape
        if self.work < 2e7 or rows < 1000 or rows * columns > BLOCK_CELLS:
            return summarise
        if reaches_card(self.source):  # other threads are on other cards and streams
            return summarise
        return lambda block: threads.reduce(
            lambda span: summarise(block.take(span)),
            threads.spans(len(block.y), max(rows // 8, 500)),
            merge,
        )

    def __call__(self, theta: Floats, curvature: bool) -> Point:
        beta = self.beta(theta)

        def summarise(block: Block) -> _Summary:
            value, gradient, p = log_likelihood(
                block, self.shift, beta, probabilities=curvature
            )
            if not curvature:
                return value, gradient, None
            block, p = in_doubt(block, p, 0.0) if self.reach.size else (block, p)
            weighted = p * block.weight if block.weight.size else p
            groups = (Group(weighted[a] * p[b]) for a, b in self.pairs)
            products = cross_products(
                block.x,
                self.shift,
                enumerate(groups),
                len(self.pairs),
                reach=not self.reach.size,
            )
            return value, gradient, products

        value, gradient, products = self.source.compact.reduce(
            self.shared(summarise, _merge) if curvature else summarise, _merge
        )
        gradient = self.theta(gradient)
        information = None if products is None else self._assemble(products)
        if self.penalty is not None:
            pull = self.penalty @ theta
            value, gradient = value - float(theta @ pull) / 2, gradient - pull
            information = None if information is None else information + self.penalty
        return Point(theta, value, gradient, information)

    def _assemble(self, products: Products) -> Floats:
        if not self.reach.size:
            self.reach = self.by_coefficient(products.reach)
        grams = self.on_kept(products.grams())
        if self.classes == 2:
            return np.asarray(grams[0])
        count, size = self.classes - 1, grams.shape[1]
        blocks = np.zeros((count, size, count, size))
        for (a, b), gram in zip(self.pairs, grams, strict=True):
            blocks[b - 1, :, b - 1] += gram
            if a:
                blocks[a - 1, :, a - 1] += gram
                blocks[a - 1, :, b - 1] = blocks[b - 1, :, a - 1] = -gram
        return blocks.reshape(count * size, count * size)


def in_doubt(block: Block, p: Floats, least: float) -> tuple[Block, Floats]:
    """Without the rows whose every other class has a probability of at most `least`.

    Near separation those are nearly all, and they add nothing to the information.
    """
    # A glance spares most fits the search.
    if p.size < 4000 or np.count_nonzero(p[:, :64] <= least) < 32:
        return block, p
    rows = np.flatnonzero(np.count_nonzero(p > least, axis=0) > 1)
    return (
        (block.take(rows), p[:, rows])
        if 0 < 2 * len(rows) < len(block.y)
        else (block, p)
    )


def _merge(a: _Summary, b: _Summary) -> _Summary:
    return a[0] + b[0], a[1] + b[1], a[2].merge(b[2]) if a[2] and b[2] else None
