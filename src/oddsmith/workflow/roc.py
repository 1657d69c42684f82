"""`od.roc` and `od.compare_roc`, for any scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.jit import Bools, Floats
from ..decisions import roc as curves
from ..decisions.intervals import Estimate, p_value, quantile
from ..decisions.labels import Label, position, text
from ..errors import InputError
from ..present.document import Block, Printable, say
from ..present.numbers import count, interval
from .frames import Frame, as_frame, is_pandas
from .labelled import checked_weights, coded, common_length


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Roc(Printable):
    """A ROC curve. A higher score means the positive class; nothing is ever flipped."""

    positive: Label
    auc: float
    variance: float  # DeLong's
    level: float
    _classes: tuple[curves.Scores, curves.Scores]
    _pandas: bool = False
    _prior: float | None = None  # of the positive class, for the precision
    _average: float | None = None  # the precision's, if it is known

    @property
    def interval(self) -> tuple[float, float]:
        return curves.interval(self.auc, self.variance, self.level)

    @property
    def curve(self) -> Frame:
        """A point for each distinct score, calling positive what is at or above it."""
        threshold, false, true = curves.curve(*self._classes)
        rates = {
            "false_positive_rate": false / false[-1],
            "true_positive_rate": true / true[-1],
        }
        return as_frame({"threshold": threshold, **rates}, self._pandas)

    @property
    def precision_recall(self) -> Frame:
        """The same thresholds, with the share of those called positive that are so."""
        threshold, precision, recall = self._precision()
        return as_frame(
            {"threshold": threshold, "precision": precision, "recall": recall},
            self._pandas,
        )

    @property
    def average_precision(self) -> float:
        if self._average is not None:
            return self._average
        _, precision, recall = self._precision()
        return float(precision @ np.diff(recall, prepend=0))

    def _precision(self) -> tuple[Floats, Floats, Floats]:
        threshold, *weights = curves.curve(*self._classes)
        called = np.array(weights)[:, 1:]
        precision = curves.precision(called, called[:, -1], self._prior)
        return threshold[1:], precision, called[1] / called[1, -1]

    def blocks(self) -> list[Block]:
        negative, positive = (count(scores.total) for scores in self._classes)
        bounds = interval(Estimate(self.auc, *self.interval))
        return [
            say(
                f"AUC {self.auc:.4f}"
                + (
                    f" ({100 * self.level:g}% interval {bounds}, DeLong)."
                    if bounds
                    else "."
                ),
                f'The positive class is "{text(self.positive)}": {positive} rows, '
                f"against {negative} others.",
            )
        ]


@dataclass(frozen=True, slots=True, repr=False)
class RocDifference(Printable):
    first_auc: float
    second_auc: float
    difference: float
    std_error: float
    interval: tuple[float, float]
    statistic: float
    p_value: float
    level: float

    def blocks(self) -> list[Block]:
        bounds = interval(Estimate(self.difference, *self.interval), 3)
        return [
            say(
                f"AUC {self.first_auc:.4f} against {self.second_auc:.4f}: a "
                f"difference of {self.difference:.4f} ({100 * self.level:g}% interval "
                f"{bounds}).",
                f"DeLong's paired test: z = {self.statistic:.2f}, p = "
                f"{self.p_value:.3g}.",
            )
        ]


def roc(
    truth: Any,
    score: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    level: float = 0.95,
) -> Roc:
    """The ROC curve of a score for the positive class against all others."""
    weight = checked_weights(weights, common_length(truth=truth, score=score))
    label, is_positive = _positives(truth, positive)
    quantile(level)
    classes = curves.split(is_positive, _scores(score), weight)
    if any(np.isnan(scores.values[[0, -1]]).any() for scores in classes):
        row = int(np.isnan(_scores(score)).argmax())
        raise InputError(
            f"The score is missing (NaN) at row index {row}. Drop such rows first."
        )
    if not all(scores.total for scores in classes):
        raise InputError(
            "One class has no weight, so there is no ROC curve. Check the weights."
        )
    return Roc(label, *curves.area(*classes), level, classes, is_pandas(truth))


def compare_roc(
    truth: Any,
    first: Any,
    second: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    level: float = 0.95,
) -> RocDifference:
    """DeLong's paired test of two scores for the same rows."""
    one, other = (roc(truth, s, positive, weights=weights).auc for s in (first, second))
    weight = checked_weights(weights, len(truth))
    gap, variance = curves.difference(
        _positives(truth, positive)[1], _scores(first), _scores(second), weight
    )
    error = variance**0.5
    z, half = gap / error if error else np.nan, quantile(level) * error
    return RocDifference(
        one, other, gap, error, (gap - half, gap + half), z, float(p_value(z)), level
    )


def _positives(truth: Any, positive: Any) -> tuple[Label, Bools]:
    labels, codes, span = coded(truth, "The truth")
    if len(labels) > 2:
        used = np.bincount(codes.astype(np.int64) - span.start) > 0
        labels, numbers = labels[used], np.array(span)[used].tolist()
    else:
        numbers = list(span)
    classes = labels.tolist()
    if len(classes) < 2:
        raise InputError(
            f'The truth has only one class, "{text(classes[0])}", so there is no ROC '
            "curve. Include rows of another."
        )
    if positive is None and len(classes) > 2:
        raise InputError(
            f"The truth has {len(classes)} classes. Name the positive one, to set it "
            "against the rest."
        )
    at = 1 if positive is None else position(positive, classes, "positive")
    return classes[at], codes == numbers[at]


def _scores(score: Any) -> Floats:
    try:
        values = np.asarray(score, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The score must be numbers, such as the positive class's probability."
        ) from None
    if values.ndim != 1:
        raise InputError(
            f"The score has shape {values.shape}. Give one column: the positive "
            "class's probability."
        )
    return values
