"""A metric's mean against n, or against n × the theory's rate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ratesweep.analysis import schema
from ratesweep.analysis.report.figures import style
from ratesweep.analysis.report.figures.view import (
    PREDICTED,
    REGIME,
    Group,
    View,
    groups,
    is_numeric,
    positive,
)
from ratesweep.tasks.errors import InputError

_X = " x"
_DASHES = ("-", "--", ":", "-.")

# Arbitrary, and docs/report.md states them.
_THIN = 0.1  # of the trials at a curve's fullest rung
_WIDE = 2.0  # an interval's upper end over its lower
_MOST_COLLAPSED = 40
_MOST_POINTS = 200  # on one curve


def against_n(ax: Axes, view: View, scale: str = "log") -> None:
    table = view.means.assign(**{_X: view.means["n"]})
    if scale == "log" and (table["n"] <= 0).any():
        scale = "linear"
    keys, moving = view.curve_keys(table, "n")
    curves, total = groups(table, keys, style.MOST_CURVES)
    legend = style.Legend(view)
    legend.remark_on(len(curves), total, moving, "n")
    ax.set_xscale(scale)
    if scale == "linear":
        ax.locator_params(axis="x", nbins=5)
    _draw(ax, view, curves, legend, "n")


def against_rate(ax: Axes, view: View) -> None:
    table, label = with_rate(view)
    keys, moving = view.curve_keys(table, "n")
    if table[REGIME].nunique(dropna=False) > 1:
        keys.insert(int("estimator" in keys), REGIME)
    curves, total = groups(table, keys, _MOST_COLLAPSED)
    if total > style.MOST_CURVES or REGIME in keys:
        # Settings that should coincide look alike.
        named = [key for key in keys if key == REGIME or not is_numeric(table[key])]
        if named and table.groupby(named, dropna=False).ngroups > style.MOST_CURVES:
            curves, total = groups(table, keys, style.MOST_CURVES)
        curves = [Group({key: values[key] for key in named}, rows) for values, rows in curves]
    legend = style.Legend(view)
    legend.remark_on(len(curves), total, moving, "n")
    if missing := len(view.means) - len(table):
        legend.remarks.append(f"{missing:,} cell(s) with no rate left out")
    ax.set_xscale("log")
    _draw(ax, view, curves, legend, label)


def with_rate(view: View) -> tuple[pd.DataFrame, str]:
    """The cells that the theory places on the axis of n × rate, and that axis's label."""
    table = view.means
    for x, label in (
        (table["n"] / positive(table[PREDICTED]), "n × rate = n / (theory's N*)"),
        (1 / positive(table[schema.THEORY["decay"]]), "n × rate = 1 / (theory's decay)"),
    ):
        if (x > 0).any():
            return table.assign(**{_X: x})[x > 0], label
    raise InputError(f"The theory gives no rate for {view.metric} in these cells.")


def _draw(ax: Axes, view: View, curves: list[Group], legend: style.Legend, label: str) -> None:
    means = np.concatenate([rows["mean"] for _, rows in curves])
    log = view.binary or bool(means.min() >= 0 and means.max() > 0)
    ax.set_yscale("log" if log else "linear")
    crowded = len(curves) > style.MOST_CURVES
    looks = style.looks([values for values, _ in curves], view.estimators)
    for (values, _), look in zip(curves, looks, strict=True):
        if crowded or len(values) > 1:
            dashes = _DASHES[style.MARKERS.index(look["marker"]) % len(_DASHES)]
            look["ls"] = "" if crowded else dashes
        if values or len(curves) > 1:
            legend.line(style.describe(values) or f"{len(curves)} settings", **look)
    with style.framed(ax, len(means)):
        for (values, rows), look in zip(curves, looks, strict=True):
            if len(rows) > _MOST_POINTS:
                legend.remarks.append(f"at most {_MOST_POINTS} points a curve shown")
                rows = rows.iloc[np.linspace(0, len(rows) - 1, _MOST_POINTS).round().astype(int)]
            rows = rows.sort_values("n")
            thin = _is_thin(rows) & bool(view.cells.targets)
            _curve(ax, rows[~thin], look, style.describe(values), log, crowded)
            if log:
                _zeros(ax, rows[~thin & (rows["mean"] == 0)], look, view.binary, legend)
            if thin.any():
                _faint(ax, rows[thin], look, legend)
        if (level := view.level) is not None and (level > 0 or not log):
            look = {"color": style.GREY, "lw": 0.9, "ls": "--"}
            ax.axhline(level, gid="level", zorder=1, **look)
            legend.line(f"level {level:g}", **look)
    style.label_axes(ax, label, f"mean {view.metric}")
    legend.draw(ax)


def _is_thin(rows: pd.DataFrame) -> "pd.Series[bool]":
    """A search passes many rungs with a few trials each, on its way to the crossing."""
    few = rows["done"] < _THIN * rows["done"].max()
    # A share's interval depends on the share, and choosing by it would bias the curve.
    thin: pd.Series[bool] = few & (rows["binary"] | (rows["high"] > _WIDE * rows["low"]))
    return thin


def _curve(
    ax: Axes, rows: pd.DataFrame, look: dict[str, Any], label: str, log: bool, crowded: bool
) -> None:
    x, mean, low, high = rows[[_X, "mean", "low", "high"]].to_numpy(float).T
    shown = (mean > 0) | (not log)
    mean, low, high = (np.where(shown, values, np.nan) for values in (mean, low, high))
    if crowded:  # so many bands would merge into one blot
        ax.vlines(x, low, high, color=look["color"], lw=0.6, alpha=0.3, gid="interval")
        ax.plot(x, mean, ms=3, mew=0, alpha=0.8, gid="mean", label=label, **look)
        return
    size = 3.5 if len(x) <= 40 else 1
    ax.plot(x, mean, lw=1.2, ms=size, gid="mean", label=label, **look)
    ax.fill_between(x, low, high, color=look["color"], alpha=0.2, lw=0, gid="band")
    padded = np.pad(shown, 1)
    if (alone := shown & ~padded[:-2] & ~padded[2:]).any():  # a band needs two points
        ax.vlines(x[alone], low[alone], high[alone], color=look["color"], lw=1.2, gid="interval")


def _zeros(
    ax: Axes, rows: pd.DataFrame, look: dict[str, Any], binary: bool, legend: style.Legend
) -> None:
    if rows.empty:
        return
    mark: dict[str, Any] = {"marker": "v", "ls": "", "mfc": "none", "ms": 5}
    if binary:
        ax.plot(rows[_X], rows["high"], color=look["color"], gid="zero", **mark)
        legend.line("all 0: the 95% upper limit", **mark)
    else:
        edge = ax.get_xaxis_transform()
        foot = np.full(len(rows), 0.02)
        ax.plot(rows[_X], foot, color=look["color"], gid="zero", transform=edge, **mark)
        legend.line("all 0: below the axis", **mark)


def _faint(ax: Axes, rows: pd.DataFrame, look: dict[str, Any], legend: style.Legend) -> None:
    """Added as bare artists, which do not widen the axes."""
    mark: dict[str, Any] = {"marker": ".", "ls": "", "ms": 4, "mew": 0, "alpha": 0.45}
    x, y = rows[_X].to_numpy(), positive(rows["mean"]).to_numpy()
    ax.add_artist(Line2D(x, y, color=look["color"], gid="thin", in_layout=False, **mark))
    legend.line("rung with few trials", **mark)
