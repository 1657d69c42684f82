"""The lab's questions, asked of a table: bootstrap, dimension, learning curves."""

import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from typer.testing import CliRunner

import oddsmith as od
from oddsmith import lab
from oddsmith.cli.commands import app
from oddsmith.workflow.dimension import remarks
from oddsmith.workflow.training import Request, prepare

Z = 4  # standard errors


def terms(result):
    return [result.bias_and_noise, result.variance, result.error]


def test_the_bootstrap_owns_up_to_the_noise():
    result = lab.bootstrap("y ~ .", lab.linear(9, noise=2).table(4000))
    assert (result.rows, result.test_rows) == (3000, 1000)
    assert result.bias_and_noise == pytest.approx(4, abs=Z * result.bias_and_noise_se)
    # It estimates σ²(p + 1)/N through this one sample, whose σ² is itself 3% unsure.
    assert result.variance == pytest.approx(
        4 * 10 / 3000, abs=Z * np.hypot(result.variance_se, 0.03 * result.variance)
    )
    assert "bias cannot be told from noise" in str(result)
    assert "bias cannot be told from noise" in result.to_dict()["notes"][0]


@pytest.mark.parametrize(
    ("formula", "name", "options", "rival"),
    [
        ("y ~ .", "least-squares", {}, LinearRegression()),
        ("y ~ . + 0", "least-squares", {}, LinearRegression(fit_intercept=False)),
        ("y ~ . + I(2 * x1)", "least-squares", {}, LinearRegression()),
        ("y ~ .", "knn", {"k": 1, "standardize": False}, KNeighborsRegressor(1)),
        ("y ~ .", "knn", {"k": 6, "standardize": False}, od.KNNRegressor(6)),
        (
            "y ~ .",
            "knn",
            {"k": 6, "standardize": False, "weighting": "distance"},
            od.KNNRegressor(6, weights="distance"),
        ),
        ("y ~ I(x1 > 0)", "knn", {"k": 6}, od.KNNRegressor(6)),
        ("I(y > 1) ~ .", "knn", {"k": 1, "standardize": False}, od.KNNClassifier(1)),
        ("I(y > 1) ~ .", "lda", {}, od.LDA()),
    ],
)
def test_shared_work_changes_no_resample(formula, name, options, rival):
    table = lab.cubic(3, noise=1).table(200)
    ours = lab.bootstrap(formula, table, name, repeats=20, **options)
    theirs = lab.bootstrap(formula, table, rival, repeats=20)
    assert terms(ours) == pytest.approx(terms(theirs), rel=1e-9, abs=1e-12)


def test_the_bootstrap_counts_each_test_rows_own_cost():
    seen = pl.DataFrame({"x": [0, 1, 2, 10, 11, 12], "y": [*"aaabbb"], "c": [1.0] * 6})
    test = pl.DataFrame({"x": [0, 0, 12], "y": [*"abb"], "c": [5.0, 6.0, 7.0]})
    result = lab.bootstrap("y ~ x", seen, "knn", k=1, loss={"b": "c"}, test=test)
    assert terms(result) == pytest.approx([6 / 3, 0, 6 / 3])


def test_locality_matches_brute_force():
    table = lab.linear(6).table(150).with_columns(pl.col("x1") * 1000)
    x = table.drop("y").to_numpy()
    distance = np.sort(cdist(x, x, "seuclidean"), axis=1)[:, 1:]
    shares = distance[:, [0, 6]] / np.median(distance, axis=1, keepdims=True)
    found = lab.dimension_check("y ~ .", table, k=7).locality
    assert [found.nearest, found.farthest] == pytest.approx(np.median(shares, axis=0))


def test_in_one_column_a_neighbourhood_straddles_its_own_share():
    found = lab.dimension_check("y ~ .", lab.linear(1).table(400), k=40)
    assert found.locality.span == pytest.approx(40 / 400)


@pytest.mark.parametrize(
    ("dimensions", "rows", "k", "blamed"),
    [
        (2, 30, 25, set()),  # few rows and a large k are not the curse of dimension
        (5, 2000, 161, set()),
        (6, 150, 5, {"qda"}),
        (20, 5000, None, {"knn"}),
        (20, 300, 5, {"knn", "qda"}),
    ],
)
def test_dimension_is_blamed_only_where_it_is_likely(dimensions, rows, k, blamed):
    training = prepare("y ~ .", lab.gaussian(dimensions).table(rows), Request())
    assert set(remarks(training, k)) == blamed


def test_many_columns_of_few_real_dimensions_are_local():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2)) @ rng.normal(size=(2, 31))
    assert lab.dimension_check("column_0 ~ .", pl.DataFrame(x)).remarks == {}


