"""Put one table together from those of several measures."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis.measures import counts, unkept
from ratesweep.analysis.measures.samples import Batch, Source

type Columns = Mapping[str, NDArray[Any]]
"""Some columns of a table, by name."""

ESTIMATE = ("value", "se", "low", "high")


def over_batches(
    source: Source, compute: Callable[[Batch], Mapping[str, Columns]]
) -> dict[str, pd.DataFrame]:
    """Return the columns that `compute` gives under each name, or nothing if there is no row."""
    parts = defaultdict(list)
    for batch in source.batches():
        # A row with too few values, or with infinite ones, comes out as NaN.
        with np.errstate(all="ignore"):
            for name, columns in compute(batch).items():
                parts[name].append(pd.DataFrame(columns, index=batch.rows))
    return {name: pd.concat(own).sort_index() for name, own in parts.items()}


def measure_frame(source: Source, name: str, columns: pd.DataFrame | None) -> pd.DataFrame:
    """Return one measure's rows with their coordinates, indexed by cell."""
    if columns is None:
        columns = pd.DataFrame(columns=[*ESTIMATE, *counts.COLUMNS], dtype=float)
    frame = source.table.assign(measure=name).join(columns)
    return frame.set_axis(frame.index // source.cells.rows_per_cell)


def stacked(
    results: xr.Dataset,
    frames: Sequence[pd.DataFrame],
    label: str,
    uses: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Return frames that are indexed by cell as one table with notes, a cell after another.

    The column `label` names a frame's values. An axis stands before it, and is NaN in the rows that
    do not lie along it. `uses` has the variables of each measure, if the frames are of measures.
    """
    table = keys_first(frames, label).sort_index(kind="stable")
    unexplained, on_shapes = unkept.explained(results, table, uses) if uses else (table, [])
    notes = counts.notes(results, unexplained, label) + on_shapes
    table = table.reset_index(drop=True)
    table.attrs["notes"] = notes
    return table


def keys_first(frames: Sequence[pd.DataFrame], label: str) -> pd.DataFrame:
    """Return frames one after another. What precedes the column `label` in any precedes it here."""
    keys = {name: None for frame in frames for name in frame.columns[: list(frame).index(label)]}
    table = pd.concat(frames)
    return table[[*keys, *(name for name in table if name not in keys)]]


def without_zero_counts(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table without those counts, other than `done`, that are 0 in every row."""
    return table.drop(columns=[name for name in counts.COLUMNS[1:] if not table[name].any()])
