"""Applying a model to a table of any size: whole, or a piece at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from ..compute import cluster
from ..compute.pieces import Pieces
from ..errors import InputError, NeedsWholeTable, warn
from ..present.progress import Passes
from ..tables import batches, vocabulary, writing
from ..tables.design import Design, Factor
from ..tables.expressions import numbers
from ..tables.layout import Selection
from ..tables.reading import read
from ..tables.table import ReadOptions, Table
from . import scoring, summary
from .batched import joined, require_rows
from .cases import Cases
from .evaluation import Evaluation
from .frames import Frame
from .intake import Intake, Tally, of_table, selection_for, take_in
from .predictor import Predictions, Predictor
from .question import Question

T = TypeVar("T")
Path = str | os.PathLike[str]

_FOR_METRICS = 16  # numbers a row, beside its predictions


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """How new rows are taken in."""

    question: Question
    design: Design
    options: ReadOptions | None
    labelled: bool = False
    keep: Sequence[str] = ()

    @property
    def selection(self) -> Selection:
        return selection_for(self.question, self.design, self.labelled, self.keep)

    def by_size(
        self,
        data: Any,
        whole: Callable[[Intake], T],
        in_pieces: Callable[[Pieces[Intake]], T],
    ) -> T:
        if not batches.may_be_large(data):  # a single row is spared the rest
            return whole(self.whole(data))
        return batches.by_size(
            data,
            self.selection,
            self.options,
            Passes(),
            lambda: whole(self.whole(data)),
            lambda tables: in_pieces(tables.map(self._piece)),
        )

    def whole(self, data: Any) -> Intake:
        return take_in(
            data,
            self.question,
            self.design,
            labelled=self.labelled,
            keep=self.keep,
            options=self.options,
        )

    def _piece(self, table: Table) -> Intake:
        used = selection_for(self.question, self.design, self.labelled, ()).wanted
        for name in used if table.rows else ():
            variable = self.question.variables[name]
            vocabulary.require_plain(table, name, variable.kind, variable.decimal)
        return of_table(table, self.question, self.design, labelled=self.labelled)


@dataclass(frozen=True, slots=True, eq=False)
class Scorer:
    """From rows that were taken in to the columns of their predictions."""

    predictor: Predictor
    interval: str | None
    level: float

    @property
    def design(self) -> Design:
        design, precision = self.predictor.design, self._precision
        if precision:
            return replace(design, factors=(*design.factors, Factor(precision)))
        return design

    @property
    def _precision(self) -> Any:
        # A new row's spread depends on its own precision, so that is read as well.
        wanted = self.interval == "prediction"
        repeats = summary.repeats_rows(self.predictor.fit)
        return self.predictor.question.weights if wanted and not repeats else None

    def __call__(self, cases: Cases) -> scoring.Columns:
        predictions = self.predictor.predict(cases)
        columns = scoring.prediction_columns(self.predictor.question, predictions)
        if precision := self._precision:
            weight = numbers(precision, cases.columns, cases.count)
            cases = replace(cases, weight=weight)
        if self.interval is not None:
            columns |= scoring.interval_columns(
                self.predictor, cases, predictions, self.interval, self.level
            )
        return columns


def predict(
    score: Callable[[Cases], scoring.Columns], reading: Reading, data: Any, strict: bool
) -> Frame:
    """For a Dask frame, another that is not yet computed."""
    if cluster.is_dask(data) and hasattr(data, "columns"):
        return _lazily(score, reading, data, strict)

    def in_pieces(intakes: Pieces[Intake]) -> Frame:
        frames, rows = [], 0
        for frame in _reported(_scored(score, reading, intakes), strict):
            frames.append(frame)
            require_rows(rows := rows + frame.height, frame.width)
        return pl.concat(frames)

    return reading.by_size(data, _whole(score, reading, data, strict), in_pieces)


def write(
    score: Callable[[Cases], scoring.Columns],
    reading: Reading,
    data: Any,
    strict: bool,
    path: Path | None,
) -> None:
    def whole(intake: Intake) -> None:
        frame = scoring.reported(score(intake.cases), intake, reading.keep, strict)
        writing.write(scoring.with_kept(frame, intake, reading.keep), path)

    def in_pieces(intakes: Pieces[Intake]) -> None:
        scored = _scored(score, reading, intakes)
        if not writing.is_replaced(path):  # what a stream has taken cannot be undone
            scored = scored.kept()
            for _ in _reported(scored, strict):
                pass
            writing.write((frame for frame, _ in scored), path)
        else:
            writing.write(_reported(scored, strict), path)

    reading.by_size(data, whole, in_pieces)


class _Judged(NamedTuple):
    cases: Cases
    predictions: Predictions
    tally: Tally


def evaluate(
    predictor: Predictor, data: Any, options: ReadOptions | None
) -> Evaluation:
    """Exact ranks need every row's truth and prediction, but none of its columns."""
    question = predictor.question

    def concluded(
        cases: Cases,
        predictions: Predictions,
        origin: str,
        notes: list[str],
        pandas: bool,
    ) -> Evaluation:
        if not np.isfinite(predictions.values).all():
            raise InputError(
                "Some rows have values too large to score. Find them with predict."
            )
        sampling = cases.sampling(question, repeats=summary.repeats_rows(predictor.fit))
        return Evaluation(
            question,
            cases,
            predictions,
            sampling,
            basis=f"on {origin}",
            notes=notes,
            pandas=pandas,
        )

    def whole(intake: Intake) -> Evaluation:
        notes, table = intake.require_rows(), intake.table
        predictions = predictor.predict(intake.cases)
        return concluded(
            intake.cases, predictions, table.origin, notes, table.index is not None
        )

    def judge(intake: Intake) -> _Judged:
        cases = intake.cases
        return _Judged(cases.outcomes(), predictor.predict(cases), intake.tally())

    def in_pieces(intakes: Pieces[Intake]) -> Evaluation:
        parts, tally = [], Tally()
        for part in intakes.map(judge):
            tally = tally.merge(part.tally)
            require_rows(tally.rows, _FOR_METRICS + 4 * len(question.classes))
            parts += [part] * (part.cases.count > 0)
        origin = os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"
        for note in tally.all_notes():
            warn(note)
        notes = tally.require_rows(origin)
        cases = joined([part.cases for part in parts])
        predictions = Predictions.joined([part.predictions for part in parts])
        return concluded(cases, predictions, origin, notes, False)

    reading = Reading(question, predictor.design, options, labelled=True)
    return reading.by_size(data, whole, in_pieces)


