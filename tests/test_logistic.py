"""Logistic regression where optimisers go wrong: large, skewed or separated."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.datasets import load_digits

import oddsmith as od
from oddsmith.compute.blocks import Block
from oddsmith.compute.likelihood import log_likelihood
from oddsmith.methods import newton


def draw(scores, rng):
    scores = np.column_stack([np.zeros(len(scores)), scores])
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def assert_at_the_maximum(model, x, y, basis=None):
    """The score is zero and the errors are the information's, worked out afresh."""
    z = np.column_stack([np.ones(len(x)), x])
    p, count = model.predict_proba(x)[:, 1:], len(model.classes_) - 1
    own = z if basis is None else basis
    gradient = ((y[:, None] == np.arange(1, count + 1)) - p).T @ own
    information = np.block(
        [
            [(own.T * p[:, a] * ((a == b) - p[:, b])) @ own for b in range(count)]
            for a in range(count)
        ]
    )
    scale = np.sqrt(information.diagonal())
    inverse = np.linalg.inv(information / np.outer(scale, scale)) / np.outer(
        scale, scale
    )
    assert gradient.ravel() @ inverse @ gradient.ravel() < 1e-12
    if basis is None:
        errors = np.sqrt(inverse.diagonal()).reshape(count, -1)[:, 1:]
        np.testing.assert_allclose(model.std_error_[-count:], errors, rtol=2e-7)


def large(kind, rng):
    rows = 60_000
    x = rng.normal(size=(rows, 12))
    slopes, base = rng.normal(size=(12, 3 if kind == "four classes" else 1)) / 2, 0
    if kind == "heavy tails":
        x = rng.standard_t(1.5, size=x.shape)
    elif kind == "rare class":
        base = -9
    elif kind == "rare levels":
        x[:, 4:] = rng.integers(3000, size=(rows, 1)) == np.arange(8)
        x[:, :4] /= 5
    elif kind == "strong signal":
        slopes *= 40
    y = draw(x @ slopes + base, rng)
    if kind == "sorted rows":
        order = np.lexsort((x[:, 0], y))
        x, y = x[order], y[order]
    elif kind == "mixed units":
        x *= 10.0 ** np.arange(-6, 6)
    return x, y


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "four classes",
        "heavy tails",
        "rare class",
        "rare levels",
        "strong signal",
        "sorted rows",
        "mixed units",
    ],
)
def test_a_large_fit_reaches_the_maximum(kind, seed):
    x, y = large(kind, np.random.default_rng(seed))
    model = od.Logistic().fit(x, y)
    assert model.separation_ is None
    assert_at_the_maximum(model, x, y)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize(
    ("columns", "code"), [([0], 1e13), ([0], -999_999_999), ([0, 1], 999_999_999)]
)
def test_a_far_outlier_is_not_taken_for_separation(rows, columns, code):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = draw(x @ [[1], [1], [-1]], rng)
    x[7, columns], y[7] = code, code > 0
    model = od.Logistic().fit(x, y)
    without = od.Logistic().fit(np.delete(x, 7, axis=0), np.delete(y, 7))
    assert model.separation_ is None
    np.testing.assert_allclose(model.coef_, without.coef_, rtol=1e-6)


def test_nearly_collinear_columns_keep_their_digits():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, size=2000).astype(float)
    y = draw(((year[:, None] - 2005) / 10) ** 2 - 1, rng)
    raw, centred = (np.vander(v, 4, increasing=True) for v in (year, year - 2005))
    model, expected = (
        od.Logistic().fit(raw[:, 1:], y),
        od.Logistic().fit(centred[:, 1:], y),
    )
    assert_at_the_maximum(model, raw[:, 1:], y, basis=centred)
    assert model.std_error_[0, -1] == pytest.approx(
        expected.std_error_[0, -1], rel=1e-7
    )


