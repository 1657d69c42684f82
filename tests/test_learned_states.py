"""What a fit learns beside its coefficients: scales, knots and aliases."""

import numpy as np
import polars as pl
import pytest
from scale import assert_close

import oddsmith as od

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
TERMS = "scale(a) + center(b) + poly(c, 3) + bs(d, 5) + ns(e, 3)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(300, 6)), list("abcdey"))
    return frame.with_columns(
        count=rng.integers(1, 6, 300),
        city=rng.choice(["Oslo", "Bergen", "Lyon"], 300),
        late=pl.col("y") > 0,
    ).with_columns(
        country=pl.when(city="Lyon").then(pl.lit("FR")).otherwise(pl.lit("NO")),
        total=pl.col("a") + pl.col("b"),
    )


@pytest.mark.parametrize(
    ("target", "options"), [("y", {"frequency": True}), ("late", {})]
)
def test_frequency_weights_give_the_states_of_repeated_rows(target, options, data):
    repeated = data[np.repeat(np.arange(300), data["count"])]
    formula = f"{target} ~ {TERMS}"
    found = od.fit(formula, data, weights="count", **options)
    assert_close(found.coefficients(), od.fit(formula, repeated).coefficients(), 1e-7)


def test_precision_weights_leave_the_states_alone(data):
    weighted, plain = (od.fit(f"y ~ {TERMS}", data, weights=w) for w in ("count", None))
    assert weighted._predictor.design == plain._predictor.design


@pytest.mark.parametrize(
    ("formula", "method", "broken"),
    [
        ("y ~ a + b + total", None, pl.col("total") + 1e-4),
        ("y ~ a + b + total - 1", "quantile", pl.col("total") + 1e-4),
        ("late ~ a + b + total", "lda", pl.col("total") + 1e-4),
        ("late ~ city + country", None, pl.lit("FR").alias("country")),
        ("y ~ a + I(a + 1e-7 * c) + I(b * 0 + 7) + b + total", None, -pl.col("total")),
    ],
)
def test_a_row_that_breaks_an_alias_is_not_scored(
    formula, method, broken, data, tmp_path
):
    od.fit(formula, data, method).save(tmp_path / "m.oddsmith")
    model = od.load(tmp_path / "m.oddsmith")
    far = data.with_columns(pl.col("a", "b", "total") * 1e4)
    assert model.predict(pl.concat([data, far]))["problem"].is_null().all()
    rows = data.filter(city="Oslo")[:2]
    found = model.predict(pl.concat([rows.with_columns(broken), rows]))
    assert (
        found["problem"].str.contains("is aliased").to_list() == [True] * 2 + [None] * 2
    )
    assert found[:, 0].is_null().to_list() == [True, True, False, False]
    assert (
        model.evaluate(pl.concat([rows.with_columns(broken), data])).to_dict()["n"]
        == 300
    )


def test_rounded_cells_do_not_break_an_alias(data):
    single = data.with_columns(pl.col("a", "b", "total").cast(pl.Float32))
    model = od.fit("y ~ a + b + total", single[:150])
    assert "aliased" in model.notes[0]
    assert model.predict(single[150:])["problem"].is_null().all()


def test_new_rows_with_fewer_digits_do_not_break_an_alias(data):
    data, parts = data.with_columns(fee=pl.lit(0.3)), pl.col("a", "b", "total")
    model = od.fit("y ~ a + b + total + fee", data)
    for new in (
        data.with_columns(parts.round(6)),
        data.with_columns((parts * 1e4).cast(pl.Float32)),
        data.with_columns(fee=pl.lit(0.1 + 0.2)),
        data.with_columns(pl.col("fee").cast(pl.Float32)),
    ):
        assert model.predict(new)["problem"].is_null().all()


def test_wide_timestamps_do_not_hide_a_wrong_duration(data):
    start, took = (1.7e9 + 1e7 * pl.col("a")).round(), pl.col("count")
    data = data.with_columns(start=start, end=start + took)
    model = od.fit("y ~ start + count + end", data)
    assert model.predict(data)["problem"].is_null().all()
    assert model.predict(data.with_columns(took + 1))["problem"].is_not_null().all()


def test_a_row_that_breaks_an_alias_has_no_coordinates(data):
    model = od.fit("late ~ a + b + total", data, "lda")
    assert model.transform(data.with_columns(total=9.0))["LD1"].is_null().all()


def test_a_test_table_is_judged_on_the_rows_that_can_be_scored(data):
    formula = "y ~ a + b + total"
    test = pl.concat([data[200:], data[:20].with_columns(total=9.0)])
    result = od.compare(formula, data[:200], ["knn", "least-squares"], test=test)
    expected = od.fit(formula, data[:200]).evaluate(test)
    assert result.scheme == "on 100 test rows"
    assert_close(result.evaluations["least-squares"]["loss"], expected["loss"])
