"""The decomposition over fresh training sets, against what can be worked out."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from reference import FOLDER
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import ExtraTreeRegressor

import oddsmith as od
from oddsmith import lab

# The errors come from 40 groups, and Student's t then passes 4 once in 3,600.
Z = 4
TERMS = ("noise", "bias_squared", "variance", "error")


def terms(result):
    return [getattr(result, term) for term in TERMS]


def assert_near(result, **expected):
    for term, value in expected.items():
        error = getattr(result, f"{term}_se")
        assert getattr(result, term) == pytest.approx(value, abs=Z * error), term


class ShrunkMean:
    """Not scikit-learn's: it has `fit` and `predict`, and nothing else."""

    def fit(self, x, y):
        self.value = y.mean() / 2

    def predict(self, x):
        return np.full(len(x), self.value)


def test_one_neighbour_on_the_bump_matches_quadrature(shared):
    case = json.loads((FOLDER / "expected/bias_variance_1nn.json").read_text())
    options, values = case["options"], case["values"]
    found = lab.sweep(
        "bump", "knn", k=1, dimensions=options["p"], rows=options["n"], repeats=2000
    )
    for i, result in enumerate(found.results):
        assert result.noise == 0
        assert_near(
            result,
            bias_squared=values["bias_squared"][i],
            variance=values["variance"][i],
            error=values["mse"][i],
        )


def test_least_squares_has_no_bias_and_the_exact_variance():
    result = lab.bias_variance(
        lab.linear(10, noise=2),
        "least-squares",
        intercept=False,
        rows=40,
        repeats=4000,
        at="average",
        points=4000,
    )
    assert result.noise == 4
    assert_near(result, bias_squared=0, variance=4 * 10 / 29)
    # Sharp enough to tell the exact variance from σ²p/N, and from a divisor one off.
    assert result.variance_se < 0.02 and result.bias_squared_se < 0.001


def test_any_object_with_fit_and_predict():
    flat = lab.from_function(lambda x: np.full(len(x), 3.0), 1, noise=2)
    estimator = ShrunkMean()
    result = lab.bias_variance(flat, estimator, rows=10, repeats=2000)
    assert_near(result, noise=4, bias_squared=1.5**2, variance=4 / 10 / 4)
    assert not hasattr(estimator, "value")


@pytest.mark.parametrize("at", ["origin", "average"])
def test_monte_carlo_errors_match_the_spread_between_seeds(at):
    runs = [
        lab.bias_variance(
            "cubic", "knn", k=5, dimensions=3, repeats=120, at=at, points=12, seed=seed
        )
        for seed in range(60)
    ]
    for term in ("bias_squared", "variance", "error"):
        spread = np.std([getattr(run, term) for run in runs], ddof=1)
        stated = np.mean([getattr(run, f"{term}_se") ** 2 for run in runs]) ** 0.5
        # 60 seeds give a spread to within 10%, or 15% for terms as skewed as these.
        assert 2 / 3 < stated / spread < 3 / 2, term


