import io
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn import metrics

import oddsmith as od
from oddsmith.present import style

matplotlib.use("agg")

CREDIT = "default ~ balance + income + student", "example:default"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def credit():
    return od.fit(*CREDIT, loss={"Yes": 4})


@pytest.fixture(scope="module")
def clouds():
    rng = np.random.default_rng(0)
    k = np.arange(300) % 3
    x, z = rng.normal(size=(2, 300)) + 2.0 * np.array([k == 1, k == 2])
    return pl.DataFrame({"y": np.array(list("abc"))[k], "x": x, "z": z, "a": k == 0})


@pytest.fixture(scope="module")
def compared(clouds):
    return od.compare("a ~ x + z", clouds, ["logistic", "knn"], folds=3)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_curves_are_those_of_scikit_learn(ax):
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.3
    score = np.round(truth + rng.normal(size=200), 1)
    curve = od.roc(truth, score)
    assert od.plot.roc(curve, ax) is ax
    expected = metrics.roc_curve(truth, score, drop_intermediate=False)[:2]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected)
    assert legend(ax)[0].endswith(f"(AUC {metrics.roc_auc_score(truth, score):.3f})")

    (line,) = od.plot.precision_recall(curve, Figure().subplots()).lines
    precision, recall, _ = metrics.precision_recall_curve(truth, score)
    np.testing.assert_allclose(line.get_data(), [recall[-2::-1], precision[-2::-1]])


def test_roc_marks_the_rule_and_is_thinned(credit, ax):
    own = credit.evaluate(CREDIT[1])
    curve, _, rule = od.plot.roc(credit, ax).lines
    x, y = curve.get_data()
    assert len(x) <= style.MOST_POINTS + 3
    assert np.trapezoid(y, x) == pytest.approx(own["auc"], abs=5e-4)
    assert rule.get_xydata()[0] == pytest.approx(
        [1 - own["specificity"], own["recall"]]
    )


def test_thinning_keeps_the_ends_and_a_narrow_dip():
    x = np.linspace(0, 1, 1_000_000)
    y = np.where(np.arange(len(x)) == 123_456, -0.001, x)
    thin_x, thin_y = style.thinned(x, y)
    assert (thin_x[0], thin_x[-1], thin_y.min()) == (0, 1, -0.001)
    assert len(thin_x) < 1000


def test_roc_has_a_curve_for_each_method_or_class(compared, clouds, ax):
    assert [t.split()[0] for t in legend(od.plot.roc(compared, ax))] == [
        "logistic",
        "knn",
        "The",
    ]
    by_class = od.plot.roc(od.fit("y ~ x + z", clouds), Figure().subplots())
    assert [t.split()[0] for t in legend(by_class)] == ["a", "b", "c"]


def test_calls_on_one_axes_add_up(clouds, ax):
    for method in ("lda", "qda"):
        od.plot.precision_recall(od.fit("a ~ x + z", clouds, method), ax)
    assert [t.split()[0] for t in legend(ax)] == ["lda", "qda"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_the_recommended_model_is_drawn_from_unseen_rows(compared, ax):
    table = compared.evaluations["logistic"].calibration(bins=4)
    line = od.plot.calibration(compared.best, ax, bins=4).lines[0]
    np.testing.assert_allclose(line.get_xydata(), table["predicted", "observed"])


def test_cost_marks_the_threshold_and_the_constant(credit, ax):
    curve, threshold, constant = od.plot.cost(credit, ax).lines
    assert threshold.get_xdata()[0] == pytest.approx(0.2)
    assert constant.get_ydata()[0] == pytest.approx(4 * 333 / 10_000)
    least = credit.evaluate(CREDIT[1]).thresholds()["loss"].min()
    assert curve.get_ydata().min() == pytest.approx(least)


def test_losses_and_k(compared, clouds, ax):
    table = compared.table
    bars, dots = od.plot.losses(compared, ax).collections
    assert rows(ax) == table["method"].to_list()
    np.testing.assert_allclose(dots.get_offsets()[:, 0], table["loss"])
    ends = np.array(bars.get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table["conf_low", "conf_high"])

    model = od.fit("y ~ x + z", clouds, "knn")
    curve, chosen = od.plot.neighbours(model, Figure().subplots()).lines
    np.testing.assert_allclose(curve.get_xydata(), model.parameters()["tried"])
    assert chosen.get_xdata()[0] == model.statistics()["k"]


def test_coefficients_are_odds_ratios_per_a_round_unit(credit, ax):
    bars, dots = od.plot.coefficients(credit, ax).collections
    assert rows(ax) == ["balance +100", "income +10,000", "student[Yes]"]
    # The coefficients in An Introduction to Statistical Learning, to four figures.
    expected = np.exp([0.5737, 0.03033, -0.6468])
    np.testing.assert_allclose(dots.get_offsets()[:, 0], expected, rtol=1e-3)
    balance, income, student = map(tuple, bars.get_colors())
    assert balance == student != income
    assert rows(od.plot.coefficients(credit, Figure().subplots(), most=1)) == [
        "balance +100"
    ]


def test_residuals_are_a_sample_of_the_errors(clouds, ax):
    model = od.fit("x ~ z", clouds)
    fitted = model.predict(clouds)["prediction"].to_numpy()
    drawn = od.plot.residuals(model, ax, points=50).lines[0].get_xydata()
    at = np.abs(drawn[:, :1] - fitted).argmin(axis=1)
    assert len(set(at)) == 50
    np.testing.assert_allclose(drawn[:, 1], (clouds["x"].to_numpy() - fitted)[at])


def test_regions_turn_where_the_model_does(credit, ax):
    od.plot.regions(credit, ax, points=100)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("balance", "income")
    assert legend(ax) == ["decide No", "decide Yes", "truly No", "truly Yes"]
    assert [len(line.get_xdata()) for line in ax.lines] == [50, 50]
    new = pl.DataFrame({"balance": [1550, 1700], "income": 30_000, "student": "No"})
    assert credit.predict(new)["decision"].to_list() == ["No", "Yes"]
    yes = ax.collections[1].get_paths()[0]
    assert yes.contains_points(new["balance", "income"]).tolist() == [False, True]


def test_regions_stay_blank_where_the_formula_is_undefined(clouds, ax):
    data = clouds.with_columns(z=pl.col("x") + pl.col("z").abs() + 0.1)
    od.plot.regions(od.fit("a ~ x + log(z - x)", data, "knn", k=5), ax)
    assert not any(c.get_paths()[0].contains_point((3, 1)) for c in ax.collections)
    assert any(c.get_paths()[0].contains_point((0, 2)) for c in ax.collections)


def test_discriminant_coordinates(clouds, ax):
    model = od.fit("y ~ x + z", clouds, "lda")
    drawn = od.plot.coordinates(model, ax).lines[1].get_xydata()
    own = model.transform(clouds.filter(y="b"))["LD1", "LD2"].to_numpy()
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(own, axis=0))
    one = od.plot.coordinates(od.fit("a ~ x + z", clouds, "lda"), Figure().subplots())
    assert [p.get_data().values.sum() for p in one.patches] == pytest.approx([1, 1])


