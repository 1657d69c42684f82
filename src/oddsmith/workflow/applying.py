"""Applying a model to a table of any size: whole, or a piece at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from ..compute import cluster
from ..compute.pieces import Pieces, Resident
from ..errors import AbsentColumn, InputError, NeedsWholeTable, warn
from ..present.progress import Passes
from ..tables import batches, vocabulary, writing
from ..tables.design import Design, Factor
from ..tables.expressions import numbers
from ..tables.layout import Selection
from ..tables.reading import read
from ..tables.table import ReadOptions, Table
from . import scoring, summary
from .aliases import Aliases
from .batched import outcomes, require_rows
from .cases import Cases
from .evaluation import Evaluation
from .frames import Frame
from .intake import Intake, Tally, of_table, selection_for, take_in
from .predictor import Judged, Predictor
from .question import Question
from .training import roundings

T = TypeVar("T")
Path = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """How new rows are taken in."""

    question: Question
    design: Design
    options: ReadOptions | None
    labelled: bool = False
    keep: Sequence[str] = ()
    aliases: Aliases | None = None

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
        intake = take_in(
            data,
            self.question,
            self.design,
            labelled=self.labelled,
            keep=self.keep,
            options=self.options,
        )
        return self._estimable(intake)

    def _piece(self, table: Table) -> Intake:
        used = selection_for(self.question, self.design, self.labelled, ()).wanted
        for name in used if table.rows else ():
            variable = self.question.variables[name]
            vocabulary.require_plain(table, name, variable.kind, variable.decimal)
        intake = of_table(table, self.question, self.design, labelled=self.labelled)
        return self._estimable(intake)

    def _estimable(self, intake: Intake) -> Intake:
        if self.aliases is None or not intake.cases.count:
            return intake
        single = roundings(intake.table, intake.cases.columns)
        stored = replace(intake.cases, rounding=single).rows(self.design)
        for column, rows in self.aliases.broken(stored):
            if rows.any():
                intake.problems.add(
                    intake.good[rows],
                    f'"{self.design.column_names[column]}" is aliased, and does not '
                    "follow from the other columns as it did in the training data",
                )
        good = np.flatnonzero(intake.problems.code[intake.good] == 0)
        if len(good) == intake.cases.count:
            return intake
        return replace(intake, good=intake.good[good], cases=intake.cases.take(good))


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
    if cluster.is_frame(data):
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


class Labelled(NamedTuple, Generic[T]):
    pieces: Pieces[T]
    origin: str
    notes: list[str]
    pandas: bool


def labelled(reading: Reading, data: Any, keep: Callable[[Cases], T]) -> Labelled[T]:
    """What to `keep` of each piece of a table that has the truth. It is read once."""

    def whole(intake: Intake) -> Labelled[T]:
        notes, table = intake.require_rows(), intake.table
        pieces = Resident([keep(intake.cases)])
        return Labelled(pieces, table.origin, notes, table.index is not None)

    def in_pieces(intakes: Pieces[Intake]) -> Labelled[T]:
        kept = intakes.map(lambda own: (keep(own.cases), own.tally())).kept()
        tally = kept.reduce(lambda own: own[1], Tally.merge)
        origin = os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"
        for note in tally.all_notes():
            warn(note)
        notes = tally.require_rows(origin)
        return Labelled(kept.map(lambda own: own[0]), origin, notes, False)

    try:
        return reading.by_size(data, whole, in_pieces)
    except AbsentColumn as error:
        weights = reading.question.weights
        if not (weights and error.name in weights.columns and batches.rereads(data)):
            raise
        note = f'There is no column "{error.name}" of weights, so each row counts once.'
    question = replace(reading.question, weights=None)
    found = labelled(replace(reading, question=question), data, keep)
    warn(note)
    return found._replace(notes=[note, *found.notes])


def evaluate(
    predictor: Predictor, data: Any, options: ReadOptions | None
) -> Evaluation:
    def judged(cases: Cases) -> Judged:
        if not np.isfinite((made := predictor.predict(cases)).values).all():
            raise InputError(
                "Some rows have values too large to score. Find them with predict."
            )
        return outcomes(cases), made

    reading = Reading(
        predictor.question,
        predictor.design,
        options,
        labelled=True,
        aliases=predictor.aliases,
    )
    found = labelled(reading, data, judged)
    evaluation = Evaluation(
        predictor.question,
        found.pieces,
        repeats=summary.repeats_rows(predictor.fit),
        basis=f"on {found.origin}",
        notes=found.notes,
        pandas=found.pandas,
    )
    if isinstance(found.pieces, cluster.Partitions):  # which may soon be closed
        evaluation._settle()
    return evaluation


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
        frame = scoring.with_kept(frame, intake, reading.keep)
        if intake.table.index is not None:  # pandas' text is coded anew in each piece
            text = pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)
            frame = frame.with_columns(text.cast(pl.String))
        return frame, intake.tally()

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