def test_rows_per_qda_parameter():
    check = lab.dimension_check("default ~ .", "example:default")
    assert check.table.rows() == [("No", 9667, 9, 9667 / 9), ("Yes", 333, 9, 37)]
    table = lab.gaussian(20).table(300).with_columns(w=pl.lit(3))
    plain = lab.dimension_check("y ~ . - w", table, k=2)
    heavy = lab.dimension_check("y ~ .", table, k=6, weights="w")
    assert heavy.class_rows == {c: 3 * n for c, n in plain.class_rows.items()}
    assert heavy.locality.farthest == pytest.approx(plain.locality.farthest)
    assert "230 parameters" in plain.remarks["qda"]


def test_a_learning_curve_follows_the_theory():
    table = lab.linear(10).table(4000)
    curve = lab.learning_curve(
        "y ~ . + 0", table, "least-squares", sizes=[30, 3000], folds=50
    )
    small, large = curve.table.iter_rows(named=True)
    assert large["conf_low"] < lab.least_squares_error(3000, 10) < large["conf_high"]
    # One fit's excess error has a deviation of 0.31 here, and 50 fits are averaged.
    assert small["loss"] == pytest.approx(
        lab.least_squares_error(30, 10), abs=Z * np.hypot(0.31 / 50**0.5, 0.035)
    )


def test_the_curve_ends_where_compare_stands():
    given = {"loss": {"Yes": 4}, "folds": 5}
    arguments = "default ~ balance + income", "example:default", ["lda", "qda"]
    curve = lab.learning_curve(*arguments, sizes=[30, 8000], **given)
    compared = dict(od.compare(*arguments, **given).table["method", "loss"].rows())
    for method, loss in curve.table.filter(rows=8000)["method", "loss"].rows():
        assert loss == pytest.approx(compared[method])
    failed = curve.table.filter(pl.col("problem").is_not_null())
    assert failed["method", "rows", "loss"].rows() == [("qda", 30, None)]
    assert "qda failed at 30 rows" in str(curve)


@pytest.mark.parametrize(
    ("ask", "rows", "settings", "message"),
    [
        (lab.bootstrap, 5, {}, "at least 12"),
        (lab.bootstrap, 50, {"loss": "absolute"}, "squared loss"),
        (lab.bootstrap, 50, {"repeats": 10**7}, "limit"),
        (lab.dimension_check, 5, {"k": 5}, "smaller k"),
        (lab.dimension_check, 50, {"k": 0}, "from 1 up"),
        (lab.learning_curve, 50, {"sizes": [41]}, "only 40 rows"),
        (lab.learning_curve, 50, {"sizes": []}, "list"),
        (lab.learning_curve, 50, {"shrinkage": 0.5}, "None of the methods"),
    ],
)
def test_refusals(ask, rows, settings, message):
    with pytest.raises(od.InputError, match=message):
        ask("y ~ .", lab.linear(2).table(rows), **settings)


@pytest.mark.parametrize(
    ("command", "key", "shown"),
    [
        ("bootstrap example:carseats Sales~. --method knn --k 3", "variance", "k = 3"),
        ("dimension example:carseats US~. --k 3", "remarks", "Rows per parameter"),
        ("learning-curve example:carseats US~Price --sizes 50,99", "table", "logistic"),
        ("formulas --rows 30 --dimensions 2", "table", "Median nearest distance"),
        ("bias-variance --population gaussian --k 1,3 --cost 1=2", "table", "cost"),
        ("bias-variance --dimensions 2 --at 0.5,0", "variance", "at (0.5, 0)"),
    ],
)
def test_commands(command, key, shown):
    text, data = (
        CliRunner().invoke(
            app, ["lab", *command.split(), *more], catch_exceptions=False
        )
        for more in ([], ["--json"])
    )
    assert shown in text.stdout
    assert max(map(len, text.stdout.splitlines())) <= 80
    assert key in json.loads(data.stdout)


def test_a_learning_curve_takes_methods_as_compare_does():
    given = "y ~ .", lab.linear(2).table(60)
    paired = lab.learning_curve(*given, [("knn", {"k": 3})], sizes=[20])
    assert paired.steps == lab.learning_curve(*given, "knn", k=3, sizes=[20]).steps
    outside = lab.learning_curve(*given, {"mine": LinearRegression()}, sizes=[20])
    assert outside.steps[0].method == "mine"


@pytest.mark.parametrize("command", ["bootstrap", "dimension", "learning-curve"])
def test_table_commands_read_a_named_sheet(command, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        pl.DataFrame({"other": [1, 2]}).write_excel(book, "first")
        lab.linear(2).table(60).write_excel(book, "rows")
    done = CliRunner().invoke(
        app, ["lab", command, str(path), "y~.", "--sheet", "rows"]
    )
    assert done.exit_code == 0, done.output


def test_an_estimator_is_refused_an_offset():
    with pytest.raises(od.InputError, match="An offset works only"):
        lab.bootstrap(
            "y ~ x1 + offset(x2)", lab.linear(2).table(60), LinearRegression()
        )
