"""Decide which quantity a store's exponents are of, and gather the points to fit."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import layout
from ratesweep.analysis.complexity import DEFAULT_LEVEL, complexities
from ratesweep.analysis.family import COLUMNS, Family
from ratesweep.analysis.layout import column, spell
from ratesweep.analysis.moments import steadied
from ratesweep.analysis.summary import Statistics, statistics
from ratesweep.tasks.errors import InputError, unknown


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
        quantity, points = cells.metric, _means(cells.usable, notes)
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
        # A share's variance follows from the share itself.
        typical = typical.where(~cells["binary"].to_numpy(), relative)
        smooth, freedom = steadied(relative, done - 1, typical.to_numpy())
        variance = relative / done + 1e-20  # the constant is for metrics with no noise
        # A mean's log is biased down, and twice as far up where the weight is the count itself.
        bias = (variance / 2).clip(max=0.1)
        return cells.assign(
            **{
                " log_y": np.log(mean) + np.where(cells["binary"], -bias, bias),
                " weight": 1 / (smooth / done + 1e-20),
                " variance": variance,
                " freedom": np.where(cells["binary"], math.inf, freedom),
                " shared": 0.0,
                " theory": cells[layout.THEORY["decay"]],
            }
        )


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
    variance = points["log_se"] ** 2 + 1e-20
    return points.assign(
        **{
            " log_y": np.log(points["sample_complexity"]),
            " weight": 1 / variance,
            " variance": variance,
            " freedom": math.inf,
            " shared": 0.0,
            " theory": points[layout.THEORY["sample_complexity"]],
        }
    )
