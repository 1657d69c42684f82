"""A table read in pieces gives what it gives in memory, errors included."""

import contextlib
import gzip
import io
import pickle
import sys
import tempfile
import tracemalloc
import warnings

import numpy as np
import polars as pl
import pytest
from scale import FITS, HARD, PLANS, assert_close, everything_in, table

import oddsmith as od
from oddsmith.compute import ordered
from oddsmith.present import progress
from oddsmith.tables import batches, design, vocabulary
from oddsmith.workflow import evaluation, folds

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


@pytest.fixture
def streamed(monkeypatch):
    """Within it, every file comes in pieces, and none may be read whole instead."""

    @contextlib.contextmanager
    def within(size=30_000):
        with monkeypatch.context() as patch:
            patch.setenv("ODDSMITH_STREAM_MB", "0")
            patch.setattr(batches, "PIECE_BYTES", size)
            patch.setattr(batches, "_COPIES", 1e12)
            patch.setattr(ordered, "BAND", 2048)
            patch.setattr(ordered, "STRIDE", 16)
            yield patch

    return within


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("pieces"), table()
    data.write_csv(folder / "all.csv")
    data.write_parquet(folder / "all.parquet", row_group_size=700)
    (folder / "all.csv.gz").write_bytes(gzip.compress(data.write_csv().encode()))
    for at, part in enumerate([data[:2500], data[:0], data[2500:]]):
        part.write_csv(folder / f"part{at}.csv")
    return folder


