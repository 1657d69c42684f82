"""Losses, priors, thresholds and metrics."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from statsmodels.api import GLM, add_constant, families
from statsmodels.stats.proportion import proportion_confint

import oddsmith as od
from oddsmith.decisions.labels import places_among
from oddsmith.tables.reading import read

FORMULA = "default ~ balance + student"
REFERRAL = {
    "No": {"No": 0, "Yes": 1, "refer": 0.2},
    "Yes": {"No": 4, "Yes": 0, "refer": 0.2},
}


@pytest.fixture(scope="module")
def default():
    frame = read("example:default", [], everything=True).frame
    return frame.cast({"balance": pl.Float64, "income": pl.Float64}).to_pandas()


@pytest.mark.parametrize(
    ("loss", "threshold", "counts"),
    [
        (None, 0.5, [[9644, 23], [252, 81]]),
        ({"Yes": 4}, 0.2, [[9432, 235], [138, 195]]),
    ],
)
def test_the_textbooks_confusion_matrices(default, loss, threshold, counts):
    model = od.fit(FORMULA, default, "lda", loss=loss)
    assert model.threshold == threshold
    assert (
        od.confusion(default.default, model.predict(default).decision).matrix.tolist()
        == counts
    )
    assert model.evaluate(default).confusion.matrix.tolist() == counts


def test_a_referral_takes_the_doubtful_rows(default):
    model = od.fit(FORMULA, default, loss=REFERRAL)
    found = model.predict(default)
    assert (
        found.decision.tolist()
        == pd.cut(
            found.p_Yes, [0, 0.05, 0.8, 1], labels=["No", "refer", "Yes"]
        ).tolist()
    )
    assert '"No" up to 0.05, "refer" up to 0.8' in str(model)
    assert (
        model.evaluate(default)["sensitivity"]
        == (found.decision[default.default == "Yes"] == "Yes").mean()
    )


def test_costs_by_row_and_gains(default):
    loss = {
        "No": {"lend": "-0.1 * balance", "decline": 0},
        "Yes": {"lend": "0.6 * balance + 50", "decline": 0},
    }
    model = od.fit("default ~ student + balance", default, loss=loss)
    found = model.predict(default)
    lending = (
        found.p_Yes * (0.6 * default.balance + 50) - found.p_No * 0.1 * default.balance
    )
    np.testing.assert_allclose(found.expected_loss, np.minimum(lending, 0), atol=1e-10)
    paid = np.where(
        default.default == "Yes", 0.6 * default.balance + 50, -0.1 * default.balance
    )
    assert model.evaluate(default)["loss"] == pytest.approx(
        (paid * (lending < 0)).mean()
    )
    assert "decide lend" in str(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": {"Yess": 4}}, 'names "Yess".*Did you mean "Yes"'),
        ({"loss": {"Yes": {"No": 4}}}, 'true class "No"'),
        ({"loss": [[0, 1], [4, 0]]}, "by name"),
        ({"loss": "absolute"}, "holds classes"),
        ({"prior": {"Maybe": 0.1}}, 'names "Maybe"'),
        ({"prior": {"Yes": 0.5, "No": 0.6}}, "add up to 1.1"),
        ({"prior": {"Yes": 3}}, "such as 0.03 for 3%"),
        ({"threshold": 0.2, "sensitivity": 0.9}, "only one of"),
        ({"threshold": 20}, "between 0 and 1"),
    ],
)
def test_a_bad_loss_or_prior_is_refused_by_name(default, options, message):
    with pytest.raises(od.InputError, match=message):
        od.fit(FORMULA, default, **options)


@pytest.mark.parametrize(
    "method",
    ["logistic", "lda", "qda", "naive-bayes", "knn", LogisticRegression()],
    ids=str,
)
def test_a_prior_undoes_case_control_sampling(default, method):
    sample = default.groupby("default").sample(333, random_state=0)
    naive, corrected = (
        od.fit(
            FORMULA,
            sample,
            method,
            prior=prior,
            **({"k": 25} if method == "knn" else {}),
        )
        for prior in (None, {"Yes": 0.0333})
    )
    p = naive.predict(default).p_Yes
    np.testing.assert_allclose(
        corrected.predict(default).p_Yes,
        p * 0.0333 / (p * 0.0333 + (1 - p) * 0.9667),
        atol=1e-12,
    )
    assert (
        corrected.evaluate(default)["loss"] < 0.0333 < naive.evaluate(default)["loss"]
    )


def test_a_prior_weights_every_metric_as_repeating_the_rows_would(default):
    sample = default.groupby("default").sample(300, random_state=0)
    model = od.fit(FORMULA, sample, prior={"Yes": 0.1}, loss={"Yes": 4})
    population = sample.loc[
        sample.index.repeat(np.where(sample.default == "Yes", 1, 9))
    ]
    truth, found = population.default == "Yes", model.predict(population)
    called, evaluation = found.decision == "Yes", model.evaluate(sample)
    expected = {
        "loss": (4 * (truth & ~called) + (~truth & called)).mean(),
        "accuracy": metrics.accuracy_score(truth, called),
        "precision": metrics.precision_score(truth, called),
        "recall": metrics.recall_score(truth, called),
        "auc": metrics.roc_auc_score(truth, found.p_Yes),
        "average_precision": metrics.average_precision_score(truth, found.p_Yes),
        "log_loss": metrics.log_loss(truth, found.p_Yes),
        "brier": metrics.brier_score_loss(truth, found.p_Yes),
        "calibration_slope": 1,
        "calibration_intercept": 0,
    }
    assert {name: evaluation[name] for name in expected} == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("rate", ["sensitivity", "specificity"])
def test_a_required_rate_is_just_reached(default, rate):
    model = od.fit(FORMULA, default, **{rate: 0.9})
    assert 0.9 <= model.evaluate(default)[rate] < 0.9 + 1 / 333
    assert f"{rate} of 90.0%" in " ".join(str(model).split())


def test_calibration_and_thresholds_agree_with_direct_computation(default):
    model = od.fit(FORMULA, default, "qda", loss={"Yes": 4})
    evaluation, p, truth = (
        model.evaluate(default),
        model.predict(default).p_Yes,
        default.default == "Yes",
    )
    slope = GLM(truth, add_constant(np.log(p / (1 - p))), families.Binomial()).fit(
        tol=1e-12
    )
    np.testing.assert_allclose(
        evaluation.metrics["calibration_slope"],
        [slope.params.iloc[1], *slope.conf_int().iloc[1]],
        rtol=1e-6,
    )
    curve = evaluation.calibration()
    assert (curve.rows @ curve.observed, curve.rows @ curve.predicted) == pytest.approx(
        (333, p.sum())
    )
    for row in evaluation.thresholds()[::1500].itertuples():
        assert row.loss == pytest.approx(
            (4 * (truth & (p <= row.threshold)) + (~truth & (p > row.threshold))).mean()
        )


def test_many_classes_and_numbers_agree_with_scikit_learn():
    frame = (
        read("example:carseats", [], everything=True)
        .frame.to_pandas()
        .astype({"Sales": float, "Price": float})
    )
    model = od.fit("ShelveLoc ~ Sales + Price", frame)
    found, evaluation = model.predict(frame), model.evaluate(frame)
    np.testing.assert_allclose(
        evaluation.by_class().auc,
        metrics.roc_auc_score(
            frame.ShelveLoc, found.iloc[:, :3], multi_class="ovr", average=None
        ),
    )
    np.testing.assert_allclose(
        evaluation.by_class().precision,
        metrics.precision_score(frame.ShelveLoc, found.decision, average=None),
    )
    model = od.fit("Sales ~ Price", frame[:200])
    pair, evaluation = (
        (frame.Sales, model.predict(frame).prediction),
        model.evaluate(frame),
    )
    expected = [
        metrics.root_mean_squared_error(*pair),
        metrics.mean_absolute_error(*pair),
        metrics.r2_score(*pair),
    ]
    assert [evaluation[name] for name in ("rmse", "mae", "r2")] == pytest.approx(
        expected
    )


def test_what_is_undefined_is_reported_so(default):
    evaluation = od.fit(FORMULA, default).evaluate(default[:20])
    assert np.isnan(
        [evaluation[name] for name in ("sensitivity", "precision", "auc")]
    ).all()
    assert "undefined" in str(evaluation)
    assert evaluation.to_dict()["auc"] is None


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.5, 1e9], ["no", "sí"]])
@pytest.mark.parametrize(
    "wrap", [np.array, list, pd.Series, pl.Series], ids=lambda f: f.__module__
)
def test_confusion_takes_any_labels_in_any_container(labels, wrap):
    truth, decision = (
        wrap([labels[i] for i in codes])
        for codes in ([1] * 7 + [0] * 13, [1] * 4 + [0] * 14 + [1] * 2)
    )
    found = od.confusion(truth, decision)
    assert (found.matrix.tolist(), found.positive) == ([[11, 2], [3, 4]], labels[1])
    assert (found.type_i_error, found.power, found.npv) == (2 / 13, 4 / 7, 11 / 14)
    assert found.estimates()["precision"][1:] == pytest.approx(
        proportion_confint(4, 6, method="wilson")
    )
    assert od.confusion(truth, decision, positive=labels[0]).sensitivity == 11 / 13


@pytest.mark.parametrize("rows", [300, 300_000])
@pytest.mark.parametrize("decimals", [0, 9])
def test_roc_weights_are_repeated_rows_and_ties_count_half(rows, decimals):
    rng = np.random.default_rng(0)
    truth, weight = rng.random(rows) < 0.2, rng.integers(3, size=rows)
    score = (rng.normal(size=rows) + truth).round(decimals)
    found, repeated = (
        od.roc(truth, score, weights=weight),
        od.roc(truth.repeat(weight), score.repeat(weight)),
    )
    assert repeated.auc == pytest.approx(
        metrics.roc_auc_score(truth, score, sample_weight=weight), rel=1e-12
    )
    assert (found.auc, found.variance) == pytest.approx(
        (repeated.auc, repeated.variance), rel=1e-10
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: od.confusion(["No", "Yes"], [0, 1]), "name none of the true classes"),
        (lambda: od.confusion(["No", None], ["No", "No"]), "missing"),
        (lambda: od.confusion([0, 1], [0]), "truth has 2 and the decision has 1"),
        (
            lambda: od.confusion(pd.Series([0, 1]), pd.Series([0, 1])[::-1]),
            "different orders",
        ),
        (lambda: od.roc([1, 1], [0.2, 0.3]), "only one class"),
        (lambda: od.roc([0, 1], [0.2, np.nan]), "row index 1"),
        (lambda: od.roc([0, 1, 2], [1, 2, 3]), "Name the positive"),
        (lambda: od.roc([0, 1], np.eye(2)), "one column"),
    ],
)
def test_metrics_refuse_what_they_cannot_match(call, message):
    with pytest.raises(od.InputError, match=message):
        call()


def test_the_wrapper_decides_as_fit_does(default):
    x, options = (
        default[["balance", "income"]],
        {"loss": REFERRAL, "prior": {"Yes": 0.1}},
    )
    wrapped = od.BayesDecision(od.QDA(), **options).fit(x, default.default)
    model = od.fit("default ~ balance + income", default, "qda", **options)
    assert wrapped.predict(x).tolist() == model.predict(default).decision.tolist()
    assert wrapped.score(x, default.default) == pytest.approx(
        -model.evaluate(default)["loss"]
    )
    search = GridSearchCV(
        od.BayesDecision(od.KNNClassifier(), loss={"Yes": 4}),
        {"estimator__n_neighbors": [1, 51]},
    )
    assert search.fit(x[["balance"]], default.default).best_params_ == {
        "estimator__n_neighbors": 51
    }


def test_the_wrapper_keeps_the_contract_and_refuses_false_probabilities():
    assert check_estimator(od.BayesDecision(LogisticRegression()))
    for inner, message in (
        (LinearSVC(), "no probabilities"),
        (LogisticRegression(class_weight="balanced"), "twice"),
    ):
        with pytest.raises(od.InputError, match=message):
            od.BayesDecision(inner, prior={1: 0.1}).fit([[0], [1]], [0, 1])


def test_a_decision_that_no_row_truly_has_is_wrong_unless_it_is_an_action():
    truth, decision = [0, 0, 1, 1], [0, 2, 1, 2]
    assert (
        od.confusion(truth, decision).matrix.tolist()
        == metrics.confusion_matrix(truth, decision).tolist()
    )
    assert od.confusion(truth, decision).error_rate == 0.5
    referred = od.confusion(truth, decision, actions=[2])
    assert (referred.error_rate, referred.sensitivity) == (0, 0.5)


def test_a_prior_may_be_a_series_and_needs_test_rows_of_every_class(default):
    model = od.fit(FORMULA, default, prior=default.default.value_counts(normalize=True))
    with pytest.raises(od.InputError, match='no row of class "Yes"'):
        model.evaluate(default[:20])


def test_a_missing_label_among_words_is_no_class():
    with pytest.raises(od.InputError, match=r"missing .* row index 3"):
        od.Logistic().fit(np.eye(4), ["a", "b", "a", np.nan])


@pytest.mark.parametrize("levels", [[], [0, 1], [-2.5, 0.0, 3.0, np.inf], range(20)])
def test_places_among_few_levels_are_those_of_a_binary_search(levels):
    values = np.random.default_rng(0).choice([*levels, 0.5, -np.inf, np.nan], 5000)
    found = places_among(levels, values)
    np.testing.assert_array_equal(found, np.searchsorted(levels, values))
