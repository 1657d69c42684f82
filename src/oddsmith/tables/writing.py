"""Writing results, so that a failure never leaves half a file."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ..errors import InputError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is written."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write(frame: pl.DataFrame, path: str | os.PathLike[str] | None) -> None:
    """Write CSV or Parquet, by the name's ending, or CSV to standard output."""
    if path is None:
        frame.write_csv(sys.stdout)
        return
    with replacing(path) as partial:
        if Path(path).suffix == ".parquet":
            frame.write_parquet(partial)
        else:
            frame.write_csv(partial)
