"""Results as tables of the kind that the user gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ..tables.coding import coded

Frame = Any  # Polars, or pandas where pandas went in


def as_frame(
    columns: Mapping[str, Any] | pl.DataFrame, pandas: bool, index: Any = None
) -> Frame:
    """What is missing or undefined becomes null in Polars, and NaN in pandas."""
    frame = columns if isinstance(columns, pl.DataFrame) else polars_frame(columns)
    if not pandas:
        return frame
    import pandas as pd

    def convert(series: pl.Series) -> Any:
        # Not `to_pandas`, which needs PyArrow. Whole-number labels stay whole.
        if series.null_count() and (
            series.dtype.is_integer() or series.dtype == pl.Boolean
        ):
            return pd.array(series.to_list())
        if series.dtype != pl.String:
            return series.to_numpy(writable=True)
        # pandas takes long to find the type of many Python objects.
        if series.null_count() == len(series):
            return pd.Series(np.full(len(series), None), dtype=object, copy=False)
        raw, positions = coded(series)
        words = pd.Series(raw)
        return pd.Series(words.array.take(positions), dtype=words.dtype, copy=False)

    out = pd.DataFrame({series.name: convert(series) for series in frame}, copy=False)
    if index is not None:
        out.index = index
    return out


def polars_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    """With null for NaN. Given the mapping, Polars would start threads for that."""
    return pl.DataFrame(
        [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
    )


def is_pandas(values: object) -> bool:
    return type(values).__module__.partition(".")[0] == "pandas"


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A table as a list of rows, for JSON."""
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]


def plain(value: Any) -> Any:
    """Only what JSON has. What is undefined or infinite becomes None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value
