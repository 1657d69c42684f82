"""What cells are taken to mean, at fit and later, from text and from frames."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith as od
from oddsmith.tables import cells
from oddsmith.tables.reading import read

NAN = np.nan
DAY = (dt.date(2024, 1, 31) - dt.date(1970, 1, 1)).days


def learned(values, role="term", **options):
    data = values if hasattr(values, "columns") else {"x": values}
    return cells.learn(read(data, ["x"], options=od.ReadOptions(**options)), "x", role)


def labels(found):
    return [found.values.levels[c] if c >= 0 else None for c in found.values.codes]


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        ([" 1 ", "+2.", ".5", "1e-3"], [1, 2, 0.5, 0.001]),
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1\u00a0234,5", "2\u202f000", "1'000"], [1234.5, 2000, 1000]),
        (["5%", "12.5 %", "0"], [0.05, 0.125, 0]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["−1.5", "１２.５", "(2.5)", "3.5-"], [-1.5, 12.5, -2.5, -3.5]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["1", "NA", "n/a", "NaN", "null", "#N/A", ""], [1, *[NAN] * 6]),
    ],
)
def test_numbers_as_people_write_them(words, numbers):
    np.testing.assert_array_equal(learned(words).values, numbers)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["1", "2", "3x"], 'row 3 of the data, "x" holds "3x", which is not a number'),
        (["1.5", "2.5", "3,5"], 'holds "3,5", but the decimal mark'),
        (["1,234", "5,678"], "could mark decimals or thousands.*decimal=,"),
        (["5%", "10"], "have no % sign"),
        (["$1", "$2", "3", "4", "5", "€3"], "not a number"),
        (["<5"] * 40 + [str(n) for n in range(5, 20)], 'holds "<5"'),
        (["<5"] * 8 + ["5", "6", "7", "9"], 'holds "<5".*write C'),
        (["01/02/2024", "03/04/2024"], "either way round.*dates=day-first"),
        (["13/02/2024", "02/13/2024"], "with the day first and with the month first"),
        (["2024-01-31", "2024-02-30"], 'holds "2024-02-30", which is not a date'),
        (["1/31/24"], "no century"),
        ([[1], [2]], "one number, label or date in each row"),
    ],
)
def test_a_doubtful_cell_is_refused_by_name(words, message):
    with pytest.raises(od.InputError, match=message):
        learned(words)


@pytest.mark.parametrize(("word", "value"), [("5%", 0.05), ("(2)", -2), ("1,2", 1.2)])
def test_a_reading_that_could_surprise_is_noted(word, value):
    assert learned([word]).notes == (f'In "x", "{word}" was read as {value}.',)


def test_options_settle_numbers():
    assert learned(["1,234"], decimal=",").values == [1.234]
    assert learned(["1.234"], thousands=".").values == [1234]
    for column in (["1", "-999", "?"], [1, -999, None]):
        found = learned(column, missing=["-999", "?"])
        np.testing.assert_array_equal(found.values, [1, NAN, NAN])


@pytest.mark.parametrize(
    ("words", "options", "days"),
    [
        (["2024-01-31", "2024/2/1", "2024年2月2日"], {}, [0, 1, 2]),
        (["31/01/2024", "01.02.2024"], {}, [0, 1]),
        (["1/31/2024", "2/1/2024 6:00 PM", "2/2/2024 12:00 AM"], {}, [0, 1.75, 2]),
        (["31 Jan 2024", "February 1, 2024", "02-FEB-2024"], {}, [0, 1, 2]),
        (["2024-01-31T06:00:00Z", "2024-01-31 06:30:00.000-05:30"], {}, [0.25, 0.5]),
        (["01/02/2024"], {"dates": "day-first"}, [1]),
        (["01/02/2024"], {"dates": "month-first"}, [-29]),
        (["1/31/24"], {"dates": "%m/%d/%y"}, [0]),
        (["20240131"], {"dates": "%Y%m%d"}, [0]),
        ([dt.date(2024, 1, 31), dt.datetime(2024, 2, 1, 12)], {}, [0, 1.5]),
        (pd.to_datetime(["2024-01-31 15:00"]).tz_localize("Asia/Tokyo"), {}, [0.25]),
        (np.array(["2024-01-31", "NaT"], "M8[D]"), {}, [0, NAN]),
    ],
)
def test_dates_become_days(words, options, days):
    found = learned(words, **options)
    np.testing.assert_array_equal(found.values - DAY, days)
    assert found.kind == "date"
    assert "days since 1970-01-01" in found.notes[0]


def test_times_become_hours_and_durations_seconds():
    assert learned(["06:30", "1:15 pm"]).values.tolist() == [6.5, 13.25]
    assert learned([dt.time(6, 30)]).values == [6.5]
    assert learned(pd.to_timedelta(["90s"])).values == [90]


def test_compare_orders_by_dates_and_not_by_their_text():
    rng = np.random.default_rng(0)
    days = rng.permutation(80)
    table = {"x": rng.normal(size=80), "y": rng.normal(size=80) + days / 9, "n": days}
    start = dt.date(2024, 1, 1)
    table["day"] = [f"{start + dt.timedelta(int(d)):%d/%m/%Y}" for d in days]
    by_date, by_number = (
        od.compare("y ~ x", table, ["least-squares"], time=name, folds=3).table
        for name in ("day", "n")
    )
    assert by_date.equals(by_number)


def test_truth_values_in_any_case():
    found = learned(["TRUE", "false", " True", "NA"])
    assert (found.kind, labels(found)) == ("boolean", [True, False, True, None])


@pytest.mark.parametrize("times", [1, 50])  # few rows and many take different routes
def test_labels_that_differ_by_case_or_spaces_are_merged_aloud(times):
    words = ["Yes", "Yes ", "yes", "No", "Zu\u0308rich", "Zürich"] * times
    found = learned(words)
    assert labels(found) == ["Yes", "Yes", "Yes", "No", "Zürich", "Zürich"] * times
    assert '"yes" with "Yes"' in found.notes[0]
    assert learned(words, labels="exact").values.levels == (
        "No",
        "Yes",
        "Zürich",
        "yes",
    )


def test_na_among_text_is_a_category_unless_declared_missing():
    found = learned(["EU", "NA"])
    assert labels(found) == ["EU", "NA"]
    assert "missing=NA" in found.notes[0]
    assert labels(learned(["EU", "NA"], missing="NA")) == ["EU", None]


def test_a_doubtful_class_is_also_a_warning():
    data = {"y": ["Yes", "No", "yes ", "No", "Yes"], "x": [1, 2, 3, 4, 6]}
    with pytest.warns(od.OddsmithWarning, match='"yes" with "Yes"'):
        assert od.fit("y ~ x", data).classes == ["No", "Yes"]


def test_codes_keep_their_spelling():
    assert labels(learned(["007", "120", "NA"])) == ["007", "120", None]
    assert learned(["007", "120"], "number").values.tolist() == [7, 120]
    assert labels(learned(["1.1", "1.10"], "category")) == ["1.1", "1.10"]
    assert labels(learned(["1", "2", "3+"], "category")) == ["1", "2", "3+"]
    assert len(learned([2**60, 2**60 + 1], "category").values.levels) == 2


def test_an_identifier_is_refused_by_name():
    rows = range(60)
    for ids in ([f"c{n}" for n in rows], [f"{n:05}" for n in rows]):
        with pytest.raises(od.InputError, match='"id" looks like an identifier'):
            od.fit("y ~ .", {"y": list(rows), "id": ids})


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, None, 3], "Int64"),
        pd.array([1, None, 3], "UInt8"),
        pd.array([1, None, 3], "Float32"),
        pd.array([1, None, 3], "int64[pyarrow]"),
        pd.array(["1", None, "3"], "string"),
        pd.arrays.SparseArray([1, NAN, 3]),
        np.array([1, NAN, 3], np.float16),
        np.array([1, pd.NA, "3"], object),
        np.array([Decimal(1), None, np.float32(3)], object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_pandas_numbers(column):
    np.testing.assert_array_equal(
        learned(pd.DataFrame({"x": column})).values, [1, NAN, 3]
    )


def test_pandas_labels():
    def found(column):
        return labels(learned(pd.DataFrame({"x": column})))

    assert found(pd.Categorical([3, 1, None], [3, 2, 1])) == [3, 1, None]
    assert found(pd.Categorical(["2", "10", "NA"])) == ["2", "10", "NA"]
    assert found(pd.array([True, None], "boolean")) == [True, None]
    assert (
        found(np.array(["a", "b", 3, NAN] * 40, object)) == ["a", "b", "3", None] * 40
    )


@pytest.mark.parametrize("rows", [20, 500])
@pytest.mark.parametrize("kind", ["string", "enum", "categorical", "pandas"])
def test_categories_are_only_those_in_use(kind, rows):
    words = [f"w{i}" for i in range(300)]
    values = (
        np.random.default_rng(0).choice(["w299", "w7", "w150", None], rows).tolist()
    )
    types = {"string": pl.String, "enum": pl.Enum(words), "categorical": pl.Categorical}
    found = learned(
        pd.Categorical(values, words)
        if kind == "pandas"
        else pl.Series(words + values, dtype=types[kind])[len(words) :]
    )
    assert found.values.levels == ("w150", "w299", "w7")
    assert labels(found) == values


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("early", "late"), [(0, 3), (1, 1), (2, 0), (5, 9), (200, 40)])
@pytest.mark.parametrize("library", [pl, pd])
def test_words_may_first_appear_late_in_a_column(library, early, late, gaps):
    rng = np.random.default_rng(early)
    words = [f"w{i}" for i in range(early + late)]
    values = rng.choice(words[:early] or [None], 300).tolist()
    values += rng.choice(words + [None] * gaps, 70_000).tolist()
    found = learned(library.Series(values))
    assert found.values.levels == tuple(sorted(words))
    assert labels(found) == values


@pytest.mark.parametrize(
    ("words", "options", "kind"),
    [
        (["A11", "A12", "Q3"], {}, "text"),
        (["Mar 5, 2024", "march 6 2024"], {}, "date"),
        (["D05/03/2024", "D06/03/2024"], {"dates": "D%d/%m/%Y"}, "date"),
    ],
)
def test_a_date_may_begin_with_a_letter(words, options, kind):
    assert learned(words, **options).kind == kind


def test_pandas_columns_keep_their_places_whatever_their_types():
    frame = pd.DataFrame({f"x{j}": [j + 0.5, j] for j in range(8)})
    frame = frame.astype({"x2": int, "x5": str})
    table = read(frame, ["x7", "x2", "x0", "x5", "x3", "x1"])
    assert table.frame.rows() == [
        (0.5, 1.5, 2, 3.5, "5.5", 7.5),
        (0, 1, 2, 3, "5.0", 7),
    ]


def test_pandas_column_names():
    frame = pd.DataFrame([[1, 2, 0], [2, 4, 0], [4, 8.5, 0]])
    assert od.fit("`1` ~ `0`", frame).coefficients()["term"][1] == "0"
    frame.columns = ["x", "y", "x"]
    with pytest.raises(od.InputError, match='both called "x"'):
        od.fit("y ~ x", frame)


def test_frames_go_in_without_a_copy():
    x = np.arange(1000.0)
    for frame in (pd.DataFrame({"x": x}, copy=False), pl.DataFrame({"x": x})):
        assert np.shares_memory(learned(frame).values, x)


def test_polars_and_arrow_types():
    assert learned(pl.DataFrame({"x": [Decimal("0.10")]})).values == [0.1]
    assert learned(pa.table({"x": [1.5]})).values == [1.5]
    assert read(pl.LazyFrame({"x": [1], "z": [2]}), ["x"]).frame.rows() == [(1,)]
    unused = pl.Series(["b", "a"] * 60, dtype=pl.Enum(["z", "b", "a"]))
    assert learned(unused).values.levels == ("a", "b")


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(od.InputError, match='"y" has 2 values'):
        read({"x": [1, 2, 3], "y": [1, 2]}, ["x", "y"])


def test_pandas_needs_no_pyarrow_and_a_clean_file_no_other_reader():
    script = """
