"""Other shapes and data than the targets': `python -m benchmarks --suite sweep`.

Here the aim is only never to be slower than the fastest peer.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge

import oddsmith as od

from . import data, frames, races
from .harness import Race, case


def predictors(kind, rows, columns, seed=0):
    rng, x = np.random.default_rng(seed), data.correlated(rows, columns, seed)
    centres = np.random.default_rng(9).standard_normal((50, columns))
    return {
        "heavy tails": lambda: x / np.abs(rng.standard_normal((rows, 1))) ** 0.5,
        "correlated 0.999": lambda: data.correlated(rows, columns, seed, 0.999),
        "mixed units": lambda: x * np.geomspace(1e-3, 1e5, columns) + 1e3,
        "an aliased column": lambda: np.column_stack([x[:, 1:], x[:, 1] + x[:, 2]]),
        "powers": lambda: rng.uniform(1, 2, (rows, 1)) ** np.arange(1, columns + 1),
        "clustered": lambda: 10 * centres[rng.integers(50, size=rows)] + x / 10,
        "duplicated": lambda: x[rng.integers(rows // 50, size=rows)],
        "indicators": lambda: np.column_stack([x[:, :2], 3.0 * (x[:, 2:] > 1.5)]),
        "rare indicators": lambda: (
            1.0 * (rng.random(x.shape) < np.geomspace(1e-4, 0.2, columns))
        ),
        "a rounded sum": lambda: np.column_stack([x[:, 1:], x[:, 1:3].sum(1).round(6)]),
        "float32": lambda: x.astype(np.float32),
        "float32, aliased": lambda: predictors(
            "an aliased column", rows, columns, seed
        ).astype(np.float32),
        "integer": lambda: np.round(3 * x).astype(np.int32),
        "Fortran order": lambda: np.asfortranarray(x),
        "strided": lambda: np.repeat(x, 2, axis=1)[:, ::2],
        "sparse": lambda: sparse.csr_array(x * (rng.random(x.shape) < 0.03)),
    }.get(kind, lambda: x)()


def parametric(method, kind, rows, columns, classes):
    x = predictors(kind, rows, columns)
    weight = (
        np.random.default_rng(3).uniform(0.5, 2, rows) if kind == "weights" else None
    )
    if method == "Least squares":
        y = data.numbers(races.dense(x))
        if kind == "nearly perfect":
            y = x.sum(axis=1) + 1e-5 * y
        return races.least_squares(x, y, weight)
    y = data.classes(races.dense(x), classes, handicap=8.0 * (kind == "0.1% positives"))
    if kind == "separated":
        y = (x[:, 0] + x[:, 5] > 0).astype(int)
    if kind == "a rare level in one class":
        x[:, -1] = 0
        x[np.flatnonzero(y == 0)[:5], -1] = 1
    if kind == "rare indicators":
        y[x[:, :5].any(axis=1)] = 1
    if kind == "sorted by class":
        x, y = x[np.argsort(y)], np.sort(y)
    if kind == "text labels":
        y = np.array([f"class {k}" for k in range(classes)], object)[y]
    return (
        races.logistic(x, y, weight)
        if method == "Logistic"
        else races.discriminant(method, x, y)
    )


def wide_ridge(method):
    x = data.correlated(200, 5000)
    ours, theirs, y = od.LeastSquares(ridge=1), Ridge(), data.numbers(x)
    if method == "Logistic":
        ours, y = od.Logistic(ridge=1), data.classes(x)
        theirs = LogisticRegression(tol=1e-8, max_iter=1000)

    def check(a, b):
        np.testing.assert_allclose(a.coef_, b.coef_, atol=1e-3 * np.abs(b.coef_).max())

    return Race(
        lambda: ours.fit(x, y), {"scikit-learn": lambda: theirs.fit(x, y)}, check
    )


def neighbours(kind, rows, columns, queries, k):
    return races.neighbours(
        predictors(kind, rows, columns), predictors(kind, queries, columns, seed=2), k
    )


def digits(method):
    x, y = load_digits(return_X_y=True)
    if method == "Neighbours":
        return races.neighbours(x[:1200], x[1200:])
    if method == "Least squares":
        return races.least_squares(x, y * 1.0)
    return (
        races.logistic(x, y)
        if method == "Logistic"
        else races.discriminant(method, x[:, x.std(axis=0) > 0], y)
    )


def example(method, name, formula):
    """The example's own design matrix, categories as indicators."""
    path = Path(od.__file__).parent / "tables" / "examples" / f"{name}.csv"
    target, columns = formula.split(" ~ ")
    table = pd.read_csv(path)
    x = pd.get_dummies(table[columns.split(" + ")], drop_first=True).to_numpy(float)
    y = table[target].to_numpy()
    if method == "Neighbours":
        x = x / x.std(axis=0)
        return races.neighbours(np.ascontiguousarray(x), np.ascontiguousarray(x))
    if method == "Least squares":
        return races.least_squares(x, y)
    if method == "Logistic":
        return races.logistic(x, y)
    return races.discriminant(method, x, y)