def outcome(call):
    """The result or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", od.OddsmithWarning)
        try:
            result = call()
        except od.InputError as error:
            return str(error)
    return [result, [str(warning.message) for warning in heard]]


@pytest.mark.parametrize(
    ("method", "name"),
    [(method, "all.csv") for method in FITS]
    + [("logistic", name) for name in ("all.parquet", "all.csv.gz", "part*.csv", "")],
)
def test_fit_predict_and_evaluate(method, name, files, streamed):
    data = files / name if name else pl.scan_parquet(files / "all.parquet")
    formula, options = FITS[method]

    def results():
        model = od.fit(formula, data, method, **options)
        predictions = model.predict(data, keep="id")
        return [model.to_dict(), predictions, everything_in(model.evaluate(data))]

    expected = outcome(results)
    assert isinstance(expected, list), expected
    with streamed():
        assert_close(outcome(results), expected, 1e-7 if method == "logistic" else 1e-9)


@pytest.mark.parametrize(("formula", "method"), HARD)
def test_hard_fits(formula, method, files, streamed):
    def result():
        return od.fit(formula, files / "all.parquet", method).to_dict()

    expected = outcome(result)
    with streamed(60_000):
        assert_close(outcome(result), expected, 1e-7)


def test_a_combination_is_absent_only_if_every_piece_lacks_it(files, streamed):
    def problems():
        model = od.fit("y ~ kind * late", files / "all.parquet")
        return model.predict({"kind": list("aabbcc"), "late": ["No", "Yes"] * 3})[
            "problem"
        ]

    with streamed():
        assert problems().is_null().to_list() == [True, False, True, True, False, True]


def test_a_number_is_not_taken_for_classes(files, streamed):
    with streamed(), pytest.raises(od.InputError, match='"y" holds numbers'):
        od.fit("y ~ x", files / "all.parquet", "logistic")


@pytest.mark.parametrize("name", ["typed.parquet", "typed.csv"])
def test_every_kind_of_column(name, tmp_path, streamed):
    path, row = tmp_path / name, pl.int_range(pl.len())
    data = table().select(
        "y",
        pl.col("zone").cast(pl.Categorical),
        single=pl.col("x").cast(pl.Float32),
        flag=pl.when(row % 9 > 0).then(pl.col("z") > 0),
        day=(row * 7 % 1000).cast(pl.Date),
        price=pl.format("${}", row * 13 % 997),
        code=pl.format("0{}", row // 2000),
    )
    getattr(data, f"write_{name[6:]}")(path)

    def results():
        model = od.fit("y ~ .", path)
        return [model.to_dict(), model.predict(path, interval="prediction")]

    expected = outcome(results)
    assert isinstance(expected, list), expected
    with streamed(100_000):
        assert_close(outcome(results), expected)
    with streamed(100_000) as patch:
        patch.setattr(vocabulary, "MOST_WORDS", 10)
        assert_close(outcome(results), expected)


def test_standard_output_gets_all_or_nothing(files, streamed, capfd):
    model = od.fit("late ~ x", path := files / "all.csv")
    model.write_predictions(path, None, keep="id")
    expected = capfd.readouterr().out
    with streamed():
        with pytest.raises(od.InputError, match="cannot be scored"):
            model.write_predictions(path, None, strict=True)
        model.write_predictions(path, None, keep="id")
    assert capfd.readouterr().out == expected


def test_what_needs_the_rows_again(files, streamed, tmp_path):
    def results():
        model = od.fit("late ~ x + zone", files / "all.csv")
        model.save(tmp_path / "m.oddsmith")
        model.report(tmp_path / "m.html")
        return [
            od.load(tmp_path / "m.oddsmith").explain("x").to_dict(),
            model.coefficients(errors="HC3"),
            model.term_tests(),
            model.marginal_effects(),
            model.diagnostics(),
        ]

    expected = results()
    with streamed(150_000):
        assert_close(results(), expected, 1e-7)


@pytest.mark.parametrize("plan", [*PLANS, "tested"])
def test_compare_uses_the_same_folds(plan, files, streamed):
    path = files / "part*.csv"
    formula, methods, options = PLANS.get(plan, ("late ~ x", ["lda"], {"test": path}))

    def result():
        found = od.compare(formula, path, methods, folds=3, **options)
        return [found.to_dict(), everything_in(found.evaluations[methods[0]])]

    expected = result()
    with streamed(150_000):
        assert_close(result(), expected, 1e-7)


def test_many_rows_are_dealt_alike_wherever_they_are_cut(files, streamed, monkeypatch):
    def result():
        return od.compare("kind ~ z", files / "all.csv", ["lda"], folds=4).to_dict()

    shuffled = result()
    monkeypatch.setattr(folds, "MOST_SHUFFLED", 10)
    expected = result()
    assert expected["table"] != shuffled["table"]
    with streamed():
        assert_close(result(), expected)


@pytest.mark.parametrize("formula", ["late ~ z", "late ~ zone + C(w)"])
def test_curves_are_exact_with_ties_and_without(formula, files, streamed):
    model = od.fit(formula, table(), weights="w + 0.3", loss={"Yes": "4 + z^2"})

    def curves():
        found = model.evaluate(files / "all.parquet")
        roc = found.roc()
        return [roc.auc, roc.curve, roc.precision_recall, found.thresholds()]

    expected = curves()
    with streamed():
        assert_close(curves(), expected)
    data = table()
    plain = od.roc(data["late"], model.predict(data)["p_Yes"], weights=data["w"] + 0.3)
    assert_close([plain.auc, plain.curve, plain.precision_recall], expected[:3])


def test_a_plot_draws_fewer_points_of_the_same_curves(monkeypatch):
    whole = od.fit("late ~ z", table()).evaluate(table())
    monkeypatch.setattr(evaluation, "_MOST_DRAWN", 100)
    drawn = whole._to_draw()
    assert drawn.roc().average_precision == whole.roc().average_precision
    for curve in (lambda e: e.roc().curve, lambda e: e.thresholds()):
        few = curve(drawn)
        assert 90 < few.height < 110
        assert_close(
            few,
            curve(whole)
            .join(few, "threshold", "semi")
            .sort("threshold", descending=few["threshold"][0] > few["threshold"][1]),
        )


LINES = [f"{i % 7}.5,{i % 11},{'ab'[i % 2]}" for i in range(400)]
ENDINGS = {
    "totals": ["Total,5,"],
    "a mistyped cell": ["1.5,2,a", "l.5,2,a"],
    "a ragged line": ["1.5,2,a,9", *LINES[:50]],
    "empty lines": [*["", ",,", "1.5,2,a"] * 60, *[""] * 300],
    "lines within quotes": ['1.5,2,"a\n1,2,\n""b"""'] * 90,
    "stray quotes": ['1.5,2,5" disk', '2.5,3,"a\nb"'] * 60,
    "an open quote": ['1.5,2,"a', *LINES[:90]],
    "a missing word": ["NA,2,a", "1.5,2,NA", "2.5,2,NA"],
    "infinity": ["inf,2,a"],
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("size", "end"), [(300, "\n"), (1111, "\r\n")])
def test_awkward_files_read_alike(ending, size, end, tmp_path, streamed):
    path = tmp_path / "awkward.csv"
    path.write_bytes(end.join(["x,y,g", *LINES, ""]).encode())
    model = od.fit("y ~ x + g", path)
    lines = ["A title", "x,y,g", *LINES, *ENDINGS[ending], ""]
    path.write_bytes(end.join(lines).encode())
    calls = [
        lambda: od.fit("y ~ x + g", path, "least-squares").to_dict(),
        lambda: model.predict(path),
        lambda: model.predict(path, strict=True),
    ]
    expected = [*map(outcome, calls)]
    with streamed(size):
        assert_close([*map(outcome, calls)], expected)


