"""Populations: what they say of themselves must be what they sample."""

import numpy as np
import polars as pl
import pytest
from reference import Case
from scipy import special, stats

import oddsmith as od
from oddsmith import lab

# A simulation may miss by four of its standard errors: once in 16,000 seeds.
Z = 4


def test_named_functions():
    assert lab.bump(2).mean([[0, 0], [0.5, 0]]) == pytest.approx([1, np.exp(-2)])
    assert lab.cubic(2).mean([[0, 9], [1, 9]]) == pytest.approx([0.5, 4])
    x, y = lab.bump(3).sample(2000)
    assert stats.kstest(x.ravel(), "uniform", (-1, 2)).pvalue > 0.001
    assert y == pytest.approx(np.exp(-8 * (x**2).sum(axis=1)))


@pytest.mark.parametrize("errors", ["gaussian", "exponential"])
def test_the_bayes_risks_are_what_the_mean_and_median_incur(errors):
    population = lab.from_function(lambda x: x[:, 0] ** 2, 1, noise=2, errors=errors)
    x, y = population.sample(100_000)
    for loss, incurred in (
        ("squared", (y - population.mean(x)) ** 2),
        ("absolute", np.abs(y - population.median(x))),
    ):
        assert population.bayes_risk(loss).value == pytest.approx(
            incurred.mean(), abs=Z * stats.sem(incurred)
        )


def test_bayes_risk_under_a_loss_of_ones_own():
    def pinball(residual):
        return np.maximum(0.9 * residual, -0.1 * residual)

    exact = 3 * stats.norm.pdf(stats.norm.ppf(0.9))
    # The loss has a kink, and the integral's steps are 0.0008 wide.
    assert float(lab.linear(noise=3).bayes_risk(pinball)) == pytest.approx(exact, 1e-6)


def test_gaussian_posteriors_match_scipy():
    means = {"b": [0, 1], "a": [1, 0], "c": [2, 2]}
    covariance = {"a": [[2, 0.5], [0.5, 1]], "c": 0.5, "b": np.eye(2)}
    prior = {"a": 0.5, "b": 0.3, "c": 0.2}
    population = lab.gaussian_classes(means, covariance, prior=prior)
    x, y = population.sample(20_000)
    joint = np.column_stack(
        [
            prior[c] * stats.multivariate_normal(means[c], covariance[c]).pdf(x)
            for c in population.classes
        ]
    )
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(population.probabilities(x), expected, rtol=1e-9)
    assert np.mean(y == "a") == pytest.approx(0.5, abs=Z * 0.5 / 20_000**0.5)
    # The least sure entry is the variance 2, from 10,000 rows: 2√(2/10,000).
    np.testing.assert_allclose(np.cov(x[y == "a"].T), covariance["a"], atol=Z * 0.029)


@pytest.mark.parametrize("cost", [1, 4])
def test_bayes_risk_of_two_gaussians_is_the_textbooks(cost):
    cut = -np.log(cost) / 2  # the log odds are 2x₁
    exact = (special.ndtr(-1 - cut) + cost * special.ndtr(cut - 1)) / 2
    found = lab.gaussian(3).bayes_risk({1: cost})
    assert found.std_error < 0.002
    assert found.value == pytest.approx(exact, abs=Z * found.std_error)


@pytest.mark.parametrize(
    "population",
    [
        lab.mixture(3),
        lab.gaussian_unequal(),
        lab.from_probabilities(
            lambda x: special.expit(3 * x[:, 0]), 2, classes=("no", "yes")
        ),
        lab.from_probabilities(lambda x: special.softmax(3 * x, 1), 3, classes="abc"),
    ],
    ids=repr,
)
def test_the_bayes_rule_errs_as_often_as_its_risk_says(population):
    x, y = population.sample(40_000, seed=5)
    decisions = population.bayes_rule(x)
    gap = (decisions != y) - population.risk(x, decisions)
    assert abs(gap.mean()) < Z * stats.sem(gap)


