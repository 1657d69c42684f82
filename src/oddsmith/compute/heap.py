"""For each query, the m smallest keys seen so far, with the largest at position 0.

A short list is kept sorted, and takes a new key a vector at a time, with next to
no branch to mispredict. A long one is a binary heap.
"""

from typing import NamedTuple

import numpy as np

from .jit import Floats, Ints, Out2, OutIndex2, helper
from .simd import LANES, load, store, where

SORTED_UP_TO = 512


class Found(NamedTuple):
    """Candidates for each query, nearest first, with exact squared distances."""

    squares: Floats  # (queries, m); may be infinite beyond the horizon
    rows: Ints  # (queries, m)
    horizon: Floats  # (queries,): no row left out has a smaller squared distance


def new_lists(queries: int, count: int, worst: float) -> tuple[Floats, Ints]:
    """Keys and ids. Each list ends in a vector of padding, which nothing displaces."""
    keys = np.full((queries, count + LANES), worst)
    keys[:, count:] = -np.inf
    return keys, np.zeros(keys.shape, np.int64)


def drained(keys: Floats, ids: Ints) -> tuple[Floats, Ints]:
    """The lists without their padding, smallest key first."""
    keys, ids = keys[:, -LANES - 1 :: -1].copy(), ids[:, -LANES - 1 :: -1].copy()
    return (keys, ids) if keys.shape[1] <= SORTED_UP_TO else ascending(keys, ids)


def ascending(keys: Floats, ids: Ints) -> tuple[Floats, Ints]:
    # The keys come nearly in order, which the stable sort makes use of.
    order = np.argsort(keys, axis=1, kind="stable")
    order += np.arange(0, keys.size, keys.shape[1])[:, None]
    return keys.take(order), ids.take(order)


@helper
def replace_largest(keys: Out2, ids: OutIndex2, q: int, key: float, id: int) -> None:
    """Drop the largest of list q's entries, and insert (key, id), which is smaller."""
    at, size = 0, keys.shape[1] - LANES
    if size <= SORTED_UP_TO:
        while at < size and (at < 32 or keys[q, at] > key):
            own, after = load(keys, (q, at)), load(keys, (q, at + 1))
            moved = where(key < own, id, load(ids, (q, at)))
            store(ids, (q, at), where(key < after, load(ids, (q, at + 1)), moved))
            store(keys, (q, at), where(key < after, after, where(key < own, key, own)))
            at += LANES
        return
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += keys[q, child + 1] > keys[q, child]
        if keys[q, child] <= key:
            break
        keys[q, at], ids[q, at] = keys[q, child], ids[q, child]
        at = child
    keys[q, at], ids[q, at] = key, id
