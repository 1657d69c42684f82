"""Write a model of each method in the current format, with its predictions.

Run this once, when the format's number rises. The folders of earlier formats stay
as they are: every later release must open them.
"""

import warnings
from pathlib import Path

import oddsmith as od
from oddsmith.workflow.saving import FORMAT

REFER = {"No": {"Yes": 1, "refer": 0.3}, "Yes": {"No": "Price / 50", "refer": 0.3}}
MODELS = {
    "least-squares": (
        "Sales ~ ns(Price, 3) + ShelveLoc * US + offset(Age / 50)",
        {"weights": "Income"},
    ),
    "quantile": ("Sales ~ poly(Price, 2) + C(ShelveLoc, 'Medium')", {"quantile": 0.75}),
    "logistic": ("US ~ log1p(Advertising) + scale(Price) + Urban", {"loss": REFER}),
    "indicator": ("ShelveLoc ~ Sales + Price + I(2 * Price)", {}),
    "lda": ("ShelveLoc ~ Sales + Price + US", {"prior": {"Bad": 0.5, "Good": 0.2}}),
    "qda": ("I(Sales > 8) ~ Price + bs(Age, 4)", {"sensitivity": 0.8}),
    "naive-bayes": ("US ~ Sales + ShelveLoc + C(Education)", {"smoothing": 1}),
    "knn": ("ShelveLoc ~ Sales + Price + US", {"loss": {"Good": 2}}),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", od.OddsmithWarning)
    folder = Path(__file__).parent / str(FORMAT)
    folder.mkdir()
    for method, (formula, options) in MODELS.items():
        model = od.fit(formula, "example:carseats", method, **options)
        model.save(folder / f"{method}.oddsmith")
        model.predict("example:carseats").head(12).write_csv(folder / f"{method}.csv")
        (folder / f"{method}.txt").write_text(f"{model}\n", encoding="utf-8")
