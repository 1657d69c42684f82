"""Every value that R gives in ../shared/reference, at the tolerance stated there."""

import numpy as np
import pandas as pd
import pytest
import reference
from reference import Case, our_spelling

import oddsmith as od

pytestmark = pytest.mark.usefixtures("shared")


class Values(dict):
    """Each value is taken once, so that a value which nothing checks is noticed."""

    def __getitem__(self, name):
        return self.pop(name)


def check_coefficients(case, model, v):
    table = model.coefficients()
    terms = [our_spelling(term) for term in v["terms"]]
    assert table.term.tolist()[: len(terms)] == terms
    case.close(table.estimate, v["coef"])
    case.close(table.std_error, v["se"])
    case.close(table.statistic, v["t" if "t" in v else "z"])
    case.close_in_logs(table.p_value, v["p"])
    statistics = model.statistics()
    renamed = {
        "loglik": "log_likelihood",
        "adj_r2": "adjusted_r2",
        "n_parameters": "parameters",
    }
    renamed["penalized_loglik"] = "penalized_log_likelihood"
    for name in list(v):
        if name != "separation" and renamed.get(name, name) in statistics:
            case.close(statistics[renamed.get(name, name)], v[name], name)
    return table


def check_linear_inference(case, model, v):
    table = check_coefficients(case, model, v)
    case.close(
        table[["conf_low", "conf_high"]], v["confint" if "confint" in v else "wald_ci"]
    )
    case.close(model.covariance(), v["vcov"])
    for kind, expected in v["robust_se"].items():
        case.close(model.coefficients(errors=kind).std_error, expected, kind)
    rows = model.diagnostics().head(20)
    renamed = {
        "cooks": "cooks_distance",
        "rstandard": "standardized_residual",
        "rstudent": "studentized_residual",
    }
    for name in [name for name in v if name.endswith("_head")]:
        short = name.removesuffix("_head")
        case.close(rows[renamed.get(short, short)], v[name], name)
    return table


def check_lm(case, model, v):
    table, statistics = check_linear_inference(case, model, v), model.statistics()
    assert table.estimate.isna().tolist() == v["aliased"]
    assert [statistics["df_model"], statistics["df_residual"]] == v["f_df"]
    case.close_in_logs(statistics["f_p_value"], v["f_p"])
    anova, expected = model.anova()[:-1], v["anova"]
    assert (anova.term.tolist(), anova.df.tolist()) == (
        expected["terms"],
        expected["df"],
    )
    case.close(
        anova[["sum_of_squares", "statistic"]].T, [expected["ss"], expected["f"]]
    )
    case.close_in_logs(anova.p_value, expected["p"])
    if expected := v.pop("vif", None):
        assert model.vif().term.tolist() == expected["terms"]
        case.close(model.vif()[["vif", "df"]].T, [expected["gvif"], expected["df"]])
    truth = model.diagnostics().eval("fitted + residual")
    errors = (truth - model.leave_one_out().prediction) ** 2
    case.close(np.average(errors, weights=case.train.get("weights")), v["loocv_mse"])
    expected = Values(v["predict"])
    for kind in ("confidence", "prediction"):
        found = model.predict(case.evaluation.head(5), interval=kind)
        case.close(found[["conf_low", "conf_high"]], expected[kind], kind)
    case.close(
        found[["prediction", "std_error"]].T, [expected["fit"], expected["se_fit"]]
    )
    if "test_mse" in v:
        case.close(model.evaluate(case.test)["rmse"] ** 2, v["test_mse"])
    assert not expected


def digits(found, expected):
    expected = np.array(expected, float)
    error = np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -np.log10(max(np.max(error), 1e-15))


def check_nist(case, model, v):
    table, statistics = model.coefficients(), model.statistics()
    assert table.term.tolist() == v["terms"]
    assert statistics["rank"] == len(table) >= v["r_default_rank"]
    found = {"coef": table.estimate, "se": table.std_error, **statistics}
    for name, reached in v["r_digits"].items():
        certified = v[name]
        case.close(found[name], certified, name)
        # A certificate is rounded to 15 digits, so even the exact value can score
        # under R's. One that rounds to the certificate has every digit right.
        rounded = [float(f"{value:.15g}") for value in np.ravel(found[name])]
        all_right = rounded == np.ravel(certified).tolist()
        assert all_right or round(digits(found[name], certified), 1) >= reached, name
    for name in ("rss", "df_residual", "f"):
        if (certified := v[name]) != "Infinity":
            case.close(statistics[name], certified, name)