def test_labels_stay_text(clouds):
    odd = {"a": "_hidden", "b": r"$\bad{$", "c": "$5 to $9"}
    data = clouds.with_columns(pl.col("y").replace(odd)).rename({"x": "$x^$"})
    model = od.fit("y ~ `$x^$` + z", data, "lda")
    for draw in (od.plot.roc, od.plot.coordinates, od.plot.regions):
        ax = draw(model, Figure().subplots())
        ax.figure.savefig(io.BytesIO())  # mathtext would fail to parse here
        assert all(label in " ".join(legend(ax)) for label in odd.values())
    ax = od.plot.coefficients(model, Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert any("$x^$" in label for label in rows(ax))


def test_a_new_figure_leaves_the_settings_alone(compared):
    before = dict(matplotlib.rcParams)
    ax = od.plot.losses(compared)
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("plot", "formula", "method", "options", "message"),
    [
        ("roc", "x ~ z", None, {}, "only classes have a ROC curve"),
        ("residuals", "y ~ x", None, {}, "for a numeric target"),
        ("calibration", "y ~ x", None, {}, "name the one"),
        ("calibration", "a ~ x", "indicator", {}, "no probabilities"),
        ("cost", "y ~ x", None, {}, "needs two classes"),
        ("coefficients", "y ~ x", "qda", {}, "no coefficients"),
        ("coordinates", "y ~ x", None, {}, "Only LDA"),
        ("neighbours", "y ~ x", None, {}, "No k was chosen"),
        ("losses", "y ~ x", None, {}, "takes an od.Comparison"),
        ("regions", "y ~ x", None, {}, "two different numeric predictors"),
        ("regions", "y ~ x + z", None, {"x": "X"}, 'Did you mean "x"'),
        ("regions", "y ~ x + z", None, {"points": 0}, "points"),
    ],
)
def test_refusals_open_no_figure(clouds, plot, formula, method, options, message):
    before = pyplot.get_fignums()
    with pytest.raises(od.InputError, match=message):
        getattr(od.plot, plot)(od.fit(formula, clouds, method), **options)
    assert pyplot.get_fignums() == before


def test_a_loaded_model_points_to_evaluate(credit, tmp_path):
    credit.save(tmp_path / "m")
    with pytest.raises(od.InputError, match=r"model\.evaluate"):
        od.plot.roc(od.load(tmp_path / "m"))


def test_fitting_imports_neither_matplotlib_nor_jinja():
    program = (
        f"import sys, oddsmith as od; od.compare; str(od.fit(*{CREDIT}));"
        "print(sorted({'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"


def test_long_labels_wrap_and_get_room():
    names = [f"versicolor: sepal_length_{i} +0.1" for i in range(14)] + ["w" * 80]
    style.name_rows(ax := style.axes(), names)
    ax.figure.draw_without_rendering()
    *labels, last = ticks = ax.get_yticklabels()
    assert [t.get_text().replace("\n", " ") for t in labels] == names[:-1]
    assert last.get_text().count("\n") == 1
    assert ticks[0].get_window_extent().y0 > ticks[1].get_window_extent().y1
    pyplot.close(ax.figure)
    style.name_rows((users := Figure(figsize=(4, 3))).subplots(), names)
    assert users.get_figheight() == 3
