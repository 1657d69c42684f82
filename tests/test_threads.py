"""The kernels under threads, after a fork, and on another processor."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import oddsmith as od
from oddsmith.compute import blocks, threads
from oddsmith.methods.linear import Linear

KINDS = [od.Logistic, od.LDA, od.QDA, od.KNNClassifier, od.LeastSquares]


def answers(n_jobs=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6001, 21))
    y = (x[:, :3] + rng.gumbel(size=(len(x), 3))).argmax(axis=1)
    models = [kind(n_jobs=n_jobs).fit(x, y) for kind in KINDS]
    found = [getattr(m, "predict_proba", m.predict)(x[:501]).ravel() for m in models]
    found.append(
        od.KNNRegressor(n_jobs=n_jobs).fit(x[:, :3], x[:, 3]).predict(x[:501, 4:7])
    )
    found.append(od.LeastSquares().fit(x[:20, :3], x[:20, 3]).coef_)
    found.append(
        od.KNNRegressor(n_jobs=n_jobs).fit(x[:99, :2], y[:99]).predict(x[:, 2:4])
    )
    wide = rng.normal(size=(1000, 460))
    found.append(od.LeastSquares(n_jobs=n_jobs).fit(wide, x[:1000, 0]).std_error_)
    return np.concatenate(found)


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 10_000)


def test_the_thread_count_changes_no_bit():
    assert np.array_equal(answers(1), answers(5))


def test_concurrent_callers_get_their_own_answers_and_blas_is_given_back():
    expected, before = answers(), threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(answers, [2, 3, None] * 2):
            assert np.array_equal(found, expected)
    assert threadpool_info() == before


def blas_threads():
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}


def test_blas_is_given_back_by_another_thread_than_held_it():
    before, later = blas_threads(), threads.threads()
    with ThreadPoolExecutor(1) as pool:
        with threads.threads():
            pool.submit(later.__enter__).result()
        assert pool.submit(blas_threads).result() == {1}
        pool.submit(later.__exit__, None, None, None).result()
    assert blas_threads() == before


def test_a_fit_leaves_other_threads_free_to_limit_blas():
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    with threads.threads():
        pass
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


def test_a_blas_with_a_limit_for_each_thread_is_held_on_all_of_ours(monkeypatch):
    class Mkl(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    def seen(_):
        together.wait(10)
        return mkl.num_threads

    mkl, together = Mkl(), threading.Barrier(3)
    monkeypatch.setattr(threads, "_blas", lambda per_thread: [mkl] * per_thread)
    monkeypatch.setattr(threads, "_shared", threads._Shared())
    with threads.threads(3):
        assert threads.each(seen, range(3)) == [1, 1, 1]
    assert mkl.num_threads == 8


@pytest.mark.parametrize("kind", [od.Logistic, od.IndicatorRegression, od.LeastSquares])
def test_blas_is_still_held_while_the_errors_are_published(kind, monkeypatch):
    """Or its threads would wake, and spin through the next fit."""
    errors, seen = Linear.std_error.fget, set()

    def watched(linear):
        seen.update(blas_threads())
        return errors(linear)

    monkeypatch.setattr(Linear, "std_error", property(watched))
    x = np.random.default_rng(0).normal(size=(500, 21))
    kind().fit(x[:, 1:], x[:, 0] > 0)
    assert seen == {1}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_goes_on_working():
    expected = answers(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(answers, [2]).get(timeout=30), expected)


def test_kernels_are_right_on_a_processor_without_wide_vectors(tmp_path):
    script = (
        "import sys, numpy, test_threads; numpy.save(sys.argv[1], "
        "test_threads.answers())"
    )
    environment = {
        **os.environ,
        "NUMBA_CPU_NAME": "generic",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "found.npy"],
        env=environment,
        check=True,
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "found.npy"), answers(), rtol=1e-7, atol=1e-12
    )


def test_results_merge_in_order_and_an_error_reaches_the_caller():
    with threads.threads(4):
        assert threads.reduce(str, range(200), str.__add__) == "".join(
            map(str, range(200))
        )
        with pytest.raises(ZeroDivisionError):
            threads.each(lambda i: 1 / (i - 77), range(200))


def test_the_thread_count_follows_the_environment_and_n_jobs(monkeypatch):
    monkeypatch.setenv("ODDSMITH_NUM_THREADS", "7")
    assert threads.thread_count() == 7
    with threads.threads(-2):
        assert threads.thread_count() == 6
        assert threads.each(lambda _: threads.thread_count(), range(3)) == [1, 1, 1]


def fit_and_score(data):
    return od.fit("y ~ x + g", data).predict(data).p_b.tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_a_frame_and_refuses_a_file():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.random(5000), **{n: rng.choice(["a", "b"], 5000) for n in "gy"}}
    )
    expected = fit_and_score(frame)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_score, [frame]).get(timeout=30) == expected
        for data in ("example:default", frame.astype({"x": str})):
            with pytest.raises(od.InputError, match="spawn"):
                pool.apply_async(fit_and_score, [data]).get(timeout=30)
