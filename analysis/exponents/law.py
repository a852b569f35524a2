"""A law in the limit: the model's solutions under every assumption, weighed by their evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr

from ratesweep.analysis.exponents.guess import Guess
from ratesweep.analysis.exponents.mixture import Mixture
from ratesweep.analysis.exponents.model import (
    ENOUGH_CURVES,
    FLAT,
    OWN_SERIES,
    PRIOR_ABOVE_FLOOR,
    Departure,
    Model,
    Series,
)
from ratesweep.analysis.exponents.regression import Combination, Posteriors
from ratesweep.analysis.exponents.solution import Solution, solve
from ratesweep.tasks.protocol import Floats

_OWN_CORRECTIONS = [
    Departure(),
    *(Departure(size, series) for series in OWN_SERIES for size in series.sizes),
]

# The benchmark `real_estimators` checks the intervals and verdicts that these constants give.
_ROUGHNESSES = [  # as (size, rate); a law that misses by more than the largest does not fit
    *((size, 0.0) for size in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)),
    *((size, 1.0) for size in (0.01, 0.03, 0.1, 0.3, 1.0)),
]
_ROUGH_ODDS = 0.02  # the prior odds of each roughness against none
_SMOOTH_ENOUGH = 0.1  # a p-value above which no roughness could overcome those odds
_GROWTH_ODDS = 0.1  # the prior odds of corrections that grow
_FAR_FROM_SLOPE = 1.0  # exp(−n) on a short range can pass for a power that is this much steeper
_OWN_EXPONENTS = (0.03, 0.1, 0.3, 1.0)  # how far the curves' exponents might spread
_APART_ODDS = 0.05  # the prior odds of each
_SLOWEST_FALL = -0.1  # a mean with an exponent above this is levelling off
_LEVEL_ODDS = 10.0  # the odds that such a mean has a floor
_NEGLIGIBLE = 1e-4  # a component is dropped under this share of the heaviest's weight
_TAIL = 0.025  # of a 95% interval
_COMMON_ERRORS = 3  # the most errors that the curves' floors or constants keep in common
_MISFIT = 1e-4  # a p-value under which a law does not fit, even at the greatest roughness


class LawForm(NamedTuple):
    """A form says which terms a law has."""

    floor: bool
    power: float
    """The power of the log factor."""


class Candidate(NamedTuple):
    """A candidate is a solution, with the log of its prior odds."""

    solution: Solution
    log_odds: float = 0.0


class CurveErrors(NamedTuple):
    """These are a quantity's estimate on each curve, and its errors."""

    mean: Floats
    variance: Floats
    """The variance that is each curve's own."""
    common: Floats
    """(curve, error): how far the estimate moves with one sd of each error that curves share."""


class _Part(NamedTuple):
    """A part holds the components of a law that come from one solution."""

    solution: Solution
    posteriors: Posteriors
    """Their evidence includes the prior chances of the floor and of the departure."""