import sys
for name in ("pyarrow", "charset_normalizer", "python_calamine", "xlsxwriter"):
    sys.modules[name] = None  # which makes importing it an error
import pandas as pd
from oddsmith.tables import cells, reading, writing
frame = pd.DataFrame({"s": ["a"], "c": pd.Categorical(["b"]), "n": pd.array([1])})
frame["t"] = pd.Timestamp("2024-01-01", tz="UTC")
table = reading.read(frame, [], everything=True)
print(*(cells.learn(table, name).kind for name in table.names))
print(reading.read("example:default", ["balance"]).rows)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["text text number date", "10000"], done.stderr


@pytest.mark.parametrize("name", ["csv_na_words", "formula_unicode"])
def test_hard_cases(shared, name):
    folder = shared / "hard-cases"
    cases = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    case = cases.get("cases", cases)[name]
    model = od.fit(
        f"{case['target']} ~ {' + '.join(case['predictors'])}", folder / case["file"]
    )
    expected, table = case["expected"], model.coefficients()
    assert model.statistics()["n"] == expected["n"]
    assert table["term"].to_list()[1:] == list(expected["coef"])[1:]
    for column, key in (("estimate", "coef"), ("std_error", "se")):
        np.testing.assert_allclose(
            table[column], list(expected[key].values()), rtol=case["rtol"]
        )


def test_one_leading_zero_does_not_make_codes():
    words = ["05", *map(str, range(12))]
    assert learned(words).values.tolist() == [5, *range(12)]
    assert '"05" was read as 5' in learned(words).notes[0]
    assert learned(words, "category").kind == "text"
    assert learned(["01234", "10115", "20095", "80331"]).kind == "text"


def test_numbers_outnumbered_by_a_word_are_categories_aloud():
    assert "missing=ND" in learned(["ND"] * 8 + ["5", "6", "7"]).notes[0]
    assert learned(["<5", "5-10", ">10"]).notes == ()
