"""These tests run on a GPU with ODDSMITH_TEST_GPU=1, and else in the interpreter."""

import gc
import os

import pytest

from . import interpreter

REAL = bool(os.environ.get("ODDSMITH_TEST_GPU"))
if not REAL:
    interpreter.install()

simulated = pytest.mark.skipif(REAL, reason="needs the stand-in for CuPy")
real = pytest.mark.skipif(not REAL, reason="needs a GPU")


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    """The kernels that have run. In the interpreter, few programs take long steps."""
    from oddsmith.compute.cuda import candidates, launch, measured, products, rounded

    if not REAL:
        monkeypatch.setattr(launch, "PROGRAMS", 7)
        monkeypatch.setattr(candidates, "_FEWEST_TILES", 24)
        monkeypatch.setattr(products, "_DEPTH", 64)
        monkeypatch.setattr(measured, "_ROWS", 64)
        monkeypatch.setattr(rounded, "_ROWS", 128)
    names, call = [], launch.Kernel.__call__

    def recorded(kernel, *arguments, **keywords):
        function = kernel.function.fn
        names.append(f"{function.__module__.split('.')[-1]}.{function.__name__}")
        call(kernel, *arguments, **keywords)

    monkeypatch.setattr(launch.Kernel, "__call__", recorded)
    return names


@pytest.fixture
def limit_memory():
    """Allow so many more bytes on the card."""
    import cupy

    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()  # or the test's arrays would get blocks with room to spare

    def limit(size):
        pool.free_all_blocks()
        pool.set_limit(size=pool.used_bytes() + size)

    yield limit
    pool.set_limit(size=0)
