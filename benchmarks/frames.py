"""The targets for tables: `od.fit`, `od.compare` and the command line."""

import compileall
import json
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


@case("`oddsmith --help`", 4)
def start_up():
    def check(ours, _):
        assert b"compare" in ours

    peers = {
        "importing sklearn.linear_model": process("-c", "import sklearn.linear_model")
    }
    return Race(process("-m", "oddsmith", "--help"), peers, check, traced=False)
