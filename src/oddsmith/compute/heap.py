"""The m smallest keys seen so far, with the largest of them at position 0.

Short lists are kept sorted, which costs one mispredicted branch for each
insertion; long ones are binary heaps. Both start out filled with infinity.
"""

from typing import NamedTuple

import numpy as np

from .jit import Floats, Ints, Out2, OutIndex2, helper

_SHORT = 96


class Found(NamedTuple):
    """Candidates for each query, nearest first, with exact squared distances."""

    squares: Floats  # (queries, m)
    rows: Ints  # (queries, m)
    horizon: Floats  # (queries,): no row left out has a smaller squared distance


def ascending(keys: Floats, ids: Ints, *, ordered: bool = True) -> tuple[Floats, Ints]:
    """The lists, smallest key first. `ordered` says that the keys are unchanged."""
    if ordered and keys.shape[1] <= _SHORT:
        return keys[:, ::-1].copy(), ids[:, ::-1].copy()
    order = np.argsort(keys, axis=1)
    order += np.arange(0, keys.size, keys.shape[1])[:, None]
    return keys.take(order), ids.take(order)


@helper
def replace_largest(keys: Out2, ids: OutIndex2, q: int, key: float, id: int) -> None:
    """Drop the largest of list q's entries, and insert (key, id)."""
    at, size = 0, keys.shape[1]
    if size <= _SHORT:
        while at + 1 < size and keys[q, at + 1] > key:
            keys[q, at], ids[q, at] = keys[q, at + 1], ids[q, at + 1]
            at += 1
    else:
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += (child + 1 < size) & (
                keys[q, min(child + 1, size - 1)] > keys[q, child]
            )
            if keys[q, child] <= key:
                break
            keys[q, at], ids[q, at] = keys[q, child], ids[q, child]
            at = child
    keys[q, at], ids[q, at] = key, id
