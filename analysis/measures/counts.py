"""How many of a row's trials have a value, and what became of the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.measures.slabs import Rows, Slab

COLUMNS = ("done", "failed", "pending", "missing", "warned")


class Counts:
    """Counts are those of each row's trials, for a value that is made of the variables `names`."""

    def __init__(self, requested: NDArray[np.intp], names: Sequence[str]) -> None:
        self._requested, self._names = requested, names
        self._failed, self._scored, self._warned = np.zeros((3, len(requested)), int)

    def add(self, rows: Rows, slab: Slab) -> None:
        self._failed[rows] += _count(slab.status == schema.FAILED)
        self._scored[rows] += _count(slab.scored(self._names))
        if schema.WARNED in slab.values:
            self._warned[rows] += _count(slab.values[schema.WARNED] == 1)

    def columns(self, done: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """Return the `COLUMNS`, given how many trials had a value."""
        pending = (self._requested - self._scored - self._failed).clip(0)
        counts = [done, self._failed, pending, self._scored - done, self._warned]
        return dict(zip(COLUMNS, counts, strict=True))


def _count(trials: NDArray[np.bool_]) -> NDArray[np.intp] | int:
    """Return how many are true in each row. Mostly that is all or none, which is quicker to see."""
    total = np.count_nonzero(trials)
    if total in (0, trials.size):
        return int(total) // len(trials)
    return np.asarray(np.count_nonzero(trials, axis=1))


def with_warnings(results: xr.Dataset, names: Sequence[str]) -> list[str]:
    """Return the variables to read for these counts: `names`, and any record of warnings."""
    return [*names, schema.WARNED] if schema.WARNED in results else list(names)


def notes(results: xr.Dataset, table: pd.DataFrame, label: str) -> list[str]:
    """Return the notes on a table's trials. Its index numbers the cells; `label` names values."""
    cells = table.loc[~table.index.duplicated(), ["estimator", "failed", "warned"]]
    totals = cells.groupby("estimator").sum()
    unrepeatable = [name for name in schema.unrepeatable(results.attrs) if name in totals.index]
    return [
        *schema.failure_notes(schema.failures(results), totals["failed"].to_dict()),
        *schema.warning_notes(schema.warnings(results), totals["warned"].to_dict()),
        *schema.unrepeatable_notes(unrepeatable),
        *notes_on_missing(table, label),
    ]


def notes_on_missing(table: pd.DataFrame, label: str) -> list[str]:
    """Return a note for each estimator that has missing values."""
    if "missing" not in table:
        return []
    notes = []
    for estimator, rows in table[table["missing"] > 0].groupby("estimator", sort=False):
        totals = rows.groupby(label, sort=False)["missing"].sum()
        listed = ", ".join(f"{count:,} of {name}" for name, count in totals.items())
        notes.append(f"{estimator}: left out missing values: {listed}.")
    return notes
