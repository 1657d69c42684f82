"""Triton compiles a kernel, and CuPy launches it.

Triton's own launcher needs PyTorch and a C compiler, and replacing its driver would
change it for the whole process. Its compiler needs neither, nor even a card.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import cupy
import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ...errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

Array = Any  # CuPy's

# Enough for several waves on the largest cards. It is not read off the card, so that
# sums are taken in the same order on all of them.
PROGRAMS = 1056
_WARP = 32


class _Argument(NamedTuple):
    """What the compiler is told of an argument."""

    type: str
    constant: Any = None
    divisor: int = 1


class Kernel:
    """Takes CuPy's arrays, None for an absent one, integers, and constants by name.

    An array is passed as its address. An integer is compiled in only if it is a
    constant, so tables that differ in their rows share one binary.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = triton.jit(function)

    def __call__(
        self,
        programs: int,
        *values: Any,
        warps: int = 4,
        stages: int = 3,
        **constants: Any,
    ) -> None:
        if not programs:
            return
        names = self.function.arg_names
        described = [*map(_described, names, values)]
        passed = [
            np.int64(value) if argument.type == "i64" else value
            for argument, value in zip(described, values, strict=True)
            if argument.type != "constexpr"
        ]
        described += [
            _Argument("constexpr", constants[n]) for n in names[len(values) :]
        ]
        launch, shared, count = _loaded(
            self.function, tuple(described), warps, stages, cupy.cuda.Device().id
        )
        # Triton appends addresses of scratch memory, which these kernels do not use.
        passed += [np.uint64(0)] * (count - len(passed))
        launch((programs,), (warps * _WARP,), tuple(passed), shared_mem=shared)


def helper(function: F) -> F:
    """Mark `function` as callable from kernels, into which it is inlined."""
    return cast(F, triton.jit(function))


def strided(x: Array) -> tuple[Array, int, int]:
    """A matrix as kernels take it: with its strides, in cells."""
    return x, x.strides[0] // x.itemsize, x.strides[1] // x.itemsize


def uploaded(values: Array) -> Array:
    """Contiguous and on the card, or None if there are none."""
    return cupy.ascontiguousarray(cupy.asarray(values)) if values.size else None


def side(size: int, least: int, most: int) -> int:
    """A tile's side: the power of two that holds `size`, within limits."""
    return min(max(1 << max(size - 1, 0).bit_length(), least), most)


def pieces(size: int, piece: int) -> int:
    return -(-size // piece)


def shares(rows: int, step: int, most: int) -> tuple[int, int]:
    """Share rows out in whole steps: how many shares, and the rows in each."""
    share = step * max(pieces(rows, step * max(most, 1)), 1)
    return max(pieces(rows, share), 1), share


def _described(name: str, value: Any) -> _Argument:
    if value is None:
        return _Argument("constexpr")
    if isinstance(value, cupy.ndarray):
        kind = {"f": "fp", "i": "i", "u": "u", "b": "u"}[value.dtype.kind]
        aligned = value.data.ptr % 16 == 0
        return _Argument(f"*{kind}{8 * value.itemsize}", None, 16 if aligned else 1)
    if not name.endswith("stride"):
        return _Argument("i64")
    # Knowing these of a stride, the compiler loads 16 bytes at a time.
    if value == 1:
        return _Argument("constexpr", 1)
    return _Argument("i64", None, 1 if value % 2 else 2 if value % 4 else 4)


@functools.cache
def _loaded(
    function: Any, described: tuple[_Argument, ...], warps: int, stages: int, card: int
) -> tuple[Any, int, int]:
    """CuPy's kernel, its shared memory in bytes, and how many arguments it takes."""
    device, numbered = cupy.cuda.Device(card), list(enumerate(described))
    source = ASTSource(
        function,
        {function.arg_names[i]: a.type for i, a in numbered},
        {(i,): a.constant for i, a in numbered if a.type == "constexpr"},
        {(i,): [["tt.divisibility", a.divisor]] for i, a in numbered if a.divisor > 1},
    )
    target = GPUTarget("cuda", int(device.compute_capability), _WARP)
    # Each stage of the loads' pipeline takes shared memory, of which some have less.
    for depth in range(stages, 0, -1):
        options = {"num_warps": warps, "num_stages": depth, "enable_fp_fusion": True}
        try:
            binary = triton.compile(source, target, options)
        except RuntimeError as error:
            raise InputError(
                f"Triton {triton.__version__} cannot compile the kernels for compute "
                f'capability {target.arch / 10}. Upgrade it, or use device="cpu".'
            ) from error
        if binary.metadata.shared <= device.attributes["MaxSharedMemoryPerBlockOptin"]:
            break
    else:
        raise InputError(
            'This GPU has too little shared memory for the kernels. Use device="cpu".'
        )
    path = next(p for n, p in binary.metadata_group.items() if n.endswith(".cubin"))
    launch = cupy.RawModule(path=str(path)).get_function(binary.name)
    launch.max_dynamic_shared_size_bytes = binary.metadata.shared
    parameters = set(re.findall(rf"{binary.name}_param_\d+", binary.asm["ptx"]))
    return launch, binary.metadata.shared, len(parameters)
