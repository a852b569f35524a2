"""The text that `run` and `fit` print."""

from typing import Any

import pandas as pd
import xarray as xr

from ratesweep.analysis import layout, tables
from ratesweep.analysis.cells import column
from ratesweep.analysis.complexity import sample_complexity
from ratesweep.analysis.exponents import fit
from ratesweep.analysis.summary import summarize

_MOST_ROWS = 48
_MOST_SIDE_BY_SIDE = 6


def key_columns(results: xr.Dataset) -> list[str]:
    return ["estimator", *map(column, layout.parameters(results))]


def of_run(results: xr.Dataset) -> str:
    summary = summarize(results)
    keys = key_columns(results)
    means = [
        _means(part, keys, str(metric)) for metric, part in summary.groupby("metric", sort=False)
    ]
    return "\n\n".join([*means, of_fit(results)])


def of_fit(results: xr.Dataset, level: float | None = None, metric: str | None = None) -> str:
    exponents = fit(results, level, metric)
    level, quantity = exponents.attrs["level"], exponents.attrs["metric"]
    sections = []
    if level is not None:
        found = sample_complexity(results, level, metric)
        keys = key_columns(results)
        shown = found[[key for key in keys if key != "n"]].assign(
            **{"N*": [_complexity(row) for row in found.to_dict("records")]}
        )
        title = f"N* (the n at which {quantity} falls to {level:g}, with its 95% interval)"
        sections.append(_capped(shown, keys, title, "analysis.sample_complexity"))
        quantity = "N*"
    if len(exponents):
        sections.append(f"Exponents of {quantity}\n{tables.text(_exponents(exponents))}")
    return "\n\n".join(filter(None, [*sections, "\n".join(exponents.attrs["notes"])]))


def _means(summary: pd.DataFrame, keys: list[str], metric: str) -> str:
    """Estimators stand side by side, if they are few."""
    total = len(summary)
    summary = summary.sort_values([*keys[2:], "n", "estimator"])
    shown = summary[keys].assign(mean="")
    head = summary[: _MOST_ROWS * _MOST_SIDE_BY_SIDE]
    shown.loc[head.index, "mean"] = [_mean(row) for row in head.to_dict("records")]
    order = [*keys[2:], "n"]
    if total and summary["estimator"].nunique() <= _MOST_SIDE_BY_SIDE:
        shown = shown.pivot(index=order, columns="estimator", values="mean").fillna("")
        shown = shown.rename(columns=lambda label: f"{label} " if label in keys else label)
        shown = shown.reset_index()
    return _capped(shown, keys, f"Mean {metric} ± its Monte Carlo error", "ratesweep query")


def _mean(row: dict[Any, Any]) -> str:
    text = f"{tables.number(row['mean'])} ± {row['se']:.2g}".removesuffix(" ± nan")
    if row["se"] == 0 and row["high"] > row["low"]:  # no event yet does not mean no error
        text = f"{row['mean']:g} [{row['low']:.3g}, {row['high']:.3g}]"
    return f"{text} ({row['failed']} failed)" if row["failed"] else text


def _complexity(row: dict[Any, Any]) -> str:
    estimate, low, high = (tables.number(row[key]) for key in ("sample_complexity", "low", "high"))
    return row["bound"] or f"{estimate} [{low}, {high}]"


def _exponents(table: pd.DataFrame) -> pd.DataFrame:
    # As many decimals as show the narrowest interval.
    digits = 2 + sum((table["high"] - table["low"]).min() < width for width in (0.05, 0.005))

    def show(name: str) -> "pd.Series[str]":
        return table[name].map(lambda value: f"{value:+.{digits}f}".replace("+nan", "-"))

    return pd.DataFrame(
        {
            "estimator": table["estimator"],
            "in": table["parameter"],
            "exponent": show("exponent"),
            "95% interval": "[" + show("low") + ", " + show("high") + "]",
            "theory": show("theory"),
            **{name: table[name] for name in ("verdict", "model", "where")},
        }
    )


def _capped(table: pd.DataFrame, keys: list[str], title: str, rest: str) -> str:
    if table.empty:
        return ""
    more = f"\n… and {len(table) - _MOST_ROWS:,} more rows: see `{rest}`." * (
        len(table) > _MOST_ROWS
    )
    return tables.titled(table[:_MOST_ROWS], keys, title) + more
