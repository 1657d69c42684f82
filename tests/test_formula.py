"""Formulas against formulaic, and bases against independent constructions."""

import random

import formulaic
import numpy as np
import pandas as pd
import pytest

import oddsmith as od
from oddsmith.tables.formula import Formula
from oddsmith.workflow.intake import take_in
from oddsmith.workflow.training import Request, prepare

ROWS = 120
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=ROWS),
        "a": rng.uniform(1, 5, ROWS),
        "b": rng.normal(size=ROWS),
        "n": rng.integers(1, 4, ROWS),
        "f": rng.choice(["u", "v", "w"], ROWS),
        "g": rng.choice(["p", "q"], ROWS),
    }
)


def matrix(right, new=None):
    """The design's columns, with any intercept, for the training rows or `new` ones."""
    training = prepare(f"y ~ {right}", DATA, Request())
    design, cases = training.design, training.cases
    if new is not None:
        cases = take_in(new, training.question, design).cases
    return np.c_[np.ones((cases.count, int(design.intercept))), cases.matrix(design)[:]]


def oracle(right):
    return formulaic.model_matrix(right, DATA).to_numpy(float)


def assert_same_span(ours, theirs):
    rank = np.linalg.matrix_rank
    assert rank(ours) == rank(theirs) == rank(np.c_[ours, theirs])