def check_logistic(case, model, v):
    check_linear_inference(case, model, v)
    profile = model.coefficients(interval="profile")
    case.close(profile[["conf_low", "conf_high"]], v["profile_ci"])
    gap = (
        (profile[["conf_low", "conf_high"]] - np.array(v["profile_ci_mass"]))
        .abs()
        .max(axis=1)
    )
    assert (gap < 4e-4 * profile.std_error).all()  # R's confint interpolates
    tests, expected = model.term_tests(), v["drop1"]
    assert (tests.term.tolist(), tests.df.tolist()) == (
        expected["terms"],
        expected["df"],
    )
    case.close(
        tests[["deviance", "statistic"]].T, [expected["deviance"], expected["lr"]]
    )
    case.close_in_logs(tests.p_value, expected["p"])
    found, expected = (
        model.predict(case.evaluation.head(5), interval="confidence"),
        v["predict"],
    )
    p, low = (found[f"{kind}_{case.classes[1]}"] for kind in ("p", "low"))
    link = np.log(p / (1 - p))
    case.close(link, expected["link"])
    case.close(
        (link - np.log(low / (1 - low))) / 1.959963984540054, expected["se_link"]
    )


def check_firth(case, model, v):
    table = check_coefficients(case, model, v)
    if (separation := v["separation"]) in ("none", None):
        assert case.fit(firth=False).statistics()["separation"] is None
        return
    with pytest.warns(od.OddsmithWarning, match="Separation"):
        unasked = case.fit(firth=False)
    assert unasked.statistics()["separation"].startswith(separation[:5])
    case.close(unasked.coefficients().estimate, table.estimate)


def check_multinomial(case, model, v):
    table = check_coefficients(case, model, v)
    assert table["class"].unique().tolist() == case.classes[1:]
    # nnet alone stops short of the maximum, by a small share of a standard error.
    assert (
        np.abs(table.estimate - np.ravel(v["coef_bfgs"])) < 0.01 * table.std_error
    ).all()


def check_indicator_lm(case, model, v):
    table, terms = model.coefficients(), v["terms"]
    assert table.term.tolist()[: len(terms)] == terms
    case.close(table.estimate, v["coef"][len(case.classes) == 2 :])


def check_discriminant(case, model, v):
    found = model.parameters()
    assert found["columns"] == [our_spelling(term) for term in v["terms"]]
    renamed = {"svd": "singular_values", "log_det": "log_determinants"}
    if "scaling" in v:
        scaling = np.array(v["scaling"])[:, : found["scaling"].shape[1]]
        signs = np.sign((scaling * found["scaling"]).sum(axis=0))
        case.close(found["scaling"] * signs, scaling)
        scores = model.transform(case.evaluation.head(20)).drop(columns="problem")
        case.close(scores * signs, v["scores_head"])
    for name in [name for name in v if renamed.get(name, name) in found]:
        case.close(found[renamed.get(name, name)], v[name], name)


def check_naive_bayes(case, model, v):
    found, categorical = model.parameters(), v.pop("categorical", None) or {}
    assert [name for name in found["columns"] if name not in categorical] == v["terms"]
    for ours, theirs in (("prior", "prior"), ("means", "means"), ("deviations", "sds")):
        case.close(found[ours], v[theirs])
    case.close(
        found["shares"],
        np.hstack([np.empty((len(case.classes), 0)), *categorical.values()]),
    )


def check_neighbours(case, _, v):
    columns, left_out = v["terms"], case.options["leave_one_out"]
    standardize, truth = case.options["standardize"], case.evaluation[case.target]
    estimator = od.KNNRegressor(standardize=standardize).fit(
        case.train[columns], case.train[case.target] == 1
    )
    distances = estimator.kneighbors(None if left_out else case.evaluation[columns])[0]
    case.close(distances[:20], v["distance_head"])
    for expected in map(Values, v["by_k"]):
        k, untied = (
            expected["k"],
            np.delete(np.arange(len(truth)), expected["tied_rows"]),
        )
        model = case.fit(k=k, standardize=standardize)
        found = (
            model.leave_one_out() if left_out else model.predict(case.evaluation)
        ).iloc[untied]
        answers = expected["prediction"]
        if case.classes:
            assert found.decision.tolist() == [answers[i] for i in untied]
            case.close(
                k * found.filter(regex="^p_").max(axis=1),
                np.array(expected["winning_votes"])[untied],
            )
            check_confusion(
                case, od.confusion(truth.iloc[untied], found.decision), expected
            )
        else:
            case.close(found.prediction, np.array(answers)[untied])
            case.close(
                ((found.prediction - truth.iloc[untied]) ** 2).mean(), expected["mse"]
            )
        assert not expected


