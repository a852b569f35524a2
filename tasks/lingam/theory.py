"""The class of laws that Theorem 3.1 is about, and what the theorem says of it."""

import math
from dataclasses import dataclass

from ratesweep.tasks.errors import require


@dataclass(frozen=True)
class ModelClass:
    """Edges in [β, 1] in size, NG at least ν, noise variances in [ρ, 1]. A rule may know this."""

    beta: float
    nu: float
    rho: float

    def __post_init__(self) -> None:
        require(0 < self.beta <= 1, "beta", self.beta, "in (0, 1]")
        require(self.nu >= 0, "nu", self.nu, "at least 0")
        require(0 < self.rho <= 1, "rho", self.rho, "in (0, 1]")

    @property
    def covariance_signal(self) -> float:
        """d_β: zero exactly when the two covariance classes overlap."""
        gap = self.beta**2 - (1 - self.rho)
        # On the boundary (β = 0.2, ρ = 0.96), what is left of the difference is rounding in ρ.
        return gap if self.rho == 1 or gap > math.ulp(1.0) else 0.0

    @property
    def dependence_signal(self) -> float:
        return self.beta * self.nu

    @property
    def covariances_overlap(self) -> bool:
        """Proposition 6.1: whether some covariance is open to both directions."""
        return self.covariance_signal == 0

    @property
    def signal(self) -> float:
        return math.hypot(self.covariance_signal, self.dependence_signal)

    def rate(self, level: float) -> float:
        """Theorem 3.1, up to its constant: the n at which the least error is `level`."""
        require(0 < level < 1, "level", level, "in (0, 1)")
        return -math.log(level) / self.signal**2 if self.signal else math.inf

    @property
    def favours_covariance(self) -> bool:
        """The regime: which branch Proposition 9.4 takes."""
        return self.covariance_signal >= self.dependence_signal

    @property
    def eigenvalue_bounds(self) -> tuple[float, float]:
        """λ₋ and λ₊ of Section 9. An edge of 1 attains both, with both variances at ρ and at 1."""
        return self.rho * (3 - math.sqrt(5)) / 2, (3 + math.sqrt(5)) / 2
