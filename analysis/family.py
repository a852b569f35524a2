"""The exponents of one estimator, in one category and one regime."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratesweep.analysis import layout, models, shares, verdicts
from ratesweep.analysis.layout import spell
from ratesweep.analysis.powerlaw import Curves, PowerLaw

COLUMNS = [
    *("estimator", "quantity", "parameter", "exponent", "low", "high"),
    *("theory", "verdict", "model", "where", "term", "lack_of_fit", "local_slopes"),
]

# Arbitrary, and docs/analysis.md states them.
_MOST_SCATTER = 0.1  # misfit, in logs, up to which a power law is a fair description
_MOST_CURVES_APART = 50
_ROUGHEST_TERM = 0.3  # relative error of a floor that still has a usable logarithm
_MOST_OVERLAP = 0.99  # R² of one parameter's log on the others', in a joint fit

_FIELDS = [" log_y", " weight", " variance", " freedom", " shared"]


def as_points(
    table: pd.DataFrame,
    term: str,
    log_y: Any,
    variance: Any,
    *,
    smooth: Any = None,
    freedom: Any = math.inf,
    shared: Any = 0.0,
    trials: Any = 0,
    seen: Any = True,
) -> pd.DataFrame:
    """With a `Family`'s working columns, which start with a space, as no name can.

    `term` is the theory's, and `smooth` a steadier variance to weigh by. `trials` is for shares,
    and `seen` is false for a share of 0, whose `log_y` only holds its place. `Curves` has the rest.
    """
    weight = 1 / (variance if smooth is None else smooth)
    columns = dict(zip(_FIELDS, (log_y, weight, variance, freedom, shared), strict=True))
    columns |= {" theory": table[layout.THEORY[term]], " trials": trials, " seen": seen}
    return table.assign(**columns)


class _Fit(NamedTuple):
    points: pd.DataFrame
    beside: list[str]
    """The parameters fitted jointly with this one."""
    law: PowerLaw


@dataclass(frozen=True)
class Family:
    quantity: str
    term: str
    """`floor` or `decay` if the points are one term of a mean."""
    points: pd.DataFrame
    varying: list[str]
    numeric: list[str]
    joint: list[str]
    notes: list[str]

    @property
    def _of_mean(self) -> bool:
        return self.quantity != "sample_complexity" and not self.term

    @property
    def _has_floor(self) -> bool:
        return self._of_mean and bool((self.points[layout.THEORY["floor"]] > 0).any())

    def rows(self) -> Iterator[dict[str, Any]]:
        wanted = self.joint or self.numeric
        if self._has_floor and self.points["n"].nunique() < 3:
            self._note(self.points, "n", "a power law with a floor needs 3 values of n")
            return
        if self._of_mean and "n" in self.numeric and (self._has_floor or "n" in wanted):
            fits = list(self._fits("n"))
            yield from (self._row(fit, "n") for fit in fits if "n" in wanted)
            # A sum of two terms is no power of anything else, but each term may be.
            if self._has_floor or any(fit.law.terms for fit in fits):
                for term in ("floor", "decay") if set(wanted) - {"n"} else ():
                    yield from self._term_rows(term, fits)
                return
        for parameter in wanted:
            if parameter != "n":
                yield from (self._row(fit, parameter) for fit in self._fits(parameter))

    def _term_rows(self, term: str, fits: list[_Fit]) -> Iterator[dict[str, Any]]:
        """Each curve's term at one n that they share, as points in the other parameters."""
        parts = []
        for points, _, law in fits:
            if law.terms:
                share, variance, shared = law.terms[term]
                if len(fits) > 1:  # each curve then has an exponent, and its error, to itself
                    variance, shared = variance + shared**2, 0 * shared
                log_y = law.curves.log_y + np.log(np.where(share > 0, share, math.nan))
                freedom = law.curves.total(law.curves.freedom) / 2
                errors = {"smooth": variance + shared**2, "freedom": freedom, "shared": shared}
                parts.append(as_points(points, term, log_y, variance, **errors))
        if not parts:
            return
        points = pd.concat(parts)
        common = points["n"].mode()
        points = points[points["n"] == common.iloc[(len(common) - 1) // 2]]
        clear = points[" log_y"].notna() & (points[" weight"] > _ROUGHEST_TERM**-2)
        if not clear.all():
            self.notes.append(
                f"{points['estimator'].iloc[0]}: the {term} of {self.quantity} is too uncertain to "
                f"fit in {(~clear).sum():,} setting(s), at {self._where(points[~clear], '')}."
            )
        varying, numeric, joint = (
            [name for name in names if name != "n"]
            for names in (self.varying, self.numeric, self.joint)
        )
        own = replace(self, term=term, varying=varying, numeric=numeric, joint=joint)
        yield from replace(own, points=points[clear]).rows()

    def _fits(self, parameter: str) -> Iterator[_Fit]:
        """One law for all curves along `parameter`, or one each if they clearly differ."""
        points, beside = self._on_curves(parameter)
        if points.empty:
            return
        curves, trials = _as_curves(points, parameter, beside), points[" trials"].to_numpy(float)
        predicted, sharp, floor = points[" theory"].to_numpy(float), _sharp(points), self._has_floor

        def law_of(keep: Any) -> PowerLaw | None:
            part = curves.part(keep)
            law = models.choose(
                part, predicted[keep], sharp=sharp, floor=floor, may_floor=parameter == "n"
            )
            if law and trials.any():
                return shares.likeliest(law, points["mean"].to_numpy()[keep], trials[keep])
            return law

        parts = [(points, pooled := law_of(curves.curve >= 0))]
        if 1 < (count := int(curves.curve.max()) + 1) <= _MOST_CURVES_APART and not (
            pooled and pooled.lack_of_fit > 0.05  # then no test could part them
        ):
            laws = [law_of(curves.curve == k) for k in range(count)]
            if models.differ(pooled, laws):
                parts = [(points[curves.curve == k], law) for k, law in enumerate(laws)]
        for part, law in parts:
            if law and not law.scatters_beyond(_MOST_SCATTER):
                yield _Fit(part, beside, law)
                continue
            slopes = [one["slope"] for one in _local_slopes(part, parameter, beside)]
            ends = (
                f" (local slopes from {min(slopes):+.2f} to {max(slopes):+.2f})" if slopes else ""
            )
            too_few = not (law or part[" seen"].all())
            reason = "too few cells are above 0" if too_few else f"no power law fits{ends}"
            self._note(part, parameter, reason)

    def _on_curves(self, parameter: str) -> tuple[pd.DataFrame, list[str]]:
        """The points, numbered in " curve", and the parameters that are fitted beside this one."""
        others = [name for name in self.numeric if name != parameter]
        beside = [name for name in self.joint if name != parameter and not self._has_floor]
        points = self._curves(parameter, beside)
        if self._has_floor or (len(points) and not beside):
            return points, []
        # Where nothing moves alone, a scattered design still gives every exponent.
        beside = beside or ([] if self.joint else others)
        if len(points := self._curves(parameter, beside)) and _separable(points, parameter, beside):
            return points, beside
        if self.joint:
            self._note(self.points, parameter, f"it does not move apart from {', '.join(beside)}")
        elif parameter == self.numeric[0]:  # a diagonal, such as a fixed n/d
            by_value = self.points.groupby(parameter)
            moving = [name for name in others if by_value[name].nunique().max() == 1]
            return self._curves(parameter, moving), []
        return points[:0], []

    def _curves(self, parameter: str, moving: list[str]) -> pd.DataFrame:
        logged = self.points[[parameter, *moving]]
        points = self.points[((logged > 0) & (logged < math.inf)).all(axis=1)]
        fixed = ["estimator", *(name for name in self.varying if name not in (parameter, *moving))]
        curves = points.groupby(fixed)[" log_y"]
        number = curves.ngroup()
        long_enough = curves.transform("size") >= (3 if self._has_floor else 2)
        positive = (points[" log_y"] > -math.inf).groupby(number).transform("all")
        # Where a single event lies is evidence too: without it the steepest curves would go.
        telling = points[" seen"].groupby(number).transform("sum") > 2 * self._has_floor
        if blank := number[long_enough & ~telling].nunique():
            self.notes.append(
                f"{points['estimator'].iloc[0]}: left out {blank:,} curve(s) along {parameter} "
                f"that are {'nearly ' * self._has_floor}all 0."
            )
        points = points[long_enough & positive & telling]
        return points.assign(**{" curve": points.groupby(fixed).ngroup()})

    def _row(self, fit: _Fit, parameter: str) -> dict[str, Any]:
        points, beside, law = fit
        predicted = points[" theory"].to_numpy(float)
        theory = verdicts.theory_exponent(law, predicted)
        # A whole number's limit is infinity, where a smaller exponent beats a bound. An N* beats
        # one by growing more slowly. Elsewhere a bound has no limit in which to be beaten.
        grows = points[parameter].dtype.kind == "i" or parameter == "n"
        better = -int(grows)
        if self.quantity == "sample_complexity" and not grows:
            better = -int(np.sign(np.nan_to_num(theory)))
        half = law.half_width(0.95)
        return {
            "estimator": points["estimator"].iloc[0],
            "quantity": self.quantity,
            "parameter": parameter.removeprefix("grid."),
            "exponent": law.exponent,
            "low": law.exponent - half,
            "high": law.exponent + half,
            "theory": theory,
            "verdict": verdicts.verdict(
                law,
                predicted,
                sharp=_sharp(points),
                better=better,
                grows=grows,
                floor=self._has_floor,
            ),
            "model": models.describe(law) + f", jointly with {', '.join(beside)}" * bool(beside),
            "where": self._where(points, "" if beside else parameter),
            "term": "decay" if law.terms else self.term,
            "lack_of_fit": law.lack_of_fit,
            "local_slopes": _local_slopes(points, parameter, beside),
        }

    def _where(self, points: pd.DataFrame, parameter: str) -> str:
        """The range of each parameter that varies in the store."""
        ranges = []
        for name in self.varying:
            lowest, highest = points[name].min(), points[name].max()
            text = spell({name: lowest})
            if lowest != highest:
                text += f"..{highest:.12g}"
                if parameter not in (name, "") and " curve" in points:
                    moves = points.groupby(" curve")[name].nunique().max() > 1
                    text += f" (moving with {parameter})" if moves else ""
            ranges.append(text)
        return ", ".join(ranges)

    def _note(self, points: pd.DataFrame, parameter: str, reason: str) -> None:
        if len(points):
            of = f"the {self.term} of " * bool(self.term) + self.quantity
            self.notes.append(
                f"{points['estimator'].iloc[0]}: no exponent of {of} in {parameter} at "
                f"{self._where(points, parameter)}: {reason}."
            )


def _as_curves(points: pd.DataFrame, parameter: str, beside: list[str]) -> Curves:
    return Curves(
        points[" curve"].to_numpy(),
        np.log(points[parameter].to_numpy(float)),
        *points[_FIELDS].to_numpy(float).T,
        np.zeros(len(points)),
        np.log(points[beside].to_numpy(float)),
    )  # type: ignore[call-arg]


def _local_slopes(points: pd.DataFrame, parameter: str, beside: list[str]) -> list[dict[str, Any]]:
    seen = points[points[" seen"]]
    return models.local_slopes(_as_curves(seen, parameter, beside), seen[parameter].to_numpy())


def _sharp(points: pd.DataFrame) -> bool:
    return bool((points[layout.THEORY["sharp"]] == 1).all())


def _separable(points: pd.DataFrame, parameter: str, beside: list[str]) -> bool:
    """Whether `parameter` moves apart from the others."""
    logs = pd.DataFrame(np.log(points[[parameter, *beside]].to_numpy(float)))
    centred = (logs - logs.groupby(points[" curve"].to_numpy()).transform("mean")).to_numpy()
    own, others = centred[:, 0], centred[:, 1:]
    left = own - others @ np.linalg.lstsq(others, own, rcond=1e-10)[0]
    return bool(left @ left > (1 - _MOST_OVERLAP) * (own @ own) + 1e-20)
