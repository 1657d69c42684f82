"""Reading files: formats, encodings, layouts, and lines that do not fit."""

import csv
import datetime as dt
import gzip
import io
import random
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import oddsmith as od
from oddsmith.tables import cells, records
from oddsmith.tables.columns import Labels
from oddsmith.tables.reading import read

CLEAN = "y,x,zone\n1.5,10,north\n2.25,20,south\n-3,30,north\n"
TRUTH = {"y": [1.5, 2.25, -3], "x": [10, 20, 30], "zone": ["north", "south", "north"]}
GRID = [list(TRUTH), *map(list, zip(*TRUTH.values(), strict=True))]
# Past the rows that settle the layout, and past the size from which files are mapped.
LONG = 150_000


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="t.csv"):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def workbook(name="t.xlsx", **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return name


def content(data, names=tuple(TRUTH), **options):
    table = read(data, names, options=od.ReadOptions(**options))
    found = {name: cells.learn(table, name).values for name in names}
    return {
        name: [v.levels[c] if c >= 0 else None for c in v.codes]
        if isinstance(v, Labels)
        else v.tolist()
        for name, v in found.items()
    }


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed ends": CLEAN.replace("\n", "\r", 2).replace("\r", "\r\n", 1),
    "no last end": CLEAN.rstrip(),
    "title": "Sales, by zone\n\n" + CLEAN,
    "title with a name": "Target,y\n" + CLEAN,
    "title on two lines": '"Sales\nby zone"\n' + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty lines": CLEAN.replace("\n", "\n\n") + "  \n",
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces before quotes": CLEAN.replace(",north", ', "north"'),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spare separators": CLEAN.replace("\n", ",\n"),
    "spare in the header": CLEAN.replace("\n", ",\n", 1),
    "spare in the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header in capitals": CLEAN.replace("y,x,zone", "Y,X ,Zone"),
    "inch marks": CLEAN.replace("\n", ',5" disk\n').replace('5" disk', "item", 1),
    "byte-order mark": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(form):
    assert content(saved(FORMS[form])) == TRUTH


@pytest.mark.parametrize(
    "write", ["write_parquet", "write_ipc", "write_ipc_stream", "write_excel"]
)
def test_a_binary_format_is_known_by_its_content(write):
    getattr(pl.DataFrame(TRUTH, strict=False), write)(buffer := io.BytesIO())
    assert content(saved(buffer.getvalue(), "t.dat")) == TRUTH
    with pytest.raises(od.InputError, match=r"Cannot read t\.dat"):
        content(saved(buffer.getvalue()[:150], "t.dat"))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["é", "✅ ½"]),
        ("utf-8-sig", ["Zürich", "東京"]),
        ("utf-16", ["Zürich", "東京"]),
        ("cp1252", ["Zürich", "São Paulo"]),
        ("cp932", ["東京", "大阪府"]),
    ],
)
def test_encodings(encoding, words):
    lines = [f"{at},{word}\n" for at, word in enumerate(words * 10)]
    path = saved("".join(["x,city\n", *lines]).encode(encoding))
    assert content(path, ["city"])["city"] == words * 10
    assert bool(read(path, ["city"]).notes) == encoding.startswith("cp")


def test_options_override_each_guess():
    path = saved("x:город\n1:a\nx:город\n1'234,5:Тверь\n".encode("cp1251"))
    given = ["separator=:", "encoding=cp1251", "header=3", "decimal=comma"]
    table = read(path, ["x", "город"], options=od.ReadOptions.parse(given))
    assert cells.learn(table, "x").values.tolist() == [1234.5]
    assert cells.learn(table, "город").values.levels == ("Тверь",)


@pytest.mark.parametrize(
    "given",
    [
        "separator=;;",
        "encoding=klingon",
        "encoding=hex",
        "header=0",
        "header=top",
        "decimal=x",
        "dates=soon",
        "sep=,",
    ],
)
def test_a_bad_option_is_named(given):
    with pytest.raises(od.InputError, match=given.partition("=")[0]):
        od.ReadOptions.parse([given])


