"""Pieces on a Dask cluster. Dask is imported only once its data or address is met."""

import contextlib
import copy
import functools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from . import threads
from .pieces import Pieces, Watch, unwatched

T = TypeVar("T")
S = TypeVar("S")

_FAN_IN = 16  # summaries that one task merges
_AT_ONCE = 32  # pieces whose results the client holds
_chosen: ContextVar[bool] = ContextVar("oddsmith_cluster", default=False)


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def reads_files() -> bool:
    """Whether files are to be read by a cluster's workers."""
    return _chosen.get()


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within this, the workers of the scheduler at `address` read the files."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'A cluster needs Dask. Run: pip install "oddsmith[dask]"'
        ) from None
    try:
        client: Any = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a scheduler at {address} ({error}). Give the address that "
            '"dask scheduler" printed.'
        ) from None
    token = _chosen.set(True)
    try:
        with client:
            if not client.nthreads():
                raise InputError(
                    f'The scheduler has no workers. Run "dask worker {address}".'
                )
            yield
    finally:
        _chosen.reset(token)


@dataclass(frozen=True, slots=True, eq=False)
class Partitions(Pieces[T]):
    """Dask's delayed objects. If a worker dies, Dask works its pieces out again."""

    parts: Sequence[Any]
    watch: Watch = unwatched
    change: Callable[[Any], T] = lambda piece: piece  # yet to be applied to each

    @classmethod
    def of_calls(cls, calls: Iterable[Callable[[], T]], watch: Watch) -> Pieces[T]:
        return cls([_task(_run, _packed(call)) for call in calls], watch)

    def map(self, change: Callable[[T], S]) -> Pieces[S]:
        before = self.change
        return Partitions(self.parts, self.watch, lambda x: change(before(x)))

    def numbered(self) -> Pieces[tuple[int, T]]:
        before = self.change
        parts = [_task(_pair, at, part) for at, part in enumerate(self.parts)]
        return Partitions(parts, self.watch, lambda pair: (pair[0], before(pair[1])))

    def kept(self) -> Pieces[T]:
        import dask

        return Partitions(dask.persist(*self.delayed()), self.watch)

    def first(self) -> T:
        return next(iter(replace(self, parts=self.parts[:1], watch=unwatched)))

    def reduce(self, work: Callable[[T], S], merge: Callable[[S, S], S]) -> S:
        """Merge in a tree, whose shape depends only on the number of pieces."""
        level = self.delayed(work)
        merging = _packed(functools.partial(_merged, merge))
        while len(level) > 1:
            level = [
                _task(_run, merging, *level[at : at + _FAN_IN])
                for at in range(0, len(level), _FAN_IN)
            ]
        with self.watch():
            result: S = level[0].compute(optimize_graph=False)
        return copy.deepcopy(result)  # what came over the network is read-only

    def __iter__(self) -> Iterator[T]:
        import dask

        parts = self.delayed()
        with self.watch():
            for at in range(0, len(parts), _AT_ONCE):
                yield from dask.compute(*parts[at : at + _AT_ONCE])

    def delayed(self, work: Callable[[T], Any] = lambda piece: piece) -> list[Any]:
        """Dask's object for the result of each piece."""
        from dask.delayed import delayed

        _require_client(self.parts[0])
        before = self.change
        # One task holds the function, so that it is sent only once.
        change = delayed(_packed(lambda piece: work(before(piece))), pure=False)
        return [_task(_run, change, part) for part in self.parts]


def _require_client(part: Any) -> None:
    distributed = sys.modules.get("distributed")
    for future in distributed.futures_of(part) if distributed else ():
        if future.client is None or future.client.status == "closed":
            raise InputError(
                "That needs the training rows, and the cluster that held them is no "
                "longer connected. Fit again, and print or save the model meanwhile."
            )


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    from dask.delayed import delayed

    return delayed(function, pure=False)(*arguments)


def _packed(function: Callable[..., Any]) -> bytes:
    """As it is now, with the floating-point warnings that its caller has silenced."""
    import cloudpickle

    return bytes(cloudpickle.dumps((function, np.geterr())))


def _run(packed: bytes, *arguments: Any) -> Any:
    function, errors = pickle.loads(packed)
    # Dask has a task running on each core already.
    with threads.threads(1), np.errstate(**errors):
        return function(*arguments)


def _pair(number: int, piece: T) -> tuple[int, T]:
    return number, piece


def _merged(merge: Callable[[S, S], S], *summaries: S) -> S:
    # Merges work in place, and Dask may use the inputs again after a failure.
    return functools.reduce(merge, copy.deepcopy(summaries))


def map_partitions(frame: Any, change: Callable[[Any], Any]) -> Any:
    """A lazy frame of each partition changed. An empty one shows the columns."""
    run = functools.partial(_run, _packed(change))
    return frame.map_partitions(run, meta=change(frame._meta))
