"""Inference beyond R's stored answers: against statsmodels, refits and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import oddsmith as od


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    rows = 400
    found = pd.DataFrame(
        {
            "u": rng.normal(size=rows),
            "v": rng.gamma(3, size=rows),
            "g": rng.choice(list("abc"), rows),
        }
    )
    scores = np.c_[np.zeros(rows), found.u + (found.g == "b"), np.log(found.v) - 1]
    three = (scores + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    number = scores.sum(axis=1) + rng.normal(size=rows) * found.v
    return found.assign(
        three=three, two=(three == 1) * 1, number=number, count=rng.integers(1, 4, rows)
    )


def close(found, expected, rtol=1e-7):
    np.testing.assert_allclose(
        np.ravel(found), np.ravel(expected), rtol=rtol, atol=1e-10
    )


def test_marginal_effects_agree_with_statsmodels(frame):
    found = od.fit("two ~ u + v + I(g == 'b')", frame).marginal_effects()
    fit = smf.logit("two ~ u + v + b", frame.assign(b=(frame.g == "b") * 1)).fit(
        disp=False
    )
    expected = fit.get_margeff(dummy=True)
    close(found.estimate, expected.margeff)
    close(found.std_error, expected.margeff_se, rtol=1e-6)


def test_many_classes_agree_with_statsmodels(frame):
    model, fit = (
        od.fit("C(three) ~ u + v", frame),
        smf.mnlogit("three ~ u + v", frame).fit(disp=False, tol=1e-12),
    )
    found, expected = model.marginal_effects(), fit.get_margeff()
    close(found.estimate, expected.margeff.T)
    close(found.std_error, expected.margeff_se.T, rtol=1e-6)
    scores, bread = (
        fit.model.score_obs(np.ravel(fit.params, "F")),
        np.linalg.inv(fit.model.hessian(np.ravel(fit.params, "F"))),
    )
    close(model.covariance(errors="HC0"), bread @ scores.T @ scores @ bread, rtol=1e-6)
    smaller = smf.mnlogit("three ~ u", frame).fit(disp=False)
    close(
        model.term_tests().iloc[1][["df", "statistic"]].astype(float),
        [2, 2 * (fit.llf - smaller.llf)],
    )


def test_a_marginal_effect_goes_through_every_term(frame):
    model = od.fit("two ~ u * g + log(v) + I(u^2)", frame)
    found = model.marginal_effects().set_index("term").estimate

    def mean(**changed):
        return model.predict(frame.assign(**changed)).p_1.mean()

    close(
        found["u"], (mean(u=frame.u + 1e-4) - mean(u=frame.u - 1e-4)) / 2e-4, rtol=1e-6
    )
    close(
        found["v"], (mean(v=frame.v + 1e-4) - mean(v=frame.v - 1e-4)) / 2e-4, rtol=1e-6
    )
    close(found["g[c]"], mean(g="c") - mean(g="a"))


def test_probability_intervals_for_many_classes_follow_the_delta_method(frame):
    model = od.fit("C(three) ~ u + v", frame)
    beta, z = model.coefficients().estimate.to_numpy(), np.r_[1, frame.u[0], frame.v[0]]

    def log_odds(theta):
        return special.logit(special.softmax(np.r_[0, theta.reshape(2, 3) @ z]))

    slopes = np.array(
        [(log_odds(beta + h) - log_odds(beta - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
    )
    error = np.sqrt((slopes.T @ model.covariance() @ slopes).diagonal())
    found = model.predict(frame[:1], interval="confidence", level=0.9)
    close(
        found.filter(like="high_"),
        special.expit(log_odds(beta) + stats.norm.ppf(0.95) * error),
    )


def test_odds_ratios_per_unit(frame):
    model = od.fit("two ~ u + v", frame)
    found, expected = model.odds_ratios({"v": 10}), model.coefficients()[1:]
    assert found.term.tolist() == ["u", "v"]
    close(
        found[["odds_ratio", "conf_high"]],
        np.exp(expected[["estimate", "conf_high"]] * np.array([[1], [10]])),
    )
    with pytest.raises(od.InputError, match='no coefficient "w"'):
        model.odds_ratios({"w": 10})


def test_naming_the_first_class_positive_is_the_same_as_recoding(frame):
    named = od.fit("two ~ u + g", frame, positive=0, offset="v / 9")
    recoded = od.fit("two ~ u + g", frame.assign(two=1 - frame.two), offset="v / 9")
    for table in (
        lambda m: m.coefficients(interval="profile"),
        lambda m: m.coefficients(errors="HC3"),
        lambda m: m.marginal_effects(),
        lambda m: m.diagnostics(),
        lambda m: m.term_tests(),
    ):
        pd.testing.assert_frame_equal(table(named), table(recoded), rtol=1e-6)
    close(
        named.predict(frame, interval="confidence")[["p_0", "low_0"]],
        recoded.predict(frame, interval="confidence")[["p_1", "low_1"]],
    )


@pytest.mark.parametrize("target", ["number", "two"])
def test_inference_with_frequencies_is_that_of_the_repeated_rows(frame, target):
    weighted = od.fit(f"{target} ~ u + g", frame, weights="count", frequency=True)
    repeated = od.fit(
        f"{target} ~ u + g", frame.loc[frame.index.repeat(frame["count"])]
    )
    assert weighted.statistics() == pytest.approx(
        repeated.statistics()
        | {k: v for k, v in weighted.statistics().items() if k == "iterations"}
    )
    for errors in ("HC1", "HC3"):
        close(weighted.covariance(errors=errors), repeated.covariance(errors=errors))
    pd.testing.assert_frame_equal(
        weighted.diagnostics(),
        repeated.diagnostics().groupby(level=0).first(),
        check_index_type=False,
    )


def test_an_offset_is_taken_from_the_target_and_added_to_predictions(frame):
    found, expected = (
        od.fit("number ~ u + offset(v)", frame),
        od.fit("I(number - v) ~ u", frame),
    )
    pd.testing.assert_frame_equal(found.coefficients(), expected.coefficients())
    close(found.predict(frame).prediction, expected.predict(frame).prediction + frame.v)


def test_firths_profile_interval_and_test_agree(frame):
    """The interval just reaches zero at the level that is one less the test's p."""
    rows = frame[(frame.g != "c") | (frame.two == 0)][:60]
    with pytest.warns(od.OddsmithWarning):
        model = od.fit("two ~ u + I(g == 'c')", rows)
    p = model.term_tests().p_value[1]
    assert model.coefficients(interval="profile", level=1 - p).conf_high[
        2
    ] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("method", "target"),
    [
        ("least-squares", "number"),
        ("lda", "C(three)"),
        ("qda", "C(three)"),
        ("logistic", "two"),
    ],
)
def test_leave_one_out_with_weights_equals_refitting(frame, method, target):
    rows, formula = frame[:90], f"{target} ~ u + v"
    prior = {"prior": {0: 0.2, 1: 0.5}} if "da" in method else {}
    found = od.fit(formula, rows, method, weights="count", **prior).leave_one_out()
    for row in range(5):
        expected = od.fit(
            formula, rows.drop(row), method, weights="count", **prior
        ).predict(rows[row : row + 1])
        close(found.iloc[row], expected.iloc[0, :-1].astype(float))


