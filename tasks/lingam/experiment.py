"""This is the `lingam` experiment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.lingam import rules
from ratesweep.tasks.lingam.evidence import minimax_branch
from ratesweep.tasks.lingam.pair import HardPair
from ratesweep.tasks.lingam.robust import FEWEST_BLOCKS, MOST_BLOCKS
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.protocol import Estimator, Rate

LARGEST_N = 10**13
"""Up to this n no rule sees the lattice of `sampler=counts`, as
`test_every_rule_errs_half_the_time_on_gaussians` shows."""

_SAMPLERS = ("draws", "counts")
_BLOCK_LIMIT = 1000  # the largest `most_blocks`; arbitrary
_FAINTEST_SIGNAL = 1e-150  # under this, 1/signal² would come near to overflowing

# These are the values of a rate's `regime`.
_BY_DEPENDENCE, _BY_COVARIANCE = 0, 1


@dataclass(frozen=True, kw_only=True)
class Lingam(HardPair):
    """A trial draws n rows of the hard pair, and a fair coin decides which column is x."""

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
        """Return the data, read-only so that rules can share it, and True if x is the cause."""
        forward = rng.random() < 0.5
        data = self._counts(rng) if self.sampler == "counts" else self._draws(rng)
        for array in (data.x, data.y, data.weights):
            if array is not None:
                array.flags.writeable = False
        return (data if forward else data.swapped()), forward

    def _draws(self, rng: np.random.Generator) -> Sample:
        cause = self.law.draw(rng, self.n, self.nu)
        effect = self.law.draw(rng, self.n, self.nu)  # the noise, made into the effect in place
        effect *= math.sqrt(self.noise_variance)
        effect += self.beta * cause
        return Sample(cause, effect)

    def _counts(self, rng: np.random.Generator) -> Sample:
        """Return an exact sample from the source's atoms, at a cost that does not depend on n."""
        law = self.population
        assert law.weights is not None
        counts = rng.multinomial(self.n, law.weights)
        hit = counts > 0
        return Sample(law.x[hit], law.y[hit], counts[hit].astype(float))

    def score(self, estimate: Any, truth: bool) -> dict[str, float]:
        """Return an error of 1 for the wrong direction, and 0 for the right one."""
        if np.ndim(estimate) or estimate not in (True, False):
            raise TypeError(f"A rule must return True (x → y) or False, not {estimate!r:.100}.")
        return {"error": float(bool(estimate) != truth)}

    def check_estimator(self, estimator: Estimator, options: Mapping[str, Any]) -> None:
        """Refuse options that are out of range, and a rule that cannot run in this cell."""
        if estimator in (rules.median_of_means, rules.minimax):
            most = options.get("most_blocks", MOST_BLOCKS)
            in_range = type(most) is int and FEWEST_BLOCKS <= most <= _BLOCK_LIMIT
            require(in_range, "most_blocks", most, f"from {FEWEST_BLOCKS} to {_BLOCK_LIMIT}")
            b = options.get("b", 1)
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
        """Return the rate that a rule is held against, with H² where the source is smooth."""
        if not self.law.smooth:
            return self._rate_of(estimator)
        hellinger = _hellinger(HardPair(self.beta, self.nu, self.rho, self.source))
        if estimator is rules.likelihood_ratio:
            regime = _BY_DEPENDENCE if self.covariances_overlap else _BY_COVARIANCE
            rate = _rate(math.sqrt(hellinger), sharp=True, regime=regime)
        else:
            rate = self._rate_of(estimator)
        return (rate or Rate()) | Rate(hellinger=hellinger)

    def _rate_of(self, estimator: Estimator) -> Rate | None:
        """Return the rate of the signal that a rule uses, or for a user's rule, Theorem 3.1.

        The lower bound is proved on `sine`. On other sub-Gaussian sources only the score's upper
        bound holds, and the rest are outside the theorem.
        """
        if not self.law.sub_gaussian:
            return None
        sharp = self.source == "sine" or self.nu == 0
        if estimator is rules.minimax:
            estimator = Lingam.estimators[minimax_branch(self)]
        if estimator is rules.covariance:
            return _rate(self.covariance_signal, sharp=sharp, regime=_BY_COVARIANCE)
        if estimator in (rules.median_of_means, rules.sobolev):
            return _rate(self.dependence_signal, sharp=sharp, regime=_BY_DEPENDENCE)
        if not sharp:
            return None
        if estimator in (rules.adaptive, rules.pairwise_entropy):
            return _rate(self.dependence_signal, sharp=True, regime=_BY_DEPENDENCE)
        regime = _BY_COVARIANCE if self.favours_covariance else _BY_DEPENDENCE
        return _rate(self.signal, sharp=True, regime=regime)

    def memory_bytes(self) -> int:
        """Return a trial's peak memory: four columns of doubles, or next to none for counts."""
        return 4 * 8 * self.n if self.sampler == "draws" else 0


def _rate(signal: float, *, sharp: bool, regime: int) -> Rate | None:
    """Return the rate N* = 1/signal², or None where no n is enough."""
    if signal > _FAINTEST_SIGNAL:
        return Rate(sample_complexity=signal**-2, sharp=sharp, regime=regime)
    return None


@lru_cache(maxsize=4096)
def _hellinger(pair: HardPair) -> float:
    """Return H², which is cached because every n and every rule asks for the same one."""
    return pair.squared_hellinger()
