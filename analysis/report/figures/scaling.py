"""N* against a parameter, beside the theory and the lower bound."""

import itertools
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.typing import ColorType

from ratesweep.analysis.report.figures import frame, style
from ratesweep.analysis.report.figures.frame import Horizontal
from ratesweep.analysis.report.figures.style import Look
from ratesweep.analysis.report.figures.view import (
    REGIME,
    Group,
    View,
    groups,
    is_numeric,
    positive,
)
from ratesweep.analysis.schema import parameter_name
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats

# A bar at the bound, and an arrow from it to the side on which N* lies.
_UP = Path(
    [(-0.25, 0), (0.25, 0), (0, 0), (0, 1), (-0.25, 0.65), (0, 1), (0.25, 0.65)],
    [Path.MOVETO, Path.LINETO] * 3 + [Path.LINETO],
)
_DOWN = Path(-np.asarray(_UP.vertices), _UP.codes)


def axes_of(view: View) -> list[str]:
    """Return the columns that N* can be drawn against, best first."""
    table = known_complexities(view)
    return view.numeric(table) or view.keys(table)[:1] or ["estimator"]


def known_complexities(view: View) -> pd.DataFrame:
    """Return the view's `complexities`, provided that N* or a bound on it is known somewhere."""
    if len(view.means) and (view.complexities["bound"] == "unknown").all():
        raise InputError(f"The trials neither locate nor bound N* at the level {view.level:g}.")
    return view.complexities


def label_of_complexity(view: View) -> str:
    """Return the label of an axis or a colour bar of N*."""
    return f"N* ({view.metric} = {view.level:g})"


def against(ax: Axes, view: View, parameter: str) -> None:
    """Draw N* against a parameter, with its legend."""
    without_legend(ax, view, parameter).draw(ax)


def without_legend(ax: Axes, view: View, parameter: str) -> style.Legend:
    """Draw N* against a parameter, and return the legend for the caller to add to and draw."""
    if parameter == view.size:
        size = view.size_name
        raise InputError(f"N* is a value of {size}, so it cannot be drawn against {size}.")
    legend = style.Legend(view)
    table = known_complexities(view)
    on_numbers = is_numeric(table[parameter])
    if on_numbers:
        places = _places_of_numbers(ax, table, parameter, legend)
    else:
        places = frame.places_of_categories(ax, table, parameter, legend)
    table = table.loc[places.sort_values().index]
    keys, moving = view.curve_keys(table, parameter)
    curves, total = groups(table, keys, style.MOST_CURVES)
    curves = list(map(view.shortened, curves))
    legend.remark_on(len(curves), total, moving, parameter)

    ax.set_yscale("log")
    ax.margins(x=0.06, y=0.1)
    is_scattered = on_numbers and view.is_scattered(table, parameter)
    plot = _ComplexityPlot(
        ax, view, legend, Horizontal(parameter, places), on_numbers, is_scattered
    )
    with frame.scaled_afterwards(ax, sum(len(curve.rows) for curve in curves)):
        plot.curves(curves)
    if unknown := int((table["bound"] == "unknown").sum()):
        legend.remarks.append(f"N* unknown in {unknown:,} setting(s)")
    frame.label_axes(ax, parameter, label_of_complexity(view))
    return legend


def stretches(regimes: Floats) -> list[slice]:
    """Return the stretches over which the regime does not change. NaN equals NaN.

    >>> [(part.start, part.stop) for part in stretches(np.array([0, 0, 1, np.nan, np.nan]))]
    [(0, 2), (2, 3), (3, 5)]
    """
    same = np.isclose(regimes[1:], regimes[:-1], equal_nan=True)
    switches = (np.flatnonzero(~same) + 1).tolist()
    return [slice(*ends) for ends in itertools.pairwise([0, *switches, len(regimes)])]


def _places_of_numbers(ax: Axes, table: pd.DataFrame, name: str, legend: style.Legend) -> pd.Series:
    """Choose the axis's scale, and return the places of the rows that have one on it."""
    places = positive(table[name])
    if places.nunique() > 1 and (table[name] >= 0).all():
        ax.set_xscale("log")
    else:
        places = table[name].where(np.isfinite(table[name]))
    for value in table.loc[places.isna(), name].unique():
        legend.remarks.append(f"{style.describe({name: value})} is off the axis")
    if places.isna().all():
        raise InputError(f"{parameter_name(name)} has no finite value to draw N* against.")
    return places.dropna()


