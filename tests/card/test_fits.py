"""The estimators and `od.fit` give the CPU's answers, and do the work on the card."""

import pickle
import re
import sys
import types
import warnings
from pathlib import Path

import cupy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import oddsmith as od
from oddsmith.compute import blocks
from oddsmith.compute.cuda import streaming
from oddsmith.compute.device import using

from .conftest import REAL, real, simulated

ROWS = 100_003 if REAL else 150
OUTPUTS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
MODELS = [
    (od.LeastSquares(), 0),
    (od.Logistic(), 2),
    (od.Logistic(ridge=1), 3),
    (od.LDA(), 3),
    (od.LDA(shrinkage="auto"), 2),
    (od.QDA(), 3),
    (od.NaiveBayes(), 3),
    (od.IndicatorRegression(), 3),
]
models = pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)


def sample(classes, rows=ROWS, columns=12):
    rng = np.random.default_rng(classes)
    x = rng.normal(size=(rows, columns))
    y = x[:, 0] + 2 * rng.normal(size=rows)
    x[:, -1] += 1e4
    y = np.digitize(y, np.linspace(-1, 1, classes - 1)) if classes else y
    return x, y, rng.uniform(0.5, 2, rows)


def assert_close(model, found, expected, name=""):
    """To 1e-9 for a direct fit and 1e-7 for an iterative one, of the largest entry."""
    limit = 1e-7 if isinstance(model, od.Logistic) else 1e-9
    size = np.nanmax(np.abs(expected), initial=0)
    assert_allclose(found, expected, rtol=0, atol=limit * size, err_msg=name)


def assert_same_fit(found, expected):
    names = [name for name in vars(expected) if re.fullmatch("[a-z].*_", name)]
    assert len(names) > 4
    for name in set(names) - {"n_iter_"}:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert type(ours) is type(theirs)
        if np.asarray(theirs).dtype.kind == "f" and np.size(theirs):
            assert_close(expected, ours, theirs, name)
        elif not isinstance(theirs, dict):
            assert_array_equal(ours, theirs, name)


@models
def test_arrays_on_the_card_give_answers_there(model, classes, launched):
    data = sample(classes)
    expected = clone(model).fit(*data)
    found = clone(model).fit(*map(cupy.asarray, data))
    assert launched
    assert_same_fit(found, expected)
    queries = data[0][:70]
    for name in (*OUTPUTS, "transform", "fitted_values"):
        if hasattr(model, name):
            answer = getattr(found, name)(cupy.asarray(queries))
            assert_close(model, answer.get(), getattr(expected, name)(queries), name)
    launched.clear()
    restored = pickle.loads(pickle.dumps(found))
    assert_close(model, restored.predict(queries), expected.predict(queries))
    assert not launched


@models
def test_host_arrays_go_through_in_blocks(model, classes, launched, monkeypatch):
    x, y, _ = sample(classes)
    x = x.astype(np.float32)[:, :-1]
    monkeypatch.setattr(streaming, "_BLOCK_BYTES", 60 * len(x))
    expected, found = clone(model).fit(x, y), clone(model).set_params(device="cuda")
    assert_same_fit(found.fit(x, y), expected)
    assert len(launched) >= 2
    launched.clear()
    answer = found.predict(x)
    assert type(answer) is np.ndarray and len(launched) == 2
    assert_close(model, answer, expected.predict(x))


