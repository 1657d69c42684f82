"""../shared/hard-cases: inputs on which established libraries go wrong."""

import json

import numpy as np
import pandas as pd
import pytest

import oddsmith as od


@pytest.fixture
def hard(shared):
    folder = shared / "hard-cases"

    def load(name):
        case = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[name]
        case["path"] = folder / case["file"]
        case["frame"] = pd.read_csv(case["path"])
        case["formula"] = f"{case['target']} ~ {' + '.join(case['predictors'])}"
        if "new_file" in case:
            case["new"] = pd.read_csv(folder / case["new_file"])
        return case

    return load


@pytest.mark.parametrize(
    "name",
    [
        "ls_timestamp",
        "ls_units",
        "ls_collinear",
        "logit_timestamp",
        "logit_counts",
        "logit_labels",
        "csv_na_words",
        "formula_unicode",
    ],
)
def test_estimates_and_errors(hard, name):
    case = hard(name)
    expected, method = case["expected"], case["model"].replace("_", "-")
    model = od.fit(
        case["formula"], case["path"], method, weights=case.get("frequency_weights")
    )
    table = {
        row["term"].replace("Intercept", "intercept"): row
        for row in model.coefficients().to_dicts()
    }
    for ours, theirs in (("estimate", "coef"), ("std_error", "se")):
        found = {
            term: row[ours] for term, row in table.items() if row[ours] is not None
        }
        assert found == pytest.approx(expected[theirs], rel=case["rtol"], abs=0)
    names = {
        "n": "n",
        "df_resid": "df_residual",
        "rss": "rss",
        "loglik": "log_likelihood",
        "rank": "rank",
    }
    for theirs in names.keys() & expected.keys():
        assert model.statistics()[names[theirs]] == pytest.approx(
            expected[theirs], rel=case["rtol"]
        )
    for column in expected.get("aliased", ()):
        assert f'"{column}" is aliased' in model.notes[0]
    if positive := case.get("positive", expected.get("positive")):
        assert f'The positive class is "{positive}"' in str(model)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mixed_units_in_an_array(hard, dtype):
    case = hard("ls_units")
    frame = case["frame"].astype(dtype)
    model = od.LeastSquares().fit(frame[case["predictors"]].to_numpy(), frame.cost)
    assert model.coef_[1] == pytest.approx(
        case["expected"]["coef"]["rate"], rel=case["rtol"]
    )


def test_the_positive_class_ignores_row_order_and_type(hard):
    case = hard("logit_labels")
    frame, slope = case["frame"], case["expected"]["coef"]["hours"]
    for other in (frame[::-1], frame.assign(passed=frame.passed == "yes")):
        assert od.fit(case["formula"], other).coefficients().estimate[
            1
        ] == pytest.approx(slope, rel=case["rtol"])


def test_separation_is_named(hard):
    case = hard("logit_separation")
    with pytest.warns(
        od.OddsmithWarning, match=r'"plan\[staff\]" rules out class "1" in 6 rows'
    ):
        model = od.fit(case["formula"], case["path"])
    assert model.statistics()["separation"] == "quasi-complete"
    assert "Firth" in str(model)
    assert "months" not in model.notes[0]


def test_log_probabilities_in_the_tail(hard):
    case = hard("log_tail")
    model = od.Logistic().fit(case["frame"][["hours"]], case["frame"].passed)
    expected = pd.DataFrame(case["expected"]["log_proba"])
    np.testing.assert_allclose(
        model.predict_log_proba(case["new"]), expected, rtol=case["rtol"]
    )


@pytest.mark.parametrize("shift", [0, -1.7e9, 1e12])
def test_neighbours_with_a_timestamp(hard, shift):
    case = hard("knn_offset")
    x, new = (
        f[case["predictors"]].assign(time=f.time + shift)
        for f in (case["frame"], case["new"])
    )
    model = od.KNNClassifier(3).fit(x, case["frame"].state)
    assert model.kneighbors(new)[1].tolist() == case["expected"]["neighbours"]
    assert model.predict(new).tolist() == case["expected"]["predicted"]


@pytest.mark.parametrize("order", [1, -1])
def test_every_tied_neighbour_votes(hard, order):
    case = hard("knn_ties")
    formula = f"outcome ~ {' + '.join(case['predictors'][::order])}"
    found = od.fit(
        formula, case["frame"][::order], "knn", k=3, standardize=False
    ).predict(case["new"])
    votes = pd.DataFrame(case["expected"]["votes_if_all_tied_rows_vote"])
    np.testing.assert_allclose(
        found.p_leave, votes.leave / votes.sum(axis=1), rtol=1e-14
    )
    commoner = case["frame"].outcome.mode()[0]
    assert found.decision[votes.leave == votes.stay].tolist() == [commoner] * 2


@pytest.mark.parametrize("name", ["qda_small_units", "lda_priors"])
@pytest.mark.parametrize("mle", [False, True])
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_discriminants_in_any_unit(hard, name, mle, unit):
    case = hard(name)
    frame, new = (
        f.assign(**{c: f[c] * unit for c in case["predictors"]})
        for f in (case["frame"], case["new"])
    )
    model = od.fit(
        case["formula"], frame, case["model"], prior=case.get("priors"), mle=mle
    )
    expected = pd.DataFrame(case["expected"]["proba_if_divisor_n" if mle else "proba"])
    np.testing.assert_allclose(
        model.predict(new).iloc[:, :2], expected, rtol=case["rtol"]
    )


def test_a_roc_curve_is_never_flipped(hard):
    case = hard("roc_ties")
    found = od.roc(case["frame"].event, case["frame"].score)
    assert found.auc == 21 / 64
    np.testing.assert_allclose(
        found.curve.iloc[:, 1:], case["expected"]["fpr_tpr"], rtol=case["rtol"]
    )
