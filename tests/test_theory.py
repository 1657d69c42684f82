"""The facts of ESL 2.3 to 2.5 and ISLR 4.1 to 4.4, and the slips often made in them."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from importlib import resources

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import oddsmith as od
from oddsmith import lab

Z = 4  # Monte Carlo errors
DEFAULT = pl.read_csv(resources.files("oddsmith.tables") / "examples/default.csv")


def estimates(model):
    return dict(model.coefficients()["term", "estimate"].rows())


def assert_simulates(found, exact, sharper_than):
    assert found.std_error < sharper_than
    assert found.value == pytest.approx(exact, abs=Z * found.std_error)


def test_least_squares_minimises_and_predicts_with_its_intercept():
    x, y = lab.from_function(lambda x: 50 + x[:, 0], 3, noise=1).sample(100)
    fit = od.LeastSquares().fit(x, y)
    residual = y - fit.predict(x)
    # The gradient of the sum of squares vanishes, for the column of ones too.
    assert np.c_[np.ones(100), x].T @ residual == pytest.approx(0, abs=1e-10)
    assert fit.predict(np.zeros((1, 3)))[0] == pytest.approx(50, abs=0.5)


@pytest.mark.filterwarnings("ignore:The fit is perfect")
def test_least_squares_survives_where_inverting_fails():
    x = np.arange(21.0)[:, None] ** np.arange(10)  # whole numbers, so y is exact
    y = x.sum(axis=1)
    assert np.abs(np.linalg.inv(x.T @ x) @ x.T @ y - 1).max() > 0.01
    assert od.LeastSquares().fit(x[:, 1:], y).coef_ == pytest.approx(1, rel=1e-6)


def test_indicator_regression_cuts_at_a_half_and_gives_no_probabilities():
    found = od.fit("default ~ balance", DEFAULT, "indicator").predict(DEFAULT)
    assert found["fitted_Yes"].min() < 0
    assert not [name for name in found.columns if name.startswith("p_")]
    table = lab.gaussian().table(500)
    found = od.fit("y ~ .", table, "indicator").predict(table)
    assert found["fitted_1"].max() > 1
    assert ((found["fitted_1"] > 0.5) == (found["decision"] == 1)).all()


def test_numbering_classes_invents_an_order_and_indicators_do_not():
    x, y = lab.gaussian_classes({1: [0, 0], 2: [4, 0], 3: [2, 4]}).sample(300)
    swap = np.array([0, 2, 1, 3])

    def by_number(codes):
        return od.LeastSquares().fit(x, codes).predict(x).round().clip(1, 3).astype(int)

    def by_indicator(codes):
        return od.IndicatorRegression().fit(x, codes).predict(x)

    assert (swap[by_indicator(swap[y])] == by_indicator(y)).all()
    assert (swap[by_number(swap[y])] != by_number(y)).mean() > 0.1


def test_squared_loss_wants_the_mean_and_absolute_loss_the_median():
    skewed = lab.from_function(lambda x: x[:, 0] ** 2, 1, noise=1, errors="exponential")
    table, origin = skewed.table(100_000), pl.DataFrame({"x1": [0.0]})
    assert skewed.median([0])[0] == pytest.approx(math.log(2) - 1)
    for loss, truth in (("squared", skewed.mean), ("absolute", skewed.median)):
        local = od.fit("y ~ x1", table, "knn", k=4000, loss=loss).predict(origin)
        # The mean and the median of k exponentials both have the deviation 1/√k.
        assert local["prediction"][0] == pytest.approx(truth([0])[0], abs=Z / 4000**0.5)
    line = od.fit("y ~ x1", table).predict(origin)["prediction"][0]
    assert line == pytest.approx(1 / 3, abs=Z * 1.05 / 100_000**0.5)  # a global average


def test_the_bayes_rule_minimises_expected_loss_and_matches_rows_by_name():
    population = lab.gaussian_classes({"a": -1, "b": 0, "c": 1})
    x = np.linspace(-3, 3, 200)
    p, names = population.probabilities(x), np.array(population.classes)
    assert (population.bayes_rule(x) == names[p.argmax(axis=1)]).all()
    matrix = np.array([[0, 1, 9], [2, 0, 3], [5, 1, 0]])
    backwards = {
        names[k]: {names[g]: matrix[k, g] for g in (1, 2, 0)} for k in (2, 0, 1)
    }
    assert (population.bayes_rule(x, backwards) == names[(p @ matrix).argmin(1)]).all()
    table = population.table(300)
    found = od.fit("y ~ x1", table, "lda", loss=backwards).predict(table)
    risks = found["p_a", "p_b", "p_c"].to_numpy() @ matrix
    assert found["decision"].to_list() == names[risks.argmin(axis=1)].tolist()


@pytest.mark.parametrize(("share", "edge"), [(0.01, 0.63), (0.1, 0.79)])
def test_neighbourhood_edge(share, edge):
    exact = lab.neighbourhood_edge(share, 10)
    assert round(exact, 2) == edge
    assert_simulates(lab.simulate_edge(share, 10), exact, 0.01)


def test_nearest_point():
    exact = lab.median_nearest_distance(500, 10)
    assert round(exact, 2) == 0.52
    assert_simulates(lab.simulate_nearest_distance(500, 10), exact, 0.005)


@pytest.mark.parametrize("power", [0, 8, 15, 17, 400])
@pytest.mark.parametrize("dimensions", [2, 10, 10**6])
def test_nearest_point_keeps_its_digits(power, dimensions):
    with localcontext(prec=450):
        inner = 1 - 2 ** (Decimal(-1) / 10**power)
        exact = float(inner ** (1 / Decimal(dimensions)))
    found = lab.median_nearest_distance(10**power, dimensions)
    assert found == pytest.approx(exact, rel=1e-12, abs=0)


def test_density():
    assert lab.rows_for_density(100, 10) == 1e20
    assert lab.rows_for_density(100, 10**9) == math.inf
    assert lab.log10_rows_for_density(100, 10**9) == 2e9
    assert_simulates(lab.simulate_log10_rows_for_density(100, 10), 20, 0.2)


def test_one_neighbour_has_bias_on_the_bump_and_variance_on_the_cubic():
    bump, cubic = (
        lab.bias_variance(name, "knn", k=1, dimensions=10, rows=1000, repeats=30_000)
        for name in ("bump", "cubic")
    )
    assert_simulates(
        lab.Simulated(bump.bias_squared, bump.bias_squared_se), 0.98736, 1e-3
    )
    # From a single training set the variance would be 0.
    assert_simulates(lab.Simulated(bump.variance, bump.variance_se), 0.000236, 5e-5)
    assert cubic.variance > 5 * cubic.bias_squared


def test_noise_is_not_bias():
    found = lab.bias_variance("linear", "least-squares", at="average")
    assert found.noise == 1
    assert found.bias_squared < Z * found.bias_squared_se < 0.001


def test_least_squares_error():
    assert lab.least_squares_error(25, 10, 2, exact=False) == pytest.approx(4 * 1.4)
    exact = lab.least_squares_error(25, 10, 2)
    assert exact == pytest.approx(4 * (1 + Fraction(10, 14)))
    found = lab.simulate_least_squares_error(25, 10, 2, repeats=4000)
    assert_simulates(found, exact, 0.1)
    assert lab.least_squares_error(11, 10) == math.inf
    assert lab.least_squares_error(10**400, 10**399) == pytest.approx(10 / 9)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_is_plain_maximum_likelihood(classes):
    population = lab.gaussian_classes(dict(enumerate(np.eye(classes, 4))))
    x, y = population.sample(80)
    p = od.Logistic().fit(x, y).predict_proba(x)
    z = np.c_[np.ones(80), x]
    # A penalty would leave a multiple of the slopes in these score equations.
    assert z.T @ (np.eye(classes)[y] - p) == pytest.approx(0, abs=1e-7)
    log_odds = np.log(p[:, 1:] / p[:, :1])
    assert z @ np.linalg.lstsq(z, log_odds)[0] == pytest.approx(log_odds)


def test_confounding():
    alone = estimates(od.fit("default ~ student", DEFAULT))
    adjusted = estimates(od.fit("default ~ balance + income + student", DEFAULT))
    assert round(alone["student[Yes]"], 3) == 0.405
    assert round(adjusted["student[Yes]"], 3) == -0.647


@pytest.mark.parametrize("dimensions", [1, 3])
def test_discriminant_functions(dimensions):
    # Variances far from 1, so that a stray σ² or half a log σ would show.
    means = {0: np.zeros(dimensions), 1: np.full(dimensions, 3)}
    x, y = lab.gaussian_classes(means, {0: 4, 1: 25}, prior={1: 0.3}).sample(200)
    groups = [x[y == k] for k in (0, 1)]
    own = [np.atleast_2d(np.cov(g.T)) for g in groups]
    pooled = sum((len(g) - 1) * s for g, s in zip(groups, own, strict=True)) / 198
    linear, quadratic = [], []
    for group, covariance in zip(groups, own, strict=True):
        mean, log_prior = group.mean(axis=0), np.log(len(group) / 200)
        slope = np.linalg.solve(pooled, mean)
        linear.append(x @ slope - mean @ slope / 2 + log_prior)
        quadratic.append(
            stats.multivariate_normal(mean, covariance).logpdf(x) + log_prior
        )
    for method, delta in ((od.LDA(), linear), (od.QDA(), quadratic)):
        expected = special.softmax(np.transpose(delta), axis=1)
        np.testing.assert_allclose(method.fit(x, y).predict_proba(x), expected, 1e-9)


def test_with_equal_priors_the_lda_boundary_is_midway():
    table = lab.gaussian_classes({"a": 10, "b": 20}, 9, prior={"a": 0.8}).table(100)
    midway = table.group_by("y").mean().select(pl.mean("x1"))
    model = od.fit("y ~ x1", table, "lda", prior={"a": 0.5})
    assert model.predict(midway)["p_a"][0] == pytest.approx(0.5)


def test_parameter_counts():
    assert lab.parameter_counts(50, 3) == (1275, 3825)
    assert lab.simulate_parameter_counts(4, 3) == lab.parameter_counts(4, 3) == (10, 30)


def test_qda_overfits_where_lda_does_not_and_wins_where_covariances_differ():
    def both(population, **settings):
        return [
            lab.bias_variance(population, m, at="average", repeats=80, **settings)
            for m in ("lda", "qda")
        ]

    lda, qda = both("gaussian", dimensions=10, rows=60)
    assert qda.variance - lda.variance > Z * np.hypot(qda.variance_se, lda.variance_se)
    lda, qda = both("gaussian-unequal", dimensions=5, rows=500)
    assert lda.bias_squared - qda.bias_squared > Z * lda.bias_squared_se
    assert qda.error < lda.error


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        ({}, [[9644, 23], [252, 81]]),
        ({"threshold": 0.2}, [[9432, 235], [138, 195]]),
        ({"loss": {"Yes": 4}}, [[9432, 235], [138, 195]]),
    ],
)
def test_thresholds_on_default(rule, counts):
    model = od.fit("default ~ balance + student", DEFAULT, "lda", **rule)
    found = od.confusion(DEFAULT["default"], model.predict(DEFAULT)["decision"])
    assert found.matrix.tolist() == counts


def test_rates():
    tn, fp, fn, tp = counts = 9432, 235, 138, 195
    found = od.confusion(
        np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    )
    for rate, names in (
        (fp / (fp + tn), "type_i_error false_positive_rate"),
        (tn / (fp + tn), "specificity"),
        (tp / (tp + fn), "sensitivity recall power"),
        (fn / (tp + fn), "type_ii_error"),
        (tp / (tp + fp), "precision"),
        (fp / (tp + fp), "false_discovery_proportion"),
        (tn / (tn + fn), "negative_predictive_value"),
    ):
        for name in names.split():
            assert getattr(found, name) == pytest.approx(rate), name


def test_roc_counts_ties_as_half_and_is_never_flipped():
    truth, score = [0, 0, 0, 1, 1], np.array([1, 2, 3, 3, 4])
    curve = od.roc(truth, score)
    assert curve.auc == pytest.approx(5.5 / 6)
    false, true = curve.curve["false_positive_rate", "true_positive_rate"]
    assert np.trapezoid(true, false) == pytest.approx(5.5 / 6)
    assert od.roc(truth, -score).auc == pytest.approx(0.5 / 6)


def test_the_closed_forms_side_by_side():
    table = lab.closed_forms(60, 3, classes=4).table
    gap = (table["formula"] - table["simulated"]).abs()
    assert table.height == 6 and (gap <= Z * table["std_error"]).all(ignore_nulls=False)
    huge = lab.closed_forms(10**30, 10**9).table
    assert huge["formula"].is_finite().all() and huge["simulated"].is_null().all()


@pytest.mark.parametrize(
    "ask",
    [
        lambda: lab.neighbourhood_edge(10, 3),
        lambda: lab.median_nearest_distance(0, 3),
        lambda: lab.least_squares_error(5, 10),
        lambda: lab.parameter_counts(2.5),
        lambda: lab.simulate_edge(1e-300, 3),
        lambda: lab.simulate_nearest_distance(10**12, 3),
        lambda: lab.simulate_parameter_counts(1000),
    ],
)
def test_refusals(ask):
    with pytest.raises(od.InputError):
        ask()
