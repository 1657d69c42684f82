"""Where a model came from, so that a report can say how to make it again."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..tables.table import DEFAULTS, ReadOptions

if TYPE_CHECKING:
    from .comparison import Comparison

_LINE = 72


class Origin(NamedTuple):
    call: str = "model"  # Python that gives the result
    data: str = ""  # the name of its file, if the data came from one
    # Given `best=`, the comparison that chose the model. Holding that comparison
    # itself would make a cycle, and keep the rows in memory after their last use.
    comparison: "Callable[..., Comparison] | None" = None


UNKNOWN = Origin()


def of_call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Origin:
    """From a call of `fit` or `compare`. A table in memory appears only as a name."""
    given = {**arguments, **arguments["options"]}
    del given["options"], given["n_jobs"]
    data, defaults = given.pop("data"), function.__kwdefaults__ or {}
    parts = [_written(given.pop("formula")), _table(data, "data")]
    for name, value in given.items():
        written = _table(value, "test_data") if name == "test" else _written(value)
        if value is not None and written != _written(defaults.get(name)):
            parts.append(f"{name}={written}")
    inside = ", ".join(parts)
    if len(inside) > _LINE:
        inside = "\n" + "".join(f"    {part},\n" for part in parts)
    named = Path(data).name if isinstance(data, str | os.PathLike) else ""
    return Origin(f"od.{function.__name__}({inside})", "" if named == "-" else named)


def of_file(path: str | os.PathLike[str]) -> Origin:
    return Origin(f"od.load({_written(path)})")


def with_report(origin: Origin, path: str | os.PathLike[str]) -> str:
    """The program that writes the report."""
    return (
        f"import oddsmith as od\n\nresult = {origin.call}\n"
        f"result.report({_written(Path(path).name)})"
    )


def _table(value: Any, name: str) -> str:
    return _written(value) if isinstance(value, str | os.PathLike) else name


def _written(value: Any) -> str:
    match value:
        case str() | os.PathLike():
            return json.dumps(os.fspath(value), ensure_ascii=False)
        case np.generic():
            return _written(value.item())
        case None | int() | float():
            return repr(value)
        case Mapping():
            pairs = (f"{_written(k)}: {_written(v)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list():
            return f"[{', '.join(map(_written, value))}]"
        case tuple():
            return f"({', '.join(map(_written, value))}{',' * (len(value) == 1)})"
        case ReadOptions():
            own = (
                f"{name}={_written(setting)}"
                for name, setting in dataclasses.asdict(value).items()
                if setting != getattr(DEFAULTS, name)
            )
            return f"od.ReadOptions({', '.join(own)})"
    # A scikit-learn estimator prints as its constructor. Anything else might print
    # the data that it holds.
    if hasattr(value, "get_params"):
        return " ".join(repr(value).split())
    return f"{type(value).__name__}(...)"
