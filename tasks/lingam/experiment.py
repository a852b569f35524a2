"""The `lingam` experiment: the hard pair of Section 10, its direction chosen by a fair coin."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.lingam import rules
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.sources import SOURCES
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.protocol import Estimator, Rate

_SAMPLERS = ("draws",)


@dataclass(frozen=True, kw_only=True)
class Lingam(ModelClass):
    """cause = Z₁ and effect = β Z₁ + √ζ Z₂, with ζ = max(ρ, 1 − β²) and NG(Z) = ν."""

    n: int
    beta: float = 0.2
    nu: float = 0.03
    rho: float = 0.5
    source: str = "sine"
    sampler: str = "draws"

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("error",)
    estimators: ClassVar[Mapping[str, Estimator]] = {
        "minimax": rules.minimax,
        "covariance": rules.covariance,
        "median_of_means": rules.median_of_means,
        "sobolev": rules.sobolev,
    }

    def __post_init__(self) -> None:
        require(self.n >= 3, "n", self.n, "at least 3")
        require(0 < self.beta <= 1, "beta", self.beta, "in (0, 1]")
        require(0 < self.rho <= 1, "rho", self.rho, "in (0, 1]")
        if self.source not in SOURCES:
            raise unknown("source", self.source, SOURCES)
        if self.sampler not in _SAMPLERS:
            raise unknown("sampler", self.sampler, _SAMPLERS)
        largest = SOURCES[self.source].largest_nu
        if not 0 <= self.nu <= largest:
            raise InputError(
                f"nu={self.nu} is out of range: source {self.source!r} reaches from 0 to "
                f"{math.floor(largest * 1e8) / 1e8}."
            )

    def sample(self, rng: np.random.Generator) -> tuple[Sample, bool]:
        forward = rng.random() < 0.5
        draw = SOURCES[self.source].draw
        cause, effect = draw(rng, self.n, self.nu), draw(rng, self.n, self.nu)
        effect *= math.sqrt(max(self.rho, 1 - self.beta**2))
        effect += self.beta * cause
        cause.flags.writeable = effect.flags.writeable = False
        return (Sample(cause, effect) if forward else Sample(effect, cause)), forward

    def score(self, estimate: Any, truth: bool) -> dict[str, float]:
        if np.ndim(estimate) or estimate not in (True, False):
            raise TypeError(f"A rule must return True (x → y) or False, not {estimate!r:.100}.")
        return {"error": float(bool(estimate) != truth)}

    def check_estimator(self, estimator: Estimator, options: Mapping[str, Any]) -> None:
        if estimator in (rules.median_of_means, rules.minimax) and "b" in options:
            b = options["b"]
            require(isinstance(b, int | float) and b > 0, "b", b, "a number above 0")

    def theory(self, estimator: Estimator) -> Rate | None:
        """One over the square of the signal that a rule uses; for any other rule, Theorem 3.1."""
        if estimator is rules.minimax:
            estimator = rules.covariance if self.favours_covariance else rules.median_of_means
        if estimator is rules.covariance:
            signal, regime = self.covariance_signal, 1
        elif estimator in (rules.median_of_means, rules.sobolev):
            signal, regime = self.dependence_signal, 0
        else:
            signal = math.hypot(self.covariance_signal, self.dependence_signal)
            regime = int(self.favours_covariance)
        if signal < 1e-150:  # no n is enough
            return None
        return Rate(sample_complexity=signal**-2, sharp=self.source == "sine", regime=regime)

    def memory_bytes(self) -> int:
        return 3 * 8 * self.n
