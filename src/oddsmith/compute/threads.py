"""The thread pool, and BLAS held to one thread while it runs.

Numba's own parallel loops abort under concurrent callers or kill a forked child,
depending on the threading layer, so kernels are serial and run on this pool.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from numbers import Integral
from pathlib import Path
from typing import Any, Generic, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found and limited)
from threadpoolctl import ThreadpoolController

from ..errors import InputError
from .jit import Floats

T = TypeVar("T")
S = TypeVar("S")
_Counts = list[tuple[Any, int]]  # BLAS libraries, and the threads that they had

# joblib sets the last two in its workers, which keeps us from oversubscribing.
_VARIABLES = ("ODDSMITH_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_limit: ContextVar[int | None] = ContextVar("oddsmith_threads", default=None)


def thread_count() -> int:
    """How many threads the current call may use."""
    if limit := _limit.get():
        return limit
    for name in _VARIABLES:
        value = os.environ.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    return _usable_cores()


@contextlib.contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run on `n_jobs` threads (-1 or None: all; -2: all but one), BLAS on one.

    Idle BLAS threads spin, and would take the cores from the pool.
    """
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a thread count, or -1 for all.")
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, thread_count() + 1 + n_jobs)
    token = _limit.set(n_jobs or _limit.get())
    own = _hold(_blas(per_thread=True))
    _shared.hold_blas()
    try:
        yield
    finally:
        _shared.release_blas()
        _restore(own)
        _limit.reset(token)


def reduce(work: Callable[[T], S], items: Sequence[T], merge: Callable[[S, S], S]) -> S:
    """Apply `work` to the items in parallel, and merge the results in order.

    The order is that of `items` whatever the thread count, so results repeat.
    """
    if len(items) == 1:
        return work(items[0])
    job = _Job(work, items, merge)
    helpers = [
        _shared.pool.submit(copy_context().run, job.run)
        for _ in range(min(thread_count(), len(items)) - 1)
    ]
    try:
        # The caller works too, so a busy pool can delay it but never block it.
        copy_context().run(job.run)
    finally:
        for future in helpers:
            if not future.cancel():
                future.result()
    return job.merged[0]


def each(work: Callable[[T], S], items: Sequence[T]) -> list[S]:
    """Apply `work` to the items in parallel."""
    if not items:
        return []
    return reduce(lambda item: [work(item)], items, list.__iadd__)


def add(a: Floats, b: Floats) -> Floats:
    """The merge of summaries that are plain sums."""
    return a + b


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into even slices of at most `size`; always at least one."""
    if count <= size:
        return [slice(0, count)]
    pieces = -(-count // size)
    # A round number of pieces leaves no thread idle while the last one is done.
    pieces = min(
        pieces + -pieces % min(max(1 << pieces.bit_length() >> 2, 2), 16), count
    )
    return [
        slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)
    ]


class _Job(Generic[T, S]):
    """Items that threads take in turn, and whose results they merge in order."""

    def __init__(
        self, work: Callable[[T], S], items: Sequence[T], merge: Callable[[S, S], S]
    ) -> None:
        self.work, self.merge = work, merge
        self.queue = enumerate(items)
        self.lock = threading.Lock()
        self.early: dict[int, S] = {}
        self.due = 0
        self.merged: list[S] = []

    def run(self) -> None:
        _limit.set(1)  # the cores are taken, so nested work stays on its thread
        try:
            while task := self._take():
                self._hand_in(task[0], self.work(task[1]))
        except BaseException:
            with self.lock:
                self.queue = enumerate(())
            raise

    def _take(self) -> tuple[int, T] | None:
        with self.lock:
            return next(self.queue, None)

    def _hand_in(self, position: int, result: S) -> None:
        with self.lock:
            self.early[position] = result
            while self.due in self.early:
                result = self.early.pop(self.due)
                self.merged = [
                    self.merge(self.merged[0], result) if self.due else result
                ]
                self.due += 1


class _Shared:
    """What all callers in a process share."""

    def __init__(self) -> None:
        self.blas_threads: _Counts = []
        self.reset()

    def reset(self) -> None:
        """Start afresh: a forked child inherits the pool but not its threads."""
        self.pool = ThreadPoolExecutor(
            1024, "oddsmith", initializer=lambda: _hold(_blas(per_thread=True))
        )
        self.lock = threading.Lock()
        self.holders = 0
        _restore(self.blas_threads)

    def hold_blas(self) -> None:
        # The setting is process-wide, so only the last caller out restores it.
        with self.lock:
            self.holders += 1
            if self.holders == 1:
                self.blas_threads = _hold(_blas(per_thread=False))

    def release_blas(self) -> None:
        with self.lock:
            self.holders = max(0, self.holders - 1)
            if self.holders == 0:
                _restore(self.blas_threads)


@functools.cache
def _blas(*, per_thread: bool) -> list[Any]:
    """The libraries that each thread limits for itself, or else all the others."""
    found = []
    for library in _controller().select(user_api="blas").lib_controllers:
        layer = getattr(library, "threading_layer", None)
        if per_thread == (library.internal_api == "mkl" or layer == "openmp"):
            found.append(library)
    return found


def _hold(libraries: list[Any]) -> _Counts:
    counts = [(library, library.num_threads) for library in libraries]
    for library in libraries:
        _set_threads(library, 1)
    return counts


def _restore(counts: _Counts) -> None:
    while counts:
        _set_threads(*counts.pop())


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # That made this thread OpenBLAS's owner, and every other thread would be ignored.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _container_quota())
    return os.cpu_count() or 1


@functools.cache
def _container_quota() -> int:
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return -(-int(quota) // int(period))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return os.cpu_count() or 1


_controller = functools.cache(ThreadpoolController)
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)
