"""As much of CuPy as oddsmith uses, on the host's memory, and no more lenient.

As in CuPy, an array does not turn into NumPy's unasked, does not mix with one, and
gives 0-d arrays where NumPy gives scalars. Only the functions and keywords listed
here exist, and each is one that CuPy 14 has.
"""

import operator
import sys
import threading
import types
import weakref

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

card = types.SimpleNamespace(
    capacity=1 << 30,  # bytes
    limit=0,
    used=0,
    uploaded=0,
    largest_copy=0,  # in either direction
    capability="90",
    shared_memory=227 * 1024,
)
_owners = set()
_lock = threading.RLock()
_TO_NUMPY = "Implicit conversion to a NumPy array is not allowed. Use `.get()`."


class OutOfMemoryError(MemoryError):
    pass


class ndarray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = property(lambda self: self._a.__array_interface__)
    __array_priority__ = 100

    def __init__(self, values):
        self._a = owner = np.asarray(values)
        if self._a.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {self._a.dtype}")
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        with _lock:
            if id(owner) not in _owners:
                if card.used + owner.nbytes > (card.limit or card.capacity):
                    raise OutOfMemoryError(
                        f"Out of memory allocating {owner.nbytes:,} bytes."
                    )
                card.used += owner.nbytes
                _owners.add(id(owner))
                weakref.finalize(owner, _free, id(owner), owner.nbytes)

    def __reduce__(self):
        return asarray, (self.get(),)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        return self._a

    def __array__(self, dtype=None, copy=None):
        raise TypeError(_TO_NUMPY)

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        assert method == "__call__" and set(keywords) <= {"out", "dtype"}
        with np.errstate(all="ignore"):
            return _apply(ufunc, inputs, keywords)

    def __array_function__(self, function, kinds, arguments, keywords):
        ours = getattr(sys.modules[__name__], function.__name__, None)
        if ours is None or any(kind is not ndarray for kind in kinds):
            return NotImplemented
        return ours(*arguments, **keywords)

    def __getitem__(self, index):
        return ndarray(self._a[_index(index)])

    def __setitem__(self, index, values):
        self._a[_index(index)] = _unwrapped(values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"card({self._a!r})"

    def get(self):
        card.largest_copy = max(card.largest_copy, self._a.nbytes)
        return self._a.copy()

    T = property(lambda self: ndarray(self._a.T))
    data = property(lambda self: types.SimpleNamespace(ptr=self._a.ctypes.data))
    device = property(lambda self: Device())


def _free(owner, size):
    with _lock:
        _owners.discard(owner)
        card.used -= size


def _unwrapped(value):
    if isinstance(value, ndarray):
        return value._a
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value


def _index(index):
    """CuPy takes NumPy's arrays as indices."""
    if isinstance(index, tuple):
        return tuple(map(_index, index))
    return index._a if isinstance(index, ndarray) else index


def _apply(function, arguments, keywords):
    found = function(
        *map(_unwrapped, arguments), **{k: _unwrapped(v) for k, v in keywords.items()}
    )
    return None if found is None else ndarray(found)


def _like(function, *allowed):
    def call(*arguments, **keywords):
        if unknown := set(keywords) - set(allowed):
            raise TypeError(f"CuPy's {function.__name__} takes no {unknown}")
        with np.errstate(all="ignore"):
            return _apply(function, arguments, keywords)

    return call


for _name in ("shape", "ndim", "size", "dtype", "strides", "itemsize", "nbytes"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_a.{_name}")))
for _kind in (len, bool, int, float):
    setattr(ndarray, f"__{_kind.__name__}__", lambda self, kind=_kind: kind(self._a))
for _name in ("sum", "mean", "min", "max", "argmax", "all", "any"):
    setattr(ndarray, _name, _like(getattr(np.ndarray, _name), "axis", "keepdims"))
for _name in ("astype", "reshape", "copy", "ravel"):
    setattr(ndarray, _name, _like(getattr(np.ndarray, _name), "copy"))

for _name, _keywords in {
    "arange": ["dtype"],
    "argsort": ["axis", "kind"],
    "ascontiguousarray": ["dtype"],
    "bincount": ["minlength"],
    "concatenate": [],
    "count_nonzero": ["axis"],
    "flatnonzero": [],
    "full": [],
    "ones": [],
    "sort": ["axis"],
    "take_along_axis": ["axis"],
    "where": [],
    "zeros": [],
}.items():
    globals()[_name] = _like(getattr(np, _name), *_keywords)


def empty(shape, dtype=float):
    """Filled with what no kernel could use unnoticed."""
    kind = np.dtype(dtype).kind
    return ndarray(np.full(shape, np.nan if kind == "f" else 2**31 - 99, dtype))


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return ndarray(np.asarray(values._a, dtype))
    copy = np.array(values, dtype)
    card.uploaded += copy.nbytes
    card.largest_copy = max(card.largest_copy, copy.nbytes)
    return ndarray(copy)


def shape(values):
    return values.shape


def from_dlpack(tensor):
    return ndarray(tensor.__dlpack__())


class Device:
    id = 0
    compute_capability = property(lambda self: card.capability)
    mem_info = property(lambda self: (card.capacity - card.used, card.capacity))
    attributes = property(
        lambda self: {"MaxSharedMemoryPerBlockOptin": card.shared_memory}
    )

    def __init__(self, number=None):
        assert number in (None, 0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass


class get_default_memory_pool:
    def free_bytes(self):
        return 0

    def used_bytes(self):
        return card.used

    def free_all_blocks(self):
        pass

    def get_limit(self):
        return card.limit

    def set_limit(self, *, size):
        card.limit = size


cuda = types.SimpleNamespace(
    Device=Device,
    memory=types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=types.SimpleNamespace(getDeviceCount=lambda: 1),
)
