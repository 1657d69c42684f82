"""A table whose pieces differ as much as they can, and what must equal what."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

ROWS = 6000
CLASSES = {"weights": "w", "loss": {"Yes": "4 + z^2"}, "prior": {"Yes": 0.1}}
FITS = {
    "least-squares": ("y ~ x * zone + poly(z, 2) + C(w)", {"weights": "w"}),
    "logistic": (
        "late ~ x + zone + bs(z, 4)",
        CLASSES | {"offset": "x / 7", "positive": "No"},
    ),
    "lda": ("kind ~ x + z + I(2 * z) + zone", {}),
    "qda": ("late ~ x + scale(z)", {"sensitivity": 0.8}),
    "naive-bayes": ("kind ~ x + zone", {"smoothing": 1}),
    "indicator": ("kind ~ x + z", {}),
    "knn": ("late ~ x + z", {"k": 5}),
}


# Each takes a route of its own through the method or the reading.
HARD = [
    ('late ~ z + I(kind == "c")', "logistic"),
    ("kind ~ x + z", "logistic"),
    ("y ~ x + I(x + 1e-7 * z) + I(2 * x)", "least-squares"),
    ("I(w > 1) ~ scale(x) + zone", "least-squares"),
    ("C(w) ~ x + z", "qda"),
    ("y ~ . - id", None),
    ("y ~ id", None),
    ("y ~ x + z", "quantile"),
]


# Comparisons, each of which splits or judges the rows in a way of its own.
PLANS = {
    "shuffled": ("late ~ x + zone + scale(z)", ["logistic", "knn"], CLASSES | {"k": 9}),
    "repeated": ("kind ~ x + z", ["lda"], {"repeats": 2}),
    "grouped": ("late ~ x + z", ["lda", "knn"], {"group": "w"}),
    "timed": ("late ~ x + zone", ["lda"], {"time": "y", "sensitivity": 0.7}),
    "median": ("y ~ ns(x, 2)", ["quantile"], {"loss": "absolute", "offset": "z / 2"}),
    "rare": ("y ~ x + C(I(z > 3)) * zone", ["least-squares"], {"weights": "w"}),
}


def table():
    """Sorted by class, with gaps, and with a level and a spelling that come last."""
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, ROWS))
    score = x + z / 2 + rng.logistic(size=ROWS)
    order = np.argsort(score)
    x, z, score = x[order], z[order], score[order]
    zone = rng.choice(["north", "south"], ROWS).astype("U5")
    zone[-200::5], zone[-3:] = "east", "NORTH"
    zone[rng.choice(ROWS, 12)] = "east"
    x[1000:1900] = np.nan  # some pieces have no row to use
    columns = {
        "id": [f"{row:05}" for row in range(ROWS)],
        "x": x,
        "z": z,
        "zone": zone,
        "w": rng.integers(0, 4, ROWS),
        "y": score + noise,
        "late": np.where(score > 0, "Yes", "No"),
        "kind": np.array(["a", "b", "c"])[np.searchsorted([-1, 1], score)],
    }
    return pl.DataFrame(columns, nan_to_null=True)


def everything_in(evaluation):
    """Its metrics and its curves."""
    found, question = [evaluation.to_dict()], evaluation.question
    if question.classes:
        first = question.classes[0]
        found += [evaluation.by_class(), evaluation.calibration(first)]
    return found


def assert_close(found, expected, tolerance=1e-9):
    """Nested results. The floor is for what is zero but for rounding."""
    if isinstance(expected, pl.DataFrame):
        assert_frame_equal(found, expected, rel_tol=tolerance, abs_tol=1e-12)
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        # The path to the maximum depends on the sample that it starts from.
        for key in expected.keys() - {"iterations", "steps"}:
            assert_close(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-12)
    else:
        assert found == expected
