"""Decide which quantity a store's exponents are of, and gather the points to fit."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import layout
from ratesweep.analysis.complexity import DEFAULT_LEVEL, complexities
from ratesweep.analysis.family import COLUMNS, Family, as_points
from ratesweep.analysis.layout import column, spell
from ratesweep.analysis.moments import steadied
from ratesweep.analysis.summary import Statistics, statistics
from ratesweep.tasks.errors import InputError, unknown

_NOISELESS = 1e-20  # the variance of a log that has none
_UNSEEN = 1e4  # the variance of the log of a share of 0, until a law gives it one


def fit(
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    parameters: Iterable[str] = (),
    mean: bool = False,
    drop_failures: bool = False,
) -> pd.DataFrame:
    """A row for each exponent, with its 95% interval, the theory's value and a verdict.

    The exponents are those of N* if there is a `level` or a stored target, or if the metric is 0
    or 1 (then the level is 0.05). Otherwise, or with `mean`, they are those of the metric's mean.
    `parameters` are fitted jointly; by default each is fitted on its own. `attrs["notes"]` says
    what could not be fitted, and why.
    """
    cells = statistics(results, metric, drop_failures, level)
    level = chosen_level(cells, level, mean)
    return exponents(cells, None if level is None else complexities(cells, level), parameters)


def chosen_level(cells: Statistics, level: float | None = None, mean: bool = False) -> float | None:
    """The level of N*, or None if the mean is to be fitted."""
    if mean and level is not None:
        raise InputError("Ask for the exponents of the mean, or of N* at a level, but not both.")
    if mean or level is not None:
        return level
    if cells.level is not None or not cells.binary:
        return cells.level
    of_n, of_mean = (
        cells.table[layout.THEORY[term]].notna().any() for term in ("sample_complexity", "decay")
    )
    others = set(_numeric(cells.table, cells.varying)) - {"n"}
    return DEFAULT_LEVEL if of_n or (others and not of_mean) else None


def exponents(
    cells: Statistics, found: pd.DataFrame | None, parameters: Iterable[str] = ()
) -> pd.DataFrame:
    """Of N*, if `found` holds the `complexities`, and otherwise of the mean."""
    notes, varying = list(cells.notes if found is None else found.attrs["notes"]), cells.varying
    if found is None:
        quantity, usable = cells.metric, cells.usable
        binary = usable.groupby("estimator")["binary"].transform("all").astype(bool)
        points = pd.concat([_shares(usable[binary]), _means(usable[~binary], notes)])
    else:
        varying = [name for name in varying if name != "n"]
        quantity, points = "sample_complexity", _complexities(found, varying, notes)
    numeric = _numeric(points, varying)
    joint = [column(name) for name in ([parameters] if isinstance(parameters, str) else parameters)]
    for name in joint:
        if name not in numeric:
            raise unknown("numeric parameter that varies:", name, numeric)
    categories = [name for name in varying if name not in numeric]
    rows: list[dict[str, Any]] = []
    for _, part in points.groupby(
        ["estimator", *categories, layout.THEORY["regime"]], dropna=False
    ):
        rows += Family(quantity, "", part, varying, numeric, joint, notes).rows()
    if not rows:
        notes.append(
            f"No exponent of {quantity}: it needs usable values along a numeric parameter."
        )
    if any(row["verdict"] == "inconsistent" for row in rows):
        notes.append(
            "A verdict is about the range swept: a theorem may hold only nearer its limit."
        )
    table = pd.DataFrame(rows, columns=COLUMNS)
    level = None if found is None or found.empty else float(found["level"].iloc[0])
    table.attrs = {"notes": list(dict.fromkeys(notes)), "metric": cells.metric, "level": level}
    return table


def _numeric(table: pd.DataFrame, names: list[str]) -> list[str]:
    return [name for name in names if table[name].dtype.kind in "if"]


def _shares(cells: pd.DataFrame) -> pd.DataFrame:
    """Rough logs of a 0/1 metric's means, from which `shares.likeliest` starts."""
    done, seen = cells["done"], cells["mean"] > 0
    share = cells["mean"].clip(0.5 / done, 1 - 0.5 / done)
    variance = ((1 - share) / (share * done)).where(seen, _UNSEEN)
    # Where the weight is the count itself, a weighted log is biased up.
    log_y = np.log(share) - (variance / 2).clip(upper=0.1)
    return as_points(cells, "decay", log_y, variance, trials=done, seen=seen)


def _means(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    # A search leaves rungs with a few trials. One that has barely seen an event has no logarithm.
    thin = cells["done"] < cells.groupby("estimator")["done"].transform("max") / 20
    thin &= (cells["mean"] <= 2 * cells["se"]) & (cells["mean"] >= 0)
    for label, count in cells.loc[thin, "estimator"].value_counts(sort=False).items():
        notes.append(f"{label}: left out {count:,} cell(s) with too few trials to tell from 0.")
    cells = cells[~thin]
    mean, se, done = (cells[name].to_numpy(float) for name in ("mean", "se", "done"))
    for label in cells.loc[mean <= 0, "estimator"].unique():
        notes.append(f"{label}: left out the curves on which a mean is 0 or below.")
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.where(mean > 0, done * (se / mean) ** 2, math.nan)
        typical = pd.Series(relative).groupby(cells["estimator"].to_numpy()).transform("median")
        smooth, freedom = steadied(relative, done - 1, typical.to_numpy())
        log_y = np.log(mean) + (relative / done / 2).clip(max=0.1)  # a mean's log is biased down
    variance, smooth = relative / done + _NOISELESS, smooth / done + _NOISELESS
    return as_points(cells, "decay", log_y, variance, smooth=smooth, freedom=freedom)


def _complexities(table: pd.DataFrame, varying: list[str], notes: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(table)  # without its notes, which pandas would copy at every step
    missing = table["sample_complexity"].isna()
    for label, part in table[missing].groupby("estimator"):
        first = part.iloc[0]
        where = f" at {spell(first[varying].to_dict())}" if varying else ""
        reason = f": {first['stopped']}" if first["stopped"] else ""
        notes.append(
            f"{label}: there is no N* in {len(part):,} setting(s), which enter no fit"
            f" (N* {first['bound']}{where}{reason})."
        )
    points = table[~missing]
    log_y, variance = np.log(points["sample_complexity"]), points["log_se"] ** 2 + _NOISELESS
    return as_points(points, "sample_complexity", log_y, variance)
