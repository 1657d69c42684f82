"""Neighbours on the card are the CPU's, and the screens' horizons hold."""

import copy
import pickle

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import oddsmith as od
from oddsmith.compute.cuda import candidates, rounded, search

from .conftest import REAL, real, simulated

ROWS, QUERIES = (70_001, 300) if REAL else (700, 5)


def points(kind, columns=6, rows=ROWS):
    """Training rows, and queries among them."""
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(rows + QUERIES, columns))
    x = {
        "plain": lambda: x,
        "single": lambda: x.astype(np.float32),
        "offset": lambda: x + 1.7e9,
        "grid": lambda: (2 * x).round().astype(np.int64),
        "clusters": lambda: 1e-7 * x + rng.integers(2, size=(len(x), 1)),
        "outliers": lambda: x * np.where(np.arange(len(x)) % 97, 1, 1e12)[:, None],
    }[kind]()
    return x[QUERIES:], x[:QUERIES]


def checked_horizons(x, queries, exact):
    """Each over the fifth nearest row's square, once no row left out lies within it."""
    scale = np.linspace(0.5, 2, x.shape[1])
    index = search._Index(cupy.asarray(x), scale)
    scorer = index.measured if exact else index.rounded
    rows, horizon = (
        part.get()
        for part in candidates.candidates(
            scorer, index.slots, len(x), cupy.asarray(queries), 5
        )
    )
    squares = cdist(queries, x, "sqeuclidean", w=scale**2)
    for own, chosen, limit in zip(squares, rows, horizon, strict=True):
        chosen = chosen[chosen < len(x)]
        assert 5 <= len(set(chosen)) == len(chosen)
        assert np.delete(own, chosen).min() >= limit
    return horizon / np.sort(squares)[:, 4]


@pytest.mark.parametrize(
    ("kind", "columns", "exact"),
    [
        ("plain", 3, False),
        ("single", 128, False),
        ("offset", 17, False),
        ("outliers", 6, False),
        ("plain", 130, False),
        ("offset", 3, True),
        ("single", 17, True),
        ("outliers", 1, True),
    ],
)
def test_the_horizon_holds_and_is_close(kind, columns, exact):
    shares = checked_horizons(*points(kind, columns), exact)
    assert np.median(shares) > (0.5 if columns < 7 else 0.95)


def test_the_horizon_allows_for_coarse_rounding(monkeypatch):
    monkeypatch.setattr(rounded, "_RADIUS", 40)
    x = np.random.default_rng(0).uniform(-1, 1, (700, 3))
    assert np.median(checked_horizons(x[30:], x[:30], exact=False)) > 0.25


@pytest.mark.parametrize("exact", [False, True])
def test_a_list_that_overflows_gives_no_horizon(exact):
    x = np.r_[0.1, 0.2, 0.3, 0.4, np.tile([-1, 1], 100)][:, None]
    assert checked_horizons(x, np.zeros((1, 1)), exact) == [0]


def test_half_precision_products_are_exact_at_the_edge_of_the_ball():
    x, queries = points("plain", 128, 512)
    x[1::20] *= 1e6
    queries = np.vstack([queries, x[1], -x[1]])
    slots = candidates.dealt(len(x))
    scorer = rounded.Rounded(cupy.asarray(x), np.ones(128), slots)
    prepared = scorer.prepared(cupy.asarray(queries))
    tiles, size = slots.size // candidates.TILE, len(prepared.whole)
    maxima, tops = (cupy.empty(s, np.float32) for s in [(tiles, size), (size, 4)])
    scorer.fill_maxima(prepared, maxima, tops)
    a, b = (p.whole.get().astype(np.int64) for p in (scorer.rows, prepared))
    products = a @ b.T
    assert products.max() > 1990**2 and np.abs(products).max() < 2**23
    scores = products - np.square(a).sum(axis=1)[:, None] // 2
    scores[slots.get() == len(x)] = -(2**40)
    assert_array_equal(maxima.get(), scores.reshape(tiles, -1, size).max(axis=1))


@pytest.mark.parametrize(
    ("kind", "columns", "measures"),
    [
        ("single", 16, False),
        ("offset", 9, False),
        ("grid", 5, None),
        ("grid", 2, None),
        ("clusters", 2, True),
        ("outliers", 2, True),
    ],
)
def test_neighbours_are_the_same(kind, columns, measures, launched):
    x, queries = points(kind, columns)
    y = np.arange(len(x)) % 3
    host = od.KNNClassifier(3).fit(x, y)
    card = od.KNNClassifier(3).fit(cupy.asarray(x), cupy.asarray(y))
    distances, rows = card.kneighbors(cupy.asarray(queries))
    assert_array_equal(rows.get(), host.kneighbors(queries)[1])
    assert_allclose(distances.get(), host.kneighbors(queries)[0], rtol=1e-14)
    assert measures in (None, "measured._maxima" in launched)
    if kind == "grid":  # every tied row votes
        found = card.predict_proba(cupy.asarray(queries)).get()
        assert_array_equal(found, host.predict_proba(queries))


