"""`compare`: the folds, what is learned inside them, and the verdict."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import mean_pinball_loss

import oddsmith as od
from oddsmith.workflow import trial


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 300))
    return pd.DataFrame(
        {
            "u": u,
            "v": v,
            "line": np.where(2 * u + rng.logistic(size=300) > 1, "Yes", "No"),
            "ring": np.where(
                u * u + v * v + rng.normal(size=300) / 3 > 1.4, "out", "in"
            ),
            "number": u + rng.normal(size=300),
            "count": rng.integers(1, 4, 300),
            "patient": rng.integers(40, size=300),
            "day": rng.integers(60, size=300),
        }
    )


@pytest.fixture
def splits(monkeypatch):
    """Records the rows that each fold trained and tested on, by their u."""
    seen, validate = [], trial.validate

    def spy(training, entrants, rounds, known):
        u = training.cases.columns["u"]
        seen.extend(
            (u[s.training_rows(len(u))], u[s.test])
            for splits in rounds
            for s in splits.first()
        )
        return validate(training, entrants, rounds, known=known)

    monkeypatch.setattr(trial, "validate", spy)
    return seen


def rows_of(frame, u):
    return frame.set_index("u", drop=False).loc[u].reset_index(drop=True)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("line ~ u + v", {"loss": {"Yes": 3}}),
        ("line ~ u + v", {"sensitivity": 0.9, "weights": "count"}),
        ("line ~ u + ns(v, 3)", {}),
        ("number ~ u + v - 1", {"weights": "count"}),
        ("number ~ u + v", {"loss": "absolute"}),
    ],
)
def test_each_loss_is_that_of_fitting_afresh_in_each_fold(
    frame, splits, formula, options
):
    table = (
        od.compare(formula, frame, folds=4, **options)
        .table.set_index("method")
        .drop("constant")
    )
    for method in table.index:
        total = weight = 0
        for train, test in (
            tuple(rows_of(frame, u) for u in split) for split in splits
        ):
            size = test["count"].sum() if "weights" in options else len(test)
            total += (
                size * od.fit(formula, train, method, **options).evaluate(test)["loss"]
            )
            weight += size
        assert table.loss[method] == pytest.approx(total / weight, rel=1e-9), method


def test_folds_are_stratified_seeded_and_repeated(frame, splits):
    first = od.compare("line ~ u", frame, "lda", repeats=2, seed=3)
    events = [(rows_of(frame, test).line == "Yes").sum() for _, test in splits]
    assert len(events) == 20
    assert np.ptp(events) <= 1
    assert sorted(np.concatenate([test for _, test in splits[10:]])) == sorted(frame.u)
    assert first.evaluations["lda"].confusion.matrix.sum() == 300
    assert str(first) == str(od.compare("line ~ u", frame, "lda", repeats=2, seed=3))


def test_groups_stay_whole_and_are_no_predictor(frame, splits):
    result = od.compare(
        "line ~ .", frame[["line", "u", "patient"]], ["lda"], group="patient"
    )
    assert result.best.parameters()["columns"] == ["u"]
    for train, test in splits:
        assert not set(rows_of(frame, train).patient) & set(
            rows_of(frame, test).patient
        )


def test_time_folds_train_only_on_the_past(frame, splits):
    od.compare("line ~ u", frame, ["lda"], time="day", folds=5)
    assert len(splits) == 5
    for train, test in splits:
        assert rows_of(frame, train).day.max() < rows_of(frame, test).day.min()


def test_a_test_table_is_scored_by_the_final_model(frame):
    result = od.compare("line ~ u + v", frame[:200], ["qda"], test=frame[200:])
    assert (
        result.table.set_index("method").loss["qda"]
        == result.best.evaluate(frame[200:])["loss"]
    )


def test_leave_one_out_in_closed_form_equals_one_fold_a_row(frame):
    closed, refitted = (
        od.compare("number ~ u + v", frame[:60], folds=f, k=5).table.set_index("method")
        for f in ("loo", 60)
    )
    pd.testing.assert_series_equal(
        closed.loss.drop("constant"), refitted.loss.drop("constant")
    )


def test_the_verdict_in_its_three_forms(frame):
    drawn = od.compare("line ~ u + v", frame)
    assert "no clear winner" in drawn.verdict
    assert drawn.best.method == "logistic"
    assert drawn.table.loss.is_monotonic_increasing
    won = od.compare("ring ~ u + v", frame, ["logistic", "qda"])
    assert won.verdict.startswith('"qda" is the clear winner')
    assert (
        'No method clearly beats always deciding "No"'
        in od.compare("line ~ v", frame).verdict
    )


def test_nothing_beats_the_constant_on_the_stock_market(shared):
    result = od.compare(
        "Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume",
        shared / "reference/data/smarket.csv",
    )
    assert result.verdict.startswith('No method clearly beats always deciding "Up"')


def test_a_method_that_cannot_be_fitted_is_listed_and_the_rest_go_on(frame):
    result = od.compare(
        "line ~ u + w", frame.assign(w=np.where(frame.line == "No", frame.v, 0))
    )
    table = result.table.set_index("method")
    assert '"w" is constant within class "Yes"' in table.problem["qda"]
    assert table.loss.dropna().index.sort_values().tolist() == [
        "constant",
        "knn",
        "lda",
        "logistic",
    ]
    assert "qda was left out" in str(result)


def test_outside_estimators_join_and_can_win(frame, tmp_path):
    forest = RandomForestClassifier(20, random_state=0)
    result = od.compare(
        "ring ~ u + v", frame, {"line": "lda", "forest": forest}, folds=3
    )
    assert result.table.method[0] == "forest"
    assert not hasattr(forest, "classes_")
    assert (
        result.best.predict(frame).decision.tolist()
        == forest.fit(frame[["u", "v"]], frame.ring).predict(frame[["u", "v"]]).tolist()
    )
    assert "RandomForestClassifier" in str(result)
    with pytest.raises(od.InputError, match="holds no code"):
        result.best.save(tmp_path / "m.oddsmith")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": 301}, "300 rows into 301 folds"),
        ({"methods": ["ldaa"]}, 'Did you mean "lda"'),
        ({"methods": ["lda", "lda"]}, "each once"),
        ({"methods": ["lda"], "k": 3}, 'option "k"'),
        ({"methods": ["knn"], "k": 999}, "k is 999"),
        ({"time": "day", "repeats": 2}, "Do not combine"),
        ({"group": "ward"}, 'no column "ward"'),
    ],
)
def test_bad_options_are_refused(frame, options, message):
    with pytest.raises(od.InputError, match=message):
        od.compare("line ~ u", frame, **options)


def test_a_table_of_counts_is_compared_as_its_repeated_rows():
    counts = pd.DataFrame(
        {"x": list("aabbccdd"), "y": ["no", "yes"] * 4, "n": [80, 20, 20, 80] * 2}
    )
    found = od.compare("y ~ x", counts, ["logistic"], weights="n")
    expected = od.compare(
        "y ~ x", counts.loc[counts.index.repeat(counts.n)], ["logistic"]
    )
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert found.best.statistics()["n"] == 400


def test_the_scale_of_persons_weights_changes_no_interval_and_leaks_nothing(frame):
    light, heavy = (
        od.compare(
            "line ~ v", frame.assign(w=w), ["lda", "knn"], weights="w", k=w
        ).table
        for w in (1, 1000)
    )
    pd.testing.assert_frame_equal(light, heavy, rtol=0.05)
    assert heavy.loss.min() > 0.25


@pytest.mark.parametrize("folds", [5, "loo"])
def test_rows_of_a_level_that_their_fold_never_saw_are_left_out(frame, folds):
    rows = frame.assign(
        g=np.where(frame.index == 0, "lone", np.where(frame.v > 0, "m", "n"))
    )
    found, renamed = (
        od.compare("number ~ u + g", f, "least-squares", folds=folds)
        for f in (rows, rows.replace({"lone": "z"}))
    )
    pd.testing.assert_frame_equal(found.table, renamed.table)
    assert 'leave out 1 row with a level of "g"' in found.notes[0]


def test_a_term_that_no_later_row_could_use_is_refused(frame):
    with pytest.raises(
        od.InputError, match=r'level of "C\(day\)" that their training rows lack'
    ):
        od.compare("number ~ u + C(day)", frame, time="day")


def test_with_groups_k_is_chosen_without_a_rows_group_mates():
    rng = np.random.default_rng(0)
    u, v, y = (
        rng.normal(size=(3, 60)).repeat(10, axis=1) + rng.normal(size=(3, 600)) / 100
    )
    result = od.compare(
        "y ~ u + v",
        {"u": u, "v": v, "y": y, "g": np.arange(600) // 10},
        "knn",
        group="g",
        folds=3,
    )
    assert result.best.statistics()["k"] > 40


def test_the_constant_must_reach_a_required_rate_too(frame):
    assert (
        'against always deciding "Yes"'
        in od.compare("line ~ u", frame, "lda", sensitivity=0.95).verdict
    )


def test_another_quantile_is_ranked_by_its_check_loss(frame):
    result = od.compare("number ~ u", frame, ["quantile"], quantile=0.9, test=frame)
    predicted = result.best.predict(frame).prediction
    constant = np.quantile(frame.number, 0.9, method="inverted_cdf")
    expected = [
        mean_pinball_loss(frame.number, p, alpha=0.9)
        for p in (predicted, predicted * 0 + constant)
    ]
    assert result.table.loss.tolist() == pytest.approx(expected)
    assert result.best.evaluate(frame)["loss"] == pytest.approx(expected[0])
    assert "check loss of the 0.9 quantile" in str(result)
    with pytest.raises(od.InputError, match="different quantiles"):
        od.compare("number ~ u", frame, ["quantile", "knn"], quantile=0.9)
