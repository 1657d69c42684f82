"""The lab: populations with a known truth, bias and variance, and dimension."""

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
