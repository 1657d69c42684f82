"""Print a Markdown table of the cases, and fail if an answer is wrong."""

import argparse
import importlib
import logging
import pkgutil
import sys
import warnings
from pathlib import Path

from . import harness, machine


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="run the rows whose names hold any of these"
    )
    parser.add_argument("--suite", choices=("targets", "sweep"), default="targets")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name not in ("__main__", "cores", "gpu"):  # commands of their own
            importlib.import_module(f"{__package__}.{module.name}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    bandwidth, peak = machine.limits()
    print(machine.describe())
    print(
        f"Measured limits: {bandwidth / 1e9:.0f} GB/s and {peak / 1e9:.0f} Gflop/s.\n"
    )
    print(
        "| Case | Ours | Fastest peer | Ratio (range) | Target | Floor | Memory | "
        "First call |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    faults = []
    for case in harness.CASES:
        if case.suite != options.suite or not any(
            w in case.name for w in options.words or [""]
        ):
            continue
        race = case.make()
        result = harness.run(race, options.rounds)
        floor = max(race.bytes_read / bandwidth, race.operations / peak)
        cells = [
            case.name,
            _duration(result.ours),
            f"{result.peer} {_duration(result.theirs)}",
            f"{result.ratio:.1f}× ({min(result.ratios):.1f}–{max(result.ratios):.1f})",
            f"{case.target:g}×" + (" **missed**" if result.ratio < case.target else ""),
            _duration(floor) if floor else "",
            "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f} MB",
            _duration(result.first_call),
        ]
        print("|", " | ".join(cells), "|", flush=True)
        for fault in result.faults:
            print(f"{case.name}: {fault}", file=sys.stderr, flush=True)
        faults += [f"{case.name}: {fault}" for fault in result.faults]
    print("", *faults or ["Every answer was checked against every peer's."], sep="\n")
    return bool(faults)


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1e3:.2g} ms"


sys.exit(main())
