"""Phase diagrams: N* and the theory's regimes over the parameters, or else a map of the mean."""

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from ratesweep.analysis.report.figures import scaling, style
from ratesweep.analysis.report.figures.mesh import BESIDE_THE_BAR, BLANK, MOST_OUTLINED, Mesh, cloud
from ratesweep.analysis.report.figures.style import Look
from ratesweep.analysis.report.figures.view import REGIME, View, is_numeric, positive
from ratesweep.analysis.schema import parameter_name
from ratesweep.tasks.errors import InputError

# Both are arbitrary.
_MOST_WRITTEN = 6  # values along an axis; beyond that, a bound does not fit in its cell
_LEAST_FILLED = 0.5  # the share of a map of the mean that must have cells

_REGIME_MARKERS = "o^sDv"


def axes_of(view: View, x: str | None = None, y: str | None = None) -> list[str]:
    """Return a diagram's axes: two parameters, the size and one, or one in which regimes switch."""
    means, n = view.means, view.size_name
    numeric = view.numeric(view.complexities if view.locates_complexity else means)
    for name in (x, y):
        if name and name not in (*numeric, view.size):
            raise InputError(f"{parameter_name(name)} is not a numeric parameter that varies here.")
    if y and y in (view.size, x):
        raise InputError(f"x and y must differ, and only x can be {n}.")
    if view.size is None and len(numeric) < 2:
        raise InputError("A phase diagram needs two numeric parameters that vary.")
    if not numeric:
        raise InputError(f"A phase diagram needs a numeric parameter that varies, beside {n}.")

    numeric.sort(key=lambda name: name not in view.together)
    x = x or _default_x(view, numeric, y)
    y = y or next((name for name in numeric if name != x), None)
    return [x, y] if y else [x]


def is_of_means(view: View, axes: list[str]) -> bool:
    """Return whether the diagram with these axes shows the measure, and not N*."""
    if view.size is None or axes[0] == view.size:
        return True
    return (
        len(axes) == 2
        and (view.level is None or bool(view.together))
        and not view.locates_complexity
    )