@pytest.mark.parametrize("target", ["number", "two"])
def test_ridge_withholds_what_no_longer_holds(frame, target):
    model = od.fit(f"{target} ~ u + v", frame, ridge=5)
    assert model.coefficients().drop(columns=["term", "estimate"]).isna().all(axis=None)
    assert "withheld" in str(model)
    assert "aic" not in model.statistics()
    with pytest.raises(od.InputError, match="ridge"):
        model.term_tests()


def test_on_default_student_changes_sign_because_of_balance(tmp_path):
    model = od.fit("default ~ balance + income + student", "example:default")
    model.save(tmp_path / "m.oddsmith")
    for found in (
        model.explain("student"),
        od.load(tmp_path / "m.oddsmith").explain("student[Yes]"),
    ):
        assert (round(found.crude, 3), round(found.adjusted, 3), found.moved_by) == (
            0.405,
            -0.647,
            "balance",
        )
        assert "changes sign" in found.sentence
        assert 'The main reason is "balance"' in found.sentence
    with pytest.raises(od.InputError, match='Did you mean "student"'):
        model.explain("studnet")


def test_log_odds_that_grow_without_confounding_blame_no_term():
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 20_000))
    found = od.fit(
        "y ~ u + v", {"u": u, "v": v, "y": u + 4 * v + rng.logistic(size=20_000) > 0}
    ).explain("u")
    assert found.adjusted > 1.5 * found.crude
    assert found.moved_by is None


@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", [od.LeastSquares, od.Logistic, od.LDA, od.QDA])
def test_a_sum_of_decimals_is_aliased_in_any_precision(kind, dtype, rows):
    rng = np.random.default_rng(rows)
    net, tax = rng.uniform(900, 1000, rows).round(2), rng.uniform(0, 9, rows).round(2)
    x, y = (
        pd.DataFrame(
            {"net": net, "gross": (net + tax).round(2), "tax": tax}, dtype=dtype
        ),
        rng.integers(2, size=rows),
    )
    with pytest.warns(od.OddsmithWarning, match='"tax" is aliased.* "net" and "gross"'):
        model = kind().fit(x, y)
    method = getattr(kind, "predict_proba", kind.predict)
    close(method(model, x), method(kind().fit(x.iloc[:, :2], y), x.iloc[:, :2]))


