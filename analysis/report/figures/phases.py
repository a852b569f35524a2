"""Phase diagrams: N* and the theory's regimes over the parameters, or else a map of the mean."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patches import Patch

from ratesweep.analysis.report.figures import scaling, style
from ratesweep.analysis.report.figures.view import REGIME, View, is_numeric, positive
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats

_MOST_MARKED = 400  # cells; beyond that, markers would hide the colours
_MOST_WRITTEN = 6  # values along x; beyond that, a bound does not fit in its cell
_LEAST_FILLED = 0.5  # of a map of the mean
_BLANK = "#DDDDDD"
_BESIDE_THE_BAR = 1.34


def axes_of(view: View, x: str | None = None, y: str | None = None) -> list[str]:
    """Two parameters, or n and one, or the one along which the regime changes."""
    table = view.means
    located = view.level is not None and bool(view.found["sample_complexity"].notna().any())
    numeric = view.numeric(view.found if located else table)
    for name in filter(None, (x, y)):
        if name not in (*numeric, "n"):
            raise InputError(f"{style.name_of(name)} is not a numeric parameter that varies here.")
    if y == "n" or (x and x == y):
        raise InputError("x and y must differ, and only x can be n.")
    if not numeric:
        raise InputError("A phase diagram needs a numeric parameter that varies, beside n.")
    if x is None and located:
        x = next((name for name in numeric if name != y), None)
        if len(numeric) == 1 and (y or not _switches(view)):
            x = None
    x = x or "n"
    y = y or next((name for name in numeric if name != x), None)
    return [x, y] if y else [x]


def diagram(ax: Axes, view: View, axes: list[str]) -> None:
    table = view.means if axes[0] == "n" else scaling.known(view)
    if others := view.keys(table, *axes):
        names = " and ".join(map(style.name_of, others))
        raise InputError(f"A phase diagram is of one value of {names}. Select one.")
    for name in axes:
        if not (is_numeric(table[name]) and np.isfinite(table[name]).all()):
            raise InputError(f"A phase diagram needs finite values of {style.name_of(name)}.")
        if table[name].nunique() < 2:
            raise InputError(f"A phase diagram needs two values of {style.name_of(name)}.")
    if len(axes) == 1:
        _along(ax, view, axes[0])
    elif axes[0] == "n":
        _of_mean(ax, view, axes[1])
    else:
        _of_complexity(ax, view, *axes)


def _switches(view: View) -> bool:
    return bool(view.found.groupby("estimator")[REGIME].nunique().max() > 1)


def _along(ax: Axes, view: View, name: str) -> None:
    """Each regime is shaded over the values swept in it, so a switch lies in a gap."""
    if not _switches(view):
        raise InputError(f"The theory has no switch of regime along {style.name_of(name)}.")
    legend = scaling.draw(ax, view, name)
    table = view.found.sort_values(name)
    if ax.get_xscale() == "log":
        table = table[table[name] > 0]
    x, regime = table[[name, REGIME]].to_numpy(float).T
    ends, stretches = ax.get_xlim(), style.runs(regime)
    for run in stretches:
        if not np.isnan(own := regime[run.start]):
            left = x[run.start] if run.start else ends[0]
            right = x[run.stop - 1] if run.stop < len(x) else ends[1]
            colour = style.COLOURS[int(own) % len(style.COLOURS)]
            span = ax.axvspan(left, right, color=colour, alpha=0.13, lw=0, zorder=0, gid="regime")
            legend.entries[style.describe({REGIME: own})] = span
    for run in stretches[1 : style.MOST_CURVES]:
        left, right = x[run.start - 1], x[run.start]
        middle = np.sqrt(left * right) if ax.get_xscale() == "log" else (left + right) / 2
        look: dict[str, Any] = {"color": "black", "lw": 0.9, "ls": "-."}
        ax.axvline(middle, gid="boundary", zorder=1, **look)
        legend.line(f"switch, between {left:g} and {right:g}", **look)
    ax.set_xlim(ends)
    legend.draw(ax)


def _of_complexity(ax: Axes, view: View, x: str, y: str) -> None:
    table, legend = view.found, style.Legend(view)
    if table["sample_complexity"].isna().all():
        raise InputError(f"The trials locate N* in no setting, at the level {view.level:g}.")
    label = f"N* ({view.metric} = {view.level:g})"
    across, up = _mesh(ax, table, x, y, table["sample_complexity"], label)
    bounded = table[table["bound"] != ""]
    if len(bounded):
        legend.entries["N* not located"] = Patch(color=_BLANK)
    if max(len(across), len(up)) <= _MOST_WRITTEN + 1:
        for *place, bound in bounded[[x, y, "bound"]].to_numpy():
            where: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "top"}
            ax.annotate(
                style.plain(bound, 12),
                tuple(place),
                (0, -5),
                size="x-small" if len(across) <= 5 else "xx-small",
                **where,
            )
    if len(table) <= _MOST_MARKED and table[REGIME].nunique() > 1:
        for regime, rows in table.groupby(REGIME):
            look: dict[str, Any] = {"ls": "", "color": "black", "mfc": "white", "ms": 5}
            look["marker"] = "o^sDv"[int(rows[REGIME].iloc[0]) % 5]
            name = style.describe({REGIME: regime})
            ax.plot(rows[x], rows[y], mew=0.7, gid="regime", label=name, **look)
            legend.line(name, **look)
    if walls := _walls(_grid(table, x, y, table[REGIME]), across, up):
        look = {"color": style.COLOURS[1], "lw": 2.2}
        ax.add_collection(LineCollection(walls, color="white", lw=4, capstyle="projecting"))
        ax.add_collection(LineCollection(walls, gid="boundary", capstyle="projecting", **look))
        legend.line("switch of regime", **look)
    legend.draw(ax, _BESIDE_THE_BAR)


def _of_mean(ax: Axes, view: View, y: str) -> None:
    table, legend = view.means, style.Legend(view)
    if len(table) < _LEAST_FILLED * table["n"].nunique() * table[y].nunique():
        raise InputError(f"The values of {style.name_of(y)} share too few of n to map the mean.")
    mean = table["mean"]
    if mean.min() >= 0 and mean.max() > 0:
        mean = positive(mean)
    if mean.isna().any():
        legend.entries["all 0"] = Patch(color=_BLANK)
    _mesh(ax, table, "n", y, mean, f"mean {view.metric}")
    # The level's contour is N*, which the crossing's model reads better than the map would.
    if view.level is not None and view.found["sample_complexity"].notna().any():
        found = view.found.sort_values(y)
        look: dict[str, Any] = {"color": "black", "marker": "o", "ms": 3, "lw": 1.2}
        halo = [patheffects.withStroke(linewidth=3, foreground="white")]
        ax.plot(found["sample_complexity"], found[y], gid="level", path_effects=halo, **look)
        legend.line(f"level {view.level:g}", **look)
    legend.draw(ax, _BESIDE_THE_BAR)


def _grid(table: pd.DataFrame, x: str, y: str, values: "pd.Series[float]") -> Floats:
    (columns, across), (rows, up) = (pd.factorize(table[name], sort=True) for name in (x, y))
    grid = np.full((len(up), len(across)), np.nan)
    grid[rows, columns] = values
    return grid


def _mesh(
    ax: Axes, table: pd.DataFrame, x: str, y: str, values: "pd.Series[float]", label: str
) -> tuple[Floats, Floats]:
    """Colour the cells, grey where there is no value, and return their edges."""
    centres = [np.unique(table[name].to_numpy(float)) for name in (x, y)]
    ax.set_xscale("log" if centres[0][0] > 0 else "linear")
    ax.set_yscale("log" if centres[1][0] > 0 else "linear")
    across, up = map(_edges, centres)
    if values.isna().any():
        blank = _grid(table, x, y, values.isna().astype(float).where(values.isna()))
        ax.pcolormesh(across, up, blank, cmap=ListedColormap([_BLANK]), rasterized=True)
    low, high = values.min(), values.max()
    norm = LogNorm(low / 1.01, high * 1.01) if low > 0 else Normalize(low, high)
    grid = _grid(table, x, y, values)
    raster = grid.size > _MOST_MARKED
    mesh = ax.pcolormesh(across, up, grid, norm=norm, cmap="viridis", gid="map", rasterized=raster)
    if not raster:
        mesh.set(edgecolor="white", linewidth=0.3)
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(style.plain(label, 40), **style.LITERAL)
    style.tidy_ticks(bar.ax.yaxis)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    style.label_axes(ax, x, y)
    for axis, own in zip((ax.xaxis, ax.yaxis), centres, strict=True):
        _tick_each(axis, own)
    return across, up


def _edges(centres: Floats) -> Floats:
    """Half-way between the values, in logs if they are positive."""
    log = centres[0] > 0
    at = np.pad(np.log(centres) if log else centres, 1, mode="reflect", reflect_type="odd")
    middles = (at[:-1] + at[1:]) / 2
    return np.asarray(np.exp(middles) if log else middles)


def _tick_each(axis: Axis, values: Floats) -> None:
    """A tick at each value swept, if their labels have room."""
    labels = [f"{value:.4g}" if abs(value) < 1e3 else f"{value:,.0f}" for value in values]
    place = axis.get_transform().transform(values)
    if np.diff(place).min() > 0.025 * max(3, *map(len, labels)) * np.ptp(place):
        axis.set_ticks(values, labels)
        axis.set_minor_locator(ticker.NullLocator())


def _walls(regime: Floats, across: Floats, up: Floats) -> list[list[tuple[float, float]]]:
    """The edges between neighbouring cells of different regimes."""
    upright = (
        [(across[i + 1], up[j]), (across[i + 1], up[j + 1])]
        for j, i in np.argwhere(abs(np.diff(regime, axis=1)) > 0)
    )
    flat = (
        [(across[i], up[j + 1]), (across[i + 1], up[j + 1])]
        for j, i in np.argwhere(abs(np.diff(regime, axis=0)) > 0)
    )
    return list(itertools.chain(upright, flat))