@dataclass(frozen=True)
class Law:
    """A law is the posterior of the whole model of some curves."""

    parts: list[_Part]

    @classmethod
    def of(cls, candidates: list[Candidate]) -> Self:
        """Return the law that the candidates make together, without its negligible components."""
        evidences = [solution.posteriors.log_evidence + odds for solution, odds in candidates]
        least = max(map(np.max, evidences)) + math.log(_NEGLIGIBLE)
        parts = []
        for (solution, _), evidence in zip(candidates, evidences, strict=True):
            if evidence.max() >= least:
                posteriors = replace(solution.posteriors, log_evidence=evidence)
                parts.append(_Part(solution, posteriors.take(evidence >= least)))
        return cls(parts)

    @cached_property
    def log_evidence(self) -> float:
        """Return the log of the total evidence of all the components."""
        evidences = [part.posteriors.log_evidence for part in self.parts]
        return float(logsumexp(np.concatenate(evidences)))

    @property
    def best(self) -> Solution:
        """Return the solution with the most evidence."""
        return max(self.parts, key=lambda part: logsumexp(part.posteriors.log_evidence)).solution

    @cached_property
    def form(self) -> LawForm:
        """Return the likeliest form."""
        chances: dict[LawForm, float] = {}
        for solution, posteriors in self.parts:
            floor = solution.model.floor
            powers = posteriors.mean[:, solution.model.power_column].tolist()
            for power, weight in zip(powers, self._weights(posteriors), strict=True):
                chances[LawForm(floor, power)] = chances.get(LawForm(floor, power), 0) + weight
        return max(chances, key=chances.__getitem__)

    def in_its_form(self) -> Law:
        """Return the law given its likeliest form, which a constant or a floor depends on."""
        parts = []
        for solution, posteriors in self.parts:
            same = posteriors.mean[:, solution.model.power_column] == self.form.power
            if same.any() and solution.model.floor == self.form.floor:
                parts.append(_Part(solution, posteriors.take(same)))
        return Law(parts)

    def floors(self) -> Floats:
        """Return each curve's floor and its interval, which reaches 0 if there may be no floor."""
        median, low, high = self.in_its_form().posterior(Solution.floor).summary().clip(0)
        without = [part.posteriors for part in self.parts if not part.solution.model.floor]
        if sum(self._weights(posteriors).sum() for posteriors in without) > _TAIL:
            low = np.zeros_like(low)
        return np.stack([median, low, high])

    @cached_property
    def exponent(self) -> Mixture:
        """Return the posterior of the exponent in the first axis."""
        mixtures = []
        for _, posteriors in self.parts:
            mean, sd = posteriors.mean[:, 0], np.sqrt(posteriors.covariance[:, 0, 0])
            mixtures.append(Mixture(self._weights(posteriors), mean, sd))
        return Mixture.joined(mixtures)

    def settles(self, slope: float) -> bool:
        """Return whether the model fits, and corrections that die out beat those that grow."""
        best = self.best
        if best.lack_of_fit < _MISFIT and best.chi_square > 2 * best.freedom:
            return False
        gains = [best.log_evidence_of_growth - best.log_evidence]
        if best.departure.roughness:  # it may only stand in for the growth
            smooth = solve(best.model, best.departure._replace(roughness=0), best.guess)
            gains.append(smooth.log_evidence_of_growth - best.log_evidence - math.log(_ROUGH_ODDS))
        # A limit that is far from any slope seen has the burden of proof.
        is_far = abs(float(self.exponent.quantile(0.5)) - slope) > _FAR_FROM_SLOPE
        odds = 1 / _GROWTH_ODDS if is_far else _GROWTH_ODDS
        return max(gains) + math.log(odds) < 0

    def curves_differ(self, floors_are_certain: bool) -> bool:
        """Return whether an exponent for each curve fits better than one for all."""
        best = self.best
        sample = best.model.curves.evenly(ENOUGH_CURVES)
        model, guess = best.model.take(sample), best.guess.take(sample)
        # Floors, roughness and the curves' own corrections may only stand in for own exponents.
        forms = [(model, guess)]
        if model.floor and not floors_are_certain:
            forms.append((replace(model, floor=False), Guess.first(model.curves, floor=False)))
        smooth = best.departure._replace(roughness=0)
        starts = {best.departure, smooth, smooth._replace(own_size=0)}
        if smooth.own_size:
            starts.add(smooth._replace(own_size=0.3, own_series=Series(1)))
        rivals = [
            Solution(*form, start._replace(own_exponent=spread))
            for form in forms
            for start in starts
            for spread in _OWN_EXPONENTS
        ]
        pooled = Solution(model, guess, best.departure)
        for_floors = Law.of([Candidate(pooled)]).log_chance_of_floors

        def evidence(solution: Solution) -> float:
            return solution.log_evidence + (for_floors if solution.model.floor else 0)

        rival = max(rivals, key=evidence)
        scatter = max(rival.chi_square / max(rival.freedom - len(sample) + 1, 1), 1)
        return (evidence(rival) - evidence(pooled)) / scatter + math.log(_APART_ODDS) > 0

    @property
    def tells_its_exponent(self) -> bool:
        """Return whether a law with floors owes its exponent to the data more than to its prior."""
        return bool(self.best.posteriors.covariance[:, 0, 0].min() < PRIOR_ABOVE_FLOOR.sd**2 / 2)

    @property
    def log_chance_of_floors(self) -> float:
        """Return what to add to the evidence of a law with floors, to hold it against one without.

        Floors are fitted under a flat prior, as a narrow one would drag them all the same way, and
        the exponent with them. They are judged as if it ran from 0 to twice a curve's least value.
        """
        model = self.best.model
        if not model.floor:
            return 0.0
        floor, variance, common = self.errors(Solution.floor)
        sd = np.sqrt(variance + (common**2).sum(axis=1))
        inside = ndtr(floor / sd) - ndtr((floor - 2 * model.curves.least_value[:, 0]) / sd)
        narrowing = FLAT * math.sqrt(2 * math.pi) / 2
        falling = self.exponent.share_below(_SLOWEST_FALL)
        return float(np.log(np.append(narrowing * inside, falling).clip(1e-300)).sum())

    def errors(self, quantity: Callable[[Solution], Combination]) -> CurveErrors:
        """Return the mean and the errors of a quantity such as `Solution.floor`, by curve."""
        means, common = [], []
        variance: Floats | float = 0.0
        for solution, posteriors in self.parts:
            linear, weights = quantity(solution).take(np.s_[:, 0]), self._weights(posteriors)
            weight, shares = weights.sum(), weights / weights.sum()
            centre = shares @ posteriors.mean
            apart = posteriors.mean - centre
            covariance = np.tensordot(shares, posteriors.covariance, 1) + apart.T * shares @ apart
            scales, vectors = np.linalg.eigh(covariance)
            means.append(linear.at(centre))
            variance = variance + weight * linear.variance
            common.append(linear.loadings @ vectors * np.sqrt(weight * scales.clip(0)))
        weights = np.array([self._weights(posteriors).sum() for _, posteriors in self.parts])
        mean = weights @ means
        common.append((means - mean).T * np.sqrt(weights))
        # The few largest are kept in common, and the rest count as each curve's own.
        vectors, scales, _ = np.linalg.svd(np.hstack(common), full_matrices=False)
        errors, kept = vectors * scales, min(_COMMON_ERRORS, len(mean) - 1)
        return CurveErrors(mean, variance + (errors[:, kept:] ** 2).sum(axis=1), errors[:, :kept])

    def posterior(self, quantity: Callable[[Solution], Combination]) -> Mixture:
        """Return the posterior of a quantity such as `Solution.floor`."""
        return Mixture.joined(
            [
                Mixture(self._weights(posteriors), *quantity(solution).moments(posteriors))
                for solution, posteriors in self.parts
            ]
        )

    def _weights(self, posteriors: Posteriors) -> Floats:
        return np.exp(posteriors.log_evidence - self.log_evidence)


