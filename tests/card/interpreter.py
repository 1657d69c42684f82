"""Run the kernels in Triton's interpreter, on the stand-in for CuPy.

Beyond what the interpreter does, every load and store must lie within one of the
arrays that the kernel was given.
"""

import dataclasses
import os
import sys
import threading

import numpy as np

from . import cupy

_extents = []
_one_at_a_time = threading.Lock()  # the interpreter keeps its state in globals


def install():
    assert "triton" not in sys.modules, "Triton reads its mode as it is imported"
    os.environ["TRITON_INTERPRET"] = "1"
    sys.modules["cupy"] = cupy
    from triton.runtime import interpreter

    from oddsmith.compute.cuda import launch

    launch._loaded = _loaded
    builder = interpreter.interpreter_builder
    # That check doubles the work, and asserts nothing outside Triton's debug mode.
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    builder.create_masked_load = _guarded(builder.create_masked_load, 0, 1)
    builder.create_masked_store = _guarded(builder.create_masked_store, 0, 2)
    builder.create_atomic_rmw = _guarded(builder.create_atomic_rmw, 1, 3)
    patch_tensor, patch_language = (
        interpreter._patch_lang_tensor,
        interpreter._patch_lang,
    )

    def with_index(tensor, scope):
        patch_tensor(tensor, scope)
        # Its own fails since NumPy 2.4, where only a 0-d array is a number.
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    def once(function, done={}):  # noqa: B006
        # It patches the language anew at each call of a helper, which takes most of
        # the time. Nothing is compiled in this process, so the patches can stay.
        if function.__module__ not in done:
            done[function.__module__] = patch_language(function)
        return interpreter._LangPatchScope()

    interpreter._patch_lang_tensor, interpreter._patch_lang = with_index, once


def _loaded(function, described, warps, stages, card):
    """In place of compiling: the launcher's own arguments go to the interpreter."""

    def launch(grid, block, arguments, *, shared_mem):
        arrays = [a._a for a in arguments if isinstance(a, cupy.ndarray)]
        given = iter(arguments)
        values = [
            a.constant if a.type == "constexpr" else _tensor(next(given), a)
            for a in described
        ]
        with _one_at_a_time, np.errstate(all="ignore"):
            _extents[:] = [np.lib.array_utils.byte_bounds(a) for a in arrays if a.size]
            function[grid](*values)

    return launch, 0, sum(a.type != "constexpr" for a in described)


def _tensor(value, described):
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle

    number = np.uint64(value.data.ptr) if isinstance(value, cupy.ndarray) else value
    assert number % described.divisor == 0
    kind = tl.str_to_ty(described.type, None)
    return tl.tensor(TensorHandle(np.array([number]), kind), kind)


def _guarded(operation, pointers, mask):
    def checked(*arguments):
        addresses = arguments[pointers].data
        addresses = addresses[np.broadcast_to(arguments[mask].data, addresses.shape)]
        if addresses.size:
            low, high = int(addresses.min()), int(addresses.max())
            assert any(a <= low and high < b for a, b in _extents), "out of bounds"
        return operation(*arguments)

    return checked
