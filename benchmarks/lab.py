"""Bias and variance against mlxtend, at equal repeats, rows and test points.

mlxtend resamples one training set. `bootstrap` does the same, and `bias_variance`
also draws every training set afresh, which is timed with it.
"""

import numpy as np
from mlxtend.evaluate import bias_variance_decomp
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import oddsmith as od

from .harness import Race, case

ROWS, DIMENSIONS, REPEATS, POINTS = 1000, 10, 1000, 200
METHODS = {
    "knn": (od.lab.bump(DIMENSIONS), KNeighborsRegressor(1), {"k": 1}),
    "least-squares": (od.lab.linear(DIMENSIONS), LinearRegression(), {}),
}


def mlxtend(population, estimator, x_test, y_test):
    """Its answer is the error, the bias² with the noise in it, and the variance."""
    x, y = population.sample(ROWS)
    return lambda: bias_variance_decomp(
        estimator, x, y, x_test, y_test, loss="mse", num_rounds=REPEATS, random_seed=0
    )


@case("Bias and variance of 1-NN at the origin", 5, "knn", 1)
@case("Bias and variance of least squares at 200 points", 5, "least-squares", POINTS)
@case("Bias and variance of 1-NN at 200 points", 5, "knn", POINTS)
def fresh(method, points):
    population, estimator, options = METHODS[method]
    x, y = population.sample(points, seed=1)
    if points == 1:
        x, y = 0 * x, population.mean(0 * x)
    settings = {"rows": ROWS, "repeats": REPEATS, "at": x}

    def check(ours, _):
        # mlxtend answers another question, so the check is its estimator on our sets.
        plain = od.lab.bias_variance(population, estimator, **settings)
        np.testing.assert_allclose(
            [ours.bias_squared, ours.variance],
            [plain.bias_squared, plain.variance],
            rtol=1e-8,
        )

    return Race(
        lambda: od.lab.bias_variance(population, method, **settings, **options),
        {"mlxtend": mlxtend(population, estimator, x, y)},
        check,
    )


@case("Bootstrap bias and variance of 1-NN", 5, "knn", {"standardize": False})
@case("Bootstrap bias and variance of least squares", 5, "least-squares", {})
def resampled(method, more):
    population, estimator, options = METHODS[method]
    table, test = population.table(ROWS), population.table(POINTS, seed=1)

    def check(ours, theirs):
        error, _, variance = theirs
        assert abs(ours.error - error) < 4 * ours.error_se, "the errors differ"
        assert abs(ours.variance - variance) < 4 * ours.variance_se, "variances differ"

    return Race(
        lambda: od.lab.bootstrap(
            "y ~ .", table, method, test=test, repeats=REPEATS, **options, **more
        ),
        {"mlxtend": mlxtend(population, estimator, *population.sample(POINTS, seed=1))},
        check,
    )
