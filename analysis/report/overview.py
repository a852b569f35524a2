"""The text that `run` and `fit` print."""

from typing import Any

import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import chosen_level, complexities
from ratesweep.analysis.exponents import wording
from ratesweep.analysis.exponents.table import exponents
from ratesweep.analysis.measures import tables
from ratesweep.analysis.measures.summary import Statistics, statistics, summarize
from ratesweep.analysis.targets import Target

_MOST_ROWS = 48
_MOST_SIDE_BY_SIDE = 6


def of_run(results: xr.Dataset, target: Target | None) -> str:
    """The text that ends a run. The means of a search's rungs are left to `query`."""
    if target:
        return of_fit(results, target.level, target.metric, drop_failures=target.drop_failures)
    cells, keys = statistics(results), schema.key_columns(results)
    means = [
        _means(cells.table if metric == cells.metric else summarize(results, metric), keys, metric)
        for metric in schema.metrics(results)
    ]
    return "\n\n".join([*means, _of_fit(cells, chosen_level(cells))])


def of_fit(
    results: xr.Dataset,
    level: float | None,
    metric: str | None,
    *,
    mean: bool = False,
    drop_failures: bool = False,
    **question: Any,
) -> str:
    """The text of the command `fit`, which takes the arguments of `analysis.fit`."""
    cells = statistics(results, metric, drop_failures, level)
    return _of_fit(cells, chosen_level(cells, level, mean), **question)


def of_prediction(table: pd.DataFrame) -> str:
    """The text of `fit --predict`."""
    metric, level = table.attrs["metric"], table.attrs["level"]
    name = f"mean {metric}" if level is None else f"N* for {metric} = {level:g}"
    shown, title = readable_prediction(table[:_MOST_ROWS]), f"Predicted {name}"
    text = _capped(shown, len(table), list(shown.columns[:-1]), title, "fit --format csv")
    return "\n\n".join(filter(None, [text, tables.wrapped("\n".join(table.attrs["notes"]))]))


def readable_prediction(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of `predict`, with each value and its interval as text."""
    estimates = table.iloc[:, -3:].to_numpy().T
    values = list(map(tables.with_interval, *estimates))
    return table.iloc[:, :-3].assign(**{"value [95% interval]": values})


def _of_fit(cells: Statistics, level: float | None, **question: Any) -> str:
    found = None if level is None else complexities(cells, level)
    fitted, quantity, sections = exponents(cells, found, **question), cells.metric, []
    if found is not None:
        keys = ["estimator", *(name for name in cells.parameters if name != "n")]
        head = found[:_MOST_ROWS]
        shown = head[keys].assign(**{"N*": list(map(complexity, head.to_dict("records")))})
        title = f"N* (the n at which {quantity} falls to {level:g}, with its 95% interval)"
        sections.append(_capped(shown, len(found), keys, title, "analysis.sample_complexity"))
        quantity = "N*"
    if len(fitted):
        sections.append(f"Exponents of {quantity}\n{wording.text(fitted)}")
    return "\n\n".join(filter(None, [*sections, tables.wrapped("\n".join(fitted.attrs["notes"]))]))


def _means(summary: pd.DataFrame, keys: list[str], metric: str) -> str:
    """Estimators stand side by side, if they are few."""
    order = [*(key for key in keys[1:] if key != "n"), "n"]
    head = summary.sort_values([*order, "estimator"])[: _MOST_ROWS * _MOST_SIDE_BY_SIDE]
    shown = head[keys].assign(mean=[_mean(row) for row in head.to_dict("records")])
    total = len(summary)
    if total and summary["estimator"].nunique() <= _MOST_SIDE_BY_SIDE:
        shown = shown.pivot(index=order, columns="estimator", values="mean").fillna("")
        shown = shown.rename(columns=lambda label: f"{label} " if label in keys else label)
        shown, total = shown.reset_index(), int((~summary.duplicated(order)).sum())
    return _capped(shown, total, keys, f"Mean {metric} ± its Monte Carlo error", "ratesweep query")


def _mean(row: dict[Any, Any]) -> str:
    text = " ± ".join(tables.rounded(row[name], row["se"]) for name in ("mean", "se"))
    text = text.removesuffix(" ± -")
    if row["se"] == 0 and row["high"] > row["low"]:  # no event yet does not mean no error
        text = f"{row['mean']:g} [{row['low']:.3g}, {row['high']:.3g}]"
    counts = [f"{row[name]} {name}" for name in ("failed", "warned") if row.get(name)]
    return f"{text} ({', '.join(counts)})" if counts else text


def complexity(row: dict[Any, Any]) -> str:
    """A row of `sample_complexity` in words."""
    if row["bound"]:
        return f"{row['bound']} ({row['stopped']})".removesuffix(" ()")
    return tables.with_interval(row["sample_complexity"], row["low"], row["high"])


def _capped(table: pd.DataFrame, total: int, keys: list[str], title: str, rest: str) -> str:
    if table.empty:
        return ""
    more = f"\n… and {total - _MOST_ROWS:,} more rows: see `{rest}`." * (total > _MOST_ROWS)
    return tables.titled(table[:_MOST_ROWS], keys, title) + more
