"""N*: the n at which a metric's mean falls to a level, for each estimator and setting."""

import math
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema, targets
from ratesweep.analysis.complexity.crossing import Points, crossings
from ratesweep.analysis.measures.moments import Z95
from ratesweep.analysis.measures.summary import Statistics, statistics
from ratesweep.analysis.targets import Stop
from ratesweep.tasks.errors import InputError, require
from ratesweep.tasks.protocol import fewest_samples

DEFAULT_LEVEL = 0.05


def sample_complexity(
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    drop_failures: bool = False,
) -> pd.DataFrame:
    """A row for each estimator and setting, with N* and its 95% interval, `low` to `high`.

    The level defaults to the latest target's, or else to 0.05. Where the trials do not locate N*,
    those three are NaN and `bound` says what is known. `stopped` is why a search ended, and
    `attrs["notes"]` names the cells that were left out.
    """
    cells = statistics(results, metric, drop_failures, level)
    table = complexities(cells, level_or_default(cells, level))
    return table.drop(columns=["log_se", *schema.THEORY.values()])


def level_or_default(cells: Statistics, level: float | None) -> float:
    return (cells.level or DEFAULT_LEVEL) if level is None else level


def chosen_level(cells: Statistics, level: float | None = None, mean: bool = False) -> float | None:
    """The level of N*, or None if the mean is to be fitted."""
    if mean and level is not None:
        raise InputError("Ask for the exponents of the mean, or of N* at a level, but not both.")
    if mean or level is not None:
        return level
    if cells.level is not None or not cells.binary:
        return cells.level
    if cells.table[schema.THEORY["sample_complexity"]].notna().any():
        return DEFAULT_LEVEL
    others = [name for name in cells.varying if name != "n"]
    scales = any(cells.table[name].dtype.kind in "if" for name in others)
    theory_of_mean = cells.table[schema.THEORY["decay"]].notna().any()
    return (
        DEFAULT_LEVEL if scales and not theory_of_mean and _is_error_rate(cells, others) else None
    )


def _is_error_rate(cells: Statistics, setting: list[str]) -> bool:
    """Whether a 0/1 mean clearly falls to the default level, as a coverage or a power does not."""
    curves = cells.usable.sort_values("n").groupby(["estimator", *setting])
    first, last = curves[["low", "high"]].first(), curves[["low", "high"]].last()
    return bool(((first["low"] > last["high"]) & (last["low"] <= DEFAULT_LEVEL)).any())


def complexities(cells: Statistics, level: float) -> pd.DataFrame:
    """As `sample_complexity`, with the error of log N* and the theory's terms."""
    searched = {name: one for name, one in cells.targets.items() if one.level == level}
    share = cells.binary and not searched
    allowed = "in (0, 1) for a metric that is 0 or 1" if share else "above 0"
    require(0 < level < (1 if share else math.inf), "level", level, allowed)
    setting = ["estimator", *(name for name in cells.parameters if name != "n")]
    table = cells.table.sort_values([*setting, "n"])
    first = ~table.duplicated(setting).to_numpy()
    settings = table[first].reset_index(drop=True)

    usable = table["usable"].to_numpy()
    own, starts = np.unique((np.cumsum(first) - 1)[usable], return_index=True)
    n, mean, se, done = (
        cells.usable.loc[table.index[usable], ["n", "mean", "se", "done"]].to_numpy(float).T
    )
    binary = table[usable].groupby("estimator")["binary"].transform("all").to_numpy(bool)[starts]
    found = crossings(Points(n, mean, se**2 * done, done), starts, binary, level)
    estimate, log_se, least, most = np.full((4, len(settings)), math.nan)
    estimate[own], log_se[own], least[own], most[own] = *found[:2], found.least, found.most

    stops = reduce(
        targets.standing, settings[list(searched)].to_numpy(int).T, np.zeros(len(settings), int)
    )
    estimate[stops > max(targets.FOUND)] = math.nan
    result = settings[[*setting, *schema.THEORY.values(), "metric"]].assign(
        level=level,
        sample_complexity=estimate,
        low=estimate * np.exp(-Z95 * log_se),
        high=estimate * np.exp(Z95 * log_se),
        bound=np.array(list(map(_bound, estimate, least, most)), object),
        stopped=np.array(list(targets.REASONS.values()), object)[stops],
        done=np.add.reduceat(table["done"].to_numpy(), np.flatnonzero(first)),
        fewest_samples=fewest_samples(settings[schema.THEORY["hellinger"]].to_numpy(), level),
        log_se=log_se,
    )
    result.attrs["notes"] = notes = list(cells.notes)
    for rows, wording in (
        (own[found.rises == 1], "N* needs a mean that falls, but it rises through the level"),
        (np.flatnonzero(stops == Stop.UNFINISHED), "The search has not finished"),
    ):
        if len(rows):
            first_one = settings.iloc[rows[0]][
                ["estimator", *(k for k in cells.varying if k != "n")]
            ]
            notes.append(
                f"{wording} in {len(rows):,} case(s), as at {schema.spell(first_one.to_dict())}."
            )
    return result


def _bound(estimate: float, least: float, most: float) -> str:
    if not math.isnan(estimate):
        return ""
    if most < math.inf:
        return f"{least:.0f} to {most:.0f}" if least else f"<= {most:.0f}"
    return f"> {least:.0f}" if least > 0 else "unknown"
