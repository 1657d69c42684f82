"""Where arrays are, on the host or on a GPU, and where the work is to be done.

Shared code takes either kind of array: NumPy's functions pass CuPy's on to CuPy.
It needs these helpers only where the two kinds meet. Nothing here loads CuPy or
Triton until a GPU is asked for.
"""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from ..errors import InputError

A = TypeVar("A")

_CUDA_MEMORY = (2, 13)  # DLPack's codes: a card's own memory, and managed memory
_OLDEST = 80  # compute capability: the first with float64 tensor cores
_chosen: ContextVar[bool] = ContextVar("oddsmith_cuda", default=False)
chosen = _chosen.get  # whether rows on the host are to be sent to the GPU


def on_card(x: Any) -> bool:
    """Whether x is an array in a GPU's memory."""
    kind = type(x)
    return (
        kind is not np.ndarray
        and hasattr(kind, "__cuda_array_interface__")
        and hasattr(kind, "__dlpack_device__")
        and x.__dlpack_device__()[0] in _CUDA_MEMORY
    )


def to_host(x: A) -> A:
    return x.get() if on_card(x) else x  # type: ignore[attr-defined]


def namespace(x: Any) -> Any:
    """The module that makes arrays where x is: NumPy or CuPy."""
    return cupy() if on_card(x) else np


def beside(values: A, x: Any) -> A:
    """Values from the host, moved to where x is."""
    return cast(A, cupy().asarray(values)) if on_card(x) else values


@contextlib.contextmanager
def using(device: str | None, number: int | None = None) -> Iterator[None]:
    """Within this, "cuda" works on the GPU of that number, or on the current one."""
    if device is None or (isinstance(device, str) and device == "cpu"):
        yield
        return
    if not isinstance(device, str) or device != "cuda":
        raise InputError(f'device is {device!r}. It must be "cpu" or "cuda".')
    cuda = cupy().cuda
    with cuda.Device(number) as card:
        if int(capability := card.compute_capability) < _OLDEST:
            raise InputError(
                f"This GPU has compute capability {int(capability) / 10}, and the "
                f'kernels need {_OLDEST / 10} or later. Use device="cpu".'
            )
        token = _chosen.set(True)
        try:
            yield
        except MemoryError as error:
            # A sort on the card reports its lack of room in C++'s words.
            own = isinstance(error, cuda.memory.OutOfMemoryError)
            if not (own or "bad_alloc" in str(error)):
                raise
            raise InputError(
                f"The GPU has too little free memory. {error} Free some, or give the "
                'rows as a NumPy array with device="cuda", which sends them in blocks.'
            ) from None
        finally:
            _chosen.reset(token)


@functools.cache
def cupy() -> Any:
    """CuPy, once it is clear that there is a GPU to use it on."""
    try:
        module = importlib.import_module("cupy")
        importlib.import_module("triton")
    except ImportError as error:
        raise InputError(
            f"The GPU needs CuPy and Triton ({str(error).strip()}). In a clone of "
            'oddsmith, run: pip install ".[cuda]"'
        ) from None
    try:
        module.cuda.runtime.getDeviceCount()
    except RuntimeError as error:  # having no card is an error to CUDA too
        raise InputError(
            f"CUDA finds no GPU ({error}). Check that nvidia-smi lists one and that "
            'CUDA_VISIBLE_DEVICES does not hide it, or use device="cpu".'
        ) from None
    return module


def kernels(name: str) -> Any:
    """A module of `compute.cuda`."""
    cupy()
    return importlib.import_module(f"{__package__}.cuda.{name}")
