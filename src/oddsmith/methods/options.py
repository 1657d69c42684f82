"""Checks on the methods' options, shared by every front."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import InputError
from .covariance import Shrinkage


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, value, "True or False")
    return bool(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise _refusal(name, value, f"a whole number from {least} up")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if not isinstance(value, float | Real) or not 0 <= float(value) < math.inf:
        raise _refusal(name, value, "a number from 0 up")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise _refusal(name, value, "a number above 0")
    return float(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise _refusal(name, value, "a number between 0 and 1, such as 0.9")
    return float(value)


def shrinkage(name: str, value: Any) -> Shrinkage:
    if value is None or (isinstance(value, str) and value == "auto"):
        return value  # type: ignore[return-value]
    if not isinstance(value, float | Real) or not 0 <= float(value) <= 1:
        raise _refusal(name, value, '"auto" or a number from 0 to 1')
    return float(value)


def choice(name: str, value: Any, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise _refusal(name, value, " or ".join(f'"{option}"' for option in allowed))
    return value


def _refusal(name: str, value: Any, wanted: str) -> InputError:
    return InputError(f"{name} is {value!r}. It must be {wanted}.")
