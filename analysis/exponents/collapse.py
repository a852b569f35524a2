"""Whether cells fall on one curve when they are drawn against an expression of parameters."""

import numpy as np
from scipy.special import fdtri

from ratesweep.analysis.exponents.grouping import Bundle

_DEGREE = 3  # of the polynomial in log x that stands for any smooth curve
_SIGNIFICANT = 0.001  # the p-value under which a misfit gets a note; arbitrary
_WORTH_SAYING = 1.2  # the least factor between cells that gets a note; arbitrary


def misfit_notes(bundle: Bundle) -> list[str]:
    """Return a note if the parameters clearly matter beyond the value of the expression."""
    curves, table = bundle.curves, bundle.family.table
    log_x = curves.log_x - curves.log_x.mean()
    smooth = curves.centred(np.dstack([log_x**power for power in range(1, _DEGREE + 1)]))
    values = table[list(bundle.axis.columns)].to_numpy(float)
    parameters = np.log(values, out=values.copy(), where=(values > 0).all(axis=0))
    wider = np.hstack([smooth, curves.centred(parameters[curves.rows])])
    logs = curves.centred(curves.readings.log_value[..., None])[:, 0]

    fitted, ranks = [], []
    for design in (smooth, wider):
        coefficients, _, rank, _ = np.linalg.lstsq(design, logs, rcond=1e-8)
        fitted.append(design @ coefficients)
        ranks.append(rank)
    gain, left = fitted[1] - fitted[0], logs - fitted[1]
    added, freedom = ranks[1] - ranks[0], len(logs) - len(curves) - ranks[1]
    factor = float(np.exp(np.ptp(gain)))
    if min(added, freedom) < 1 or factor < _WORTH_SAYING:
        return []
    # This is the F test of what the parameters add to the smooth curve.
    noise = curves.without_own_errors().readings.inflation.max() * left @ left / freedom
    if gain @ gain / added < fdtri(added, freedom, 1 - _SIGNIFICANT) * noise:
        return []
    return [
        f"{bundle.family.estimator}: {bundle.family.name} is no function of {bundle.axis.name} "
        f"alone. At one value of that, cells differ by a factor of up to {factor:.2g}, so this "
        "exponent and its constant depend on the grid."
    ]
