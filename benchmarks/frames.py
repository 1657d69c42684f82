"""The targets for tables: `od.fit`, `od.compare` and the command line."""

import compileall
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import glum
import numpy as np
import pandas as pd
import polars as pl
from sklearn import discriminant_analysis, linear_model, neighbors
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import oddsmith as od
from oddsmith.methods.neighbours import K_CANDIDATES

from . import data, races
from .harness import Race, case

_SCRATCH = tempfile.TemporaryDirectory()


def table(rows, columns):
    x = data.correlated(rows, columns)
    return pd.DataFrame(x).add_prefix("x").assign(y=data.classes(x))


@case("Logistic from a frame, 1M rows, 10 numeric and 10 categorical", 3)
def categorical():
    rng, frame = np.random.default_rng(0), table(1_000_000, 10).drop(columns="y")
    score = frame.to_numpy() @ rng.standard_normal(10) / 3
    for j, levels in enumerate(np.geomspace(5, 500, 10).round().astype(int)):
        codes = rng.integers(levels, size=len(frame))
        frame[f"c{j}"] = pd.Categorical.from_codes(
            codes, [f"v{i:03}" for i in range(levels)]
        )
        score += 0.3 * rng.standard_normal(levels)[codes]
    y = (score + rng.logistic(size=len(frame)) > 0).astype(int)
    whole = frame.assign(y=y)
    peer = glum.GeneralizedLinearRegressor(
        family="binomial", alpha=0, drop_first=True, gradient_tol=1e-8
    )

    def check(ours, theirs):
        p = theirs.predict(frame)
        races.no_worse(
            -ours.statistics()["log_likelihood"], -np.log(np.where(y, p, 1 - p)).sum()
        )

    return Race(
        lambda: od.fit("y ~ .", whole), {"glum": lambda: peer.fit(frame, y)}, check
    )


@case("`compare`, 20k × 20: four methods, 10 folds, 10 values of k", 20)
def compare():
    frame = table(20_000, 20)
    x, y = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()
    grid = {"kneighborsclassifier__n_neighbors": K_CANDIDATES}
    models = {
        "logistic": linear_model.LogisticRegression(C=np.inf, tol=1e-8),
        "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
        "qda": discriminant_analysis.QuadraticDiscriminantAnalysis(),
        "knn": GridSearchCV(
            make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()), grid
        ),
    }

    def nested():
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        return {
            name: 1 - cross_val_score(m, x, y, cv=folds).mean()
            for name, m in models.items()
        }

    def check(ours, theirs):
        # The folds differ, so the losses agree only within their own intervals.
        for name, row in ours.table.set_index("method").loc[list(models)].iterrows():
            assert row.conf_low < theirs[name] < row.conf_high, (
                f"{name} has {theirs[name]}"
            )

    return Race(
        lambda: od.compare("y ~ .", frame, list(models)),
        {"scikit-learn": nested},
        check,
    )


_POLARS = """
import json, sys, polars
from {library}.linear_model import LogisticRegression
frame = polars.read_csv(sys.argv[1])
x, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
model = LogisticRegression(C=1e300, tol=1e-8).fit(x, y)
print(json.dumps(model.coef_[0].tolist()))
"""
_PANDAS = """
import json, sys, pandas, statsmodels.formula.api as smf
frame = pandas.read_csv(sys.argv[1])
fit = smf.logit("y ~ " + " + ".join(frame.columns[:-1]), frame).fit(disp=False)
str(fit.summary())
print(json.dumps(fit.params.tolist()[1:]))
"""


def process(*arguments):
    return lambda: (
        subprocess.run(
            [sys.executable, *arguments], capture_output=True, check=True
        ).stdout
    )