def random_terms(rng, names, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice(names)
    left, right = (random_terms(rng, names, depth - 1) for _ in "lr")
    return f"({left} {rng.choice('++:*')} {right})"


@pytest.mark.parametrize(
    "right",
    [
        "a + b - 1",
        "0 + f + a",
        "a * f",
        "f * g",
        "f / a",
        "(a + b + g)**2 - a:b",
        "C(n) + log(a) + I(a * b - 1) + exp(b / 2)",
        "C(f, contr.treatment('v'))",
        "center(a) + scale(b)",
        "poly(a, 3)",
        "poly(a, 3, raw=True)",
        "bs(a, df=6)",
        "bs(a, knots=[2, 3], degree=2)",
    ],
)
def test_columns_equal_formulaics(right):
    def in_order(columns):
        return columns[:, np.argsort(DATA["y"].to_numpy() @ columns + columns.sum(0))]

    # Both are a few float64 operations from the data.
    np.testing.assert_allclose(
        in_order(matrix(right)), in_order(oracle(right)), atol=1e-10
    )


def test_random_formulas_have_formulaics_terms_and_span():
    rng = random.Random(0)
    for _ in range(120):
        right = random_terms(rng, ["a", "b", "f", "g", "C(n)"], 3)
        right += rng.choice(["", "", " - 1", " - a", " + f:g"])
        intercept, terms, _ = Formula.parse(f"y ~ {right}").expand([])
        ours = {frozenset(f.source for f in term) for term in terms}
        ours |= {frozenset("1")} if intercept else set()
        theirs = {
            frozenset(f.expr for f in t.factors) for t in formulaic.Formula(right)
        }
        assert ours == theirs, right
        assert_same_span(matrix(right), oracle(right))


def test_poly_is_the_orthonormalised_powers():
    q, r = np.linalg.qr(np.vander(DATA["a"] - 3, 5, increasing=True))
    np.testing.assert_allclose(
        matrix("poly(a, 4)")[:, 1:], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-11
    )


def test_bs_spans_the_truncated_powers_also_beyond_the_data():
    x = np.linspace(0, 6, 50)
    knots = np.quantile(DATA["a"], [0.25, 0.5, 0.75])
    powers = np.c_[np.vander(x, 4), np.maximum(x[:, None] - knots, 0) ** 3]
    assert_same_span(matrix("bs(a, df=6)", {"a": x}), powers)


def test_ns_spans_the_natural_cubic_splines_also_beyond_the_data():
    """The basis of The Elements of Statistical Learning, equations 5.4 and 5.5."""
    x = np.linspace(0, 6, 50)
    knots = np.quantile(DATA["a"], np.linspace(0, 1, 5))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    assert_same_span(
        matrix("ns(a, df=4)", {"a": x}), np.c_[np.ones(50), x, d[:, :-1] - d[:, -1:]]
    )


def test_one_new_row_is_coded_as_it_was_in_training():
    right = "scale(a) * f + poly(b, 2) + ns(a, 3) + bs(b, 4) + C(n) + I(g == 'p')"
    np.testing.assert_allclose(
        matrix(right, DATA.iloc[[7]]), matrix(right)[[7]], atol=1e-14
    )


def test_names_match_as_written():
    # Python would turn the micro sign into a Greek mu.
    names = ["dose_\u00b5g", "温度", "loan amount", "Sepal.Length"]
    frame = DATA.assign(**{name: DATA["a"] ** at for at, name in enumerate(names, 1)})
    model = od.fit("y ~ dose_\u00b5g + 温度 + `loan amount` + Sepal.Length", frame)
    assert model.coefficients()["term"].tolist()[1:] == names


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b", "must name the target"),
        ("y ~ a +", "ends too soon"),
        ("y ~ a b", '"b" is not expected at character 7'),
        ("y ~ a^2", r"write I\(a\^2\)"),
        ("y ~ y + a", "predict itself"),
        ("y ~ lg(a)", 'Did you mean "log"'),
        ("y ~ log(f)", "holds text"),
        ("y ~ log(b)", "undefined at the row with index"),
        ("y ~ I(f == 'x')", 'names "x"'),
        ("y ~ poly(n, 3)", "more than 3 distinct values"),
        ("y ~ __import__('os')", "not a function that formulas have"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "nested more than"),
        ("y ~ " + "*".join(f"I(a + {n})" for n in range(20)), "more than 5,000 terms"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_formula_says_what_to_do(formula, message):
    with pytest.raises(od.InputError, match=message):
        od.fit(formula, DATA)


ATOMS = [
    "a",
    "b",
    "n",
    "f",
    "g",
    "y",
    "t",
    "d",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e999",
    "'u'",
    "True",
    ".",
    "[2, 3]",
    "[]",
    "df=4",
    "knots=3",
    "x=a",
    "raw=True",
]
CALLS = ["", "C", "I", "log", "exp", "scale", "poly", "bs", "ns", "offset", "Treatment"]
SIGNS = [*"++++-*/:^<&|", "==", "**"]


def random_expression(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(
            ATOMS[: rng.choice([8, None])] if rng.random() < 0.5 else ATOMS[:5]
        )
    parts = [
        random_expression(rng, depth - 1) for _ in range(rng.choice([1, 1, 2, 2, 3]))
    ]
    if rng.random() < 0.5:
        arguments = parts[: rng.choice([0, 1, 1, 1, 2, 2, 3])]
        return f"{rng.choice(CALLS)}({', '.join(arguments)})"
    return f" {rng.choice(SIGNS)} ".join(parts)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("seed", range(3))
def test_any_formula_gives_a_model_or_an_input_error(seed):
    rng, fitted = random.Random(seed), 0
    data = {name: DATA[name].to_numpy() for name in DATA}
    data |= {"t": data["b"] > 0, "d": data["n"].astype("M8[D]")}
    for _ in range(700):
        target = rng.choice(["y", "y", random_expression(rng, 2)])
        formula = f"{target} ~ {random_expression(rng, 3)}"
        if rng.random() < 0.2:
            at = rng.randrange(len(formula))
            formula = (
                formula[:at] + rng.choice([*"()[]`'\"~,=.%é", ""]) + formula[at + 1 :]
            )
        try:
            model = od.fit(formula, data, "least-squares")
            assert model.predict(data)["problem"].null_count() == ROWS
            fitted += 1
        except od.InputError:
            continue
        except Exception as error:
            raise AssertionError(formula) from error
    assert fitted > 100


@pytest.mark.parametrize(
    ("chain", "joined"),
    [
        ("0 < b < 1", "0 < b & b < 1"),
        ("4 >= a > 2 > b", "4 >= a & a > 2 & b < 2"),
        ("n == 1 | 2 <= a + b < 4", "n == 1 | (2 <= a + b & a + b < 4)"),
        ("(0 < b) < 1", "b <= 0"),
    ],
)
def test_a_chain_of_comparisons_means_what_it_does_in_mathematics(chain, joined):
    np.testing.assert_array_equal(matrix(f"I({chain})"), matrix(f"I({joined})"))


def test_a_comparison_inside_a_chain_is_refused():
    with pytest.raises(od.InputError, match="Join them with &"):
        matrix("I(0 < (0 < b < 1) < 2)")