def panel_keys(view: View, axes: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of the diagram with these axes, and what must have one value in it."""
    table = view.means if is_of_means(view, axes) else view.complexities
    moving = _moving(view, table, axes)
    return table, [name for name in view.keys(table, *axes) if name not in moving]


def diagram(ax: Axes, view: View, axes: list[str]) -> None:
    """Draw the diagram that has these axes, which come from `axes_of`."""
    of_means = is_of_means(view, axes)
    if not of_means:
        scaling.known_complexities(view)  # raises, if nothing is known
    table, others = panel_keys(view, axes)
    if others:
        names = " and ".join(map(parameter_name, others))
        raise InputError(f"A phase diagram is of one value of {names}. Select one.")
    for name in axes:
        if not (is_numeric(table[name]) and np.isfinite(table[name]).all()):
            raise InputError(f"A phase diagram needs finite values of {parameter_name(name)}.")
        if table[name].nunique() < 2:
            raise InputError(f"A phase diagram needs two values of {parameter_name(name)}.")
    if len(axes) == 1:
        _regimes_along(ax, view, axes[0])
    elif _moving(view, table, axes):
        _cloud(ax, view, table, axes)
    elif of_means:
        _map_of_mean(ax, view, *axes)
    else:
        _map_of_complexity(ax, view, *axes)


def _moving(view: View, table: pd.DataFrame, axes: list[str]) -> list[str]:
    """Return the parameters of a sweep's points that move with these axes."""
    along_points = [name for name in axes if name in view.together]
    return list(dict.fromkeys(name for x in along_points for name in view.curve_keys(table, x)[1]))


def _default_x(view: View, numeric: list[str], y: str | None) -> str:
    """Return the first parameter other than `y` if two make a diagram, and otherwise the size."""
    free = [name for name in numeric if name != y]
    if view.size is None:
        return free[0]
    if free and view.locates_complexity and (len(numeric) > 1 or _has_a_switch(view)):
        return free[0]
    if view.size not in view.together and len(set(numeric) & set(view.together)) > 1:
        return free[0]
    return view.size


def _has_a_switch(view: View) -> bool:
    """Return whether some estimator's settings lie in more than one regime."""
    return bool(view.complexities.groupby("estimator")[REGIME].nunique().max() > 1)


def _regimes_along(ax: Axes, view: View, name: str) -> None:
    """Draw N*, and shade each regime over the values swept in it. A switch lies in a gap."""
    if not _has_a_switch(view):
        raise InputError(f"The theory has no switch of regime along {parameter_name(name)}.")
    legend = scaling.without_legend(ax, view, name)
    is_log = ax.get_xscale() == "log"
    table = view.complexities.sort_values(name)
    if is_log:
        table = table[table[name] > 0]
    x, regimes = table[[name, REGIME]].to_numpy(float).T
    left_end, right_end = ax.get_xlim()
    stretches = scaling.stretches(regimes)

    for stretch in stretches:
        regime = regimes[stretch.start]
        if np.isnan(regime):
            continue
        left = x[stretch.start] if stretch.start > 0 else left_end
        right = x[stretch.stop - 1] if stretch.stop < len(x) else right_end
        colour = style.COLOURS[int(regime) % len(style.COLOURS)]
        shade = ax.axvspan(left, right, color=colour, alpha=0.13, lw=0, zorder=0, gid="regime")
        legend.entries[style.describe({REGIME: regime})] = shade

    look = Look(color="black", lw=0.9, ls="-.")
    for stretch in stretches[1 : style.MOST_CURVES]:
        left, right = x[stretch.start - 1], x[stretch.start]
        middle = np.sqrt(left * right) if is_log else (left + right) / 2
        ax.axvline(middle, gid="boundary", zorder=1, **look)
        legend.line(f"switch, between {left:g} and {right:g}", **look)
    ax.set_xlim(left_end, right_end)
    legend.draw(ax)


def _map_of_complexity(ax: Axes, view: View, x: str, y: str) -> None:
    """Draw N* as colour over two parameters, with the regimes and the boundary between them."""
    table, legend = view.complexities, style.Legend(view)
    _check_located(view)
    mesh = Mesh(table, x, y)
    mesh.draw(ax, table["sample_complexity"], scaling.label_of_complexity(view))

    bounded = table[table["bound"] != ""]
    if len(bounded):
        legend.entries["N* not located"] = Patch(color=BLANK)
    if max(len(mesh.x_values), len(mesh.y_values)) <= _MOST_WRITTEN:
        size = "x-small" if len(mesh.x_values) <= 4 else "xx-small"
        for *place, bound in bounded[[x, y, "bound"]].to_numpy():
            ax.annotate(
                style.plain(bound, 12),
                tuple(place),
                (0, -5),
                size=size,
                textcoords="offset points",
                ha="center",
                va="top",
            )

    # Among more cells than get an outline, markers would hide the colours.
    if len(table) <= MOST_OUTLINED and table[REGIME].nunique() > 1:
        _mark_regimes(ax, table, x, y, legend)
    if walls := mesh.walls(table[REGIME]):
        look = Look(color=style.COLOURS[1], lw=2.2)
        ax.add_collection(LineCollection(walls, color="white", lw=4, capstyle="projecting"))
        ax.add_collection(LineCollection(walls, gid="boundary", capstyle="projecting", **look))
        legend.line("switch of regime", **look)
    legend.draw(ax, BESIDE_THE_BAR)


def _mark_regimes(ax: Axes, table: pd.DataFrame, x: str, y: str, legend: style.Legend) -> None:
    for _, rows in table.groupby(REGIME):
        regime = rows[REGIME].iloc[0]
        marker = _REGIME_MARKERS[int(regime) % len(_REGIME_MARKERS)]
        look = Look(ls="", color="black", mfc="white", ms=5, marker=marker)
        label = style.describe({REGIME: regime})
        ax.plot(rows[x], rows[y], mew=0.7, gid="regime", label=label, **look)
        legend.line(label, **look)


def _cloud(ax: Axes, view: View, table: pd.DataFrame, axes: list[str]) -> None:
    """Draw the measure or N* as the colour of a dot at each of a sweep's points."""
    legend = style.Legend(view)
    if is_of_means(view, axes):
        cloud(ax, table[axes], _colours_of_means(view, legend), view.cells.quantity)
    else:
        _check_located(view)
        cloud(ax, table[axes], table["sample_complexity"], scaling.label_of_complexity(view))
        if table["sample_complexity"].isna().any():
            legend.entries["N* not located"] = Patch(color=BLANK)
    legend.remark_on(
        1, 1, [name for name in _moving(view, table, axes) if name not in axes], axes[0]
    )
    legend.draw(ax, BESIDE_THE_BAR)


def _check_located(view: View) -> None:
    if not view.locates_complexity:
        raise InputError(f"The trials locate N* in no setting, at the level {view.level:g}.")


def _colours_of_means(view: View, legend: style.Legend) -> pd.Series[float]:
    """Return the values to colour by. On a log scale a 0 is blank, and the legend says so."""
    mean = view.means["mean"]
    if mean.min() >= 0 and mean.max() > 0:
        mean = positive(mean)
    if mean.isna().any():
        legend.entries["all 0" if view.cells.is_mean else "0"] = Patch(color=BLANK)
    return mean


def _map_of_mean(ax: Axes, view: View, x: str, y: str) -> None:
    """Draw the measure as colour over two parameters. Along the size, N* is the level's contour."""
    table, legend = view.means, style.Legend(view)
    if len(table) < _LEAST_FILLED * table[x].nunique() * table[y].nunique():
        what = "the mean" if view.cells.is_mean else view.metric
        raise InputError(
            f"The values of {parameter_name(y)} share too few of {parameter_name(x)} to map {what}."
        )
    Mesh(table, x, y).draw(ax, _colours_of_means(view, legend), view.cells.quantity)
    # The level's contour is N*, which the crossing's model reads better than the map would.
    if view.locates_complexity:
        contour = view.complexities.sort_values(y)
        look = Look(color="black", marker="o", ms=3, lw=1.2)
        halo = [patheffects.withStroke(linewidth=3, foreground="white")]
        ax.plot(contour["sample_complexity"], contour[y], gid="level", path_effects=halo, **look)
        legend.line(f"level {view.level:g}", **look)
    legend.draw(ax, BESIDE_THE_BAR)
