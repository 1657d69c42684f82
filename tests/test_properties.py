"""What must not change a method's answer, for every method, on seeded tables."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as od
from oddsmith.compute import blocks

CASES = [
    ("least-squares", "number", {"frequency": True}),
    ("quantile", "number", {"quantile": 0.3}),
    ("knn", "number", {"k": 6}),
    ("knn", "number", {"k": 6, "loss": "absolute", "weighting": "distance"}),
    ("logistic", "two", {}),
    ("logistic", "three", {}),
    ("logistic", "three", {"firth": True}),
    ("indicator", "three", {}),
    ("lda", "three", {}),
    ("lda", "three", {"rank": 1, "shrinkage": "auto"}),
    ("qda", "three", {}),
    ("qda", "two", {"shrinkage": 0.3}),
    ("naive-bayes", "three", {}),
    ("knn", "three", {"k": 5}),
]
pytestmark = [
    pytest.mark.parametrize("seed", range(2)),
    pytest.mark.parametrize(
        ("method", "target", "options"), CASES, ids=lambda value: str(value)[:40]
    ),
]


def table(seed):
    rng = np.random.default_rng(seed)
    rows = 330
    # Multiples of 1/1024, so that a shift by a timestamp is exact.
    u, v, w = np.round(rng.normal(size=(3, rows)) * 1024) / 1024
    g = rng.integers(3, size=rows)
    three = (np.c_[u, v + g / 2, w - u] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return pd.DataFrame(
        {
            "u": u,
            "v": v + u / 2,
            "w": w,
            "g": np.array(["p", "q", "r"])[g],
            "number": u - w + g + rng.normal(size=rows),
            "three": np.array(["a", "b", "c"])[three],
            "two": np.where(three == 0, "a", "b"),
            "count": rng.integers(4, size=rows),
        }
    )


@pytest.fixture
def answer(method, target, options):
    def answer(frame, new, **extra):
        model = od.fit(f"{target} ~ u + v + w + g", frame, method, **options, **extra)
        return model.predict(new).drop(columns="problem"), model.coefficients()

    return answer


def assert_same(found, expected):
    # Iterative fits stop within about 1e-9, and the rest are far closer.
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-9)


def test_shifting_and_rescaling_columns(answer, seed):
    def moved(frame):
        return frame.assign(u=frame.u + 1.7e9, v=frame.v * 1e-9, w=frame.w * -1e12)

    frame, new = table(seed), table(9)
    (found, terms), (expected, before) = (
        answer(moved(frame), moved(new)),
        answer(frame, new),
    )
    assert_same(found, expected)
    slopes = terms.term != "Intercept"
    assert_same(terms.loc[slopes, ["p_value"]], before.loc[slopes, ["p_value"]])


def test_reordering_rows_and_columns(answer, seed):
    frame, new = table(seed), table(9)
    shuffled = frame.sample(frac=1, random_state=seed).iloc[:, ::-1]
    for found, expected in zip(
        answer(shuffled, new.iloc[:, ::-1]), answer(frame, new), strict=True
    ):
        assert_same(found, expected)


def test_renaming_classes_and_levels(answer, seed, options):
    names = {"a": "z", "b": "y", "c": "x"}
    if "shrinkage" not in options:  # a diagonal target is one for the baseline chosen
        names |= {"p": "t"}
    frame, new = table(seed), table(9)
    found, expected = (
        answer(frame.replace(names), new.replace(names))[0],
        answer(frame, new)[0].replace(names),
    )
    renamed = {
        f"{kind}_{old}": f"{kind}_{name}"
        for old, name in names.items()
        for kind in ("p", "fitted")
    }
    assert_same(found, expected.rename(columns=renamed)[found.columns])


def test_weights_are_repeated_rows(answer, seed):
    frame, new = table(seed), table(9)
    repeated = frame.loc[frame.index.repeat(frame["count"])]
    for found, expected in zip(
        answer(frame, new, weights="count"), answer(repeated, new), strict=True
    ):
        assert_same(found, expected)


@pytest.mark.parametrize("cells", [1, 333])
def test_any_block_size(answer, seed, cells, monkeypatch, target):
    frame, new = table(seed).sort_values(target), table(9)
    whole = answer(frame, new)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", cells)
    for found, expected in zip(answer(frame, new), whole, strict=True):
        assert_same(found, expected)


def test_saving_and_loading_changes_no_bit(
    method, target, options, seed, tmp_path, recwarn
):
    model = od.fit(
        f"{target} ~ poly(u, 2) + scale(v) + w + g", table(seed), method, **options
    )
    model.save(tmp_path / "m.oddsmith")
    loaded = od.load(tmp_path / "m.oddsmith")
    pd.testing.assert_frame_equal(
        loaded.predict(table(9)), model.predict(table(9)), check_exact=True
    )
    assert (str(loaded), loaded.to_dict()) == (str(model), model.to_dict())
    assert any("holds the training rows" in str(w.message) for w in recwarn) == (
        method == "knn"
    )
    assert max(map(len, str(model).splitlines())) <= 80