def is_separated(x, y):
    """Konis's linear program: can no margin be negative, and their sum positive?"""
    z, classes = np.column_stack([np.ones(len(x)), x]), np.eye(y.max() + 1)
    margins = np.vstack(
        [
            np.kron(classes[k] - other, row)
            for row, k in zip(z, y, strict=True)
            for other in classes
        ]
    )
    return (
        -optimize.linprog(
            -margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)
        ).fun
        > 1e-7
    )


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("discrete", [False, True])
def test_separation_is_found_exactly_when_a_linear_program_finds_it(classes, discrete):
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rng.integers(10, 22 * classes), 3))
        x = np.round(x) if discrete else x
        y = draw(2 * x @ rng.normal(size=(3, classes - 1)), rng)
        if len(np.unique(y)) == classes:
            with warnings.catch_warnings(action="ignore", category=od.OddsmithWarning):
                model = od.Logistic().fit(x * [1, 1e-4, 1e5] + [1e6, 0, 0], y)
            verdicts.append(is_separated(x, y))
            assert (model.separation_ is not None) == verdicts[-1], seed
    assert 5 < sum(verdicts) < len(verdicts) - 5


@pytest.mark.parametrize("rows", [400, 80_000])
@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_level_without_events_is_named_also_as_the_baseline(rows, level, classes):
    rng = np.random.default_rng(1)
    x, g = (
        rng.normal(size=(rows, 8)),
        rng.choice([v for v in "abcd" if v != level], rows),
    )
    y = draw(x[:, : classes - 1], rng)
    g[np.flatnonzero(y == 0)[:5]] = level
    with pytest.warns(od.OddsmithWarning, match=r'"g\[c\]".* in 5 rows') as caught:
        od.fit("C(y) ~ .", {"y": y, "g": g, **{f"x{j}": x[:, j] for j in range(8)}})
    assert '"x' not in str(caught[0].message)


@pytest.mark.parametrize("rows", [60, 30_000])
def test_separation_by_a_combination_names_just_its_columns(rows):
    x = np.random.default_rng(2).normal(size=(rows, 4))
    x = x[np.abs(x[:, 1] - x[:, 3]) > 0.3]
    with pytest.warns(od.OddsmithWarning, match='combination of "x1" and "x3" tells'):
        model = od.Logistic().fit(x, x[:, 1] > x[:, 3])
    assert model.separation_ == "complete"


def test_firth_for_many_classes_maximises_the_penalised_likelihood():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 2))
    y, z = np.digitize(x[:, 0], [-0.5, 0.5]), np.column_stack([np.ones(30), x])

    def minus_penalised(theta):
        logs = special.log_softmax(
            z @ np.vstack([np.zeros(3), theta.reshape(2, 3)]).T, axis=1
        )
        information = sum(
            np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row))
            for p, row in zip(np.exp(logs[:, 1:]), z, strict=True)
        )
        return -logs[np.arange(30), y].sum() - np.linalg.slogdet(information)[1] / 2

    expected = optimize.minimize(
        minus_penalised, np.zeros(6), jac="3-point", tol=1e-9
    ).x
    model = od.Logistic(firth=True).fit(x, y)
    np.testing.assert_allclose(
        np.c_[model.intercept_, model.coef_][1:].ravel(), expected, rtol=1e-5
    )


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_STEPS", 1)
    x, y = large("plain", np.random.default_rng(0))
    with pytest.raises(od.InputError, match="did not converge"):
        od.Logistic().fit(x[:500], y[:500])


@pytest.mark.parametrize("seed", [2, 4, 11])
def test_many_classes_on_sparse_pixels_are_separated_and_get_an_estimate(seed):
    x, y = load_digits(return_X_y=True)
    x = x[:700, np.random.default_rng(seed).choice(64, 14, replace=False)]
    with pytest.warns(od.OddsmithWarning) as caught:
        model = od.Logistic().fit(x, y[:700])
    assert any("Separation" in str(warning.message) for warning in caught)
    assert np.nanmax(model.std_error_) < 100


