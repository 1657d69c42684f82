"""Timing a case: ours and each peer in turn, warm, with the answers checked."""

import contextlib
import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_LEAST_SECONDS = 0.05  # a quicker call is repeated, and timed as a batch
# Another library's idle threads spin for a while, and would be charged to the next.
_SETTLE_SECONDS = 0.2
_CANNOT_FIT = ValueError, TypeError


@dataclass
class Race:
    """One case, with its data made. Each runner returns its answer."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    # Given our answer and a peer's, raises unless ours is at least as accurate.
    check: Callable[[Any, Any], None]
    bytes_read: float = 0  # the least that any method must read, for the floor
    operations: float = 0  # the least float64 arithmetic, likewise
    memory_limit: float | None = None
    traced: bool = True  # False where the work is in another process


@dataclass
class Case:
    name: str
    target: float
    make: Callable[[], Race]
    suite: str = "targets"


@dataclass
class Result:
    ours: float
    first_call: float
    peer: str
    theirs: float
    ratios: list[float]
    peak_bytes: float | None
    faults: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


CASES: list[Case] = []


def case(name: str, target: float, *arguments: Any, suite: str = "targets") -> Callable:
    """Register `make(*arguments)` as a row. Stack it for several rows."""

    def register(make: Callable[..., Race]) -> Callable[..., Race]:
        CASES.append(Case(name, target, lambda: make(*arguments), suite))
        return make

    return register


def run(race: Race, rounds: int) -> Result:
    """Find the fastest peer, then alternate between it and us."""
    first_call, answer = _timed(race.ours)
    trials, faults = {}, []
    for name, peer in race.peers.items():
        try:
            cold, theirs = _timed(peer)
            # A peer that is far behind when cold will not be the fastest when warm.
            hopeless = trials and cold > 0.1 + 2 * min(trials.values())
            trials[name] = (
                cold
                if hopeless or cold > 20
                else min(seconds(peer) for _ in range(3 if cold < 3 else 1))
            )
        except _CANNOT_FIT:
            continue
        try:
            race.check(answer, theirs)
        except AssertionError as error:
            faults.append(f"against {name}: {error}")
    for fastest in sorted(trials, key=trials.__getitem__):
        peer, count = race.peers[fastest], max(1, int(60 / trials[fastest]))
        # On an aliased column, glum fits or fails as its threads happen to round.
        with contextlib.suppress(*_CANNOT_FIT):
            pairs = [
                (seconds(race.ours), seconds(peer)) for _ in range(min(rounds, count))
            ]
            break
    peak = _peak_bytes(race.ours) if race.traced else None
    if race.memory_limit and peak > race.memory_limit:
        faults.append(f"memory is past the limit of {race.memory_limit / 1e6:.0f} MB")
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return Result(
        ours, first_call, fastest, theirs, [b / a for a, b in pairs], peak, faults
    )


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def seconds(call: Callable[[], Any], settle: float = _SETTLE_SECONDS) -> float:
    gc.collect()
    time.sleep(settle)
    times = [_timed(call)[0]]
    while sum(times) < _LEAST_SECONDS:
        times.append(_timed(call)[0])
    return statistics.median(times)


def _peak_bytes(call: Callable[[], Any]) -> float:
    """Of NumPy's arrays, which is all that the kernels use. Polars' are not seen."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
