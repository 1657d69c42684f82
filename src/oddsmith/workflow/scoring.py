"""Predictions as a table: its columns, their intervals, and each row in its place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from ..compute import threads
from ..compute.blocks import as_floats, row_spans
from ..compute.jit import Floats
from ..decisions.intervals import quantile
from ..errors import InputError
from ..methods import options
from ..methods.least_squares import LeastSquaresFit
from ..methods.uncertainty import log_odds_with_errors, score_errors
from .cases import Cases
from .frames import Frame, as_frame, polars_frame
from .inference import regression
from .intake import Intake
from .predictor import Predictions, Predictor
from .question import Question

Columns = dict[str, Any]
LEFT_EMPTY = 'are left empty, with the reason in "problem"'


def prediction_columns(question: Question, predictions: Predictions) -> Columns:
    if not question.classes:
        return {"prediction": predictions.values}
    prefix = "p" if predictions.probable else "fitted"
    columns = {
        f"{prefix}_{name}": v
        for name, v in zip(question.class_names, predictions.values, strict=True)
    }
    expected = predictions.expected_loss * (1 if predictions.probable else np.nan)
    return columns | {
        "decision": pl.Series(question.actions).gather(predictions.action),
        "expected_loss": expected,
    }


def interval_columns(
    predictor: Predictor,
    cases: Cases,
    predictions: Predictions,
    kind: str,
    level: float,
) -> Columns:
    """A prediction interval is for a new row of the precision that `cases` gives it."""
    options.choice("interval", kind, "confidence", "prediction")
    fit, x = (
        regression(predictor, "intervals for predictions"),
        cases.matrix(predictor.design),
    )
    if isinstance(fit, LeastSquaresFit):
        spread = error = score_errors(fit.linear, x)
        if kind == "prediction":
            spread = np.hypot(
                error, fit.sigma / np.sqrt(cases.weight if cases.weight.size else 1)
            )
        half = quantile(level, fit.df_residual) * spread
        return {
            "std_error": error,
            "conf_low": predictions.values - half,
            "conf_high": predictions.values + half,
        }
    if kind == "prediction":
        raise InputError(
            'A class has no prediction interval. Use interval="confidence", for its '
            "probability."
        )
    scores, z = predictor.log_scores(cases), quantile(level)

    def bounds(span: slice) -> Floats:
        log_odds, error = log_odds_with_errors(
            fit.linear, as_floats(x[span]), scores[:, span]
        )
        return np.asarray(special.expit([log_odds - z * error, log_odds + z * error]))

    low, high = np.concatenate(threads.each(bounds, row_spans(x)), axis=2)
    names = predictor.question.class_names
    return {
        f"{end}_{name}": values[k]
        for k, name in enumerate(names)
        for end, values in (("low", low), ("high", high))
    }


def spread(columns: Columns, intake: Intake, keep: Sequence[str]) -> pl.DataFrame:
    """The results spread over all the table's rows, and `problem`."""
    overflowed = ~np.isfinite(next(iter(columns.values())))
    intake.problems.add(intake.good[overflowed], "its values are too large to score")
    frame = polars_frame(columns)
    if intake.problems.code.any():
        source = np.full(intake.table.rows, np.nan)
        source[intake.good[~overflowed]] = np.flatnonzero(~overflowed)
        rows = pl.Series(source, nan_to_null=True).cast(pl.Int64)
        frame = pl.DataFrame([series.gather(rows) for series in frame])
    frame.insert_column(frame.width, intake.problems.column())
    for name in set(keep) & set(frame.columns):
        raise InputError(
            f'Cannot keep the column "{name}": the predictions have one of that name. '
            "Rename it."
        )
    return frame


def with_kept(frame: pl.DataFrame, intake: Intake, keep: Sequence[str]) -> pl.DataFrame:
    kept = [intake.table.frame[name] for name in keep]
    return pl.DataFrame([*kept, *frame]) if keep else frame


def reported(
    columns: Columns, intake: Intake, keep: Sequence[str], strict: bool
) -> pl.DataFrame:
    """`spread`, with a warning or an error if some rows have no results."""
    frame = spread(columns, intake, keep)
    intake.tally().report(strict=strict, outcome=LEFT_EMPTY)
    return frame


def in_place(
    columns: Columns, intake: Intake, data: Any, keep: Sequence[str], *, strict: bool
) -> Frame:
    """The results between `keep` and `problem`, in a frame of the kind of `data`."""
    frame = reported(columns, intake, keep, strict)
    if intake.table.index is None:
        return with_kept(frame, intake, keep)
    out = as_frame(frame, True, intake.table.index)
    for at, name in enumerate(keep):
        out.insert(at, name, data.iloc[:, [*map(str, data.columns)].index(name)].array)
    return out