def test_an_action_that_is_no_class():
    loss = {0: {1: 1, "refer": 0.2}, 1: {0: 1, "refer": 0.2}}
    rule = lab.gaussian(1).bayes_rule([-2, 0, 2], loss)
    assert rule.tolist() == ["0", "refer", "1"]


def test_a_seed_fixes_the_sample():
    first, again, other = (lab.mixture().table(50, seed=s) for s in (1, 1, 2))
    assert first.columns == ["x1", "x2", "y"]
    assert first.equals(again) and not first.equals(other)


def test_the_mixture_of_the_book(shared):
    case = Case("mixture_bayes")
    centres = pl.read_csv(shared / "reference/data/mixture_means.csv")
    means = {k: centres.filter(y=k).drop("y").to_numpy() for k in (0, 1)}
    population = lab.mixture(means=means, variance=case.options["variance"])
    x, grid = (t[["x1", "x2"]].to_numpy() for t in (case.train, case.test))

    def risk(decisions):
        return case.test["marginal"] @ population.risk(grid, decisions)

    expected = case.values
    case.close(population.probabilities(x[:20])[:, 1], expected["bayes_posterior_head"])
    case.close(risk(population.bayes_rule(grid)), expected["bayes_error_grid"])
    case.close(
        np.mean(population.bayes_rule(x) != case.train["y"]),
        expected["bayes_train_error"],
    )
    line = od.IndicatorRegression().fit(x, case.train["y"])
    case.close(risk(line.predict(grid)), expected["least_squares_error_grid"])
    fits = [od.KNNClassifier(k).fit(x, case.train["y"]) for k in case.options["k"]]
    case.close([risk(fit.predict(grid)) for fit in fits], expected["knn_error_grid"])
    plane = population.bayes_risk()
    assert plane.value == pytest.approx(
        expected["bayes_error_plane"], abs=Z * plane.std_error
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lab.bump(0), "whole number from 1"),
        (lambda: lab.bump(10**9), "limit is 5,000"),
        (lambda: lab.bump().sample(10**12), "limit is 50,000,000"),
        (lambda: lab.linear(noise=-1), "from 0 up"),
        (lambda: lab.bump(3).mean([0, 0]), "3 finite numbers"),
        (lambda: lab.bump(2).mean([0, np.nan]), "2 finite numbers"),
        (lambda: lab.from_function(lambda x: x, 2).sample(5), r"shape \(5, 2\)"),
        (lambda: lab.from_function(lambda x: x[:, 0] * np.nan, 2).sample(5), "finite"),
        (lambda: lab.from_probabilities(lambda x: x[:, 0], 1).sample(50), "negative"),
        (lambda: lab.gaussian_classes({"a": [0]}), "two or more"),
        (lambda: lab.gaussian_classes({"a": [0], "b": [0, 1]}), "same number"),
        (lambda: lab.gaussian_classes({"a": 0, "b": 1}, {"a": 1}), "for each class"),
        (lambda: lab.gaussian_classes({"a": 0, "b": 1}, -1), "positive"),
        (lambda: lab.gaussian().bayes_risk({"2": 4}), "not one of"),
        (lambda: lab.gaussian().bayes_risk({1: "2 * x1"}), "plain numbers"),
        (lambda: lab.gaussian().bayes_risk("squared"), "is for numbers"),
        (lambda: lab.gaussian().risk([[0, 0]], [0, 1]), "one decision for each"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(od.InputError, match=message):
        make()


def test_the_natural_spellings_are_accepted():
    assert lab.from_function(np.sin, 1).mean([0.5]) == pytest.approx([np.sin(0.5)])
    assert lab.from_probabilities(special.expit, 1).probabilities([0])[0, 1] == 0.5
    means, covariances = [[0, 0], [1, 1]], [np.eye(2), 2 * np.eye(2)]
    listed = lab.gaussian_classes(means, covariances)
    named = lab.gaussian_classes(dict(enumerate(means)), {0: 1, 1: 2})
    assert np.array_equal(listed.sample(9)[0], named.sample(9)[0])
    assert lab.mixture(means=means).classes == (0, 1)
