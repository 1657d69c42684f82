"""Plain records to JSON and arrays, and back, checked against their annotations.

Reading builds only the dataclasses that the annotations name, from numbers, text
and arrays. A file cannot name anything to import or to run.
"""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


class Malformed(Exception):
    """The data does not have the shape that its type promises."""


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """JSON for `value`. Arrays are appended to `arrays` and referred to by number."""
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1}
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        fields = {name: encode(getattr(value, name), arrays) for name in _fields(kind)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {key: encode(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return (
        {"float": str(value)}
        if isinstance(value, float) and not math.isfinite(value)
        else value
    )


def decode(data: Any, kind: Any, array: Callable[[int], NDArray[Any]]) -> Any:
    """The value of type `kind` that `data` stands for."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        # An exact type wins, so that a label 1 does not become 1.0.
        for part in sorted(parts, key=lambda part: part is not type(data)):
            if _could_be(data, part):
                return decode(data, part, array)
    elif not _could_be(data, kind):
        pass
    elif _is_array(kind):
        return _array(array(decode(data["array"], int, array)), parts)
    elif dataclasses.is_dataclass(kind) and isinstance(kind, type):
        if data.keys() == {"type", *_fields(kind)}:
            return kind(
                **{
                    name: decode(data[name], part, array)
                    for name, part in _fields(kind).items()
                }
            )
    elif origin is tuple:
        return tuple(decode(item, parts[0], array) for item in data)
    elif origin is dict:
        return {key: decode(item, parts[1], array) for key, item in data.items()}
    elif kind is float:
        return float(data["float"] if isinstance(data, dict) else data)
    else:
        return data
    raise Malformed(f"{str(data)[:40]} is not what belongs there")


def _could_be(data: Any, kind: Any) -> bool:
    origin = typing.get_origin(kind)
    if _is_array(kind):
        return isinstance(data, dict) and "array" in data
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return isinstance(data, dict) and data.get("type") == kind.__name__
    if origin is Literal:
        return data in typing.get_args(kind)
    if kind is float:
        return type(data) in (int, float) or data in [
            {"float": x} for x in ("nan", "inf", "-inf")
        ]
    return type(data) is (list if origin is tuple else origin or kind)


def _is_array(kind: Any) -> bool:
    return typing.get_origin(kind) in (np.ndarray, NDArray)


def _array(values: NDArray[Any], parts: tuple[Any, ...]) -> NDArray[Any]:
    (wanted,) = typing.get_args(parts[-1]) or parts[-1:]
    allowed = (np.float64, np.int64) if wanted is Any else (wanted,)
    if values.dtype not in allowed:
        raise Malformed(f"an array holds {values.dtype}")
    return np.require(values, requirements=["C", "A"])


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {
        f.name: hints[f.name]
        for f in dataclasses.fields(kind)
        if f.metadata.get("saved", True)
    }
