"""`predict`: the mean, or N*, at values that were not swept."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import chosen_level, complexities
from ratesweep.analysis.exponents.axes import Axis, Limits
from ratesweep.analysis.exponents.fits import Fit, fits_of
from ratesweep.analysis.exponents.grouping import bundle
from ratesweep.analysis.exponents.points import Points, gather
from ratesweep.analysis.measures.summary import Statistics, statistics
from ratesweep.analysis.selection import matching, moving_together
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Floats

_MOST_PLACES = 1000  # in one call; arbitrary
_RESULT = ["value", "low", "high"]
_DISTANCE = "distance beyond the sweep"  # a column, with a name that no parameter can have


def predict(
    results: xr.Dataset,
    at: Mapping[str, Any],
    level: float | None = None,
    metric: str | None = None,
    *,
    mean: bool = False,
    drop_failures: bool = False,
    limits: Mapping[str, float] | None = None,
    against: str | None = None,
) -> pd.DataFrame:
    """Return a row for each curve and each place in `at`, with `value` and its 95% interval.

    `at` gives each parameter one value or several, as in `{"n": [1e6, 1e7]}`. With the size (n)
    among them the value is the mean or the measure, and at inf its floor. Otherwise it is what
    `fit` would choose, so a `level` gives N*. The other arguments are as in `fit`.
    """
    cells = statistics(results, metric, drop_failures, level)
    size = cells.size and schema.parameter_name(cells.size)
    if size in at and level is not None:
        raise InputError(
            f"N* is a value of {size}. Predict it at other parameters, or give no level."
        )
    level, together = chosen_level(cells, level, mean or size in at), moving_together(results)
    points, notes = gather(cells, None if level is None else complexities(cells, level), together)
    wanted, selection = _read(at, cells, together)
    known = Limits(cells, limits, against)
    axes = [known.expression(against, points)] if against else list(map(known.axis, wanted))
    places = _places(wanted, axes, points.varying)

    reasons: list[str] = []
    parts = []
    for family in points.families():
        parts += _of_family(family, axes, places, reasons)
    names = [name for name in cells.parameters if level is None or name != cells.size]
    keys = ["estimator", *names]
    if not parts:
        raise InputError(" ".join([f"Cannot predict {points.name}.", *notes, *reasons[:3]]))
    # Where regimes give several laws for one place, the one that was seen nearest to it stands.
    table = pd.concat(parts).sort_values(_DISTANCE, kind="stable").drop_duplicates(keys)
    for name, values in selection.items():
        table = table[table[name].isin(values)]
    table = table.sort_values(keys, ignore_index=True)[[*keys, *_RESULT]]
    table.attrs = {"notes": [*notes, *reasons], "metric": cells.metric, "level": level}
    table.attrs["quantity"] = cells.quantity
    return table


def _read(
    at: Mapping[str, Any], cells: Statistics, together: Sequence[str]
) -> tuple[dict[str, list[float]], dict[str, list[Any]]]:
    """Return the values to predict at, the size first, and swept values that only pick curves."""
    table, parameters = cells.table, cells.parameters
    numbers = [name for name in parameters if table[name].dtype.kind in "if"]
    example = f"{schema.parameter_name(cells.size or next(iter(numbers), 'n'))}=1e6"
    if not at:
        raise InputError(f"Say where to predict, as in {example}.")
    given, swept = {}, {}
    for name in sorted(at, key=lambda name: schema.column(name) != cells.size):
        if (column := schema.column(name)) not in parameters:
            raise unknown("parameter", name, map(schema.parameter_name, parameters))
        values = at[name].split(",") if isinstance(at[name], str) else at[name]
        given[column] = list(values) if isinstance(values, Iterable) else [values]
        try:
            swept[column] = matching(name, table[column].unique().tolist(), given[column])
        except InputError:
            if table[column].dtype.kind not in "if":
                raise
    numeric = [name for name in given if name in numbers]
    if not numeric:
        raise InputError(f"Say at which value of a numeric parameter to predict, as in {example}.")
    moved = [name for name in numeric if name not in swept] or numeric[:1]
    if set(moved) & set(together):  # a new point may share some values with an old one
        moved = [name for name in numeric if name in moved or name in together]
    wanted = {
        name: [_positive(name, value, is_size=name == cells.size) for value in given[name]]
        for name in moved
    }
    return wanted, {name: values for name, values in swept.items() if name not in moved}


def _positive(name: str, value: Any, *, is_size: bool) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    require(number > 0 and (is_size or number < math.inf), name, value, "a number above 0")
    return number


def _places(wanted: dict[str, list[float]], axes: list[Axis], varying: list[str]) -> pd.DataFrame:
    """Return a row for each combination of the values wanted."""
    count = math.prod(map(len, wanted.values()))
    require(0 < count <= _MOST_PLACES, "places", count, f"from 1 to {_MOST_PLACES:,}")
    columns = {name for axis in axes for name in axis.columns}
    if unrelated := wanted.keys() - columns:
        raise InputError(f"{axes[0].name} does not depend on {', '.join(sorted(unrelated))}.")
    if missing := columns.intersection(varying) - wanted.keys():
        raise InputError(f"To predict along {axes[0].name}, give {', '.join(sorted(missing))} too.")
    return pd.DataFrame(itertools.product(*wanted.values()), columns=list(wanted)).drop_duplicates()


def _of_family(
    family: Points, axes: list[Axis], places: pd.DataFrame, reasons: list[str]
) -> list[pd.DataFrame]:
    """Return the predictions of each of a family's laws, or add to `reasons` why it has none."""
    names = " and ".join(axis.name for axis in axes)
    if family.theory_has_floor and len(axes) > 1 and axes[0].is_size:
        size = axes[0].name
        reasons.append(f"{family.estimator}: a mean with a floor is predicted along {size} alone.")
        return []
    axes = [_heading_for(axis, family, places) for axis in axes]
    orders = [[axis, *(other for other in axes if other != axis)] for axis in axes]
    bundles = [bundle(family, order, reasons) for order in orders]
    if bundles[0] is None or not all(bundles):
        count = 3 if family.theory_has_floor else 2
        place = f", at {family.where()}" if family.varying else ""
        reasons.append(
            f"{family.estimator}: it takes {count} usable values of {names} that move on their own"
            f"{place}."
        )
        given = {name for axis in axes for name in axis.columns}
        together = [name for name in family.numeric if name in family.together]
        if given & set(together) and (rest := [name for name in together if name not in given]):
            reasons.append(f"The points move in {', '.join(rest)} too: give a value of each.")
        return []
    fits = fits_of(bundles[0], reasons, always_in_limit=True)
    return [part for fit in fits if len(part := _of_fit(fit, places, reasons))]