def from_frame(method, library, rows):
    """The peers get the same frame, and turn it into an array in the time taken."""
    x = data.correlated(rows, 20)
    y = data.numbers(x) if method == "least-squares" else data.classes(x)
    frame = library.DataFrame({**{f"x{j}": x[:, j].copy() for j in range(20)}, "y": y})
    names = list(frame.columns[:-1])
    make = races.least_squares if method == "least-squares" else races.logistic
    return _by_formula(make(x, y, feed=lambda: frame[names].to_numpy()), frame)


def with_text(library, rows, predict):
    """Ten numbers and three columns of labels. The peers make their own indicators."""
    x, rng = data.correlated(rows, 10), np.random.default_rng(4)
    labels = np.array([f"A{i}" for i in range(6)])
    text = {f"c{j}": rng.choice(labels, rows) for j in range(3)}
    classes, y = np.array(["no", "yes"]), data.classes(x)
    numbers = {f"x{j}": x[:, j].copy() for j in range(10)}
    frame = library.DataFrame(numbers | text | {"y": classes[y]})

    def feed():
        own = frame[[*numbers, *text]]
        if library is pd:
            return pd.get_dummies(own, drop_first=True).to_numpy(float)
        return own.to_dummies([*text]).drop(f"{name}_A0" for name in text).to_numpy()

    if not predict:
        return _by_formula(races.logistic(feed(), y, feed=feed), frame)
    ours = od.fit("y ~ .", frame)
    theirs = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky")
    theirs.fit(feed(), y)

    def decide():
        p = theirs.predict_proba(feed())
        found = {"decision": classes[p.argmax(axis=1)], "expected_loss": p.min(axis=1)}
        return library.DataFrame({"p_no": p[:, 0], "p_yes": p[:, 1], **found})

    def check(a, b):
        np.testing.assert_allclose(a["expected_loss"], b["expected_loss"], atol=1e-7)

    return Race(lambda: ours.predict(frame), {"scikit-learn": decide}, check)


def _by_formula(race, frame):
    check, race.ours = race.check, lambda: od.fit("y ~ .", frame)
    race.check = lambda a, b: check(np.asarray(a.coefficients()["estimate"]), b)
    race.memory_limit = None
    return race


def add(name, make, *arguments):
    case(name, 1, *arguments, suite="sweep")(make)


_LAYOUTS = (
    "heavy tails",
    "correlated 0.999",
    "mixed units",
    "float32",
    "integer",
    "Fortran order",
    "strided",
)
_DEFAULT = "default ~ balance + income + student"
_CARSEATS = "Sales ~ Income + Advertising + Price + ShelveLoc + Age + Urban + US"
_LABELS = ("sorted by class", "0.1% positives", "text labels")
for _method, _kinds in {
    "Least squares": (
        *_LAYOUTS,
        "an aliased column",
        "sparse",
        "weights",
        "nearly perfect",
    ),
    "Logistic": (
        *_LAYOUTS,
        *_LABELS,
        "an aliased column",
        "sparse",
        "weights",
        "separated",
        "a rare level in one class",
    ),
    "LDA": (*_LAYOUTS, *_LABELS),
    "QDA": ("heavy tails", "float32", "Fortran order", *_LABELS),
}.items():
    for _kind in _kinds:
        add(
            f"{_method}, 200k × 30, {_kind}", parametric, _method, _kind, 200_000, 30, 2
        )
    for _shape in (
        (100, 3, 2),
        (5000, 100, 2),
        (2_000_000, 3, 2),
        (20_000, 600, 2),
        (30_000, 20, 20),
    ):
        if _shape[2] == 2 or _method != "Least squares":
            _many = f", {_shape[2]} classes" * (_shape[2] > 2)
            add(
                f"{_method}, {_shape[0]:,} × {_shape[1]}{_many}",
                parametric,
                _method,
                "",
                *_shape,
            )