def test_zero_one_loss_splits_as_stated():
    # Guessing by the class shares of 101 rows picks class 1 with a known chance.
    population = lab.gaussian_classes({0: -1, 1: 1}, prior={1: 0.45})
    strays = stats.binom.sf(50, 101, 0.45)
    p = special.expit(2 + np.log(0.45 / 0.55))  # at x = 1, where class 1 is right
    result = lab.bias_variance(
        population, DummyClassifier(), rows=101, repeats=1000, at=[1]
    )
    assert result.noise == pytest.approx(1 - p)
    assert result.bias_squared == pytest.approx(2 * p - 1)
    assert_near(result, disagreement=strays, variance=-strays * (2 * p - 1))
    assert result.error == pytest.approx(sum(terms(result)[:3]))
    assert "variance can be negative" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("population", "name", "options", "rival", "settings"),
    [
        ("linear", "least-squares", {}, LinearRegression(), {}),
        ("cubic", "least-squares", {}, LinearRegression(), {"dimensions": 50}),
        ("cubic", "knn", {"k": 3}, KNeighborsRegressor(3), {}),
        (
            "cubic",
            "knn",
            {"k": 3},
            KNeighborsRegressor(3),
            {"points": 30, "rows": 2000},
        ),
        (
            "linear",
            "knn",
            {},
            KNeighborsRegressor(1),
            {"points": 30, "noise": 0, "rows": 2000},
        ),
        ("cubic", "knn", {"k": 120}, KNeighborsRegressor(120), {"rows": 200}),
        ("mixture", "knn", {"k": 5}, KNeighborsClassifier(5), {}),
        ("mixture", "knn", {"k": 7}, KNeighborsClassifier(7), {"loss": {1: 3}}),
        (
            "mixture",
            "lda",
            {"mle": True},
            LinearDiscriminantAnalysis(solver="lsqr"),
            {},
        ),
        (
            "gaussian",
            "logistic",
            {},
            LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10),
            {"loss": {1: 3}},
        ),
    ],
)
def test_named_methods_agree_with_scikit_learn(
    population, name, options, rival, settings
):
    settings = {"at": "average", "points": 8, "repeats": 20, **settings}
    ours = lab.bias_variance(population, name, **options, **settings)
    theirs = lab.bias_variance(population, rival, **settings)
    assert terms(ours) == pytest.approx(terms(theirs), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "estimator"),
    [("knn", od.KNNRegressor(1)), ("least-squares", od.LeastSquares())],
)
@pytest.mark.filterwarnings("ignore:.* is aliased")
@pytest.mark.parametrize("levels", [1, 2, 40])
def test_ties_and_aliased_columns_are_as_in_the_methods(name, estimator, levels):
    def lattice(rng, rows, dimensions):
        return np.repeat(rng.integers(levels, size=(rows, 1)), dimensions, axis=1)

    population = lab.from_function(lambda x: x[:, 0], 2, noise=1, inputs=lattice)
    ours, plain = (
        lab.bias_variance(population, m, repeats=20) for m in (name, estimator)
    )
    assert terms(ours) == pytest.approx(terms(plain), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("method", ["knn", ExtraTreeRegressor()])
def test_results_repeat_whatever_the_threads(method):
    one, four, other = (
        lab.bias_variance("cubic", method, repeats=90, n_jobs=n_jobs, seed=seed)
        for n_jobs, seed in ((1, 3), (4, 3), (4, 4))
    )
    assert one.to_dict() == four.to_dict()
    assert other.variance != one.variance


@pytest.mark.parametrize("method", ["knn", "indicator"])
def test_a_training_set_may_lack_a_class(method):
    rare = lab.gaussian_classes({"a": 0, "b": 9, "c": 20}, prior={"a": 0.5, "b": 1e-9})
    result = lab.bias_variance(rare, method, rows=3, repeats=400, at=[20])
    assert_near(result, error=0.5**3)  # wrong only if no row is of class c


def test_sweeps():
    by_k = lab.sweep("cubic", "knn", k=np.array([1, 9, 50]), dimensions=3, noise=1)
    table = by_k.table
    assert table["k"].to_list() == [1, 9, 50]
    assert table["variance"].is_sorted(descending=True)
    assert table["bias_squared"].is_sorted()
    alone = lab.bias_variance("cubic", "knn", k=9, dimensions=3, noise=1)
    assert by_k.results[1].to_dict() == alone.to_dict()
    by_rows = lab.sweep(lab.linear, od.LeastSquares(), rows=[20, 200], repeats=50)
    assert by_rows.table["variance"].is_sorted(descending=True)
    outside = lab.sweep("cubic", KNeighborsRegressor(), k=[1, 9], repeats=20)
    named = lab.sweep("cubic", "knn", k=[1, 9], repeats=20)
    assert outside.table["error"].to_list() == pytest.approx(
        named.table["error"].to_list()
    )
    by_noise = lab.sweep("linear", "knn", noise=[1, 2.5], repeats=10).to_dict()["table"]
    assert [(r["noise_deviation"], r["noise"]) for r in by_noise] == [
        (1, 1),
        (2.5, 6.25),
    ]


def test_a_users_name_stays_text():
    result = lab.bias_variance(replace(lab.bump(1), name="<b>"), "knn", repeats=2)
    assert "&lt;b&gt;" in result._repr_html_()


@pytest.mark.parametrize(
    ("population", "method", "settings", "message"),
    [
        ("bumb", "knn", {}, 'Did you mean "bump"'),
        ([[1, 2]], "knn", {}, "od.lab.bootstrap"),
        ("bump", "lda", {}, 'Use "least-squares" or "knn"'),
        ("bump", "knn", {"k": 101}, "only 100 rows"),
        ("bump", "knn", {"ridge": 1}, 'no option "ridge"'),
        ("bump", "knn", {"repeats": 1}, "from 2 up"),
        ("bump", "knn", {"repeats": 10**9}, "limit is 1,000,000"),
        ("bump", "knn", {"rows": 10**6, "repeats": 10**6}, "Lower one of them"),
        ("bump", "knn", {"at": "average", "points": 10**9}, "limit is 25,000"),
        ("bump", "knn", {"at": "centre"}, '"origin" or "average"'),
        ("bump", "knn", {"loss": "absolute"}, "squared loss alone"),
        ("bump", KNeighborsClassifier(), {}, "Check that it is a regressor"),
        ("bump", KNeighborsRegressor(200), {}, "suit this many rows"),
        ("bump", LinearRegression, {}, "or an estimator"),
        ("bump", LinearRegression(), {"k": 3}, "no parameter"),
        ("gaussian", LinearRegression(), {"repeats": 2}, "not one of"),
        ("gaussian", ShrunkMean(), {"loss": {1: 2}}, "predict_proba"),
        ("gaussian", "lda", {"noise": 1}, "no noise to set"),
        ("gaussian", "qda", {"rows": 6, "dimensions": 5}, "training set of 6 rows"),
        (lab.bump(3), "knn", {"dimensions": 4}, "already made"),
    ],
)
def test_refusals(population, method, settings, message):
    with pytest.raises(od.InputError, match=message):
        lab.bias_variance(population, method, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"k": 1}, {"k": [1, 2], "rows": [5, 6]}, {"k": []}, {"k": range(10**9)}],
)
def test_a_sweep_needs_one_list_of_a_sane_length(settings):
    with pytest.raises(od.InputError, match="values"):
        lab.sweep("bump", "knn", **settings)


