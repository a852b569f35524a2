"""This is the class of laws that Theorem 3.1 is about, and what the theorem says of it."""

import math
from dataclasses import dataclass

from ratesweep.tasks.errors import require


@dataclass(frozen=True)
class ModelClass:
    """The class has edges in [β, 1] in size, NG of at least ν, and noise variances in [ρ, 1].

    A rule may know the class, though not the law within it.
    """

    beta: float
    nu: float
    rho: float

    def __post_init__(self) -> None:
        require(0 < self.beta <= 1, "beta", self.beta, "in (0, 1]")
        require(self.nu >= 0, "nu", self.nu, "at least 0")
        require(0 < self.rho <= 1, "rho", self.rho, "in (0, 1]")

    @property
    def covariance_signal(self) -> float:
        """Return d_β, which is zero exactly when the two covariance classes overlap."""
        gap = self.beta**2 - (1 - self.rho)
        if self.rho == 1:
            return gap
        # On the boundary (β = 0.2, ρ = 0.96), what is left of the difference is rounding in ρ.
        return gap if gap > math.ulp(1.0) else 0.0

    @property
    def dependence_signal(self) -> float:
        """Return βν, the order of the wrong regression's score."""
        return self.beta * self.nu

    @property
    def covariances_overlap(self) -> bool:
        """Say whether some covariance is open to both directions (Proposition 6.1)."""
        return self.covariance_signal == 0

    @property
    def signal(self) -> float:
        """Return √(d_β² + β²ν²), the two signals together."""
        return math.hypot(self.covariance_signal, self.dependence_signal)

    def rate(self, level: float) -> float:
        """Return the n at which the least error is `level`, up to a constant (Theorem 3.1)."""
        require(0 < level < 1, "level", level, "in (0, 1)")
        return -math.log(level) / self.signal**2 if self.signal else math.inf

    @property
    def favours_covariance(self) -> bool:
        """Say whether d_β ≥ βν. This is the regime, by which Proposition 9.4 takes its branch."""
        return self.covariance_signal >= self.dependence_signal

    @property
    def eigenvalue_bounds(self) -> tuple[float, float]:
        """Return λ₋ and λ₊ of Section 9. An edge of 1 attains them, with variances ρ and 1."""
        return self.rho * (3 - math.sqrt(5)) / 2, (3 + math.sqrt(5)) / 2
