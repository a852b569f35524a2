"""Allow for readings that come from the same trials, as those along a vector metric's axis do.

A fit stays honest if the covariance that it assumes is no less than the true one, in any direction.
So the few largest components of a cell's correlation, which its trials can tell, become errors that
its readings share. The rest is replaced by independent errors, as large as the largest of the rest.
More trials tell more components, and the covariance nears the true one.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ratesweep.analysis.exponents.curves import Curves
from ratesweep.analysis.exponents.points import Points
from ratesweep.analysis.measures.moments import Z95
from ratesweep.tasks.protocol import Floats

# These were set on the recursions of `TUNING` in tests/recursions.py, and the benchmark
# `checkpoints` checks them on others.
_FREEDOM_A_COMPONENT = 3  # the degrees of freedom that it takes to tell one more component
_MOST_COMPONENTS = 20
_LEAST_INFLATION = 0.01  # so that no contrast of the readings is taken for exact


def with_shared_trials(family: Points, curves: Curves) -> Curves:
    """Return the curves, with readings that allow for the trials which they share."""
    if family.shared is None:
        return curves
    read, readings = curves.read, curves.readings
    labels = family.table.index.to_numpy()[curves.rows[read]]
    shared = family.shared.among(labels)

    def placed[T: np.generic](values: NDArray[T], padding: float = 0) -> NDArray[T]:
        whole = np.full((*read.shape, *values.shape[1:]), padding, values.dtype)
        whole[read] = values
        return whole

    cell, influences = placed(shared.cell), placed(shared.influences)
    inflation, own_errors = placed(shared.inflation, 1), np.zeros((*read.shape, 0))
    each_is_one_cell = shared.cell.max() + 1 == len(curves) and (cell == cell[:, :1])[read].all()
    if each_is_one_cell:
        freedom = np.nanmedian(np.where(read, readings.freedom, np.nan), axis=1)
        if influences.size:
            inflation, own_errors = _split(influences, freedom)
        # All of a curve's variances err together, where independent cells' errors would cancel.
        # A pooled fit rests on the trials of every curve.
        margin = (stdtrit(freedom.sum(), 0.975) / Z95) ** 2
        inflation, own_errors = inflation * margin, own_errors * np.sqrt(margin)
    readings = replace(
        readings, cell=cell, influences=influences, inflation=inflation, own_errors=own_errors
    )
    return replace(curves, readings=readings)


def _split(influences: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Return the `inflation` and the `own_errors` of curves that are one cell each."""
    directions, sizes, _ = np.linalg.svd(influences, full_matrices=False)
    variances = np.pad(sizes**2, ((0, 0), (0, 1)))
    most = min(_MOST_COMPONENTS, sizes.shape[1])
    told = (freedom / _FREEDOM_A_COMPONENT).clip(max=most).astype(np.intp)[:, None]
    rest = np.take_along_axis(variances, told, axis=1).clip(_LEAST_INFLATION)
    beyond_rest = (variances[:, : told.max()] - rest).clip(0)
    own_errors = directions[..., : told.max()] * np.sqrt(beyond_rest)[:, None]
    return np.repeat(rest, influences.shape[1], axis=1), own_errors
