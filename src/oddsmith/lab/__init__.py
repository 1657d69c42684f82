"""The lab: populations with a known truth, bias and variance, and dimension."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..workflow.dimension import DimensionCheck, dimension_check
from .checks import (
    ClosedForms,
    closed_forms,
    simulate_edge,
    simulate_least_squares_error,
    simulate_log10_rows_for_density,
    simulate_nearest_distance,
    simulate_parameter_counts,
)
from .experiments import bias_variance, sweep
from .formulas import (
    least_squares_error,
    log10_rows_for_density,
    median_nearest_distance,
    neighbourhood_edge,
    parameter_counts,
    rows_for_density,
)
from .learning import LearningCurve, learning_curve
from .populations import Classification, Regression
from .recipes import (
    bump,
    cubic,
    from_function,
    from_probabilities,
    gaussian,
    gaussian_classes,
    gaussian_unequal,
    linear,
    mixture,
)
from .resampling import bootstrap
from .results import BiasVariance, Bootstrap, Sweep
from .simulated import Simulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "BiasVariance",
    "Bootstrap",
    "Classification",
    "ClosedForms",
    "DimensionCheck",
    "LearningCurve",
    "Regression",
    "Simulated",
    "Sweep",
    "bias_variance",
    "bootstrap",
    "bump",
    "closed_forms",
    "cubic",
    "dimension_check",
    "figure",
    "figures",
    "from_function",
    "from_probabilities",
    "gaussian",
    "gaussian_classes",
    "gaussian_unequal",
    "learning_curve",
    "least_squares_error",
    "linear",
    "log10_rows_for_density",
    "median_nearest_distance",
    "mixture",
    "neighbourhood_edge",
    "parameter_counts",
    "rows_for_density",
    "simulate_edge",
    "simulate_least_squares_error",
    "simulate_log10_rows_for_density",
    "simulate_nearest_distance",
    "simulate_parameter_counts",
    "sweep",
]


def figure(name: str) -> "Figure":
    """One of the lab's figures, such as "error-against-k", to restyle or save."""
    from . import gallery  # Matplotlib is slow to import

    return gallery.draw(name).figure


def figures(out: str | os.PathLike[str]) -> Path:
    """Write every figure as PNG into the folder, and return the page about them."""
    from . import gallery

    return gallery.write(out)
