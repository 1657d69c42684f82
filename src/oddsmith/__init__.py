"""oddsmith: from a table and the cost of being wrong to a decision rule.

Importing this loads nothing heavy. Each name brings in what it needs at first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import InputError, OddsmithWarning

if TYPE_CHECKING:
    from . import lab
    from .compute.cluster import on_cluster
    from .estimators.decision import BayesDecision
    from .estimators.discriminant import LDA, QDA
    from .estimators.linear import IndicatorRegression, LeastSquares, Logistic
    from .estimators.naive_bayes import NaiveBayes
    from .estimators.neighbours import KNNClassifier, KNNRegressor
    from .estimators.quantile import QuantileRegression
    from .tables.table import ReadOptions
    from .workflow import plot
    from .workflow.comparison import Comparison, compare
    from .workflow.confusion import Confusion, confusion
    from .workflow.evaluation import Evaluation
    from .workflow.fitting import fit
    from .workflow.model import Model, load
    from .workflow.roc import Roc, compare_roc, roc

_HOMES = {
    "compute.cluster": ("on_cluster",),
    "estimators.decision": ("BayesDecision",),
    "estimators.discriminant": ("LDA", "QDA"),
    "estimators.linear": ("IndicatorRegression", "LeastSquares", "Logistic"),
    "estimators.naive_bayes": ("NaiveBayes",),
    "estimators.neighbours": ("KNNClassifier", "KNNRegressor"),
    "estimators.quantile": ("QuantileRegression",),
    "tables.table": ("ReadOptions",),
    "workflow.comparison": ("Comparison", "compare"),
    "workflow.confusion": ("Confusion", "confusion"),
    "workflow.evaluation": ("Evaluation",),
    "workflow.fitting": ("fit",),
    "workflow.model": ("Model", "load"),
    "workflow.roc": ("Roc", "compare_roc", "roc"),
}

__all__ = [
    "LDA",
    "QDA",
    "BayesDecision",
    "Comparison",
    "Confusion",
    "Evaluation",
    "IndicatorRegression",
    "InputError",
    "KNNClassifier",
    "KNNRegressor",
    "LeastSquares",
    "Logistic",
    "Model",
    "NaiveBayes",
    "OddsmithWarning",
    "QuantileRegression",
    "ReadOptions",
    "Roc",
    "compare",
    "compare_roc",
    "confusion",
    "fit",
    "lab",
    "load",
    "on_cluster",
    "plot",
    "roc",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "lab":
        return importlib.import_module(f"{__name__}.lab")
    if name == "plot":
        return importlib.import_module(f"{__name__}.workflow.plot")
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(
                importlib.import_module(f"{__name__}.{module}"), name
            )
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
