"""The estimators keep scikit-learn's contract, and agree with its own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import oddsmith as od
from oddsmith.compute import softmax

CLASSIFIERS = [
    od.Logistic,
    od.LDA,
    od.QDA,
    od.KNNClassifier,
    od.NaiveBayes,
    od.IndicatorRegression,
]
REGRESSORS = [od.LeastSquares, od.KNNRegressor]


def sample(classes, rows=600, columns=9):
    rng = np.random.default_rng(classes)
    x = rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns))
    if not classes:
        return x, x @ rng.normal(size=columns) + rng.normal(size=rows)
    scores = 0.3 * x @ rng.normal(size=(columns, classes)) + rng.gumbel(
        size=(rows, classes)
    )
    return x, scores.argmax(axis=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_passes_check_estimator(kind):
    results = check_estimator(kind(), on_fail=None)
    assert len(results) > 40
    assert {
        r["check_name"]: r["exception"] for r in results if r["status"] == "failed"
    } == {}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            od.Logistic(),
            linear_model.LogisticRegression(
                C=np.inf, solver="newton-cholesky", tol=1e-13
            ),
        ),
        (
            od.Logistic(ridge=4),
            linear_model.LogisticRegression(
                C=0.25, solver="newton-cholesky", tol=1e-13
            ),
        ),
        (
            od.Logistic(fit_intercept=False),
            linear_model.LogisticRegression(
                C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-13
            ),
        ),
        (
            od.LDA(mle=True),
            discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr"),
        ),
        (od.QDA(mle=True), discriminant_analysis.QuadraticDiscriminantAnalysis()),
        (od.NaiveBayes(mle=True), naive_bayes.GaussianNB(var_smoothing=0)),
        (od.KNNClassifier(7), neighbors.KNeighborsClassifier(7)),
        (
            od.KNNClassifier(weights="distance"),
            neighbors.KNeighborsClassifier(weights="distance"),
        ),
    ],
    ids=lambda estimator: repr(estimator)[:30],
)
def test_probabilities_agree_with_scikit_learn(ours, theirs, classes):
    x, y = sample(classes)
    found, expected = (
        e.fit(x[:500], y[:500]).predict_proba(x[500:]) for e in (ours, theirs)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (od.LeastSquares(), linear_model.LinearRegression()),
        (od.LeastSquares(ridge=30), linear_model.Ridge(30)),
        (
            od.LeastSquares(fit_intercept=False),
            linear_model.LinearRegression(fit_intercept=False),
        ),
        (
            od.KNNRegressor(4, weights="distance"),
            neighbors.KNeighborsRegressor(4, weights="distance"),
        ),
    ],
    ids=lambda estimator: repr(estimator)[:30],
)
def test_predictions_agree_with_scikit_learn(ours, theirs):
    x, y = sample(0)
    found, expected = (e.fit(x[:500], y[:500]).predict(x[500:]) for e in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", [od.Logistic, od.LDA, od.IndicatorRegression])
@pytest.mark.parametrize("classes", [2, 3])
def test_published_coefficients_give_the_decision_function(kind, classes):
    x, y = sample(classes)
    model = kind().fit(x, y)
    scores = x @ model.coef_.T + model.intercept_
    if classes == 2:
        scores = scores[:, -1] - (scores[:, 0] if scores.shape[1] == 2 else 0)
    np.testing.assert_allclose(model.decision_function(x), scores, atol=1e-10)


def test_works_in_a_pipeline_and_a_parallel_grid_search():
    x, y = sample(3)
    grid = {"knnclassifier__n_neighbors": [1, 15]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), od.LDA(), od.KNNClassifier()), grid, n_jobs=2
    )
    assert search.fit(x, y).best_params_ == {"knnclassifier__n_neighbors": 15}


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f8"),
    "float32": lambda x: x.astype(np.float32),
    "int16": lambda x: x.astype(np.int16),
    "sparse": sparse.csc_array,
    "frame": pd.DataFrame,
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_layout_and_type_of_the_array_change_nothing(kind, layout):
    x, y = sample(3 if kind in CLASSIFIERS else 0, rows=333)
    x = np.round(20 * x)
    call = next(
        n for n in ("predict_proba", "decision_function", "predict") if hasattr(kind, n)
    )
    expected = getattr(kind().fit(x, y), call)(x)
    other = LAYOUTS[layout](x)
    found = getattr(pickle.loads(pickle.dumps(kind().fit(other, y))), call)(other)
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("cell", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")]
)
@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_a_bad_cell_is_named_at_fit(kind, cell, word):
    x, y = sample(2 if kind in CLASSIFIERS else 0, rows=9000, columns=3)
    x[4321, 1] = cell
    with pytest.raises(od.InputError, match=f'"b" holds .*{word}.* row index 4321'):
        kind().fit(pd.DataFrame(x, columns=list("abc")), y)


@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_a_bad_cell_is_named_at_predict(kind, cell):
    x, y = sample(2 if kind in CLASSIFIERS else 0)
    model = kind().fit(x, y)
    x = x.copy()
    x[17, 2] = cell
    with pytest.raises(od.InputError, match=r'"x2" holds .* row index 17'):
        model.predict(x)


def test_columns_in_another_order_are_refused():
    x, y = sample(2, columns=3)
    frame = pd.DataFrame(x, columns=list("abc"))
    with pytest.raises(od.InputError, match="feature names"):
        od.Logistic().fit(frame, y).predict(frame[["b", "a", "c"]])


def test_naive_bayes_takes_a_frames_text_as_categories():
    x, y = sample(2, columns=2)
    frame = pd.DataFrame(
        {
            "u": x[:, 0],
            "g": np.array(list("abc"))[np.digitize(x[:, 1], [-1, 1])],
            "y": y,
        }
    )
    model = od.NaiveBayes().fit(frame[["u", "g"]], y)
    expected = od.fit("y ~ u + g", frame, "naive-bayes").predict(frame)["p_1"]
    np.testing.assert_allclose(model.predict_proba(frame[["u", "g"]])[:, 1], expected)
    np.testing.assert_allclose(
        model.category_shares_[1], pd.crosstab(y, frame.g, normalize="index")
    )
    with pytest.raises(od.InputError, match='"g" holds "z"'):
        model.predict(pd.DataFrame({"u": [0.0], "g": ["z"]}))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "kind", [od.LeastSquares, od.Logistic, od.LDA, od.QDA, od.NaiveBayes]
)
def test_float32_gives_the_answer_of_the_same_numbers_in_float64(kind, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(5, size=(70_001, 11)), np.float32, order)
    y = (x[:, 0] + rng.logistic(size=len(x)) > 5).astype(int)
    method = "predict" if kind is od.LeastSquares else "predict_proba"
    single, double = (
        getattr(kind().fit(z, y), method)(z) for z in (x, x.astype(float))
    )
    np.testing.assert_array_equal(single, double)


@pytest.mark.parametrize("rows", [1, 77])
def test_the_softmax_and_the_likeliest_class_are_scipys(rows):
    scores = np.random.default_rng(rows).normal(size=(5, rows)).round() * 200
    scores[1, ::2], order = -np.inf, np.array([3, 0, 4, 1, 2])
    expected = order[scores[order].argmax(axis=0)], special.softmax(scores, axis=0)
    for own in (scores.copy(), np.asfortranarray(scores)):
        np.testing.assert_array_equal(softmax.likeliest(own, order), expected[0])
        found = softmax.softmax(own.copy("K"))
        np.testing.assert_allclose(found, expected[1], rtol=1e-14, atol=1e-307)
    scores[2, 0] = np.nan
    assert softmax.likeliest(scores, order)[0] == -1
    assert np.isnan(softmax.softmax(scores)[:, 0]).all()
