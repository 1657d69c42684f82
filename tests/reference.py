"""Loading the cases in ../shared/reference, which hold R's answers."""

import json
import re

import numpy as np
import pandas as pd
from conftest import SHARED

import oddsmith as od

FOLDER = SHARED / "reference"
METHODS = {
    "lm": "least-squares",
    "nist": "least-squares",
    "indicator_lm": "indicator",
    "logistic": "logistic",
    "firth": "logistic",
    "multinomial": "logistic",
    "lda": "lda",
    "qda": "qda",
    "naive_bayes": "naive-bayes",
    "knn": "knn",
    "knn_regression": "knn",
}


def names(*models):
    """The cases of these kinds; one placeholder, to skip or fail, if there are none."""
    files = sorted((FOLDER / "expected").glob("*.json"))
    return [f.stem for f in files if json.loads(f.read_text())["model"] in models] or [
        "absent"
    ]


class Case:
    def __init__(self, name):
        self.__dict__.update(
            json.loads((FOLDER / "expected" / f"{name}.json").read_text())
        )
        self.train = self._load(self.data["file"], self.data["train"])
        file = self.data["test_file"]
        self.test = file and self._load(file, self.data["test"])
        self.evaluation = self.train if file is None else self.test
        self.target = self.formula.split("~")[0].strip()

    @staticmethod
    def _load(file, keep):
        frame = pd.read_csv(FOLDER / "data" / file)
        frame["row"] = range(len(frame))
        return frame.query(keep).copy() if keep else frame

    def fit(self, **extra):
        options = {}
        for name in {"weights", "offset"} & set(self.options):
            self.train[name] = self.train.eval(self.options[name])
            options[name] = name
        if "prior" in self.options:
            options["prior"] = dict(
                zip(self.classes, self.options["prior"], strict=True)
            )
        if self.options.get("method") == "mle":
            options["mle"] = True
        if "dimen" in self.options:
            options["rank"] = self.options["dimen"]
        if self.model == "firth":
            options["firth"] = True
        if self.model == "logistic" and "weights" in options:
            options["frequency"] = False  # R's glm counts a weighted row once
        formula = self.formula
        if self.model == "knn":
            formula = formula.replace(self.target, f"C({self.target})", 1)
        return od.fit(formula, self.train, METHODS[self.model], **options | extra)

    def named_loss(self):
        rows = zip(self.classes, self.options["loss"], strict=True)
        return {name: dict(zip(self.classes, row, strict=True)) for name, row in rows}

    def close(self, found, expected, label=""):
        expected = np.array(expected, float)
        found = np.asarray(found, float).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, **self.tolerance, err_msg=label)

    def close_in_logs(self, found, expected, label=""):
        """For p-values and posteriors, which `atol` would let through when tiny."""
        self.close(found, expected, label)
        expected = np.array(expected, float)
        found = np.asarray(found, float).reshape(expected.shape)
        seen = ~(expected < 1e-300)
        rtol = self.tolerance["rtol"]
        np.testing.assert_allclose(
            np.log(found[seen]), np.log(expected[seen]), rtol, rtol, err_msg=label
        )
        assert (found[~seen] < 1e-299).all()


def our_spelling(term):
    return re.sub(r"\[T\.", "[", term)
