"""Sorting many floats by their bits, in about two passes.

NumPy's vectorised sort takes 60 ns a number on processors whose compress
instruction is slow, AMD's Zen 4 among them. This takes a quarter of that on any.
"""

import numpy as np

from .jit import Floats, OutIndex1, helper, kernel

_BITS = 16
_SHORT = 24  # a bucket this short is left to the final insertion sort
_LOW = np.iinfo(np.int64).max


def sort(values: Floats) -> None:
    """In place. NaN goes to either end."""
    if values.size < 1 << 17:  # not worth the kernel's compilation
        values.sort()
        return
    waiting = np.empty(2 * (values.size // _SHORT), np.int64)  # disjoint, and not short
    keys = values.view(np.int64)
    _sort(keys, np.empty_like(keys), np.empty((1 << _BITS) + 1, np.int64), waiting)


@helper
def _flip(keys: OutIndex1) -> None:
    """Between a float's bits and an integer of the same order, in either direction."""
    for i in range(keys.size):
        keys[i] ^= (keys[i] >> 63) & _LOW


@kernel
def _sort(
    keys: OutIndex1, spare: OutIndex1, starts: OutIndex1, waiting: OutIndex1
) -> None:
    _flip(keys)
    waiting[0], waiting[1], depth = 0, keys.size, 2
    while depth:
        depth -= 2
        first, part = waiting[depth], keys[waiting[depth] : waiting[depth + 1]]
        low = high = part[0]
        for i in range(part.size):
            spare[i] = part[i]
            low, high = min(low, part[i]), max(high, part[i])
        extent, shift = np.uint64(high - low), np.uint64(0)
        if extent == 0:
            continue
        while extent >> shift >= np.uint64(min(2 * part.size, 1 << _BITS)):
            shift += np.uint64(1)
        buckets = int(np.int64(extent >> shift)) + 1
        for bucket in range(buckets):
            starts[bucket] = 0
        for i in range(part.size):
            starts[np.uint64(spare[i] - low) >> shift] += 1
        at = 0
        for bucket in range(buckets):
            count, starts[bucket] = starts[bucket], at
            if count > _SHORT:
                waiting[depth], waiting[depth + 1] = first + at, first + at + count
                depth += 2
            at += count
        for i in range(part.size):
            own = np.uint64(spare[i] - low) >> shift
            part[np.uint64(starts[own])] = spare[i]
            starts[own] += 1
    for i in range(1, keys.size):
        key, at = keys[i], i
        while at and keys[np.uint64(at - 1)] > key:
            keys[np.uint64(at)] = keys[np.uint64(at - 1)]
            at -= 1
        keys[np.uint64(at)] = key
    _flip(keys)
