"""Rows given in batches fit as they would all at once, or give no estimate."""

import numpy as np
import pytest

import oddsmith as od

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
BATCHES = np.split(np.arange(600), [1, 3, 150, 420])


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=600))
    x = rng.normal(size=(600, 4)) + y[:, None] + [0, 0, 1e6, 0]
    return x, y, rng.integers(1, 4, 600)


@pytest.mark.parametrize("kind", [od.LDA, od.QDA, od.NaiveBayes])
def test_batches_sorted_by_class(kind, rows):
    x, y, weight = rows
    model = kind()
    for batch in BATCHES:
        model.partial_fit(x[batch], y[batch], [0, 1, 2], weight[batch])
    expected = kind().fit(x, y, weight).predict_proba(x)
    np.testing.assert_allclose(model.predict_proba(x), expected, rtol=1e-9)


def test_least_squares_goes_on_from_a_fit_and_past_a_bad_batch(rows):
    x, y, weight = rows
    model = od.LeastSquares().fit(x[:300], y[:300], weight[:300])
    with pytest.raises(od.InputError, match="missing value"):
        model.partial_fit(np.full((2, 4), np.nan), [0, 1])
    model.partial_fit(x[300:], y[300:], weight[300:])
    whole = od.LeastSquares().fit(x, y, weight)
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-9)
    np.testing.assert_allclose(model.std_error_, whole.std_error_, rtol=1e-9)


def test_what_needs_the_rows_again_gives_no_estimate(rows):
    x, y, _ = rows
    x[:, 1] = x[:, 0] + 1e-7 * x[:, 1]
    model = od.LeastSquares().partial_fit(x[::2], y[::2])
    with pytest.warns(od.OddsmithWarning, match="nearly collinear"):
        model.partial_fit(x[1::2], y[1::2])
    assert not hasattr(model, "coef_")
    with pytest.raises(od.InputError, match="nearly collinear"):
        model.predict(x)


def test_classes_are_fixed_by_the_first_call(rows):
    x, y, _ = rows
    with pytest.raises(od.InputError, match="Give classes"):
        od.LDA().partial_fit(x, y)
    with pytest.raises(od.InputError, match='y holds "2"'):
        od.LDA().partial_fit(x, y, [0, 1])
