"""Tables that are already in memory or typed: pandas, Polars, Arrow and dicts."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputError
from .layout import Selection, choose
from .objects import series_of
from .table import ReadOptions, Table

_ORIGIN = "the data"
_SHORT = 20_000  # rows


def read(data: Any, selection: Selection, options: ReadOptions) -> Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return _of_pandas(data, selection, options)
    if pandas and isinstance(data, pandas.Series):  # one row of a frame
        data = data.to_dict()
    if isinstance(data, list) and data and all(isinstance(r, Mapping) for r in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        return _from_mapping(data, selection, options)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return of_polars(data, selection, options)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return of_polars(pl.DataFrame(data), selection, options)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"Cannot take in the Arrow table ({str(error).splitlines()[0]}). Give "
                "its columns distinct names and plain types."
            ) from None
    raise InputError(
        f"The data is a {type(data).__name__}. Give a path, a pandas, Polars or Arrow "
        "table, or a dict of columns. For arrays, use the estimators, such as "
        "od.Logistic."
    )


def of_polars(
    data: pl.DataFrame | pl.LazyFrame,
    selection: Selection,
    options: ReadOptions,
    file: str | None = None,
) -> Table:
    names = (
        data.columns
        if isinstance(data, pl.DataFrame)
        else data.collect_schema().names()
    )
    chosen = choose(names, selection, file or _ORIGIN, loosely=file is not None)
    if isinstance(data, pl.DataFrame):
        columns = [data.to_series(at).alias(name) for name, at in chosen.items()]
        rows = data.height
    elif chosen:
        picks = (pl.nth(at).alias(name) for name, at in chosen.items())
        columns = data.select(picks).collect().get_columns()
        rows = len(columns[0])
    else:
        columns, rows = [], data.select(pl.len()).collect().item()
    categories = frozenset(
        c.name for c in columns if c.dtype in (pl.Categorical, pl.Enum)
    )
    return Table(
        pl.DataFrame(columns),
        rows,
        file or _ORIGIN,
        options=options,
        categories=categories,
    )


def _of_pandas(data: Any, selection: Selection, options: ReadOptions) -> Table:
    chosen = _choose(data.columns.tolist(), selection)
    types = data.dtypes.tolist()
    floats = {name: at for name, at in chosen.items() if types[at] == np.float64}
    found: dict[str, pl.Series] = {}
    # Making a pandas Series takes longer than copying a short column.
    if len(data) <= _SHORT and len(floats) > 3:
        plain = data.take([*floats.values()], axis=1).to_numpy().T
        found = dict(zip(floats, map(pl.Series, floats, plain), strict=True))
    others = {name: at for name, at in chosen.items() if name not in found}
    if 3 * len(others) > data.shape[1]:  # `iloc` takes three times as long for each
        every = [column for _, column in data.items()]
        found |= {name: _from_pandas(name, every[at]) for name, at in others.items()}
    else:
        found |= {n: _from_pandas(n, data.iloc[:, at]) for n, at in others.items()}
    columns = [found[name] for name in chosen]
    categorical = sys.modules["pandas"].CategoricalDtype
    return Table(
        pl.DataFrame(columns),
        len(data),
        index=data.index,
        options=options,
        categories=frozenset(
            name for name, at in chosen.items() if isinstance(types[at], categorical)
        ),
    )


def _choose(names: Any, selection: Selection) -> dict[str, int]:
    return choose([str(name) for name in names], selection, _ORIGIN, loosely=False)


def _from_mapping(
    data: Mapping[Any, Any], selection: Selection, options: ReadOptions
) -> Table:
    """Each value is a column, or a single value that stands for every row."""
    values = list(data.values())
    lengths = {name: len(value) for name, value in data.items() if _is_column(value)}
    rows = max(lengths.values(), default=1)
    for name, length in lengths.items():
        if length != rows:
            raise InputError(
                f'The column "{name}" has {length:,} values, and another has {rows:,}. '
                "Give columns of one length."
            )
    columns, categories = [], set()
    for name, at in _choose(data, selection).items():
        value = values[at]
        if not _is_column(value):
            value = value[()] if isinstance(value, np.ndarray) else value
            columns.append(series_of(name, [value] * rows))
            continue
        if isinstance(value, pl.Series):
            columns.append(value.alias(name))
        elif hasattr(value, "factorize"):
            columns.append(_from_pandas(name, sys.modules["pandas"].Series(value)))
        elif isinstance(value, np.ndarray):
            columns.append(_from_numpy(name, value))
        elif hasattr(value, "to_pylist"):  # of Arrow
            columns.append(pl.Series(name, value))
        else:
            columns.append(series_of(name, list(value)))
        if str(getattr(value, "dtype", "")).startswith(
            ("category", "Categorical", "Enum")
        ):
            categories.add(name)
    return Table(
        pl.DataFrame(columns), rows, options=options, categories=frozenset(categories)
    )


def _is_column(value: Any) -> bool:
    return (
        hasattr(value, "__len__")
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def _from_numpy(name: str, values: Any) -> pl.Series:
    kind = values.dtype.kind
    if values.ndim > 1 or kind not in "biufMm" or np.ma.isMaskedArray(values):
        return series_of(name, values.tolist())
    if kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{kind}8[ms]")
    elif kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float64)
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_pandas(name: str, column: Any) -> pl.Series:
    """With no need of PyArrow, and without a copy where the column is a plain array."""
    dtype = column.dtype
    if getattr(dtype, "tz", None) is not None:
        return _from_numpy(name, column.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(name, column.values)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):  # nullable
        plain = column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        gaps = column.isna().to_numpy()
        series = _from_numpy(name, plain)
        return series.set(pl.Series(gaps), None) if gaps.any() else series
    if dtype.name in ("str", "string") and dtype.storage == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    try:
        codes, found = (
            (column.cat.codes.to_numpy(), dtype.categories)
            if dtype.name == "category"
            else column.factorize()
        )
    except (TypeError, NotImplementedError):  # lists and the like
        return pl.Series(name, column.tolist(), pl.Object)
    levels = series_of(name, [*found.tolist(), None])  # the code -1 picks the last
    if levels.dtype == pl.String:  # spares `cells` from hashing every row again
        levels = levels.cast(pl.Enum(levels.drop_nulls().unique(maintain_order=True)))
    return levels.gather(codes)
