"""A column once it has been read: numbers, or labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..compute.jit import Bools, Floats, Ints
from ..decisions.labels import Label, places_among

# What a column held when the model was fitted. New data is read as the same kind.
# The last three are numbers once read, in the units that `dates` states.
Kind = Literal["number", "text", "boolean", "date", "time", "duration"]


@dataclass(frozen=True, slots=True, eq=False)
class Labels:
    """Categories. In training data, the levels are sorted and of one type."""

    codes: Ints  # (n,): positions in `levels`, or -1 for a missing cell
    levels: tuple[Label, ...]

    @classmethod
    def of_numbers(cls, values: Floats) -> "Labels":
        known = ~np.isnan(values)
        levels = np.unique(values[known])
        whole = bool(np.all(np.abs(levels) < 2**53) and np.all(levels % 1 == 0))
        codes = np.where(known, places_among(levels, values), -1)
        return cls(codes, tuple((levels.astype(int) if whole else levels).tolist()))

    def __getitem__(self, rows: slice | Ints | Bools) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def __len__(self) -> int:
        return len(self.codes)

    def used(self) -> "Labels":
        """Without the levels that no row has."""
        seen = np.zeros(len(self.levels) + 1, bool)  # -1 marks the last
        seen[self.codes[:20_000]] = True  # which mostly settles it
        if not seen[:-1].all():
            seen[self.codes] = True
        present = seen[:-1]
        levels = tuple(
            level for level, has in zip(self.levels, present, strict=True) if has
        )
        return self if present.all() else Labels(self.among(levels), levels)

    def among(self, levels: tuple[Label, ...]) -> Ints:
        """Each row's position in other `levels`; -1 if it is missing or not there."""
        if levels == self.levels:
            return self.codes
        position = {level: at for at, level in enumerate(levels)}
        return np.array([*(position.get(level, -1) for level in self.levels), -1])[
            self.codes
        ]


Values = Floats | Labels  # NaN is a missing number
Columns = dict[str, Values]


def missing(values: Values) -> Bools:
    return values.codes < 0 if isinstance(values, Labels) else np.isnan(values)
