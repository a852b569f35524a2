"""Why a measure has no value for an estimator whose estimate has another shape than the others'."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures.names import kept_names
from ratesweep.analysis.measures.slabs import RequestedCells

_MOST_LISTED = 12  # names in a note; arbitrary


def explained(
    results: xr.Dataset, table: pd.DataFrame, uses: Mapping[str, Sequence[str]]
) -> tuple[pd.DataFrame, list[str]]:
    """Return notes on what estimators never keep, and the table without those `missing` counts.

    `uses` has the variables of which each of the table's measures is made.
    """
    kept = kept_names(results)
    totals = table.groupby(["estimator", "measure"], sort=False)[["done", "missing"]].sum()
    empty = totals[(totals["done"] == 0) & (totals["missing"] > 0)].reset_index()
    notes = []
    for estimator, rows in empty.groupby("estimator", sort=False):
        needed = [name for name in kept if any(name in uses[each] for each in rows["measure"])]
        if not needed:
            continue
        own = results.sel(estimator=[estimator]) if "estimator" in results.dims else results
        present = _with_values(own, kept, needed)
        if absent := [name for name in needed if name not in present]:
            measures = [each for each in rows["measure"] if set(absent) & set(uses[each])]
            is_explained = (table["estimator"] == estimator) & table["measure"].isin(measures)
            table = table.assign(missing=np.where(is_explained, 0, table["missing"]))
            listed = ", ".join(present[:_MOST_LISTED])
            if len(present) > _MOST_LISTED:
                listed += " and more"
            notes.append(
                f"{estimator} keeps no {' or '.join(absent)} here, so it has no "
                f"{', '.join(measures)}. It keeps {listed or 'no number'}. Have the estimators "
                "return one shape, or add a metric that takes the number from each."
            )
    return table, notes


def _with_values(results: xr.Dataset, names: list[str], needed: list[str]) -> list[str]:
    """Return the variables that have a number in the first trials, or if `needed` in any."""
    cells = RequestedCells(results)
    first = next(slab for slab in cells.slabs(names) if (slab.status == schema.DONE).any())
    seen = {name for name in names if not np.isnan(first.values[name]).all()}
    for slab in cells.slabs(needed):
        seen |= {name for name in needed if not np.isnan(slab.values[name]).all()}
    return [name for name in names if name in seen]