@case("`oddsmith fit`, 10,000 × 10 CSV, whole process", 1.2, 10_000)
@case("`oddsmith fit`, 5M × 10 CSV, whole process", 2, 5_000_000)
def command_line(rows):
    compileall.compile_dir(Path(od.__file__).parent, quiet=1)
    path = Path(_SCRATCH.name) / "table.csv"
    pl.from_pandas(table(rows, 10)).write_csv(path, float_precision=6)
    peers = {"pandas and statsmodels": process("-c", _PANDAS, path)}
    if rows > 100_000:
        libraries = {"intelex": "sklearnex", "scikit-learn": "sklearn"}
        peers = {
            f"Polars and {name}": process(
                "-c", _POLARS.format(library=libraries[name]), path
            )
            for name in races.LIBRARIES
        }

    def check(ours, theirs):
        estimates = [row["estimate"] for row in json.loads(ours)["coefficients"][1:]]
        np.testing.assert_allclose(estimates, json.loads(theirs), atol=1e-5)

    return Race(
        process("-m", "oddsmith", "fit", path, "y ~ .", "--json"),
        peers,
        check,
        traced=False,
    )


_FIT = """
import json, sys, polars
from sklearn import discriminant_analysis as da, linear_model as lm
frame = polars.read_{kind}(sys.argv[1])
x = frame.drop("y").to_numpy()
model = {model}.fit(x, frame["y"].to_numpy())
print(json.dumps(getattr(model, "predict_proba", model.predict)(x[:5]).tolist()))
"""
_MODELS = {
    "least-squares": "lm.LinearRegression()",
    "logistic": "lm.LogisticRegression(C=1e300, tol=1e-8)",
    "lda": "da.LinearDiscriminantAnalysis(solver='lsqr')",
    "qda": "da.QuadraticDiscriminantAnalysis(solver='eigen')",
}
_PREDICT = """
import pickle, sys, polars
model = pickle.loads(open(sys.argv[1], "rb").read())
p = model.predict_proba(polars.read_csv(sys.argv[2]).drop("y").to_numpy())
scores = {"p_0": p[:, 0], "p_1": p[:, 1], "decision": p.argmax(axis=1)}
polars.DataFrame(scores).write_csv(sys.argv[3])
"""


def _written(frame, kind):
    path = Path(_SCRATCH.name) / f"table.{kind}"
    getattr(pl.from_pandas(frame), f"write_{kind}")(path)
    return path


def command_line_fit(method, kind, rows):
    """Ours prints its whole summary, and the peer only fits."""
    frame = table(rows, 20)
    if method == "least-squares":
        frame["y"] = data.numbers(frame.to_numpy()[:, :-1])
    path = _written(frame, kind)
    script = _FIT.format(kind=kind, model=_MODELS[method])

    def check(_, theirs):
        ours = od.fit("y ~ .", frame, method).predict(frame.head())
        theirs = np.reshape(json.loads(theirs), (5, -1))
        # The discriminants' divisors differ by K in n.
        np.testing.assert_allclose(
            ours.iloc[:, : theirs.shape[1]], theirs, atol=max(1e-5, 4 / rows)
        )

    return Race(
        process("-m", "oddsmith", "fit", path, "y ~ .", "--method", method),
        {"Polars and scikit-learn": process("-c", script, path)},
        check,
        traced=False,
    )


def command_line_predict(rows):
    frame, folder = table(rows, 20), Path(_SCRATCH.name)
    path = _written(frame, "csv")
    od.fit("y ~ .", frame).save(folder / "ours")
    peer = linear_model.LogisticRegression(C=np.inf, tol=1e-8)
    peer.fit(frame.drop(columns="y").to_numpy(), frame.y)
    (folder / "theirs").write_bytes(pickle.dumps(peer))
    outputs = folder / "ours.csv", folder / "theirs.csv"

    def check(*_):
        ours, theirs = (pl.read_csv(output)["p_1"] for output in outputs)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    theirs = process("-c", _PREDICT, folder / "theirs", path, outputs[1])
    return Race(
        process("-m", "oddsmith", "predict", folder / "ours", path, "-o", outputs[0]),
        {"Polars and scikit-learn": theirs},
        check,
        traced=False,
    )


@case("`oddsmith --help`", 4)
def start_up():
    def check(ours, _):
        assert b"compare" in ours

    peers = {
        "importing sklearn.linear_model": process("-c", "import sklearn.linear_model")
    }
    return Race(process("-m", "oddsmith", "--help"), peers, check, traced=False)
