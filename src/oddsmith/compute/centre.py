"""The rough centre that is subtracted from each column before anything is squared."""

import math

import numpy as np

from .jit import Floats, In1, Out1, Table, kernel


def coarse_medians(x: Floats, y: Floats) -> Floats:
    """Of each column of a few rows, and of y unless it is empty.

    A median is rounded to about a quarter of the column's spread, because a saved
    model holds it, and it must not be some person's exact value.
    """
    out = np.empty(x.shape[1] + bool(y.size))
    _coarse_medians(x, y, np.empty(len(x)), out)
    return out


@kernel
def _coarse_medians(x: Table, y: In1, ordered: Out1, out: Out1) -> None:
    count = ordered.size
    for j in range(out.size):
        for i in range(count):
            value, at = x[i, j] if j < x.shape[1] else y[i], i
            while at and ordered[at - 1] > value:
                ordered[at] = ordered[at - 1]
                at -= 1
            ordered[at] = value
        out[j] = ordered[count // 2]
        spread = ordered[3 * count // 4] - ordered[count // 4]
        if spread > 0:
            out[j] -= np.fmod(out[j], math.ldexp(0.25, math.frexp(spread)[1]))
