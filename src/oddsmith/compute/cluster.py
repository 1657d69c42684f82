"""Pieces on a Dask cluster. Dask is imported only once its data or address is met."""

import contextlib
import copy
import functools
import itertools
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from . import threads
from .pieces import Pieces, Resident, Watch, uncounted, unheard, unwatched

T = TypeVar("T")
S = TypeVar("S")

_FAN_IN = 16  # summaries that one task merges
_AT_ONCE = 32  # pieces whose results the client holds
_MOST_REPEATED = 1 << 15  # bytes of a function that goes out with every task
_chosen: ContextVar[bool] = ContextVar("oddsmith_cluster", default=False)
_packing: ContextVar[bool] = ContextVar("oddsmith_packing", default=False)


class Disconnected(InputError):
    """The cluster that held the rows is gone."""


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_frame(data: Any) -> bool:
    """Whether it is a Dask frame. A series has `columns` too."""
    return is_dask(data) and hasattr(data, "columns") and data.ndim == 2


def reads_files() -> bool:
    """Whether files are to be read by a cluster's workers."""
    return _chosen.get()


def is_packing() -> bool:
    """Whether what is being pickled goes to workers, which can reach the pieces."""
    return _packing.get()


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
            'A cluster needs Dask. In a clone of oddsmith, run: pip install ".[dask]"'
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
    """Results in a Dask graph. If a worker dies, Dask works its pieces out again.

    A pass is one task for each piece, however it was mapped, numbered and zipped,
    since a task can cost more to schedule than to run.
    """

    graph: Mapping[Any, Any]
    inputs: Sequence[tuple[Any, ...]]  # of each piece: Dask's `TaskRef`s, or values
    change: Callable[..., tuple[int, T]]  # from those to the rows read, and the piece
    watch: Watch = unwatched

    @classmethod
    def of(cls, parts: Sequence[Any], watch: Watch = unwatched) -> "Partitions[Any]":
        """Of Dask's delayed objects."""
        from dask.task_spec import TaskRef

        graph: dict[Any, Any] = {}
        for own in {id(part.dask): part.dask for part in parts}.values():
            graph.update(own)
        return Partitions(graph, [(TaskRef(p.key),) for p in parts], uncounted, watch)

    @classmethod
    def of_frame(cls, data: Any, watch: Watch = unwatched) -> "Partitions[Any]":
        """Of a Dask frame or series, in the partitions that it says it has."""
        with _explained():
            parts = data.to_delayed()
            if len(parts) != data.npartitions:
                # Dask fuses more Parquet files the fewer columns are read, and a
                # frame would then not line up with a column taken from it.
                parts = data.simplify().to_delayed(optimize_graph=False)
        return cls.of(parts, watch)

    @classmethod
    def of_calls(
        cls, calls: Iterable[Callable[[], T]], watch: Watch
    ) -> "Partitions[T]":
        inputs = [(_Packed(call),) for call in calls]
        return Partitions({}, inputs, uncounted, watch).map(_run)

    def map(self, change: Callable[[T], S]) -> "Partitions[S]":
        return self._changed(lambda rows, piece: (rows, change(piece)))

    def counted(self, count: Callable[[T], int]) -> "Partitions[T]":
        """With that many rows in each piece, for the `watch` to hear of."""
        return self._changed(lambda _, piece: (count(piece), piece))

    def numbered(self) -> Pieces[tuple[int, T]]:
        return self.beside(Resident(range(len(self.inputs)))).map(lambda p: p[::-1])

    def only(self, numbers: Sequence[int]) -> Pieces[T]:
        return replace(self, inputs=[self.inputs[at] for at in numbers])

    def beside(self, *others: Pieces[Any]) -> "Partitions[tuple[Any, ...]]":
        sides = [
            side
            if isinstance(side, Partitions)
            else Partitions({}, [(item,) for item in side], uncounted)
            for side in (self, *others)
        ]
        edges = itertools.accumulate((len(s.inputs[0]) for s in sides), initial=0)
        spans = [slice(*pair) for pair in itertools.pairwise(edges)]
        changes = list(zip((side.change for side in sides), spans, strict=True))

        def zipped(*own: Any) -> tuple[int, tuple[Any, ...]]:
            found = [change(*own[span]) for change, span in changes]
            return found[0][0], tuple(piece for _, piece in found)

        return Partitions(
            {key: task for side in sides for key, task in side.graph.items()},
            [sum(own, ()) for own in zip(*(s.inputs for s in sides), strict=True)],
            zipped,
            self.watch,
        )

    def kept(self) -> Pieces[T]:
        import dask

        with _explained():  # without a cluster, the work is done here
            parts = dask.persist(*_delayed(*self._tasks(self.change)))
        return replace(Partitions.of(parts, self.watch), change=_same)

    def reduce(self, work: Callable[[T], S], merge: Callable[[S, S], S]) -> S:
        """Merge in a tree, whose shape depends only on the number of pieces."""
        graph, keys = self.map(work)._tree(merge, _FAN_IN)
        with self.watch() as done:
            summaries: list[tuple[int, S]] = _computed(graph, keys, done)
        return _merged(merge, *summaries)[1]

    def merged(self, work: Callable[[T], S], merge: Callable[[S, S], S]) -> Pieces[S]:
        from dask.task_spec import TaskRef

        graph, (root,) = self.map(work)._tree(merge, 1)
        return Partitions(graph, [(TaskRef(root),)], _same, self.watch)

    def __iter__(self) -> Iterator[T]:
        with self.watch() as done:
            for at in range(0, len(self.inputs), _AT_ONCE):
                some = replace(self, inputs=self.inputs[at : at + _AT_ONCE])
                found = _computed(*some._tasks(self.change), done)
                yield from (piece for _, piece in copy.deepcopy(found))

    def delayed(self) -> list[Any]:
        """Dask's object for each piece."""
        change = self.change
        return _delayed(*self._tasks(lambda *own: change(*own)[1]))

    def _changed(self, change: Callable[[int, T], tuple[int, S]]) -> "Partitions[S]":
        before = self.change
        return Partitions(
            self.graph, self.inputs, lambda *own: change(*before(*own)), self.watch
        )

    def _tasks(self, work: Callable[..., Any]) -> tuple[dict[Any, Any], list[Any]]:
        _require_client(self.graph)
        graph = dict(self.graph)
        return graph, _add_tasks(graph, work, self.inputs)

    def _tree(
        self, merge: Callable[[T, T], T], roots: int
    ) -> tuple[dict[Any, Any], list[Any]]:
        from dask.task_spec import TaskRef

        graph, keys = self._tasks(self.change)
        while len(keys) > roots:
            runs = [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)]
            inputs = [tuple(map(TaskRef, run)) for run in runs]
            keys = _add_tasks(graph, functools.partial(_merged, merge), inputs)
        return graph, keys


