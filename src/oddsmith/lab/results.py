"""What the experiments on bias and variance return."""

from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from ..errors import counted
from ..present.document import Block, Grid, Heading, Printable, say
from ..present.numbers import number, percent
from ..workflow.frames import as_frame, plain, records

_TERMS = ("noise", "bias_squared", "variance", "error")
_CLASS_TERMS = (
    "For classes, noise is the Bayes risk, bias is what the usual decision adds to "
    "it, and variance is what straying from that decision adds. Straying helps where "
    "the usual decision is wrong, so variance can be negative."
)
_CANNOT_TELL = (
    "The truth behind real data is not known, so bias cannot be told from noise: the "
    "first line is their sum. Resamples only imitate fresh training sets."
)


@dataclass(frozen=True, slots=True, repr=False)
class BiasVariance(Printable):
    """error = noise + bias_squared + variance, over fresh training sets.

    Each `_se` is a Monte Carlo standard error. For classes, `bias_squared` is the
    loss that the usual decision adds to the Bayes risk, and `disagreement` is the
    share of decisions that differ from the usual one; for numbers that is NaN.
    """

    population: str
    method: str
    loss: str  # "squared", "0-1" or "costs"
    dimensions: int
    rows: int
    repeats: int
    at: str  # in words
    noise: float
    noise_se: float
    bias_squared: float
    bias_squared_se: float
    variance: float
    variance_se: float
    error: float
    error_se: float
    disagreement: float
    disagreement_se: float
    caution: str | None = field(default=None, kw_only=True)  # against the figures

    def blocks(self) -> list[Block]:
        return [
            Heading(f"{self.method} on {self.population}, {self.at}"),
            say(
                f"{counted(self.repeats, 'fresh training set')} of "
                f"{counted(self.rows, 'row')} in "
                f"{counted(self.dimensions, 'dimension')}."
            ),
            _terms(self, dict(zip(_TERMS, _labels(self.loss), strict=True))),
            *([] if self.loss == "squared" else [say(_CLASS_TERMS, _strays(self))]),
            *([say(self.caution)] if self.caution else []),
        ]

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(asdict(self)))


@dataclass(frozen=True, slots=True, repr=False)
class Sweep(Printable):
    """A decomposition for each of the `values` of the setting `over`."""

    over: str
    values: tuple[Any, ...]
    method: str
    results: tuple[BiasVariance, ...]

    @property
    def table(self) -> pl.DataFrame:
        """The setting, then each term and its Monte Carlo error."""
        return pl.DataFrame(as_frame(self._columns(), False))

    def blocks(self) -> list[Block]:
        first = self.results[0]
        rows = [
            [
                str(value),
                *(number(getattr(result, term)) for term in _TERMS),
                number(result.error_se, 2),
            ]
            for value, result in zip(self.values, self.results, strict=True)
        ]
        fixed = [("rows", first.rows), ("dimensions", first.dimensions)]
        return [
            Heading(f"{self.method} on {first.population}, {first.at}"),
            say(
                f"{counted(first.repeats, 'fresh training set')} for each line"
                + "".join(f"; {name} = {n:,}" for name, n in fixed if name != self.over)
                + "."
            ),
            Grid([self.over, *_labels(first.loss), "Monte Carlo error"], rows),
            *([] if first.loss == "squared" else [say(_CLASS_TERMS)]),
            *map(say, self._cautions()),
        ]

    def to_dict(self) -> dict[str, Any]:
        found = {"over": self.over, "table": records(self._columns())}
        return dict(plain(found | {"cautions": self._cautions()}))

    def _cautions(self) -> list[str]:
        return list(dict.fromkeys(r.caution for r in self.results if r.caution))

    def _columns(self) -> dict[str, Any]:
        names = [f"{term}{end}" for term in _TERMS for end in ("", "_se")]
        found = {name: [getattr(r, name) for r in self.results] for name in names}
        # A sweep over the noise's deviation must not hide the term of that name.
        setting = "noise_deviation" if self.over == "noise" else self.over
        return {setting: pl.Series(self.values, strict=False), **found}


@dataclass(frozen=True, slots=True, repr=False)
class Bootstrap(Printable):
    """error = bias_and_noise + variance, on held-out rows, over resamples of the rest.

    Each `_se` counts both the resampling and the choice of test rows.
    """

    formula: str
    method: str
    loss: str
    rows: int
    test_rows: int
    repeats: int
    bias_and_noise: float
    bias_and_noise_se: float
    variance: float
    variance_se: float
    error: float
    error_se: float
    disagreement: float
    disagreement_se: float
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        _, bias, variance, error = _labels(self.loss)
        labels = {
            "bias_and_noise": f"{bias} and noise",
            "variance": variance,
            "error": error,
        }
        return [
            Heading(f"{self.method}: {self.formula}"),
            say(
                f"{counted(self.repeats, 'resample')} of {counted(self.rows, 'row')}, "
                f"tested on {counted(self.test_rows, 'other row')}."
            ),
            _terms(self, labels, "Standard error"),
            say(_CANNOT_TELL, _strays(self), *self.notes),
        ]

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(asdict(self) | {"notes": [_CANNOT_TELL, *self.notes]}))


def _labels(loss: str) -> list[str]:
    total = {"squared": "Squared error", "0-1": "Error rate", "costs": "Expected cost"}
    return ["Noise", "Bias²" if loss == "squared" else "Bias", "Variance", total[loss]]


def _terms(
    result: BiasVariance | Bootstrap,
    labels: dict[str, str],
    error: str = "Monte Carlo error",
) -> Grid:
    return Grid(
        ["Term", "Value", error],
        [
            [
                label,
                number(getattr(result, term)),
                number(getattr(result, f"{term}_se"), 2),
            ]
            for term, label in labels.items()
        ],
    )


def _strays(result: BiasVariance | Bootstrap) -> str:
    if result.loss == "squared":
        return ""
    return f"{percent(result.disagreement)} of decisions differ from the usual one."
