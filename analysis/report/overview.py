"""The text that `run` and `fit` print."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import chosen_level, complexities, size_of
from ratesweep.analysis.exponents import wording
from ratesweep.analysis.exponents.table import exponents
from ratesweep.analysis.measures import tables
from ratesweep.analysis.measures.summary import Statistics, statistics
from ratesweep.analysis.selection import moving_together
from ratesweep.analysis.targets import Target

# These bound what a terminal shows. They are arbitrary.
_MOST_ROWS = 48
_MOST_SIDE_BY_SIDE = 6  # estimators
_FEWEST_ALONG_AXIS = 8  # values of a vector metric's axis that a crowded table still shows

_TROUBLES = ("failed", "missing", "warned")  # the counts of trials that are shown beside a mean


def of_run(results: xr.Dataset, target: Target | None) -> str:
    """Return the text that ends a run. The means of a search's rungs are left to `query`."""
    if target:
        return of_fit(results, target.level, target.metric, drop_failures=target.drop_failures)
    cells, together = statistics(results), moving_together(results)
    paragraphs, fitted = [], [cells]
    for metric in schema.metrics(results):
        own = cells if metric == cells.metric else statistics(results, metric)
        paragraphs.append(_means(own, together))
        if own.size and not fitted[-1].size:  # the size is the axis of a later metric
            fitted.append(own)
    paragraphs += [_of_fit(own, together, chosen_level(own)) for own in fitted]
    return "\n\n".join(paragraphs)


def of_fit(
    results: xr.Dataset,
    level: float | None,
    metric: str | None,
    *,
    parameters: Iterable[str] = (),
    mean: bool = False,
    drop_failures: bool = False,
    limits: Mapping[str, float] | None = None,
    against: str | None = None,
) -> str:
    """Return the text of the command `fit`. The arguments are those of `analysis.fit`."""
    cells = statistics(results, metric, drop_failures, level)
    level = chosen_level(cells, level, mean)
    return _of_fit(cells, moving_together(results), level, parameters, limits, against)


def of_prediction(table: pd.DataFrame) -> str:
    """Return the text of `fit --predict`."""
    metric, level = table.attrs["metric"], table.attrs["level"]
    quantity = table.attrs["quantity"] if level is None else f"N* for {metric} = {level:g}"
    shown = readable_prediction(table[:_MOST_ROWS])
    keys = list(shown.columns[:-1])
    text = _first_rows(shown, len(table), keys, f"Predicted {quantity}", "fit --format csv")
    return _with_notes([text], table.attrs["notes"])


