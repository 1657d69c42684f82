"""Reading a loss, from a mapping or a file."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

import oddsmith as od
from oddsmith.tables.losses import read_spec, resolve

CLASSES = ("No", "Yes")
CLEAN = "truth,No,Yes,review\nNo,0,1.5,0.25\nYes,1200,0,0.75\n"
CELLS = ((0, 1.5, 0.25), (1200, 0, 0.75))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "loss.csv").write_bytes(text.encode())
        return path

    return save


FORMS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "title": "Costs, in euros\n\n" + GERMAN,
    "group names": ",Decision,,\n" + CLEAN,
    "empty corner": CLEAN.removeprefix("truth"),
    "empty diagonal": CLEAN.replace(",0,", ",,"),
    "tabs and windows": "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", " , "),
    "another order": "truth,review,Yes,No\nYes,0.75,0,1200\n\nNo,0.25,1.5,0\n",
    "classes last": "review,Yes,No,truth\n0.25,1.5,0,No\n0.75,0,1200,Yes\n",
    "capitals": CLEAN.replace("Yes", "YES").replace("\nNo", "\nno"),
    "remarks": CLEAN.replace("\n", ",Remarks\n"),
    "totals": CLEAN + "Total,1200,1.5,1\n",
    "arithmetic": CLEAN.replace("1200", "12 * 100"),
    "currency": CLEAN.replace("1200", '"$1,200.00"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(form, saved):
    loss = resolve(read_spec(saved(FORMS[form])), CLASSES)
    assert (loss.actions, loss.cells) == ((*CLASSES, "review"), CELLS)


def test_a_workbook(saved, tmp_path):
    pl.read_csv(saved(CLEAN)).write_excel(path := tmp_path / "loss.xlsx", position="B3")
    assert resolve(read_spec(path), CLASSES).cells == CELLS


def test_thousands_among_decimal_commas_are_announced(saved):
    with pytest.warns(od.OddsmithWarning, match='"1.200" was read as 1200'):
        spec = read_spec(saved(GERMAN.replace("1200", "1.200")))
    assert resolve(spec, CLASSES).cells == CELLS


def test_an_ambiguous_cost_needs_the_option(saved):
    path = saved("truth;No;Yes\nNo;0;1\nYes;1.200;0\n")
    with pytest.raises(od.InputError, match=r"line 3.*decimals or thousands"):
        read_spec(path)
    assert read_spec(path, od.ReadOptions(decimal=","))["Yes"]["No"] == 1200


@pytest.mark.parametrize("classes", [(0, 1), (False, True)])
@pytest.mark.parametrize("names", [("0", "1"), ("FALSE", "TRUE"), ("0.0", "1.0")])
def test_classes_that_are_not_text(classes, names, saved):
    path = saved("truth,{1},{0}\n{1},0,4\n{0},1,0\n".format(*names))
    loss = resolve(read_spec(path), classes)
    assert (loss.actions, loss.cells) == (classes, ((0, 1), (4, 0)))


def test_a_cost_may_depend_on_the_row(saved):
    loss = resolve(read_spec(saved(CLEAN.replace("1200", "0.5 * debt"))), CLASSES)
    assert loss.at({"debt": np.array([2.0, 8.0])}, 2)[1, 0].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", ""), 'line 2 .* "Yes" is empty'),
        (CLEAN.replace("1.5", "about 1.5"), 'line 2 .* "about 1.5"'),
        (CLEAN.replace("1.5", "inf"), "line 2 .* finite"),
        (CLEAN.replace("1.5", "2024-01-05"), "line 2 .* neither"),
        (CLEAN.replace("0.75", "0,75"), "line 3 .* 5 cells"),
        (CLEAN + "No,0,1,1\n", 'class "No" again at line 4'),
        (CLEAN + "no,0,1,1\n", 'class "no" twice'),
        (CLEAN.replace("review", "YES"), 'action "Yes" twice'),
        (CLEAN.replace("review", "Yes"), 'both called "Yes"'),
        (CLEAN.replace("\nYes", "\nYess"), 'Did you mean "Yes"'),
        (CLEAN[: CLEAN.index("\nYes")], 'no costs by action for the true class "Yes"'),
        ("truth,No,Yes\n", "is not a loss"),
        ("No,1\nYes,4\n", "is not a loss"),
        (CLEAN.replace("truth", "Decision"), "Transpose it"),
        (CLEAN.replace("truth", "predicted \\ actual"), "Transpose it"),
    ],
)
def test_a_bad_file_says_where(text, message, saved):
    with pytest.raises(od.InputError, match=message):
        resolve(read_spec(saved(text)), CLASSES)


def test_the_cost_of_missing_a_class():
    assert resolve(read_spec({"Yes": "4"}), CLASSES).cells == ((0, 1), (4, 0))


def test_two_columns_give_the_cost_of_missing_each_class(saved):
    assert read_spec(saved("class,cost\nNo,1\nYes,4\n")) == {"No": 1, "Yes": 4}
    assert read_spec(saved("class,cost\nNo,1\n2,total\n"))["2"].columns == ["total"]


def test_a_labelled_frame(saved):
    path = saved(CLEAN)
    indexed = pd.read_csv(path, index_col=0).rename_axis(None)
    for frame in (pl.read_csv(path), pd.read_csv(path), indexed):
        assert resolve(read_spec(frame), CLASSES).cells == CELLS
    coded = pd.DataFrame([[0, 1], [4, 0]])
    assert resolve(read_spec(coded), (0, 1)).cells == ((0, 1), (4, 0))
    with pytest.raises(od.InputError, match="is not a loss"):
        read_spec(pl.DataFrame({"0": [0, 1, 2], "1": [1, 0, 1], "2": [1, 1, 0]}))


@pytest.mark.parametrize("cost", ["1,000", "1,5", "1 000"])
def test_a_cost_with_marks_is_told_how_to_be_written(cost):
    with pytest.raises(od.InputError, match="as in 1000 or"):
        read_spec({"Yes": cost})


def outcome(loss):
    try:
        found = resolve(read_spec(loss), CLASSES)
        cost = found.at(dict.fromkeys(found.columns, np.ones(1)), 1)
    except od.InputError:
        return "refused"
    assert cost.shape == (2, len(set(found.actions)), 1)
    assert found.columns or np.isfinite(cost).all()
    return "read"


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_any_damaged_file_gives_a_loss_or_an_input_error(saved):
    rng, outcomes = random.Random(0), set()
    pieces = [*',;"\n\r\t\0 .-e9é()*/^`', "", "NA", "1e999", "debt", "Yes", "log("]
    for _ in range(400):
        text = rng.choice(list(FORMS.values()))
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(text))
            text = (
                text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 1, 30]) :]
            )
        outcomes.add(outcome(saved(text)))
    assert outcomes == {"read", "refused"}


def test_any_mapping_gives_a_loss_or_an_input_error():
    rng = random.Random(0)
    names = [*CLASSES * 4, "yes", "review", "", 1, None, np.nan, (1, 2)]
    costs = [0, 1, 2.5, -1, "4", "debt", np.float32(2)] * 3
    costs += [
        10**400,
        np.inf,
        None,
        "",
        "1/0",
        "'a'",
        "C(1)",
        [1],
        1j,
        np.complex64(1j),
        {},
    ]

    def mapping(value):
        return {rng.choice(names): value() for _ in range(rng.randint(0, 4))}

    def row():
        return (
            mapping(lambda: rng.choice(costs))
            if rng.random() < 0.7
            else rng.choice(costs)
        )

    assert {outcome(mapping(row)) for _ in range(3000)} == {"read", "refused"}
