"""Scoring new rows, and writing the scores."""

import csv
import datetime as dt
import gzip
import io
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import oddsmith as od
from oddsmith.tables import writing

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")

# y = x, plus 10 in the south. The fit is exact, so each score can be told by eye.
TRAINING = {"x": [1, 2, 3, 4], "zone": ["north", "South"] * 2, "y": [1, 12, 3, 14]}
RISKY = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1", "{=A1}"]
HARMLESS = ["-5", "-1.5e3", "+49", "-", "007", "a=b"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return od.fit("y ~ x + zone", TRAINING)


def saved(text):
    (path := Path("new.csv")).write_text(text, encoding="utf-8")
    return path


def scores(model, data, **options):
    """Each row's score, or else its problem."""
    rows = model.predict(data, read=od.ReadOptions(**options)).rows()
    assert all((score is None) != (problem is None) for score, problem in rows)
    return [problem or round(score, 6) for score, problem in rows]


def test_each_row_keeps_its_place_and_says_what_is_wrong(model):
    path = saved(
        "zone,x\nnorth,1\nwest,2\nSouth,\nnorth,3x\n4\nNA,1\nSouth,5\nTotal,9\n"
    )
    with pytest.warns(od.OddsmithWarning, match="6 of 8 rows.*line 3 of new.csv"):
        found = scores(model, path)
    assert found == [
        1,
        '"zone" is "west", which the training data did not have',
        '"x" is missing',
        '"x" holds "3x", which is not a number',
        "the line has 1 cell where the header has 2, so its columns may have shifted",
        '"zone" is missing',
        15,
        "it is a row of totals",
    ]
    with pytest.raises(od.InputError, match="line 3 of new"):
        model.predict(path, strict=True)


def test_skipped_rows_are_counted(model):
    with pytest.warns(od.OddsmithWarning, match="Skipped 2 empty rows"):
        assert scores(model, saved("x,zone\n1,north\n\n,\n2,north\n\n")) == [1, 2]


def test_no_rows_give_no_scores(model):
    assert scores(model, saved("x,zone\n")) == []


def test_labels_match_in_any_case_or_spacing(model):
    new = {"x": 1, "zone": ["NORTH", " south "]}
    assert scores(model, new) == [1, 11]
    assert all("did not have" in found for found in scores(model, new, labels="exact"))


def test_one_row_in_any_container(model):
    row = {"zone": "South", "x": np.int64(2), "other": None}
    for data in (row, [row], pd.Series(row), pl.DataFrame([row])):
        assert scores(model, data) == [12]


def test_unseen_level(shared):
    folder = shared / "hard-cases"
    fitted = od.fit("rent ~ zone + size", folder / "unseen_level.csv")
    south, west, north = scores(fitted, folder / "unseen_level_new.csv")
    assert '"zone" is "west"' in west
    assert isinstance(south, float)
    assert isinstance(north, float)


@pytest.mark.parametrize("term", ["zip", "C(zip)"])
def test_a_code_reads_the_same_from_any_source(term):
    fitted = od.fit(
        f"y ~ {term}", saved("zip,y\n007,1.5\n120,2.5\n007,1.5\n120,2.5\n300,4\n")
    )
    for new in ({"zip": ["007", "120"]}, {"zip": [7, 120]}, {"zip": [7.0, 120.0]}):
        assert scores(fitted, new) == [1.5, 2.5]
    assert scores(fitted, saved("zip\n007\n120\n")) == [1.5, 2.5]


@pytest.mark.parametrize(
    "codes",
    [
        pd.Categorical([1, 2, 1, 2, 3]),
        np.array([0.1, 0.2, 0.1, 0.2, 0.3], np.float32),
        pd.to_datetime(["2024-01-01", "2024-01-02"] * 2 + ["2024-01-03"]),
        [True, False, True, False, False],
    ],
)
def test_a_typed_category_matches_its_text(codes):
    frame = pd.DataFrame({"c": codes, "y": [1.5, 2.5, 1.5, 2.5, 2.5]})
    fitted = od.fit("y ~ C(c)", frame, "least-squares")
    path = saved(frame.to_csv())
    assert scores(fitted, path) == frame["y"].tolist()
    from_text = od.fit("y ~ C(c)", path, "least-squares")
    np.testing.assert_allclose(from_text.predict(frame)["prediction"], frame["y"])


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        ("point", "x,k\n1.234,a\n", 1.234),
        ("point", "x\tk\n1.234\ta\n", 1.234),
        ("point", 'x,k\n"1,234",a\n', 1234),
        ("point", "x;k\n1.234;a\n", None),
        ("point", "x;k\n1,234;a\n", None),
        ("point", 'x,k\n1.234,"1,2"\n', None),
        ("comma", "x;k\n1.234;a\n", 1234),
        ("comma", "x;k\n1,234;a\n", 1.234),
        ("comma", "x,k\n1.234,a\n", None),
        ("comma", "x,k\n1.234,0.5\n", 1.234),
    ],
)
def test_a_lone_number_is_read_by_agreeing_hints_or_not_at_all(training, new, expected):
    text = "x,y\n0.5,0.5\n1.5,1.5\n4,4\n"
    text = text if training == "point" else text.replace(",", ";").replace(".", ",")
    fitted = od.fit("y ~ x", saved(text))
    (found,) = scores(fitted, saved(new))
    assert found == expected if expected else "decimals or thousands" in found


