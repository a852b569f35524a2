"""Decide which exponents a store can give, fit them, and hold them against the theory's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from ratesweep.analysis import layout
from ratesweep.analysis.cells import column, spell
from ratesweep.analysis.complexity import DEFAULT_LEVEL, crossings, usable_cells
from ratesweep.analysis.crossing import log_variance
from ratesweep.analysis.powerlaw import SIGNIFICANT, Curves, PowerLaw, power_with_floor, pure_power
from ratesweep.tasks.protocol import Floats

COLUMNS = [
    *("estimator", "quantity", "parameter", "exponent", "low", "high"),
    *("theory", "verdict", "model", "where"),
]

# These four are arbitrary, and docs/analysis.md states them.
_WIDEST_DECISIVE = 0.5  # half-width of an interval that may still confirm a theory
_MOST_SCATTER = 0.1  # misfit, in logs, up to which a power law is a fair description
_LEAST_FLOOR = 0.05  # share of a mean that a floor needs, if no theory predicts one
_MOST_CURVES_APART = 50

_REGIME, _SHARP, _FLOOR = (layout.THEORY[term] for term in ("regime", "sharp", "floor"))


def fit(results: xr.Dataset, level: float | None = None, metric: str | None = None) -> pd.DataFrame:
    """A row for each exponent, with its 95% interval, the theory's value and a verdict.

    With a `level`, the exponents are those of N* at that level. Without, they are those of the
    metric's mean, unless the metric is 0 or 1: then the level is 0.05. `attrs["notes"]` says
    what could not be fitted, and why.
    """
    metric = layout.metrics(results, metric)[0]
    cells = usable_cells(results, metric)
    notes = cells.attrs.pop("notes")
    parameters = layout.parameters(results)
    varying = [column(name) for name in parameters if cells[column(name)].nunique() > 1]
    if level is None and len(cells) and cells["binary"].all():
        of_n, of_mean = (
            cells[layout.THEORY[t]].notna().any() for t in ("sample_complexity", "decay")
        )
        if of_n or (not of_mean and set(_numeric(cells, varying)) - {"n"}):
            level = DEFAULT_LEVEL
    if level is None:
        quantity, points = metric, _means(cells, notes)
    else:
        varying = [name for name in varying if name != "n"]
        quantity = "sample_complexity"
        points = _complexities(crossings(cells, parameters, level), varying, notes)
    numeric = _numeric(points, varying)
    categories = [name for name in varying if name not in numeric]
    rows: list[dict[str, Any]] = []
    for _, part in points.groupby(["estimator", *categories, _REGIME], dropna=False):
        family = _Family(quantity, part, varying, notes)
        for parameter in sorted(numeric, key=lambda name: name != "n"):
            found = list(family.exponents(parameter))
            rows += found
            # A sum of two terms is no power of anything else.
            if family.has_floor or any("floor" in row["model"] for row in found):
                break
    if not rows:
        notes.append(
            f"No exponent of {quantity}: it needs usable values along a numeric parameter."
        )
    if any(row["verdict"] == "inconsistent" for row in rows):
        notes.append(
            "A verdict is about the range swept: a theorem may hold only nearer its limit."
        )
    table = pd.DataFrame(rows, columns=COLUMNS)
    table.attrs = {"notes": list(dict.fromkeys(notes)), "metric": metric, "level": level}
    return table


def _numeric(table: pd.DataFrame, names: list[str]) -> list[str]:
    return [name for name in names if table[name].dtype.kind in "if"]


def _means(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    mean, se, done = (cells[name].to_numpy(float) for name in ("mean", "se", "done"))
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.empty(len(cells))
        for own in cells.groupby("estimator").indices.values():
            variance[own] = log_variance(mean[own], se[own], done[own])
        points = cells.assign(**{" log": np.log(mean), " variance": variance})
    points[" theory"] = points[layout.THEORY["decay"]]
    for label in points.loc[mean <= 0, "estimator"].unique():
        notes.append(f"{label}: left out the curves on which a mean is 0 or below.")
    return points


def _complexities(table: pd.DataFrame, varying: list[str], notes: list[str]) -> pd.DataFrame:
    missing = table["sample_complexity"].isna()
    for label, part in table[missing].groupby("estimator"):
        first = part.iloc[0]
        where = f" at {spell(first[varying].to_dict())}" if varying else ""
        notes.append(
            f"{label}: the grid gives no N* in {len(part):,} setting(s), which enter no fit"
            f" (N* {first['bound']}{where})."
        )
    points = table[~missing]
    return points.assign(
        **{
            " log": np.log(points["sample_complexity"]),
            " variance": points["log_se"] ** 2,
            " theory": points[layout.THEORY["sample_complexity"]],
        }
    )


@dataclass(frozen=True)
class _Family:
    """The points of one estimator in one category and one regime.

    Their working columns start with a space, which no parameter's name can.
    """

    quantity: str
    points: pd.DataFrame
    varying: list[str]
    notes: list[str]

    @property
    def has_floor(self) -> bool:
        return self.quantity != "sample_complexity" and bool((self.points[_FLOOR] > 0).any())

    def exponents(self, parameter: str) -> Iterator[dict[str, Any]]:
        """One exponent for all curves along `parameter`, or one each if they clearly differ."""
        if self.has_floor and (parameter != "n" or self.points["n"].nunique() < 3):
            self._note(self.points, parameter, "a power law with a floor needs 3 values of n")
            return
        points = self._on_curves(parameter)
        if points.empty:
            return
        curves = Curves(
            np.log(points[parameter].to_numpy(float)),
            points[" log"].to_numpy(),
            points[" variance"].to_numpy(),
            points[" curve"].to_numpy(),
        )
        parts = [(points, self._law(curves, parameter))]
        if 1 < (count := int(curves.curve.max()) + 1) <= _MOST_CURVES_APART:
            laws = [self._law(curves.part(curves.curve == k), parameter) for k in range(count)]
            if _differ(parts[0][1], laws):
                parts = [(points[curves.curve == k], law) for k, law in enumerate(laws)]
        for part, law in parts:
            if law is None or law.scatters_beyond(_MOST_SCATTER):
                self._note(part, parameter, "no power law fits")
            else:
                yield self._row(part, parameter, law)

    def _on_curves(self, parameter: str) -> pd.DataFrame:
        """The points on curves along which only `parameter` moves, numbered in " curve"."""
        points = self.points[self.points[parameter].between(0, math.inf, inclusive="neither")]
        fixed = [name for name in self.varying if name != parameter]
        if (
            parameter == "n"
            and not self.has_floor
            and not points.duplicated(["estimator", *fixed]).any()
        ):
            # A diagonal, such as a fixed n/d: what n determines moves along with it.
            fixed = [name for name in fixed if points.groupby("n")[name].nunique().max() > 1]
        curves = points.groupby(["estimator", *fixed])[" log"]
        long_enough = curves.transform("size") >= (3 if self.has_floor else 2)
        positive = (points[" log"] > -math.inf).groupby(curves.ngroup()).transform("all")
        points = points[long_enough & positive]
        return points.assign(**{" curve": points.groupby(["estimator", *fixed]).ngroup()})

    def _law(self, curves: Curves, parameter: str) -> PowerLaw | None:
        if self.has_floor:
            return power_with_floor(curves)
        law = pure_power(curves)
        if parameter == "n" and not law.fits and np.bincount(curves.curve).min() >= 4:
            floored = power_with_floor(curves)
            if floored and floored.fits and floored.floor_share >= _LEAST_FLOOR:
                return floored
        return law

    def _row(self, points: pd.DataFrame, parameter: str, law: PowerLaw) -> dict[str, Any]:
        predicted, sharp = points[" theory"].to_numpy(float), bool((points[_SHARP] == 1).all())
        theory = _theory(law, predicted)
        # The sign of the exponents that beat an upper bound: falling faster in n, or an N* that
        # grows more slowly. Elsewhere a bound has no limit in which to be beaten.
        better = -1 if parameter == "n" else 0
        if self.quantity == "sample_complexity":
            better = -int(np.sign(np.nan_to_num(theory)))
        verdict = _verdict(law, theory, sharp, better)
        if verdict == "inconsistent" and parameter == "n":
            # A rate in n is about large n, so the largest values must refute it on their own.
            keep = points.groupby(" curve")["n"].rank(ascending=False).to_numpy() <= 3
            late = (pure_power if law.power_share is None else power_with_floor)(
                law.curves.part(keep)
            )
            if not late or _verdict(late, _theory(late, predicted[keep]), sharp, better) != verdict:
                verdict = "inconclusive"
        half = law.half_width(0.95)
        model = "power" if law.power_share is None else "power + floor"
        return {
            "estimator": points["estimator"].iloc[0],
            "quantity": self.quantity,
            "parameter": parameter.removeprefix("grid."),
            "exponent": law.exponent,
            "low": law.exponent - half,
            "high": law.exponent + half,
            "theory": theory,
            "verdict": verdict,
            "model": model if law.fits else f"{model} (approximate)",
            "where": self._where(points, parameter),
        }

    def _where(self, points: pd.DataFrame, parameter: str) -> str:
        """The range of each parameter that varies in the store."""
        ranges = []
        for name in self.varying:
            lowest, highest = points[name].min(), points[name].max()
            text = spell({name: lowest})
            if lowest != highest:
                text += f"..{highest:.12g}"
                if name != parameter and " curve" in points:
                    moves = points.groupby(" curve")[name].nunique().max() > 1
                    text += f" (moving with {parameter})" if moves else ""
            ranges.append(text)
        return ", ".join(ranges)

    def _note(self, points: pd.DataFrame, parameter: str, reason: str) -> None:
        self.notes.append(
            f"{points['estimator'].iloc[0]}: no exponent of {self.quantity} in {parameter} at "
            f"{self._where(points, parameter)}: {reason}."
        )


def _differ(pooled: PowerLaw | None, laws: list[PowerLaw | None]) -> bool:
    """Whether an exponent for each curve fits much better than one for all."""
    found = [law for law in laws if law is not None]
    if pooled is None or len(found) < len(laws):
        return True
    within, freedom = sum(law.chi_square for law in found), sum(law.freedom for law in found)
    if pooled.freedom <= freedom:
        return False
    gain = max(pooled.chi_square - within, 0) / max(within / max(freedom, 1), 1)
    return bool(chdtrc(pooled.freedom - freedom, gain) < SIGNIFICANT)


def _theory(law: PowerLaw, predicted: Floats) -> float:
    usable = (np.isfinite(predicted) & (predicted > 0)).all()
    return round(law.exponent_of(np.log(predicted)), 6) + 0.0 if usable else math.nan


def _verdict(law: PowerLaw, theory: float, sharp: bool, better: int) -> str:
    if math.isnan(theory):
        return "no theory"
    gap, half = law.exponent - theory, law.half_width(0.95)
    if not sharp and gap * better > half:
        return "consistent"
    if abs(gap) <= half + 1e-6:
        return "consistent" if half <= _WIDEST_DECISIVE else "inconclusive"
    refuted = abs(gap) > law.half_width(1 - SIGNIFICANT) and (sharp or better != 0)
    return "inconsistent" if refuted else "inconclusive"
