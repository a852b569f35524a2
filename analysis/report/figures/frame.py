"""The frame around a figure's data: its limits, grid, labels and ticks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ratesweep.analysis.report.figures.style import LITERAL, Legend, plain
from ratesweep.analysis.schema import parameter_name
from ratesweep.tasks.protocol import Floats

# These are arbitrary.
_MOST_CATEGORIES = 24  # whose labels fit along the axis
_MOST_VECTORS = 800  # points in one Axes, beyond which they are pixels; docs/report.md states it
_CHARACTER_WIDTH = 0.025  # in a tick's label, as a share of the axis


class Horizontal(NamedTuple):
    """The horizontal axis has a label, and a place for each row of a table."""

    label: str
    places: pd.Series

    def of(self, rows: pd.DataFrame) -> pd.Series:
        """Return the places of some of the table's rows."""
        return self.places.loc[rows.index]


@contextmanager
def scaled_afterwards(ax: Axes, points: int) -> Iterator[None]:
    """Set the limits once all is drawn, as matplotlib warns of a lone value on a log axis."""
    automatic = {"autoscalex_on": ax.get_autoscalex_on(), "autoscaley_on": ax.get_autoscaley_on()}
    ax.set_autoscale_on(False)
    try:
        yield
    finally:
        ax.set(**automatic)
    ax.grid(alpha=0.25, lw=0.5)
    for axis, set_limits in ((ax.xaxis, ax.set_xlim), (ax.yaxis, ax.set_ylim)):
        low, high = axis.get_data_interval()
        if axis.get_scale() == "log" and low > 0 and math.isclose(low, high):
            set_limits(low / 2, high * 2)
    ax.autoscale_view()
    if points > _MOST_VECTORS:
        for artist in (*ax.lines, *ax.collections):
            artist.set_rasterized(True)


def places_of_categories(ax: Axes, table: pd.DataFrame, name: str, legend: Legend) -> pd.Series:
    """Put the categories at 0, 1, 2 and so on, and return the places of the rows that fit."""
    places, values = pd.factorize(table[name], sort=True)
    if len(values) > _MOST_CATEGORIES:
        legend.remarks.append(f"the first {_MOST_CATEGORIES} of {len(values):,} values shown")
    labels = [plain(str(value)) for value in values[:_MOST_CATEGORIES]]
    ax.set_xticks(
        range(len(labels)), labels, rotation=35, ha="right", rotation_mode="anchor", **LITERAL
    )
    ax.set_xlim(-0.5, len(labels) - 0.5)
    return pd.Series(places, table.index)[places < len(labels)]


def label_axes(ax: Axes, x: str, y: str) -> None:
    """Label both axes, and tidy their ticks."""
    ax.set_xlabel(plain(parameter_name(x), 50), **LITERAL)
    ax.set_ylabel(plain(parameter_name(y), 40), **LITERAL)
    for axis in (ax.xaxis, ax.yaxis):
        tidy_ticks(axis)


def tidy_ticks(axis: Axis) -> None:
    """Replace a log axis's ticks over a decade or two, where they are too few or collide."""
    low, high = axis.get_view_interval()
    if axis.get_scale() != "log":
        return
    span = high / low  # the thresholds on it are arbitrary
    if span > 1e3:  # minor ticks are then a blur, and slow to draw
        axis.set_minor_locator(ticker.NullLocator())
    if span > 150:
        return
    if span < 7:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif span < 40:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    is_short = low > 1e-4 and high < 1e6
    axis.set_major_formatter(ticker.FuncFormatter(_in_full if is_short else _as_power))
    axis.set_minor_formatter(ticker.NullFormatter())


def tick_each(axis: Axis, values: Floats) -> None:
    """Put a tick at each value swept, if their labels have room."""
    labels = [f"{value:.4g}" if abs(value) < 1e3 else f"{value:,.0f}" for value in values]
    places = axis.get_transform().transform(values)
    label_width = _CHARACTER_WIDTH * max(3, *map(len, labels)) * np.ptp(places)
    if np.diff(places).min() > label_width:
        axis.set_ticks(values, labels)
        axis.set_minor_locator(ticker.NullLocator())


def _in_full(value: float, position: int) -> str:
    return f"{value:,g}"


def _as_power(value: float, position: int) -> str:
    mantissa, exponent = f"{value:e}".split("e")
    text = f"10^{{{int(exponent)}}}"
    if float(mantissa) != 1:
        text = rf"{float(mantissa):g}{{\times}}{text}"
    return rf"$\mathdefault{{{text}}}$"
