"""Data in pieces, of which memory holds a few at a time, and a `Source` over them.

A piece is a stretch of a file or a partition on a cluster. It is cut into blocks
as a table in memory is, so the methods cannot tell the difference.
"""

import contextlib
import functools
import itertools
import mmap
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from . import threads
from .blocks import Block, Mapped, Rows, Source, gather, joined_blocks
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

    def only(self, numbers: Sequence[int]) -> "Pieces[T_co]":
        """Those pieces. The numbers ascend."""

    def beside(self, *others: "Pieces[Any]") -> "Pieces[tuple[Any, ...]]":
        """Zipped with as many pieces that lie in the same place, or are `Resident`."""

    def kept(self) -> "Pieces[T_co]":
        """The same pieces, worked out only once."""

    def reduce(self, work: Callable[[T_co], S], merge: Callable[[S, S], S]) -> S:
        """As `Source.reduce`. A result must not be a view into its piece."""
        return functools.reduce(merge, self.map(work))

    def merged(
        self, work: Callable[[T_co], S], merge: Callable[[S, S], S]
    ) -> "Pieces[S]":
        """As `reduce`, but the result is one piece, which stays on a cluster."""
        return Resident([self.reduce(work, merge)])

    def first(self) -> T_co:
        return next(iter(self.only([0])))

    def __iter__(self) -> Iterator[T_co]: ...


def each(pieces: Pieces[T], work: Callable[[T], S]) -> list[S]:
    return pieces.reduce(lambda piece: [work(piece)], list.__iadd__)


def summed(pieces: Pieces[T], work: Callable[[T], NDArray[Any]]) -> NDArray[Any]:
    return pieces.reduce(work, threads.add)


@dataclass(frozen=True, slots=True, eq=False)
class Resident(Pieces[T]):
    """Pieces in this process's memory. A table that fits there is a single one."""

    items: Sequence[T]

    def map(self, change: Callable[[T], S]) -> Pieces[S]:
        return Resident([change(item) for item in self.items])

    def numbered(self) -> Pieces[tuple[int, T]]:
        return Resident(list(enumerate(self.items)))

    def only(self, numbers: Sequence[int]) -> Pieces[T]:
        return Resident([self.items[at] for at in numbers])

    def beside(self, *others: Pieces[Any]) -> Pieces[tuple[Any, ...]]:
        return Resident(list(zip(self.items, *others, strict=True)))

    def kept(self) -> Pieces[T]:
        return self

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)


def unheard(rows: int) -> None:
    """What a `Watch` gives if nobody is looking."""


def unwatched() -> contextlib.AbstractContextManager[Callable[[int], object]]:
    return contextlib.nullcontext(unheard)


@dataclass(frozen=True, slots=True, eq=False)
class Local(Pieces[T]):
    """Pieces that this process loads, a few at a time."""

    load: Callable[[], Iterable[Callable[[], tuple[int, T]]]]  # each gives its rows too
    watch: Watch = unwatched

    def map(self, change: Callable[[T], S]) -> Pieces[S]:
        return self._changed(lambda _, piece: change(piece))

    def numbered(self) -> Pieces[tuple[int, T]]:
        return self._changed(lambda at, piece: (at, piece))

    def only(self, numbers: Sequence[int]) -> Pieces[T]:
        wanted = np.bincount(numbers)
        return Local(
            lambda: itertools.compress(
                itertools.islice(self.load(), len(wanted)), wanted
            ),
            self.watch,
        )

    def beside(self, *others: Pieces[Any]) -> Pieces[tuple[Any, ...]]:
        def calls(pieces: Pieces[Any]) -> Iterable[Callable[[], tuple[int, Any]]]:
            if isinstance(pieces, Local):
                return pieces.load()
            return (functools.partial(uncounted, item) for item in pieces)

        def run(*own: Callable[[], tuple[int, Any]]) -> tuple[int, tuple[Any, ...]]:
            rows, pieces = zip(*(call() for call in own), strict=True)
            return rows[0], pieces

        return Local(
            lambda: (
                functools.partial(run, *own)
                for own in zip(*map(calls, (self, *others)), strict=True)
            ),
            self.watch,
        )

    def kept(self) -> Pieces[T]:
        spill = _Spill()
        for rows, piece in self._watched():
            spill.append(rows, piece)
        return Local(spill.load, self.watch)

    def first(self) -> T:
        return next(iter(self.load()))()[1]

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


def uncounted(piece: T) -> tuple[int, T]:
    return 0, piece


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

        def stays_inline(array: pickle.PickleBuffer) -> bool:
            # An empty array is passed on uncopied, and would keep its piece mapped.
            if not (small := len(array.raw()) < mmap.PAGESIZE):
                arrays.append(array)
            return small

        rest = pickle.dumps(piece, 5, buffer_callback=stays_inline)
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
    # Each class's rows and weight, if they were counted along with the pieces.
    by_class: Floats | None = None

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


def class_totals(y: NDArray[Any], weight: Floats, classes: int) -> Floats:
    """Each class's rows and weight: (2, K). With no classes, those of all rows."""
    if not classes:
        return np.array([[len(y)], [weight.sum() if weight.size else len(y)]], float)
    if classes == 2:  # ten times as fast
        rows = np.array([len(y) - (second := np.count_nonzero(y)), second], float)
    else:
        rows = np.bincount(y, minlength=classes).astype(float)
    return np.array([rows, np.bincount(y, weight, classes) if weight.size else rows])


def source_of(pieces: Pieces[Rows], count: int, classes: int) -> Source:
    """A source of `count` rows in all, from one pass that samples and counts them."""
    if isinstance(pieces, Resident):
        (whole,) = pieces.items
        return cast(Rows, whole)
    stride = count // SAMPLE_ROWS | 1

    def survey(rows: Rows) -> list[tuple[Block, Any, Floats]]:
        if not rows.shape[0]:
            return []
        some = rows.take(np.arange(0, rows.shape[0], stride))
        return [(some, rows.rounding, class_totals(rows.y, rows.weight, classes))]

    blocks, roundings, totals = zip(*pieces.reduce(survey, list.__iadd__), strict=True)
    sample = Rows(*joined_blocks(blocks), max(roundings))
    return Pieced(pieces, count, sample, np.sum(totals, axis=0))


def gathered(source: Source, choose: Callable[[Block], Block]) -> Pieces[Block]:
    """As `gather`, into one piece that stays on a worker if the rows are on one."""
    if type(source) is Mapped and not source.on_card:
        change = source.change
        return gathered(source.source, lambda block: choose(change(block)))
    if not isinstance(source, Pieced):
        return Resident([gather(source, choose)])
    parts = source.pieces.merged(
        lambda rows: [gather(rows, choose)] if rows.shape[0] else [], list.__iadd__
    )
    return parts.map(joined_blocks).kept()
