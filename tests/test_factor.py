"""The routes to a factor agree with the exact one wherever they take a table on."""

import numpy as np
import pytest

import oddsmith as od
from oddsmith.methods import factor, least_squares


def table(kind, rng):
    x, noise = rng.normal(size=(3000, 8)), 1.0
    match kind:
        case "nearly perfect":
            noise = 1e-7
        case "nearly collinear":
            x[:, 5] = x[:, 1] - x[:, 2] + 1e-5 * x[:, 5]
        case "powers":
            x = rng.uniform(1, 2, (3000, 1)) ** np.arange(1, 6)
        case "both, with a constant":
            x[:, 5], x[:, 3], noise = x[:, 1] + 1e-4 * x[:, 5], 7, 1e-5
    return x, x @ rng.normal(size=x.shape[1]) + noise * rng.normal(size=len(x))


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (False, 0), (True, 1e-7)])
@pytest.mark.parametrize(
    "kind", ["nearly perfect", "nearly collinear", "powers", "both, with a constant"]
)
def test_a_second_pass_gives_the_exact_answer(kind, intercept, ridge, monkeypatch):
    rng = np.random.default_rng(1)
    x, y = table(kind, rng)
    weight, offset = rng.choice([0.3, 1, 5], len(y)), np.zeros(len(y))

    def fit():
        return od.LeastSquares(fit_intercept=intercept, ridge=ridge).fit(
            x, y, weight, offset
        )

    with monkeypatch.context() as patch:
        patch.setattr(least_squares, "factor_exactly", None)
        twice = fit()
    monkeypatch.setattr(factor, "factor_twice", lambda *_: None)
    exact = fit()
    np.testing.assert_allclose(twice.coef_, exact.coef_, rtol=1e-8)
    np.testing.assert_allclose(twice.std_error_, exact.std_error_, rtol=1e-9)
    np.testing.assert_allclose(twice._fit.effects, exact._fit.effects, rtol=1e-7)


def test_a_perfect_fit_is_called_so():
    x = np.random.default_rng(0).normal(size=(3000, 8))
    with pytest.warns(UserWarning, match="perfect up to rounding"):
        model = od.LeastSquares().fit(x, x @ np.arange(1, 9))
    np.testing.assert_allclose(model.coef_, np.arange(1, 9), rtol=1e-15)


def test_weights_cost_the_exact_route_no_digits():
    x = np.vander(np.arange(21.0), 10, increasing=True)[:, 1:]
    weight = np.random.default_rng(0).uniform(1, 3, 21)
    with pytest.warns(UserWarning, match="perfect"):
        model = od.LeastSquares().fit(x, x.sum(axis=1) + 1, weight)
    np.testing.assert_allclose(model.coef_, 1, rtol=1e-11)
