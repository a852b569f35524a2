"""Colours, axes, and legends in which whatever a user wrote stays text."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from ratesweep.analysis.report.figures.view import REGIME, View
from ratesweep.analysis.schema import spell
from ratesweep.tasks.protocol import Floats

# Okabe and Ito's palette for colour-blind readers, with a darker yellow that shows on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#998F00")
MARKERS = "osDPXp*h"  # no triangles: those mark limits
GREY = "#555555"
MOST_CURVES = 10
_MOST_VECTORS = 800  # points in one Axes

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def plain(text: str, width: int = 36) -> str:
    """Wrapped to a few lines, and without control characters, which SVG cannot hold."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return textwrap.fill(text if len(text) <= 120 else f"{text[:80]}…{text[-39:]}", width)


def name_of(column: str) -> str:
    return column.removeprefix("grid.")


def describe(values: Mapping[str, Any]) -> str:
    words = []
    for name, value in values.items():
        if name == REGIME:
            words.append("no regime" if math.isnan(value) else f"regime {value:g}")
        else:
            words.append(value if name == "estimator" else spell({name_of(name): value}))
    return ", ".join(words)


def looks(curves: Sequence[Mapping[str, Any]], estimators: list[str]) -> list[dict[str, Any]]:
    """The first key gives the colour and the others the marker. A lone key gives both."""
    if not curves[0]:
        return [{"color": COLOURS[0], "marker": MARKERS[0]} for _ in curves]
    key = next(iter(curves[0]))
    firsts = [describe({key: values[key]}) for values in curves]
    rests = [describe(dict(list(values.items())[1:] or values)) for values in curves]
    hues, shapes = list(dict.fromkeys(firsts)), list(dict.fromkeys(rests))
    if key == "estimator" and len(estimators) <= len(COLOURS):
        hues = estimators  # the same colour in every figure
    colours: list[Any] = [COLOURS[k % len(COLOURS)] for k in range(len(hues))]
    if key != REGIME and isinstance(curves[0][key], np.number) and len(hues) > 2:
        colours = list(map(tuple, colormaps["viridis"](np.linspace(0, 0.85, len(hues)))))
    return [
        {"color": colours[hues.index(first)], "marker": MARKERS[shapes.index(rest) % len(MARKERS)]}
        for first, rest in zip(firsts, rests, strict=True)
    ]


class Legend:
    """Entries by label, and remarks on what the figure leaves out."""

    def __init__(self, view: View) -> None:
        self.entries: dict[str, Artist] = {}
        self.remarks = view.caveats()

    def line(self, label: str, **look: Any) -> None:
        look = {"color": GREY, "lw": 1.2, "ms": 4, **look}
        self.entries[label] = Line2D([], [], **look)

    def remark_on(self, shown: int, total: int, moving: Sequence[str], x: str) -> None:
        if shown < total:
            self.remarks.append(f"{shown} of {total:,} curves shown")
        self.remarks += [f"{name_of(name)} moves with {name_of(x)}" for name in moving]

    def draw(self, ax: Axes, left: float = 1.02) -> None:
        entries = self.entries | {remark: Line2D([], [], ls="") for remark in self.remarks}
        if not entries:
            return
        # The labels go in afterwards, as matplotlib may drop one that starts with an underscore.
        legend = ax.legend(
            list(entries.values()),
            ["-"] * len(entries),
            loc="upper left",
            bbox_to_anchor=(left, 1),
            borderaxespad=0,
            frameon=False,
            fontsize="small",
        )
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set(text=plain(label), **LITERAL)
            if label in self.remarks:
                text.set(color=GREY, fontstyle="italic")


@contextmanager
def framed(ax: Axes, points: int) -> Iterator[None]:
    """Set the limits once all is drawn, as matplotlib warns of a lone value on a log axis."""
    automatic = {"autoscalex_on": ax.get_autoscalex_on(), "autoscaley_on": ax.get_autoscaley_on()}
    ax.set_autoscale_on(False)
    try:
        yield
    finally:
        ax.set(**automatic)
    ax.grid(alpha=0.25, lw=0.5)
    for axis, limit in ((ax.xaxis, ax.set_xlim), (ax.yaxis, ax.set_ylim)):
        low, high = axis.get_data_interval()
        if axis.get_scale() == "log" and low > 0 and math.isclose(low, high):
            limit(low / 2, high * 2)
    ax.autoscale_view()
    if points > _MOST_VECTORS:
        for artist in (*ax.lines, *ax.collections):
            artist.set_rasterized(True)


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(plain(name_of(x), 50), **LITERAL)
    ax.set_ylabel(plain(name_of(y), 40), **LITERAL)
    for axis in (ax.xaxis, ax.yaxis):
        tidy_ticks(axis)


def tidy_ticks(axis: Axis) -> None:
    """Over a decade or two, matplotlib's log ticks are too few, or their labels collide."""
    low, high = axis.get_view_interval()
    if axis.get_scale() != "log":
        return
    if high / low > 1e3:  # minor ticks are then a blur, and slow to draw
        axis.set_minor_locator(ticker.NullLocator())
    if high / low > 150:
        return
    if high / low < 7:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 40 else (1, 3)))
    axis.set_major_formatter(
        ticker.FuncFormatter(_in_full if low > 1e-4 and high < 1e6 else _as_power)
    )
    axis.set_minor_formatter(ticker.NullFormatter())


def _in_full(value: float, position: int) -> str:
    return f"{value:,g}"


def _as_power(value: float, position: int) -> str:
    mantissa, power = f"{value:e}".split("e")
    factor = rf"{float(mantissa):g}{{\times}}" * (float(mantissa) != 1)
    return rf"$\mathdefault{{{factor}10^{{{int(power)}}}}}$"


def runs(values: Floats) -> list[slice]:
    """The stretches over which `values` does not change. NaN equals NaN.

    >>> [(run.start, run.stop) for run in runs(np.array([0, 0, 1, np.nan, np.nan]))]
    [(0, 2), (2, 3), (3, 5)]
    """
    same = np.isclose(values[1:], values[:-1], equal_nan=True)
    starts = [0, *(np.flatnonzero(~same) + 1).tolist()]
    return list(map(slice, starts, [*starts[1:], len(values)]))
