"""From scores (K, n), a column for each row of a table, to shares and choices."""

from typing import Annotated, cast

import numpy as np
from numba import types

from .device import namespace, on_card
from .elementary import exp
from .jit import Floats, Index1, Ints, Out2, OutIndex1, Table, helper, kernel
from .simd import WIDE, Vector, fill_wide, load_wide, store, where

_Scores = Annotated[Floats, types.Array(types.float64, 2, "A")]
_TIE = 1e-12  # scores this close differ only by rounding


def softmax(scores: Floats) -> Floats:
    """In place. A NaN, or no finite top score, spoils a column."""
    if on_card(scores):
        with np.errstate(invalid="ignore"):
            scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=0)
    else:
        _softmax(scores, np.empty((len(scores), WIDE)))
    return scores


def likeliest(scores: Floats, order: Ints) -> Ints:
    """Each column's top row, of tied ones the first in `order`; -1 if it is spoilt."""
    if on_card(scores):
        best, chosen = scores.max(axis=0), namespace(scores).full(scores.shape[1], -1)
        for k in order[::-1].tolist():
            chosen = np.where(scores[k] >= best - _TIE, k, chosen)
        return cast(Ints, np.where(np.isfinite(best), chosen, -1))
    codes = np.empty(scores.shape[1], np.int64)
    _likeliest(scores, order, np.empty((len(scores), WIDE)), codes)
    return codes


@helper
def _fetch(scores: Table, start: int, count: int, work: Out2) -> Vector:
    """Copy some columns to `work`. Return the top score of each, NaN if any is."""
    top = fill_wide(-np.inf)
    for k in range(scores.shape[0]):
        if count == WIDE and scores.strides[1] == 8:
            store(work, (k, 0), load_wide(scores, (k, start)))
        else:
            for t in range(WIDE):
                work[k, t] = scores[k, start + min(t, count - 1)]
        score = load_wide(work, (k, 0))
        top = where(score == score, where(top < score, score, top), score)
    return top


@kernel
def _softmax(scores: _Scores, work: Out2) -> None:
    for start in range(0, scores.shape[1], WIDE):
        count = min(WIDE, scores.shape[1] - start)
        top, total = _fetch(scores, start, count, work), fill_wide(0.0)
        for k in range(scores.shape[0]):
            odds = exp(load_wide(work, (k, 0)) - top)
            store(work, (k, 0), odds)
            total = total + odds
        for k in range(scores.shape[0]):
            share = load_wide(work, (k, 0)) / total
            if count == WIDE and scores.strides[1] == 8:
                store(scores, (k, start), share)
            else:
                store(work, (k, 0), share)
                for t in range(count):
                    scores[k, start + t] = work[k, t]


@kernel
def _likeliest(scores: Table, order: Index1, work: Out2, codes: OutIndex1) -> None:
    for start in range(0, codes.size, WIDE):
        count = min(WIDE, codes.size - start)
        top, chosen = _fetch(scores, start, count, work), fill_wide(-1.0)
        for at in range(order.size - 1, -1, -1):
            behind = load_wide(work, (order[at], 0)) < top - _TIE
            chosen = where(behind, chosen, float(order[at]))
        store(work, (0, 0), where(top - top == 0.0, chosen, -1.0))
        for t in range(count):
            codes[np.uint64(start + t)] = int(work[0, t])
