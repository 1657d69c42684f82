"""Dates, times of day and durations as numbers, each in one fixed unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Bools, Floats
from ..errors import InputError
from . import forking
from .columns import Kind
from .table import ReadOptions, option

UNITS: dict[Kind, str] = {
    "date": "days since 1970-01-01 (UTC, where a time zone is given)",
    "time": "hours since midnight",
    "duration": "seconds",
}
_TICKS = {"ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
_DAY = 86_400

_CLOCK = (
    r"(?<h>\d{1,2}):(?<m>[0-5]\d)(?::(?<s>[0-5]\d(?:\.\d+)?))? ?(?<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT|(?<zone>[-+]\d\d):?(?<zone_m>\d\d)?)?"
)
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_NUMERIC = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
# Each shape of a day, with its format once spaces stand between the parts.
_SHAPES = {
    r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?": "%Y %m %d",
    rf"\d{{1,2}}[- ]{MONTH}[- ,]+\d{{4}}": "%d %B %Y",
    rf"{MONTH}\.? \d{{1,2}},? \d{{4}}": "%B %d %Y",
}
_NO_CENTURY = rf"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d|\d\d?[- ]{MONTH}[- ]\d\d"
_ANY_DAY = "|".join([*_SHAPES, _NUMERIC, _NO_CENTURY])


class Moments(NamedTuple):
    values: Floats  # NaN where a word could not be read
    alike: Bools  # the words that are meant as dates or times, readable or not
    doubts: dict[int, str]  # why such a word was not read


def of_typed(series: pl.Series) -> tuple[Kind, Floats]:
    """A column whose type is temporal."""
    ticks = series.to_physical().cast(pl.Float64).to_numpy()
    if isinstance(series.dtype, pl.Datetime):
        return "date", ticks / _TICKS[series.dtype.time_unit] / _DAY
    if isinstance(series.dtype, pl.Duration):
        return "duration", ticks / _TICKS[series.dtype.time_unit]
    return ("date", ticks) if series.dtype == pl.Date else ("time", ticks / 1e9 / 3600)


def read_times(words: Sequence[str]) -> Moments:
    forking.require_threads("read times from text")
    parts = pl.Series(words, dtype=pl.String).str.extract_groups(f"^{_CLOCK}$")
    clock = parts.struct.unnest()
    alike = clock["h"].is_not_null().to_numpy()
    seconds = _seconds(clock) if alike.any() else np.full(len(words), np.nan)
    return Moments(seconds / 3600, alike, {})


def read_dates(words: Sequence[str], options: ReadOptions) -> Moments:
    """Read a column's distinct `words`. Day and month are never told by a guess."""
    forking.require_threads("read dates from text")
    cells = pl.Series(words, dtype=pl.String)
    parts = cells.str.extract_groups(rf"^(?<day>{_ANY_DAY})(?:(?:T|,? +){_CLOCK})?$")
    clock = parts.struct.unnest()
    day = clock["day"]
    alike = day.is_not_null().to_numpy()
    values = np.full(len(words), np.nan)
    doubts: dict[int, str] = {}
    if alike.any():
        values, doubts = _days(day, options)
        timed = clock["h"].is_not_null().to_numpy()
        values = (values * _DAY + np.where(timed, _seconds(clock), 0)) / _DAY
    if options.dates and "%" in options.dates:
        stated = _formatted(cells, options.dates)
        fits = ~np.isnan(stated)
        values, alike = np.where(fits, stated, values), alike | fits
        doubts = {at: why for at, why in doubts.items() if not fits[at]}
    return Moments(values, alike, doubts)


def _days(day: pl.Series, options: ReadOptions) -> tuple[Floats, dict[int, str]]:
    spaced = day.str.replace_all("[-/., 年月日]+", " ").str.strip_chars()

    def shaped(shape: str) -> Bools:
        return day.str.contains(f"^(?:{shape})$").fill_null(False).to_numpy()

    def parsed(shape: str, form: str) -> Floats:
        days = np.full(len(day), np.nan)
        if (fits := shaped(shape)).any():
            days[fits] = _formatted(spaced.filter(fits), form)
        return days

    orders = {
        "day-first": parsed(_NUMERIC, "%d %m %Y"),
        "month-first": parsed(_NUMERIC, "%m %d %Y"),
    }
    a, b = orders.values()
    shown = [
        order
        for order, (own, other) in zip(orders, ((a, b), (b, a)), strict=True)
        if (~np.isnan(own) & np.isnan(other)).any()
    ]
    doubts = {}
    if options.dates in orders or len(shown) == 1:
        values = orders[options.dates if options.dates in orders else shown[0]]
    else:
        values = np.where(a == b, a, np.nan)
        cause = (
            "but its column has dates with the day first and with the month first"
            if shown
            else "in which day and month could be either way round"
        )
        why = f"{cause}. Give {option('dates', 'day-first')}, or month-first"
        unsettled = np.isnan(values) & ~(np.isnan(a) & np.isnan(b))
        doubts = dict.fromkeys(np.flatnonzero(unsettled).tolist(), why)
    for shape, form in _SHAPES.items():
        values = np.fmax(values, parsed(shape, form))
    why = (
        f"a date with no century. Give its format, as in {option('dates', '%d/%m/%y')}"
    )
    return values, doubts | dict.fromkeys(
        np.flatnonzero(shaped(_NO_CENTURY)).tolist(), why
    )


def _formatted(cells: pl.Series, form: str) -> Floats:
    try:
        return of_typed(cells.str.to_datetime(form, time_unit="us", strict=False))[1]
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f'Cannot use "{form}" as a format for dates '
            f"({str(error).splitlines()[0]}). "
            'Give one like "%d/%m/%y %H:%M".'
        ) from None


def _seconds(clock: pl.DataFrame) -> Floats:
    """Since midnight in UTC; NaN for an hour that no clock shows."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False)

    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null() & (part("h") < 24))
        .then(part("h"))
        .when(part("h") <= 12)
        .then(part("h") % 12 + 12 * (half == "pm"))
    )
    side = 1 - 2 * pl.col("zone").str.starts_with("-").cast(pl.Int64)
    zone = (60 * part("zone") + side * part("zone_m").fill_null(0)).fill_null(0)
    seconds = 60 * (60 * hour + part("m") - zone) + part("s").fill_null(0)
    return clock.select(seconds).to_series().to_numpy()
