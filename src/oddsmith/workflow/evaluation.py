"""How predictions fare against the truth: every metric, with its interval.

Each is worked out piece by piece, and rows in memory are one piece.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.blocks import Rows
from ..compute.jit import Floats
from ..compute.ordered import Ordered
from ..compute.pieces import Pieces, each, source_of, summed
from ..decisions import calibration, rule
from ..decisions import roc as curves
from ..decisions.confusion import RATE_NAMES
from ..decisions.intervals import Estimate
from ..decisions.labels import position
from ..errors import InputError, listed, suggestion
from ..methods import options
from ..present import decisions as shown
from ..present.document import Block, Grid, Heading, Printable
from ..present.numbers import number
from . import summary
from .assessment import Assessment
from .batched import require_rows
from .cases import Cases
from .confusion import Confusion
from .frames import Frame, as_frame, plain
from .predictor import Judged, Predictions
from .question import Question
from .roc import Roc
from .tested import Tested

_MEANS = ("loss", "log_loss", "brier")
_BY_CLASS = ("sensitivity", "specificity", "precision", "auc")
_MOST_DRAWN = 100_000


class Evaluation(Printable):
    """Metrics by name, as `evaluation["auc"]`, or all of them in `table`.

    Rows count by their weight, under the model's prior. What is undefined is NaN.
    """

    def __init__(
        self,
        question: Question,
        judged: Pieces[Judged],
        *,
        repeats: bool,
        basis: str,
        notes: list[str] | None = None,
        pandas: bool = False,
    ) -> None:
        """`repeats`: the weights are repeated rows."""
        self.question, self.basis, self.notes = question, basis, notes or []
        self._tested, self._pandas = Tested(question, judged, repeats=repeats), pandas
        self._most_points: int | None = None  # of a curve
        self._grouped, self._probable = self._tested.pieces.map(
            lambda p: (p[0].groups is not None, p[1].probable)
        ).first()
        if question.prior is not None and not (rows := self._tested.rows).all():
            absent = (question.class_names[k] for k in np.flatnonzero(rows == 0))
            raise InputError(
                f"The test rows have no row of class {listed(absent)}, so nothing can "
                "be weighted to the prior. Include some."
            )

    def __getitem__(self, name: str) -> float:
        if (found := self.metrics.get(RATE_NAMES.get(name, name))) is None:
            raise KeyError(
                f'There is no metric "{name}" here. {suggestion(name, self.metrics)}'
            )
        return found.value

    def __getstate__(self) -> dict[str, Any]:
        """Rows on a disk or a cluster stay behind, so the summary goes instead."""
        if (tested := self._tested.portable()) is not self._tested:
            self._settle()
        return vars(self) | {"_tested": tested}

    @functools.cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Each metric's value and 95% interval."""
        question = self.question
        if not question.classes:
            return self._numeric_metrics()
        probable = self._probable
        loss, *scores = self._tested.means(
            lambda cases, made: [
                made.losses(question, cases),
                *(_scoring_rules(cases, made) if probable else ()),
            ]
        )
        constant = summed(
            self._tested.map(
                lambda cases, _, how: (
                    rule.constant_losses(cases.y, how.weight, cases.cost),
                    how.weight.sum(),
                )
            ),
            lambda p: np.append(p[0], 1) * p[1],
        )
        found = {
            "loss": loss.estimate(),
            "constant_loss": Estimate(float(constant[:-1].min() / constant[-1])),
            **self.confusion.estimates(),
        }
        if question.positive is not None:
            found |= self._ranking_metrics(question.positive)
        if probable:
            found |= {"log_loss": scores[0].estimate(), "brier": scores[1].estimate()}
            found |= self._calibration_metrics()
        if not self._grouped:
            return found
        # The other intervals take the rows to be independent, which these are not.
        return {
            name: e if name in _MEANS else Estimate(e.value)
            for name, e in found.items()
        }

    @property
    def table(self) -> Frame:
        values = np.array(list(self.metrics.values())).T.copy()
        columns = dict(zip(("value", "conf_low", "conf_high"), values, strict=True))
        return as_frame({"metric": list(self.metrics), **columns}, self._pandas)

    @property
    def truth(self) -> NDArray[Any]:
        """Each row's class code or number, gathered into memory."""
        return self._gathered(lambda cases, _: cases.y)

    @property
    def predicted(self) -> Floats:
        """Likewise its prediction: (n,), or (K, n) for classes."""
        return self._gathered(lambda _, made: made.values)

    @property
    def confusion(self) -> Confusion:
        self._require_classes("a confusion matrix")
        return replace(self._assessment.confusion, pandas=self._pandas)

    def by_class(self) -> Frame:
        """Each class against the rest."""
        columns = {name: own.copy() for name, own in self._by_class.items()}
        return as_frame({"class": list(self.question.classes), **columns}, self._pandas)

    def roc(self, positive: Any = None) -> Roc:
        """The ROC and precision-recall curves of a class against the rest."""
        k = self._class(positive, "a ROC curve")
        if (scores := self._ranked(k)) is None:
            raise InputError("The rows are all of one class, so there is no ROC curve.")
        auc, variance, average = curves.measures(scores, self._share(k))
        values, sums = scores.table(self._most_points, highest=False)
        return Roc(
            self.question.classes[k],
            auc,
            variance,
            0.95,
            (curves.Scores(values, sums[0]), curves.Scores(values, sums[1])),
            self._pandas,
            self._share(k),
            average,
        )

    def calibration(self, positive: Any = None, *, bins: int = 10) -> Frame:
        """The observed share of a class against its predicted probability, in bins."""
        k, bins = (
            self._class(positive, "a calibration curve"),
            options.whole("bins", bins),
        )
        pieces = self._tested.map(
            lambda cases, made, how: (cases.y == k, made.values[k], how.weight)
        )
        return as_frame(calibration.curve(pieces, bins), self._pandas)

    def thresholds(self) -> Frame:
        """For two classes: the loss and errors of deciding positive above a score."""
        question = self.question
        if len(question.classes) != 2 or question.actions != question.classes:
            raise InputError("A threshold needs two classes, and no other action.")
        k = question.positive or 0
        pieces = self._tested.map(
            lambda cases, made, how: (
                made.values[k],
                rule.threshold_amounts(cases.y, how.weight, cases.cost, k),
            )
        )
        found = rule.by_threshold(Ordered(pieces), self._most_points)
        return as_frame(found, self._pandas)

    def blocks(self) -> list[Block]:
        question = self.question
        blocks = [
            Heading(f"Evaluation, {self.basis}"),
            summary.opening(question, self._tested.count),
        ]
        blocks += [self.confusion.grid()] if question.classes else []
        blocks.append(shown.metrics(self.metrics))
        if len(question.classes) > 2:
            columns = self._by_class
            rows = [
                [name, *(number(columns[c][k]) for c in _BY_CLASS)]
                for k, name in enumerate(question.class_names)
            ]
            blocks.append(
                Grid(
                    [
                        "Against the rest",
                        "Sensitivity",
                        "Specificity",
                        "Precision",
                        "AUC",
                    ],
                    rows,
                )
            )
        return [*blocks, *summary.closing(self.notes)]

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "n": self._tested.count,
            **{name: e.value for name, e in self.metrics.items()},
        }
        found["intervals"] = {name: e[1:] for name, e in self.metrics.items()}
        found |= (
            {"confusion": self.confusion.to_dict()} if self.question.classes else {}
        )
        return dict(plain({**found, "notes": self.notes}))

    def _require_classes(self, what: str) -> None:
        if not self.question.classes:
            raise InputError(f"The target is a number, and only classes have {what}.")

    def _class(self, positive: Any, what: str) -> int:
        self._require_classes(what)
        question = self.question
        if positive is None and question.positive is None:
            raise InputError(
                f"With {len(question.classes)} classes, name the one to draw {what} "
                "for."
            )
        return (
            question.positive or 0
            if positive is None
            else position(positive, question.classes, "positive")
        )

    def _settle(self) -> None:
        """Work out all that printing shows, while the rows can be reached."""
        self.blocks()

    @functools.cached_property
    def _by_class(self) -> dict[str, Floats]:
        confusion = self.confusion
        rows = [
            confusion.estimates(label) | self._ranking_metrics(k)
            for k, label in enumerate(self.question.classes)
        ]
        return {
            name: np.array([row.get(name, Estimate(np.nan)).value for row in rows])
            for name in _BY_CLASS
        }

    @functools.cached_property
    def _assessment(self) -> Assessment:
        return Assessment.of(self.question, self._tested.pieces, self.basis)

    def _to_draw(self) -> "Evaluation":
        """The same, with no more points on a curve than a plot could show."""
        same = object.__new__(Evaluation)  # a copy would leave the rows behind
        vars(same).update(vars(self), _most_points=_MOST_DRAWN)
        return same

    def _gathered(
        self, part: Callable[[Cases, Predictions], NDArray[Any]]
    ) -> NDArray[Any]:
        require_rows(self._tested.count, 2 * max(len(self.question.classes), 1))
        parts = each(self._tested.pieces, lambda piece: part(*piece).copy())
        return np.concatenate(parts, axis=-1)

    def _share(self, k: int) -> float | None:
        return None if (prior := self.question.prior) is None else float(prior[k])

    def _ranked(self, k: int) -> Ordered | None:
        """Class k's scores, with the others' weight and its own; None without both."""
        totals, prior = self._tested.weight, self.question.prior
        others, factor = np.arange(len(totals)) != k, np.ones(len(totals))
        if not (totals[k] and totals[others].any()):
            return None
        if prior is not None:
            # The prior mixes the other classes, but adds no rows to either side.
            factor[others] = (prior / totals)[others] * totals[others].sum()
            factor[others] /= prior[others].sum()

        def amounts(piece: Judged) -> tuple[Floats, list[Floats]]:
            cases, made = piece
            weight = factor[cases.y] * (cases.weight if cases.weight.size else 1)
            return made.values[k], [weight * (cases.y != k), weight * (cases.y == k)]

        return Ordered(self._tested.pieces.map(amounts))

    def _ranking_metrics(self, k: int) -> dict[str, Estimate]:
        if (scores := self._ranked(k)) is None:
            return {"auc": Estimate(np.nan), "average_precision": Estimate(np.nan)}
        auc, variance, average = curves.measures(scores, self._share(k))
        return {
            "auc": Estimate(auc, *curves.interval(auc, variance, 0.95)),
            "average_precision": Estimate(average),
        }

    def _calibration_metrics(self) -> dict[str, Estimate]:
        """Undefined if any probability is exactly 0 or 1."""
        question, tested = self.question, self._tested
        if len(question.classes) != 2 or (k := question.positive) is None:
            return {}
        found = Estimate(np.nan), Estimate(np.nan)
        certain = tested.pieces.reduce(lambda p: not p[1].values.all(), operator.or_)
        if tested.rows.all() and not certain:
            # Back from the prior to the sample's shares.
            ratio = (
                np.ones(2) if question.prior is None else tested.weight / question.prior
            )

            def regression(piece: Judged) -> Rows:
                cases, logs = piece[0], np.log(piece[1].values)
                x = logs[k] - logs[1 - k] + np.log(ratio[k] / ratio[1 - k])
                return Rows(x[:, None], (cases.y == k).astype(np.int64), cases.weight)

            rows = source_of(tested.pieces.map(regression).kept(), tested.count, 2)
            found = calibration.slope_and_intercept(rows)
        return {"calibration_slope": found[0], "calibration_intercept": found[1]}

    def _numeric_metrics(self) -> dict[str, Estimate]:
        question = self.question

        def values(cases: Cases, made: Predictions) -> list[Floats]:
            error = made.values - cases.y
            return [made.losses(question, cases), error**2, np.abs(error), cases.y]

        loss, squared, absolute, truth = self._tested.means(values)
        (spread,) = self._tested.means(lambda cases, _: [(cases.y - truth.value) ** 2])
        varies = truth.least < truth.most
        return {
            "loss": loss.estimate(),
            "rmse": Estimate(*(float(np.sqrt(end)) for end in squared.estimate())),
            "mae": absolute.estimate(),
            "r2": Estimate(1 - squared.value / spread.value if varies else np.nan),
        }


def _scoring_rules(cases: Cases, made: Predictions) -> list[Floats]:
    """Each row's log loss and Brier score."""
    p, truth = made.values, cases.y
    squares = ((p - (truth == np.arange(len(p))[:, None])) ** 2).sum(axis=0)
    with np.errstate(divide="ignore"):
        surprise = -np.log(p[truth, np.arange(len(truth))])
    # With two classes the custom is to count only one of the two equal squares.
    return [surprise, squares / 2 if len(p) == 2 else squares]
