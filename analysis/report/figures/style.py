"""Colours, markers, and legends in which whatever a user wrote stays text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.typing import ColorType

from ratesweep.analysis.report.figures.view import REGIME, Group, View
from ratesweep.analysis.schema import parameter_name, spell
from ratesweep.tasks.protocol import Value

# Okabe and Ito's palette for colour-blind readers, with a darker yellow that shows on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#998F00")
MARKERS = ("o", "s", "D", "P", "X", "p", "*", "h")  # no triangles: those mark limits
GREY = "#555555"

MOST_CURVES = 10  # in one panel; arbitrary, and docs/report.md states it
MOST_POINTS = 200  # on one curve; arbitrary, and docs/report.md states it
_LONGEST_LABEL = 120  # characters; arbitrary


class Look(TypedDict, total=False):
    """A look is how a line and its markers are drawn, under matplotlib's short names."""

    color: ColorType
    alpha: float
    ls: str
    lw: float
    marker: str | Path
    ms: float
    mew: float
    mfc: str


LITERAL: Mapping[str, Any] = {"parse_math": False, "usetex": False}
"""The options with which matplotlib draws a text as it is, and never as math."""


def plain(text: str, width: int = 36) -> str:
    """Return text wrapped to a few lines, without the control characters that SVG cannot hold."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[:80]}…{text[-39:]}"
    return textwrap.fill(text, width)


def describe(values: Mapping[str, Value]) -> str:
    """Return the label of a curve or a panel that has these values.

    >>> describe({"estimator": "minimax", REGIME: 1.0, "grid.mean": 0.5})
    'minimax, regime 1, mean=0.5'
    """
    words = []
    for name, value in values.items():
        if name == "estimator":
            words.append(str(value))
        elif name == REGIME:
            words.append("no regime" if math.isnan(float(value)) else f"regime {value:g}")
        else:
            words.append(spell({parameter_name(name): value}))
    return ", ".join(words)


def looks(curves: Sequence[Group], estimators: list[str]) -> list[Look]:
    """Return each curve's look. Its first key gives the colour, and the others the marker.

    A lone key gives both.
    """
    if not curves[0].values:
        return [Look(color=COLOURS[0], marker=MARKERS[0]) for _ in curves]
    first_key, *other_keys = curves[0].values

    def labels(keys: list[str]) -> list[str]:
        return [describe({key: curve.values[key] for key in keys}) for curve in curves]

    colour_labels, marker_labels = labels([first_key]), labels(other_keys or [first_key])
    colour_order = list(dict.fromkeys(colour_labels))
    if first_key == "estimator" and len(estimators) <= len(COLOURS):
        colour_order = estimators  # the same colour in every figure
    is_ordered = first_key != REGIME and isinstance(curves[0].values[first_key], np.number)
    colours = _palette(len(colour_order), is_ordered)
    marker_order = list(dict.fromkeys(marker_labels))
    return [
        Look(
            color=colours[colour_order.index(colour_label)],
            marker=MARKERS[marker_order.index(marker_label) % len(MARKERS)],
        )
        for colour_label, marker_label in zip(colour_labels, marker_labels, strict=True)
    ]


def _palette(count: int, is_ordered: bool) -> list[ColorType]:
    """Return this many colours: a gradient for three or more numbers, or else distinct ones."""
    if is_ordered and count > 2:
        return [tuple(rgba) for rgba in colormaps["viridis"](np.linspace(0, 0.85, count))]
    return [COLOURS[index % len(COLOURS)] for index in range(count)]


class Legend:
    """A legend gathers entries by label, and remarks on what the figure leaves out."""

    def __init__(self, view: View) -> None:
        self.entries: dict[str, Artist] = {}
        self.remarks = view.caveats()
        self._together = view.together

    def line(self, label: str, **look: Unpack[Look]) -> None:
        """Add an entry for a line or a marker, which is grey unless it has a colour."""
        self.entries[label] = Line2D([], [], **(Look(color=GREY, lw=1.2, ms=4) | look))

    def remark_on(self, shown: int, total: int, moving: Sequence[str], x: str) -> None:
        """Say if only some curves are shown, and which parameters move with `x`."""
        if shown < total:
            self.remarks.append(f"{shown} of {total:,} curves shown")
        if set(moving) & set(self._together):
            self.remarks.append(
                f"the points differ in {', '.join(map(parameter_name, moving))} too"
            )
            return
        for name in moving:
            self.remarks.append(f"{parameter_name(name)} moves with {parameter_name(x)}")

    def draw(self, ax: Axes, left: float = 1.02) -> None:
        """Draw the legend beside the Axes. `left` is its edge, in widths of the Axes."""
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
