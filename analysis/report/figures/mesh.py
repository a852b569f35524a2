"""A map over two parameters, with a coloured rectangle or dot for each row of a table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from numpy.typing import ArrayLike

from ratesweep.analysis.report.figures import frame, style
from ratesweep.tasks.protocol import Floats

type Segment = list[tuple[float, float]]

BLANK = "#DDDDDD"
"""The colour of a row that has no value."""

BESIDE_THE_BAR = 1.34
"""Where a legend clears the colour bar, in widths of the Axes."""

MOST_OUTLINED = 400
"""The most rectangles that are not drawn as pixels. Arbitrary, and docs/report.md states it."""

_INK = 30_000  # the area of all the dots of a cloud, in square points; arbitrary


class Mesh:
    """A mesh lays a table's rows out by their values in the columns `x` and `y`."""

    def __init__(self, table: pd.DataFrame, x: str, y: str) -> None:
        self._x, self._y = x, y
        self.x_values, self._across = np.unique(table[x].to_numpy(float), return_inverse=True)
        self.y_values, self._up = np.unique(table[y].to_numpy(float), return_inverse=True)
        self._x_edges, self._y_edges = _edges(self.x_values), _edges(self.y_values)

    def draw(self, ax: Axes, values: pd.Series[float], label: str) -> None:
        """Colour each row by its value, and add a colour bar with this label."""
        edges = self._x_edges, self._y_edges
        ax.set_xscale("log" if self.x_values[0] > 0 else "linear")
        ax.set_yscale("log" if self.y_values[0] > 0 else "linear")
        if values.isna().any():
            blanks = self._grid(np.where(values.isna(), 1.0, np.nan))
            ax.pcolormesh(*edges, blanks, cmap=ListedColormap([BLANK]), rasterized=True)

        grid = self._grid(values)
        as_pixels = grid.size > MOST_OUTLINED
        colours = ax.pcolormesh(
            *edges, grid, norm=_norm(values), cmap="viridis", gid="map", rasterized=as_pixels
        )
        if not as_pixels:
            colours.set(edgecolor="white", linewidth=0.3)
        _colour_bar(ax, colours, label)

        ax.set(xlim=self._x_edges[[0, -1]], ylim=self._y_edges[[0, -1]])
        frame.label_axes(ax, self._x, self._y)
        frame.tick_each(ax.xaxis, self.x_values)
        frame.tick_each(ax.yaxis, self.y_values)

    def walls(self, values: pd.Series[float]) -> list[Segment]:
        """Return the edges between neighbouring rectangles whose values differ."""
        grid, x, y = self._grid(values), self._x_edges, self._y_edges
        upright = [
            [(x[i + 1], y[j]), (x[i + 1], y[j + 1])]
            for j, i in np.argwhere(abs(np.diff(grid, axis=1)) > 0)
        ]
        flat = [
            [(x[i], y[j + 1]), (x[i + 1], y[j + 1])]
            for j, i in np.argwhere(abs(np.diff(grid, axis=0)) > 0)
        ]
        return upright + flat

    def _grid(self, values: ArrayLike) -> Floats:
        """Return the rows' values as (y, x), with NaN where the table has no row."""
        grid = np.full((len(self.y_values), len(self.x_values)), np.nan)
        grid[self._up, self._across] = values
        return grid


def cloud(ax: Axes, places: pd.DataFrame, values: pd.Series[float], label: str) -> None:
    """Colour a dot for each row of the two columns `places`. Scattered points fill no mesh."""
    x, y = places.columns
    ax.set_xscale("log" if places[x].min() > 0 else "linear")
    ax.set_yscale("log" if places[y].min() > 0 else "linear")
    area = float(np.clip(_INK / len(places), 3, 60))
    known, blank = places[values.notna()], places[values.isna()]
    with frame.scaled_afterwards(ax, len(places)):
        ax.scatter(blank[x], blank[y], area, color=BLANK, lw=0)
        dots = ax.scatter(
            known[x],
            known[y],
            area,
            values.dropna(),
            norm=_norm(values),
            cmap="viridis",
            lw=0,
            gid="map",
        )
    _colour_bar(ax, dots, label)
    frame.label_axes(ax, x, y)


def _norm(values: pd.Series[float]) -> Normalize:
    low, high = values.min(), values.max()
    return LogNorm(low / 1.01, high * 1.01) if low > 0 else Normalize(low, high)


def _colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> None:
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(style.plain(label, 40), **style.LITERAL)
    frame.tidy_ticks(bar.ax.yaxis)


def _edges(centres: Floats) -> Floats:
    """Return the points half-way between the values, in logs if they are positive."""
    is_log = centres[0] > 0
    places = np.log(centres) if is_log else centres
    places = np.pad(places, 1, mode="reflect", reflect_type="odd")
    middles = (places[:-1] + places[1:]) / 2
    return np.asarray(np.exp(middles) if is_log else middles)
