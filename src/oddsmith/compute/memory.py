"""How much may be held in memory, asked before it is taken."""

import contextlib
import os
from pathlib import Path

from ..errors import InputError


def megabytes(variable: str, default: float) -> float:
    """In bytes, the megabytes that an environment variable gives."""
    if not (value := os.environ.get(variable)):
        return default
    if not value.isdecimal():
        raise InputError(f'{variable} is "{value}". Give a whole number of megabytes.')
    return int(value) * 1e6


def allowance() -> float:
    """Bytes: most of the machine's memory, or of its container's."""
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or a limit of "max"
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return megabytes("ODDSMITH_MEMORY_MB", 0.75 * min(limits))


def require(size: float, what: str, remedy: str) -> None:
    if size > (limit := allowance()):
        raise InputError(
            f"{what} would take at least {size / 1e6:,.0f} MB of memory, and "
            f"{limit / 1e6:,.0f} MB are allowed. {remedy} To allow more, set "
            "ODDSMITH_MEMORY_MB."
        )
