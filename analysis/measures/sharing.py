"""Which rows of a table rest on the same trials, and how far that can widen an error."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.analysis.measures.summary import Statistics
from ratesweep.tasks.protocol import Floats

# Beyond these, to measure the correlation would take longer than the fit. They are arbitrary, and
# docs/exponents.md states them.
_MOST_CELLS = 300
_MOST_PAIRS = 5_000_000  # of rows in one cell, over all cells


class SharedRows(NamedTuple):
    """Shared rows are some rows of a table, with what the trials that they share do to them."""

    cell: NDArray[np.intp]
    """The rows of one estimator and cell have the same number, from 0 up."""
    influences: Floats
    """(row, k): in a cell, F @ F.T is the correlation. There is no column if that is unknown."""
    inflation: Floats
    """A factor on a row's variance that makes it safe to treat the rows as independent.

    It is the largest eigenvalue of the cell's correlation, or else the count of its rows.
    """


@dataclass(frozen=True)
class Sharing:
    """A sharing groups the rows of a table by cell, where a vector metric gives a cell several."""

    cell: pd.Series[int]
    """The number of each row's estimator and cell."""
    measured: Statistics | None
    """What can measure the correlation of the rows. Without it, the worst is assumed."""

    @classmethod
    def of_means(cls, cells: Statistics) -> Self | None:
        """Return the sharing of the rows of `cells.table`, or None if they are independent."""
        sharing = cls.at_worst(cells.table, cells.varying, cells.axis)
        if sharing is None:
            return None
        lengths = np.bincount(sharing.cell)
        is_affordable = len(lengths) <= _MOST_CELLS and lengths @ lengths <= _MOST_PAIRS
        return cls(sharing.cell, cells) if is_affordable else sharing

    @classmethod
    def at_worst(cls, table: pd.DataFrame, varying: list[str], axis: str | None) -> Self | None:
        """Return the sharing of rows whose correlation is unknown, such as values of N*."""
        if axis not in varying:
            return None
        keys = ["estimator", *(name for name in varying if name != axis)]
        return cls(table.groupby(keys, dropna=False).ngroup(), None)

    @property
    def notes(self) -> list[str]:
        """Return a note if a sharing `of_means` is too large to measure."""
        if self.measured:
            return []
        return [
            "The values along the axis share their trials, and the intervals allow for the worst "
            "correlation. To have it measured, select fewer cells or fewer values of the axis."
        ]

    def among(self, labels: NDArray[np.intp]) -> SharedRows:
        """Return what the rows with these labels share with each other."""
        numbers = self.cell.reindex(labels).to_numpy(np.intp)
        _, cell, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        inflation = counts[cell].astype(float)
        if self.measured is None:
            return SharedRows(cell, np.zeros((len(labels), 0)), inflation)
        influences = np.zeros((len(labels), counts.max(initial=0)))
        never_varies = self.measured.table["se"].to_numpy()[labels] == 0
        for rows in pd.Series(cell).groupby(cell).indices.values():
            factor = self.measured.trial_influences(labels[rows])
            correlation = factor @ factor.T
            # That the same trials show no event at several places is one finding, and not several.
            correlation[np.outer(never_varies[rows], never_varies[rows])] = 1
            variances, directions = np.linalg.eigh(correlation)
            influences[rows, : len(rows)] = directions * np.sqrt(variances.clip(0))
            inflation[rows] = variances[-1]
        return SharedRows(cell, influences, inflation)