for _method, _kind, *_shape in (
    ("Least squares", "powers", 200_000, 8, 2),
    ("Least squares", "a rounded sum", 100_000, 100, 2),
    ("Logistic", "rare indicators", 20_000, 60, 2),
    ("Least squares", "float32", 100_000, 300, 2),
    ("Least squares", "float32, aliased", 1_000_000, 50, 2),
    ("Least squares", "normal", 200, 1000, 2),
    ("Least squares", "sparse", 100_000, 300, 2),
    ("Logistic", "sparse", 100_000, 300, 2),
    ("Least squares", "sparse", 30_000, 1000, 2),
    ("Logistic", "sparse", 30_000, 1000, 2),
    ("Logistic", "normal", 5000, 1000, 2),
    ("Logistic", "normal", 20_000, 20, 50),
    ("LDA", "normal", 100_000, 30, 100),
):
    _name = "{}, {:,} × {:,}, {}".format(_method, *_shape[:2], _kind)
    _many = f", {_shape[2]} classes" * (_shape[2] > 2)
    add(_name + _many, parametric, _method, _kind, *_shape)
for _kind in (*_LAYOUTS[:6], "clustered", "duplicated", "indicators"):
    for _columns in (4, 32):
        add(
            f"Neighbours, 50k × {_columns}, 5k queries, {_kind}",
            neighbours,
            _kind,
            50_000,
            _columns,
            5000,
            10,
        )
for _shape in (
    (1000, 5, 100, 5),
    (1000, 16, 1, 1),
    (400, 2, 3000, 4),
    (20_000, 15, 2, 10),
    (50_000, 20, 100, 10),
    (100_000, 2, 100_000, 1),
    (100_000, 8, 10_000, 10),
    (100_000, 32, 10, 10),
    (50_000, 32, 5000, 1),
    (50_000, 32, 2000, 200),
    (50_000, 3, 5000, 200),
):
    add(
        "Neighbours, {:,} × {}, {:,} queries, k = {}".format(*_shape).replace(
            " 1 queries", " 1 query"
        ),
        neighbours,
        "",
        *_shape,
    )
for _kind, *_shape in (
    ("sparse", 20_000, 1000, 1000, 10),
    ("clustered", 25_000, 40, 1500, 80),
    ("integer", 40_000, 17, 30, 80),
    ("float32", 25_000, 200, 16, 5),
    ("float32", 100_000, 128, 500, 10),
):
    _name = "Neighbours, {:,} × {:,}, {:,} queries, k = {}, {}".format(*_shape, _kind)
    add(_name, neighbours, _kind, *_shape)
for _method in ("Least squares", "Logistic", "LDA", "Neighbours"):
    add(f"{_method}, digits", digits, _method)
for _method in ("Logistic", "LDA", "QDA", "Neighbours"):
    add(f"{_method}, Default", example, _method, "default", _DEFAULT)
add("Least squares, Carseats", example, "Least squares", "carseats", _CARSEATS)
for _method in ("least-squares", "logistic", "lda", "qda"):
    for _kind, _rows in (("csv", 2000), ("csv", 300_000), ("parquet", 1_000_000)):
        add(
            f"`oddsmith fit`, {_method}, {_rows:,} × 20, {_kind}",
            frames.command_line_fit,
            _method,
            _kind,
            _rows,
        )
for _rows in (2000, 1_000_000):
    add(f"`oddsmith predict`, {_rows:,} × 20, csv", frames.command_line_predict, _rows)
for _method in ("least-squares", "logistic"):
    for _library in (pd, pl):
        for _rows in (10_000, 500_000):
            add(
                f"`od.fit`, {_method}, {_library.__name__}, {_rows:,} × 20",
                from_frame,
                _method,
                _library,
                _rows,
            )
for _name in ("od.fit", "model.predict"):
    for _library in (pd, pl):
        for _rows in (5000, 500_000):
            add(
                f"`{_name}`, logistic, {_library.__name__}, {_rows:,} × 13, with text",
                with_text,
                _library,
                _rows,
                _name != "od.fit",
            )
for _method in ("Least squares", "Logistic"):
    add(f"{_method} with a ridge, 200 × 5,000", wide_ridge, _method)
