"""Neighbours against a plain search of every row, on data that strains each index."""

import os
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import oddsmith as od
from oddsmith.compute import blocks, cells, grid, plan, screen, search, simd, tree


def points(kind, rows, columns, rng):
    x = rng.normal(size=(rows, columns))
    match kind:
        case "heavy tails":
            return rng.standard_cauchy(x.shape)
        case "tight clusters":
            return (
                1e-4 * x
                + 100
                * np.random.default_rng(0).normal(size=(6, columns))[
                    rng.integers(6, size=rows)
                ]
            )
        case "grid":
            return rng.integers(3, size=x.shape) / 10
        case "mostly zero":
            return x * (rng.random(x.shape) < 0.3 / columns)
        case "timestamp":
            x[:, 0] = 1.7e9 + 1e5 * x[:, 0]
        case "sorted":
            x += np.linspace(0, 50, rows)[:, None]
    return x


def members(squares, weight, k):
    """Every row as near as the one at which the weight reaches k."""
    order = np.argsort(squares, axis=1)
    last = (np.cumsum(weight[order], axis=1) >= k - 1e-9).argmax(axis=1)
    rows = np.arange(len(squares))
    return squares <= squares[rows, order[rows, last], None] * (1 + 1e-10)


KINDS = [
    "normal",
    "heavy tails",
    "tight clusters",
    "grid",
    "mostly zero",
    "timestamp",
    "sorted",
]


@pytest.mark.parametrize("columns", [1, 3, 9, 37])
@pytest.mark.parametrize("kind", KINDS)
def test_the_nearest_rows_are_exact(kind, columns):
    rng = np.random.default_rng(columns)
    x, queries = points(kind, 2500, columns, rng), points(kind, 150, columns, rng)
    queries[:3] *= 1000
    distances = cdist(queries, x)
    model = od.KNNRegressor().fit(x, rng.normal(size=len(x)))
    for k in (1, 10, 130, 700):
        found, rows = model.kneighbors(queries, k)
        np.testing.assert_allclose(found, np.sort(distances)[:, :k], rtol=1e-13)
        np.testing.assert_allclose(
            np.take_along_axis(distances, rows, axis=1), found, rtol=1e-13
        )
        assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("columns", [2, 12])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_votes_and_leave_one_out_count_every_tied_row(kind, weighted, columns):
    rng = np.random.default_rng(columns)
    x, y = points(kind, 700, columns, rng), rng.integers(3, size=700)
    weight = rng.choice([0.1, 0.5, 3], 700) if weighted else np.ones(700)
    squares = cdist(x, x, "sqeuclidean")
    model = od.KNNClassifier(6).fit(x, y, weight if weighted else None)
    for found, own in ((model.predict_proba(x), 0), (model.leave_one_out(), np.inf)):
        np.fill_diagonal(squares, own)
        votes = (members(squares, weight, 6) * weight) @ np.eye(3)[y]
        np.testing.assert_allclose(
            found, votes / votes.sum(axis=1, keepdims=True), atol=1e-12
        )


@pytest.mark.parametrize("kind", ["normal", "grid"])
@pytest.mark.parametrize("k", [4, 7])
def test_the_median_is_that_of_the_repeated_rows(kind, k):
    rng = np.random.default_rng(k)
    x, y, weight = (
        points(kind, 300, 3, rng),
        rng.normal(size=300).round(1),
        rng.integers(1, 3, 300),
    )
    squares = cdist(x, x, "sqeuclidean")
    model = od.KNNRegressor(k, loss="absolute").fit(x, y, weight)
    for found, own in ((model.predict(x), 0), (model.leave_one_out(), np.inf)):
        np.fill_diagonal(squares, own)
        expected = [
            np.median(np.repeat(y, near * weight))
            for near in members(squares, weight, k)
        ]
        np.testing.assert_allclose(found, expected, atol=1e-14)


def test_of_rows_at_one_distance_the_earlier_are_listed():
    x = np.tile([[1.0], [-1.0], [5.0]], (200, 1))
    model = od.KNNRegressor(3).fit(x, np.zeros(600))
    assert model.kneighbors([[0], [5]])[1].tolist() == [[0, 1, 3], [2, 5, 8]]
    assert model.kneighbors()[1][[2, 599]].tolist() == [[5, 8, 11], [2, 5, 8]]


