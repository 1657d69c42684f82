"""The gain from each doubling of the threads: python -m benchmarks.cores [WORD ...]

It exits 1 if the thread count changes any digit of an answer.
"""

import functools
import sys

import numpy as np

import oddsmith as od
from oddsmith.compute import threads

from . import data, harness, machine


def fit(kind, rows, columns, classes):
    x = data.correlated(rows, columns)
    y = data.classes(x, classes) if classes else data.numbers(x)
    return lambda n_jobs: kind(n_jobs=n_jobs).fit(x, y).predict(x[:10])


def probabilities(kind, rows, columns, classes):
    x = data.correlated(rows, columns)
    model = kind().fit(x, data.classes(x, classes))
    return lambda n_jobs: model.set_params(n_jobs=n_jobs).predict_proba(x)


def search(rows, columns, queries):
    x, asked = data.correlated(rows, columns), data.correlated(queries, columns, seed=2)
    return lambda n_jobs: (
        od.KNNRegressor(10, n_jobs=n_jobs).fit(x, x[:, 0]).kneighbors(asked)[1]
    )


ROWS = {
    "Least squares, 1M × 50": (fit, od.LeastSquares, 10**6, 50, 0),
    "Least squares, 100k × 300": (fit, od.LeastSquares, 10**5, 300, 0),
    "Logistic, 1M × 50": (fit, od.Logistic, 10**6, 50, 2),
    "Logistic, 100k × 300": (fit, od.Logistic, 10**5, 300, 2),
    "Multinomial, 500k × 50": (fit, od.Logistic, 500_000, 50, 5),
    "LDA fit, 500k × 50": (fit, od.LDA, 500_000, 50, 5),
    "QDA probabilities, 500k × 50": (probabilities, od.QDA, 500_000, 50, 5),
    "Neighbours, 1M × 3, 200k queries": (search, 10**6, 3, 200_000),
    "Neighbours, 200k × 10, 20k queries": (search, 200_000, 10, 20_000),
    "Neighbours, 100k × 64, 10k queries": (search, 10**5, 64, 10_000),
    "Neighbours, 60k × 784, 5k queries": (search, 60_000, 784, 5000),
}


def main(words):
    most = threads.thread_count()
    counts = [2**i for i in range((most - 1).bit_length())] + [most]
    print(machine.describe(), "Milliseconds.\n")
    print("| Threads |", " | ".join(map(str, counts)), "| Gain |")
    print("|---" + "|--:" * (len(counts) + 1) + "|")
    faults = []
    for name, (make, *arguments) in ROWS.items():
        if not any(word in name for word in words or [""]):
            continue
        call = make(*arguments)
        runs = [functools.partial(call, count) for count in counts]
        first, *others = (run() for run in runs)
        if not all(np.array_equal(first, other) for other in others):
            faults.append(f"{name}: the thread count changes the answer")
        times = np.median([[harness.seconds(r, 0) for r in runs] for _ in range(3)], 0)
        cells = *(f"{1e3 * t:,.0f}" for t in times), f"{times[0] / times[-1]:.1f}×"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
