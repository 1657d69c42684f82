"""Linear and quadratic discriminant analysis.

    LDA: δₖ = x'Σ⁻¹μₖ - μₖ'Σ⁻¹μₖ / 2 + log πₖ
    QDA: δₖ = -(x - μₖ)'Σₖ⁻¹(x - μₖ) / 2 - (log det Σₖ) / 2 + log πₖ

Priors shift the scores, and never change a covariance.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.blocks import Matrix, Source
from ..compute.device import beside
from ..compute.jit import Floats
from ..compute.scores import linear_scores, squared_lengths
from ..errors import InputError
from .base import Names, by_blocks
from .covariance import Classes, Shrinkage
from .moments import Moments, rough_centre, summarise

MOST_COVARIANCE_CELLS = 100_000_000  # over all classes: 800 MB


@dataclass(frozen=True, slots=True, eq=False)
class LDAFit:
    shift: Floats  # (p,): the prior-weighted mean, about which all below is stated
    counts: Floats  # (K,)
    prior: Floats  # (K,)
    centres: Floats  # (K, p): the class means, less the shift
    covariance: Floats  # (p, p), pooled
    whitener: Floats  # (p, p): W'ΣW = I
    beta: Floats  # (K, 1 + p): δₖ = βₖ · [1, x - shift]
    scaling: Floats  # (d, 1 + p): the discriminant coordinates, likewise
    singular_values: Floats  # (all coordinates,): between over within deviation
    shrinkage: float
    mle: bool
    notes: tuple[str, ...]

    @property
    def means(self) -> Floats:
        return self.shift + self.centres

    @property
    def proportion_of_trace(self) -> Floats:
        squares = self.singular_values**2
        return squares / squares.sum() if squares.any() else squares

    def log_scores(self, x: Matrix) -> Floats:
        return by_blocks(
            lambda b: linear_scores(b, self.shift, self.beta),
            x,
            len(self.beta),
            expand=False,
            portable=True,
        )

    def coordinates(self, x: Matrix) -> Floats:
        """(d, n). Within a class they are uncorrelated, with variance 1."""
        return by_blocks(
            lambda b: linear_scores(b, self.shift, self.scaling),
            x,
            len(self.scaling),
            portable=True,
        )


@dataclass(frozen=True, slots=True, eq=False)
class QDAFit:
    shift: Floats  # (p,)
    counts: Floats  # (K,)
    prior: Floats  # (K,)
    centres: Floats  # (K, p): the class means, less the shift
    covariances: Floats  # (K, p, p)
    whiteners: Floats  # (K, ≥ p, 1 + p): as `squared_lengths` takes them
    log_determinants: Floats  # (K,)
    shrinkage: Floats  # (K,)
    mle: bool
    notes: tuple[str, ...]

    @property
    def means(self) -> Floats:
        return self.shift + self.centres

    def log_scores(self, x: Matrix) -> Floats:
        constant = (np.log(self.prior) - self.log_determinants / 2)[:, None]

        def score(block: Floats) -> Floats:
            lengths = squared_lengths(block, self.shift, self.whiteners)
            return beside(constant, block) - lengths / 2

        return by_blocks(score, x, len(self.prior), portable=True)


def fit_lda(
    source: Source,
    names: Names,
    *,
    prior: Floats | None = None,
    mle: bool = False,
    shrinkage: Shrinkage = None,
    rank: int | None = None,
    moments: Moments | None = None,
) -> LDAFit:
    """With `rank`, classify in only that many of the discriminant coordinates."""
    count = len(names.classes)
    moments = moments or summarise(
        source, rough_centre(source), classes=count, pooled=True
    )
    classes = Classes(source, names, moments, mle=mle)
    spread = classes.spread(None, shrinkage)
    total = classes.counts.sum()
    prior = classes.counts / total if prior is None else prior
    shift = classes.shift + prior @ classes.centres
    centres = classes.centres - (shift - classes.shift)  # about the shift as rounded
    offset = prior @ centres

    white = (centres - offset) @ spread.whitener
    between = white * np.sqrt(total * prior / (count if mle else count - 1))[:, None]
    _, values, axes = np.linalg.svd(between, full_matrices=False)
    most = min(count - 1, int(classes.eligible[1:].sum()))
    if rank is not None and not 1 <= rank <= most:
        raise InputError(
            f"The rank must be from 1 to {most}, the number of discriminant "
            f"coordinates that these classes and predictors have, not {rank}."
        )
    axes = axes[: rank or most]
    # An axis's sign is arbitrary. Point it towards the last class.
    axes *= np.where(axes @ white[-1] < 0, -1, 1)[:, None]
    if rank is not None:
        white = white @ axes.T @ axes
    beta, scaling = (_about(rows @ spread.whitener.T, offset) for rows in (white, axes))
    beta[:, 0] += np.log(prior) - (white**2).sum(axis=1) / 2
    return LDAFit(
        shift,
        classes.counts,
        prior,
        centres,
        spread.covariance,
        spread.whitener,
        beta,
        scaling,
        values[:most],
        spread.shrinkage,
        mle,
        classes.notes,
    )


def fit_qda(
    source: Source,
    names: Names,
    *,
    prior: Floats | None = None,
    mle: bool = False,
    shrinkage: Shrinkage = None,
    moments: Moments | None = None,
) -> QDAFit:
    count, columns = len(names.classes), source.shape[1]
    if count * columns**2 > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"Cannot fit QDA: {count} covariances of {columns:,} columns exceed the "
            f"limit of {MOST_COVARIANCE_CELLS:,} cells. Use LDA, or fewer predictors."
        )
    moments = moments or summarise(source, rough_centre(source), classes=count)
    classes = Classes(source, names, moments, mle=mle)
    before = classes.eligible
    spreads = [classes.spread(k, shrinkage) for k in range(count)]
    if not np.array_equal(before, classes.eligible):  # all must use the same columns
        spreads = [classes.spread(k, shrinkage) for k in range(count)]
    whiteners = np.zeros((count, columns + -columns % 4, 1 + columns))
    for k, spread in enumerate(spreads):
        whiteners[k, :columns] = _about(spread.whitener.T, classes.centres[k])
    return QDAFit(
        classes.shift,
        classes.counts,
        classes.counts / classes.counts.sum() if prior is None else prior,
        classes.centres,
        np.stack([spread.covariance for spread in spreads]),
        whiteners,
        np.array([spread.log_determinant for spread in spreads]),
        np.array([spread.shrinkage for spread in spreads]),
        mle,
        classes.notes,
    )


def _about(slopes: Floats, centre: Floats) -> Floats:
    """Coefficients of [1, x] for the scores slopes · (x - centre)."""
    return np.ascontiguousarray(np.column_stack([-slopes @ centre, slopes]))
