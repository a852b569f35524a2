"""Keep a quantile out of a fit where the trials are too few to bound it."""

from dataclasses import replace

import numpy as np

from ratesweep.analysis.measures.summary import Statistics


def with_bounded_cells(cells: Statistics) -> Statistics:
    """Return the statistics, in which no cell with an open interval is usable.

    The greatest of 30 values is all that they say of q99. It is biased, and by more than its error.
    """
    table = cells.table
    is_open = table["usable"] & (np.isinf(table["low"]) | np.isinf(table["high"]))
    if cells.is_mean or not is_open.any():
        return cells
    note = f"Left out {is_open.sum():,} cell(s) with too few trials to bound {cells.metric}."
    usable = table["usable"] & ~is_open
    return replace(cells, table=table.assign(usable=usable), notes=[*cells.notes, note])