def readable_prediction(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `predict`, with each value and its interval as text."""
    keys, estimates = table.iloc[:, :-3], table.iloc[:, -3:].to_numpy()
    texts = [tables.with_interval(value, low, high) for value, low, high in estimates]
    return keys.assign(**{"value [95% interval]": texts})


def complexity(row: tables.Row) -> str:
    """Return a row of `sample_complexity` in words."""
    if not row["bound"]:
        return tables.with_interval(row["sample_complexity"], row["low"], row["high"])
    return f"{row['bound']} ({row['stopped']})" if row["stopped"] else str(row["bound"])


def _of_fit(
    cells: Statistics,
    together: Sequence[str],
    level: float | None,
    parameters: Iterable[str] = (),
    limits: Mapping[str, float] | None = None,
    against: str | None = None,
) -> str:
    """Return N* if there is a level, then the exponents, then the notes."""
    paragraphs = []
    quantity, needed = cells.metric, None
    if level is not None:
        quantity, needed = "N*", complexities(cells, level)
        paragraphs.append(_complexities(cells, needed, level, together))
    fitted = exponents(cells, needed, parameters, limits, against, together)
    if len(fitted):
        paragraphs.append(f"Exponents of {quantity}\n{wording.text(fitted)}")
    return _with_notes(paragraphs, fitted.attrs["notes"])


def _complexities(
    cells: Statistics, table: pd.DataFrame, level: float, together: Sequence[str]
) -> str:
    keys = ["estimator", *(name for name in cells.parameters if name != cells.size)]
    size = schema.parameter_name(size_of(cells))
    meaning = f"the {size} at which {cells.metric} falls to {level:g}"
    if _is_a_cloud(table, together):
        values, title = table["sample_complexity"], f"N* ({meaning})"
        return _over_points(table, values, keys, together, title, "analysis.sample_complexity")
    head = table[:_MOST_ROWS]
    shown = head[keys].assign(**{"N*": [complexity(row) for row in head.to_dict("records")]})
    title = f"N* ({meaning}, with its 95% interval)"
    return _first_rows(shown, len(table), keys, title, "analysis.sample_complexity")


def _means(cells: Statistics, together: Sequence[str]) -> str:
    """Return the table of one metric's means. Estimators stand side by side, if they are few."""
    keys, summary = ["estimator", *cells.parameters], cells.table
    title = f"Mean {cells.metric}"
    if _is_a_cloud(summary, together):
        summary, thinned = _thinned(summary, cells.axis, _FEWEST_ALONG_AXIS)
        text = _over_points(summary, summary["mean"], keys, together, title, "ratesweep query")
        return text + thinned
    # A curve's rows stand together: along a vector metric's axis, or else along the size.
    order = sorted(cells.parameters, key=lambda name: (name == cells.axis, name == cells.size))
    thinned = ""
    if cells.axis and len(summary):
        curves = (~summary.duplicated(order)).sum() // summary[cells.axis].nunique()
        summary, thinned = _thinned(summary, cells.axis, _MOST_ROWS // curves)
    head = summary.sort_values([*order, "estimator"])[: _MOST_ROWS * _MOST_SIDE_BY_SIDE]
    shown = head[keys].assign(mean=[_mean(row) for row in head.to_dict("records")])
    total = len(summary)
    if total and order and summary["estimator"].nunique() <= _MOST_SIDE_BY_SIDE:
        shown = shown.pivot(index=order, columns="estimator", values="mean").fillna("")
        # An estimator may be named like a parameter, and two headings must differ.
        shown = shown.rename(columns=lambda label: f"{label} " if label in keys else label)
        shown = shown.reset_index()
        total = int((~summary.duplicated(order)).sum())
    title = f"{title} ± its Monte Carlo error"
    return _first_rows(shown, total, keys, title, "ratesweep query") + thinned


def _thinned(summary: pd.DataFrame, axis: str | None, most: int) -> tuple[pd.DataFrame, str]:
    """Return the rows at evenly chosen values of a long axis, and a line that says so."""
    most = max(most, _FEWEST_ALONG_AXIS)
    if axis is None or summary[axis].nunique() <= most:
        return summary, ""
    values = np.unique(summary[axis])
    chosen = values[np.linspace(0, len(values) - 1, most).round().astype(int)]
    remark = f"\n{most} of {len(values):,} values of {schema.parameter_name(axis)} are shown."
    return summary[summary[axis].isin(chosen)], remark


def _is_a_cloud(table: pd.DataFrame, together: Sequence[str]) -> bool:
    """Return whether a table has too many scattered points for its first rows to tell much."""
    names = [name for name in together if name in table]
    return bool(names) and (~table.duplicated(names)).sum() > _MOST_ROWS


def _over_points(
    table: pd.DataFrame,
    values: pd.Series[float],
    keys: list[str],
    together: Sequence[str],
    title: str,
    rest: str,
) -> str:
    """Return how the values spread over a sweep's points, for each estimator and other setting."""
    moving = [name for name in together if name in table]
    keys = [key for key in keys if key not in moving]
    groups = [table[key] for key in keys]
    spread = values.groupby(groups).quantile(np.array([0, 0.25, 0.5, 0.75, 1])).unstack()
    spread.columns = pd.Index(["least", "25%", "median", "75%", "greatest"])
    counts = {"no value": values.isna()} | {
        name: table[name] for name in _TROUBLES if name in table
    }
    totals = pd.DataFrame(counts).groupby(groups).sum()
    shown = spread.join(totals.loc[:, totals.any()])
    # A parameter may be named like one of these headings, and two must differ.
    shown = shown.rename(
        columns=lambda label: f"{label} " if label in keys else label
    ).reset_index()
    count, names = (~table.duplicated(moving)).sum(), ", ".join(map(schema.parameter_name, moving))
    text = _first_rows(shown, len(shown), keys, f"{title} over {count:,} points in {names}", rest)
    return f"{text}\nFor each point, see `{rest}`."


def _mean(row: tables.Row) -> str:
    """Return a cell's mean with its error, and the counts of its `_TROUBLES`."""
    mean, se = row["mean"], row["se"]
    if se == 0 and row["high"] > row["low"]:  # no event yet does not mean no error
        text = f"{mean:g} [{row['low']:.3g}, {row['high']:.3g}]"
    elif math.isnan(se):
        text = tables.number(mean)
    else:
        text = f"{tables.rounded(mean, se)} ± {tables.rounded(se, se)}"
    counts = [f"{row[name]} {name}" for name in _TROUBLES if row.get(name)]
    return f"{text} ({', '.join(counts)})" if counts else text


def _first_rows(table: pd.DataFrame, total: int, keys: list[str], title: str, rest: str) -> str:
    """Return the first rows of a table that has `total`. `rest` names what gives the others."""
    if table.empty:
        return ""
    text = tables.titled(table[:_MOST_ROWS], keys, title)
    if total > _MOST_ROWS:
        text += f"\n… and {total - _MOST_ROWS:,} more rows: see `{rest}`."
    return text


def _with_notes(paragraphs: list[str], notes: list[str]) -> str:
    paragraphs = [*paragraphs, tables.wrapped("\n".join(notes))]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
