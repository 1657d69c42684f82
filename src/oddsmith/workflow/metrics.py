"""`od.confusion` and `od.roc`, for any decisions and scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import NO_FLOATS, Bools, Floats
from ..decisions import roc as curves
from ..decisions.confusion import RATE_NAMES, count_pairs, rates
from ..decisions.intervals import Estimate, p_value, quantile
from ..decisions.labels import Label, encode, narrow_range, position, text
from ..decisions.prior import shares
from ..errors import InputError, listed
from ..present import decisions as shown
from ..present.document import Block, Printable, say
from ..present.numbers import count, interval
from .frames import Frame, as_frame, is_pandas

_MOST_LABELS = 2_000


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Confusion(Printable):
    """Counts with the truth in rows and the decision in columns.

    Every rate is an attribute under each of its names: `sensitivity`, `recall`,
    `type_i_error` and so on. One that is undefined is NaN.
    """

    classes: tuple[Label, ...]
    actions: tuple[Label, ...]
    counts: Floats  # (classes, actions)
    positive: Label | None
    prior: Floats | None = None  # weights the rates, and not the counts
    pandas: bool = field(default=False, metadata={"saved": False})

    @property
    def matrix(self) -> NDArray[Any]:
        """The counts, as integers unless weights made them fractional."""
        return self.counts if (self.counts % 1).any() else self.counts.astype(np.int64)

    @property
    def table(self) -> Frame:
        """A row for each true class, and a column for each decision."""
        columns = {text(a): self.matrix[:, i] for i, a in enumerate(self.actions)}
        label = "true class" if "truth" in columns else "truth"
        return as_frame({label: list(self.classes), **columns}, self.pandas)

    def estimates(
        self, positive: Any = None, *, level: float = 0.95
    ) -> dict[str, Estimate]:
        """Each rate with Wilson's interval, for one class against the rest."""
        positive = self.positive if positive is None else positive
        at = None if positive is None else position(positive, self.classes, "positive")
        correct = np.array(
            [[text(a) == text(c) for a in self.actions] for c in self.classes]
        )
        if not correct.any():  # the actions name no class, so none is right or wrong
            return {}
        return rates(self.counts, correct, at, self.prior, level)

    def rates(self, *, level: float = 0.95) -> Frame:
        """The rates as a table. Beyond two classes, each class against the rest."""
        each = [self.positive] if len(self.classes) == 2 else self.classes
        rows = [
            (c, name, *e)
            for c in each
            for name, e in self.estimates(c, level=level).items()
        ]
        names = ("class", "rate", "value", "conf_low", "conf_high")
        return as_frame(
            {name: np.array([row[i] for row in rows]) for i, name in enumerate(names)},
            self.pandas,
        )

    def __getattr__(self, name: str) -> float:
        if name not in RATE_NAMES:
            raise AttributeError(f"Confusion has no attribute {name!r}")
        if found := self.estimates().get(RATE_NAMES[name]):
            return found.value
        if self.positive is None and name not in ("accuracy", "error_rate"):
            raise InputError(
                f"With {len(self.classes)} classes, {name} needs a positive class. "
                "Give one, or use .rates()."
            )
        return np.nan

    def grid(self) -> Block:
        return shown.confusion(
            [*map(text, self.classes)], [*map(text, self.actions)], self.counts
        )

    def blocks(self) -> list[Block]:
        positive = (
            []
            if self.positive is None
            else [say(f'The positive class is "{text(self.positive)}".')]
        )
        return [self.grid(), *positive, shown.metrics(self.estimates())]

    def to_dict(self) -> dict[str, Any]:
        found = {name: estimate.value for name, estimate in self.estimates().items()}
        labels = {
            "classes": self.classes,
            "actions": self.actions,
            "positive": self.positive,
        }
        return {**labels, "counts": self.matrix, **found}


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

    @property
    def interval(self) -> tuple[float, float]:
        half = quantile(self.level) * self.variance**0.5
        return float(np.maximum(self.auc - half, 0)), float(
            np.minimum(self.auc + half, 1)
        )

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
        threshold, precision, recall, _ = self._precision()
        return as_frame(
            {"threshold": threshold, "precision": precision, "recall": recall},
            self._pandas,
        )

    @property
    def average_precision(self) -> float:
        return self._precision()[3]

    def _precision(self) -> tuple[Floats, Floats, Floats, float]:
        threshold, false, true = curves.curve(*self._classes)
        if self._prior is not None:
            false, true = (
                false / false[-1] * (1 - self._prior),
                true / true[-1] * self._prior,
            )
        return threshold[1:], *curves.precision_recall(false, true)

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


