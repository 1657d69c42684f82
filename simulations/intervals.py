"""How often the 95% intervals cover, and how often equal methods are told apart.

Run as `python simulations/intervals.py [DRAWS]`. The tests run a shorter one.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from scipy import special, stats

import oddsmith as od


def sample(rows, rng):
    u, v, noise = rng.normal(size=(3, rows))
    return {
        "u": u,
        "v": v,
        "even": u + v + noise,
        "uneven": u + v + u * noise,
        "event": u + v + rng.logistic(size=rows) > 0,
        "rare": u + v + rng.logistic(size=rows) > 3,
    }


def inference(rng):
    """Whether each interval holds its truth, on 200 rows."""
    data, new = sample(200, rng), {"u": 1.0, "v": 0.0}
    even, uneven, event = (
        od.fit(f"{y} ~ u + v", data) for y in ("even", "uneven", "event")
    )
    median, upper = (
        od.fit("even ~ u + v", data, "quantile", quantile=q) for q in (0.5, 0.9)
    )
    chance = event.predict(new, interval="confidence")
    rows = {
        "Least-squares slope": (even.coefficients()[1], 1),
        "HC3, under unequal variances": (uneven.coefficients(errors="HC3")[1], 1),
        "Mean at a point": (even.predict(new, interval="confidence"), 1),
        "New row": (even.predict(new, interval="prediction"), 1 + rng.normal()),
        "Logistic slope, Wald": (event.coefficients()[1], 1),
        "Logistic slope, profile": (event.coefficients(interval="profile")[1], 1),
        "Probability": (
            chance.select(conf_low="low_True", conf_high="high_True"),
            special.expit(1),
        ),
        "Median's slope": (median.coefficients()[1], 1),
        "0.9 quantile's slope": (upper.coefficients()[1], 1),
    }
    found = {
        name: row["conf_low"][0] < truth < row["conf_high"][0]
        for name, (row, truth) in rows.items()
    }
    low, high = od.roc(data["u"] > 0, data["v"] + (data["u"] > 0)).interval
    return found | {"AUC": low < stats.norm.cdf(0.5**0.5) < high}


class OneColumn:
    """A method that sees one column. By symmetry, u and v are equally good."""

    def __init__(self, estimator, column):
        self.estimator, self.column = estimator, [column]

    def fit(self, x, y):
        self.estimator.fit(x[:, self.column], y)
        self.classes_ = self.estimator.classes_
        return self

    def predict_proba(self, x):
        return self.estimator.predict_proba(x[:, self.column])


def comparison(rng, population):
    """Whether each loss interval holds the final model's true loss, on 500 rows."""
    data, found = sample(500, rng), {}
    for name, target, method, options in (
        ("Error rate, logistic", "event", "logistic", {}),
        ("Error rate, neighbours", "event", "knn", {}),
        ("Cost of a rare class, LDA", "rare", "lda", {"loss": {True: 8}}),
        ("Squared error, least squares", "even", "least-squares", {}),
    ):
        result = od.compare(f"{target} ~ u + v", data, [method], **options)
        loss, predicted = result.ranking.losses[method], result.best.predict(population)
        if target == "even":
            truth = np.mean(
                (predicted["prediction"].to_numpy() - population[target]) ** 2
            )
        else:
            wrong = predicted["decision"].to_numpy() != population[target]
            truth = np.mean(wrong * np.where(population[target] & bool(options), 8, 1))
        found[name] = loss.low < truth < loss.high
    for name, kind in (("LDA", od.LDA), ("neighbours", od.KNNClassifier)):
        twins = {column: OneColumn(kind(), j) for j, column in enumerate("uv")}
        ranking = od.compare("event ~ u + v", data, twins).ranking
        found[f"Told apart: {name} on u and on v"] = len(ranking.level_with) == 1
    ranking = od.compare("event ~ u + v", data, ["logistic", "lda"]).ranking
    found["Told apart: logistic and LDA"] = len(ranking.level_with) == 1
    noise = data | {"event": rng.random(500) < 0.5}
    found["Said to beat the constant, on noise"] = od.compare(
        "event ~ u + v", noise, folds=5
    ).ranking.beats_constant
    return found


def shares(trial, draws):
    outcomes = defaultdict(list)
    for _ in range(draws):
        for name, outcome in trial().items():
            outcomes[name].append(outcome)
    return {name: float(np.mean(found)) for name, found in outcomes.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", od.OddsmithWarning)
    draws, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
    population = sample(30_000, rng)
    found = shares(lambda: inference(rng), 2 * draws) | shares(
        lambda: comparison(rng, population), draws
    )
    for name, share in found.items():
        print(f"| {name} | {share:.1%} |")