@pytest.mark.parametrize("kind", [od.LeastSquares, od.QDA, od.NaiveBayes])
def test_a_long_array_on_the_card_is_cut_into_blocks(kind, monkeypatch):
    data = sample(0 if kind is od.LeastSquares else 2)
    monkeypatch.setattr(blocks, "_CARD_ROWS", ROWS // 2 + 1)
    expected, found = kind().fit(*data), kind().fit(*map(cupy.asarray, data))
    assert_same_fit(found, expected)
    answer = found.predict(cupy.asarray(data[0])).get()
    assert_close(found, answer, expected.predict(data[0]))


@simulated
@pytest.mark.parametrize(
    ("kind", "classes"),
    [(od.LeastSquares, 0), (od.Logistic, 2), (od.LDA, 3), (od.NaiveBayes, 3)],
)
def test_a_fit_on_the_card_moves_no_column(kind, classes, monkeypatch):
    # Enough rows for logistic regression to start from a sample.
    data = sample(classes, 4200, 3)
    monkeypatch.setattr("oddsmith.compute.cuda.products._DEPTH", 2048)
    given = [*map(cupy.asarray, data)]
    cupy.card.largest_copy = 0
    found = kind().fit(*given)
    assert cupy.card.largest_copy <= 16 * 16 * 8  # a tile of the summary
    assert_same_fit(found, kind().fit(*data))


@simulated
def test_blocks_that_fit_are_sent_once():
    x, y, _ = sample(2, 400)
    before = cupy.card.uploaded
    assert od.Logistic(device="cuda").fit(x, y).n_iter_ > 2
    assert x.nbytes < cupy.card.uploaded - before < 1.5 * x.nbytes


def test_rows_larger_than_the_card(limit_memory, monkeypatch):
    x, y, _ = sample(0, 4_000_000 if REAL else 6000, 6)
    if not REAL:
        monkeypatch.setattr("oddsmith.compute.cuda.products._DEPTH", 256)
    limit_memory(x.nbytes // 2)
    found = od.LeastSquares(device="cuda").fit(x, y)
    assert_same_fit(found, od.LeastSquares().fit(x, y))


def test_too_little_memory_is_an_error(limit_memory):
    x, y = map(cupy.asarray, sample(0)[:2])
    limit_memory(512)
    with pytest.raises(od.InputError, match=r"too little free memory.*NumPy array"):
        od.LeastSquares().fit(x, y)


def test_only_the_cards_lack_of_memory_is_blamed_on_it():
    with pytest.raises(od.InputError, match="too little free"), using("cuda"):
        raise MemoryError("std::bad_alloc")
    with pytest.raises(MemoryError), using("cuda"):
        raise MemoryError("Unable to allocate 8 TiB for an array")


@pytest.mark.parametrize(
    ("kind", "trouble"),
    [
        (od.LeastSquares, "aliased"),
        (od.LeastSquares, "collinear"),
        (od.LDA, "aliased"),
        (od.NaiveBayes, "constant"),
        (od.Logistic, "collinear"),
        (od.Logistic, "separated"),
    ],
)
def test_the_accurate_routes(kind, trouble):
    x, y, _ = sample(
        0 if kind is od.LeastSquares else 2,
        60 if trouble == "separated" else 900 if kind is od.LeastSquares else 150,
        5,
    )
    x[:, 2] = {
        "aliased": x[:, 0] - x[:, 1],
        "collinear": x[:, 1] + 1e-4 * x[:, 2],
        "constant": 0.1,
        "separated": y + 0.1 * x[:, 2],
    }[trouble]
    with warnings.catch_warnings(action="ignore", category=od.OddsmithWarning):
        expected, found = kind().fit(x, y), kind().fit(cupy.asarray(x), cupy.asarray(y))
    assert bool(expected.notes_) == (trouble != "collinear")
    if trouble == "constant":
        assert_array_equal(np.isinf(found.var_), np.isinf(expected.var_))
        found.var_[:, 2] = expected.var_[:, 2] = 0
    assert_same_fit(found, expected)


@pytest.mark.parametrize(
    "labels", [[3, 7], [-1.0, 1.0], [False, True], [5, 10**6], ["no", "yes"]], ids=str
)
def test_labels_come_back(labels):
    x, codes, _ = sample(2, 60, 3)
    y, words = np.array(labels)[codes], isinstance(labels[0], str)
    found = od.LDA().fit(cupy.asarray(x), y if words else cupy.asarray(y))
    answer = found.predict(cupy.asarray(x))
    assert_array_equal(
        answer if words else answer.get(), od.LDA().fit(x, y).predict(x), strict=True
    )


def test_offsets_and_zero_weights():
    x, y, weight = sample(0)
    for weight[3] in (1, 0):
        expected = od.LeastSquares().fit(x, y, weight, offset=weight)
        given = [*map(cupy.asarray, (x, y, weight))]
        found = od.LeastSquares().fit(*given, offset=given[2])
        answer = found.predict(given[0], offset=given[2]).get()
        assert_close(found, answer, expected.predict(x, weight))


def test_partial_fit_takes_batches_from_either_place():
    x, y, _ = sample(3)
    model = od.LDA().partial_fit(x[:70], y[:70], classes=[0, 1, 2])
    later = np.flatnonzero(y[70:]) + 70  # without the first class
    model.partial_fit(cupy.asarray(x[later]), cupy.asarray(y[later]))
    rows = np.r_[:70, later]
    assert_same_fit(model, od.LDA().fit(x[rows], y[rows]))


def test_categories_sparse_matrices_and_frames(launched):
    x, y, weight = sample(3, 120, 3)
    x[:, 1] = x[:, 1] > 0
    for chosen in ([1], [0, 1, 2]):
        z = x if chosen == [1] else x > 0
        model = od.NaiveBayes(categorical_features=chosen)
        found = clone(model).fit(*map(cupy.asarray, (z, y, weight)))
        answer = found.predict_proba(cupy.asarray(z)).get()
        assert_close(model, answer, model.fit(z, y, weight).predict_proba(z))
    for z in (sparse.csr_array(x[:, :1] * (x[:, :1] > 1.6)), pd.DataFrame(x)):
        launched.clear()
        found = od.LDA(device="cuda").fit(z, y).predict_proba(z)
        assert {"products._products", "scores._linear"} <= set(launched)
        assert_close(model, found, od.LDA().fit(z, y).predict_proba(z))


def test_the_bayes_decision():
    x, y, _ = sample(2)
    model = od.BayesDecision(od.LDA(), loss={1: 4})
    found = clone(model).fit(cupy.asarray(x), cupy.asarray(y))
    assert_array_equal(found.predict(cupy.asarray(x)).get(), model.fit(x, y).predict(x))
    assert found.score(cupy.asarray(x), cupy.asarray(y)) == model.score(x, y)


@pytest.mark.parametrize("kind", [od.LeastSquares, od.Logistic, od.QDA, od.NaiveBayes])
@pytest.mark.parametrize(
    ("spoiled", "value"), [(0, np.nan), (0, np.inf), (1, np.nan), (2, -1)]
)
def test_bad_cells_get_the_same_message(kind, spoiled, value):
    data = [part.astype(float) for part in sample(2, 40, 3)]
    model = kind().fit(*data)
    data[spoiled].ravel()[7] = value
    for name, count in [("predict", 1)] * (spoiled == 0) + [("fit", 3)]:
        with pytest.raises(od.InputError) as expected:
            getattr(model, name)(*data[:count])
        with pytest.raises(od.InputError, match=re.escape(str(expected.value))):
            getattr(model, name)(*map(cupy.asarray, data[:count]))


def test_what_cannot_run_on_the_card_is_refused():
    x, y = map(cupy.asarray, sample(0, 30, 3)[:2])
    for call, message in [
        (lambda: od.QuantileRegression().fit(x, y), "cannot be fitted on a GPU"),
        (lambda: od.LeastSquares(device="cpu").fit(x, y), 'device is "cpu"'),
        (lambda: od.LeastSquares().fit(y, y), r"X has shape \(30,\)"),
        (lambda: od.LeastSquares().fit(x, y[1:]), "y has 29"),
        (lambda: od.LeastSquares().fit(x, y).predict(x[:, 1:]), "has 2 features"),
    ]:
        with pytest.raises(od.InputError, match=message):
            call()


@simulated
def test_an_old_card_is_refused(monkeypatch):
    monkeypatch.setattr(cupy.card, "capability", "75")
    with pytest.raises(od.InputError, match=r"capability 7\.5"):
        od.LDA(device="cuda").fit(*sample(2))


class Tensor:
    """What oddsmith uses of PyTorch's."""

    __cuda_array_interface__ = dtype = None

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad = array, requires_grad

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self):
        assert not self.requires_grad
        return self.array.__dlpack__()

    def detach(self):
        return Tensor(self.array)


@simulated
def test_a_tensor_gives_a_tensor(monkeypatch):
    torch = types.SimpleNamespace(Tensor=Tensor, from_dlpack=Tensor)
    monkeypatch.setitem(sys.modules, "torch", torch)
    x, y, _ = sample(2, 20, 3)
    given = Tensor(cupy.asarray(x), requires_grad=True), Tensor(cupy.asarray(y))
    answer = od.LDA().fit(*given).predict(given[0])
    assert_array_equal(answer.array.get(), od.LDA().fit(x, y).predict(x))
    found = od.KNNClassifier().fit(*given)
    assert found._fit.x.data.ptr == given[0].array.data.ptr
    assert [type(part) for part in found.kneighbors(given[0])] == [Tensor, Tensor]


@real
def test_pytorch_on_a_stream_of_its_own():
    torch = pytest.importorskip("torch")
    x, y, _ = sample(2)
    with torch.cuda.stream(torch.cuda.Stream()):
        given = torch.tensor(x, device="cuda", requires_grad=True) * 1
        model = od.LDA().fit(given, torch.tensor(y, device="cuda"))
        answer = model.predict_proba(given).cpu().numpy()
    assert_close(model, answer, od.LDA().fit(x, y).predict_proba(x))


@pytest.fixture
def frame():
    pytest.importorskip("polars")
    x, y, weight = sample(2, 90, 3)
    return pd.DataFrame(
        {
            "a": x[:, 0],
            "b": x[:, 1],
            "g": np.where(x[:, 2] > 1e4, "u", "v"),
            "y": y,
            "w": weight,
        }
    )


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("a ~ b + g", "least-squares", {"weights": "w"}),
        ("y ~ a + g", "logistic", {"offset": "b", "positive": 0}),
        ("y ~ a + g", "indicator", {"prior": {0: 0.3, 1: 0.7}}),
        ("y ~ a + g", "naive-bayes", {"sensitivity": 0.8}),
        ("y ~ 1", "logistic", {}),
        ("y ~ a + b", "qda", {"shrinkage": 0.5}),
        ("y ~ a + g", "knn", {"k": 15}),
    ],
)
def test_a_formula(formula, method, options, frame, launched, tmp_path):
    expected = od.fit(formula, frame, method, **options).predict(frame[:9])
    assert not launched
    model = od.fit(formula, frame, method, device="cuda", **options)
    assert launched
    with warnings.catch_warnings(action="ignore", category=od.OddsmithWarning):
        model.save(tmp_path / "model")
    for found in (model, od.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(found.predict(frame[:9]), expected, rtol=1e-9)


def test_a_file_in_pieces_from_the_command_line(
    frame, launched, tmp_path, monkeypatch, capsys
):
    from oddsmith.cli.commands import app

    frame.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setenv("ODDSMITH_STREAM_MB", "0")
    monkeypatch.setattr("oddsmith.tables.batches.PIECE_BYTES", 2000)
    printed = []
    for device in ("cpu", "cuda"):
        arguments = ["fit", str(tmp_path / "rows.csv"), "y ~ a + g", "--method", "lda"]
        app([*arguments, "--device", device], standalone_mode=False)
        printed.append(capsys.readouterr().out)
        assert (len(launched) > 2) == (device == "cuda")
    assert printed[0] == printed[1] != ""
    with pytest.raises(od.InputError, match="Quantile regression has no GPU path"):
        od.fit("a ~ b", frame, "quantile", device="cuda")


def test_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text(encoding="utf-8")
    namespace = {}
    for code in re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        exec(code, namespace)
    assert isinstance(namespace["probabilities"], cupy.ndarray)
