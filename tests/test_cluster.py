"""Dask's arrays and frames, on a cluster of worker processes."""

import gc
import io
import os
import pickle
import sys

import numpy as np
import polars as pl
import pytest
from scale import FITS, HARD, PLANS, assert_close, table

import oddsmith as od
from oddsmith.compute import cluster
from oddsmith.compute.cluster import Partitions
from oddsmith.methods.scattered import ScatteredFit
from oddsmith.present import progress
from oddsmith.tables import batches

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
CHUNKS = (0, 1, 1500, 0, 499, 1000)


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frames():
    """The whole, and partitions: empty, of one class, and with their own categories."""
    whole = table().to_pandas()
    edges = [(0, 0), (0, 1000), (1000, 1900), (1900, 5000), (5000, 6000)]
    parts = dd.from_map(
        lambda e: whole[e[0] : e[1]].astype({"kind": "category"}), edges
    )
    return whole, parts


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=3000))
    x = rng.normal(size=(3000, 4)) + y[:, None] / 2
    weight = rng.integers(4, size=3000) / 2
    weight[0] = 0
    return x, y, weight


@pytest.mark.parametrize("method", FITS)
def test_frames(method, frames):
    (whole, parts), (formula, options) = frames, FITS[method]
    model, expected = (od.fit(formula, d, method, **options) for d in (parts, whole))
    tolerance = 1e-7 if method == "logistic" else 1e-9
    assert_close(model.to_dict(), expected.to_dict(), tolerance)
    lazy = model.predict(parts, keep="id")
    assert isinstance(lazy, dd.DataFrame)
    found = lazy.compute()
    assert found.index.equals(whole.index)
    assert_close(pl.from_pandas(found), model.predict(table(), keep="id"))
    assert_close(model.evaluate(parts).to_dict(), model.evaluate(whole).to_dict())


def test_text_is_kept_in_a_file_of_predictions(frames, tmp_path):
    model, keep = od.fit("y ~ z", table()), ["id", "kind"]
    model.write_predictions(frames[1], tmp_path / "out.parquet", keep=keep)
    assert_close(
        pl.read_parquet(tmp_path / "out.parquet"), model.predict(table(), keep=keep)
    )
    with pytest.raises(od.InputError, match="needs a Dask frame"):
        model.predict(frames[1]["z"])


@pytest.mark.parametrize(("formula", "method"), HARD[1:3])
def test_hard_fits(formula, method, frames):
    expected, found = (od.fit(formula, data, method).to_dict() for data in frames)
    assert_close(found, expected, 1e-7)


@pytest.mark.parametrize("plan", ["shuffled", "timed"])
def test_compare(plan, frames):
    formula, methods, options = PLANS[plan]
    expected, found = (
        od.compare(formula, data, methods, folds=2, **options).to_dict()
        for data in frames
    )
    assert_close(found, expected, 1e-7)


def test_rows_never_gather_on_the_client(monkeypatch):
    rng = np.random.default_rng(0)
    whole = pl.DataFrame(rng.normal(size=(40_000, 2)), ["u", "v"]).to_pandas()
    whole["late"] = whole.u + rng.logistic(size=len(whole)) > 0
    parts = dd.from_pandas(whole, npartitions=3).persist()
    computed, sizes = cluster._computed, []

    def measured(*arguments):
        sizes.append(len(pickle.dumps(found := computed(*arguments))))
        return found

    monkeypatch.setattr(cluster, "_computed", measured)
    formula = "late ~ u + ns(v, 2)"
    str(od.fit(formula, parts, sensitivity=0.9).evaluate(parts))
    assert od.fit("late ~ u + v", parts, "knn", k=3).evaluate(parts)["auc"] > 0.5
    assert 0 < max(sizes) < len(whole)  # less than a byte a row


def test_neighbours_choose_k_and_are_saved(frames, tmp_path):
    options = {"weights": "w", "prior": {"a": 0.2, "b": 0.3}}
    expected, model = (
        od.fit("kind ~ x + z", data[data.z > 0.5], "knn", **options) for data in frames
    )
    assert isinstance(model._predictor.fit, ScatteredFit)
    model.save(tmp_path / "m.oddsmith")
    loaded = od.load(tmp_path / "m.oddsmith")
    assert_close(loaded.to_dict(), expected.to_dict())
    assert_close(loaded.predict(table()), expected.predict(table()))


def test_k_is_chosen_on_the_same_sample():
    x = np.random.default_rng(0).normal(size=(25_000, 2)).round(2)
    expected, found = (
        od.KNNRegressor(3).fit(data, x[:, 0])._fit.tuning_rows()
        for data in (x, da.from_array(x, chunks=(9000, 2)))
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "kind",
    [
        od.LeastSquares,
        od.Logistic,
        od.IndicatorRegression,
        od.LDA,
        od.QDA,
        od.NaiveBayes,
    ],
)
def test_arrays(kind, arrays):
    x, y, weight = arrays
    parts = da.from_array(x, chunks=(CHUNKS, 2))
    model = kind().fit(parts, da.from_array(y, chunks=700), weight)
    expected = kind().fit(x, y, weight)
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, name):
            lazy, wanted = getattr(model, name)(parts), getattr(expected, name)(x)
            assert lazy.shape == wanted.shape
            assert_close(
                lazy.compute().ravel()[::7].tolist(),
                wanted.ravel()[::7].tolist(),
                1e-7 if kind is od.Logistic else 1e-9,
            )


def test_an_estimator_learns_categories_from_every_partition(frames):
    whole, parts = frames
    model, expected = (
        od.NaiveBayes().fit(data[["z", "kind"]], data["zone"])
        for data in (parts, whole)
    )
    found = model.predict_proba(parts[["z", "kind"]]).compute()
    np.testing.assert_allclose(
        found, expected.predict_proba(whole[["z", "kind"]]), rtol=1e-9
    )


