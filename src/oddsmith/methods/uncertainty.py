"""Standard errors of what a linear fit predicts, by the delta method."""

import numpy as np

from ..compute import threads
from ..compute.blocks import Block, Matrix, Source
from ..compute.jit import Floats
from .base import by_blocks, probabilities
from .linear import Linear


def score_errors(linear: Linear, x: Matrix) -> Floats:
    """Of a single score, for each row: (n,)."""
    return np.asarray(
        by_blocks(
            lambda b: np.linalg.norm(linear.design(b) @ linear.root[0], axis=1)[None],
            x,
            1,
        )[0]
    )


def log_odds_with_errors(
    linear: Linear, x: Floats, scores: Floats
) -> tuple[Floats, Floats]:
    """Each class's log odds against all the others, and its error: both (K, n).

    `scores` are the fit's for x, (K, n), with any offset or prior added.
    """
    classes = len(scores)
    white = np.zeros((classes, len(x), linear.root.shape[2]))
    white[1:] = linear.design(x) @ linear.root
    log_odds, errors = np.empty((2, *scores.shape))
    for k in range(classes):
        others = np.arange(classes) != k
        log_odds[k] = scores[k] - np.logaddexp.reduce(scores[others], axis=0)
        rest = np.einsum("kn,knr->nr", probabilities(scores[others]), white[others])
        errors[k] = np.linalg.norm(white[k] - rest, axis=1)
    return log_odds, errors


def summed_probabilities(linear: Linear, source: Source, shift: Floats) -> Floats:
    """For each class, Σ w p and then its gradient in units of the errors: (K, 1 + r).

    `shift` (K,) is added to the scores. The length of the gradient of a sum or
    difference of these is its standard error.
    """

    def summarise(block: Block) -> Floats:
        scores = linear.scores(block.x, baseline=True) + shift[:, None]
        if block.offset.size:
            scores[1] += block.offset
        p, z = probabilities(scores), linear.design(block.x)
        weighted = p * block.weights()
        # ∂pₖ/∂ηₜ = pₖ (δₖₜ - pₜ)
        slopes = np.stack(
            [
                (((np.arange(1, len(p)) == k)[:, None] - p[1:]) * weighted[k]) @ z
                for k in range(len(p))
            ]
        )
        return np.column_stack(
            [weighted.sum(axis=1), np.einsum("ktj,tjr->kr", slopes, linear.root)]
        )

    return source.reduce(summarise, threads.add)
