"""The text that `run` and `fit` print."""

import math
from collections.abc import Iterable, Mapping

import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import chosen_level, complexities
from ratesweep.analysis.exponents import wording
from ratesweep.analysis.exponents.table import exponents
from ratesweep.analysis.measures import tables
from ratesweep.analysis.measures.summary import Statistics, statistics, summarize
from ratesweep.analysis.targets import Target

# These bound what a terminal shows. Both are arbitrary.
_MOST_ROWS = 48
_MOST_SIDE_BY_SIDE = 6  # estimators


def of_run(results: xr.Dataset, target: Target | None) -> str:
    """Return the text that ends a run. The means of a search's rungs are left to `query`."""
    if target:
        return of_fit(results, target.level, target.metric, drop_failures=target.drop_failures)
    cells, keys = statistics(results), schema.key_columns(results)
    paragraphs = []
    for metric in schema.metrics(results):
        summary = cells.table if metric == cells.metric else summarize(results, metric)
        paragraphs.append(_means(summary, keys, metric))
    return "\n\n".join([*paragraphs, _of_fit(cells, chosen_level(cells))])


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
    return _of_fit(cells, chosen_level(cells, level, mean), parameters, limits, against)


def of_prediction(table: pd.DataFrame) -> str:
    """Return the text of `fit --predict`."""
    metric, level = table.attrs["metric"], table.attrs["level"]
    quantity = f"mean {metric}" if level is None else f"N* for {metric} = {level:g}"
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
        paragraphs.append(_complexities(cells, needed, level))
    fitted = exponents(cells, needed, parameters, limits, against)
    if len(fitted):
        paragraphs.append(f"Exponents of {quantity}\n{wording.text(fitted)}")
    return _with_notes(paragraphs, fitted.attrs["notes"])


def _complexities(cells: Statistics, table: pd.DataFrame, level: float) -> str:
    keys = ["estimator", *(name for name in cells.parameters if name != "n")]
    head = table[:_MOST_ROWS]
    shown = head[keys].assign(**{"N*": [complexity(row) for row in head.to_dict("records")]})
    title = f"N* (the n at which {cells.metric} falls to {level:g}, with its 95% interval)"
    return _first_rows(shown, len(table), keys, title, "analysis.sample_complexity")


def _means(summary: pd.DataFrame, keys: list[str], metric: str) -> str:
    """Return the table of one metric's means. Estimators stand side by side, if they are few."""
    order = [*(key for key in keys if key not in ("estimator", "n")), "n"]
    head = summary.sort_values([*order, "estimator"])[: _MOST_ROWS * _MOST_SIDE_BY_SIDE]
    shown = head[keys].assign(mean=[_mean(row) for row in head.to_dict("records")])
    total = len(summary)
    if total and summary["estimator"].nunique() <= _MOST_SIDE_BY_SIDE:
        shown = shown.pivot(index=order, columns="estimator", values="mean").fillna("")
        # An estimator may be named like a parameter, and two headings must differ.
        shown = shown.rename(columns=lambda label: f"{label} " if label in keys else label)
        shown = shown.reset_index()
        total = int((~summary.duplicated(order)).sum())
    title = f"Mean {metric} ± its Monte Carlo error"
    return _first_rows(shown, total, keys, title, "ratesweep query")


def _mean(row: tables.Row) -> str:
    """Return a cell's mean with its error, and the counts of its trials that failed or warned."""
    mean, se = row["mean"], row["se"]
    if se == 0 and row["high"] > row["low"]:  # no event yet does not mean no error
        text = f"{mean:g} [{row['low']:.3g}, {row['high']:.3g}]"
    elif math.isnan(se):
        text = tables.number(mean)
    else:
        text = f"{tables.rounded(mean, se)} ± {tables.rounded(se, se)}"
    counts = [f"{row[name]} {name}" for name in ("failed", "warned") if row.get(name)]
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