def _add_tasks(
    graph: dict[Any, Any],
    function: Callable[..., Any],
    inputs: Sequence[tuple[Any, ...]],
) -> list[Any]:
    from dask.task_spec import DataNode, Task, TaskRef

    name, packed = f"oddsmith-{uuid.uuid4().hex}", _Packed(function)
    given: Any = packed
    if len(packed.content) > _MOST_REPEATED:  # a task of its own is sent only once
        graph[name], given = DataNode(name, packed), TaskRef(name)
    keys = [(name, at) for at in range(len(inputs))]
    for key, own in zip(keys, inputs, strict=True):
        graph[key] = Task(key, _run, given, *own)
    return keys


def _delayed(graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    name = keys[0][0]
    shared = HighLevelGraph({name: graph}, {name: set()})
    return [Delayed(key, shared, layer=name) for key in keys]


def _computed(
    graph: dict[Any, Any], keys: list[Any], done: Callable[[int], object]
) -> list[tuple[int, Any]]:
    """Each key's rows and result. `done` hears of the rows as they are finished."""
    import dask.threaded

    if _on_worker():
        # A task that searches partitioned rows gives up its thread while it waits.
        with sys.modules["distributed"].worker_client() as client:
            return list(client.get(graph, keys))
    get = dask.base.get_scheduler() or dask.threaded.get
    with _explained():
        # Fetching one by one costs round trips, and takes a client's own `get`.
        if done is unheard or not hasattr(get, "__self__"):
            found = list(get(graph, keys))
            done(sum(rows for rows, _ in found))
            return found
        futures, results = get(graph, keys, sync=False), {}
        for future in sys.modules["distributed"].as_completed(futures):
            results[future.key] = future.result()
            done(results[future.key][0])
        return [results[key] for key in keys]


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Dask's own failures, as errors that say what to do."""
    killed = getattr(sys.modules.get("distributed"), "KilledWorker", ())
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"Cannot read a file of the Dask data ({error}). It must stay in place "
            "until the work is done, and every worker must see it."
        ) from None
    except CancelledError:
        raise Disconnected(
            "The cluster was lost, or it cancelled the work. Check the scheduler, and "
            "run this again."
        ) from None
    except killed:
        raise InputError(
            "Workers died again and again on one partition, most likely for lack of "
            "memory. Use smaller partitions, or give the workers more."
        ) from None


def _on_worker() -> bool:
    worker = sys.modules.get("distributed.worker")
    return worker is not None and hasattr(worker.thread_state, "key")


def _require_client(graph: Mapping[Any, Any]) -> None:
    distributed = sys.modules.get("distributed")
    if distributed is None or _on_worker():
        return
    for task in graph.values():
        client = task.client if isinstance(task, distributed.Future) else None
        if client is not None and client.status == "closed":
            raise Disconnected(
                "That needs the rows, and the cluster that held them is no longer "
                "connected. Run this again, and ask for it before the cluster closes."
            )


class _Packed:
    """A function, with the floating-point warnings that its caller has silenced.

    It reaches a worker as bytes. Here it holds on to the function, and so keeps the
    cluster from dropping any pieces that the function will ask for.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        import cloudpickle

        self.call, token = (function, np.geterr()), _packing.set(True)
        try:
            self.content = bytes(cloudpickle.dumps(self.call))
        finally:
            _packing.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self.content,)


def _run(packed: _Packed | bytes, *arguments: Any) -> Any:
    function, errors = (
        packed.call if isinstance(packed, _Packed) else pickle.loads(packed)
    )
    # Dask has a task running on each core already.
    with threads.threads(1), np.errstate(**errors):
        return function(*arguments)


def _same(piece: T) -> T:
    return piece


def _merged(merge: Callable[[S, S], S], *counted: tuple[int, S]) -> tuple[int, S]:
    rows, summaries = zip(*counted, strict=True)
    # Merges work in place. What came over the network is read-only, and Dask may
    # use the inputs again after a failure.
    return sum(rows), functools.reduce(merge, copy.deepcopy(summaries))


def map_partitions(frame: Any, change: Callable[[Any], Any]) -> Any:
    """A lazy frame of each partition changed. An empty one shows the columns."""
    run = functools.partial(_run, _Packed(change))
    return frame.map_partitions(run, meta=change(frame._meta))
