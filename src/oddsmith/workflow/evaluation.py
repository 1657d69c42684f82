"""How predictions fare against the truth: every metric, with its interval."""

import functools
from typing import Any

import numpy as np

from ..compute.jit import Floats
from ..decisions import calibration, rule
from ..decisions import roc as curves
from ..decisions.confusion import RATE_NAMES
from ..decisions.intervals import Estimate, Sampling
from ..decisions.labels import position
from ..errors import InputError, listed, suggestion
from ..methods import options
from ..present import decisions as shown
from ..present.document import Block, Grid, Heading, Printable
from ..present.numbers import number
from . import summary
from .assessment import confusion_of
from .cases import Cases
from .confusion import Confusion
from .frames import Frame, as_frame, plain
from .predictor import Predictions
from .question import Question
from .roc import Roc

_MEANS = ("loss", "log_loss", "brier")
_BY_CLASS = ("sensitivity", "specificity", "precision", "auc")


class Evaluation(Printable):
    """Metrics by name, as `evaluation["auc"]`, or all of them in `table`.

    Rows count by their weight, under the model's prior. What is undefined is NaN.
    """

    def __init__(
        self,
        question: Question,
        cases: Cases,
        predictions: Predictions,
        sampling: Sampling,
        *,
        basis: str,
        notes: list[str] | None = None,
        pandas: bool = False,
    ) -> None:
        self.question, self.basis, self.notes = question, basis, notes or []
        if question.prior is not None and len(present := set(np.unique(cases.y))) < len(
            question.classes
        ):
            absent = (
                name for k, name in enumerate(question.class_names) if k not in present
            )
            raise InputError(
                f"The test rows have no row of class {listed(absent)}, so nothing can "
                "be weighted to the prior. Include some."
            )
        self.truth, self.predicted = cases.y, predictions.values
        self._cases, self._predictions, self._sampling, self._pandas = (
            cases,
            predictions,
            sampling,
            pandas,
        )

    def __getitem__(self, name: str) -> float:
        if (found := self.metrics.get(RATE_NAMES.get(name, name))) is None:
            raise KeyError(
                f'There is no metric "{name}" here. {suggestion(name, self.metrics)}'
            )
        return found.value

    @functools.cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Each metric's value and 95% interval."""
        question, sampling = self.question, self._sampling
        found = {
            "loss": sampling.estimate(self._predictions.losses(question, self._cases))
        }
        if not question.classes:
            return found | self._numeric_metrics()
        constant = rule.constant_losses(self.truth, sampling.weight, self._cases.cost)
        found |= {
            "constant_loss": Estimate(float(constant.min())),
            **self.confusion.estimates(),
        }
        if question.positive is not None:
            found |= self._ranking_metrics(question.positive)
        found |= self._probability_metrics() if self._predictions.probable else {}
        if sampling.groups is None:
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
    def confusion(self) -> Confusion:
        self._require_classes("a confusion matrix")
        return confusion_of(self.question, self._cases, self._predictions, self._pandas)

    def by_class(self) -> Frame:
        """Each class against the rest."""
        return as_frame(
            {"class": list(self.question.classes), **self._by_class()}, self._pandas
        )

    def roc(self, positive: Any = None) -> Roc:
        """The ROC and precision-recall curves of a class against the rest."""
        if (found := self._roc(self._class(positive, "a ROC curve"))) is None:
            raise InputError("The rows are all of one class, so there is no ROC curve.")
        return found

    def calibration(self, positive: Any = None, *, bins: int = 10) -> Frame:
        """The observed share of a class against its predicted probability, in bins."""
        k, bins = (
            self._class(positive, "a calibration curve"),
            options.whole("bins", bins),
        )
        return as_frame(
            calibration.curve(
                self.truth == k, self.predicted[k], self._sampling.weight, bins
            ),
            self._pandas,
        )

    def thresholds(self) -> Frame:
        """For two classes: the loss and errors of deciding positive above a score."""
        question = self.question
        if len(question.classes) != 2 or question.actions != question.classes:
            raise InputError("A threshold needs two classes, and no other action.")
        k = question.positive or 0
        found = rule.by_threshold(
            self.truth, self.predicted[k], self._sampling.weight, self._cases.cost, k
        )
        return as_frame(found, self._pandas)

    def blocks(self) -> list[Block]:
        question = self.question
        blocks = [
            Heading(f"Evaluation, {self.basis}"),
            summary.opening(question, self._cases.count),
        ]
        blocks += [self.confusion.grid()] if question.classes else []
        blocks.append(shown.metrics(self.metrics))
        if len(question.classes) > 2:
            columns = self._by_class()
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
            "n": self._cases.count,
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

    def _roc(self, k: int) -> Roc | None:
        own, weight, share = self.truth == k, self._cases.weight, None
        if own.all() or not own.any():
            return None
        if (prior := self.question.prior) is not None:
            # The prior mixes the other classes, but adds no rows to either side.
            raw, mixed = (
                weight if weight.size else np.ones(len(own)),
                self._sampling.weight,
            )
            weight, share = (
                np.where(own, raw, mixed * raw[~own].sum() / mixed[~own].sum()),
                float(prior[k]),
            )
        classes = curves.split(own, self.predicted[k], weight)
        return Roc(
            self.question.classes[k],
            *curves.area(*classes),
            0.95,
            classes,
            self._pandas,
            share,
        )

    def _ranking_metrics(self, k: int) -> dict[str, Estimate]:
        if (found := self._roc(k)) is None:
            return {"auc": Estimate(np.nan), "average_precision": Estimate(np.nan)}
        return {
            "auc": Estimate(found.auc, *found.interval),
            "average_precision": Estimate(found.average_precision),
        }

    def _probability_metrics(self) -> dict[str, Estimate]:
        p, truth, question = self.predicted, self.truth, self.question
        with np.errstate(divide="ignore"):
            logs = np.log(p)
        squares = ((p - (truth == np.arange(len(p))[:, None])) ** 2).sum(axis=0)
        surprise = -logs[truth, np.arange(len(truth))]
        found = {
            "log_loss": self._sampling.estimate(surprise)
            if np.isfinite(surprise).all()
            else Estimate(np.inf),
            # With two classes the custom is to count only one of the two equal squares.
            "brier": self._sampling.estimate(squares / 2 if len(p) == 2 else squares),
        }
        if len(p) == 2 and (k := question.positive) is not None:
            log_odds = logs[k] - logs[1 - k]
            counts = np.bincount(
                truth, self._cases.weight if self._cases.weight.size else None, 2
            )
            if (
                question.prior is not None and counts.all()
            ):  # back to the sample's shares
                ratio = counts / question.prior
                log_odds += np.log(ratio[k] / ratio[1 - k])
            found["calibration_slope"], found["calibration_intercept"] = (
                calibration.slope_and_intercept(
                    truth == k, log_odds, self._cases.weight
                )
            )
        return found

    def _numeric_metrics(self) -> dict[str, Estimate]:
        sampling, error = self._sampling, self.predicted - self.truth
        mse, spread = (
            sampling.estimate(error**2),
            sampling.mean((self.truth - sampling.mean(self.truth)) ** 2),
        )
        return {
            "rmse": Estimate(*(float(np.sqrt(value)) for value in mse)),
            "mae": sampling.estimate(np.abs(error)),
            "r2": Estimate(1 - mse.value / spread if np.ptp(self.truth) else np.nan),
        }