def test_a_reading_that_rests_on_one_hint_is_announced(model):
    with pytest.warns(od.OddsmithWarning, match='"1,234" was read as 1.234'):
        assert scores(model, saved("x;zone\n1,234;north\n")) == [1.234]


def test_a_lone_date_is_not_read_by_a_guess():
    fitted = od.fit(
        "y ~ day", {"day": ["30/01/2024", "31/01/2024", "02/02/2024"], "y": [0, 1, 3]}
    )
    assert "either way round" in scores(fitted, {"day": "01/02/2024"})[0]
    assert scores(fitted, {"day": "01/02/2024"}, dates="day-first") == [2]
    assert scores(fitted, {"day": dt.date(2024, 2, 1)}) == [2]
    assert "not a date" in scores(fitted, {"day": 45323})[0]


def test_kept_columns_are_unchanged(model):
    out = model.predict(
        saved("id,x,zone\n007,01.50,NORTH\n1e3,2,west\n"), keep=["id", "x", "zone"]
    )
    assert out[:, :3].rows() == [("007", "01.50", "NORTH"), ("1e3", "2", "west")]
    assert out["prediction"][0] == pytest.approx(1.5)

    new = pd.DataFrame(
        {"id": pd.array([2**60, None]), "x": 1, "zone": "north"}, index=[9, 9]
    )
    pd.testing.assert_series_equal(model.predict(new, keep="id")["id"], new["id"])


@pytest.mark.parametrize(
    "name", ["o.csv", "o.TSV", "o.csv.gz", "o.parquet", "o.arrow", "o.xlsx"]
)
def test_each_output_format(name, monkeypatch):
    monkeypatch.setattr(writing, "_SLICE_ROWS", 2)
    rows = [("007", -1.5, 2), ("é", 0.1, None), ("c", None, 3)]
    writing.write(pl.DataFrame(rows, ["id", "p", "n"], orient="row"), name)
    raw = Path(name).read_bytes()
    if name.endswith("xlsx"):
        found = [tuple(cell or None for cell in row) for row in sheet(name)[1:]]
    elif name.endswith(("parquet", "arrow")):
        found = (pl.read_ipc if "arrow" in name else pl.read_parquet)(name).rows()
    else:
        raw = gzip.decompress(raw) if name.endswith("gz") else raw
        found = pl.read_csv(raw, separator="\t" if "TSV" in name else ",").rows()
    assert found == rows
    assert [path.name for path in Path().iterdir()] == [name]


def sheet(name):
    book = CalamineWorkbook.from_path(name)
    return book.get_sheet_by_name("predictions", load_merged_cells=False).to_python()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_formula_stays_text_in_csv(dtype, capsys):
    words = pl.Series("=name", RISKY[:-1] + HARMLESS, dtype)
    writing.write(words.to_frame().with_columns(n=-1.5), None)
    first, second = zip(*csv.reader(io.StringIO(capsys.readouterr().out)), strict=True)
    assert list(first) == [f"'{word}" for word in ["=name", *RISKY[:-1]]] + HARMLESS
    assert set(second) == {"n", "-1.5"}