@pytest.mark.parametrize(
    ("early", "late", "complaint"),
    [
        ("1.{}", "1,{}", "decimal mark"),
        ("1{}", "1{}%", "different kinds"),
        ("13/01/2{:03}", "01/13/2{:03}", "day or its month"),
        ("1{}", "1.2{:02}", "decimals or thousands"),
        ("1{}", "a{}", "holds labels"),
    ],
)
def test_pieces_that_disagree_are_refused(early, late, complaint, tmp_path, streamed):
    for name, shape in (("a.csv", early), ("b.csv", late)):
        lines = [f"{shape.format(i)}\t{i % 13}" for i in range(90)]
        (tmp_path / name).write_text("\n".join(["x\ty", *lines]))
    with streamed() as patch:
        patch.setattr(vocabulary, "MOST_WORDS", 10)
        with pytest.raises(od.InputError, match=complaint):
            od.fit("y ~ x", tmp_path / "*.csv")


def test_an_encoding_is_guessed_only_from_the_whole(tmp_path, streamed):
    path = tmp_path / "old.csv"
    path.write_bytes(
        "\n".join(["x,y,g", *LINES, "1,2,café", "2,2,café"]).encode("cp1252")
    )
    expected = od.fit("y ~ x + g", path).coefficients()
    with streamed(500) as patch:
        with pytest.raises(od.InputError, match="Name its encoding"):
            od.fit("y ~ x + g", path)
        named = od.fit("y ~ x + g", path, read=od.ReadOptions(encoding="cp1252"))
        assert_close(named.coefficients(), expected)
        patch.setattr(batches, "_COPIES", 4)
        assert_close(od.fit("y ~ x + g", path).coefficients(), expected)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.arrow"])
def test_output_is_whole_or_absent(name, files, tmp_path, streamed):
    model, path = od.fit("late ~ x", files / "all.csv"), tmp_path / name
    read = {"csv": pl.read_csv, "parquet": pl.read_parquet, "arrow": pl.read_ipc}
    with streamed():
        with pytest.raises(od.InputError, match="900 of 6,000 rows"):
            model.write_predictions(files / "all.csv", path, strict=True)
        assert not any(tmp_path.iterdir())
        model.write_predictions(files / "all.csv", path)
    assert_close(read[name[4:]](path), model.predict(files / "all.csv"))


def test_a_vanished_file_leaves_no_output(tmp_path, streamed):
    for name in ("a.csv", "b.csv"):
        table().write_csv(tmp_path / name)
    model, line_count = od.fit("y ~ z", table()), batches.cutting.line_count

    def remove_the_second(text):
        (tmp_path / "b.csv").unlink(missing_ok=True)
        return line_count(text)

    with streamed() as patch:
        patch.setattr(batches.cutting, "line_count", remove_the_second)
        with pytest.raises(od.InputError, match=r"Cannot read .*b\.csv"):
            model.write_predictions(tmp_path / "*.csv", tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk(files, streamed):
    with streamed() as patch, open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        patch.setattr(tempfile, "TemporaryFile", lambda **_: full)
        with pytest.raises(od.InputError, match=r"No space left.*TMPDIR"):
            od.fit("y ~ z", files / "all.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.arrow"])
