"""What one fold's fit can take from the others', without changing any answer.

Least squares and the discriminants summarise each fold once, and fit a training
set by merging the other folds' summaries. Logistic regression starts from the
previous fold's estimate.
"""

import copy
import functools
from typing import Any

from ..compute.blocks import Rows
from ..methods.logistic import LogisticFit
from ..methods.moments import Moments, rough_centre, summarise
from ..tables.expressions import learns
from .batched import Batches
from .catalogue import Fit, Method
from .folds import Round
from .training import Training

_MOST_FOLDS = 50  # merging is quadratic in the folds
_MOST_CELLS = 20_000_000  # of all the summaries that are held at once


class Reuse:
    """For one method, over one partition of the rows into folds, or else any splits."""

    def __init__(self, training: Training, method: Method, pieces: Round) -> None:
        self._previous: Fit | None = None
        self._summaries: list[Moments] = []
        design, classes = training.design, len(training.question.classes)
        # Scales and knots are learned anew in each fold, so the columns differ.
        self._same_columns = not any(
            learns(node) for term in training.terms for node in term
        )
        splits = [] if isinstance(training.cases, Batches) else pieces.first()
        partition = (
            all(split.train is None for split in splits)
            and 0 < len(splits) <= _MOST_FOLDS
        )
        cells = len(splits) * max(classes, 1) * sum(design.widths) ** 2
        if (
            method.name in ("least-squares", "lda", "qda")
            and self._same_columns
            and partition
            and cells < _MOST_CELLS
        ):
            rows = training.cases.rows(design)
            shift = rough_centre(rows, target=not classes) * (
                design.intercept or classes > 0
            )
            self._summaries = [
                summarise(
                    Rows(*rows.compact.take(split.test)),
                    shift,
                    classes=classes,
                    pooled=method.name == "lda",
                )
                for split in splits
            ]

    def options(self, fold: int) -> dict[str, Any]:
        if others := self._summaries[:fold] + self._summaries[fold + 1 :]:
            return {
                "moments": functools.reduce(
                    Moments.merge, others[1:], copy.deepcopy(others[0])
                )
            }
        previous = self._previous
        if (
            isinstance(previous, LogisticFit)
            and self._same_columns
            and not previous.firth
        ):
            return {"start": previous.linear}
        return {}

    def remember(self, fit: Fit) -> None:
        self._previous = fit if isinstance(fit, LogisticFit) else None