def _heading_for(axis: Axis, family: Points, places: pd.DataFrame) -> Axis:
    """Return the axis. If it has no limit, it gets one on the side of the prediction."""
    if axis.direction:
        return axis
    asked = axis.values(family.table[:1].drop(columns=places.columns).join(places, how="cross"))
    return replace(axis, direction=-1 if asked.min() < axis.values(family.table).min() else 1)


def _of_fit(fit: Fit, places: pd.DataFrame, reasons: list[str]) -> pd.DataFrame:
    """Return a row for each curve and place, with its distance beyond the range swept."""
    curves, axes, label = fit.bundle.curves, fit.bundle.axes, fit.bundle.family.estimator
    table = fit.bundle.settings.drop(columns=places.columns).join(places, how="cross")
    with np.errstate(all="ignore"):
        log_x = np.log(np.column_stack([axis.values(table) for axis in axes]))
    log_x = log_x.reshape(len(curves), len(places), len(axes))
    towards = np.array(curves.directions)
    swept = towards * curves.log_x
    # Away from a limit the corrections grow, and nothing bounds them.
    ahead = (towards * log_x >= swept.min(axis=1, keepdims=True) - 1e-9).all(axis=-1)
    if not ahead.all():
        limits = " and ".join(axis.limit for axis in axes)
        reasons.append(f"{label}: a prediction must lie in the range swept, or towards {limits}.")
    finite = ahead & np.isfinite(log_x).all(axis=-1)
    values = _values(fit, np.where(finite[..., None], log_x, curves.log_x[:, :1]))
    values[:, ~finite] = math.nan
    if (endless := ahead & ~finite).any():
        if fit.form.floor:
            floors = fit.law.floors()
            values = np.where(endless, floors, values)
            if (floors[1] == 0).any():
                reasons.append(
                    f"{label}: there may be no floor. The value at {axes[0].name}=inf assumes one, "
                    "and the others do not."
                )
        else:
            reasons.append(f"{label}: the law has no floor to give at {axes[0].name}=inf.")
    distance = (towards * log_x - swept.max(axis=1, keepdims=True)).clip(0).sum(axis=-1)
    columns = dict(zip(_RESULT, values.reshape(3, -1), strict=True))
    columns[_DISTANCE] = distance.ravel()
    return table.assign(**columns).dropna(subset="value")


def _values(fit: Fit, log_x: Floats) -> Floats:
    """Return the value and the two ends of its interval, each as (curve, place)."""
    curves = fit.bundle.curves
    law = fit.on(curves.with_points_at(log_x, read=False)).law
    added = np.s_[:, -log_x.shape[1] :]
    logs = law.posterior(lambda solution: solution.log_prediction().take(added)).summary()
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(logs).clip(max=1 if curves.binary else math.inf))
