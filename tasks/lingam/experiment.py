"""The `lingam` experiment: the hard pair, its direction chosen by a fair coin in each trial."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.lingam import rules
from ratesweep.tasks.lingam.pair import HardPair
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.protocol import Estimator, Rate

LARGEST_N = 10**13
"""Up to here, the tests show that no rule sees the lattice of `sampler=counts`."""

_SAMPLERS = ("draws", "counts")


@dataclass(frozen=True, kw_only=True)
class Lingam(HardPair):
    n: int
    beta: float = 0.2
    nu: float = 0.03
    rho: float = 0.5
    sampler: str = "draws"

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("error",)
    limits: ClassVar[Mapping[str, float]] = {"n": math.inf, "beta": 0, "nu": 0}
    estimators: ClassVar[Mapping[str, Estimator]] = {
        "minimax": rules.minimax,
        "covariance": rules.covariance,
        "median_of_means": rules.median_of_means,
        "sobolev": rules.sobolev,
        "adaptive": rules.adaptive,
        "pairwise_entropy": rules.pairwise_entropy,
        "likelihood_ratio": rules.likelihood_ratio,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require(3 <= self.n <= LARGEST_N, "n", self.n, f"from 3 to {LARGEST_N:.0e}")
        if self.sampler not in _SAMPLERS:
            raise unknown("sampler", self.sampler, _SAMPLERS)

    def sample(self, rng: np.random.Generator) -> tuple[Sample, bool]:
        forward = rng.random() < 0.5
        data = self._counts(rng) if self.sampler == "counts" else self._draws(rng)
        for array in (data.x, data.y, data.weights):
            if array is not None:
                array.flags.writeable = False
        return (data if forward else Sample(data.y, data.x, data.weights)), forward

    def _draws(self, rng: np.random.Generator) -> Sample:
        cause, effect = self.law.draw(rng, self.n, self.nu), self.law.draw(rng, self.n, self.nu)
        effect *= math.sqrt(self.noise_variance)
        effect += self.beta * cause
        return Sample(cause, effect)

    def _counts(self, rng: np.random.Generator) -> Sample:
        """An exact sample from the source's atoms, at a cost that does not depend on n."""
        law = self.population
        assert law.weights is not None
        counts = rng.multinomial(self.n, law.weights)
        hit = counts > 0
        return Sample(law.x[hit], law.y[hit], counts[hit].astype(float))

    def score(self, estimate: Any, truth: bool) -> dict[str, float]:
        if np.ndim(estimate) or estimate not in (True, False):
            raise TypeError(f"A rule must return True (x → y) or False, not {estimate!r:.100}.")
        return {"error": float(bool(estimate) != truth)}

    def check_estimator(self, estimator: Estimator, options: Mapping[str, Any]) -> None:
        if estimator in (rules.median_of_means, rules.minimax):
            b, most = options.get("b", 1), options.get("most_blocks", 8)
            require(type(most) is int and 8 <= most <= 1000, "most_blocks", most, "from 8 to 1000")
            require(isinstance(b, int | float) and b > 0, "b", b, "a number above 0")
        if estimator is rules.likelihood_ratio:
            self.require_smooth("likelihood_ratio")
        if self.sampler == "counts" and not getattr(estimator, "takes_weights", False):
            name = getattr(estimator, "__name__", "rule")
            raise InputError(
                f"{name} needs rows, and sampler=counts gives weighted points. If it reads "
                f"data.weights, declare so with `{name}.takes_weights = True`."
            )

    def theory(self, estimator: Estimator) -> Rate | None:
        rate = self._rate_of(estimator)
        if not self.law.smooth:
            return rate
        distance = _hellinger(HardPair(self.beta, self.nu, self.rho, self.source))
        if estimator is rules.likelihood_ratio:
            rate = _rate(math.sqrt(distance), True, int(not self.covariances_overlap))
        return (rate or Rate()) | Rate(hellinger=distance)

    def _rate_of(self, estimator: Estimator) -> Rate | None:
        """One over the square of the signal that a rule uses; for any other rule, Theorem 3.1.

        The lower bound is proved on `sine`. On other sub-Gaussian sources only the score's upper
        bound holds, and the rest are outside the theorem.
        """
        sharp = self.source == "sine" or self.nu == 0
        if estimator is rules.minimax:
            estimator = rules.covariance if self.favours_covariance else rules.median_of_means
        if not self.law.sub_gaussian:
            return None
        if estimator is rules.covariance:
            return _rate(self.covariance_signal, sharp, 1)
        if estimator in (rules.median_of_means, rules.sobolev):
            return _rate(self.dependence_signal, sharp, 0)
        if not sharp:
            return None
        if estimator in (rules.adaptive, rules.pairwise_entropy):
            return _rate(self.dependence_signal, sharp, 0)
        return _rate(self.signal, sharp, int(self.favours_covariance))

    def memory_bytes(self) -> int:
        return 4 * 8 * self.n if self.sampler == "draws" else 0


def _rate(signal: float, sharp: bool, regime: int) -> Rate | None:
    """None where no n is enough."""
    return (
        Rate(sample_complexity=signal**-2, sharp=sharp, regime=regime) if signal > 1e-150 else None
    )


@lru_cache(maxsize=4096)
def _hellinger(pair: HardPair) -> float:
    return pair.squared_hellinger()