@pytest.mark.parametrize("columns", [3, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_a_few_queries_get_the_answers_that_many_do(kind, columns, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 4000)
    rng = np.random.default_rng(columns)
    x, queries = points(kind, 3001, columns, rng), points(kind, 200, columns, rng)
    model = od.KNNRegressor(40).fit(np.asfortranarray(x), x[:, 0])
    scanned = model.kneighbors(queries[:5])
    for few, many in zip(scanned, model.kneighbors(queries), strict=True):
        np.testing.assert_array_equal(few, many[:5])


@pytest.mark.parametrize(("rows", "columns"), [(24, 2), (333, 1), (1000, 4)])
@pytest.mark.parametrize("kind", KINDS)
def test_more_queries_than_rows_get_the_answers_that_a_few_do(kind, rows, columns):
    rng = np.random.default_rng(columns)
    x, queries = points(kind, rows, columns, rng), points(kind, 1203, columns, rng)
    queries[::50] *= 1000
    for k in (1, 6, 23):
        model = od.KNNRegressor(k).fit(x, x[:, 0])
        scanned = model.kneighbors(queries[:100])
        found = model.kneighbors(queries)
        nearest = np.sort(cdist(queries, x))[:, :k]
        np.testing.assert_allclose(found[0], nearest, rtol=1e-13)
        for few, many in zip(scanned, found, strict=True):
            np.testing.assert_array_equal(few, many[:100])


@pytest.mark.parametrize("columns", [2, 4, 10])
def test_tied_rows_are_listed_as_a_stable_sort_lists_them(columns):
    rng = np.random.default_rng(columns)
    x, queries = (rng.integers(4, size=(n, columns)) for n in (2000, 200))
    order = np.argsort(cdist(queries, x, "sqeuclidean"), axis=1, kind="stable")
    model = od.KNNRegressor().fit(x, x[:, 0])
    for k in (1, 17, 300):
        np.testing.assert_array_equal(model.kneighbors(queries, k)[1], order[:, :k])


@pytest.mark.parametrize("standardize", [False, True])
def test_values_too_small_to_square_are_refused(standardize):
    x = np.random.default_rng(0).normal(size=(50, 2)) * [1e-170, standardize]
    with pytest.raises(od.InputError, match='"x0" differ by less than'):
        od.KNNRegressor(standardize=standardize).fit(x, np.arange(50))


def test_with_distance_weights_only_coinciding_rows_count():
    model = od.KNNRegressor(3, weights="distance").fit(
        [[0], [0], [1], [4]], [1, 3, 10, 20]
    )
    np.testing.assert_allclose(
        model.predict([[0], [2]]), [2, (1 / 2 + 3 / 2 + 10 + 20 / 2) / 2.5]
    )


def test_a_row_of_weight_zero_keeps_the_others_numbers():
    model = od.KNNRegressor(1).fit([[0], [1], [2]], [0, 1, 2], [0, 1, 1])
    assert model.kneighbors([[0], [2]])[1].tolist() == [[1], [2]]


def test_k_is_chosen_by_leave_one_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = np.sin(2 * x[:, 0]) + rng.normal(size=400) / 2
    errors = {
        k: np.mean((od.KNNRegressor(k).fit(x, y).leave_one_out() - y) ** 2)
        for k in (1, 3, 5, 9, 15, 25, 41, 65)
    }
    assert od.KNNRegressor("auto").fit(x, y).n_neighbors_ == min(errors, key=errors.get)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_mostly_duplicate_rows_are_not_quadratic(loss):
    rng = np.random.default_rng(0)
    x, y = rng.integers(2, size=(200_000, 3)), rng.normal(size=200_000)
    od.KNNRegressor(loss=loss).fit(x[:100], y[:100]).predict(x[:5])  # compiles
    start = time.process_time()
    found = od.KNNRegressor(loss=loss).fit(x, y).predict(x)
    assert (
        time.process_time() - start < 10
    )  # comparing each pair of twins takes minutes
    twins = y[(x == x[0]).all(axis=1)]
    assert found[0] == pytest.approx(
        np.median(twins) if loss == "absolute" else twins.mean()
    )


def test_ties_among_indicators_do_not_pass_for_a_blunt_screen(monkeypatch):
    monkeypatch.setattr(search, "Tree", None)  # which is slow in 300 columns
    rng = np.random.default_rng(0)
    x = np.eye(100)[rng.integers(100, size=(3200, 3))].reshape(3200, -1)
    y = rng.normal(size=3000)
    near = members(cdist(x[:200], x[200:], "sqeuclidean"), np.ones(3000), 10)
    found = od.KNNRegressor(10).fit(x[200:], y).predict(x[:200])
    np.testing.assert_allclose(found, near @ y / near.sum(axis=1), atol=1e-14)


def test_a_few_queries_with_ties_build_no_tree(monkeypatch):
    monkeypatch.setattr(search, "Tree", None)
    rng = np.random.default_rng(0)
    x, queries = (rng.integers(3, size=(rows, 12)) for rows in (3000, 31))
    order = np.argsort(cdist(queries, x, "sqeuclidean"), axis=1, kind="stable")
    found = od.KNNRegressor(20).fit(x, x[:, 0]).kneighbors(queries)[1]
    np.testing.assert_array_equal(found, order[:, :20])


@pytest.mark.parametrize("queries", [5, 300])
@pytest.mark.parametrize("kind", ["normal", "tight clusters", "heavy tails"])
def test_float32_rows_are_measured_in_float64(kind, queries):
    rng = np.random.default_rng(queries)
    x = (1e25 * points(kind, 2000, 21, rng)).astype(np.float32)  # no square fits
    asked = 1e25 * points(kind, queries, 21, rng)
    single, double = (
        od.KNNRegressor().fit(x.astype(kind), np.zeros(len(x))).kneighbors(asked)
        for kind in (np.float32, np.float64)
    )
    np.testing.assert_array_equal(single, double)
    np.testing.assert_allclose(single[0], np.sort(cdist(asked, x))[:, :5], rtol=1e-13)


def test_float32_rows_are_not_copied():
    x = np.random.default_rng(0).standard_normal((40_000, 100), np.float32)
    od.KNNRegressor().fit(x[:500], x[:500, 0]).predict(x[:100])  # compiles
    tracemalloc.start()
    od.KNNRegressor().fit(x, x[:, 0]).predict(x[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_float32_cell_is_named(value, order):
    x = np.ones((300, 9), np.float32, order)
    x[217, 4] = value
    with pytest.raises(od.InputError, match=r'"x4" holds .* index 217'):
        od.KNNRegressor().fit(x, np.arange(300))


def test_k_above_the_row_count_is_refused():
    with pytest.raises(od.InputError, match=r"k is 9, but .* only 4 rows.* at most 4"):
        od.KNNRegressor(9).fit(np.eye(4), np.arange(4))


@pytest.mark.parametrize("kind", KINDS)
def test_the_8_bit_screen_is_exact_even_where_it_is_no_use(kind, monkeypatch):
    if not simd.QUAD_BITS:
        pytest.skip("this processor has no 8-bit product")
    monkeypatch.setattr(plan, "_coarse_spare", lambda *_: 1.0)
    monkeypatch.setattr(plan.Plan, "coarse_pays", lambda *_: True)
    rng = np.random.default_rng(0)
    x, queries = points(kind, 5001, 43, rng), points(kind, 200, 43, rng)
    queries[:3] *= 1000
    found = od.KNNRegressor().fit(x, x[:, 0]).kneighbors(queries)[0]
    np.testing.assert_allclose(found, np.sort(cdist(queries, x))[:, :5], rtol=1e-13)


@pytest.mark.parametrize("columns", [8, 21])
@pytest.mark.parametrize("kind", KINDS)
def test_passing_cells_by_loses_no_neighbour(kind, columns, monkeypatch):
    monkeypatch.setattr(cells, "_LEAF", 20)
    monkeypatch.setattr(plan, "_dimensions", lambda *_: 99)
    monkeypatch.setattr(plan.Plan, "share_in_cells", lambda *_: 1.0)
    rng = np.random.default_rng(columns)
    x, queries = points(kind, 3000, columns, rng), points(kind, 200, columns, rng)
    queries[:3] *= 1000
    x[:3] *= 1e25  # where a projection's rounding is more than any reach
    queries[3:6] = x[:3]
    model, expected = od.KNNRegressor().fit(x, x[:, 0]), np.sort(cdist(queries, x))
    for k in (1, 12, 600, 3000):
        found = model.kneighbors(queries, k)[0]
        np.testing.assert_allclose(found, expected[:, :k], rtol=1e-13)


def test_only_rows_of_few_real_dimensions_are_put_in_cells():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(30_000, 30))
    flat = noise[:, :4] @ rng.normal(size=(4, 30)) + noise / 20
    for x, wanted in ((noise, False), (flat, True)):
        model = od.KNNRegressor().fit(x[:25_000], x[:25_000, 0])
        found = model.kneighbors(x[25_000:])[0][::50]
        assert bool(model._fit.voters.search._cells) == wanted
        expected = np.sort(cdist(x[25_000::50], x[:25_000]))[:, :5]
        np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize("columns", [9, 32, 77])
@pytest.mark.parametrize("stretch", [1, 3, 100])
@pytest.mark.parametrize("coarse", [False, True][: 1 + bool(simd.QUAD_BITS)])
def test_no_row_within_a_screens_horizon_is_left_out(coarse, stretch, columns):
    """Equal columns and too large a unit drive every integer sum to its limit."""
    rng = np.random.default_rng(columns)
    x, queries = (
        rng.normal(size=(rows, 1)) * rng.choice([-1, 1, 1, 1], size=(rows, columns))
        + 0.1 * rng.normal(size=(rows, columns))
        for rows in (1003, 101)
    )
    x[:300], queries[:30] = x[:300, :1], queries[:30, :1]
    unit = stretch * (grid.coarse_unit if coarse else grid.fine_unit)(x)
    index = screen.Screen(x, np.ones(columns), np.zeros(columns), unit, coarse=coarse)
    found, squares = index.nearest(queries, 40, needed=5), cdist(queries, x) ** 2
    assert found.rows.max() < len(x)
    assert np.mean(found.horizon > 0) > 0.5
    for own, rows, measured, horizon in zip(
        squares, found.rows, found.squares, found.horizon, strict=True
    ):
        kept = measured < np.inf
        np.testing.assert_allclose(measured[kept], own[rows[kept]], rtol=1e-13)
        assert np.delete(own, rows[kept]).min() >= horizon


@pytest.mark.parametrize("share", [0.06, 0.1, 0.3])
def test_light_rows_may_need_the_whole_table_as_candidates(share):
    rng = np.random.default_rng(0)
    x, y, queries = rng.normal(size=(100, 20)), rng.random(100), rng.random((50, 20))
    weight = np.full(100, share)
    near = members(cdist(queries, x, "sqeuclidean"), weight, 5)
    found = od.KNNRegressor(5).fit(x, y, sample_weight=weight).predict(queries)
    np.testing.assert_allclose(found, near @ y / near.sum(axis=1), rtol=1e-13)


@pytest.mark.skipif(simd.LANES < 8, reason="this processor has no AVX-512 to hide")
def test_the_screens_are_right_without_avx_512():
    features = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "horizon or 8_bit"]
    subprocess.run(command, env=os.environ | features, check=True)


def sparse_points(kind, rows, rng):
    x = rng.normal(size=(rows, 90)) * (rng.random((rows, 90)) < 0.04)
    match kind:
        case "indicators":
            x = (x != 0) * 1.0
        case "mostly empty":
            x[rng.random(rows) < 0.7] = 0
        case "timestamp":  # whose square swamps the others' in the screen
            x[:, 3] = 1.7e9 + rng.integers(3, size=rows)
        case "swamped twins":  # unequal rows with equal random scores
            x[:, 3] = 1e30
    return x


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "kind", ["normal", "indicators", "mostly empty", "timestamp", "swamped twins"]
)
def test_sparse_rows_have_the_neighbours_of_their_dense_form(kind, standardize):
    rng = np.random.default_rng(5)
    x, queries = sparse_points(kind, 900, rng), sparse_points(kind, 600, rng)
    y, weight = rng.integers(3, size=900), rng.choice([0, 0.5, 2], 900)
    dense, thin = (
        od.KNNClassifier(7, standardize=standardize).fit(form(x), y, weight)
        for form in (np.asarray, sparse.csr_array)
    )
    assert isinstance(thin._fit.voters.search, search.SparseSearch)
    distances = cdist(
        queries, x, "seuclidean", V=1 / dense._fit.scale.clip(1e-150) ** 2
    )
    for asked in (queries, sparse.coo_matrix(queries)):
        found, rows = thin.kneighbors(asked)
        expected = np.sort(distances[:, weight > 0])[:, :7]
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        np.testing.assert_allclose(
            np.take_along_axis(distances, rows, 1), found, rtol=1e-12
        )
        np.testing.assert_allclose(
            thin.predict_proba(asked), dense.predict_proba(asked)
        )
    np.testing.assert_allclose(thin.leave_one_out(), dense.leave_one_out())
    np.testing.assert_allclose(thin.kneighbors()[0], dense.kneighbors()[0], rtol=1e-12)


def test_sparse_rows_are_never_filled_in():
    rng = np.random.default_rng(0)
    x = sparse.random_array((5000, 1_000_000), density=2e-5, format="csr", rng=rng)
    model = od.KNNRegressor(3).fit(x[:300], rng.normal(size=300))
    model.predict(x[:2])  # compiles
    tracemalloc.start()
    rows = model.fit(x, rng.normal(size=5000)).kneighbors(x[:500])[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows[:, 0].tolist() == list(range(500))
    assert peak < 100e6


def test_a_missing_value_in_sparse_rows_is_named():
    x = sparse_points("normal", 600, np.random.default_rng(0))
    model = od.KNNRegressor().fit(sparse.csr_array(x), x[:, 0])
    x[17, 40] = np.nan
    for call in (model.predict, model.kneighbors, lambda x: model.fit(x, np.ones(600))):
        with pytest.raises(od.InputError, match=r'"x40" holds a missing .* index 17'):
            call(sparse.csr_array(x))


@pytest.mark.parametrize("kind", KINDS)
def test_many_queries_follow_the_few_that_went_first(kind):
    rng = np.random.default_rng(3)
    x, queries = points(kind, 3000, 20, rng), points(kind, 700, 20, rng)
    found = od.KNNRegressor(30).fit(x, x[:, 0]).kneighbors(queries)[0]
    np.testing.assert_allclose(found, np.sort(cdist(queries, x))[:, :30], rtol=1e-13)


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
def test_rows_with_indicators_fall_in_their_own_leaves(share):
    """A tree that divides ties, or sends them astray, is right but far slower."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random((30_000, 3)) < share, rng.random(30_000) / 100])
    built = tree.Tree(x, np.ones(4))
    first, last = built.edges[built.planes.leaves_of(x)].T
    place = np.argsort(built.ids)
    assert np.mean((first <= place) & (place < last)) > 0.95
    assert (last - first).max() <= 2 * tree.LEAF


def test_a_tree_on_rare_counts_finds_the_nearest_to_the_last_bit():
    rng = np.random.default_rng(0)
    x = (rng.random((14_000, 200)) < 0.01) * rng.integers(1, 9, 200) * 1.0
    found = tree.Tree(x, np.ones(200)).nearest(x[:40] + 0.25, 5)
    expected = np.sort(cdist(x[:40] + 0.25, x, "sqeuclidean"))[:, :5]
    np.testing.assert_array_equal(found.squares, expected)


def test_a_lopsided_tree_has_small_leaves_and_finds_the_nearest():
    rng = np.random.default_rng(0)
    x = np.c_[np.eye(300)[rng.integers(300, size=20_000)], rng.random(20_000) / 1e3]
    built = tree.Tree(x, np.ones(301))
    sizes = np.diff(built.edges[built.planes.leaves_of(x)])
    assert built.levels > 200 and sizes.max() <= 4 * tree.LEAF
    expected = np.sort(cdist(x[:40] + 0.25, x, "sqeuclidean"))[:, :5]
    np.testing.assert_allclose(built.nearest(x[:40] + 0.25, 5).squares, expected, 1e-13)


@pytest.mark.parametrize("centres", [20, 40, 100, 300])
def test_flat_rows_go_to_the_tree_and_clusters_do_not(centres):
    rng = np.random.default_rng(centres)
    flat = rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 14))
    assert not plan.Plan(flat, np.ones(14)).screens
    blobs = rng.uniform(-10, 10, (centres, 14))[rng.integers(centres, size=20_000)]
    assert plan.Plan(blobs + rng.normal(size=blobs.shape), np.ones(14)).screens
