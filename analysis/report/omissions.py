"""What a selection leaves out of the store that it was made from."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures.slabs import RequestedCells


class Omissions(NamedTuple):
    """Omissions are the values and the trials of a store that a selection leaves out."""

    values: dict[str, list[Any]]
    """The values that are left out, by axis."""
    done: int
    failed: int


def omissions(results: xr.Dataset) -> Omissions | None:
    """Return what `results` lacks of its store, or None if it is not known to lack anything."""
    whole = results.encoding.get(schema.WHOLE_STORE)
    if whole is None:
        return None
    left_out, kept = {}, {}
    of_vectors = [axis for axis in schema.axes(whole.attrs).values() if axis in whole.dims]
    for name in dict.fromkeys([*map(str, whole["status"].dims), *of_vectors]):
        if name not in results.variables:
            continue
        stored, selected = whole[name].values, np.atleast_1d(results[name].values)
        is_selected = np.isin(stored, selected)
        is_relabelled = not np.isin(selected, stored).all()
        if not is_selected.all() and not is_relabelled:
            left_out[name] = stored[~is_selected].tolist()
            kept[name] = np.flatnonzero(is_selected)
    if not left_out:
        return None
    counts = _status_counts(whole) - _status_counts(whole.isel(kept))
    return Omissions(left_out, counts[schema.DONE], counts[schema.FAILED])


def _status_counts(results: xr.Dataset) -> Counter[int]:
    """Return how many trials are done and how many failed, by their code."""
    counts: Counter[int] = Counter()
    for slab in RequestedCells(results).slabs([]):
        for status in (schema.DONE, schema.FAILED):
            counts[status] += int(np.count_nonzero(slab.status == status))
    return counts
