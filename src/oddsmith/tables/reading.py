"""From a path or a frame to a `Table`."""

import io
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import polars as pl

from ..errors import InputError, suggestion
from .table import ReadOptions, Table

EXAMPLES = ("carseats", "default")


def read(
    data: Any,
    wanted: Sequence[str],
    *,
    everything: bool = False,
    verbatim: Collection[str] = (),
    options: ReadOptions | None = None,
) -> Table:
    """Read the `wanted` columns, which must exist, and with `everything` the rest too.

    In a text file, the `verbatim` columns stay text, exactly as they were written.
    """
    options = options or ReadOptions()
    if isinstance(data, str | os.PathLike):
        table = _read_file(os.fspath(data), options)
    elif type(data).__module__.partition(".")[0] == "pandas" and data.ndim == 2:
        names = [name for name in data.columns if everything or str(name) in wanted]
        _require(wanted, [str(name) for name in data.columns], "the data")
        frame = pl.DataFrame([_from_pandas(data[name]) for name in names])
        table = Table(frame, len(data), index=data.index, options=options)
    else:
        frame = _as_polars(data)
        table = Table(frame, frame.height, options=options)
    _require(wanted, table.names, table.origin)
    return table


def _require(wanted: Sequence[str], names: Sequence[str], origin: str) -> None:
    for name in wanted:
        if name not in names:
            raise InputError(
                f'There is no column "{name}" in {origin}. {suggestion(name, names)}'
            )


def _as_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if isinstance(data, Mapping):
        return pl.DataFrame(
            {k: v if np.ndim(v) else [v] for k, v in data.items()}, strict=False
        )
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    raise InputError(
        f"The data is a {type(data).__name__}. Give a path, a pandas, Polars or Arrow "
        "table, or a dict of columns. For arrays, use the estimators, such as "
        "od.Logistic."
    )


def _from_pandas(series: Any) -> pl.Series:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return pl.Series(str(series.name), series.to_numpy())
    codes, levels = series.factorize()
    known = pl.Series(str(series.name), levels.tolist(), strict=False)
    return known.extend_constant(None, 1).gather(codes)


def _read_file(name: str, options: ReadOptions) -> Table:
    if name.startswith("example:"):
        example = name.removeprefix("example:")
        if example not in EXAMPLES:
            raise InputError(
                f'There is no example "{example}". {suggestion(example, EXAMPLES)}'
            )
        raw = (
            resources.files(__package__) / "examples" / f"{example}.csv"
        ).read_bytes()
    else:
        try:
            raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        except OSError as error:
            raise InputError(
                f"Cannot read {name}: {error.strerror}. Check the path."
            ) from None
    if not raw.strip():
        raise InputError(f"{name} is empty. It needs a header and some rows.")
    try:
        if raw.startswith(b"PAR1"):
            frame = pl.read_parquet(io.BytesIO(raw))
            return Table(frame, frame.height, name, options=options)
        content = (
            raw
            if raw.isascii()
            else str(charset_normalizer.from_bytes(raw).best()).encode()
        )
        frame = pl.read_csv(
            content, infer_schema=False, separator=options.separator or ","
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read {name}: {str(error).splitlines()[0]}.") from None
    return Table(frame, frame.height, name, first_line=2, options=options)
