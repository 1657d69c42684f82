"""Whether a table has too many columns for neighbours, or for QDA."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..compute import threads
from ..errors import InputError, counted
from ..methods import options
from ..methods.locality import Locality, covariance_parameters, locality
from ..methods.neighbours import fit_neighbours
from ..present.document import Block, Grid, Heading, Printable, say
from ..present.numbers import count, percent, short
from ..tables.table import ReadOptions
from .batched import joined, pieces_of, totals_of
from .cases import Cases
from .catalogue import Job
from .frames import Frame, as_frame, plain, records
from .training import Request, Training, prepare

# Rules of thumb. In 1,000 Gaussian rows the nearest is a quarter as far as a typical
# row in 5 columns, and passes 0.4 at 10.
FAR = 0.4
FEW_ROWS_PER_PARAMETER = 5
# With fewer columns, sparse data means too few rows, and dimension is not to blame.
_LEAST_COLUMNS = 4
_USUAL_K = 5


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DimensionCheck(Printable):
    """How local the k neighbours are, and how well each class can feed QDA."""

    rows: float
    columns: int  # as neighbours see them, with one for every level of a category
    k: int
    locality: Locality
    qda_parameters: int  # of one class: its mean and its covariance
    class_rows: dict[str, float]  # empty for a numeric target
    remarks: dict[str, str]  # by method, where dimension is likely to hurt it
    notes: tuple[str, ...]
    _pandas: bool = False

    @property
    def table(self) -> Frame:
        """A row for each class: class, rows, parameters, rows_per_parameter."""
        return as_frame(self._columns(), self._pandas)

    def blocks(self) -> list[Block]:
        near = self.locality
        found: list[Block] = [
            Heading(
                f"Neighbours among {counted(self.rows, 'row')} of "
                f"{counted(self.columns, 'standardised column')}, k = {self.k:,}"
            ),
            Grid(
                ["In a typical neighbourhood", "Share"],
                [
                    ["Of all rows", percent(self.k / self.rows)],
                    ["Of a single column's rows, straddled", percent(near.span)],
                    ["Nearest distance, of a typical row's", percent(near.nearest)],
                    ["Farthest distance, of a typical row's", percent(near.farthest)],
                ],
            ),
        ]
        if self.class_rows:
            size = self.qda_parameters
            found += [
                Heading(f"QDA, with {counted(size, 'parameter')} for each class"),
                Grid(
                    ["Class", "Rows", "Rows per parameter"],
                    [
                        [name, count(rows), short(rows / size, 3)]
                        for name, rows in self.class_rows.items()
                    ],
                ),
            ]
        verdict = self.remarks.values() or ["Dimension is unlikely to be a problem."]
        return [*found, say(*verdict, *self.notes)]

    def to_dict(self) -> dict[str, Any]:
        found = {"rows": self.rows, "columns": self.columns, "k": self.k}
        more = {
            "classes": records(self._columns()),
            "remarks": self.remarks,
            "notes": self.notes,
        }
        return dict(plain(found | asdict(self.locality) | more))

    def _columns(self) -> dict[str, Any]:
        rows = np.array(list(self.class_rows.values()))
        return {
            "class": np.array(list(self.class_rows), str),
            "rows": rows,
            "parameters": np.full(len(rows), self.qda_parameters),
            "rows_per_parameter": rows / self.qda_parameters,
        }


def dimension_check(
    formula: str,
    data: Any,
    *,
    k: int | None = None,
    weights: str | None = None,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
) -> DimensionCheck:
    """Measure how local the k neighbours (5 by default) of a table's rows are.

    For classes, also count each one's rows for each parameter that QDA estimates.
    """
    k = None if k is None else options.whole("k", k)
    with threads.threads(n_jobs):
        training = prepare(formula, data, Request(weights=weights, read=read))
        if not training.design.terms:
            raise InputError("The check needs a predictor. Add one right of the ~.")
        rows = _total(training)
        if training.cases.count < 2 or (k or 1) > rows - 1:
            raise InputError(
                f"The table has {counted(rows, 'row')}, too few for each to have "
                f"{counted(k or 1, 'neighbour')}. Use a smaller k, or more rows."
            )
        k = k or min(_USUAL_K, int(rows) - 1)
        near = _locality(training, k)
    return DimensionCheck(
        rows,
        _neighbour_columns(training),
        k,
        near,
        _qda_parameters(training),
        _class_rows(training),
        _neighbours_remark(training, near, k) | _qda_remark(training),
        training.notes,
        training.index is not None,
    )


def remarks(training: Training, k: int | None, *, knn: bool = True) -> dict[str, str]:
    """A sentence for "knn" and for "qda", each only if dimension is likely to hurt it.

    Without a k, the sentence speaks of the nearest row alone.
    """
    found = {}
    if (
        knn
        and _neighbour_columns(training) >= _LEAST_COLUMNS
        and training.cases.count > 1
    ):
        found = _neighbours_remark(training, _locality(training, k or 1), k or 1)
    return found | _qda_remark(training)


def _neighbours_remark(training: Training, near: Locality, k: int) -> dict[str, str]:
    # Judged by the nearest row: the k-th can be far merely because k is large.
    columns = _neighbour_columns(training)
    if columns < _LEAST_COLUMNS or near.nearest < FAR:
        return {}
    last = f", and the farthest of {k:,} is {near.farthest:.0%}" if k > 1 else ""
    return {
        "knn": (
            f"In {columns:,} columns neighbours are not local: the nearest row is "
            f"{near.nearest:.0%} as far away as a typical row{last}. Fewer predictors "
            "would bring them closer."
        )
    }


def _qda_remark(training: Training) -> dict[str, str]:
    rows, size = _class_rows(training), _qda_parameters(training)
    if not rows or sum(training.design.widths) < _LEAST_COLUMNS:
        return {}
    name = min(rows, key=rows.__getitem__)
    if rows[name] >= FEW_ROWS_PER_PARAMETER * size:
        return {}
    return {
        "qda": (
            f'QDA estimates {size:,} parameters for each class, and class "{name}" has '
            f"only {counted(rows[name], 'row')}, {short(rows[name] / size, 2)} for "
            "each. LDA, shrinkage or fewer predictors would overfit less."
        )
    }


def _locality(training: Training, k: int) -> Locality:
    question, design = training.question, training.design.symmetric()
    rows, mean_weight = training.cases.count, _total(training) / training.cases.count

    def measure(parts: list[Cases]) -> Locality:
        job = Job(question, design, joined(parts) if parts[1:] else parts[0])
        # Only the index is wanted, so k is one that any total weight can meet.
        unit = job.rows._replace(weight=job.rows.weight / min(mean_weight, 1))
        fit = fit_neighbours(unit, job.names, k=1, standardize=True)
        # With weights, as many rows as it takes on average to weigh k.
        return locality(fit, int(np.clip(round(k / mean_weight), 1, rows - 1)))

    whole = pieces_of(training.cases).merged(lambda cases: [cases], list.__iadd__)
    return whole.map(measure).first()


def _total(training: Training) -> float:
    total = float(totals_of(training.cases)[1].sum())
    return total if training.question.weights else training.cases.count


def _neighbour_columns(training: Training) -> int:
    return sum(training.design.symmetric().widths)


def _qda_parameters(training: Training) -> int:
    columns = sum(training.design.widths)
    return columns + covariance_parameters(columns)


def _class_rows(training: Training) -> dict[str, float]:
    cases, names = training.cases, training.question.class_names
    if not names:
        return {}
    rows = totals_of(cases)[1]
    return dict(zip(names, rows.tolist(), strict=True))
