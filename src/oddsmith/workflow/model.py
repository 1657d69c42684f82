"""A fitted model, and `od.fit`."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..compute import threads
from ..decisions.labels import Label
from ..errors import InputError, warn
from ..methods.neighbours import NeighboursFit
from ..present.document import Block, Heading, Printable
from ..tables.table import ReadOptions
from . import catalogue, results, saving, summary
from .assessment import Assessment
from .frames import Frame, as_frame, plain, records
from .intake import Intake, take_in
from .predictor import Predictions, train
from .training import Request, Training, prepare


class Model(Printable):
    """A decision rule, with what is known about it. Print it for the summary.

    Get one from `od.fit`, `od.compare(...).best` or `od.load`.
    """

    def __init__(
        self,
        record: saving.Record,
        training: Training | None = None,
    ) -> None:
        self._record, self._training = record, training
        self._predictor, self._question = record.predictor, record.predictor.question
        self._pandas = training is not None and training.index is not None

    @property
    def method(self) -> str:
        return self._record.method

    @property
    def formula(self) -> str:
        return self._question.formula

    @property
    def classes(self) -> list[Label]:
        """In sorted order. Empty for a numeric target."""
        return list(self._question.classes)

    @property
    def positive(self) -> Label | None:
        at = self._question.positive
        return None if at is None else self._question.classes[at]

    @property
    def threshold(self) -> float | None:
        """The positive class's probability at which the decision turns, if just one."""
        regions = summary.regions(self._predictor)
        return regions[0].high if len(regions) == 2 else None

    @property
    def notes(self) -> list[str]:
        """Dropped rows, aliased columns, separation: whatever the summary must say."""
        return [*self._record.notes, *self._predictor.fit.notes]

    def coefficients(self, *, level: float = 0.95) -> Frame:
        """A row for each coefficient. QDA, naive Bayes and neighbours have none."""
        return as_frame(results.coefficient_table(self._predictor, level), self._pandas)

    def statistics(self) -> dict[str, Any]:
        """n, and as they apply, log_likelihood, aic, bic, r2, deviance, k and so on."""
        return results.statistics(self._predictor)

    def predict(
        self,
        data: Any,
        *,
        keep: str | Sequence[str] = (),
        strict: bool = False,
        read: ReadOptions | None = None,
    ) -> Frame:
        """One row for each row of `data`, in order, after the columns to `keep`.

        A row that cannot be scored has empty results, and the reason in `problem`.
        With `strict` it is an error instead.
        """
        keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
        with threads.threads():
            intake = take_in(
                data, self._question, self._predictor.design, keep=keep, options=read
            )
            columns = self._columns(self._predictor.predict(intake.cases))
        frame = _in_place(columns, intake)
        intake.problems.report(
            intake.table,
            strict=strict,
            outcome='are left empty, with the reason in "problem"',
        )
        for name in set(keep) & set(frame.columns):
            raise InputError(
                f'Cannot keep the column "{name}": the predictions have one of that '
                "name. Rename it."
            )
        if intake.table.index is None:
            return pl.DataFrame([*(intake.table.frame[name] for name in keep), *frame])
        out = as_frame(frame, True, intake.table.index)
        for at, name in enumerate(keep):
            out.insert(at, name, data[name].array)
        return out

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which holds no code. `od.load` reads it."""
        saving.save(self._complete, path)
        if isinstance(self._predictor.fit, NeighboursFit):
            warn(
                f"{path} holds the training rows, as a nearest-neighbour model must. "
                "Share it only as you would the data."
            )

    def blocks(self) -> list[Block]:
        record = self._complete
        precision = self.method == "least-squares" and not getattr(
            self._predictor.fit, "frequency", False
        )
        return [
            Heading(catalogue.METHODS[self.method].title),
            summary.opening(
                self._question,
                record.rows,
                "relative precisions" if precision else "repeated rows",
            ),
            *summary.body(self._predictor),
            *summary.decision_rule(self._predictor),
            *(record.assessment.blocks(self._question) if record.assessment else []),
            *summary.closing(self.notes),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The summary, in types that JSON has."""
        found: dict[str, Any] = {
            "method": self.method,
            "formula": self.formula,
            "statistics": self.statistics(),
        }
        found["coefficients"] = records(results.coefficient_table(self._predictor))
        if assessment := self._complete.assessment:
            found |= {
                "classes": self.classes,
                "positive": self.positive,
                "threshold": self.threshold,
            }
            found["confusion"] = {
                "basis": assessment.basis,
                "loss": assessment.loss,
                **assessment.confusion.to_dict(),
            }
        return dict(plain({**found, "notes": self.notes}))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or copy holds what a saved file does, and not the training rows."""
        return _from_bytes, (saving.to_bytes(self._complete),)

    @functools.cached_property
    def _complete(self) -> saving.Record:
        """The record, with the further passes that a bare fit is spared."""
        record, training = self._record, self._training
        if training is None or record.assessment or not self._question.classes:
            return record
        with threads.threads():
            cases, predictions = self._predictor.on_training(training.cases)
        basis = "on the training rows"
        if isinstance(self._predictor.fit, NeighboursFit):
            sample = (
                f" of a sample of {cases.count:,}" if cases.count < record.rows else ""
            )
            basis = f"leaving out each row{sample}"
        return replace(
            record, assessment=Assessment.of(self._question, cases, predictions, basis)
        )

    def _columns(self, predictions: Predictions) -> dict[str, Any]:
        if not self._question.classes:
            return {"prediction": predictions.values}
        probable = self._predictor.gives_probabilities
        names = (
            f"{'p' if probable else 'fitted'}_{name}"
            for name in self._question.class_names
        )
        columns = dict(zip(names, predictions.values, strict=True))
        columns["decision"] = pl.Series(self._question.actions).gather(
            predictions.action
        )
        columns["expected_loss"] = (
            predictions.expected_loss
            if probable
            else predictions.expected_loss * np.nan
        )
        return columns


def fit(
    formula: str,
    data: Any,
    method: str | None = None,
    *,
    loss: Any = None,
    prior: Mapping[Any, float] | None = None,
    positive: Any = None,
    weights: str | None = None,
    offset: str | None = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Model:
    """Fit a formula, such as "default ~ balance + student", to a table or a file.

    Args:
        method: least-squares, quantile, logistic, indicator, lda, qda, naive-bayes
            or knn. By default logistic for classes and least-squares for numbers.
        loss: {true class: cost of missing it}, {true class: {action: cost}}, or a
            file. A cost may be an expression over columns. For numbers, "squared"
            or "absolute".
        prior: {class: share} in the population, where the sample's shares differ.
        positive: The class that rates and log odds speak of; by default the last.
        weights, offset: A column's name, or an expression over columns.
        threshold, sensitivity, specificity: For two classes, decide by one of
            these and not by the costs.
        read: Overrides for how a file is read.
        options: The method's own, such as `k` for knn.
    """
    request = Request(
        loss=loss,
        prior=prior,
        positive=positive,
        weights=weights,
        offset=offset,
        threshold=threshold,
        sensitivity=sensitivity,
        specificity=specificity,
        read=read,
    )
    chosen = None if method is None else catalogue.find(method)
    classes = (
        None
        if chosen is None or chosen.target == "either"
        else chosen.target == "classes"
    )
    with threads.threads(n_jobs):
        training = prepare(formula, data, request, classes=classes)
        chosen = chosen or catalogue.default_for(training.question)
        return fitted(chosen, training, chosen.checked(options))


def fitted(
    method: catalogue.Method,
    training: Training,
    options: Mapping[str, Any],
    assessment: Assessment | None = None,
) -> Model:
    """Train on all the rows, and warn of what the fit had to change."""
    predictor = train(
        method, training.question, training.design, training.cases, options
    )
    record = saving.Record(
        method.name, predictor, training.cases.count, training.notes, assessment
    )
    for note in predictor.fit.notes:
        if note.startswith("Separation"):
            warn(note)
    return Model(record, training)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote."""
    return Model(saving.load(path))


def _from_bytes(content: bytes) -> Model:
    return Model(saving.from_bytes(content))


def _in_place(columns: dict[str, Any], intake: Intake) -> pl.DataFrame:
    """The results spread over all the table's rows, with the `problem` column."""
    first = next(iter(columns.values()))
    overflowed = ~np.isfinite(first)
    intake.problems.add(intake.good[overflowed], "its values are too large to score")
    frame = pl.DataFrame(columns, nan_to_null=True)
    if intake.problems.code.any():
        source = np.full(intake.table.rows, np.nan)
        source[intake.good[~overflowed]] = np.flatnonzero(~overflowed)
        rows = pl.Series(source, nan_to_null=True).cast(pl.Int64)
        frame = pl.DataFrame([series.gather(rows) for series in frame])
    return frame.insert_column(frame.width, intake.problems.column())
