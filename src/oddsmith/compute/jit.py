"""How kernels are compiled.

A kernel is serial, releases the GIL and allocates nothing, so any thread may
call it. Its annotations are its one signature: whatever the caller's arrays look
like (read-only, strided, Fortran-ordered), it is compiled once, at first use.
"""

import ctypes
import functools
import hashlib
import inspect
import logging
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Inputs may be read-only. Only a Table may have any strides.
Table = Annotated[Floats, types.Array(types.float64, 2, "A", readonly=True)]
In1 = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
In2 = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
In3 = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Index1 = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
Index2 = Annotated[Ints, types.Array(types.int64, 2, "C", readonly=True)]
Out1 = Annotated[Floats, types.float64[::1]]
Out2 = Annotated[Floats, types.float64[:, ::1]]
Out3 = Annotated[Floats, types.float64[:, :, ::1]]
OutIndex1 = Annotated[Ints, types.int64[::1]]
OutIndex2 = Annotated[Ints, types.int64[:, ::1]]
# For a first argument that may also be float32. That is compiled apart.
Stored = Annotated[Table, "or float32"]
StoredRows = Annotated[In2, "or float32"]

NO_FLOATS: Floats = np.empty(0)
NO_INDEX: Ints = np.empty(0, np.int64)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Without reference counts, passing an array to a helper costs nothing.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_log = logging.getLogger("oddsmith")

# A child forked halfway through a compilation would inherit LLVM's locks.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, and cache it on disk if possible."""
    compiled: dict[bool, Callable[P, R]] = {}
    stored = next(iter(function.__annotations__.values())) in (Stored, StoredRows)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> R:
        single = stored and args[0].itemsize == 4
        if single not in compiled:
            with _compiling:
                compiled[single] = compiled.get(single) or _compile(function, single)
        return compiled[single](*args, **kwargs)

    return call


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark `function` as callable from kernels, into which it is inlined."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def scratch(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(math.prod(shape) + 8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))
    return np.ndarray(shape, np.float64, buffer, -address % 64)


def _compile(function: Callable[P, R], single: bool) -> Callable[P, R]:
    signature = tuple(
        _SCALARS.get(parameter.annotation) or get_args(parameter.annotation)[1]
        for parameter in inspect.signature(function).parameters.values()
    )
    if single:
        signature = (signature[0].copy(dtype=types.float32), *signature[1:])
    # Numba watches only the kernel's own file, and would keep running the old
    # helpers of other files after an upgrade. The name is part of its cache key.
    # Two processes that cache two types under one name can swap their files.
    function.__qualname__ = f"{function.__name__}_{_helpers_digest()}_{single:d}"
    try:
        dispatcher: Any = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable folder for the cache
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with event.install_listener("numba:compile", _Announcer()):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return cast(Callable[P, R], dispatcher)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba calls this only when the cache lacks the kernel."""

    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            _log.info("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, _: object) -> None:
        pass


@functools.cache
def _helpers_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:8]