@pytest.mark.parametrize(
    "model",
    [
        od.KNNClassifier(7),
        od.KNNRegressor(4, weights="distance", standardize=True),
        od.KNNRegressor(6, loss="absolute"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_neighbours_are_exact_with_ties(model, weighted, arrays):
    x, y, weight = arrays
    x, weight = x if model.standardize else x.round(), weight if weighted else None
    ask = getattr(model, "predict_proba", model.predict)
    model.fit(x, y, weight)
    expected, nearest = ask(x[::50]), model.kneighbors(x[::50])
    model.fit(da.from_array(x, chunks=(CHUNKS, 4)), y, weight)
    np.testing.assert_allclose(ask(x[::50]), expected, rtol=1e-9)
    queries = da.from_array(x[::50], chunks=((0, 25, 35), 4))
    found = da.compute(ask(queries), *model.kneighbors(queries))
    for pair in zip(found, [expected, *nearest], strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-9)


def test_neighbours_predict_lazily_and_outlive_their_estimator(arrays):
    x, y, _ = arrays
    parts = da.from_array(x, chunks=(1000, 4))
    model = od.KNNClassifier("auto").fit(parts, y)
    lazy, failing = (model.predict(data) for data in (parts, parts * np.nan))
    assert not isinstance(pickle.loads(pickle.dumps(model))._fit, ScatteredFit)
    del model
    gc.collect()
    np.testing.assert_array_equal(lazy, od.KNNClassifier("auto").fit(x, y).predict(x))
    with pytest.raises(od.InputError, match="missing value"):
        failing.compute()


def test_a_bad_cell_is_named(arrays):
    x = arrays[0].copy()
    x[2500, 1] = np.nan
    with pytest.raises(od.InputError, match=r'"x1" holds a missing .* index 2500'):
        od.Logistic().fit(da.from_array(x, chunks=(CHUNKS, 4)), arrays[1])


@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
def test_workers_read_files(name, client, tmp_path, monkeypatch):
    path = tmp_path / name
    getattr(table(), f"write_{name[4:]}")(path)
    expected = od.fit("y ~ x + zone", path)
    monkeypatch.setattr(batches, "PIECE_BYTES", 40_000)
    with od.on_cluster(client.scheduler.address):
        model = od.fit("y ~ x + zone", path)
        assert isinstance(model._study.training.cases.pieces, Partitions)
        assert_close(model.to_dict(), expected.to_dict())
        assert_close(model.predict(path), expected.predict(table()))
    with pytest.raises(od.InputError, match="no longer connected"):
        model.term_tests()


def test_results_outlive_the_cluster(client, tmp_path):
    table().write_parquet(path := tmp_path / "all.parquet")
    with od.on_cluster(client.scheduler.address):
        model = od.fit("kind ~ x + z", path, "lda")
        found = model.evaluate(path)
    assert "the cluster has closed" in str(model)
    assert str(found) == str(model.evaluate(path))
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
    with pytest.raises(od.InputError, match="no longer connected"):
        found.roc("a")
    with pytest.raises(od.InputError, match="no longer connected"):
        model.report(tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()


def test_columns_of_parquet_files_line_up(tmp_path):
    whole = table().drop_nulls()
    for at, part in enumerate(whole.iter_slices(500)):
        part.write_parquet(tmp_path / f"{at:02}.parquet")
    parts, used = dd.read_parquet(tmp_path), ["x", "z", "y"]
    model, expected = (od.LDA().fit(d[used], d["late"]) for d in (parts, whole))
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    found = od.LDA().fit(parts[["z"]], parts["late"]).predict(parts[["z"]])
    assert found.numblocks == (parts.npartitions,)


def test_a_file_that_vanishes_under_a_frame(tmp_path):
    for name in "ab":
        table().write_csv(tmp_path / f"{name}.csv")
    parts, model = dd.read_csv(tmp_path / "*.csv"), od.fit("y ~ z", table())
    (tmp_path / "b.csv").unlink()
    with pytest.raises(od.InputError, match=r"Cannot read .*b\.csv"):
        od.fit("y ~ z", parts)
    with pytest.raises(od.InputError, match=r"Cannot read .*b\.csv"):
        model.write_predictions(parts, tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_progress_shows_rows(frames, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    od.fit("y ~ z", frames[1])
    lines = [line for line in terminal.getvalue().split("\r") if "Pass 3:" in line]
    assert len(lines) > 2
    assert lines[-1] == "Pass 3: 6,000 rows"


def test_the_command_line(client, oddsmith, tmp_path):
    table().write_csv(tmp_path / "all.csv")
    arguments = ("fit", "all.csv", "late ~ x + zone", "--save", "m.oddsmith")
    found = oddsmith(*arguments, "--scheduler", client.scheduler.address)
    assert found.stdout == f"{od.fit(arguments[2], tmp_path / 'all.csv')}\n"


def test_a_killed_worker_changes_nothing(client, arrays, monkeypatch, tmp_path):
    x, y = da.from_array(arrays[0], chunks=(300, 4)), arrays[1]
    expected = od.Logistic().fit(x, y)
    reduce, passes, mark = Partitions.reduce, [], tmp_path / "killed"

    def deadly(self, work, merge):
        passes.append(None)

        def die_once(piece):
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                return work(piece)
            os._exit(1)

        return reduce(self, die_once if len(passes) == 5 else work, merge)

    monkeypatch.setattr(Partitions, "reduce", deadly)
    model = od.Logistic().fit(x, y)
    assert mark.exists()
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    np.testing.assert_array_equal(model.std_error_, expected.std_error_)
