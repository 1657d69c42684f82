"""Quantile regression finds the exact minimiser, and its intervals cover."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn.linear_model import QuantileRegressor
from sklearn.utils.estimator_checks import check_estimator

from oddsmith.compute import blocks, threads
from oddsmith.compute.blocks import Rows
from oddsmith.compute.jit import NO_FLOATS
from oddsmith.errors import InputError, OddsmithWarning
from oddsmith.estimators.quantile import QuantileRegression
from oddsmith.methods import band, simplex
from oddsmith.methods.base import Names
from oddsmith.methods.quantile import QuantileFit, fit_quantile
from oddsmith.workflow import codec


def fit(x, y, weight=NO_FLOATS, offset=NO_FLOATS, **options):
    names = Names([f"x{j}" for j in range(x.shape[1])])
    with threads.threads():
        return fit_quantile(Rows(x, y, weight, offset), names, **options)


def least_loss(x, y, quantile, weight=1.0, intercept=True):
    """By HiGHS, from the dual programme, which has one equation for each column."""
    z = np.column_stack([np.full(len(y), float(intercept)), x])
    bounds = np.outer(weight * np.ones(len(y)), [quantile - 1, quantile])
    result = optimize.linprog(-y, A_eq=z.T, b_eq=np.zeros(z.shape[1]), bounds=bounds)
    assert result.success
    return -result.fun


def loss_of(model, x, y, weight=1.0):
    residual = y - model.predict(x)
    return np.sum(weight * residual * (model.quantile - (residual < 0)))


def table(kind, rows, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(rows, 4)), rng.normal(size=rows)
    a, b = rng.integers(3, size=(2, rows))
    dummies = np.column_stack([a == 1, a == 2, b == 1, b == 2]).astype(float)
    rare = x.copy()
    rare[:, :2] = 0
    rare[3, 0] = rare[-4:, 1] = 1
    y = x.sum(axis=1) + noise
    return {
        "plain": (x, y),
        "sorted": (x[y.argsort()], np.sort(y)),
        "uneven": (x, y + noise * np.exp(x[:, 0])),
        "heavy tails": (rng.standard_t(2, (rows, 4)), rng.standard_cauchy(rows)),
        "binary": (x, (noise > 0.3).astype(float)),
        "mostly zero": (x, np.maximum(y - 1, 0)),
        "categories": (dummies, a + noise * 10.0**b),
        "counts": (dummies, rng.poisson(1.7 + a + b).astype(float)),
        "rare levels": (rare, y),
    }[kind]


KINDS = [
    "plain",
    "sorted",
    "uneven",
    "heavy tails",
    "binary",
    "mostly zero",
    "categories",
    "counts",
    "rare levels",
]


def assert_same(one, other):
    """Equal but for rounding, which the inverse of a basis can magnify."""
    for part in "estimate", "std_error":
        np.testing.assert_allclose(
            getattr(one.linear, part), getattr(other.linear, part), 1e-9, 1e-11
        )
    assert (one.loss, one.null_loss) == pytest.approx(
        (other.loss, other.null_loss), rel=1e-11
    )
    assert (one.n, one.unique, one.notes) == (other.n, other.unique, other.notes)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.83])
def test_agrees_with_scikit_learn(quantile, intercept):
    x, y = table("uneven", 300)
    weight = np.random.default_rng(1).uniform(0.5, 3, len(y))
    options = {"quantile": quantile, "fit_intercept": intercept}
    ours = QuantileRegression(**options).fit(x, y, weight)
    theirs = QuantileRegressor(alpha=0, **options).fit(x, y, weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, 1e-10)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-10)


def test_agrees_with_statsmodels_on_engel():
    engel = sm.datasets.engel.load_pandas().data
    x, y = engel[["income"]].to_numpy(), engel["foodexp"].to_numpy()
    ours, theirs = fit(x, y), sm.QuantReg(y, sm.add_constant(x)).fit(p_tol=1e-10)
    # statsmodels reweights least squares, and stops short of the corner.
    np.testing.assert_allclose(ours.linear.estimate[0], theirs.params, 1e-6)
    assert ours.pseudo_r2 == pytest.approx(theirs.prsquared, rel=1e-6)
    assert ours.df_residual == theirs.df_resid


@pytest.mark.parametrize("quantile", [0.001, 0.5, 0.9])
@pytest.mark.parametrize("rows", [24, 500, 6000])
@pytest.mark.parametrize("kind", KINDS)
def test_reaches_the_least_loss_at_a_corner(kind, rows, quantile):
    x, y = table(kind, rows)
    model = fit(x, y, quantile=quantile)
    least = pytest.approx(least_loss(x, y, quantile), rel=1e-10, abs=1e-12)
    assert model.loss == least
    assert loss_of(model, x, y) == least
    touched = model.linear.design(x)[np.abs(y - model.predict(x)) < 1e-10]
    assert np.linalg.matrix_rank(touched) == model.linear.kept.sum()


@pytest.mark.parametrize("errors", [4.0, 1.5, 0.05])
@pytest.mark.parametrize("kind", KINDS)
def test_a_band_of_any_width_gives_the_answer_of_all_rows(kind, errors, monkeypatch):
    x, y = table(kind, 12_000)
    monkeypatch.setattr(band, "_ERRORS", errors)
    banded = fit(x, y)
    monkeypatch.setattr(band, "_SMALL", len(y))
    assert_same(banded, fit(x, y))


@pytest.mark.parametrize("kind", ["plain", "sorted", "binary", "rare levels"])
def test_a_large_table_is_solved_on_a_small_part(kind, monkeypatch):
    sizes = []

    def recording(rows, goal):
        sizes.append(len(rows.y))
        return simplex.best_corners(rows, goal)

    monkeypatch.setattr(band, "best_corners", recording)
    fit(*table(kind, 100_000))
    assert 0 < max(sizes) < 20_000


@pytest.mark.parametrize("quantile", [0.5, 0.75, 0.999])
@pytest.mark.parametrize("rows", [16, 200, 4000])
@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_repeated_rows_in_any_order(kind, rows, quantile):
    x, y = table(kind, rows, seed=1)
    rng = np.random.default_rng(2)
    times = rng.integers(1, 4, rows)
    expanded = rng.permutation(np.repeat(np.arange(rows), times))
    assert_same(
        fit(x, y, times.astype(float), quantile=quantile),
        fit(x[expanded], y[expanded], quantile=quantile),
    )


@pytest.mark.parametrize("kind", ["plain", "counts", "rare levels"])
def test_block_size_does_not_matter(kind, monkeypatch):
    x, y = table(kind, 8000)
    whole = fit(x, y)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 200)
    assert_same(whole, fit(x, y))


@pytest.mark.parametrize("rows", [200, 8000])
@pytest.mark.parametrize("kind", ["plain", "categories", "counts"])
def test_timestamps_and_units_do_not_matter(kind, rows):
    x, y = table(kind, rows)
    x, y = np.round(x * 1024), np.round(y * 1024)  # so that shifting is exact
    units, origin = np.array([1, 1e-12, 1e9, 1]), np.array([1.7e12, 0, 0, -3e4])
    plain, moved = fit(x, y), fit(x * units + origin, y + 1e12)
    for part in "estimate", "std_error":
        np.testing.assert_allclose(
            getattr(moved.linear, part)[0, 1:] * units,
            getattr(plain.linear, part)[0, 1:],
            rtol=1e-9,
            atol=1e-9,
        )
    assert moved.loss == pytest.approx(plain.loss, rel=1e-12)


@pytest.mark.parametrize("rows", [200, 8000])
def test_nearly_collinear_columns_are_kept(rows):
    x, y = table("plain", rows)
    x = np.round(x * 1024)
    close = x.copy()
    close[:, 1] = x[:, 0] + x[:, 1] * 2.0**-24  # exact, so the span is the same
    # A condition number of 2²⁴ leaves about eight digits.
    np.testing.assert_allclose(
        fit(close, y).predict(close), fit(x, y).predict(x), atol=1e-7
    )


def test_only_the_side_of_an_outlier_matters():
    x, y = table("plain", 8000)
    model = fit(x, y)
    wild = np.where(y - model.predict(x) > 2, 1e15, y)
    np.testing.assert_allclose(
        fit(x, wild).linear.estimate, model.linear.estimate, 1e-9
    )


def test_an_offset_is_taken_from_the_target():
    x, y = table("plain", 200)
    offset = np.linspace(0, 50, len(y))
    assert_same(fit(x, y, offset=offset), fit(x, y - offset))
    model = QuantileRegression().fit(x, y, offset=offset)
    np.testing.assert_allclose(
        model.predict(x, offset), fit(x, y - offset).predict(x) + offset
    )


def test_aliased_columns_are_named():
    x, y = table("plain", 200)
    wider = np.column_stack([x, x[:, 0] - x[:, 2], np.full(len(y), 7.0)])
    with pytest.warns(OddsmithWarning, match="aliased"):
        model = QuantileRegression().fit(wider, y)
    assert model.notes_ == [
        '"x4" is aliased and has no estimate: it is a combination of "x0" and "x2".',
        '"x5" is aliased and has no estimate: it is constant.',
    ]
    narrow = QuantileRegression().fit(x, y)
    np.testing.assert_allclose(model.coef_, [*narrow.coef_, np.nan, np.nan])
    np.testing.assert_allclose(model.std_error_, [*narrow.std_error_, np.nan, np.nan])


@pytest.mark.parametrize("quantile", [0.25, 0.5])
@pytest.mark.parametrize("rows", [1, 8, 9, 20_000, 20_001])
def test_an_intercept_alone_is_the_lower_quantile(rows, quantile):
    y = np.random.default_rng(rows).normal(size=rows)
    model = fit(np.empty((rows, 0)), y, quantile=quantile)
    lower = np.quantile(y, quantile, method="inverted_cdf")
    assert model.linear.estimate[0, 0] == pytest.approx(lower, abs=1e-14)
    assert model.loss == pytest.approx(model.null_loss)
    assert model.unique == bool(rows * quantile % 1)
    assert model.unique != any("fit exactly as well" in note for note in model.notes)


def test_a_tie_that_leaves_the_mean_fit_alone_is_still_settled():
    # Opposite corners of the square may rise while the other two fall.
    x = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(2, axis=0)
    y = np.array([0.0, 4, 1, 2, 1, 2, 0, 4])
    rng = np.random.default_rng(0)
    first = fit(x, y)
    assert not first.unique
    for order in (rng.permutation(8) for _ in range(20)):
        assert_same(first, fit(x[order], y[order]))


@pytest.mark.parametrize("rows", [30, 8000])
@pytest.mark.parametrize("slopes", [[1, -2, 0, 0.5], [0, 0, 0, 0]])
def test_an_exact_fit_says_so(rows, slopes):
    x = table("plain", rows)[0]
    model = fit(x, 3 + x @ slopes, quantile=0.3)
    np.testing.assert_allclose(model.linear.estimate[0], [3, *slopes], atol=1e-12)
    assert model.notes == (
        "The fit is perfect up to rounding, so its errors and tests mean little.",
    )


def test_doubtful_errors_are_noted():
    assert "rows lie exactly on the fit" in fit(*table("counts", 999)).notes[-1]
    assert "too few for the errors" in fit(*table("plain", 99), quantile=0.99).notes[-1]
    saturated = fit(*table("plain", 5))
    assert "no more rows than coefficients" in saturated.notes[-1]
    assert np.isnan(saturated.linear.std_error).all()


def test_no_columns_at_all():
    y = np.array([-1.0, 2, 4])
    model = fit(np.zeros((3, 1)), y, intercept=False)
    assert model.loss == model.null_loss == 3.5
    assert np.isnan(model.linear.estimate).all()


def test_a_walk_that_stops_short_is_refused(monkeypatch):
    x, y = table("plain", 200)
    monkeypatch.setattr(simplex, "_PIVOTS_PER_COLUMN", 0)
    with pytest.raises(InputError, match="did not converge"):
        fit(x, y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_does_not_rest_on_the_interior_method(kind, monkeypatch):
    x, y = table(kind, 500)
    guided = fit(x, y)
    monkeypatch.setattr(simplex, "approach", lambda *_: (np.full(5, 3.0), 0.0))
    assert_same(guided, fit(x, y))


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_cell_is_named(value, words):
    x, y = table("plain", 50)
    x[17, 2] = value
    with pytest.raises(InputError, match=f'"x2" holds .*{words}.* row index 17'):
        QuantileRegression().fit(x, y)


@pytest.mark.parametrize("quantile", [0, 1, 90, np.nan, "median"])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises(InputError, match="between 0 and 1"):
        QuantileRegression(quantile=quantile).fit(*table("plain", 50))


def test_a_fit_can_be_saved():
    model, arrays = fit(*table("counts", 200)), []
    saved = codec.encode(model, arrays)
    assert_same(model, codec.decode(saved, QuantileFit, arrays.__getitem__))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_passes_check_estimator():
    results = check_estimator(QuantileRegression(), on_fail=None)
    assert len(results) > 40
    assert {
        r["check_name"]: r["exception"] for r in results if r["status"] == "failed"
    } == {}


def covered(model, truth):
    half = stats.t.ppf(0.975, model.df_residual) * model.linear.std_error[0]
    return np.abs(model.linear.estimate[0] - truth) < half


@pytest.mark.parametrize("growth", [0, 2])
@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_intervals_cover(quantile, growth):
    rng, z = np.random.default_rng(0), stats.norm.ppf(quantile)
    hits = []
    for _ in range(300):
        x = rng.uniform(0, 2, (500, 2))
        y = x.sum(axis=1) + (1 + growth * x[:, 0]) * rng.normal(size=500)
        hits.append(covered(fit(x, y, quantile=quantile), [z, 1 + growth * z, 1]))
    # Three standard errors of the 900 intervals, which are not quite independent.
    assert np.mean(hits) == pytest.approx(0.95, abs=0.025)


def test_intervals_cover_at_rare_levels():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(7), [3000, 1, 3, 5, 9, 15, 31])
    x = np.eye(7)[level, 1:]
    hits = [covered(fit(x, rng.normal(size=len(x))), 0)[1:] for _ in range(100)]
    assert np.mean(hits) == pytest.approx(0.95, abs=0.027)  # three standard errors


def test_intervals_cover_in_a_group_with_a_far_wider_spread():
    rng, group = np.random.default_rng(0), np.arange(2000) % 2.0
    hits = [
        covered(fit(group[:, None], rng.normal(size=2000) * 100**group), 0)[1]
        for _ in range(250)
    ]
    assert np.mean(hits) == pytest.approx(0.95, abs=0.042)  # three standard errors