def fit_law(model: Model, floor_chance: float) -> Law:
    """Return the law of a model's curves. `floor_chance` is the prior chance of floors."""
    if len(model.curves) > ENOUGH_CURVES:
        return _fit_many(model, floor_chance)
    if floor_chance in (0, 1):
        return Law.of(_candidates(replace(model, floor=floor_chance == 1)))
    plain, floored = (_candidates(replace(model, floor=floor)) for floor in (False, True))
    # A mean that falls, and whose exponent is about 0 all the same, is levelling off.
    level = 1 - Law.of(plain).exponent.share_below(_SLOWEST_FALL)
    odds = floor_chance / (1 - floor_chance) + _LEVEL_ODDS * level
    for_floors = math.log(odds) + Law.of(floored).log_chance_of_floors
    floored = [Candidate(solution, log_odds + for_floors) for solution, log_odds in floored]
    return Law.of(plain + floored)


def _fit_many(model: Model, floor_chance: float) -> Law:
    """Return the law of many curves. A sample leaves no doubt on the floor or the departure."""
    chosen = fit_law(model.take(model.curves.evenly(ENOUGH_CURVES)), floor_chance).best
    return Law.of([Candidate(solve(replace(model, floor=chosen.model.floor), chosen.departure))])


def _candidates(model: Model) -> list[Candidate]:
    """Return a candidate for each departure that may matter."""
    several = len(model.curves) > 1
    start = solve(model, Departure(own_size=0.3) if several else Departure())
    solutions = {start.departure: start}
    log_odds = dict.fromkeys(_OWN_CORRECTIONS if several else solutions, 0.0)

    def candidates() -> list[Candidate]:
        for departure in log_odds.keys() - solutions.keys():
            solutions[departure] = Solution(model, start.guess, departure)
        return [Candidate(solutions[departure], log_odds[departure]) for departure in log_odds]

    best = Law.of(candidates()).best
    if best.lack_of_fit < _SMOOTH_ENOUGH:
        for size, rate in _ROUGHNESSES:
            rough = best.departure._replace(roughness=size, roughness_rate=rate)
            log_odds[rough] = math.log(_ROUGH_ODDS)
    if model.is_linear:
        return candidates()
    # Each is made linear at its own posterior, or its evidence would be that of a worse fit.
    likely = [part.solution.departure for part in Law.of(candidates()).parts]
    return [
        Candidate(solve(model, departure, start.guess), log_odds[departure]) for departure in likely
    ]
