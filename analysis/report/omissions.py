"""What a selection leaves out of the store that it was made from."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures.slabs import Cells


class Omissions(NamedTuple):
    values: dict[str, list[Any]]
    """The values that are left out, by axis."""
    done: int
    failed: int
    """Both count the trials that are left out."""


def omissions(results: xr.Dataset) -> Omissions | None:
    """Return what `results` lacks of its store, or None if it is not known to lack anything."""
    whole = results.encoding.get(schema.WHOLE_STORE)
    if whole is None:
        return None
    left_out, kept = {}, {}
    for name in whole["status"].dims:
        if name in results.variables:
            values, present = whole[name].values, np.atleast_1d(results[name].values)
            inside = np.isin(values, present)
            # Values that the store lacks mean that the axis has been relabelled.
            if not inside.all() and np.isin(present, values).all():
                left_out[name], kept[name] = values[~inside].tolist(), np.flatnonzero(inside)
    if not left_out:
        return None
    counts = _status_counts(whole) - _status_counts(whole.isel(kept))
    return Omissions(left_out, counts[schema.DONE], counts[schema.FAILED])


def _status_counts(results: xr.Dataset) -> Counter[int]:
    counts: Counter[int] = Counter()
    for slab in Cells(results).slabs([]):
        for status in (schema.DONE, schema.FAILED):
            counts[status] += int(np.count_nonzero(slab.status == status))
    return counts
