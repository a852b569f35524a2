"""The table of N*, the size at which a mean falls to a level, by estimator and setting."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.complexity.crossing import Crossings, find_crossings
from ratesweep.analysis.complexity.curves import Mask, MeanCurves
from ratesweep.analysis.measures.bounded import with_bounded_cells
from ratesweep.analysis.measures.moments import Z95
from ratesweep.analysis.measures.sharing import Sharing
from ratesweep.analysis.measures.summary import Statistics, statistics
from ratesweep.analysis.targets import Stop
from ratesweep.tasks.errors import InputError, require
from ratesweep.tasks.protocol import fewest_samples

DEFAULT_LEVEL = 0.05

# The factor between well spaced checkpoints. It was set on `TUNING` in tests/recursions.py.
_SPACING = 1.4


def sample_complexity(
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    drop_failures: bool = False,
) -> pd.DataFrame:
    """Return a row for each estimator and setting, with N* and its 95% interval, `low` to `high`.

    `metric` may be a measure, such as `"median(abs(error))"`, which then takes the mean's place.
    The level defaults to the latest target's, or else to 0.05. Where the trials do not locate N*,
    those three are NaN and `bound` says what is known. `stopped` is why a search ended, and
    `attrs["notes"]` names the cells that were left out.
    """
    cells = statistics(results, metric, drop_failures, level)
    table = complexities(cells, level_or_default(cells, level))
    return table.drop(columns=["log_se", *schema.THEORY.values()])


def level_or_default(cells: Statistics, level: float | None) -> float:
    """Return `level` if it is given, or else the latest target's, or else the default."""
    if level is not None:
        return level
    return cells.level or DEFAULT_LEVEL


def chosen_level(cells: Statistics, level: float | None = None, mean: bool = False) -> float | None:
    """Return the level whose N* is to be fitted, or None if the mean itself is.

    `level` and `mean` are what the user asked for. Without either, a search decides for its own
    level, and a 0/1 metric may decide for the default.
    """
    if mean and level is not None:
        raise InputError("Ask for the exponents of the mean, or of N* at a level, but not both.")
    if mean:
        return None
    if level is not None:
        return level
    if cells.level is not None:
        return cells.level
    has_size = cells.size is not None and cells.table[cells.size].dtype.kind in "if"
    if has_size and cells.binary and _is_about_sample_complexity(cells):
        return DEFAULT_LEVEL
    return None


def _is_about_sample_complexity(cells: Statistics) -> bool:
    """Return whether a grid of a 0/1 metric seems meant to show how N* scales."""
    if cells.table[schema.THEORY["sample_complexity"]].notna().any():
        return True
    if cells.table[schema.THEORY["decay"]].notna().any():
        return False
    varies_a_number = any(cells.table[name].dtype.kind in "if" for name in _settings(cells))
    return varies_a_number and _is_error_rate(cells)


def _is_error_rate(cells: Statistics) -> bool:
    """Return whether a mean clearly falls to the default level, as no coverage or power does."""
    curves = cells.usable.sort_values(size_of(cells)).groupby(["estimator", *_settings(cells)])
    first, last = curves[["low", "high"]].first(), curves[["low", "high"]].last()
    falls = first["low"] > last["high"]
    reaches_level = last["low"] <= DEFAULT_LEVEL
    return bool((falls & reaches_level).any())


def _settings(cells: Statistics) -> list[str]:
    """Return the parameters that vary, the size aside."""
    return [name for name in cells.varying if name != cells.size]


def size_of(cells: Statistics) -> str:
    """Return the column of which N* is a value, or say why there is none."""
    if cells.size is None:
        raise InputError(
            f"There is no N* of {cells.metric}: N* is a value of the size, and it has none here. "
            "The size is the parameter n, or what the experiment names as `size`. If that is the "
            "axis of another metric, choose that metric."
        )
    if cells.table[cells.size].dtype.kind not in "if":
        size = schema.parameter_name(cells.size)
        raise InputError(f"There is no N*: it is a value of {size}, whose values are not numbers.")
    return cells.size


