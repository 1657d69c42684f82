"""The targets for arrays: the estimators and the metrics."""

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model, metrics

import oddsmith as od

from . import data, races
from .harness import Race, case


@case("Least squares with errors, 1,000 × 10", 2, 1000, 10)
@case("Least squares with errors, 100k × 300", 2, 100_000, 300)
@case("Least squares with errors, 1M × 50", 2.5, 1_000_000, 50)
def least_squares(rows, columns):
    x = data.correlated(rows, columns)
    return races.least_squares(x, data.numbers(x))


@case("Multinomial with errors, 500k × 50, 5 classes", 5, 500_000, 50, 5)
@case("Logistic with errors, 1,000 × 10", 2, 1000, 10, 2)
@case("Logistic with errors, 100k × 300", 3, 100_000, 300, 2)
@case("Logistic with errors, 1M × 50", 8, 1_000_000, 50, 2)
def logistic(rows, columns, classes):
    x = data.correlated(rows, columns)
    return races.logistic(x, data.classes(x, classes))


@case("QDA probabilities, the same", 8, "QDA", True)
@case("QDA fit, the same", 4, "QDA", False)
@case("LDA probabilities, the same", 3, "LDA", True)
@case("LDA fit, 500k × 50, 5 classes", 8, "LDA", False)
def discriminant(kind, predict):
    x = data.correlated(500_000, 50)
    return races.discriminant(kind, x, data.classes(x, 5), predict)


@case("10 neighbours, 60k × 784, 5k queries", 5, 60_000, 784, 5000)
@case("10 neighbours, 100k × 64, 10k queries", 5, 100_000, 64, 10_000)
@case("10 neighbours, 100k × 20, 10k queries", 5, 100_000, 20, 10_000)
@case("10 neighbours, 200k × 10, 20k queries", 4, 200_000, 10, 20_000)
@case("10 neighbours, 1M × 3, 200k queries", 3, 1_000_000, 3, 200_000)
def neighbours(rows, columns, queries):
    return races.neighbours(
        data.correlated(rows, columns), data.correlated(queries, columns, seed=2)
    )


@case("Median regression with errors, 200k × 20", 5)
def quantile():
    """scikit-learn's linear program is left out: it is far the slower peer."""
    x = data.correlated(200_000, 20)
    y, ones = data.numbers(x), sm.add_constant(x)

    def ours():
        model = od.QuantileRegression().fit(x, y)
        return np.r_[model.intercept_, model.coef_]

    def check(a, b):
        races.no_worse(*(np.abs(y - ones @ beta).sum() for beta in (a, b)))

    return Race(
        ours,
        {"statsmodels": lambda: sm.QuantReg(y, ones).fit().params},
        check,
        x.nbytes,
    )


@case("AUC of 10M scores, ours with its interval", 20)
def auc():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=10_000_000)
    score = rng.standard_normal(len(truth)) + truth

    def ours():
        found = od.roc(truth, score)
        return found.auc, found.interval

    def check(a, b):
        np.testing.assert_allclose(a[0], b, rtol=1e-12)

    return Race(
        ours,
        {"scikit-learn": lambda: metrics.roc_auc_score(truth, score)},
        check,
        16 * len(truth),
    )


@case("Confusion matrix of 10M labels", 20)
def confusion():
    truth, decision = np.random.default_rng(0).integers(3, size=(2, 10_000_000))
    peers = {"scikit-learn": lambda: metrics.confusion_matrix(truth, decision)}
    return Race(
        lambda: od.confusion(truth, decision).matrix,
        peers,
        np.testing.assert_array_equal,
        16 * len(truth),
    )


@case("One row's probabilities, logistic", 2)
def one_row():
    x = data.correlated(1000, 10)
    y, row = data.classes(x), x[:1]
    ours, theirs = (
        od.Logistic().fit(x, y),
        linear_model.LogisticRegression(C=np.inf, tol=1e-12).fit(x, y),
    )
    peers = {"scikit-learn": lambda: theirs.predict_proba(row)}
    return Race(
        lambda: ours.predict_proba(row),
        peers,
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5),
    )
