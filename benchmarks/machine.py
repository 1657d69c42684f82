"""What this machine is, and the most that it can do."""

import platform
import time
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from oddsmith.compute import threads

_PEERS = (
    "scikit-learn",
    "scikit-learn-intelex",
    "statsmodels",
    "glum",
    "faiss-cpu",
    "pykdtree",
    "scipy",
)


def describe() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next(
        (line.partition(": ")[2] for line in lines if "model name" in line),
        platform.machine(),
    )
    kernels = {
        lib.get("architecture")
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    }
    installed = {d.name: d.version for d in metadata.distributions()}
    peers = ", ".join(
        f"{name} {installed[name]}" for name in _PEERS if name in installed
    )
    return (
        f"{threads.thread_count()} cores of {cpu}; BLAS kernel "
        f"{', '.join(filter(None, kernels))}; {peers}."
    )


def limits() -> tuple[float, float]:
    """Bytes read a second, and float64 operations a second, on all cores."""
    parts = np.ones((threads.thread_count(), 50_000_000 // threads.thread_count()))
    square = np.ones((2000, 2000))
    with threads.threads():
        read = _best(lambda: threads.each(np.max, list(parts)))
    return parts.nbytes / read, 2 * len(square) ** 3 / _best(lambda: square @ square)


def _best(call) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