def _whole(
    score: Callable[[Cases], scoring.Columns], reading: Reading, data: Any, strict: bool
) -> Callable[[Intake], Frame]:
    return lambda intake: scoring.in_place(
        score(intake.cases), intake, data, reading.keep, strict=strict
    )


def _scored(
    score: Callable[[Cases], scoring.Columns], reading: Reading, intakes: Pieces[Intake]
) -> Pieces[tuple[pl.DataFrame, Tally]]:
    def of_piece(intake: Intake) -> tuple[pl.DataFrame, Tally]:
        frame = scoring.spread(score(intake.cases), intake, reading.keep)
        return scoring.with_kept(frame, intake, reading.keep), intake.tally()

    return intakes.map(of_piece)


def _reported(
    scored: Iterable[tuple[pl.DataFrame, Tally]], strict: bool
) -> Iterator[pl.DataFrame]:
    """The frames, and after the last, one warning or error about all their rows."""
    tally, schema = Tally(), None
    for frame, own in scored:
        tally = tally.merge(own)
        if frame.height:
            if frame.schema != (schema := schema or frame.schema):
                raise NeedsWholeTable(
                    "A column to keep has another type in a later part of the data. "
                    "Give it one type, or leave it out."
                )
            yield frame
    if schema is None:
        yield frame
    for note in tally.all_notes():
        warn(note)
    tally.report(strict=strict, outcome=scoring.LEFT_EMPTY)


def _lazily(
    score: Callable[[Cases], scoring.Columns], reading: Reading, data: Any, strict: bool
) -> Frame:
    def of_partition(partition: Any) -> Any:
        chosen = reading.selection
        table = read(partition, chosen.wanted, options=reading.options)
        frame = _whole(score, reading, partition, strict)(reading._piece(table))
        # Every partition must have the same types, with empty results or without.
        kinds = {"i": "Int64", "b": "boolean", "O": "string"}
        return frame.astype(
            {
                name: kinds[kind]
                for name in frame.columns[len(reading.keep) :]
                if (kind := "O" if name == "problem" else frame[name].dtype.kind)
                in kinds
            }
        )

    return cluster.map_partitions(data, of_partition)
