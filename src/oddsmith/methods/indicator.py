"""Least squares on class indicators, as a classifier.

The fitted values of a row sum to one, but they leave [0, 1], so they are not
probabilities. With three classes or more, a middle class can be masked.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.blocks import Block, Mapped, Matrix, Source, anywhere
from ..compute.device import beside
from ..compute.jit import Floats
from .base import Names, class_weights
from .factor import aliased_notes, eligible_columns, factorise
from .linear import Linear
from .moments import checked_grams, rough_centre, summarise


@dataclass(frozen=True, slots=True, eq=False)
class IndicatorFit:
    linear: Linear  # a row for each class
    counts: Floats  # (K,)
    prior: Floats  # (K,)
    share_outside: float  # of the training rows' fitted values, outside [0, 1]
    notes: tuple[str, ...]

    def fitted(self, x: Matrix) -> Floats:
        """(K, n)."""
        return self.linear.scores(x)


def fit_indicator(
    source: Source, names: Names, *, intercept: bool = True, prior: Floats | None = None
) -> IndicatorFit:
    """With a prior, the rows are weighted so that the classes have its shares."""
    classes, columns = len(names.classes), source.shape[1]
    counts = class_weights(source, classes)[1]
    if prior is None:
        prior = counts / counts.sum()
    else:
        boost = prior * counts.sum() / counts
        source = Mapped(
            source,
            lambda b: b._replace(weight=b.weights() * beside(boost, b.y)[b.y]),
            columns,
            source.rounding,
            portable=True,
        )
    shift = rough_centre(source) if intercept else np.zeros(columns)
    moments = summarise(source, shift, classes=classes, pooled=True)
    gram = checked_grams(moments, source, names)[0]
    factor = factorise(
        source, gram, shift, eligible_columns(columns, intercept=intercept)
    )
    # Z'Y is the class sums, here moved to the factor's own shift.
    sums = moments.products.sums.copy()
    sums[:, 1:] += sums[:, :1] * (shift - factor.shift)
    beta = sums @ factor.whitener @ factor.whitener.T
    # An indicator's errors are far from equal in variance, so none are given.
    linear = Linear(factor.shift, factor.kept, beta, np.empty((*beta.shape, 0)))

    def outside(block: Block) -> float:
        return float(
            (np.abs(linear.scores(block.x) - 0.5) > 0.5 + 1e-12).mean(axis=0)
            @ block.weights()
        )

    share = anywhere(source).reduce(outside, float.__add__) / float(counts.sum())
    return IndicatorFit(linear, counts, prior, share, aliased_notes(factor, names))