def test_no_room_for_the_output(name, files, streamed, tmp_path):
    import resource

    model = od.fit("y ~ z", table())
    model.predict(table())  # a kernel's cache is written before the limit holds
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with streamed(), pytest.raises(od.InputError, match="Free some space"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
            model.write_predictions(files / "all.csv", tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not any(tmp_path.iterdir())


def test_what_cannot_stream_says_so(files, streamed):
    with streamed() as patch:
        patch.setenv("ODDSMITH_MEMORY_MB", "0")
        patch.setattr(folds, "MOST_SHUFFLED", 10)
        model = od.fit("late ~ bs(x, 4) + scale(z)", files / "all.csv", sensitivity=0.9)
        assert model.evaluate(files / "all.csv")["auc"] > 0.5
        assert od.compare("late ~ x", files / "all.csv", ["qda"], folds=2).verdict
        with pytest.raises(od.InputError, match="needs all 5,100 rows at once"):
            od.fit("late ~ x", files / "all.csv", "knn")


@pytest.mark.parametrize(
    "work",
    [
        lambda formula, data: od.fit(formula, data, "lda"),
        lambda formula, data: od.compare(formula, data, ["lda"], folds=2).evaluations[
            "lda"
        ],
    ],
    ids=["fit", "compare and evaluate"],
)
def test_memory_does_not_grow_with_the_rows(work, streamed):
    rng, peaks = np.random.default_rng(0), []
    for rows in (5_000, 30_000, 300_000):
        data = pl.DataFrame(rng.normal(size=(rows, 5)), list("vwxyz")).lazy()
        with streamed(400_000) as patch:
            patch.setenv("ODDSMITH_NUM_THREADS", "1")  # or timing decides what overlaps
            patch.setattr(folds, "MOST_SHUFFLED", 10)
            patch.setattr(ordered, "BAND", 16_384)
            patch.setattr(ordered, "STRIDE", 64)
            tracemalloc.start()
            str(work("I(y > 0) ~ v + w + x + scale(z)", data))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]  # the first run loads the kernels


def test_a_pickle_holds_the_summary_without_the_rows(files, streamed):
    with streamed():
        result = od.compare("late ~ x + z", files / "all.csv", ["lda"], folds=2)
    found, expected = (
        own.evaluations["lda"] for own in (pickle.loads(pickle.dumps(result)), result)
    )
    assert str(pickle.loads(pickle.dumps(found))) == str(expected)
    assert expected.roc().auc == found["auc"]
    with pytest.raises(od.InputError, match="a pickle does not hold"):
        found.roc()


def test_progress_on_a_terminal(files, streamed):
    with streamed() as patch:
        patch.setattr(progress, "_QUIET_SECONDS", -1)
        patch.setattr(sys, "stderr", terminal := io.StringIO())
        terminal.isatty = lambda: True
        od.fit("y ~ z", files / "all.csv")
    assert "Pass 1: 6,000 rows" in terminal.getvalue()


@pytest.mark.parametrize(
    ("formula", "in_place"),
    [("y ~ .", True), ("y ~ a + c", True), ("y ~ c + a:b", False)],
)
def test_plain_numbers_are_fitted_where_they_are_kept(
    formula, in_place, streamed, tmp_path
):
    values = np.random.default_rng(0).normal(size=(20_000, 4))
    pl.DataFrame(values, ["a", "b", "c", "y"]).write_csv(path := tmp_path / "plain.csv")
    expected, seen = od.fit(formula, path).to_dict(), []
    with streamed(200_000) as patch:
        view = design.DesignMatrix.in_place
        patch.setattr(
            design.DesignMatrix,
            "in_place",
            lambda own: seen.append(view(own)) or seen[-1],
        )
        assert_close(od.fit(formula, path).to_dict(), expected, 1e-9)
    large = [x for x in seen if x.shape[0] > 2000]
    assert {isinstance(x, np.ndarray) for x in large} == {in_place}
    if in_place:  # and each still holds its piece, which is mapped from a file
        assert np.isin(large[0][:, 0], values[:, 0]).all()
