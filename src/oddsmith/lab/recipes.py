"""The populations that come with the lab, and those that users define."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ..compute.jit import Floats, Ints
from ..decisions.labels import Label
from ..decisions.prior import shares
from ..errors import InputError, suggestion
from ..methods import options
from ..methods.base import probabilities
from .populations import ERRORS, INPUTS, Classification, Inputs, Population, Regression
from .simulated import MOST_DIMENSIONS, Seed, bounded, generator

_MIXTURE_CENTRES = 10  # for each class
_Means = (
    Mapping[Any, ArrayLike] | ArrayLike
)  # by class, or a list for classes 0, 1, ...


def from_function(
    function: Callable[[Floats], ArrayLike],
    dimensions: int,
    *,
    noise: float = 0.0,
    inputs: str | Inputs = "cube",
    errors: str = "gaussian",
    name: str = "custom",
) -> Regression:
    """A population of numbers with the conditional mean `function`.

    Args:
        function: From x of shape (rows, dimensions) to a number for each row.
        noise: The standard deviation of y about its mean.
        inputs: "cube" ([-1, 1] in each column), "ball", "gaussian", or a function
            of (generator, rows, dimensions).
        errors: "gaussian", or "exponential", whose median is below its mean.
    """
    if options.non_negative("noise", noise) > 1e50:
        raise InputError(f"noise is {noise:g}, and the limit is 1e50. Rescale y.")
    return Regression(
        name,
        _dimensions(dimensions),
        lambda x: _returned(_flat(function(x)), (len(x),), "The population's function"),
        float(noise),
        _inputs(inputs),
        ERRORS[options.choice("errors", errors, *ERRORS)],
    )


def from_probabilities(
    function: Callable[[Floats], ArrayLike],
    dimensions: int,
    *,
    classes: Sequence[Label] = (0, 1),
    inputs: str | Inputs = "cube",
    name: str = "custom",
) -> Classification:
    """A population of classes with the probabilities `function`.

    It takes x of shape (rows, dimensions), and gives a column for each class. For
    two classes it may give the second's probability alone.
    """
    labels, size, draw_x = _classes(classes), _dimensions(dimensions), _inputs(inputs)

    def posterior(x: Floats) -> Floats:
        found = _flat(function(x))
        if found.ndim == 1 and len(labels) == 2:
            found = np.column_stack([1 - found, found])
        found = _returned(found, (len(x), len(labels)), "The population's function")
        if found.min() < 0 or np.abs(found.sum(axis=1) - 1).max() > 1e-6:
            raise InputError(
                "The population's function gave probabilities that are negative or do "
                "not add up to 1. Correct it."
            )
        return found.T

    def source(rng: np.random.Generator, rows: int) -> tuple[Floats, Ints]:
        x = draw_x(rng, rows, size)
        return x, (rng.random(rows) >= posterior(x).cumsum(axis=0)[:-1]).sum(axis=0)

    return Classification(name, size, labels, source, posterior)


def bump(dimensions: int = 10, *, noise: float = 0.0) -> Regression:
    """exp(-8‖x‖²) on the cube. Neighbours of its peak all lie lower: bias."""
    return from_function(
        lambda x: np.exp(-8 * np.einsum("ij,ij->i", x, x)),
        dimensions,
        noise=noise,
        name="bump",
    )


def cubic(dimensions: int = 10, *, noise: float = 0.0) -> Regression:
    """(x₁ + 1)³ / 2 on the cube. The other columns only scatter neighbours."""
    return from_function(
        lambda x: (x[:, 0] + 1) ** 3 / 2, dimensions, noise=noise, name="cubic"
    )


def linear(
    dimensions: int = 10, *, noise: float = 1.0, inputs: str | Inputs = "gaussian"
) -> Regression:
    """x₁ plus noise. Least squares is right here, and has only variance."""
    return from_function(
        lambda x: x[:, 0], dimensions, noise=noise, inputs=inputs, name="linear"
    )


def gaussian_classes(
    means: _Means,
    covariance: ArrayLike | Mapping[Any, ArrayLike] = 1.0,
    *,
    prior: Mapping[Any, float] | None = None,
    name: str = "Gaussian classes",
) -> Classification:
    """A Gaussian for each class in {class: mean}, or in a list for classes 0, 1, ...

    `covariance` is one matrix or variance for all, {class: matrix or variance}, or a
    list of a matrix for each class.
    The classes are equally likely unless `prior` gives {class: share}.
    """
    labels, centres = _centres(means)
    if any(len(rows) > 1 for rows in centres):
        raise InputError("Give each class one mean. For several, use `mixture`.")
    if (stack := _numbers(covariance)).ndim == 3 and len(stack) == len(labels):
        covariance = dict(zip(labels, stack, strict=True))
    if not isinstance(covariance, Mapping):
        covariance = dict.fromkeys(labels, covariance)
    if set(covariance) != set(labels):
        raise InputError("Give a covariance for each class that has a mean, by name.")
    roots = [_root(covariance[c], centres[0].shape[1], c) for c in labels]
    return _gaussians(name, labels, centres, roots, prior)


def gaussian(dimensions: int = 2) -> Classification:
    """Two classes with means 2 apart along x₁, and the covariance I. LDA is right."""
    axis = np.eye(1, _dimensions(dimensions))[0]
    return gaussian_classes({0: -axis, 1: axis}, name="gaussian")


def gaussian_unequal(dimensions: int = 2) -> Classification:
    """As `gaussian`, with the covariances I / 2 and 2I. QDA is right."""
    axis = np.eye(1, _dimensions(dimensions))[0]
    return gaussian_classes(
        {0: -axis, 1: axis}, {0: 0.5, 1: 2.0}, name="gaussian-unequal"
    )


def mixture(
    dimensions: int = 2,
    *,
    means: _Means | None = None,
    variance: float = 0.2,
    seed: Seed = 0,
) -> Classification:
    """Each class is a mixture of equally likely Gaussians, as in ESL section 2.3.3.

    Unless `means` gives {class: centres}, ten centres are drawn from N((1, 0), I)
    for class 0, and ten from N((0, 1), I) for class 1. Further dimensions are noise.
    """
    if means is None:
        size = bounded("dimensions", dimensions, 2, MOST_DIMENSIONS)
        drawn = generator(seed).standard_normal((2, _MIXTURE_CENTRES, 2))
        drawn += np.eye(2)[:, None]
        means = dict(enumerate(np.pad(drawn, [(0, 0), (0, 0), (0, size - 2)])))
    labels, centres = _centres(means)
    roots = [_root(variance, centres[0].shape[1], label) for label in labels]
    return _gaussians("mixture", labels, centres, roots, None)


RECIPES: dict[str, Callable[..., Population]] = {
    "bump": bump,
    "cubic": cubic,
    "linear": linear,
    "gaussian": gaussian,
    "gaussian-unequal": gaussian_unequal,
    "mixture": mixture,
}


def find(population: Any, dimensions: int | None, noise: float | None) -> Population:
    """From a population, its name, or a function of the dimensions that makes one."""
    if isinstance(population, Population):
        if noise is not None or dimensions not in (None, population.dimensions):
            raise InputError(
                f'The population "{population.name}" is already made, so its noise and '
                "dimensions are fixed. Give its name, or a function of the dimensions."
            )
        return population
    if isinstance(population, str):
        if population not in RECIPES:
            raise InputError(
                f'There is no population "{population}". '
                f"{suggestion(population, RECIPES)}"
            )
        population = RECIPES[population]
    size = () if dimensions is None else (dimensions,)
    made = population(*size) if callable(population) else None
    if not isinstance(made, Population):
        raise InputError(
            'Give a population, such as "bump" or od.lab.from_function(f, 3). For a '
            "table of real data, use od.lab.bootstrap."
        )
    if noise is None:
        return made
    if isinstance(made, Classification):
        raise InputError(f'"{made.name}" has classes, and no noise to set. Remove it.')
    return population(*size, noise=noise)  # type: ignore[no-any-return]


def _gaussians(
    name: str,
    labels: tuple[Label, ...],
    centres: list[Floats],
    roots: list[Floats],
    prior: Mapping[Any, float] | None,
) -> Classification:
    """Each class is an even mixture about its centres, of covariance root root'."""
    count, size = len(labels), centres[0].shape[1]
    share = np.full(count, 1 / count) if prior is None else shares(prior, labels)

    def source(rng: np.random.Generator, rows: int) -> tuple[Floats, Ints]:
        y, x = rng.choice(count, rows, p=share), rng.standard_normal((rows, size))
        for k, (own, root) in enumerate(zip(centres, roots, strict=True)):
            members = np.flatnonzero(y == k)
            picked = own[rng.integers(len(own), size=len(members))]
            x[members] = picked + x[members] @ root.T
        return x, y

    def log_density(x: Floats, own: Floats, root: Floats) -> Floats:
        white, targets = (solve_triangular(root, v.T, lower=True).T for v in (x, own))
        logs = [-((white - target) ** 2).sum(axis=1) / 2 for target in targets]
        constant = np.log(root.diagonal()).sum() + np.log(len(own))
        return np.asarray(np.logaddexp.reduce(logs) - constant)

    def posterior(x: Floats) -> Floats:
        logs = [log_density(x, *pair) for pair in zip(centres, roots, strict=True)]
        return probabilities(np.array(logs) + np.log(share)[:, None])

    return Classification(name, size, labels, source, posterior)