def test_classes_that_a_sample_already_separates_are_named():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=5000)
    x = rng.normal(size=(5000, 3)) + 40 * np.eye(3)[y]
    with pytest.warns(UserWarning, match="apart perfectly"):
        model = od.Logistic().fit(x, y)
    assert (model.predict(x) == y).all()


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("rows", [500, 5000, 50_000])
@pytest.mark.parametrize(("exposed", "positive"), [(20, 30), (5, 6), (100, 102)])
def test_firth_adds_a_half_to_each_cell_of_a_rare_outcome(rows, exposed, positive):
    row = np.arange(rows)
    model = od.Logistic().fit((row < exposed)[:, None], row < positive)
    odds = (positive - exposed + 0.5) / (rows - positive + 0.5), (exposed + 0.5) / 0.5
    assert model.intercept_[0] == pytest.approx(np.log(odds[0]), rel=1e-7)
    assert model.coef_[0, 0] == pytest.approx(np.log(odds[1] / odds[0]), rel=1e-7)


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("seed", range(3))
def test_firth_stops_although_its_determinant_is_noisy(seed):
    x = np.exp(np.random.default_rng(seed).normal(size=(20_000, 4)))
    model = od.Logistic().fit(x, x[:, 0] > x[:, 1])
    assert model.n_iter_[0] < 100
    assert model.coef_[0, 0] / model.coef_[0, 1] == pytest.approx(-1, abs=0.01)


def firths_best(z, y, column, value, starts):
    """The penalised likelihood's highest peak with one coefficient held."""

    def minus(rest):
        eta = z @ np.insert(rest, column, value)
        weight = special.expit(eta) * special.expit(-eta)
        penalty = np.linalg.slogdet(z.T * weight @ z)[1] / 2
        return min(np.logaddexp(0, np.where(y, -eta, eta)).sum() - penalty, 1e9)

    return -min(optimize.minimize(minus, np.delete(s, column)).fun for s in starts)


@pytest.mark.filterwarnings("ignore:Separation")
def test_firths_profile_interval_takes_the_highest_peak():
    x = np.random.default_rng(11).normal(size=(15, 3))
    y, z = x.sum(axis=1) > 0, np.column_stack([np.ones(15), x])
    model = od.fit("y ~ .", {**dict(zip("abc", x.T, strict=True)), "y": y})
    table = model.coefficients(interval="profile")
    beta = table["estimate"].to_numpy()
    top = firths_best(z, y, 0, beta[0], [beta])
    for column in range(4):
        for limit in table.select("conf_low", "conf_high").row(column):
            starts = beta, 0 * beta, beta * 3, beta * 8
            found = firths_best(z, y, column, limit, starts)
            assert 2 * (top - found) == pytest.approx(3.841459, abs=1e-4)


