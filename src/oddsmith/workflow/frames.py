"""Results as tables of the kind that the user gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

Frame = Any  # Polars, or pandas where pandas went in


def as_frame(
    columns: Mapping[str, Any] | pl.DataFrame, pandas: bool, index: Any = None
) -> Frame:
    """What is missing or undefined becomes null in Polars, and NaN in pandas."""
    frame = (
        columns
        if isinstance(columns, pl.DataFrame)
        else pl.DataFrame(dict(columns), nan_to_null=True)
    )
    if not pandas:
        return frame
    import pandas as pd

    def convert(series: pl.Series) -> Any:
        # Not `to_pandas`, which needs PyArrow. Whole-number labels stay whole.
        if series.null_count() and (
            series.dtype.is_integer() or series.dtype == pl.Boolean
        ):
            return pd.array(series.to_list())
        return series.to_numpy(writable=True)

    return pd.DataFrame(
        {series.name: convert(series) for series in frame}, index=index, copy=False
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
