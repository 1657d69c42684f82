"""The routes to a factor agree with the exact one wherever they take a table on."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import oddsmith as od
from oddsmith.compute import exact, threads, triangular
from oddsmith.compute.blocks import Block, Rows
from oddsmith.compute.centre import coarse_medians
from oddsmith.methods import factor, least_squares
from oddsmith.methods.base import Names
from oddsmith.methods.leave_one_out import leave_one_out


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


@pytest.mark.parametrize("aliases", [1, 5])
def test_a_sum_rounded_to_float32_is_aliased_without_the_exact_route(
    aliases, monkeypatch
):
    rng = np.random.default_rng(2)
    x = (rng.normal(size=(3000, 20)) + 3).astype(np.float32)
    x[:, -aliases:] = x[:, :aliases] + x[:, 1 : 1 + aliases]
    y = x[:, 0] + rng.normal(size=3000)
    monkeypatch.setattr(least_squares, "factor_exactly", None)
    with pytest.warns(UserWarning, match="aliased"):
        model = od.LeastSquares().fit(x, y)
    expected = np.linalg.lstsq(np.c_[np.ones(3000), x[:, :-aliases]], y)[0]
    np.testing.assert_allclose(model.coef_[:-aliases], expected[1:], atol=1e-12)
    assert np.isnan(model.coef_[-aliases:]).all()


def test_a_float32_column_that_is_only_nearly_a_sum_is_kept():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(3000, 20)).astype(np.float32)
    x[:, -1] = x[:, 0] + x[:, 1] + 1e-6 * x[:, -1]
    assert np.isfinite(od.LeastSquares().fit(x, rng.normal(size=3000)).coef_).all()


@pytest.mark.parametrize("seed", range(4))
def test_exact_products_have_thirty_digits(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 900))
    x = rng.standard_cauchy((rows, 3)) * [1e-40, 1, 1e30]
    # A far row of next to no weight must not cost the others their digits.
    weight = rng.uniform(0.1, 2, rows) / (1 + x[:, 1] ** 4)
    x[0, 1], weight[0] = 1.234567890123456e13, 1e-40
    x[1::2, 1] = x[1::2, 1].round(3)
    high, low = exact.exact_products(
        Block(x, x[:, 0], weight), np.zeros(3), with_target=False
    )
    z = np.vectorize(Fraction)(np.c_[np.ones(rows), x])
    z[:, 2] = [Fraction(f"{v:.12g}" if float(f"{v:.12g}") == v else v) for v in x[:, 1]]
    gram = (z.T * np.vectorize(Fraction)(weight)) @ z
    for i, j in zip(*np.tril_indices(4), strict=True):
        error = Fraction(high[i, j]) + Fraction(low[i, j]) - gram[i, j]
        assert error**2 < Fraction(1, 10**60) * gram[i, i] * gram[j, j]


@pytest.mark.parametrize("size", [225, 449, 512, 514, 643])
def test_a_wide_factor_and_its_inverse_are_lapacks_on_any_threads(size):
    x = np.random.default_rng(size).normal(size=(size + 5, size))
    gram = x.T @ x
    found = []
    for count in (1, 3):
        with threads.threads(count):
            upper, failed = triangular.cholesky(np.tril(gram))
            found.append([upper, triangular.inverse(upper)])
    assert not failed
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(upper, np.linalg.cholesky(gram).T, atol=1e-11)
    np.testing.assert_allclose(found[0][1], np.linalg.inv(upper), atol=1e-12)


def test_a_wide_factor_of_a_nearly_singular_matrix_is_backward_stable():
    rng = np.random.default_rng(0)
    x = np.linalg.qr(rng.normal(size=(600, 600)))[0] * np.geomspace(1, 1e-7, 600)
    gram = x @ x.T
    upper, failed = triangular.cholesky(gram)
    assert not failed
    assert np.abs(upper.T @ upper - gram).max() < 1e-14 * gram.max()


@pytest.mark.parametrize("column", [0, 127, 128, 300, 499])
def test_a_wide_factor_fails_wherever_a_pivot_is_negative(column):
    gram = np.eye(500) + 0.1
    gram[column, column] = -1
    assert triangular.cholesky(gram)[1]


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("weight", [1e295, 1e300, 1e304, 1e306])
def test_huge_weights_give_the_same_answer_or_are_refused(weight, columns):
    x = np.random.default_rng(0).normal(size=(50, 4))
    x[:, 1] = x[:, 0] + 1e-8 * x[:, 1]
    x, y = x[:, :columns], x[:, 3]
    expected = od.LeastSquares().fit(x, y)
    try:
        found = od.LeastSquares().fit(x, y, np.full(50, weight))
    except od.InputError as error:
        assert "too large to compute with" in str(error)
    else:
        np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-10)
        np.testing.assert_allclose(found.std_error_, expected.std_error_, rtol=1e-10)


def wide_table(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 120)) + 3
    match kind:
        case "early aliases":
            x[:, 1], x[:, 3:18] = 7, x[:, :1] * np.arange(15)
        case "repeated rows":
            x[15:] = x[0]
        case "late rank":
            x[:, 2:90] = x[:, :1]
    return x, rng.normal(size=20), rng.uniform(0.5, 2, 20)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "kind", ["normal", "early aliases", "repeated rows", "late rank"]
)
def test_a_wide_table_keeps_the_first_independent_columns(kind, intercept, monkeypatch):
    x, y, weight = wide_table(kind)
    z, kept = np.column_stack([np.full(20, 1.0 * intercept), x]), []
    for j in range(z.shape[1]):
        kept += [j] * int(np.linalg.matrix_rank(z[:, [*kept, j]]) > len(kept))
    expected = np.full(z.shape[1], np.nan)
    root = weight**0.5
    expected[kept] = np.linalg.lstsq(z[:, kept] * root[:, None], y * root)[0]
    model = od.LeastSquares(fit_intercept=intercept).fit(x, y, weight)
    np.testing.assert_allclose(model.coef_, expected[1:], rtol=1e-9)
    np.testing.assert_allclose(model.predict(x), z[:, kept] @ expected[kept], rtol=1e-9)
    monkeypatch.setattr(least_squares, "_leading", lambda *_: None)
    assert clone(model).fit(x, y, weight).notes_ == model.notes_


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["normal", "repeated rows"])
def test_a_wide_ridge_and_its_leverage_are_the_textbooks(kind, intercept):
    x, y, weight = wide_table(kind)
    z = np.column_stack([np.ones(20), x])[:, 1 - intercept :]
    penalty = np.diag([0] * intercept + [3] * x.shape[1])
    solver = np.linalg.solve((z.T * weight) @ z + penalty, z.T * weight)
    model = od.LeastSquares(ridge=3, fit_intercept=intercept).fit(x, y, weight)
    np.testing.assert_allclose(model.coef_, (solver @ y)[intercept:], atol=1e-11)
    hat, residual = (z @ solver).diagonal(), y - z @ solver @ y
    np.testing.assert_allclose(model.sigma_**2, weight @ residual**2 / (20 - hat.sum()))
    rows, names = Rows(x, y, weight), Names(["x"] * x.shape[1])
    fit = least_squares.fit_least_squares(rows, names, ridge=3, intercept=intercept)
    left_out = leave_one_out(fit, rows)
    np.testing.assert_allclose(left_out, y - residual / (1 - hat), atol=1e-8)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
def test_a_wide_ridge_takes_no_direction_from_a_repeated_row(size):
    a, b = np.array([[1, 2, 3, 4, 5, 6, 7], [3, 1, 4, 1, 5, 9, 2]]) * size
    x, step = np.array([a, a, b]), b - a
    model = od.LeastSquares(ridge=1).fit(x, [0, 1, 2])
    np.testing.assert_allclose(
        model.coef_, step / (2 / 3 * step @ step + 1), rtol=0, atol=1e-13 / size
    )
    if size > 1e6:  # the third row's pull is lost in the rounding of the first two
        with pytest.raises(od.InputError, match="raise the ridge"):
            od.Logistic(ridge=1).fit(x, [0, 1, 1])
        return
    slopes = od.Logistic(ridge=1).fit(x, [0, 1, 1]).coef_[0]
    np.testing.assert_allclose(slopes / slopes[0], step / step[0], atol=1e-12)


def test_a_wide_ridge_treats_large_twin_columns_alike():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    x[:, :2] = rng.uniform(0, 1e9, (10, 1))
    first, second, *_ = od.LeastSquares(ridge=1).fit(x, y).coef_
    np.testing.assert_allclose(first, second, rtol=1e-9)


def spectra(columns):
    rng = np.random.default_rng(0)
    x = np.exp(-((np.linspace(0, 1, columns) - rng.random((20, 1))) ** 2) / 0.1)
    return x, rng.normal(size=20)


def test_a_ridge_aliases_no_column_for_its_rounding():
    x, y = spectra(100)
    x = (1e7 * x).astype(np.float32)
    model = od.LeastSquares(ridge=1).fit(x, y)
    expected = Ridge(solver="svd").fit(x.astype(float), y).coef_
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 * abs(expected).max())


def test_a_very_wide_ridge_is_right_or_says_why_it_cannot_be():
    x, y = spectra(12_000)
    model = od.LeastSquares(ridge=1).fit(1e4 * x, y)
    expected = Ridge(solver="svd").fit(1e4 * x, y).coef_
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 * abs(expected).max())
    with pytest.raises(od.InputError, match="the ridge is too slight"):
        model.fit(1e8 * x, y)


def test_a_slight_wide_ridge_is_the_shortest_exact_fit():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1e9, (10, 30)), rng.normal(size=10)
    model = od.LeastSquares(ridge=1e-3).fit(x, y)
    expected = np.linalg.lstsq(x[1:] - x[0], y[1:] - y[0])[0]
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-10)
    assert not model.notes_


def test_a_wide_ridge_may_have_more_columns_than_a_summary_could():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 20_000)), rng.normal(size=30)
    model = od.LeastSquares(ridge=50).fit(x, y)
    np.testing.assert_allclose(model.coef_, Ridge(50).fit(x, y).coef_, atol=1e-14)
    with pytest.raises(od.InputError, match="fit keeps no summary"):
        model.partial_fit(x, y)
    model = od.Logistic(ridge=50).fit(x, y > 0)
    gradient = ((y > 0) - model.predict_proba(x)[:, 1]) @ x
    np.testing.assert_allclose(gradient, 50 * model.coef_[0], atol=1e-9)
    x[4, -1] = np.nan
    with pytest.raises(od.InputError, match='"x19999" holds a missing'):
        od.LeastSquares(ridge=50).fit(x, y)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 8), (15, 3), (22, 37)])
def test_the_rough_centre_is_a_rounded_median(rows, columns):
    rng = np.random.default_rng(rows)
    z = rng.normal(3, 1, (rows, columns + 1)) * 10.0 ** rng.integers(-9, 9, columns + 1)
    z[:, 0] = 0.1
    low, median, high = np.sort(z, axis=0)[[rows // 4, rows // 2, 3 * rows // 4]]
    step = np.ldexp(0.25, np.frexp(high - low)[1])
    expected = np.where(high > low, median - np.fmod(median, step), median)
    assert coarse_medians(z[:, :-1], z[:, -1].copy()).tolist() == expected.tolist()
