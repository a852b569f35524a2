"""Which figures a report has, and how each is cut into panels that can be read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ratesweep.analysis.report.figures import curves, phases, scaling, style
from ratesweep.analysis.report.figures.view import Group, View, groups
from ratesweep.analysis.schema import parameter_name
from ratesweep.tasks.errors import InputError

# Arbitrary, and docs/report.md states them.
_MOST_PANELS = 8  # of one kind of figure
_MOST_MIXED = 4  # curves that differ in more than one thing, in one panel


class Panel(NamedTuple):
    """A panel is one figure on the page, with a single Axes."""

    title: str
    figure: Figure


@dataclass
class Section:
    """A section holds the panels of one kind of figure."""

    name: str
    heading: str
    caption: str
    panels: list[Panel] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What was left out, and why."""

    def add(
        self,
        view: View,
        table: pd.DataFrame,
        keys: list[str],
        draw: Callable[[Axes, View], None],
        most: int = _MOST_PANELS,
    ) -> None:
        """Draw a panel for each combination of `keys` in `table`."""
        parts, total = groups(table, keys, most)
        if len(parts) < total:
            self.remarks.append(f"{len(parts)} of {total:,} panels shown: select, to see others.")
        for part in parts:
            title = _title(view.shortened(part))
            figure = Figure(figsize=(3.7, 2.8))
            ax = figure.add_axes((0, 0, 1, 1))
            try:
                draw(ax, view.at(part.values))
            except InputError as error:
                self.remarks.append(f"Not drawn for {title}. {error}" if keys else str(error))
                continue
            # Finding the height is slow, and only a linear axis has an offset there to avoid.
            y = 1 if ax.get_yscale() == "log" else None
            ax.set_title(style.plain(title, 48), loc="left", y=y, size="medium", **style.LITERAL)
            self.panels.append(Panel(title, figure))


def sections(view: View) -> Iterator[Section]:
    """Yield a section for each kind of figure. One that cannot be drawn has only a remark."""
    n, measure = view.size_name, "The mean" if view.cells.is_mean else view.metric
    bands = f"{measure} against {n}, with pointwise 95% bands."
    if view.cells.targets:
        bands += " A search's rungs with few trials are faint dots, or else off the axes."
    error_curves = Section("error_curves", "Error curves", bands)
    parameters = Section(
        "parameters",
        "Against the parameters",
        f"{measure} against each parameter, with pointwise 95% bands or bars.",
    )
    error_decay = Section(
        "error_decay",
        f"Error against linear {n}",
        f"An error that falls exponentially in {n}, as when N* goes as log(1/δ), is a line.",
    )
    sample_complexity = Section(
        "sample_complexity",
        "N* against the parameters",
        "Bars are 95% intervals, and arrows are bounds. A theory holds up to a constant, "
        "so one is fitted for each estimator, category and regime: compare the slopes.",
    )
    collapse = Section(
        "collapse",
        f"Error against {n} × rate",
        "Where the theory's rate is attained, the curves of one regime coincide, down to "
        "any floor. Under a mere upper bound they need not.",
    )
    over = f"{n} and one parameter" if view.size and not view.together else "two parameters"
    mapped = f"{'the mean' if view.cells.is_mean else view.metric} over {over}"
    phase_diagram = Section(
        "phase_diagram",
        "Phase diagram",
        f"N* with the theory's regimes, or else {mapped}. A switch of regime is drawn half-way "
        "between the values swept on its two sides. Each panel has its own scale.",
    )
    for section, fill in (
        (error_curves, _error_curves),
        (parameters, _parameters),
        (error_decay, _error_decay),
        (sample_complexity, _sample_complexity),
        (collapse, _collapse),
        (phase_diagram, _phase_diagram),
    ):
        try:
            fill(section, view)
        except InputError as error:
            section.remarks.append(str(error))
        if section.panels or section.remarks:
            yield section


def _title(panel: Group) -> str:
    """Return a panel's values as text, led by its estimator if it has only one."""
    estimators = panel.rows["estimator"].unique()
    if len(estimators) == 1:
        return style.describe({"estimator": estimators[0], **panel.values})
    return style.describe(panel.values)


def _panel_keys(view: View, table: pd.DataFrame, x: str) -> list[str]:
    """Return the fewest of the curves' keys to give to panels, so that each panel is clear."""
    keys, _ = view.curve_keys(table, x)
    if x not in view.together and set(keys) & set(view.together):  # a point is one curve
        return [key for key in keys if key not in view.together]
    for count in range(len(keys) - 1):
        distinct = table[keys].drop_duplicates()
        most_in_a_panel = distinct.groupby(keys[:count]).size().max() if count else len(distinct)
        if most_in_a_panel <= _MOST_MIXED:
            return keys[:count]
    return keys[:-1]


def _error_curves(section: Section, view: View, scale: str = "log") -> None:
    if view.size is None:
        raise InputError(curves.NO_SIZE)
    if curves.default_axis(view) != view.size:
        raise InputError(f"It needs two values of {view.size_name}.")
    keys = _panel_keys(view, view.means, view.size)
    section.add(view, view.means, keys, partial(curves.against, x=view.size, scale=scale))


def _parameters(section: Section, view: View) -> None:
    if view.size is None or view.cells.axis or view.together:
        _against_each(section, view, view.means, curves.other_axes(view), curves.against)


def _against_each(
    section: Section,
    view: View,
    table: pd.DataFrame,
    names: list[str],
    draw: Callable[[Axes, View, str], None],
) -> None:
    """Share a section's panels out among the columns that a figure is drawn against."""
    if rest := names[_MOST_PANELS:]:
        section.remarks.append(f"Not drawn against {', '.join(map(parameter_name, rest))}.")
    for name in names[:_MOST_PANELS]:

        def against_it(ax: Axes, part: View, name: str = name) -> None:
            draw(ax, part, name)

        keys, most = _panel_keys(view, table, name), max(_MOST_PANELS // len(names), 1)
        section.add(view, table, keys, against_it, most)


def _error_decay(section: Section, view: View) -> None:
    if view.size is None:
        raise InputError(curves.NO_SIZE)
    if view.means[view.size].nunique() < 3:
        raise InputError(f"It needs three values of {view.size_name}.")
    if not view.binary:
        raise InputError("It is for a metric that is 0 or 1.")
    if view.cells.targets:
        raise InputError(
            f"A search's trials lie near one level, so it needs a fixed grid of {view.size_name}."
        )
    _error_curves(section, view, "linear")


def _sample_complexity(section: Section, view: View) -> None:
    names = scaling.axes_of(view)
    _against_each(section, view, view.complexities, names, scaling.against)


def _collapse(section: Section, view: View) -> None:
    curves.n_times_rate(view)  # raises one reason for all estimators, if none has a rate
    keys = [key for key in view.keys(view.means) if key == "estimator"]
    section.add(view, view.means, keys, curves.against_rate)


def _phase_diagram(section: Section, view: View) -> None:
    axes = phases.axes_of(view)
    table, keys = phases.panel_keys(view, axes)
    section.add(view, table, keys, partial(phases.diagram, axes=axes))