def check_confusion(case, confusion, expected):
    assert confusion.matrix.tolist() == expected["confusion"]
    for name in [
        n
        for n in expected
        if n in ("error_rate", "sensitivity", "specificity", "precision", "npv")
    ]:
        case.close(getattr(confusion, name), expected[name], name)


def check_scores(case, model, block, expected):
    """R's confusion matrices and areas count each row once, whatever its weight."""
    frame = case.test if block == "test" else case.train

    def score(model):
        return model.leave_one_out() if block == "loo" else model.predict(frame)

    found, truth, count = score(model), frame[case.target], len(case.classes)
    if "fitted_head" in expected:
        assert found.columns[0].startswith("fitted_")
        case.close(found.iloc[:20, :count], expected["fitted_head"])
    else:
        case.close_in_logs(found.iloc[:20, :count], expected["posterior_head"])
    check_confusion(case, od.confusion(truth, found.decision), expected)
    if "auc" in expected:
        case.close(od.roc(truth, found.iloc[:, 1]).auc, expected["auc"])
    for at in map(Values, expected.pop("thresholds", ())):
        check_confusion(
            case,
            od.confusion(truth, score(case.fit(threshold=at["threshold"])).decision),
            at,
        )
        assert not at
    if loss := Values(expected.pop("loss", {})):
        costly = case.fit(loss=case.named_loss())
        found = score(costly)
        case.close(found.expected_loss[:20], np.min(loss["risk_head"], axis=1))
        check_confusion(case, od.confusion(truth, found.decision), loss)
        costs = np.array(case.options["loss"])[
            tuple(
                pd.Index(case.classes).get_indexer(c) for c in (truth, found.decision)
            )
        ]
        case.close(costs.mean(), mean := loss["mean_loss"])
        if "prior" not in case.options:
            case.close(costly.evaluate(frame)["loss"], mean)
        assert not loss
    assert not expected


CHECKS = {
    "lm": check_lm,
    "nist": check_nist,
    "indicator_lm": check_indicator_lm,
    "logistic": check_logistic,
    "firth": check_firth,
    "multinomial": check_multinomial,
    "lda": check_discriminant,
    "qda": check_discriminant,
    "naive_bayes": check_naive_bayes,
    "knn": check_neighbours,
    "knn_regression": check_neighbours,
}


@pytest.mark.parametrize("name", reference.names(*CHECKS))
def test_fit_equals_r(name):
    case = Case(name)
    model, values = case.fit(), Values(case.values)
    assert model.classes == (case.classes or [])
    CHECKS[case.model](case, model, values)
    for block in {"train", "test", "loo"} & set(values):
        check_scores(case, model, block, Values(values[block]))
    assert not values


@pytest.mark.parametrize("name", reference.names("roc"))
def test_roc_equals_r(name):
    case = Case(name)
    truth, scores = case.train[case.target], []
    for expected in map(Values, case.values["scores"]):
        scores.append(case.train[expected["score"]])
        found = od.roc(truth, scores[-1])
        case.close(
            [found.auc, found.variance, *found.interval],
            [expected["auc"], expected["variance"], *expected["ci"]],
        )
        curve = found.curve[::-1]
        assert len(curve) == expected["n_points"]
        if points := expected.pop("curve", None):
            case.close(curve.true_positive_rate, points["sensitivity"])
            case.close(1 - curve.false_positive_rate, points["specificity"])
            # pROC's thresholds lie midway between the scores, and ours on them.
            case.close(
                curve.threshold.rolling(2).mean()[1:-1], points["threshold"][1:-1]
            )
        assert not expected
    found, expected = od.compare_roc(truth, *scores), case.values["paired"]
    case.close(
        [found.difference, found.statistic, *found.interval],
        [expected["difference"], expected["z"], *expected["ci"]],
    )
    case.close_in_logs(found.p_value, expected["p"])
    variances = sum(score["variance"] for score in case.values["scores"])
    case.close((variances - found.std_error**2) / 2, expected["covariance"])
