"""Solve the model. It is linear in logs but for a floor and for shares, which take a few steps."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, erfcx, logsumexp, softmax

from ratesweep.analysis.exponents.guess import Guess
from ratesweep.analysis.exponents.model import FLAT, Departure, Model
from ratesweep.analysis.exponents.regression import Combination, Posteriors, Priors, Regression
from ratesweep.tasks.protocol import Floats

# These keep the iteration stable, and end it. Their values are arbitrary.
_MOST_STEPS = 30
_LONGEST_STEP = 1.0  # in logs; a longer one may overshoot
_LEAST_RATIO = 0.01  # of a fitted share to the guess, as a linear step may pass 0
_SETTLED = 0.01  # a step that changes the χ² of a curve by less is the last
_LEAST_VARIANCE = 1e-12  # times the number of points; under that, rounding would swamp the priors


class Solution:
    """A solution is the model, made linear at a guess and solved under each of its priors."""

    def __init__(self, model: Model, guess: Guess, departure: Departure) -> None:
        self.model, self.guess, self.departure = model, guess, departure
        curves = model.curves
        self._residual, variance = curves.residuals(guess.value)
        own_errors = np.sqrt(np.where(curves.read, variance, 0))[..., None]
        own_errors = own_errors * curves.readings.own_errors
        variance = variance * curves.readings.inflation
        self._variance = variance = variance + _LEAST_VARIANCE * curves.read.sum()

        # log value ≈ log guess + decaying · (change of log decay) + (change of floor) / guess
        self.decaying = np.exp(guess.log_decay) / guess.value
        self._at_guess = self.decaying * (guess.log_decay - model.offset) + (1 - self.decaying)
        self._per_curve_of_decay = model.own_columns(departure)
        self._per_curve = self.decaying[..., None] * self._per_curve_of_decay
        if model.floor:
            self._floor_scale = FLAT * curves.least_value
            self._per_curve = np.dstack([self._per_curve, self._floor_scale / guess.value])
        self._shared = self.decaying[..., None] * model.shared_columns

        self._rough_variance = (self.decaying * model.roughness(departure)) ** 2
        self._widening = float(np.log1p(self._rough_variance / variance).sum())
        self.root_weight = 1 / np.sqrt(variance + self._rough_variance)
        self.regression = Regression(
            self.root_weight[..., None] * np.dstack([self._per_curve, own_errors]),
            self.root_weight[..., None] * np.dstack([self._shared, curves.readings.common_errors]),
            self.root_weight * (self._residual + self._at_guess),
            model.curve_weight,
        )
        self.posteriors = self._posteriors(model.priors)

    def _posteriors(self, priors: Priors) -> Posteriors:
        """Return the regression's posteriors, with evidence and χ² made comparable."""
        posteriors, weight = self.regression.posteriors(priors), self.model.curve_weight
        to_deviance = self._to_deviance(posteriors) if self.model.curves.binary else 0.0
        gain = -(to_deviance + self._widening) / 2
        return replace(
            posteriors,
            log_evidence=posteriors.log_evidence + weight * gain,
            chi_square=posteriors.chi_square / weight + to_deviance,
        )

    def _to_deviance(self, posteriors: Posteriors) -> float:
        """Return what turns the χ² of shares, which are not normal, into binomial deviance."""
        noise, _ = self._noise_and_roughness(_average(posteriors))
        fitted = self.guess.value * (1 + self._residual - noise).clip(_LEAST_RATIO)
        return self.model.curves.deviance(fitted) - float((noise**2 / self._variance).sum())

    def _noise_and_roughness(self, shared: Floats) -> tuple[Floats, Floats]:
        """Return the two parts of what the smooth law leaves of each reading's log."""
        unexplained = self.root_weight * (self.regression.residuals @ np.append(-shared, 1))
        variance = np.where(self.model.curves.read, self._variance, 0)
        return unexplained * variance, unexplained * self._rough_variance

    @cached_property
    def log_evidence(self) -> float:
        return float(logsumexp(self.posteriors.log_evidence))

    @property
    def log_evidence_of_growth(self) -> float:
        """Return the evidence if some corrections grow towards the limit, so that there is none."""
        return float(logsumexp(self._posteriors(self.model.priors_with_growth).log_evidence))

    @property
    def freedom(self) -> int:
        """Return the count of readings, less the exponents, constants and floors."""
        curves = self.model.curves
        terms_per_curve = 2 if self.model.floor else 1
        return int(curves.read.sum()) - len(curves.directions) - terms_per_curve * len(curves)

    @property
    def chi_square(self) -> float:
        """Return the misfit under the likeliest prior."""
        return max(float(self.posteriors.chi_square[self.posteriors.log_evidence.argmax()]), 0.0)

    @property
    def lack_of_fit(self) -> float:
        """Return the p-value of `chi_square`, or NaN if the model can meet every reading."""
        return float(chdtrc(self.freedom, self.chi_square)) if self.freedom > 0 else np.nan

    def log_value(self) -> Combination:
        """Return the log of the value that the law gives, as (curve, point)."""
        linear = self._combination(self._per_curve, self._shared)
        return replace(
            linear,
            offset=linear.offset + np.log(self.guess.value) - self._at_guess,
            variance=linear.variance + self._rough_variance,
        )

    def log_prediction(self) -> Combination:
        """Return `log_value`, made linear anew so that it also holds far beyond the readings.

        A fit may put a floor below 0, where the law would fall through 0. The value then stays
        at the mean of the floor's positive part.
        """
        if not self.model.floor:
            return self.log_value()
        shared = _average(self.posteriors)
        decay = np.exp(self._smooth_log_decay().at(shared) + self.model.offset)
        floor = self.floor().at(shared)
        sd = self.floor().moments(self.posteriors)[1][..., self.posteriors.log_evidence.argmax()]
        positive_part = floor + sd * math.sqrt(2 / math.pi) / erfcx(-floor / sd / math.sqrt(2))
        value = np.maximum(decay + floor, np.where(floor < 0, positive_part, 0))
        decaying = (decay / value)[..., None]
        per_curve = np.dstack([decaying * self._per_curve_of_decay, self._floor_scale / value])
        linear = self._combination(per_curve, decaying * self.model.shared_columns)
        return replace(
            linear,
            offset=linear.offset - linear.at(shared) + np.log(value),
            variance=linear.variance + self._rough_variance,
        )

    def _smooth_log_decay(self) -> Combination:
        """Return the log of the decaying part, without the model's offset or any roughness."""
        per_curve = np.zeros_like(self._per_curve)
        per_curve[..., : self._per_curve_of_decay.shape[-1]] = self._per_curve_of_decay
        return self._combination(per_curve, self.model.shared_columns)

    def log_constant(self) -> Combination:
        """Return the log of each curve's constant, as (curve, 1)."""
        per_curve = np.zeros_like(self._per_curve[:, :1])
        per_curve[..., 0] = self._per_curve_of_decay[:, :1, 0]
        return self._combination(per_curve)

    def floor(self) -> Combination:
        """Return each curve's floor, as (curve, 1)."""
        per_curve = np.zeros_like(self._per_curve[:, :1])
        per_curve[..., -1] = self._floor_scale
        return self._combination(per_curve)

    def better_guess(self) -> Guess:
        """Return the guess one step nearer to the posterior mean."""
        guess, shared = self.guess, _average(self.posteriors)
        smooth = self._smooth_log_decay().at(shared) + self.model.offset
        _, roughness = self._noise_and_roughness(shared)
        step = smooth + roughness / self.decaying.clip(1e-300) - guess.log_decay
        floor = guess.floor
        if self.model.floor:
            # Where the floor would fall below 0, the decaying part takes over the whole value.
            floor = self.floor().at(shared)
            whole = self.log_value().at(shared) + roughness - guess.log_decay
            step, floor = np.where(floor < 0, whole, step), floor.clip(0)
        return Guess(guess.log_decay + step.clip(-_LONGEST_STEP, _LONGEST_STEP), floor)

    def _combination(self, per_curve: Floats, shared: Floats | None = None) -> Combination:
        loadings = np.zeros((*per_curve.shape[:-1], self.regression.residuals.shape[-1] - 1))
        if shared is not None:
            loadings[..., : shared.shape[-1]] = shared
        no_errors = np.zeros(
            (*per_curve.shape[:-1], self.model.curves.readings.own_errors.shape[-1])
        )
        return self.regression.combination(np.dstack([per_curve, no_errors]), loadings)


def _average(posteriors: Posteriors) -> Floats:
    """Return the shared coefficients' mean over all the priors."""
    return np.asarray(softmax(posteriors.log_evidence) @ posteriors.mean)


def solve(model: Model, departure: Departure, guess: Guess | None = None) -> Solution:
    """Return the solution at which Gauss and Newton's iteration settles."""
    guess = guess or Guess.first(model.curves, model.floor)
    solution, curves = Solution(model, guess, departure), model.curves
    if model.is_linear:
        return solution
    for _ in range(_MOST_STEPS):
        guess = solution.better_guess()
        step = solution.decaying * (guess.log_decay - solution.guess.log_decay)
        settled = ((step * solution.root_weight) ** 2).sum() < _SETTLED * len(curves)
        solution = Solution(model, guess, departure)
        if settled:
            break
    return solution
