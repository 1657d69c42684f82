"""Saved models: old ones open whole, and damaged ones are refused."""

import copy
import io
import json
import pickle
import random
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od
from oddsmith.workflow import catalogue, saving

FORMATS = Path(__file__).parent / "formats"
CURRENT = sorted((FORMATS / str(saving.FORMAT)).glob("*.oddsmith"))
ROWS = {
    "Sales": 7.0,
    "Price": 99,
    "Age": 40,
    "Advertising": 3,
    "Education": 12,
    "Income": 50,
}
ROWS |= {"ShelveLoc": "Good", "US": "No", "Urban": "Yes"}


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def test_each_method_has_a_fixture_in_the_current_format():
    assert {path.stem for path in CURRENT} == set(catalogue.METHODS)


@pytest.mark.parametrize(
    "path",
    sorted(FORMATS.glob("*/*.oddsmith")),
    ids=lambda p: f"{p.parent.name}/{p.stem}",
)
def test_a_model_of_every_format_opens_whole(path):
    model = od.load(path)
    found = model.predict("example:carseats").head(12)
    # Another processor may round differently in the last places.
    assert_frame_equal(
        found, pl.read_csv(path.with_suffix(".csv"), schema=found.schema), rel_tol=1e-11
    )
    figures = re.findall(
        r"\d[\d.,]*\d", path.with_suffix(".txt").read_text(encoding="utf-8")
    )
    assert set(figures) <= set(re.findall(r"\d[\d.,]*\d", str(model)))


def test_a_fresh_process_predicts_the_same_bits(shared, oddsmith, tmp_path):
    data = shared / "hard-cases/logit_labels.csv"
    model = od.fit("passed ~ hours", data)
    model.save(tmp_path / "m.oddsmith")
    assert (
        oddsmith("predict", "m.oddsmith", data).stdout
        == model.predict(data).write_csv()
    )


@pytest.mark.parametrize(
    "method",
    ["least-squares", "quantile", "logistic", "indicator", "lda", "qda", "naive-bayes"],
)
def test_no_training_value_is_in_the_file_or_a_pickle(method, tmp_path):
    u, v, noise = np.random.default_rng(0).normal(size=(3, 90))
    y = u + noise if method in ("least-squares", "quantile") else u + noise > 0
    model = od.fit("y ~ u + v", {"u": u, "v": v, "y": y}, method)
    model.save(tmp_path / "m.oddsmith")
    content = b"".join(entries(tmp_path / "m.oddsmith").values()) + pickle.dumps(model)
    assert not [
        x for x in np.r_[u, v] if x.tobytes() in content or str(x).encode() in content
    ]
    assert str(pickle.loads(pickle.dumps(model))) == str(model)


def test_what_needs_the_training_rows_says_so():
    with pytest.raises(od.InputError, match="needs the training rows"):
        od.load(FORMATS / "1/logistic.oddsmith").diagnostics()


def test_a_newer_format_is_refused_with_both_versions(tmp_path):
    path = rewrite(tmp_path / "m.oddsmith", {"model.json": '{"oddsmith_format": 99}'})
    with pytest.raises(
        od.InputError, match=f"format 99, and this release reads format {saving.FORMAT}"
    ):
        od.load(path)


@pytest.mark.parametrize(
    "content",
    [b"", b"y,x\n1,2\n", pickle.dumps(1), CURRENT[0].read_bytes()[:-40]],
    ids=len,
)
def test_what_is_no_model_is_refused(tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(od.InputError, match="not an oddsmith model, or it is damaged"):
        od.load(tmp_path / "m")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    model, path = od.load(FORMATS / "1/lda.oddsmith"), tmp_path / "m.oddsmith"
    path.write_text("old")
    monkeypatch.setattr(np, "save", disk_full)
    with pytest.raises(od.InputError, match="No space left"):
        model.save(path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [
        ("m.oddsmith", "old")
    ]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damaged(contents, rng):
    contents, name = dict(contents), rng.choice(list(contents))
    if name != "model.json" and rng.random() < 0.4:
        array = np.load(io.BytesIO(contents[name]))
        changes = [
            array[:-1],
            array.T,
            array[..., :1],
            array.ravel(),
            array * -3,
            array * np.nan,
            array.astype(int),
            array.astype(object),
        ]
        np.save(file := io.BytesIO(), rng.choice(changes))
        return contents | {name: file.getvalue()}
    manifest = json.loads(contents["model.json"])
    spots = list(places(manifest))
    (parent, key), (other, its_key) = rng.choices(spots, k=2)
    if rng.random() < 0.2:
        del parent[key]
    else:
        options = [None, -1, 0, 1, 3, 10**12, 0.5, "", "x", True, [], {"float": "nan"}]
        parent[key] = rng.choice([*options, copy.deepcopy(other[its_key])])
    return contents | {"model.json": json.dumps(manifest)}


@pytest.mark.parametrize("path", CURRENT, ids=lambda p: p.stem)
def test_any_damage_gives_a_result_or_an_input_error(path, tmp_path):
    rng, contents, refused = random.Random(0), entries(path), 0
    for _ in range(200):
        try:
            with warnings.catch_warnings(action="ignore"):
                model = od.load(rewrite(tmp_path / "m", damaged(contents, rng)))
                assert len(model.predict(ROWS)) == 1
                assert str(model)
                assert model.to_dict()
        except od.InputError:
            refused += 1
    assert 100 < refused < 200


def test_a_flipped_byte_is_refused_or_changes_nothing(tmp_path):
    rng, original = random.Random(0), (FORMATS / "1/lda.oddsmith").read_bytes()
    expected = od.load(FORMATS / "1/lda.oddsmith").predict(ROWS)
    for at in rng.sample(range(len(original)), 200):
        (tmp_path / "m").write_bytes(
            original[:at] + bytes([original[at] ^ 4]) + original[at + 1 :]
        )
        try:
            model = od.load(tmp_path / "m")
        except od.InputError:
            continue
        assert model.predict(ROWS).equals(expected)