@pytest.mark.parametrize(
    ("population", "method", "settings", "says"),
    [
        ("linear", "least-squares", {"rows": 5}, "not identified"),
        ("linear", "least-squares", {"rows": 12}, "can be infinite"),
        ("linear", "least-squares", {"rows": 12, "intercept": False}, None),
        ("linear", "least-squares", {"rows": 5, "ridge": 1}, None),
        ("gaussian", "indicator", {"rows": 8}, "not identified"),
    ],
)
def test_too_few_rows_are_pointed_out(population, method, settings, says):
    settings = settings | {"repeats": 5}
    found = lab.sweep(population, method, dimensions=[10], **settings)
    assert bool(found.to_dict()["cautions"]) == bool(says)
    for shown in (found, *found.results):
        assert (says or "") in " ".join(str(shown).split())


def test_classes_are_averaged_by_default():
    found = lab.bias_variance("gaussian", "lda", repeats=20)
    assert found.noise == pytest.approx(stats.norm.cdf(-1), abs=Z * found.noise_se)


def test_options_do_not_freeze_an_estimators_seed():
    guess = DummyClassifier()
    found = lab.bias_variance("gaussian", guess, strategy="uniform", repeats=20)
    assert found.disagreement > 0.3


def test_the_command(oddsmith):
    command = (
        "lab bias-variance --population bump --method knn --k 1 --dimensions 10 "
        "--rows 1000 --repeats 2000 --json"
    )
    found = json.loads(oddsmith(*command.split()).stdout)
    assert found["noise"] == 0
    for term, value in (("bias_squared", 0.98736), ("variance", 0.000236)):
        assert found[term] == pytest.approx(value, abs=Z * found[f"{term}_se"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--k 1,x", "Give numbers"), ("--option seed=1", 'no option "seed"')],
)
def test_the_command_refuses(oddsmith, arguments, message):
    done = oddsmith("lab", "bias-variance", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_imports_stay_light():
    code = (
        "import sys, oddsmith as od, oddsmith.cli\n"
        "assert 'numpy' not in sys.modules\n"
        "od.lab.bias_variance('gaussian', 'lda', repeats=2)\n"
        "assert not {'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
