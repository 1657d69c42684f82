"""exp and log on vectors, to within a few units in the last place.

The C library's are scalar calls, and would cost more than the rest of a
logistic pass together.
"""

import math

import numpy as np

from .jit import helper
from .simd import Vector, as_exponent, multiply_add, where

# ln 2 in two parts, the first short enough that its multiples are exact.
_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = 1 / math.log(2)
_ROOT2 = math.sqrt(2)
# Adding this rounds to a whole number and leaves it, plus the exponent's bias,
# in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_EXP_SERIES = np.array([1 / math.factorial(i) for i in range(12, -1, -1)])
_EXP_LEADING = 1 / math.factorial(13)
_LOG_SERIES = np.array([2 / i for i in range(19, 0, -2)])


@helper
def exp(x: Vector) -> Vector:
    """e^x for x ≤ 0, flushed to zero below the normal range. NaN stays NaN."""
    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    series = multiply_add(r, _EXP_LEADING, _EXP_SERIES[0])
    for i in range(1, 13):
        series = multiply_add(series, r, _EXP_SERIES[i])
    return where(x < -708.0, 0.0, series * as_exponent(rounded))


@helper
def log(x: Vector) -> Vector:
    """ln x for 1 ≤ x < 65,536, which covers a softmax's denominator."""
    exponent = x * 0.0
    for power in (8, 4, 2, 1):
        large = _ROOT2 * (1 << (power - 1)) < x
        x = where(large, x * (1.0 / (1 << power)), x)
        exponent = where(large, exponent + power, exponent)
    # ln x = 2 atanh s
    s = (x - 1.0) / (x + 1.0)
    square = s * s
    series = multiply_add(square, 2 / 21, _LOG_SERIES[0])
    for i in range(1, 10):
        series = multiply_add(series, square, _LOG_SERIES[i])
    return multiply_add(exponent, _LN2_HIGH + _LN2_LOW, series * s)