@pytest.mark.filterwarnings("ignore:Separation")
def test_terms_of_a_large_separated_table_can_be_tested():
    x = np.random.default_rng(0).normal(size=(3000, 2))
    y, z = x[:, 0] > x[:, 1], np.column_stack([np.ones(3000), x])
    model = od.fit("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y})
    beta = model.coefficients(interval="profile")["estimate"].to_numpy()
    top = firths_best(z, y, 0, beta[0], [beta])
    expected = [2 * (top - firths_best(z, y, j, 0, [0 * beta])) for j in (1, 2)]
    np.testing.assert_allclose(model.term_tests()["statistic"], expected, rtol=1e-7)


def test_a_huge_cell_outside_the_sample_is_named():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9001, 3)), rng.integers(2, size=9001)
    x[33, 1] = 1e200
    with pytest.raises(od.InputError, match=r'"x1" holds 1e\+200'):
        od.Logistic().fit(x, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_ridge_on_more_columns_than_rows_is_at_its_peak(classes, intercept):
    rng = np.random.default_rng(classes)
    x = rng.normal(size=(40, 300)) * np.geomspace(1e-3, 1e2, 300) + 5
    x[20:30] = x[0]
    y, weight = rng.integers(classes, size=40), rng.uniform(0.5, 2, 40)
    model = od.Logistic(ridge=3, fit_intercept=intercept).fit(x, y, weight)
    residual = (np.eye(classes)[y] - model.predict_proba(x)).T * weight
    slopes = model.coef_ - model.coef_.mean(axis=0) * (classes > 2)
    gradient = (residual @ x)[-len(slopes) :]
    np.testing.assert_allclose(gradient, 3 * slopes, atol=1e-9)
    if intercept:
        np.testing.assert_allclose(residual.sum(axis=1), 0, atol=1e-10)
    x[3, 7] = np.inf
    with pytest.raises(od.InputError, match='"x7" holds infinity'):
        model.fit(x, y)


@pytest.mark.parametrize("rows", [500, 200_000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:Separation")
def test_far_rows_do_not_strand_firths_estimate_on_a_low_peak(seed, rows):
    x, slopes = (
        np.random.default_rng(seed).standard_cauchy((rows, 4)),
        np.r_[2, -2, 1, -1],
    )
    y = x @ slopes > 0
    model = od.Logistic().fit(x, y)
    np.testing.assert_allclose(model.coef_[0] / model.coef_[0, 2], slopes, rtol=0.1)
    np.testing.assert_array_equal(od.Logistic(firth=True).fit(x, y).coef_, model.coef_)


def test_a_wide_ridge_minds_extreme_columns():
    x, y = np.random.default_rng(0).normal(size=(10, 30)), np.arange(10) % 2
    with pytest.raises(od.InputError, match=r'"x0", "x1".* too little to square'):
        od.Logistic(ridge=1).fit(x * 1e-160, y)
    x[:, 0] *= 1e45
    model = od.Logistic(ridge=1).fit(x, y)
    gradient = (y - model.predict_proba(x)[:, 1]) @ x[:, 1:]
    np.testing.assert_allclose(gradient, model.coef_[0, 1:], atol=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_the_likelihood_and_its_gradient_are_the_textbooks_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    rows, columns, classes = rng.integers([1, 1, 2], [100, 90, 5])
    x = rng.normal(1e3, 1, (rows, 2 * columns)).astype(rng.choice(["f4", "f8"]))
    y, weight = rng.integers(classes, size=rows), rng.uniform(0.5, 2, rows)
    offset = rng.normal(size=rows * (classes == 2))
    shift, beta = np.full(columns, 1e3), rng.normal(size=(classes - 1, 1 + columns))
    own = x[:, :columns]
    for table in (own.copy(), np.asfortranarray(own), own[::-1], x[:, ::2]):
        z = np.column_stack([np.ones(rows), table - shift])
        scores = np.vstack(
            [np.zeros(rows), beta @ z.T + (offset if offset.size else 0)]
        )
        logs = special.log_softmax(scores, axis=0)
        value, gradient, p = log_likelihood(
            Block(table, y, weight, offset), shift, beta, probabilities=True
        )
        residual = weight * ((np.arange(classes)[:, None] == y) - np.exp(logs))
        np.testing.assert_allclose(value, weight @ logs[y, np.arange(rows)], rtol=1e-12)
        np.testing.assert_allclose(gradient, residual[1:] @ z, atol=1e-11)
        np.testing.assert_allclose(p, np.exp(logs), rtol=1e-12)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("columns", [1, 5])
def test_a_slight_ridge_is_followed_to_its_summit(columns, size):
    x = np.zeros((2, columns))
    x[:, 0] = -size, size
    score = optimize.brentq(lambda t: 2 * size**2 * special.expit(-t) - t, 0, 200)
    model = od.Logistic(ridge=1).fit(x, [0, 1])
    np.testing.assert_allclose(model.coef_[0, 0] * size, score, rtol=1e-9)


def test_a_huge_column_in_a_sampled_table_is_named_without_other_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3))
    x[:, 1] = 1e200 * np.sign(x[:, 1])
    with pytest.raises(od.InputError, match=r'"x1" holds .* too large to square'):
        od.Logistic().fit(x, rng.integers(2, size=20_000))