def complexities(cells: Statistics, level: float) -> pd.DataFrame:
    """Return the table of `sample_complexity`, with the error of log N* and the theory's terms."""
    size, cells = size_of(cells), with_bounded_cells(cells)
    searches = [name for name, target in cells.targets.items() if target.level == level]
    if cells.binary and not searches:
        require(0 < level < 1, "level", level, "in (0, 1) for a metric that is 0 or 1")
    else:
        require(0 < level < math.inf, "level", level, "above 0")

    # A curve is the cells of one estimator and setting, in rising size.
    coordinates = ["estimator", *(name for name in cells.parameters if name != size)]
    table = cells.table.sort_values([*coordinates, size])
    starts_curve = ~table.duplicated(coordinates).to_numpy()
    curves = table[starts_curve].reset_index(drop=True)
    shared = Sharing.of_means(cells) if cells.axis == size else None
    usable = (table["usable"] & (table[size] > 0)).to_numpy()  # a trajectory may start at step 0
    crossings = _crossings(cells, table, starts_curve, usable, level, shared)
    if shared:
        # Close checkpoints repeat each other, and each then counts for little. A few well spaced
        # ones often tell more, so N* is read from those too, and the narrower interval stands.
        spaced = _well_spaced(table[size], starts_curve, usable)
        crossings = crossings.or_narrower(
            _crossings(cells, table, starts_curve, spaced, level, shared)
        )

    stops = np.full(len(curves), Stop.NOT_SEARCHED, int)
    for name in searches:
        stops = targets.standing(stops, curves[name].to_numpy(int))
    estimate = np.where(np.isin(stops, targets.LIMITS), math.nan, crossings.n)

    trials = np.maximum if cells.axis == size else np.add  # along an axis they are the same trials
    bounds = map(_bound, estimate, crossings.clearly_above, crossings.clearly_below, strict=True)
    result = curves[[*coordinates, *schema.THEORY.values(), "metric"]].assign(
        level=level,
        sample_complexity=estimate,
        low=estimate * np.exp(-Z95 * crossings.log_se),
        high=estimate * np.exp(Z95 * crossings.log_se),
        bound=np.array(list(bounds), object),
        stopped=np.array([targets.REASONS[code] for code in stops.tolist()], object),
        done=trials.reduceat(table["done"].to_numpy(), np.flatnonzero(starts_curve)),
        fewest_samples=fewest_samples(curves[schema.THEORY["hellinger"]].to_numpy(), level),
        log_se=crossings.log_se,
    )
    result.attrs["notes"] = [*cells.notes, *_notes(cells, curves, crossings, stops)]
    result.attrs["notes"] += shared.notes if shared else []
    return result


def _well_spaced(sizes: pd.Series, starts_curve: Mask, usable: Mask) -> Mask:
    """Return which usable rows are their curve's last before the next power of `_SPACING`."""
    power = np.floor(np.log(sizes.to_numpy(float)[usable]) / math.log(_SPACING))
    places = pd.DataFrame({"curve": np.cumsum(starts_curve)[usable], "power": power})
    spaced = np.zeros_like(usable)
    spaced[usable] = ~places.duplicated(keep="last")
    return spaced


def _crossings(
    cells: Statistics,
    table: pd.DataFrame,
    starts_curve: Mask,
    usable: Mask,
    level: float,
    shared: Sharing | None,
) -> Crossings:
    """Return the crossing of each curve in `table`, which is `cells.table` sorted by curve."""
    lengths = np.add.reduceat(usable, np.flatnonzero(starts_curve), dtype=np.intp)
    columns = cells.usable.loc[table.index[usable], [size_of(cells), "mean", "se", "done"]]
    n, mean, se, done = columns.to_numpy(float).T

    # A count may be only 0 or 1 in some cells, so all of an estimator's are judged together.
    not_binary = table.loc[usable & ~table["binary"].to_numpy(bool), "estimator"].unique()
    binary = ~table.loc[starts_curve, "estimator"].isin(not_binary).to_numpy()
    variance = se**2 * done
    if shared:
        # Points that share their trials count as independent ones with fewer trials each.
        inflation = shared.among(columns.index.to_numpy()).inflation
        done = done / inflation
        done = np.where(np.repeat(binary, lengths), done, done.clip(2))  # a variance takes 2
        variance = se**2 * inflation * done
    points = MeanCurves(n=n, mean=mean, variance=variance, done=done)
    return find_crossings(points, lengths, level, binary=binary, isolated=False)


def _bound(estimate: float, clearly_above: float, clearly_below: float) -> str:
    """Return in words what is known of an N* that has no estimate."""
    if not math.isnan(estimate):
        return ""
    has_lower, has_upper = clearly_above > 0, clearly_below < math.inf
    if has_lower and has_upper:
        return f"{_in_full(clearly_above)} to {_in_full(clearly_below)}"
    if has_upper:
        return f"<= {_in_full(clearly_below)}"
    if has_lower:
        return f"> {_in_full(clearly_above)}"
    return "unknown"


def _in_full(size: float) -> str:
    """Return a size with no exponent. It need not be whole, if it is a time, say.

    >>> _in_full(1e13), _in_full(0.1 + 0.2)
    ('10000000000000', '0.3')
    """
    return (
        f"{size:.0f}" if size == round(size) else np.format_float_positional(float(f"{size:.12g}"))
    )


def _notes(
    cells: Statistics, curves: pd.DataFrame, crossings: Crossings, stops: NDArray[np.int_]
) -> list[str]:
    """Return a note for each reason to distrust some N*, with the first curve that has it."""
    value = "a mean" if cells.is_mean else "a measure"
    troubles = {
        f"N* needs {value} that falls, but it rises through the level": crossings.rises,
        "The search has not finished": stops == Stop.UNFINISHED,
    }
    notes = []
    for trouble, affected in troubles.items():
        if affected.any():
            first = curves.iloc[int(affected.argmax())]
            example = schema.spell(first[["estimator", *_settings(cells)]].to_dict())
            notes.append(f"{trouble} in {affected.sum():,} case(s), as at {example}.")
    return notes
