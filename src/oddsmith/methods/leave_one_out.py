"""Each row predicted by the fit to all the others, without fitting again.

Removing a row of weight w changes a scatter matrix S by -a d d', where d is the
row less its class's mean and a = w n / (n - w). The Sherman-Morrison formula then
gives the new distances. Priors stay as they were, as in R's MASS. A row without
which the fit would be singular gets NaN.
"""

from collections.abc import Callable

import numpy as np

from ..compute.blocks import Block, Source
from ..compute.jit import Floats
from ..compute.scores import squared_lengths
from .discriminant import LDAFit, QDAFit
from .least_squares import LeastSquaresFit
from .moments import response

_SINGULAR = 1e-10


def has_closed_form(fit: object) -> bool:
    if isinstance(fit, LDAFit):
        return not fit.shrinkage and len(fit.scaling) == len(fit.singular_values)
    if isinstance(fit, QDAFit):
        return not fit.shrinkage.any()
    return isinstance(fit, LeastSquaresFit)


def leave_one_out(fit: LeastSquaresFit | LDAFit | QDAFit, source: Source) -> Floats:
    """Predictions (n,) with the offset, or log scores (K, n)."""
    forms: dict[type, Callable[..., Floats]] = {
        LeastSquaresFit: _least_squares,
        LDAFit: _lda,
        QDAFit: _qda,
    }

    @np.errstate(divide="ignore", invalid="ignore")
    def of_block(block: Block) -> list[Floats]:
        return [forms[type(fit)](fit, block)]

    return np.concatenate(source.reduce(of_block, list.__iadd__), axis=-1)


def _least_squares(fit: LeastSquaresFit, block: Block) -> Floats:
    leverage = block.weights() * ((fit.linear.design(block.x) @ fit.whitener) ** 2).sum(
        axis=1
    )
    return np.asarray(
        block.y - (response(block) - fit.predict(block.x)) / _positive(1 - leverage)
    )


def _lda(fit: LDAFit, block: Block) -> Floats:
    w, n = block.weights(), fit.counts[block.y]
    divisor = fit.counts.sum() - (0 if fit.mle else len(fit.counts))
    whitener = fit.whitener / divisor**0.5  # under which S is the identity
    z, means = (block.x - fit.shift) @ whitener, fit.centres @ whitener
    d, stretch = z - means[block.y], n / (n - w)
    left = _positive(1 - w * stretch * (d * d).sum(axis=1))
    scores = np.empty((len(means), len(z)))
    for k, mean in enumerate(means):
        v = (z - mean) * np.where(block.y == k, stretch, 1)[:, None]
        square = (v * v).sum(axis=1) + w * stretch * (v * d).sum(axis=1) ** 2 / left
        scores[k] = np.log(fit.prior[k]) - (divisor - w) * square / 2
    return scores


def _qda(fit: QDAFit, block: Block) -> Floats:
    w, n = block.weights(), fit.counts[block.y]
    own = block.y, np.arange(len(block.y))
    divisor, stretch = n - (0 if fit.mle else 1), n / (n - w)
    square = squared_lengths(block.x, fit.shift, fit.whiteners)[own] / divisor
    left = _positive(1 - w * stretch * square)
    columns = np.count_nonzero(fit.whiteners[0].any(axis=1))
    log_determinant = (
        fit.log_determinants[block.y]
        + columns * np.log(divisor / (divisor - w))
        + np.log(left)
    )
    scores = fit.log_scores(block.x)
    scores[own] = (
        np.log(fit.prior[block.y])
        - (log_determinant + (divisor - w) * stretch**2 * square / left) / 2
    )
    return scores


def _positive(share: Floats) -> Floats:
    return np.where(share > _SINGULAR, share, np.nan)