@dataclass(frozen=True)
class _ComplexityPlot:
    """A plot of N* draws each kind of mark, and enters it in the legend."""

    ax: Axes
    view: View
    legend: style.Legend
    horizontal: Horizontal
    on_numbers: bool
    """Whether the parameter is numeric. No line joins categories."""
    is_scattered: bool
    """Whether other parameters differ from each point to the next. No line joins those either."""
    lower_bounds_drawn: set[tuple[float, ...]] = field(default_factory=set)

    def curves(self, curves: list[Group]) -> None:
        """Draw every curve's estimates first, so that they lead the legend."""
        looks = style.looks(curves, self.view.estimators)
        for curve, look in zip(curves, looks, strict=True):
            self._estimates(curve, look)
        for curve, look in zip(curves, looks, strict=True):
            self._bounds(curve.rows, look["color"])
            if self.on_numbers:
                self._theory(curve.rows, look["color"])
            self._lower_bound(curve, look["color"])

    def _scale(self, rows: pd.DataFrame) -> float:
        """Return the size of the marks, which shrink in a cloud of points."""
        return 0.3 if self.is_scattered and len(rows) > style.MOST_POINTS else 1

    def _estimates(self, curve: Group, look: Look) -> None:
        label = style.describe(curve.values) or "N*, with its 95% interval"
        x = self.horizontal.of(curve.rows).to_numpy(float)
        estimate, low, high = curve.rows[["sample_complexity", "low", "high"]].to_numpy(float).T
        scale = self._scale(curve.rows)
        self.ax.vlines(x, low, high, color=look["color"], lw=1.2 * scale, gid="interval")
        self.ax.plot(
            x, estimate, ls="", ms=4 * scale, gid="estimate", label=label, zorder=3, **look
        )
        if np.isfinite(estimate).any():
            self.legend.line(label, **(look | Look(ls="")))
        elif curve.values:
            self.legend.line(f"{label}: not located", ls="", marker="_", ms=7, color=look["color"])

    def _bounds(self, rows: pd.DataFrame, colour: ColorType) -> None:
        """Draw an arrow wherever N* is known only to lie above or below some n."""
        above, below = np.transpose([_Bound.read(text) for text in rows["bound"]])
        for side, n, arrow in (("above", above, _UP), ("below", below, _DOWN)):
            is_bounded = n > 0
            if is_bounded.any():
                x = self.horizontal.of(rows)[is_bounded]
                mark = Look(marker=arrow, ls="", mfc="none", mew=1.1)
                scaled = mark | Look(ms=22 * self._scale(rows), mew=1.1 * self._scale(rows))
                self.ax.plot(x, n[is_bounded], color=colour, gid=side, **scaled)
                self.legend.line(f"N* is {side} the bar", **(mark | Look(ms=13)))

    def _theory(self, rows: pd.DataFrame, colour: ColorType) -> None:
        """Draw the scaled theory as a line that breaks at each switch of regime."""
        x = self.horizontal.of(rows).to_numpy(float)
        theory = self.view.scaled_theory(rows).to_numpy(float)
        if self.is_scattered:
            if np.isfinite(theory).any():
                mark = Look(ls="", marker="_", ms=6)
                self.ax.plot(x, theory, color=colour, gid="theory", **mark)
                self.legend.line("theory × a fitted constant", **mark)
            return
        for stretch in stretches(rows[REGIME].to_numpy(float)):
            count = np.isfinite(theory[stretch]).sum()
            if count:
                look = Look(color=colour, lw=1, marker="_" if count == 1 else "", ms=12)
                self.ax.plot(x[stretch], theory[stretch], gid="theory", **look)
                self.legend.line("theory × a fitted constant", lw=1)

    def _lower_bound(self, curve: Group, colour: ColorType) -> None:
        """Draw the fewest samples that any rule needs. Estimators share it, so it is drawn once."""
        x, fewest = self.horizontal.of(curve.rows), positive(curve.rows["fewest_samples"])
        line = (*x, *fewest.fillna(0))
        if fewest.isna().all() or line in self.lower_bounds_drawn:
            return
        self.lower_bounds_drawn.add(line)
        if self.on_numbers:
            mark = Look(ls="" if self.is_scattered else ":", marker="_", lw=1.2, ms=4)
        else:
            mark = Look(ls="", marker="_", lw=1.2, ms=16)
        if not curve.values or "estimator" in curve.values:
            colour = style.GREY
        self.ax.plot(x, fewest, color=colour, gid="lower bound", **mark)
        self.legend.line("lower bound for any rule", **mark)


class _Bound(NamedTuple):
    """A bound puts N* above one n and below another. A side that it leaves open is NaN."""

    above: float = math.nan
    below: float = math.nan

    @staticmethod
    def read(text: str) -> _Bound:
        """Return the two sides of a `bound` of `sample_complexity`.

        >>> [tuple(_Bound.read(text)) for text in ("> 4000", "<= 250", "10 to 20", "unknown")]
        [(4000.0, nan), (nan, 250.0), (10.0, 20.0), (nan, nan)]
        """
        numbers = [float(digits) for digits in re.findall(r"[\d.]+", text)]
        return _Bound(below=numbers[0]) if text.startswith("<") else _Bound(*numbers)