def test_discriminants_name_what_they_cannot_fit(frame):
    few = frame.drop(frame.index[frame.three == 2][2:])
    with pytest.raises(od.InputError, match=r'class "2" has 2 rows.* at least 3'):
        od.fit("three ~ u + v", few, "qda")
    with pytest.raises(od.InputError, match='"w" is constant within the classes'):
        od.fit("three ~ u + w", frame.assign(w=frame.three * 0.1), "lda")
    with pytest.raises(od.InputError, match='"w" is constant within class "1"'):
        od.fit(
            "three ~ u + w", frame.assign(w=np.where(frame.two, 0.3, frame.v)), "qda"
        )


@pytest.mark.parametrize("kind", [od.LDA, od.QDA])
def test_shrinkage_fits_more_columns_than_rows(kind):
    rng = np.random.default_rng(0)
    y = np.arange(1040) % 2
    x = (rng.normal(size=(1040, 100)) + 0.6 * y[:, None]) * np.geomspace(1e-5, 1e5, 100)
    with pytest.raises(od.InputError, match="needs at least"):
        kind().fit(x[:40], y[:40])
    assert kind(shrinkage="auto").fit(x[:40], y[:40]).score(x[40:], y[40:]) > 0.9


def test_a_tight_class_far_from_the_rest_keeps_its_covariance():
    rng = np.random.default_rng(0)
    y = np.arange(900) % 3
    x = (
        rng.normal(size=(900, 2)) * np.where(y == 2, 1e-3, 1)[:, None]
        + 1e6 * (y == 2)[:, None]
    )
    np.testing.assert_allclose(
        od.QDA().fit(x, y).covariance_[2], np.cov(x[y == 2].T), rtol=1e-9
    )


def test_a_target_that_looks_like_codes_gets_a_note(frame):
    assert "C(three)" in od.fit("three ~ u", frame).notes[0]


def test_changing_the_table_afterwards_changes_no_inference(frame):
    own = frame.copy()
    model = od.fit("two ~ u + log(v)", own)
    expected = model.marginal_effects()
    own.loc[:, ["u", "v"]] = own[["u", "v"]] * 100
    pd.testing.assert_frame_equal(model.marginal_effects(), expected)


def test_a_combination_of_levels_that_training_lacked_is_not_scored(frame):
    model = od.fit("number ~ g * C(two)", frame[(frame.g != "a") | (frame.two == 0)])
    with pytest.warns(od.OddsmithWarning, match='combination of "g:C'):
        found = model.predict(frame)
    assert found.prediction.isna().equals((frame.g == "a") & (frame.two == 1))


def test_the_scale_of_sampling_weights_does_not_move_firths_estimate(frame):
    found = [
        od.fit(
            "two ~ u",
            frame.assign(w=frame.v * w),
            weights="w",
            frequency=False,
            firth=True,
        )
        for w in (1e-3, 1e3)
    ]
    close(*(model.coefficients().estimate for model in found), rtol=1e-6)
    with pytest.raises(od.InputError, match="add up to only 1"):
        od.fit("two ~ u", frame.assign(w=1 / len(frame)), "lda", weights="w")


def test_a_large_offset_only_moves_the_intercept(frame):
    moved, plain = (
        od.fit("two ~ u", frame, offset="100 + 0 * u"),
        od.fit("two ~ u", frame),
    )
    close(moved.coefficients().estimate, plain.coefficients().estimate - [100, 0])
    assert moved.statistics()["null_deviance"] == pytest.approx(
        plain.statistics()["null_deviance"]
    )


def test_a_column_that_varies_only_by_rounding_is_constant(frame):
    noisy = frame.assign(w=np.where(frame.index % 2, 0.3, 0.1 + 0.2))
    assert od.fit("two ~ u + w", noisy).notes[0].endswith("it is constant.")
    with_it, without = (
        od.fit(f, noisy, "knn", k=5).predict(noisy) for f in ("two ~ u + w", "two ~ u")
    )
    pd.testing.assert_frame_equal(with_it, without)


def test_an_infinite_slope_is_explained():
    rng = np.random.default_rng(0)
    data = {"x": np.arange(60.0), "z": rng.random(60), "y": rng.random(60) > 0.5}
    model = od.fit("y ~ sqrt(x) + z", data)
    with pytest.warns(od.OddsmithWarning, match='"x" has no marginal effect'):
        effects = model.marginal_effects()
    assert np.isnan(effects["estimate"].to_numpy()).tolist() == [True, False]
