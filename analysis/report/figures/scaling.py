"""N* against a parameter, beside the theory and the lower bound."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.path import Path

from ratesweep.analysis.report.figures import style
from ratesweep.analysis.report.figures.view import (
    REGIME,
    SCALED,
    Group,
    View,
    groups,
    is_numeric,
    positive,
)
from ratesweep.tasks.errors import InputError

_X = " x"
_MOST_CATEGORIES = 24

# A bar at the bound, and an arrow from it to the side on which N* lies.
_UP = Path(
    [(-0.25, 0), (0.25, 0), (0, 0), (0, 1), (-0.25, 0.65), (0, 1), (0.25, 0.65)],
    [Path.MOVETO, Path.LINETO] * 3 + [Path.LINETO],
)
_DOWN = Path(-np.asarray(_UP.vertices), _UP.codes)


def axes_of(view: View) -> list[str]:
    """What N* can be drawn against, best first."""
    table = known(view)
    return view.numeric(table) or view.keys(table)[:1] or ["estimator"]


def known(view: View) -> pd.DataFrame:
    """The settings, provided that N* or a bound on it is known in one of them."""
    if len(view.means) and (view.found["bound"] == "unknown").all():
        raise InputError(f"The trials neither locate nor bound N* at the level {view.level:g}.")
    return view.found


def against(ax: Axes, view: View, parameter: str) -> None:
    draw(ax, view, parameter).draw(ax)


def draw(ax: Axes, view: View, parameter: str) -> style.Legend:
    if parameter == "n":
        raise InputError("N* is a value of n, so it cannot be drawn against n.")
    legend, table = style.Legend(view), known(view)
    numeric = is_numeric(table[parameter])
    table = (_on_numbers if numeric else _on_categories)(ax, table, parameter, legend)
    keys, moving = view.curve_keys(table, parameter)
    curves, total = groups(table.sort_values(_X), keys, style.MOST_CURVES)
    legend.remark_on(len(curves), total, moving, parameter)
    ax.set_yscale("log")
    ax.margins(x=0.06, y=0.1)
    with style.framed(ax, sum(len(rows) for _, rows in curves)):
        _curves(ax, view, curves, numeric, legend)
    if unknown := int((table["bound"] == "unknown").sum()):
        legend.remarks.append(f"N* unknown in {unknown:,} setting(s)")
    style.label_axes(ax, parameter, f"N* ({view.metric} = {view.level:g})")
    return legend


def _curves(ax: Axes, view: View, curves: list[Group], numeric: bool, legend: style.Legend) -> None:
    looks = style.looks([values for values, _ in curves], view.estimators)
    for (values, rows), look in zip(curves, looks, strict=True):
        label = style.describe(values) or "N*, with its 95% interval"
        x, estimate, low, high = rows[[_X, "sample_complexity", "low", "high"]].to_numpy(float).T
        ax.vlines(x, low, high, color=look["color"], lw=1.2, gid="interval")
        ax.plot(x, estimate, ls="", ms=4, gid="estimate", label=label, zorder=3, **look)
        if np.isfinite(estimate).any():
            legend.line(label, ls="", **look)
        elif values:
            legend.line(f"{label}: not located", ls="", marker="_", ms=7, color=look["color"])
    drawn = set()
    for (values, rows), look in zip(curves, looks, strict=True):
        _bounds(ax, rows, look["color"], legend)
        if numeric:
            _theory(ax, rows, look["color"], legend)
        fewest = positive(rows["fewest_samples"])
        # Estimators share a setting's lower bound.
        if fewest.notna().any() and (same := (*rows[_X], *fewest.fillna(0))) not in drawn:
            drawn.add(same)
            mark: dict[str, Any] = {"ls": ":" if numeric else "", "marker": "_", "lw": 1.2}
            mark["ms"] = 4 if numeric else 16
            colour = look["color"] if values and "estimator" not in values else style.GREY
            ax.plot(rows[_X], fewest, color=colour, gid="lower bound", **mark)
            legend.line("lower bound for any rule", **mark)


def _on_numbers(ax: Axes, table: pd.DataFrame, name: str, legend: style.Legend) -> pd.DataFrame:
    x = positive(table[name])
    if x.nunique() > 1 and (table[name] >= 0).all():
        ax.set_xscale("log")
    else:
        x = table[name].where(np.isfinite(table[name]))
    for value in table.loc[x.isna(), name].unique():
        legend.remarks.append(f"{style.describe({name: value})} is off the axis")
    if x.isna().all():
        raise InputError(f"{style.name_of(name)} has no finite value to draw N* against.")
    return table.assign(**{_X: x})[x.notna()]


def _on_categories(ax: Axes, table: pd.DataFrame, name: str, legend: style.Legend) -> pd.DataFrame:
    codes, values = pd.factorize(table[name], sort=True)
    if len(values) > _MOST_CATEGORIES:
        legend.remarks.append(f"the first {_MOST_CATEGORIES} of {len(values):,} values shown")
    labels = [style.plain(str(value)) for value in values[:_MOST_CATEGORIES]]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(labels)), labels, **slant, **style.LITERAL)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    return table.assign(**{_X: codes})[codes < len(labels)]


def _limits(bound: str) -> tuple[float, float]:
    """The two sides of a `bound` of `sample_complexity`.

    >>> _limits("> 4000"), _limits("<= 250"), _limits("10 to 20"), _limits("unknown")
    ((4000.0, nan), (nan, 250.0), (10.0, 20.0), (nan, nan))
    """
    numbers = [*map(float, re.findall(r"\d+", bound)), math.nan, math.nan]
    return (math.nan, numbers[0]) if bound.startswith("<") else (numbers[0], numbers[1])


def _bounds(ax: Axes, rows: pd.DataFrame, colour: Any, legend: style.Legend) -> None:
    sides = np.array(list(map(_limits, rows["bound"]))).T
    for side, arrow, word in zip(sides, (_UP, _DOWN), ("above", "below"), strict=True):
        if (own := side > 0).any():
            mark: dict[str, Any] = {"marker": arrow, "ls": "", "mfc": "none", "mew": 1.1}
            ax.plot(rows[_X][own], side[own], color=colour, ms=22, gid=word, **mark)
            legend.line(f"N* is {word} the bar", ms=13, **mark)


def _theory(ax: Axes, rows: pd.DataFrame, colour: Any, legend: style.Legend) -> None:
    x, scaled, regime = rows[[_X, SCALED, REGIME]].to_numpy(float).T
    for run in style.runs(regime):
        if count := np.isfinite(scaled[run]).sum():
            marker = "_" if count == 1 else ""
            ax.plot(x[run], scaled[run], color=colour, lw=1, marker=marker, ms=12, gid="theory")
            legend.line("theory × a fitted constant", lw=1)
