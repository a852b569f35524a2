"""How the exponents, floors, predictions and verdicts of `fit` fare on real estimators."""

import numpy as np
import pandas as pd

from ratesweep import analysis
from ratesweep.tasks.errors import InputError

import textbook

OFF_BY = 0.15


def outcomes(name, count, trials, repeats, seed=0):
    """A row for each repetition, with and without the true rate as a sharp theory."""
    estimator = textbook.ALL[name]
    rng = np.random.default_rng([seed, count, trials, *name.encode()])
    at, truth = estimator.beyond(count)
    rows = []
    for repeat in range(repeats):
        plain = estimator.results(rng, count, trials)
        known = estimator.with_theory(plain, estimator.exponent)
        wrong = estimator.with_theory(plain, estimator.exponent + OFF_BY * (-1) ** repeat)
        caught = "inconsistent" in analysis.fit(wrong, **estimator.options)["verdict"].tolist()
        for theory, results in ((False, plain), (True, known)):
            predicted = _prediction_covers(results, at, truth, estimator.options)
            rows.append(
                {"law": name, "values": count, "trials": trials, "theory": theory}
                | {"predicted": predicted, "caught": caught}
                | _judged(analysis.fit(results, **estimator.options), estimator)
            )
    return pd.DataFrame(rows)


def _judged(table, estimator):
    """A missing exponent or floor covers nothing, and is infinitely wide."""
    floor = 0.0 if estimator.floor else np.nan
    if table.empty:
        return {"covers": 0, "slope_covers": 0, "half_width": np.inf, "refuted": 0, "floor": floor}
    (row,) = table.itertuples()
    return {
        "covers": float(row.low <= estimator.exponent <= row.high),
        "slope_covers": float(row.slope_low <= estimator.exponent <= row.slope_high),
        "half_width": (row.high - row.low) / 2,
        "refuted": float(row.verdict == "inconsistent"),
        "floor": floor + (row.floor_low <= estimator.floor <= row.floor_high),
    }


def _prediction_covers(results, at, truth, options):
    try:
        (row,) = analysis.predict(results, at, **options).itertuples()
    except InputError:
        return False
    return row.low <= truth <= row.high
