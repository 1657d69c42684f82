"""A column of text as its words and their codes, so that each is handled only once."""

import numpy as np
import polars as pl

from ..compute.jit import Ints
from . import forking

FEW_ROWS = 100  # Python tells this many words apart sooner than Polars starts to


def coded(series: pl.Series) -> tuple[list[str | None], Ints]:
    """The words in use, which may repeat, and each row's position among them.

    The series holds strings, or categories of either kind. The last word may be a
    None that no row has.
    """
    rows, words = len(series), None
    if rows <= FEW_ROWS or forking.stranded():
        return series.to_list(), np.arange(rows)
    if series.dtype == pl.String:
        words = [word for word in series.unique().to_list() if word is not None]
        series = series.cast(pl.Enum(words))
    physical = series.to_physical()
    if physical.has_nulls():
        physical = physical.cast(pl.Int64).fill_null(-1)
    codes = physical.to_numpy().astype(np.int64)
    if words is not None:
        return [*words, None], codes
    # The categories may be far more than these rows use.
    row = np.full(codes.max() + 2, -1)
    row[codes] = np.arange(rows)
    used = row >= 0
    return series.gather(row[used]).to_list(), (np.cumsum(used) - 1)[codes]