def _dimensions(dimensions: int) -> int:
    return bounded("dimensions", dimensions, 1, MOST_DIMENSIONS)


def _inputs(inputs: str | Inputs) -> Inputs:
    if not callable(inputs):
        return INPUTS[options.choice("inputs", inputs, *INPUTS)]
    return lambda rng, rows, size: _returned(
        inputs(rng, rows, size), (rows, size), "The function for the inputs"
    )


def _classes(classes: Any) -> tuple[Label, ...]:
    labels = tuple(np.array(list(classes)).tolist())
    if len(set(labels)) < max(len(labels), 2) or labels != tuple(classes):
        raise InputError(
            "Name two or more different classes, all by text or all by number, as in "
            '{"a": [0, 0], "b": [1, 1]} for their means.'
        )
    return labels


def _centres(means: Any) -> tuple[tuple[Label, ...], list[Floats]]:
    if not isinstance(means, Mapping):
        means = dict(enumerate(means if np.iterable(means) else ()))
    labels = _classes(means)
    centres = [np.atleast_2d(_numbers(means[label])) for label in labels]
    size = centres[0].shape[-1]
    if not all(c.size and c.shape[1:] == (size,) for c in centres):
        raise InputError("Give every mean the same number of finite coordinates.")
    _dimensions(size)
    return labels, centres


def _root(covariance: ArrayLike, size: int, label: Label) -> Floats:
    matrix = _numbers(covariance)
    matrix = matrix * np.eye(size) if matrix.ndim == 0 else matrix
    if matrix.shape == (size, size) and np.allclose(matrix, matrix.T, atol=0):
        try:
            return np.asarray(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:
            pass
    raise InputError(
        f'The covariance of class "{label}" is not usable. Give a positive variance, '
        f"or a symmetric, positive definite {size} × {size} matrix."
    )


def _numbers(values: Any) -> Floats:
    """Empty, unless all are finite numbers."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return np.empty(0)
    return array if np.isfinite(array).all() else np.empty(0)


def _flat(values: Any) -> Floats:
    """A function of one column, such as np.sin, gives back a column."""
    array = _numbers(values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _returned(values: Any, shape: tuple[int, ...], who: str) -> Floats:
    array = _numbers(values)
    if array.shape != shape:
        found = f"shape {array.shape}" if array.size else "what is not a finite number"
        raise InputError(
            f"{who} gave {found} for {shape[0]:,} rows. It must give finite numbers "
            f"of shape {shape}."
        )
    return np.ascontiguousarray(array)  # it may be a column of x, which kernels refuse
