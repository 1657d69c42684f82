"""For each query, the m smallest keys seen so far, with the largest at position 0.

A short list is kept sorted, and takes a new key a vector at a time, with next to
no branch to mispredict. A long one is a binary heap.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import Floats, Ints, helper
from .simd import LANES, cell, cell_bytes, load_register, moved_down, store, where

PADDING = 2 * LANES  # a register of the narrowest keys
SORTED_UP_TO = 512


class Found(NamedTuple):
    """Candidates for each query, nearest first, with exact squared distances."""

    squares: Floats  # (queries, m); may be infinite beyond the horizon
    rows: Ints  # (queries, m)
    horizon: Floats  # (queries,): no row left out has a smaller squared distance


Lists = tuple[NDArray[Any], NDArray[Any]]  # keys and ids, of one width


def new_lists(queries: int, count: int, *, integer: bool = False) -> Lists:
    """Of float64 keys, or int32 ones. Nothing displaces the padding."""
    worst, best = (np.int32(2**31 - 1), -(2**31)) if integer else (np.inf, -np.inf)
    keys = np.full((queries, count + PADDING), worst)
    keys[:, count:] = best
    return keys, np.zeros(keys.shape, np.int32 if integer else np.int64)


def drained(keys: NDArray[Any], ids: NDArray[Any]) -> Lists:
    """The lists without their padding, smallest key first."""
    keys, ids = keys[:, -PADDING - 1 :: -1].copy(), ids[:, -PADDING - 1 :: -1].copy()
    return (keys, ids) if keys.shape[1] <= SORTED_UP_TO else ascending(keys, ids)


def ascending(keys: NDArray[Any], ids: NDArray[Any]) -> Lists:
    # The keys come nearly in order, which the stable sort makes use of.
    order = np.argsort(keys, axis=1, kind="stable")
    order += np.arange(0, keys.size, keys.shape[1])[:, None]
    return keys.take(order), ids.take(order)


@helper
def replace_largest(
    keys: Any, ids: Any, q: Any, key: float, id: int, unused: int = 0
) -> None:
    """Insert (key, id) in place of the largest of list q's entries, if it is smaller.

    A sorted list may leave its first positions `unused`, which spares moving them.
    """
    at, size = unused, keys.shape[1] - PADDING
    if size <= SORTED_UP_TO:
        while at < size and (at < unused + 32 or keys[q, at] > key):
            # A load that straddled two recent stores would have to wait for both.
            own, own_ids = load_register(keys, (q, at)), load_register(ids, (q, at))
            past = at + 8 * LANES // cell_bytes(keys)
            after = moved_down(own, cell(keys, (q, past)))
            moved = where(key < own, id, own_ids)
            moved = where(key < after, moved_down(own_ids, cell(ids, (q, past))), moved)
            store(ids, (q, at), moved)
            own = where(key < own, key, own)
            store(keys, (q, at), where(own < after, after, own))
            at = past
        return
    if not key < keys[q, 0]:
        return
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += keys[q, child + 1] > keys[q, child]
        if keys[q, child] <= key:
            break
        keys[q, at], ids[q, at] = keys[q, child], ids[q, child]
        at = child
    keys[q, at], ids[q, at] = key, id
