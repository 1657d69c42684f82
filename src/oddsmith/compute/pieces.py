"""Data in pieces, of which memory holds a few at a time, and a `Source` over them.

A piece is a stretch of a file or a partition on a cluster. It is cut into blocks
as a table in memory is, so the methods cannot tell the difference.
"""

import contextlib
import functools
import mmap
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from ..errors import InputError
from . import threads
from .blocks import Block, Rows
from .jit import NO_FLOATS, Floats

T = TypeVar("T")
S = TypeVar("S")
T_co = TypeVar("T_co", covariant=True)

# Called for each pass. It gives a function to tell of the rows that are done.
Watch = Callable[[], contextlib.AbstractContextManager[Callable[[int], object]]]
SAMPLE_ROWS = 1_000  # as many as any method peeks at
_CACHE_LINE = 64
_AT_ONCE = 3  # pieces; further cores share the blocks of each


class Pieces(Protocol[T_co]):
    """At least one piece, in row order. They can be gone through many times."""

    def map(self, change: Callable[[T_co], S]) -> "Pieces[S]":
        """Each piece changed, anew whenever it is needed."""

    def numbered(self) -> "Pieces[tuple[int, T_co]]": ...

    def kept(self) -> "Pieces[T_co]":
        """The same pieces, worked out only once."""

    def first(self) -> T_co: ...

    def reduce(self, work: Callable[[T_co], S], merge: Callable[[S, S], S]) -> S:
        """As `Source.reduce`. A result must not be a view into its piece."""

    def __iter__(self) -> Iterator[T_co]: ...


def each(pieces: Pieces[T], work: Callable[[T], S]) -> list[S]:
    return pieces.reduce(lambda piece: [work(piece)], list.__iadd__)


def unwatched() -> contextlib.AbstractContextManager[Callable[[int], object]]:
    return contextlib.nullcontext(lambda rows: None)


@dataclass(frozen=True, slots=True, eq=False)
class Local(Pieces[T]):
    """Pieces that this process loads, a few at a time."""

    load: Callable[[], Iterable[Callable[[], tuple[int, T]]]]  # each gives its rows too
    watch: Watch = unwatched

    def map(self, change: Callable[[T], S]) -> Pieces[S]:
        return self._changed(lambda _, piece: change(piece))

    def numbered(self) -> Pieces[tuple[int, T]]:
        return self._changed(lambda at, piece: (at, piece))

    def kept(self) -> Pieces[T]:
        spill = _Spill()
        for rows, piece in self._watched():
            spill.append(rows, piece)
        return Local(spill.load, self.watch)

    def first(self) -> T:
        return next(iter(self.load()))()[1]

    def reduce(self, work: Callable[[T], S], merge: Callable[[S, S], S]) -> S:
        return functools.reduce(merge, self.map(work))

    def __iter__(self) -> Iterator[T]:
        return (piece for _, piece in self._watched())

    def _changed(self, change: Callable[[int, T], S]) -> "Local[S]":
        def run(at: int, call: Callable[[], tuple[int, T]]) -> tuple[int, S]:
            rows, piece = call()
            return rows, change(at, piece)

        return Local(
            lambda: (functools.partial(run, *pair) for pair in enumerate(self.load())),
            self.watch,
        )

    def _watched(self) -> Iterator[tuple[int, T]]:
        with self.watch() as done:
            for rows, piece in _ahead(self.load()):
                yield rows, piece
                done(rows)


def _ahead(calls: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The results in order, while the next few are worked out."""
    cores = threads.thread_count()
    width = min(cores, _AT_ONCE)
    if width == 1:
        yield from (call() for call in calls)
        return

    def run(call: Callable[[], T]) -> T:
        with threads.threads(cores // width):
            return call()

    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(width, thread_name_prefix="oddsmith") as pool:
        for call in calls:
            waiting.append(pool.submit(copy_context().run, run, call))
            if len(waiting) > width:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class _Spill:
    """Pieces in a file that has no name, and so is gone however the process ends.

    Arrays are mapped back, so a pass reads only the columns that it uses.
    """

    def __init__(self) -> None:
        with _spilling():
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.places: list[tuple[int, int, list[slice]]] = []
        self.end = 0

    def append(self, rows: int, piece: object) -> None:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(piece, 5, buffer_callback=arrays.append)
        start, spans = self.end + -self.end % mmap.ALLOCATIONGRANULARITY, []
        self.end = start
        for part in [*(array.raw() for array in arrays), memoryview(rest)]:
            self.end += -self.end % _CACHE_LINE
            spans.append(slice(self.end - start, self.end - start + len(part)))
            with _spilling():
                self.file.seek(self.end)
                self.end += len(part)
                while part:  # an unbuffered file may take only some of it
                    part = part[self.file.write(part) :]
        self.places.append((rows, start, spans))

    def load(self) -> Iterator[Callable[[], tuple[int, Any]]]:
        return (functools.partial(self._piece, *place) for place in self.places)

    def _piece(self, rows: int, start: int, spans: list[slice]) -> tuple[int, Any]:
        mapped = mmap.mmap(
            self.file.fileno(), spans[-1].stop, access=mmap.ACCESS_COPY, offset=start
        )
        *arrays, rest = (memoryview(mapped)[span] for span in spans)
        return rows, pickle.loads(rest, buffers=arrays)


@contextlib.contextmanager
def _spilling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep the parsed rows in {tempfile.gettempdir()}: "
            f"{error.strerror}. Free some space, or set TMPDIR to a larger disk."
        ) from None


@dataclass(frozen=True, slots=True, eq=False)
class Pieced:
    """A source in pieces, some of which may be empty."""

    pieces: Pieces[Rows]
    count: int
    sample: Rows  # spread through all the pieces

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, self.sample.shape[1]

    @property
    def rounding(self) -> float | Floats:
        return self.sample.rounding

    @property
    def compact(self) -> "Pieced":
        return self

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        def work(rows: Rows) -> list[S]:
            return [rows.reduce(summarise, merge)] if rows.shape[0] else []

        def either(a: list[S], b: list[S]) -> list[S]:
            return [merge(a[0], b[0])] if a and b else a or b

        return self.pieces.reduce(work, either)[0]

    def peek(self, count: int) -> Block:
        return self.sample.peek(count)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function sent to a worker may refer to its source, but never reads it."""
        none = Rows(np.empty((0, self.shape[1])), NO_FLOATS, rounding=self.rounding)
        return Pieced, (None, self.count, none)
