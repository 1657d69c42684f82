"""Rows on the host, sent through the GPU a block at a time."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import cupy
import numpy as np

from .. import device, threads
from ..blocks import Block, Matrix, Rows, Source, as_floats, row_spans
from ..jit import Floats
from .launch import Array

S = TypeVar("S")

_BLOCK_BYTES = 1 << 28


@dataclass(frozen=True, slots=True, eq=False)
class Streamed:
    """A source whose `compact` blocks are on the card, and its others on the host."""

    source: Source
    card: int = field(default_factory=lambda: cupy.cuda.Device().id)
    sends: bool = False
    # Sending takes far longer than a pass, so the first blocks stay for the next one.
    kept: list[Block] = field(default_factory=list)
    on_card = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def rounding(self) -> float | Floats:
        return self.source.rounding

    @property
    def compact(self) -> "Streamed":
        return replace(self, sends=True)

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        if not self.sends:
            return self.source.reduce(summarise, merge)
        if isinstance(self.source, Rows):
            return functools.reduce(merge, map(summarise, self._blocks(self.source)))

        def on_its_thread(block: Block) -> S:
            with device.using("cuda", self.card):
                return summarise(_sent_block(block, slice(None)))

        return self.source.reduce(on_its_thread, merge)

    def peek(self, count: int) -> Block:
        return self.source.peek(count)

    def _blocks(self, rows: Rows) -> Iterator[Block]:
        for number, span in enumerate(_spans(rows.x)):
            if number < len(self.kept):
                yield self.kept[number]
                continue
            block = _sent_block(rows, span)
            if number == len(self.kept) and room() > _capacity() // 2:
                self.kept.append(block)
            yield block


def by_blocks(score: Callable[[Array], Array], x: Matrix, count: int) -> Array:
    """Apply `score` on the card. The result, (count, rows), is where x is."""
    resident = device.on_card(x)
    spans = row_spans(x, expand=False) if resident else _spans(x)
    if resident and len(spans) == 1:
        return score(x)
    out = device.namespace(x).empty((count, x.shape[0]))
    for span in spans:
        out[:, span] = score(x[span]) if resident else score(sent(x[span])).get()
    return out


def sent(x: Array) -> Array:
    """x on the card. Float32 is widened there, which halves what is sent."""
    if device.on_card(x):
        return x
    spans, single = _spans(x), x.dtype == np.float32
    if len(spans) == 1:
        return cupy.asarray(x if single else as_floats(x))
    # CuPy copies by way of pinned memory, and would pin as much as all of x.
    out = cupy.empty(x.shape, np.float32 if single else np.float64)
    for span in spans:
        out[span] = sent(x[span])
    return out


def room() -> int:
    """The bytes that can still be had on the card."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    return int(min(free, _capacity() - pool.used_bytes()))


def _capacity() -> int:
    limit = cupy.get_default_memory_pool().get_limit()
    return int(limit or cupy.cuda.Device().mem_info[1])


def _spans(x: Matrix) -> list[slice]:
    # From the card's size and not from what is free, so that results repeat.
    size = min(_BLOCK_BYTES, _capacity() // 16)
    return threads.spans(x.shape[0], max(size // (8 * (x.shape[1] + 3)), 1))


def _sent_block(rows: Rows | Block, span: slice) -> Block:
    rest: list[Any] = [
        cupy.asarray(values[span]) if values.size else values
        for values in (rows.y, rows.weight, rows.offset)
    ]
    return Block(sent(rows.x[span]), *rest)
