"""A number that was simulated, with its Monte Carlo error; and limits on the work."""

from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import Floats
from ..errors import InputError
from ..methods import options

MOST_DIMENSIONS = 5_000
MOST_SAMPLE_CELLS = 50_000_000  # rows × dimensions of one sample: 400 MB
MOST_REPEATS = 1_000_000
MOST_CELLS_IN_ALL = 20_000_000_000  # over all repeats: minutes of drawing alone

Seed = int | np.random.Generator


class Simulated(NamedTuple):
    """`std_error` is the Monte Carlo error, and 0 where the value is exact."""

    value: float
    std_error: float

    def __float__(self) -> float:
        return self.value

    @classmethod
    def mean(cls, values: Floats) -> "Simulated":
        """Of independent draws."""
        return cls(float(values.mean()), float(values.std(ddof=1) / values.size**0.5))

    @classmethod
    def quantile(cls, values: Floats, share: float) -> "Simulated":
        """The count below a quantile is binomial, which gives its error."""
        reach = 2 * (share * (1 - share) / values.size) ** 0.5
        shares = np.clip([share - reach, share, share + reach], 0, 1)
        low, value, high = np.quantile(values, shares).tolist()
        return cls(value, (high - low) / 4)


def generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(options.whole("seed", seed, 0))


def bounded(name: str, value: Any, least: int, most: int) -> int:
    number = options.whole(name, value, least)
    if number > most:
        raise InputError(f"{name} is {number:,}, and the limit is {most:,}. Use fewer.")
    return number


def check_work(rows: int, dimensions: int, repeats: int = 1) -> None:
    """Refuse a simulation that would exhaust the memory, or never end."""
    for cells, most, factors in (
        (rows * dimensions, MOST_SAMPLE_CELLS, "Rows × dimensions"),
        (rows * dimensions * repeats, MOST_CELLS_IN_ALL, "Rows × dimensions × repeats"),
    ):
        if cells > most:
            raise InputError(
                f"{factors} is {cells:,}, and the limit is {most:,}. Lower one of them."
            )
