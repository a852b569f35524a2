"""The report's figures. Each draws on the Axes that it is given, and changes nothing else.

`results` is a store's Dataset or any selection of it; `level`, `metric` and `drop_failures` are as
in `analysis.fit`, so `metric` may be a measure, which then takes the mean's place. n stands for the
size, whatever its name. The legend stands to the right of the Axes, so use a constrained layout or
save with `bbox_inches="tight"`. Where the results cannot give a figure, `InputError` says why.
"""

from typing import Literal

import xarray as xr
from matplotlib.axes import Axes

from ratesweep.analysis.complexity.table import chosen_level, level_or_default
from ratesweep.analysis.measures.summary import statistics
from ratesweep.analysis.report.figures import curves, phases, scaling
from ratesweep.analysis.report.figures.view import View
from ratesweep.analysis.selection import moving_together
from ratesweep.tasks.errors import unknown

__all__ = ["collapse", "error_curves", "phase_diagram", "sample_complexity"]


def error_curves(
    ax: Axes,
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    x: str | None = None,
    n_scale: Literal["log", "linear"] | None = None,
    drop_failures: bool = False,
) -> Axes:
    """Draw the mean against `x` with 95% bands: a curve for each estimator and setting.

    `x` is a parameter or a vector metric's axis. It defaults to n, where there is one that varies.
    With `n_scale="linear"`, an error that falls exponentially in n is a straight line.
    """
    if n_scale not in ("log", "linear", None):
        raise unknown("n_scale", n_scale, ["log", "linear"])
    view = _view(results, level, metric, drop_failures)
    curves.against(ax, view, view.column(x) if x else curves.default_axis(view), n_scale)
    return ax


def sample_complexity(
    ax: Axes,
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    parameter: str | None = None,
    drop_failures: bool = False,
) -> Axes:
    """Draw N* against `parameter`, with 95% intervals, the scaled theory and the lower bound.

    The default is the numeric parameter with the most values, or else `estimator`.
    """
    cells = statistics(results, metric, drop_failures, level)
    view = View(cells, level_or_default(cells, level), moving_together(results))
    column = view.column(parameter) if parameter else scaling.axes_of(view)[0]
    scaling.against(ax, view, column)
    return ax


def collapse(
    ax: Axes,
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    drop_failures: bool = False,
) -> Axes:
    """Draw the mean against n × the theory's rate. Where the rate is right, curves coincide."""
    curves.against_rate(ax, _view(results, level, metric, drop_failures))
    return ax


def phase_diagram(
    ax: Axes,
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    drop_failures: bool = False,
) -> Axes:
    """Draw one estimator's N* and the theory's regimes, over two parameters or along one.

    Where there is neither, or with `x="n"`, it is a map of the mean over n and one parameter.
    Everything that is not on an axis must have one value, but for the parameters of scattered
    points, which are drawn as dots.
    """
    view = _view(results, level, metric, drop_failures)
    x = view.column(x) if x else None
    y = view.column(y) if y else None
    phases.diagram(ax, view, phases.axes_of(view, x, y))
    return ax


def _view(
    results: xr.Dataset, level: float | None, metric: str | None, drop_failures: bool
) -> View:
    cells = statistics(results, metric, drop_failures, level)
    return View(cells, chosen_level(cells, level), moving_together(results))
