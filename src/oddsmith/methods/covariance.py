"""Class means and covariances, and the whiteners that LDA and QDA score with.

Divisors are n - K and nₖ - 1, as in R, or n and nₖ for maximum likelihood.
Weights are repeated rows.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..compute.blocks import Block, Mapped, Source
from ..compute.device import beside
from ..compute.jit import Bools, Floats, Ints
from ..errors import InputError, counted, listed
from .base import Names
from .factor import (
    Factor,
    aliased_notes,
    eligible_columns,
    factor_exactly,
    factor_quickly,
    factorise,
)
from .moments import Moments, checked_grams, summarise

Shrinkage = float | Literal["auto"] | None


@dataclass(frozen=True, slots=True, eq=False)
class Spread:
    """A covariance Σ, and W with W'ΣW = I. W is triangular, and zero where not kept."""

    covariance: Floats  # (p, p)
    whitener: Floats  # (p, p)
    shrinkage: float = 0.0

    @property
    def log_determinant(self) -> float:
        diagonal = self.whitener.diagonal()
        return -2 * float(np.log(diagonal[diagonal > 0]).sum())


class Classes:
    """The moments of each class, with the source to turn to if they are not enough."""

    def __init__(
        self, source: Source, names: Names, moments: Moments, *, mle: bool
    ) -> None:
        self.source, self.names, self.mle = source, names, mle
        self.shift, self.rows = moments.shift, moments.rows
        self.grams = checked_grams(moments, source, names)
        sums = moments.products.sums
        self.counts: Floats = sums[:, 0]
        self.centres: Floats = sums[:, 1:] / sums[:, :1]  # the means, less the shift
        self.notes: tuple[str, ...] = ()
        self.eligible = eligible_columns(self.shift.size) & (
            self.grams.sum(axis=0).diagonal() > 0
        )
        self._searched = False  # whether `eligible` is free of aliased columns yet
        self._pooled: Floats | None = None
        if not self.eligible.all():
            constant = listed(
                names.columns[j] for j in np.flatnonzero(~self.eligible[1:]).tolist()
            )
            self.notes = (f"Left out for being constant: {constant}.",)

    def spread(self, k: int | None, shrinkage: Shrinkage) -> Spread:
        """Of class k, or pooled over the classes if k is None."""
        chosen = slice(None) if k is None else slice(k, k + 1)
        counts, centres = self.counts[chosen], self.centres[chosen]
        divisor = float(counts.sum()) - (0 if self.mle else len(counts))
        if divisor <= 0 or self.rows[chosen].sum() <= len(counts):
            raise self._too_few(k)
        if shrinkage:
            return self._shrunk(k, divisor, shrinkage)
        raw = self.grams[chosen].sum(axis=0)
        scatter = np.zeros_like(raw)
        scatter[0, 0] = raw[0, 0]
        scatter[1:, 1:] = raw[1:, 1:] - (centres.T * counts) @ centres
        factor = self._factor(k, scatter, raw.diagonal())
        whitener = np.zeros_like(scatter)
        whitener[:, factor.kept] = factor.whitener
        if not factor.fast:
            scatter = factor.upper[1:].T @ factor.upper[1:]
        return Spread(scatter[1:, 1:] / divisor, whitener[1:, 1:] * divisor**0.5)

    def _factor(self, k: int | None, scatter: Floats, size: Floats) -> Factor:
        factor = factor_quickly(
            scatter, self.shift, self.eligible, self.source.rounding, size
        )
        if factor and np.array_equal(factor.kept, self.eligible):
            return factor
        if not self._searched:
            self._drop_aliased()
            return self._factor(k, scatter, size)
        free = self.rows.sum() - len(self.rows) if k is None else self.rows[k] - 1
        if free < self.eligible[1:].sum():
            raise self._too_few(k)
        centred, gram, size = self._centred(k)
        factor = factor_exactly(centred, gram, 0 * self.shift, self.eligible, size=size)
        if (lost := np.flatnonzero((self.eligible & ~factor.kept)[1:])).size:
            flat = self._flat(gram, size)[lost]
            raise self._singular(
                k, lost[flat] if flat.any() else lost, constant=bool(flat.any())
            )
        return factor

    def _drop_aliased(self) -> None:
        """Leave out the columns that repeat others in all the rows together."""
        gram = self.grams.sum(axis=0)
        self._searched = True
        factor = factorise(self.source, gram, self.shift, self.eligible)
        # With as many columns as rows, the rest are aliased by accident.
        if factor.kept.sum() < self.rows.sum():
            self.eligible, self.notes = factor.kept, aliased_notes(factor, self.names)

    def _centred(self, k: int | None) -> tuple[Source, Floats, Floats]:
        """The rows less their class's mean, their G, and each column's size before."""

        def centre(block: Block) -> Block:
            if k is not None:
                block = block.take(np.flatnonzero(block.y == k))
            shift, centres = beside(self.shift, block.x), beside(self.centres, block.x)
            return block._replace(x=block.x - shift - centres[block.y])

        centred = Mapped(
            self.source, centre, self.shift.size, self.source.rounding, portable=True
        )
        gram = summarise(centred, 0 * self.shift).products.grams()[0]
        chosen = slice(None) if k is None else slice(k, k + 1)
        means = np.abs(self.shift) + np.abs(self.centres[chosen])
        return (
            centred,
            gram,
            np.sqrt(gram.diagonal()[1:] + self.counts[chosen] @ means**2),
        )

    def _flat(self, gram: Floats, size: Floats) -> Bools:
        """The columns that vary within classes by no more than their rounding."""
        return np.asarray(gram.diagonal()[1:] <= (size * self.source.rounding) ** 2)

    def _shrunk(self, k: int | None, divisor: float, shrinkage: float | str) -> Spread:
        """(1 - s) Σ + s μ D: D the pooled variances, μ the mean ratio of Σ's to them.

        That target does not depend on the columns' units. "auto" takes s from the
        oracle-approximating formula of Chen, Wiesel, Eldar and Hero (2010).
        """
        if self._pooled is None:
            _, self._pooled, size = self._centred(None)
            if (
                flat := np.flatnonzero(
                    self._flat(self._pooled, size) & self.eligible[1:]
                )
            ).size:
                raise self._singular(None, flat, constant=True)
        kept = np.flatnonzero(self.eligible[1:])
        gram = self._pooled if k is None else self._centred(k)[1]
        covariance = gram[1:, 1:] / divisor
        scale = np.sqrt(self._pooled.diagonal()[1 + kept])
        scaled = covariance[np.ix_(kept, kept)] / np.outer(scale, scale)
        p, trace, square = kept.size, scaled.trace(), float((scaled**2).sum())
        if isinstance(shrinkage, str):
            below = (divisor + 1 - 2 / p) * (square - trace**2 / p)
            above = (1 - 2 / p) * square + trace**2
            shrinkage = above / below if below > above else 1.0
        scaled = (1 - shrinkage) * scaled + shrinkage * trace / p * np.eye(p)
        factor = factor_quickly(scaled, np.zeros(p - 1), np.ones(p, bool))
        if factor is None or not factor.kept.all():
            raise InputError(
                f"A shrinkage of {shrinkage:g} leaves the covariance {self._of(k)} "
                "nearly singular. Use a larger one."
            )
        whitener = np.zeros_like(covariance)
        whitener[np.ix_(kept, kept)] = factor.whitener / scale[:, None]
        covariance[np.ix_(kept, kept)] = scaled * np.outer(scale, scale)
        return Spread(covariance, whitener, float(shrinkage))

    def _of(self, k: int | None) -> str:
        return (
            "within the classes"
            if k is None
            else f'within class "{self.names.classes[k]}"'
        )

    def _too_few(self, k: int | None) -> InputError:
        columns = int(self.eligible[1:].sum())
        need = f"a covariance for {counted(columns, 'predictor')} needs at least"
        if k is None:
            have = min(self.rows.sum(), self.counts.sum())
            return InputError(
                f"Cannot fit LDA: there are {counted(have, 'row')} in {len(self.rows)} "
                f"classes, and {need} {columns + len(self.rows):,}. Use "
                'shrinkage="auto", or use fewer predictors.'
            )
        have = min(self.rows[k], self.counts[k])
        return InputError(
            f'Cannot fit QDA: class "{self.names.classes[k]}" has '
            f"{counted(have, 'row')}, and {need} {columns + 1:,}. Use LDA, which "
            "pools the classes, or use fewer predictors."
        )

    def _singular(self, k: int | None, columns: Ints, *, constant: bool) -> InputError:
        names = listed(self.names.columns[j] for j in columns)
        cause = "constant" if constant else "determined by the other predictors"
        them = "it" if len(columns) == 1 else "them"
        remedy = (
            f"Drop {them}, or use logistic regression."
            if k is None
            else f'Drop {them}, use LDA, or use shrinkage="auto".'
        )
        return InputError(
            f"Cannot fit {'LDA' if k is None else 'QDA'}: {names} "
            f"{'is' if len(columns) == 1 else 'are'} {cause} {self._of(k)}. {remedy}"
        )