@pytest.mark.parametrize("raw", [CLEAN.encode(), gzip.compress(CLEAN.encode())])
def test_standard_input(raw, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
    assert content("-") == TRUTH


def test_a_glob_joins_files_by_column_name():
    saved("y,x,zone\n1.5,10,north\n", "part1.csv")
    saved("zone;x;y\nsouth;20;2.25\n", "part2.csv")
    pl.DataFrame({"x": [30], "y": [-3], "zone": ["north"]}).write_parquet("part3.pq")
    assert content("part*") == TRUTH
    saved("y,x,zone\n1,2,north\n1,oops,north\n", "part4.csv")
    with pytest.raises(od.InputError, match=r"line 3 of part4\.csv"):
        content("part*")


@pytest.mark.parametrize("name", ["t[1].csv", "~draft.csv"])
def test_signs_in_a_file_name_mean_nothing(name):
    assert content(saved(CLEAN, name)) == TRUTH


def test_signs_in_a_column_name_mean_nothing():
    found = content(saved("^a$,*\n1,b\n,\n4,c\n"), ["^a$", "*"])
    assert found == {"^a$": [1, 4], "*": ["b", "c"]}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("", "is empty"),
        ("y,x,zone\n", "only column names"),
        ("y,xx,zone\n1,2,a\n", 'no column "x".*Did you mean "xx"'),
        ("y,x,x,zone\n1,2,3,a\n", 'Columns 2 and 3 .* both called "x"'),
        (CLEAN + '1,2,"a\n3,4,b\n', "line 5 .* a quote opens"),
        (CLEAN + '1,2,"a\n3,4,b\n5,6,"c\n', "line 5 .* a quote opens"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot unpack"),
        (bytes(range(128)) * 9, "is not text"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(raw, message):
    with pytest.raises(od.InputError, match=message):
        od.fit("y ~ x + zone", saved(raw))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("no.csv", "Check the path"),
        ("no*.csv", "No file matches"),
        (".", "is a folder"),
    ],
)
def test_a_wrong_path(path, message):
    with pytest.raises(od.InputError, match=message):
        read(path, ["x"])


def test_a_repeated_name_matters_only_if_it_is_used():
    assert content(saved("a,x,a\n1,2,3\n"), ["x"]) == {"x": [2]}


@pytest.mark.parametrize("before", [3, 400])
@pytest.mark.parametrize("lines", ["1,2\n", "1,2,3,4\n", "1,2,3,\n", "1,2\n1,2,3,4\n"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
def test_a_ragged_line_is_refused_whichever_columns_are_used(before, lines, formula):
    path = saved("y,x,z\n" + "1,2,3\n" * before + lines + "4,5,6\n")
    with pytest.raises(
        od.InputError, match=f"line {before + 2} of t.csv, the line has"
    ):
        od.fit("y ~ x", path)


def test_short_lines_are_padded_on_request():
    path = saved("y,x,note\n1,2\n3,4,late\n")
    table = read(path, ["note"], options=od.ReadOptions(short_lines="pad"))
    assert (table.frame["note"].to_list(), table.ragged) == ([None, "late"], {})


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_line_number_counts_titles_gaps_and_quoted_breaks(end):
    text = 'Title\n\nx,note\n1,"two\nlines"\n\n2,a\n,\n3x,b\n'
    with pytest.raises(od.InputError, match=r'line 9 of t\.csv, "x" holds "3x"'):
        content(saved(text.replace("\n", end)), ["x"])


def test_what_comes_late_in_a_long_file_is_read_like_the_rest():
    body = "x,y\n" + "1000,2000\n" * LONG
    table = read(saved(body + "0.5,NA\n"), ["x"])
    assert (table.frame.schema, table.frame["x"][-1]) == ({"x": pl.Float64}, 0.5)
    assert np.isnan(content("t.csv", ["y"])["y"][-1])
    with pytest.raises(od.InputError, match=f"line {LONG + 2:,} of t.csv, the line"):
        od.fit("y ~ x", saved(body + "1,2,3\n" + body[4:]))
    with pytest.raises(
        od.InputError, match=f'line {LONG + 2:,} of t.csv, "x" holds "1O"'
    ):
        content(saved(body + "1O,2\n"), ["x"])


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("x;k\n" + "0,5;a\n" * 300 + "1.234,5;a\n", 1234.5),
        ("x;k\n" + "0,5;a\n" * 300 + "1,234;a\n", 1.234),
        ("x,k\n" + "0.5,a\n" * 300 + "null,a\n", np.nan),
    ],
    ids=["grouped", "three decimals", "missing"],
)
def test_a_long_column_of_text_numbers(text, last):
    np.testing.assert_array_equal(
        content(saved(text), ["x"])["x"], [0.5] * 300 + [last]
    )


def test_a_row_of_totals_is_left_out_with_a_note():
    rows = "a,1,2\nb,2,3\nc,4,4\n"
    model = od.fit("y ~ x", saved("id,x,y\n" + rows + "Total,7,9\n"))
    assert model.statistics()["n"] == 3
    assert "totals at line 5" in model.notes[0]
    category = saved("id,x,y\nTotal,0,1\n" + rows + "Total,7,9\n")
    assert od.fit("y ~ x", category).statistics()["n"] == 5


def test_the_dot_leaves_out_an_unnamed_index():
    model = od.fit("y ~ .", saved(",x,y\n0,1,2\n1,2,3\n2,4,4\n3,3,7\n"))
    assert model.coefficients()["term"].to_list()[1:] == ["x"]
    assert "column 1, which has no name" in model.notes[0]


def test_in_a_single_column_an_empty_line_is_a_missing_cell():
    assert content(saved("x\n1,5\n\n2,5\n\n"), ["x"])["x"] == pytest.approx(
        [1.5, np.nan, 2.5], nan_ok=True
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_written_table_reads_back(seed, monkeypatch):
    """Python's `csv` writes; tiny blocks put quotes and line ends on their edges."""
    monkeypatch.setattr(records, "_BLOCK", 7 + 30 * seed)
    rng = random.Random(seed)
    pieces = ["a", "7", ",", ";", '"', "\n", "\r\n", "\t", "é", ""]
    for _ in range(25):
        rows = [
            [f"r{at}", *("".join(rng.choices(pieces, k=3)) for _ in "bc")]
            for at in range(rng.randint(1, 12))
        ]
        writer = csv.writer(
            text := io.StringIO(),
            delimiter=rng.choice(",;\t"),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
            lineterminator=rng.choice(["\n", "\r\n"]),
        )
        writer.writerows([list("abc"), *rows])
        table = read(saved(text.getvalue()), list("abc"), verbatim="abc")
        assert table.frame.fill_null("").rows() == list(map(tuple, rows))
        before = text.getvalue()[: text.getvalue().rindex(rows[-1][0])]
        line = before.count("\n") + 1
        assert table.where(len(rows) - 1) == f"line {line} of t.csv"


def test_damaged_text_gives_a_model_or_an_input_error():
    rng = random.Random(0)
    pieces = [
        *(bytes([b]) for b in b',;"\n\r\t\0 .-e9\xff\xe9'),
        b"",
        b"NA",
        b"1/2/2024",
    ]
    outcomes = set()
    for _ in range(200):
        raw = bytearray((CLEAN + CLEAN[9:] * 2).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(raw))
            raw[at : at + rng.choice([0, 1, 1, 40])] = rng.choice(pieces)
        try:
            outcomes.add(type(od.fit("y ~ .", saved(bytes(raw)), "least-squares")))
        except od.InputError:
            outcomes.add(od.InputError)
    assert outcomes == {od.Model, od.InputError}


def test_the_sheet_is_the_one_with_the_columns():
    shifted = [["Sales"], [], *([None, *row] for row in GRID)]
    assert content(workbook(notes=[["About y"]], data=shifted)) == TRUTH


def test_of_two_such_sheets_the_first_is_read_and_the_other_is_named():
    path = workbook(old=GRID[:2], new=GRID)
    assert 'sheet "old"' in read(path, ["x"]).notes[0]
    assert content(path, sheet="new") == content(path, sheet=2) == TRUTH
    with pytest.raises(od.InputError, match='Did you mean "new"'):
        content(path, sheet="newer")


def test_a_workbook_keeps_precision_dates_and_text():
    rows = [
        ["x", "day", "zip"],
        [1.23456789012345e-12, dt.date(1970, 1, 3), "007"],
        ["NA", dt.datetime(1970, 1, 1, 12), 10115],
    ]
    found = content(workbook(data=rows), rows[0])
    assert found["x"][0] == 1.23456789012345e-12
    assert (found["day"], found["zip"]) == ([2, 0.5], ["007", "10115"])


def test_a_true_number_among_decimal_commas_is_not_read_as_thousands():
    path = workbook(data=[["x"], ["2,5"], [], [1.234], ["3,5"], [1500.25]])
    assert content(path, ["x"])["x"] == [2.5, 1.234, 3.5, 1500.25]
    path = workbook(data=[["x"], ["2,500"], [1.234]])
    assert content(path, ["x"], decimal=",")["x"] == [2.5, 1.234]
    with pytest.raises(od.InputError, match=r'row 2 of sheet "data" of t\.xlsx'):
        content(workbook(data=[["x"], ["1,500"], ["2,50"], [3.5], [4.5]]), ["x"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("before", [1, 400])
@pytest.mark.parametrize(
    "rows",
    [
        '1,",2\n3,",4\n',
        '1,"late,2\n3,,4\n\nNA,ok,6\n7,pipe 5",8\n',
        '1,"late,2\n3,4\n5,,6\n7,pipe 5",8\n',
    ],
)
def test_rows_between_stray_quotes_do_not_vanish(rows, before, end):
    text = "x,note,y\n" + "0,a,0\n" * before + rows + "9,b,9\n"
    path = saved(text.replace("\n", end))
    with pytest.raises(od.InputError, match=f"line {before + 2} .*line-breaks=keep"):
        read(path, ["x"])
    assert content(path, ["x"], line_breaks="keep")["x"][-2:] == [1, 9]


@pytest.mark.parametrize(
    "text",
    [
        'x,note\n1,"5 Main St\nSpringfield, IL"\n2,a\n',
        'note,x\n"two\nlines",1\na,2\n',
    ],
)
def test_a_true_cell_of_several_lines_is_read(text):
    assert content(saved(text), ["x"]) == {"x": [1, 2]}


def test_a_small_cp932_file_is_not_taken_for_utf_16():
    path = saved("id,g\r\n1,男\r\n2,女\r\n".encode("cp932"))
    assert content(path, ["g"]) == {"g": ["男", "女"]}
    with pytest.raises(od.InputError, match=r"no column .* \(read as cp932\)"):
        read(path, ["h"])


def test_utf_16_with_no_mark_needs_its_name():
    path = saved(CLEAN.encode("utf-16-le"))
    with pytest.raises(od.InputError, match="encoding=utf-16-le"):
        read(path, ["x"])
    assert content(path, encoding="utf-16-le") == TRUTH


@pytest.mark.parametrize("before", [1, 400])
@pytest.mark.parametrize("other", ["7", "0.5"])
@pytest.mark.parametrize("separator", ";\t")
def test_three_decimals_beside_whole_numbers_are_ambiguous(separator, other, before):
    text = "x,y\n" + f"950,{other}\n" * before + "1.200,1\n2.400,2\n"
    assert content(saved(text), ["x"])["x"][-1] == 2.4
    text = text.replace(",", separator)
    with pytest.raises(od.InputError, match=f"line {before + 2} .*or thousands"):
        content(saved(text), ["x"])
    assert content("t.csv", ["x"], thousands=".")["x"][-1] == 2400
    assert content("t.csv", ["x"], decimal=".")["x"][-1] == 2.4


@pytest.mark.parametrize(
    "last", ["2024,Total,7,9", "All,Subtotal:,7,9", "Sub-total,,7,9", ",total,7,9"]
)
def test_totals_are_known_wherever_the_word_stands(last):
    rows = "k,id,x,y\n1,a,1,2\n1,b,2,3\n1,c,4,4\n"
    assert "totals at line 5" in od.fit("y ~ x", saved(rows + last)).notes[0]


@pytest.mark.parametrize("label", ["Subtotal", "North Total", "Summe:", "小計"])
@pytest.mark.parametrize("style", [{}, {"separator": ";", "decimal_comma": True}])
@pytest.mark.parametrize("size", [2, 700])
def test_rows_of_subtotals_are_refused(label, style, size):
    rng = np.random.default_rng(size)
    part = pl.DataFrame(rng.uniform(1, 9, (size, 2)).round(2), ["x", "y"])
    part = part.with_columns(year=2024.0, id=pl.lit("a"))
    total = part.sum().with_columns(year=2024.0, id=pl.lit(label))
    table = pl.concat([part, total, part, total])
    table.write_excel("t.xlsx")
    for path in (saved(table.write_csv(**style)), "t.xlsx"):
        with pytest.raises(od.InputError, match=f'"{label}" adds up the {size} rows'):
            od.fit("y ~ x", path)


def test_a_category_called_total_is_data():
    rows = "x,y,surgery\n1,2,Distal\n1,5,Distal\n2,4,Total\n3,3,Distal\n4,9,Total\n"
    assert "5 rows" in str(od.fit("y ~ x", saved(rows)))


def test_subtotals_among_the_rows_are_pointed_out():
    with pytest.warns(od.OddsmithWarning, match='rows marked "Subtotal"'):
        read(saved("x,id\n1,a\n1,Subtotal\n2,b\n"), ["x"])
