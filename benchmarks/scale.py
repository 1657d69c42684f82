"""The targets on a Dask cluster. Run as a module, it measures streaming instead."""

import atexit
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith as od

from . import data
from .harness import Race, case

_ROWS, _COLUMNS, _PARTITION = 4_000_000, 20, 250_000
_COMMANDS = [
    ("fit", "table.parquet", "late ~ ."),
    ("fit", "table.csv", "late ~ ."),
    ("predict", "model", "table.parquet", "-o", "out.parquet"),
    ("predict", "model", "table.csv", "-o", "out.csv"),
    ("evaluate", "model", "table.parquet"),
    ("compare", "table.parquet", "late ~ .", "--method=logistic,lda", "--folds=3"),
]


@functools.cache
def _client():
    """A worker process for each core."""
    from distributed import Client

    client = Client(
        n_workers=os.cpu_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    )
    atexit.register(client.shutdown)
    return client


@case("Dask: logistic with errors, 4M × 20", 5, True)
@case("Dask: least squares with errors, 4M × 20", 5, False)
def on_dask(logistic):
    """dask-ml's estimators call these solvers."""
    import dask.array as da
    from dask_glm import algorithms, families
    from distributed import wait

    client, x = _client(), data.correlated(_ROWS, _COLUMNS)
    y = data.classes(x) if logistic else data.numbers(x)

    def held(values):
        parts = np.split(values, _ROWS // _PARTITION)
        futures = client.scatter(parts, hash=False)
        arrays = [da.from_delayed(f, parts[0].shape, values.dtype) for f in futures]
        wait(array := da.concatenate(arrays).persist())
        return array

    # The peers are handed the column of ones, and so spared making it.
    dx, dy, ones = held(x), held(y), held(np.column_stack([np.ones(_ROWS), x]))
    family = families.Logistic if logistic else families.Normal

    def ours():
        model = (od.Logistic() if logistic else od.LeastSquares()).fit(dx, dy)
        return np.r_[model.intercept_, model.coef_.ravel()]

    def check(ours, theirs):
        def loss(beta):
            score = beta[0] + x @ beta[1:]
            return np.mean(
                np.logaddexp(0, score) - y * score if logistic else (y - score) ** 2
            )

        assert loss(ours) <= loss(theirs) * (1 + 1e-9), "our loss is the greater"

    peers = {
        "dask-glm Newton": lambda: algorithms.newton(ones, dy, family=family),
        "dask-glm L-BFGS": lambda: algorithms.lbfgs(ones, dy, family=family, tol=1e-8),
    }
    return Race(ours, peers, check, x.nbytes, _ROWS * _COLUMNS**2, traced=False)


def _write(folder, rows):
    """Twenty columns of six decimals, and a class as text."""
    parts = []
    for seed in range(rows // _PARTITION):
        x = data.correlated(_PARTITION, _COLUMNS, seed).round(6)
        frame = pl.DataFrame(x, [f"x{j}" for j in range(_COLUMNS)])
        late = pl.Series("late", ["No", "Yes"]).gather(data.classes(x))
        parts.append(folder / f"{seed}.arrow")
        frame.with_columns(late).write_ipc(parts[-1])
    pl.scan_ipc(parts).sink_parquet(folder / "table.parquet")
    pl.scan_ipc(parts).sink_csv(folder / "table.csv")
    for part in parts:
        part.unlink()


def _measured(folder, *arguments):
    # A child's peak starts from its parent's, so a small process stands between.
    between = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", between, sys.executable, "-m", "oddsmith"]
    start = time.perf_counter()
    kilobytes = int(subprocess.check_output([*command, *arguments], cwd=folder))
    return f"{time.perf_counter() - start:.1f} s, {kilobytes * 1024 / 1e6:,.0f} MB"


def main():
    print("| Command | File | Rows | Time, peak |\n|---|---|--:|--:|")
    for rows in map(int, sys.argv[1:] or (2_000_000, 20_000_000)):
        with tempfile.TemporaryDirectory() as name:
            _write(folder := Path(name), rows)
            model = od.fit(
                "late ~ .", pl.read_parquet(folder / "table.parquet", n_rows=10_000)
            )
            model.save(folder / "model")
            for command, *arguments in _COMMANDS:
                table = next(own for own in arguments if own.startswith("table."))
                found = _measured(folder, command, *arguments)
                print(f"| `{command}` | {table} | {rows:,} | {found} |", flush=True)


if __name__ == "__main__":
    main()
