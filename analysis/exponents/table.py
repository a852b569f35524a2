"""`fit`: a row for each exponent that the results can give."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import chosen_level, complexities
from ratesweep.analysis.exponents.axes import Axis, Limits
from ratesweep.analysis.exponents.collapse import misfit_notes
from ratesweep.analysis.exponents.fits import Fit, fits_of
from ratesweep.analysis.exponents.grouping import Bundle, bundle
from ratesweep.analysis.exponents.law import LawForm
from ratesweep.analysis.exponents.points import N_STAR, Points, gather
from ratesweep.analysis.exponents.slope import local_slopes
from ratesweep.analysis.exponents.solution import Solution
from ratesweep.analysis.exponents.terms import terms_of
from ratesweep.analysis.exponents.verdicts import judge
from ratesweep.analysis.measures.summary import Statistics, statistics
from ratesweep.analysis.measures.tables import Row
from ratesweep.analysis.selection import moves_alone, moving_together
from ratesweep.tasks.errors import InputError, unknown

COLUMNS = [
    *("estimator", "quantity", "parameter", "limit", "exponent", "low", "high"),
    *("slope", "slope_low", "slope_high", "constant", "constant_low", "constant_high"),
    *("floor", "floor_low", "floor_high", "theory", "bound", "verdict", "reason"),
    *("model", "where", "term", "lack_of_fit", "local_slopes"),
]


def fit(
    results: xr.Dataset,
    level: float | None = None,
    metric: str | None = None,
    *,
    parameters: Iterable[str] = (),
    mean: bool = False,
    drop_failures: bool = False,
    limits: Mapping[str, float] | None = None,
    against: str | None = None,
) -> pd.DataFrame:
    """Return a row for each exponent, with its 95% interval, the rest of the law and a verdict.

    `metric` may be a measure, such as `"median(abs(error))"`, which then takes the mean's place.
    The exponents are those of N* if there is a `level` or a stored target, or if the metric is an
    error rate (then the level is 0.05). Otherwise, or with `mean`, they are those of the mean.
    `limits` adds to the experiment's, as in `{"d": math.inf}`. `parameters` are fitted jointly; by
    default each is fitted on its own. `against` is an expression to fit in their place, such as
    `"k*log(p-k)"`. `attrs["notes"]` says what could not be fitted, and why.
    """
    cells = statistics(results, metric, drop_failures, level)
    level = chosen_level(cells, level, mean)
    needed = None if level is None else complexities(cells, level)
    return exponents(cells, needed, parameters, limits, against, moving_together(results))


def exponents(
    cells: Statistics,
    needed: pd.DataFrame | None,
    parameters: Iterable[str] = (),
    limits: Mapping[str, float] | None = None,
    against: str | None = None,
    together: Sequence[str] = (),
) -> pd.DataFrame:
    """Return the table of `fit`: of N* if `needed` holds the `complexities`, else of the mean.

    `together` names the parameters that move together, as a sweep's `points`.
    """
    points, notes = gather(cells, needed, together)
    joint = [parameters] if isinstance(parameters, str) else list(parameters)
    joint = list(dict.fromkeys(map(schema.column, joint)))
    for name in joint:
        if name not in points.numeric:
            raise unknown("numeric parameter that varies:", name, points.numeric)
    if against and joint:
        raise InputError("Fit against an expression, or in some parameters, but not both.")
    known = Limits(cells, limits, against)
    expression = known.expression(against, points) if against else None
    question = _Question(known, joint, expression, notes=[])
    rows = [_row(fit) for family in points.families() for fit in question.fits(family)]
    notes += question.notes
    if not rows and not question.notes:
        notes.append(f"No exponent of {points.name}: {_why_none(points, expression)}.")
    table = pd.DataFrame(rows, columns=COLUMNS)
    level = None if needed is None or needed.empty else float(needed["level"].iloc[0])
    table.attrs = {"notes": list(dict.fromkeys(notes)), "metric": cells.metric, "level": level}
    table.attrs["size"] = cells.size and schema.parameter_name(cells.size)
    return table


@dataclass(frozen=True)
class _Question:
    """A question says which exponents are wanted, and keeps notes on those that cannot be had."""

    limits: Limits
    joint: list[str]
    expression: Axis | None
    notes: list[str]

    def fits(self, family: Points) -> Iterator[Fit]:
        """Yield the fits of one family. Beside the size, a mean with a floor goes term by term."""
        if family.together and len(family) == 1:  # each of thousands of points may have a label
            return
        if self.expression:
            for fit in self._fits(bundle(family, [self.expression], self.notes)):
                self.notes.extend(misfit_notes(fit.bundle))
                yield fit
            return
        wanted = [name for name in self.joint or family.numeric if name in family.numeric]
        size = family.size
        others = [name for name in wanted if name != size]
        along_size = []
        if size and family.theory_has_floor:
            along_size = self._fits(self._above_floors(family, size))
        elif size and size in wanted:
            along_size = self._fits(self._along(family, size))
        if size in wanted:
            yield from along_size
        if size and (family.theory_has_floor or any(fit.form.floor for fit in along_size)):
            if others:
                for term in terms_of(along_size, self.notes):
                    yield from self.fits(term)
        else:
            for name in others:
                yield from self._fits(self._along(family, name))

    def _fits(self, curves: Bundle | None) -> list[Fit]:
        return fits_of(curves, self.notes) if curves else []

    def _along(self, family: Points, name: str) -> Bundle | None:
        """Return the curves along a parameter: alone, else jointly, else on a diagonal."""

        def jointly_with(names: Sequence[str]) -> Bundle | None:
            others = [other for other in names if other != name and other in family.numeric]
            return bundle(family, list(map(self.limits.axis, [name, *others])), self.notes)

        if len(self.joint) > 1:
            if not (curves := jointly_with(self.joint)):
                others = ", ".join(other for other in self.joint if other != name)
                self._note(family, name, f"it does not move apart from {others}")
            return curves
        if self.joint:
            return jointly_with([])
        if name in family.together:
            # Scattered points may agree in all else by chance, and those few are not the design.
            first, *rest = (other for other in family.numeric if other in family.together)
            curves = jointly_with([]) if moves_alone(family.table, name, family.varying) else None
            curves = curves or jointly_with([first, *rest])
            if not (curves and len(curves.axes) == 1):
                self._note_without_logarithm(family, [first, *rest])
        else:
            first, curves = family.numeric[0], jointly_with([]) or jointly_with(family.numeric)
        if curves or name != first:
            return curves
        return bundle(family, [self.limits.axis(name)], self.notes, _moving_with(family, name))

    def _above_floors(self, family: Points, size: str) -> Bundle | None:
        """Return the curves along the size, on each of which the floor must stay the same."""
        noted, axis = len(self.notes), self.limits.axis(size)
        curves = bundle(family, [axis], self.notes)
        if curves or len(self.notes) > noted:
            return curves
        reason = f"a power law with a floor needs 3 values of {axis.name} in one setting"
        if family.table[size].nunique() > 1 and (moving := _moving_with(family, size)):
            names = " and ".join(moving)
            reason = (
                f"{names} moves with {axis.name}, so the floor moves too; "
                f"sweep {axis.name} with {names} fixed"
            )
        self._note(family, axis.name, reason)
        return None

    def _note_without_logarithm(self, family: Points, names: list[str]) -> None:
        """Say how many cells a joint fit in these parameters cannot use."""
        lacking = family.table[names] <= 0
        if count := lacking.any(axis=1).sum():
            culprits = " or ".join(name for name in names if lacking[name].any())
            self.notes.append(
                f"{family.estimator}: the joint fit leaves out {count:,} of {len(family):,} values,"
                f" where {culprits} is 0 or below and has no logarithm."
            )

    def _note(self, family: Points, name: str, reason: str) -> None:
        self.notes.append(family.no_exponent(name, reason))


def _moving_with(family: Points, name: str) -> tuple[str, ...]:
    """Return the parameters that vary, but have one value at each value of this one."""
    table = family.table
    others = [other for other in family.numeric if other != name and table[other].nunique() > 1]
    return tuple(other for other in others if table.groupby(name)[other].nunique().max() == 1)


def _why_none(points: Points, expression: Axis | None) -> str:
    """Return why there was nothing to fit."""
    if not len(points):
        return "no setting has one" if points.quantity == N_STAR else "no cell is usable"
    if expression:
        return f"it needs two values of {expression.name} above 0, with all else the same"
    if points.numeric:
        names = " or ".join(points.numeric)
        return f"it needs two usable values of {names} above 0, in one category and regime"
    if points.quantity == N_STAR:
        return "N* is one number for each setting, so sweep another parameter to see how it scales"
    if points.size is None:
        return "no numeric parameter varies"
    size = schema.parameter_name(points.size)
    return f"no numeric parameter varies; sweep several values of {size}"


def _row(fit: Fit) -> Row:
    """Return a fit's entry in each of the `COLUMNS`."""
    curves, axis = fit.bundle.curves, fit.bundle.axis
    family, verdict = fit.bundle.family, judge(fit)
    row: dict[Hashable, object] = {
        "estimator": family.estimator,
        "quantity": family.quantity,
        "parameter": axis.name,
        "limit": axis.limit if fit.in_limit else "",
        "exponent": fit.exponent,
        "slope": fit.slope.value,
        "bound": fit.theory is not None and not fit.theory.sharp,
        "theory": verdict.theory,
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "model": _model(fit.form, [other.name for other in fit.bundle.axes[1:]]),
        "where": fit.bundle.where(),
        "term": "decay" if fit.form.floor else family.term,
        "lack_of_fit": fit.slope.lack_of_fit,
        "local_slopes": local_slopes(curves),
    }
    row["low"], row["high"] = fit.interval()
    row["slope_low"], row["slope_high"] = fit.slope.interval()
    constant = floor = np.full(3, math.nan)
    if len(curves) == 1:
        law = fit.law.in_its_form()
        with np.errstate(over="ignore"):
            constant = np.exp(law.posterior(Solution.log_constant).summary()).ravel()
        if fit.form.floor:
            floor = fit.law.floors().ravel()
    for name, values in (("constant", constant), ("floor", floor)):
        row[name], row[f"{name}_low"], row[f"{name}_high"] = values
    return row


def _model(form: LawForm, jointly: list[str]) -> str:
    """Return a form in words, such as `power × log + floor`."""
    text = "power"
    if form.power:
        text += " × log" if form.power == 1 else f" × log^{form.power:.2g}"
    if form.floor:
        text += " + floor"
    return f"{text}, jointly with {', '.join(jointly)}" if jointly else text
