"""The hard pair of Section 10 is one forward law and its mirror image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.score import regression_scores
from ratesweep.tasks.lingam.sources import SOURCES, Diluted, Sine
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.protocol import Floats, fewest_samples


@dataclass(frozen=True)
class HardPair(ModelClass):
    """Here cause = Z₁ and effect = β Z₁ + √ζ Z₂, with ζ = max(ρ, 1 − β²) and NG(Z) = ν."""

    source: str = "sine"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source not in SOURCES:
            raise unknown("source", self.source, SOURCES)
        largest = SOURCES[self.source].largest_nu
        if self.nu > largest * (1 + 1e-11):  # a sweep rounds ν to 12 digits
            raise InputError(
                f"nu={self.nu} is out of range: source {self.source!r} reaches from 0 to "
                f"{math.floor(largest * 1e10) / 1e10}."
            )

    @property
    def law(self) -> Sine | Diluted:
        """Return the source of Z₁ and Z₂. At ν = 0 every source is the Gaussian."""
        return SOURCES[self.source if self.nu else "sine"]

    @property
    def noise_variance(self) -> float:
        """Return ζ."""
        return max(self.rho, 1 - self.beta**2)

    @cached_property
    def population(self) -> Sample:
        """Return the forward law on the source's atoms, weighted by mass, lightest first."""
        values, masses = self.law.atoms(self.nu)
        joint = np.outer(masses, masses).ravel()
        # A multinomial draw gives its rounding to the last point, which must not be an outlier.
        order = np.argsort(joint, kind="stable")
        cause_atoms, noise_atoms = np.divmod(order, len(values))
        cause, noise = values[cause_atoms], values[noise_atoms]
        effect = self.beta * cause + math.sqrt(self.noise_variance) * noise
        return Sample(cause, effect, joint[order])

    def population_scores(self) -> tuple[float, float]:
        """Return J of Section 8 in the true direction, which is 0, and in the wrong one."""
        right, wrong = regression_scores(self.population, self.population.moments())
        return right, wrong

    def require_smooth(self, what: str) -> None:
        """Refuse a source with no smooth density, and say that `what` needs one."""
        if not self.law.smooth:
            smooth = " or ".join(name for name, law in SOURCES.items() if law.smooth)
            raise InputError(
                f"{what} needs a smooth density, and source {self.source!r} has none. Use {smooth}."
            )

    def log_likelihood_ratio(self, x: Floats, y: Floats) -> Floats:
        """Return the log of the likelihood of x → y over that of y → x, at each point.

        The Gaussian parts are cancelled by hand: their rounding would decide at large n.
        """
        self.require_smooth("The likelihood ratio")
        scale = math.sqrt(self.noise_variance)

        def beyond_gaussian(cause: Floats, effect: Floats) -> Floats:
            noise = (effect - self.beta * cause) / scale
            return self.law.log_ratio(cause, self.nu) + self.law.log_ratio(noise, self.nu)

        gaussian = self.covariance_signal / (2 * self.noise_variance) * (y * y - x * x)
        return gaussian + (beyond_gaussian(x, y) - beyond_gaussian(y, x))

    def squared_hellinger(self) -> float:
        """Return H² = 1 − ∫√(pq) of the two laws.

        By their symmetry, that is the mean of 1 − sech(L/2), where L is the log-likelihood ratio.
        """
        law = self.population
        # Written with tanh(L/4), the difference does not cancel where L is small.
        tanh = np.tanh(self.log_likelihood_ratio(law.x, law.y) / 4)
        return float(np.average(2 * tanh**2 / (1 + tanh**2), weights=law.weights))

    def fewest_samples(self, level: float) -> float:
        """Return the n under which no rule errs as rarely as `level` (Proposition 10.2)."""
        require(0 < level < 1, "level", level, "in (0, 1)")
        distance = self.squared_hellinger()
        return float(fewest_samples(distance, level)) if distance else math.inf
