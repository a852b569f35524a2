"""A mean or another measure against the size, a parameter, or the size × the theory's rate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import size_of
from ratesweep.analysis.report.figures import frame, style
from ratesweep.analysis.report.figures.frame import Horizontal
from ratesweep.analysis.report.figures.style import Look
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

NO_SIZE = "It needs a size, such as n, and these results have none."

# Curves that differ in marker differ in dashes too.
_DASHES = dict(zip(style.MARKERS, ("-", "--", ":", "-.") * 2, strict=True))

# Arbitrary, and docs/report.md states them.
_THIN = 0.1  # a thin rung has under this share of the trials at its curve's fullest
_WIDE = 2.0  # a wide interval's upper end is over this many times its lower
_MOST_COLLAPSED = 40  # curves in one panel against n × rate

_MOST_MARKED = 40  # points on a curve whose markers have their full size; arbitrary
_WIDE_RANGE = 4  # values that span this factor get a log axis; arbitrary
_DODGE = 0.5  # how much of the room between two categories their marks take; arbitrary


def default_axis(view: View) -> str:
    """Return the column to draw against: the size, or else whatever has the most to show."""
    table, others = view.means, other_axes(view)
    if view.size and (table[view.size].nunique() > 1 or not others):
        return view.size
    return others[0]


def other_axes(view: View) -> list[str]:
    """Return the columns beside the size that the measure is worth drawing against.

    They are a vector metric's axis, and the parameters of points. With no size, they are all.
    """
    table = view.means
    varying, numeric = view.keys(table), view.numeric(table)
    names = [name for name in varying if name == view.cells.axis and name != view.size]
    names += [name for name in numeric if name in view.together or view.size is None]
    if view.size is None and not names:
        names = [name for name in varying if name != "estimator"] or ["estimator"]
    return list(dict.fromkeys(names))


def against(ax: Axes, view: View, x: str, scale: str | None = None) -> None:
    """Draw the measure against a column, with a curve for each estimator and setting."""
    table, legend = view.means, style.Legend(view)
    if is_numeric(table[x]):
        places = table[x]
        _set_scale(ax, places, scale or ("log" if x == view.size else None))
    else:
        places = frame.places_of_categories(ax, table, x, legend).astype(float)
        table = table.loc[places.index]
    keys, moving = view.curve_keys(table, x)
    curves, total = groups(table, keys, style.MOST_CURVES)
    legend.remark_on(len(curves), total, moving, x)
    if not is_numeric(table[x]):
        for number, curve in enumerate(curves):
            places.loc[curve.rows.index] += _DODGE * ((number + 0.5) / len(curves) - 0.5)
    is_joined = is_numeric(table[x]) and not view.is_scattered(table, x)
    _draw(ax, view, curves, legend, Horizontal(x, places), is_joined=is_joined)


def _set_scale(ax: Axes, places: pd.Series, scale: str | None) -> None:
    """Set the horizontal scale. Unless one is given, it is logarithmic over a wide range."""
    above_0 = places[places > 0]
    is_wide = above_0.max() >= _WIDE_RANGE * above_0.min()
    if scale == "linear" or places.min() < 0 or not (is_wide or (scale and places.min() > 0)):
        ax.set_xscale("linear")
        ax.locator_params(axis="x", nbins=5)
    elif places.min() == 0:  # as a path starts at no penalty, and a trajectory at step 0
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(above_0.min())), linscale=0.4)
    else:
        ax.set_xscale("log")


def against_rate(ax: Axes, view: View) -> None:
    """Draw the mean against n × rate, where the curves of one regime should coincide."""
    horizontal = n_times_rate(view)
    table = view.means[horizontal.places > 0]
    size = size_of(view.cells)
    keys, moving = view.curve_keys(table, size)
    if table[REGIME].nunique(dropna=False) > 1:
        keys.insert(1 if "estimator" in keys else 0, REGIME)
    curves, total = groups(table, keys, _MOST_COLLAPSED)
    if total > style.MOST_CURVES or REGIME in keys:
        # Settings that should coincide look alike, so numeric parameters go unnamed.
        named = [key for key in keys if key == REGIME or not is_numeric(table[key])]
        if named and table.groupby(named, dropna=False).ngroups > style.MOST_CURVES:
            curves, total = groups(table, keys, style.MOST_CURVES)
        curves = [Group({key: values[key] for key in named}, rows) for values, rows in curves]
    legend = style.Legend(view)
    legend.remark_on(len(curves), total, moving, size)
    if missing := len(view.means) - len(table):
        legend.remarks.append(f"{missing:,} cell(s) with no rate left out")
    ax.set_xscale("log")
    _draw(ax, view, curves, legend, horizontal, is_joined=not view.is_scattered(table, size))


def n_times_rate(view: View) -> Horizontal:
    """Return the axis of n × rate. A cell for which the theory has no rate has no place above 0."""
    table, n = view.means, view.size_name
    if view.size is None:
        raise InputError(NO_SIZE)
    if view.size == view.cells.axis and table[PREDICTED].isna().all():
        raise InputError(f"The theory gives no rate along {n}, the axis of {view.metric}.")
    for horizontal in (
        Horizontal(
            f"{n} × rate = {n} / (theory's N*)", table[view.size] / positive(table[PREDICTED])
        ),
        Horizontal(
            f"{n} × rate = 1 / (theory's decay)", 1 / positive(table[schema.THEORY["decay"]])
        ),
    ):
        if (horizontal.places > 0).any():
            return horizontal
    raise InputError(f"The theory gives no rate for {view.metric} in these cells.")


def _draw(
    ax: Axes,
    view: View,
    curves: list[Group],
    legend: style.Legend,
    horizontal: Horizontal,
    *,
    is_joined: bool,
) -> None:
    curves = list(map(view.shortened, curves))
    means = np.concatenate([curve.rows["mean"] for curve in curves])
    is_log = view.binary or bool(means.min() >= 0 and means.max() > 0)
    as_points = len(curves) > style.MOST_CURVES or not is_joined
    ax.set_yscale("log" if is_log else "linear")

    looks = style.looks(curves, view.estimators)
    for curve, look in zip(curves, looks, strict=True):
        if as_points:
            look["ls"] = ""
        elif len(curve.values) > 1:
            look["ls"] = _DASHES[str(look["marker"])]
        if curve.values or len(curves) > 1:
            legend.line(style.describe(curve.values) or f"{len(curves)} settings", **look)

    plot = _MeanPlot(ax, view, legend, horizontal, is_log, as_points, is_joined)
    with frame.scaled_afterwards(ax, len(means)):
        for curve, look in zip(curves, looks, strict=True):
            plot.curve(curve, look)
        plot.level()
    frame.label_axes(ax, horizontal.label, view.cells.quantity)
    legend.draw(ax)


@dataclass(frozen=True)
class _MeanPlot:
    """A plot of means draws each kind of mark, and enters it in the legend."""

    ax: Axes
    view: View
    legend: style.Legend
    horizontal: Horizontal
    is_log: bool
    """Whether the mean's axis is logarithmic."""
    as_points: bool
    """Whether bars replace lines and bands, which would mislead or merge into one blot."""
    are_curves: bool
    """Whether the points lie on curves. If so, some of them can stand for all."""

    def curve(self, curve: Group, look: Look) -> None:
        """Draw one curve: its means, its cells of zeros, and a search's thin rungs."""
        rows = curve.rows.loc[self.horizontal.of(curve.rows).sort_values(kind="stable").index]
        if self.are_curves and len(rows) > style.MOST_POINTS:
            self.legend.remarks.append(f"at most {style.MOST_POINTS} points a curve shown")
            rows = rows.iloc[np.linspace(0, len(rows) - 1, style.MOST_POINTS).round().astype(int)]
        thin = self._is_thin(rows)
        self._means(rows[~thin], look, style.describe(curve.values))
        zeros = ~thin & (rows["mean"] == 0)
        if self.is_log and zeros.any():
            self._zeros(rows[zeros], look)
        if thin.any():
            self._thin_rungs(rows[thin], look)

    def level(self) -> None:
        """Draw the level, if there is one and the axis has a place for it."""
        level = self.view.level
        if level is None or (self.is_log and level <= 0):
            return
        look = Look(color=style.GREY, lw=0.9, ls="--")
        self.ax.axhline(level, gid="level", zorder=1, **look)
        self.legend.line(f"level {level:g}", **look)

    def _is_thin(self, rows: pd.DataFrame) -> pd.Series[bool]:
        """Return which rungs a search passed with few trials, on its way to the crossing."""
        if not self.view.cells.targets:
            return pd.Series(False, rows.index)
        few = rows["done"] < _THIN * rows["done"].max()
        # A share's interval depends on the share, and choosing by it would bias the curve.
        thin: pd.Series[bool] = few & (rows["binary"] | (rows["high"] > _WIDE * rows["low"]))
        return thin

    def _means(self, rows: pd.DataFrame, look: Look, label: str) -> None:
        ax, colour = self.ax, look["color"]
        x = self.horizontal.of(rows).to_numpy(float)
        estimates = rows[["mean", "low", "high"]].to_numpy(float).T
        shown = (rows["mean"] > 0).to_numpy() if self.is_log else np.ones(len(rows), bool)
        mean, low, high = np.where(shown, estimates, np.nan)
        if len(x) > style.MOST_POINTS:
            self.legend.remarks.append("too many points for their intervals")
            ax.plot(x, mean, ms=1.8, mew=0, alpha=0.5, gid="mean", label=label, **look)
            return
        if self.as_points and not self.are_curves and len(x) <= _MOST_MARKED:
            ax.vlines(x, low, high, color=colour, lw=1.2, gid="interval")
            ax.plot(x, mean, ms=4, gid="mean", label=label, **look)
            return
        if self.as_points:
            ax.vlines(x, low, high, color=colour, lw=0.6, alpha=0.3, gid="interval")
            ax.plot(x, mean, ms=3, mew=0, alpha=0.8, gid="mean", label=label, **look)
            return
        size = 3.5 if len(x) <= _MOST_MARKED else 1
        ax.plot(x, mean, lw=1.2, ms=size, gid="mean", label=label, **look)
        ax.fill_between(x, low, high, color=colour, alpha=0.2, lw=0, gid="band")
        # A band needs two points, so a point with no neighbour gets a bar.
        padded = np.pad(shown, 1)
        alone = shown & ~padded[:-2] & ~padded[2:]
        if alone.any():
            ax.vlines(x[alone], low[alone], high[alone], color=colour, lw=1.2, gid="interval")

    def _zeros(self, rows: pd.DataFrame, look: Look) -> None:
        """Mark the cells whose mean is 0, which has no place on a log axis."""
        x, colour = self.horizontal.of(rows), look["color"]
        mark = Look(marker="v", ls="", mfc="none", ms=5)
        if self.view.binary:
            self.ax.plot(x, rows["high"], color=colour, gid="zero", **mark)
            self.legend.line("all 0: the 95% upper limit", **mark)
        else:
            foot = np.full(len(rows), 0.02)  # as a share of the height of the Axes
            transform = self.ax.get_xaxis_transform()
            self.ax.plot(x, foot, color=colour, gid="zero", transform=transform, **mark)
            zero = "all 0" if self.view.cells.is_mean else "0"
            self.legend.line(f"{zero}: below the axis", **mark)

    def _thin_rungs(self, rows: pd.DataFrame, look: Look) -> None:
        """Add faint dots as a bare artist, which does not widen the axes."""
        mark = Look(marker=".", ls="", ms=4, mew=0, alpha=0.45)
        x, y = self.horizontal.of(rows).to_numpy(), positive(rows["mean"]).to_numpy()
        coloured = mark | Look(color=look["color"])
        self.ax.add_artist(Line2D(x, y, gid="thin", in_layout=False, **coloured))
        self.legend.line("rung with few trials", **mark)
