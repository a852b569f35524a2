"""The class of laws that Theorem 3.1 is about, and what the theorem says of it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ModelClass:
    """Edges in [β, 1] in size, NG at least ν, noise variances in [ρ, 1]. A rule may know this."""

    beta: float
    nu: float
    rho: float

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
    def favours_covariance(self) -> bool:
        """Which branch Proposition 9.4 takes."""
        return self.covariance_signal >= self.dependence_signal

    @property
    def eigenvalue_bounds(self) -> tuple[float, float]:
        """λ₋ and λ₊ of Section 9. An edge of 1 attains both, with both variances at ρ and at 1."""
        return self.rho * (3 - math.sqrt(5)) / 2, (3 + math.sqrt(5)) / 2
