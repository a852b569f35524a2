"""N*: the n at which a metric's mean falls to a level, for each estimator and setting."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import layout
from ratesweep.analysis.cells import column, spell
from ratesweep.analysis.crossing import crossing
from ratesweep.analysis.summary import Z95, cell_statistics
from ratesweep.tasks.errors import require

DEFAULT_LEVEL = 0.05


def sample_complexity(
    results: xr.Dataset, level: float = DEFAULT_LEVEL, metric: str | None = None
) -> pd.DataFrame:
    """A row for each estimator and setting, with N* and its 95% interval, `low` to `high`.

    Where the grid does not bracket the level, these are NaN, and `bound` says what is known.
    `attrs["notes"]` names the cells that were left out.
    """
    cells = usable_cells(results, layout.metrics(results, metric)[0])
    table = crossings(cells, layout.parameters(results), level)
    table = table.drop(columns=["log_se", *layout.THEORY.values()])
    table.attrs["notes"] = cells.attrs["notes"]
    return table


def usable_cells(results: xr.Dataset, metric: str) -> pd.DataFrame:
    """The statistics of the cells that may enter a fit, beside the theory's terms.

    Failures select on the outcome, so a cell that has any is left out.
    """
    theory = list(layout.THEORY.values())
    stored = [name for name in theory if name in results and metric == results.attrs["metrics"][0]]
    cells = cell_statistics(results, [metric], stored)
    notes = cells.attrs.pop("notes")
    cells = cells.assign(**dict.fromkeys(set(theory) - set(stored), math.nan))
    names = ["estimator", *map(column, layout.parameters(results))]
    names = [name for name in names if name == "estimator" or cells[name].nunique() > 1]
    too_few = (cells["done"] == 1) & (cells["failed"] == 0)
    for left_out, reason in ((cells["failed"] > 0, "failed trials"), (too_few, "a single trial")):
        if left_out.any():
            named = "; ".join(map(spell, cells.loc[left_out, names][:3].to_dict("records")))
            more = "; …" if left_out.sum() > 3 else "."
            notes.append(f"Left out {left_out.sum():,} cell(s) with {reason}: {named}{more}")
    cells = cells[(cells["failed"] == 0) & (cells["done"] > 1)]
    cells.attrs["notes"] = notes
    return cells


def crossings(cells: pd.DataFrame, parameters: list[str], level: float) -> pd.DataFrame:
    binary = bool(cells["binary"].all())
    allowed = "in (0, 1) for a metric that is 0 or 1" if binary else "above 0"
    require(0 < level < (1 if binary else math.inf), "level", level, allowed)
    setting = ["estimator", *(column(name) for name in parameters if name != "n")]
    cells = cells.sort_values([*setting, "n"])
    starts = np.flatnonzero(~cells.duplicated(setting))
    curves = np.split(cells[["n", "mean", "se", "done"]].to_numpy(float), starts)[1:]
    found = [
        crossing(n, mean, se, done, binary, level)
        for n, mean, se, done in map(np.transpose, curves)
    ]
    estimate, log_se = np.array([one.n for one in found]), np.array([one.log_se for one in found])
    return (
        cells.iloc[starts][[*setting, *layout.THEORY.values(), "metric"]]
        .reset_index(drop=True)
        .assign(
            level=level,
            sample_complexity=estimate,
            low=estimate * np.exp(-Z95 * log_se),
            high=estimate * np.exp(Z95 * log_se),
            bound=[one.bound for one in found],
            log_se=log_se,
        )
    )
