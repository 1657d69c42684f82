"""The command line, as a user runs it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import oddsmith as od
from oddsmith.cli.commands import app

ROOT = Path(__file__).parents[1]
FORMULA = "default ~ balance + income + student"


def run(*arguments):
    """In this process, which is quicker. An input error is raised as it is."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_main_job(oddsmith):
    compared = oddsmith(
        "compare",
        "example:default",
        FORMULA,
        "--cost",
        "Yes=4",
        "--save",
        "credit.oddsmith",
    )
    assert compared.returncode == 0, compared.stderr
    assert max(map(len, compared.stdout.splitlines())) <= 80
    for part in (
        "logistic *",
        "lda",
        "qda",
        "knn",
        "constant",
        "P(Yes) > 0.2",
        "truly Yes",
    ):
        assert part in compared.stdout
    assert compared.stdout in (ROOT / "README.md").read_text(encoding="utf-8")

    scored = oddsmith(
        "predict",
        "credit.oddsmith",
        ROOT / "examples/new_customers.csv",
        "--keep",
        "customer",
        "student",
    )
    found = pl.read_csv(
        io.StringIO(scored.stdout), schema_overrides={"customer": pl.String}
    )
    assert found.columns == [
        "customer",
        "student",
        "p_No",
        "p_Yes",
        "decision",
        "expected_loss",
        "problem",
    ]
    assert found["customer"][0] == "0417"
    assert found["decision"].to_list() == ["No", "Yes", "Yes", None]
    assert "1 of 4 rows could not be scored" in scored.stderr


def test_bad_input_exits_2_without_a_traceback(oddsmith):
    done = oddsmith("fit", "example:default", "default ~ balanse")
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        done.stderr == 'Error: There is no column "balanse" in example:default. '
        'Did you mean "balance"?\n'
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "is empty"),
        ("y,x\n", [], "no rows"),
        ("y,x\na,1\na,2\n", [], 'only one class, "a"'),
        ("y,x\na,1\nb,inf\n", [], '"x" is infinite at line 3'),
        ("y,x\na,1\nb,2\n", ["--method", "knn", "--k", "3"], "k is 3.*at most 2"),
        ("y,x\na,1\nb,2\n", ["--method", "lda", "--k", "1"], 'no option "k"'),
        ("y,x\na,1\nb,2\n", ["--cost", "4"], 'Write it as "--cost Yes=4"'),
        ("y,x\na,1\nb,2\n", ["--save", "data.csv"], "would overwrite"),
        ("y,x\na,1\nb,2\n", ["--save", "nowhere/m"], "a folder that exists"),
        ("y,x\na,1\nb,2\n", ["--option", "data=1"], 'no option "data"'),
        ("y,x\na,1\nb,2\n", ["--option", "methods=3"], 'no option "methods"'),
        ("y,x\na,1\nb,2\n", ["--option", "n-jobs=1"], 'no option "n_jobs"'),
        ("", ["--save", "m", "--report", "r.pdf"], "End the name in .html"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, monkeypatch, content, options, message):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(content)
    with pytest.raises(od.InputError, match=message):
        run("fit", "data.csv", "y ~ x", *options)


@pytest.mark.parametrize(
    "command",
    [
        "fit s*.csv y~x --save s1.csv",
        "compare other.csv y~x --test s?.csv --report s1.csv",
        "predict m s*.csv -o s1.csv",
        "fit ~/s1.csv y~x --save s1.csv",
    ],
)
def test_no_spelling_of_an_input_is_overwritten(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Path("s1.csv").write_text("y,x\n1,1\n2,3\n4,4\n")
    with pytest.raises(od.InputError, match="would overwrite"):
        run(*command.split())


def test_a_numeric_target_compares_least_squares_and_neighbours():
    found = json.loads(run("compare", "example:carseats", "Sales ~ .", "--json"))
    assert [row["method"] for row in found["table"]] == [
        "least-squares",
        "knn",
        "constant",
    ]
    assert found["best"]["statistics"]["r2"] == pytest.approx(
        0.8734, abs=5e-5
    )  # as in R


def test_options_reach_the_library(tmp_path):
    options = [
        "--method",
        "lda",
        "--prior",
        "Yes=0.2",
        "--positive",
        "No",
        "--cost",
        "Yes=0.01*balance",
        "--weights",
        "income",
        "--option",
        "shrinkage=0.1",
    ]
    expected = od.fit(
        "default ~ balance + student",
        "example:default",
        "lda",
        prior={"Yes": 0.2},
        positive="No",
        loss={"Yes": "0.01*balance"},
        weights="income",
        shrinkage=0.1,
    )
    assert (
        run(
            "fit",
            "example:default",
            expected.formula,
            *options,
            "--save",
            tmp_path / "m",
        )
        == f"{expected}\n"
    )
    assert (
        json.loads(run("evaluate", tmp_path / "m", "example:default", "--json"))
        == expected.evaluate("example:default").to_dict()
    )
    assert (
        run("explain", tmp_path / "m", "student") == f"{expected.explain('student')}\n"
    )


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import oddsmith.cli", "numpy numba polars"),
        (
            "od.fit('Sales ~ Price', 'example:carseats').blocks()",
            "sklearn pandas matplotlib scipy.stats",
        ),
        ("od.LDA().fit([[0], [1], [3], [5]], [0, 0, 1, 1])", "polars formulaic"),
    ],
)
def test_each_front_loads_only_what_it_needs(code, absent):
    script = f"import sys, oddsmith as od; {code}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not set(absent.split()) & set(loaded.stdout.split())
