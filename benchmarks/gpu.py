"""The GPU path beside plain PyTorch: python -m benchmarks.gpu [WORD ...]

Words pick the rows whose names hold them. Each row is timed with the data on the
card, and again from the host's memory, on the card and on the CPU. The CPU's answer
is the one that the card's must equal. A wrong answer or a missed target exits 1.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import oddsmith as od

from . import harness

CARD = "cuda"


class Row(NamedTuple):
    name: str
    target: float | None  # milliseconds, on an H100
    data: Callable[[], tuple[torch.Tensor, ...]]
    ours: Callable[..., Any]  # takes the estimator's device, and the data
    plain: Callable[..., torch.Tensor]
    tolerance: float  # of the largest entry, against the CPU


def correlated(rows, columns, dtype=torch.float64):
    """Standard normal columns, each correlated with its neighbours."""
    x = torch.randn(rows, columns, dtype=dtype, device=CARD)
    for j in range(1, columns):
        x[:, j] = 0.6 * x[:, j - 1] + 0.8 * x[:, j]
    return x


def table(rows, columns, classes):
    x = correlated(rows, columns)
    slopes = torch.randn(columns, max(classes, 1), dtype=x.dtype, device=CARD)
    scores = x @ slopes / columns**0.5
    if not classes:
        return x, scores[:, 0] + torch.randn_like(scores[:, 0])
    return x, (scores - torch.empty_like(scores).exponential_().log()).argmax(dim=1)


def gram(x, weight):
    """Of [1, x], without the copy that a column of ones would take."""
    weighted = x if weight is None else x * weight[:, None]
    total = x.new_tensor(len(x)) if weight is None else weight.sum()
    first = torch.cat([total[None], weighted.sum(dim=0)])
    return torch.vstack([first, torch.hstack([first[1:, None], weighted.T @ x])])


def plain_least_squares(x, y):
    inverse = torch.linalg.inv(gram(x, None))
    moments = torch.cat([y.sum()[None], y @ x])
    beta = inverse @ moments
    variance = (y @ y - beta @ moments) / (len(y) - len(beta))
    return torch.stack([beta, (variance * inverse.diagonal()).sqrt()])[:, 1:]


def plain_logistic(x, y):
    beta = x.new_zeros(1 + x.shape[1])
    for _ in range(50):
        p = torch.sigmoid(x @ beta[1:] + beta[0])
        inverse = torch.linalg.inv(gram(x, p * (1 - p)))
        step = inverse @ torch.cat([(y - p).sum()[None], (y - p) @ x])
        beta += step
        if step.abs().max() < 1e-8:
            break
    return torch.stack([beta, inverse.diagonal().sqrt()])[:, 1:]


def plain_multinomial(x, y):
    classes = int(y.max()) + 1
    truth = torch.nn.functional.one_hot(y, classes)[:, 1:]
    beta = x.new_zeros(1 + x.shape[1], classes - 1)
    for _ in range(50):
        scores = torch.nn.functional.pad(x @ beta[1:] + beta[0], (1, 0))
        p = scores.softmax(dim=1)[:, 1:]
        pairs = {
            (a, b): gram(x, p[:, a] * (float(a == b) - p[:, b]))
            for a in range(classes - 1)
            for b in range(a + 1)
        }
        hessian = torch.vstack(
            [
                torch.hstack([pairs[max(a, b), min(a, b)] for b in range(classes - 1)])
                for a in range(classes - 1)
            ]
        )
        gradient = torch.vstack([(truth - p).sum(dim=0), x.T @ (truth - p)])
        step = torch.linalg.solve(hessian, gradient.T.ravel())
        beta += step.reshape(classes - 1, -1).T
        if step.abs().max() < 1e-8:
            break
    return beta[1:].T


def plain_qda(x, y):
    return torch.stack([x[y == k].T.cov() for k in range(int(y.max()) + 1)])


def plain_lda(x, y):
    free = torch.bincount(y)[:, None, None] - 1
    return (plain_qda(x, y) * free).sum(dim=0) / free.sum()


def plain_naive_bayes(x, y):
    return torch.stack([x[y == k].var(dim=0) for k in range(int(y.max()) + 1)])


def plain_neighbours(x, queries):
    halves = x.square().sum(dim=1) / 2
    parts = queries.split(max(2**31 // len(x), 1))
    return torch.cat([torch.addmm(-halves, q, x.T).topk(10).indices for q in parts])


def with_errors(model):
    return np.vstack([model.coef_, model.std_error_])


FITS = {
    "least squares": (od.LeastSquares, 0, with_errors, plain_least_squares),
    "logistic": (od.Logistic, 2, with_errors, plain_logistic),
    "multinomial": (od.Logistic, 5, lambda m: m.coef_[1:], plain_multinomial),
    "LDA": (od.LDA, 5, lambda m: m.covariance_, plain_lda),
    "QDA": (od.QDA, 5, lambda m: m.covariance_, plain_qda),
    "naive Bayes": (od.NaiveBayes, 5, lambda m: m.var_, plain_naive_bayes),
}


def fit(name, rows, columns, target=None):
    kind, classes, answer, plain = FITS[name]
    return Row(
        f"{name}, {rows:,} × {columns}",
        target,
        lambda: table(rows, columns, classes),
        lambda device, x, y: answer(kind(device=device).fit(x, y)),
        plain,
        1e-7 if kind is od.Logistic else 1e-9,
    )


def search(rows, queries, columns, target=None):
    def ours(device, x, asked):
        model = od.KNNRegressor(10, device=device).fit(x, x[:, 0])
        return model.kneighbors(asked, return_distance=False)

    return Row(
        f"10 neighbours, {rows:,} × {columns}, {queries:,} queries",
        target,
        lambda: correlated(rows + queries, columns, torch.float32).split(
            [rows, queries]
        ),
        ours,
        plain_neighbours,
        0.0,
    )


ROWS = [
    *(fit(name, 10**7, 100, 10) for name in ("least squares", "LDA", "QDA")),
    fit("logistic", 10**7, 100, 35),
    search(10**6, 10**5, 128, 185),
    search(10**6, 10**5, 16, 100),
    fit("naive Bayes", 10**7, 100),
    fit("multinomial", 2 * 10**6, 50),
    *(
        fit(name, rows, columns)
        for rows, columns in [(5 * 10**7, 10), (10**6, 500)]
        for name in ("least squares", "logistic")
    ),
    search(10**6, 10**5, 3),
    search(60_000, 10_000, 784),
]


def finished(result):
    torch.cuda.synchronize()
    return result


def on_host(result):
    return result.cpu().numpy() if isinstance(result, torch.Tensor) else result


def error(found, expected):
    return np.abs(on_host(found) - expected).max() / np.abs(expected).max()


def measure(row):
    """The table's line, and what went wrong."""
    torch.manual_seed(0)
    data = row.data()
    host, seconds, answers = [on_host(part) for part in data], {}, {}
    for device in ("cpu", "cpu", CARD, CARD):  # the first call of each compiles
        start = time.perf_counter()
        answers[device] = row.ours(device, *host)
        seconds[device] = time.perf_counter() - start

    def check(ours, theirs):
        for found in (ours, answers[CARD]):
            gap = error(found, answers["cpu"])
            assert gap <= row.tolerance, f"ours differs from the CPU's by {gap:.1e}"
        # PyTorch must have done the same job. Its float32 misranks a few neighbours.
        same = np.isclose(on_host(theirs), answers["cpu"], rtol=1e-6, atol=1e-7)
        assert same.mean() > 0.95, "PyTorch's answer is another"

    race = harness.Race(
        lambda: finished(row.ours(None, *data)),
        {"PyTorch": lambda: finished(row.plain(*data))},
        check,
        traced=False,
    )
    result = harness.run(race, rounds=5)
    if row.target and 1e3 * result.ours > row.target:
        result.faults.append("the target is missed")
    times = result.ours, result.theirs, seconds[CARD], seconds["cpu"]
    cells = row.name, row.target or "", *(f"{1e3 * t:,.1f}" for t in times)
    return f"| {' | '.join(map(str, cells))} |", result.faults


def main(words):
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Milliseconds.\n"
    )
    print("| Case | Target | oddsmith | PyTorch | From the host | CPU |")
    print("|---|--:|--:|--:|--:|--:|")
    faults = []
    for row in ROWS:
        if all(word.lower() in row.name.lower() for word in words):
            line, found = measure(row)
            print(line, flush=True)
            faults += [f"{row.name}: {fault}" for fault in found]
            torch.cuda.empty_cache()  # CuPy cannot use what PyTorch holds in reserve
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