@pytest.mark.parametrize("layout", ["columns", "slice", "host columns"])
def test_a_copied_model_finds_the_same_neighbours(layout):
    """Its rows come back in C order, whatever their strides were."""
    x, queries = points("plain", 4, 40)
    given = {
        "columns": cupy.asarray(x.T.copy()).T,
        "slice": cupy.asarray(np.hstack([x, x]))[:, :4],
        "host columns": np.asfortranarray(x),
    }[layout]
    model = od.KNNRegressor(2, device="cuda").fit(given, x[:, 0])
    model._fit.voters.search.card = 99  # as if it came from a machine with more cards
    expected = od.KNNRegressor(2).fit(x, x[:, 0]).kneighbors(queries)[1]
    for restored in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(restored.kneighbors(queries)[1], expected)


def test_rows_that_are_all_equally_far_all_vote():
    """More of them than a list of candidates has room for."""
    a, b = np.mgrid[-65:66, -65:66]
    x = np.argwhere(a * a + b * b == 65**2) - 65
    model = od.KNNRegressor(1, device="cuda").fit(x, np.arange(36.0))
    assert model.predict(np.zeros((1, 2))) == [17.5]


def test_options_give_the_same_predictions():
    x, queries = points("plain", 4, 40)
    rng = np.random.default_rng(0)
    y, weight = x[:, 0] + rng.normal(size=40), rng.integers(3, size=40)
    options = {"standardize": True, "weights": "distance", "loss": "absolute"}
    host = od.KNNRegressor("auto", **options).fit(x, y, weight)
    card = od.KNNRegressor("auto", **options).fit(*map(cupy.asarray, (x, y, weight)))
    assert card.n_neighbors_ == host.n_neighbors_
    assert_allclose(card.predict(queries), host.predict(queries), rtol=1e-12)
    assert_array_equal(card.kneighbors(None, 20)[1], host.kneighbors(None, 20)[1])


def test_rows_that_do_not_fit_go_through_in_parts(monkeypatch):
    x, queries = points("grid", 6)
    x = x + np.arange(len(x))[:, None] % 7 * 50  # ties, and few twins
    monkeypatch.setattr(search, "room", lambda: 250 * len(x))
    card = od.KNNRegressor(2, device="cuda").fit(x, x[:, 0])
    assert len(card._fit.voters.search.spans) == 2
    expected = od.KNNRegressor(2).fit(x, x[:, 0]).kneighbors(queries)
    assert_array_equal(card.kneighbors(queries), expected)


@simulated
def test_queries_go_in_batches(monkeypatch, launched):
    x, queries = points("plain", 16, 200)
    monkeypatch.setattr(candidates, "_MOST_MAXIMA", 24 * 3)
    card = od.KNNRegressor(1, device="cuda").fit(x, x[:, 0])
    assert_array_equal(
        card.predict(queries), od.KNNRegressor(1).fit(x, x[:, 0]).predict(queries)
    )
    assert launched.count("rounded._maxima") == 2


@real
def test_a_large_search_stays_within_its_memory(limit_memory):
    rng = np.random.default_rng(0)
    x, queries = (rng.normal(size=(n, 32)).astype(np.float32) for n in (10**6, 20_000))
    limit_memory(1 << 30)  # the distances would take 80 GB
    rows = od.KNNRegressor(10, device="cuda").fit(x, x[:, 0]).kneighbors(queries)[1]
    assert_array_equal(rows, od.KNNRegressor(10).fit(x, x[:, 0]).kneighbors(queries)[1])


def test_bad_cells_and_misplaced_queries_are_refused():
    x, queries = points("plain", 3, 30)
    with pytest.raises(od.InputError, match='Fit with device="cuda"'):
        od.KNNRegressor().fit(x, x[:, 0]).predict(cupy.asarray(queries))
    model = od.KNNRegressor().fit(cupy.asarray(x), x[:, 0])
    queries[2, 1] = x[2, 1] = np.nan
    for call in (
        lambda: model.predict(cupy.asarray(queries)),
        lambda: model.kneighbors(cupy.asarray(queries)),
        lambda: model.fit(cupy.asarray(x), x[:, 0]),
    ):
        with pytest.raises(od.InputError, match=r'"x1" holds a missing.*index 2'):
            call()
