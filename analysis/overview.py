"""The text that `run` and `fit` print."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import xarray as xr

from ratesweep.analysis import layout, tables
from ratesweep.analysis.complexity import complexities
from ratesweep.analysis.exponents import chosen_level, exponents
from ratesweep.analysis.summary import Statistics, statistics, summarize
from ratesweep.analysis.targets import Target

_MOST_ROWS = 48
_MOST_SIDE_BY_SIDE = 6


def of_run(results: xr.Dataset, target: Target | None) -> str:
    """The means of a search's rungs are left to `query`."""
    if target:
        return of_fit(results, target.level, target.metric, (), False, target.drop_failures)
    cells, keys = statistics(results), layout.key_columns(results)
    means = [
        _means(cells.table if metric == cells.metric else summarize(results, metric), keys, metric)
        for metric in layout.metrics(results)
    ]
    return "\n\n".join([*means, _of_fit(cells, chosen_level(cells), ())])


def of_fit(
    results: xr.Dataset,
    level: float | None,
    metric: str | None,
    parameters: Iterable[str],
    mean: bool,
    drop_failures: bool,
) -> str:
    cells = statistics(results, metric, drop_failures, level)
    return _of_fit(cells, chosen_level(cells, level, mean), parameters)


def _of_fit(cells: Statistics, level: float | None, parameters: Iterable[str]) -> str:
    found = None if level is None else complexities(cells, level)
    fitted, quantity, sections = exponents(cells, found, parameters), cells.metric, []
    if found is not None:
        keys = ["estimator", *(name for name in cells.parameters if name != "n")]
        head = found[:_MOST_ROWS]
        shown = head[keys].assign(**{"N*": list(map(complexity, head.to_dict("records")))})
        title = f"N* (the n at which {quantity} falls to {level:g}, with its 95% interval)"
        sections.append(_capped(shown, len(found), keys, title, "analysis.sample_complexity"))
        quantity = "N*"
    if len(fitted):
        sections.append(f"Exponents of {quantity}\n{tables.text(readable(fitted))}")
    return "\n\n".join(filter(None, [*sections, "\n".join(fitted.attrs["notes"])]))


def _means(summary: pd.DataFrame, keys: list[str], metric: str) -> str:
    """Estimators stand side by side, if they are few."""
    order = [*keys[2:], "n"]
    head = summary.sort_values([*order, "estimator"])[: _MOST_ROWS * _MOST_SIDE_BY_SIDE]
    shown = head[keys].assign(mean=[_mean(row) for row in head.to_dict("records")])
    total = len(summary)
    if total and summary["estimator"].nunique() <= _MOST_SIDE_BY_SIDE:
        shown = shown.pivot(index=order, columns="estimator", values="mean").fillna("")
        shown = shown.rename(columns=lambda label: f"{label} " if label in keys else label)
        shown, total = shown.reset_index(), int((~summary.duplicated(order)).sum())
    return _capped(shown, total, keys, f"Mean {metric} ± its Monte Carlo error", "ratesweep query")


def _mean(row: dict[Any, Any]) -> str:
    text = f"{tables.number(row['mean'])} ± {row['se']:.2g}".removesuffix(" ± nan")
    if row["se"] == 0 and row["high"] > row["low"]:  # no event yet does not mean no error
        text = f"{row['mean']:g} [{row['low']:.3g}, {row['high']:.3g}]"
    return f"{text} ({row['failed']} failed)" if row["failed"] else text


def complexity(row: dict[Any, Any]) -> str:
    """A row of `sample_complexity` in words."""
    if row["bound"]:
        return f"{row['bound']} ({row['stopped']})".removesuffix(" ()")
    estimate, low, high = (tables.number(row[key]) for key in ("sample_complexity", "low", "high"))
    return f"{estimate} [{low}, {high}]"


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of `fit` in words."""
    # As many decimals as show the narrowest interval.
    digits = 2 + sum((table["high"] - table["low"]).min() < width for width in (0.05, 0.005))

    def show(name: str) -> "pd.Series[str]":
        return table[name].map(lambda value: f"{value:+.{digits}f}".replace("+nan", "-"))

    return pd.DataFrame(
        {
            "estimator": table["estimator"],
            "in": table["parameter"] + table["term"].map(lambda term: term and f" ({term})"),
            "exponent": show("exponent"),
            "95% interval": "[" + show("low") + ", " + show("high") + "]",
            "theory": show("theory"),
            "verdict": table["verdict"],
            "model": table["model"],
            "fit p": table["lack_of_fit"].map(lambda p: f"{p:.2g}".replace("nan", "-")),
            "local slopes": table["local_slopes"].map(_ends),
            "where": table["where"],
        }
    )


def _ends(slopes: list[dict[str, float]]) -> str:
    """At the smallest and at the largest values."""
    ends = (
        f"{one['slope']:+.2f}±{one['high'] - one['slope']:.2f}"
        for one in slopes[:: max(len(slopes) - 1, 1)]
    )
    return " … ".join(ends) if len(slopes) > 1 else "-"


def _capped(table: pd.DataFrame, total: int, keys: list[str], title: str, rest: str) -> str:
    if table.empty:
        return ""
    more = f"\n… and {total - _MOST_ROWS:,} more rows: see `{rest}`." * (total > _MOST_ROWS)
    return tables.titled(table[:_MOST_ROWS], keys, title) + more
