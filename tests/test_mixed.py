"""Categories held as entries, and sparse arrays, give what dense columns give."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import oddsmith as od
from oddsmith.compute import blocks, exact
from oddsmith.tables import design


def table(rows, levels):
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, rows))
    g, h = (
        rng.integers(levels, size=rows),
        np.where(rng.random(rows) < 0.6, 5, rng.integers(9, size=rows)),
    )
    three = (np.c_[u, np.sin(g), h / 9] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    columns = {
        "u": u + 1e6,
        "v": v,
        "g": g,
        "h": h,
        "s": v > 0.5,
        "w": rng.uniform(1, 2, rows),
    }
    return pd.DataFrame(
        {
            **columns,
            "three": three,
            "two": three == 1,
            "number": u + np.sin(g) + rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize(
    "right", ["C(g) + u + C(h) + s", "C(h) * s + C(g):poly(v, 2) - 1", "C(g)"]
)
@pytest.mark.parametrize(
    ("left", "method", "options"),
    [
        ("number", "least-squares", {"offset": "v"}),
        ("two", "logistic", {"offset": "v"}),
        ("three", "logistic", {}),
        ("three", "lda", {}),
        ("three", "qda", {}),
    ],
)
def test_entries_equal_indicator_columns(monkeypatch, left, right, method, options):
    frame = table(6000, 11)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 9000)
    dense = od.fit(f"{left} ~ {right}", frame, method, weights="w", **options)
    expected = dense.predict(frame)
    monkeypatch.setattr(design, "_SMALL_CELLS", 0)
    mixed = od.fit(f"{left} ~ {right}", frame, method, weights="w", **options)
    pd.testing.assert_frame_equal(mixed.coefficients(), dense.coefficients(), rtol=1e-6)
    for model in (mixed, dense):
        pd.testing.assert_frame_equal(model.predict(frame), expected, rtol=1e-7)


def test_many_levels_are_never_expanded():
    frame = table(200_000, 400)
    tracemalloc.start()
    od.fit("two ~ u + C(g)", frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * 200_000 * 400


@pytest.mark.parametrize(
    "kind", [od.LeastSquares, od.Logistic, od.LDA, od.QDA, od.KNNRegressor]
)
def test_a_sparse_array_equals_its_dense_form(kind):
    rng = np.random.default_rng(0)
    x = sparse.random_array((8000, 30), density=0.05, rng=rng)
    y, weight = rng.integers(2, size=8000), rng.integers(3, size=8000)
    method = getattr(kind, "predict_proba", kind.predict)
    found, expected = (method(kind().fit(a, y, weight), a) for a in (x, x.toarray()))
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("target", ["number", "two"])
def test_nested_categories_are_aliased_without_the_exact_route(monkeypatch, target):
    frame = table(40_000, 60).assign(region=lambda f: f.g // 20)
    monkeypatch.setattr(exact, "exact_products", None)
    model = od.fit(f"{target} ~ C(g) + C(region) + u", frame)
    assert [note.split(" is ")[0] for note in model.notes] == [
        '"C(region)[1]"',
        '"C(region)[2]"',
    ]
    assert '"C(g)[20]"' in model.notes[0]
    found = model.coefficients().dropna().reset_index(drop=True)
    pd.testing.assert_frame_equal(
        found, od.fit(f"{target} ~ C(g) + u", frame).coefficients(), rtol=1e-6
    )


def test_a_nearly_aliased_column_is_kept():
    u, small, noise = np.random.default_rng(0).normal(size=(3, 20_000))
    model = od.LeastSquares().fit(np.c_[u, u + 1e-8 * small], small + noise)
    assert model.coef_[1] == pytest.approx(1e8, rel=0.03)


def test_a_sparse_float32_sum_is_aliased():
    rng = np.random.default_rng(0)
    x = sparse.random_array((8000, 30), density=0.05, rng=rng, dtype=np.float32).tocsc()
    x = sparse.hstack([x, x[:, [0]] + x[:, [1]]], format="csr")
    with pytest.warns(od.OddsmithWarning, match='"x30" is aliased'):
        od.LeastSquares().fit(x, rng.normal(size=8000))