def test_a_formula_stays_text_in_a_workbook():
    frame = pl.DataFrame(
        {"=name": RISKY, "n": -1.5, "id": 2**60, "day": dt.date(2024, 1, 2)}
    )
    writing.write(frame, "o.xlsx")
    assert sheet("o.xlsx")[1:] == [
        [word, -1.5, str(2**60), dt.date(2024, 1, 2)] for word in RISKY
    ]
    with zipfile.ZipFile("o.xlsx") as archive:
        assert b"<f" not in archive.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("o.xlsx", 2**20, "at most 1,048,575 rows"),
        ("o.json", 1, "End the name in"),
        ("no/o.csv", 1, "Check the folder"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(name, rows, message):
    with pytest.raises(od.InputError, match=message):
        writing.write(pl.DataFrame({"x": np.zeros(rows)}), name)
    assert not list(Path().iterdir())


@posix
def test_a_replaced_file_keeps_its_mode_and_its_links():
    saved("old").chmod(0o600)
    Path("link.csv").symlink_to("new.csv")
    writing.write(pl.DataFrame({"x": [1]}), "link.csv")
    assert Path("new.csv").read_text() == "x\n1\n"
    assert Path("new.csv").stat().st_mode & 0o777 == 0o600


@posix
def test_a_closed_pipe_ends_quietly(model):
    model.save("m.oddsmith")
    path = saved("x,zone\n" + "1.5,north\n" * 50_000)
    command = [sys.executable, "-m", "oddsmith", "predict", "m.oddsmith", path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"prediction,problem\n"
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_write_leaves_the_old_file(model, stop):
    script = f"""
import signal
from oddsmith import cli
from oddsmith.tables import writing

def interrupted(*_):
    yield b"half"
    signal.raise_signal({stop.value})

signal.signal(signal.SIGINT, signal.default_int_handler)
writing._csv = interrupted
cli.main()
"""
    model.save("m.oddsmith")
    Path("o.csv").write_text("old")
    arguments = ["predict", "m.oddsmith", saved("x,zone\n1,north\n"), "-o", "o.csv"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True
    )
    assert (done.returncode, done.stderr.strip()) == (128 + stop, b"")
    assert Path("o.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize(
    "text",
    [
        'x,k\n"1,500",a\n"2,500",a\n"2,50",a\n',
        "x\tk\n1,500\ta\n2,50\ta\n",
        "x\tk\n1,500\t2,50\n",
    ],
)
def test_one_typo_does_not_overrule_the_training_mark(text):
    fitted = od.fit("y ~ x", saved("x,y\n1.5,1.5\n2,2\n4,4\n"))
    found = scores(fitted, saved(text))
    assert "decimals or thousands" in found[0]
    assert all(isinstance(problem, str) for problem in found)


def test_nothing_to_keep_and_nothing_to_load():
    data = {"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 5]}
    model = od.fit("y ~ x", data)
    assert model.predict(data, keep=None).columns == ["prediction", "problem"]
    with pytest.raises(od.InputError, match="keep is 3"):
        model.predict(data, keep=3)
    with pytest.raises(od.InputError, match="name of a model file"):
        od.load(None)


def test_rows_without_the_weights_count_once():
    data = {"x": np.arange(4.0), "y": np.array([1.0, 3, 2, 5])}
    model = od.fit("y ~ x", data | {"w": [1, 2, 3, 4]}, weights="w")
    with pytest.warns(od.OddsmithWarning, match='no column "w" of weights'):
        found = model.evaluate(data)
    error = model.predict(data)["prediction"].to_numpy() - data["y"]
    assert found["loss"] == pytest.approx(np.mean(error**2))
    assert "counts once" in found.notes[0]
    with pytest.raises(od.InputError, match='no column "x"'):
        model.evaluate({"y": data["y"]})


@pytest.mark.parametrize("rows", [0, 5, 3000])
@pytest.mark.parametrize("gaps", [False, True])
def test_pandas_gets_the_words_that_polars_does(rows, gaps):
    rng = np.random.default_rng(0)
    model = od.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": list("aababb")})
    x = rng.uniform(0, 7, rows)
    x[: rows * gaps : 3] = np.nan
    found = model.predict(pd.DataFrame({"x": x}, index=["same"] * rows))
    expected = model.predict(pl.DataFrame({"x": x}))
    assert found.index.tolist() == ["same"] * rows
    for name in ("decision", "problem"):
        own = pd.Series(expected[name].to_numpy(), found.index, name=name)
        pd.testing.assert_series_equal(found[name], own)