def confusion(
    truth: Any,
    decision: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    prior: Mapping[Any, float] | None = None,
) -> Confusion:
    """Count decisions against the truth. Labels are matched by name.

    With two classes, the positive one is the last in sorted order unless given.
    A decision that is no class, such as "refer", gets a column of its own.
    """
    weight = _weights(weights, _common_length(truth=truth, decision=decision))
    sides = threads.each(
        lambda side: _coded(*side), [(truth, "The truth"), (decision, "The decision")]
    )
    (labels, row_codes, row_range), (chosen, column_codes, column_range) = sides
    counts = count_pairs(row_codes, column_codes, row_range, column_range, weight)
    true, decided = counts.any(axis=1), counts.any(axis=0)
    rows, columns, counts = (
        labels[true].tolist(),
        chosen[decided].tolist(),
        counts[true][:, decided],
    )
    if isinstance(rows[0], str) or isinstance(columns[0], str):
        columns = [next((c for c in rows if text(c) == text(a)), a) for a in columns]
    alike = isinstance(rows[0], str) == isinstance(columns[0], str)
    if not any(action in rows for action in columns) and (len(rows) > 1 or not alike):
        raise InputError(
            f"The decisions, {listed(map(text, columns))}, name none of the true "
            "classes, "
            f"{listed(map(text, rows))}. Use the same labels in both."
        )
    # With one true class, the other is known only from the decisions.
    classes = sorted({*rows, *columns}) if len(rows) == 1 and alike else rows
    actions = [*classes, *(a for a in columns if a not in classes)]
    full = np.zeros((len(classes), len(actions)))
    full[
        np.ix_([classes.index(c) for c in rows], [actions.index(a) for a in columns])
    ] = counts
    if positive is not None:
        positive = classes[position(positive, classes, "positive")]
    elif len(classes) == 2:
        positive = classes[1]
    given = None if prior is None else shares(prior, classes)
    return Confusion(
        tuple(classes), tuple(actions), full, positive, given, is_pandas(truth)
    )


def roc(
    truth: Any,
    score: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    level: float = 0.95,
) -> Roc:
    """The ROC curve of a score for the positive class against all others."""
    weight = _weights(weights, _common_length(truth=truth, score=score))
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
    weight = _weights(weights, len(truth))
    gap, variance = curves.difference(
        _positives(truth, positive)[1], _scores(first), _scores(second), weight
    )
    error = variance**0.5
    z, half = gap / error if error else np.nan, quantile(level) * error
    return RocDifference(
        one, other, gap, error, (gap - half, gap + half), z, float(p_value(z)), level
    )


def _coded(values: Any, role: str) -> tuple[NDArray[Any], NDArray[Any], range]:
    """Labels, and for each row an integer from a range as long as they are."""
    array = _labels(values)
    if (
        isinstance(array, np.ndarray)
        and array.ndim == 1
        and (span := narrow_range(array))
    ):
        return np.array(span).astype(array.dtype), array, span
    labels, codes = encode(array, role)
    if len(labels) > _MOST_LABELS:
        raise InputError(
            f"{role} has {len(labels):,} different values, and the limit is "
            f"{_MOST_LABELS:,}. "
            "Give class labels here, not scores."
        )
    return labels, codes, range(len(labels))


def _labels(values: Any) -> Any:
    """An array, or a pandas column of text, which codes itself faster."""
    if is_pandas(values) and values.ndim == 1 and values.dtype.kind not in "biuf":
        return values
    return np.asarray(
        values, object if isinstance(values, list) and None in values else None
    )


def _positives(truth: Any, positive: Any) -> tuple[Label, Bools]:
    labels, codes, span = _coded(truth, "The truth")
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


def _common_length(**columns: Any) -> int:
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or not all(lengths.values()):
        found = " and ".join(
            f"the {name} has {length:,}" for name, length in lengths.items()
        )
        raise InputError(f"Each row needs one value of each, but {found}.")
    indexes = [
        values.index
        for values in columns.values()
        if is_pandas(values) and hasattr(values, "index")
    ]
    for index in indexes[1:]:
        if (
            not index.equals(indexes[0])
            and index.is_unique
            and index.isin(indexes[0]).all()
        ):
            raise InputError(
                "The columns have the same pandas index in different orders. Align "
                "them first."
            )
    return next(iter(lengths.values()))


def _weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return NO_FLOATS
    weight = np.asarray(weights, np.float64)
    if (
        weight.shape != (rows,)
        or not ((weight >= 0) & (weight < np.inf)).all()
        or not weight.any()
    ):
        raise InputError(
            f"The weights must be {rows:,} finite numbers, none negative and not all "
            "zero."
        )
    return weight
