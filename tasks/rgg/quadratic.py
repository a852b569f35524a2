"""The `quadratic` experiment: the key step of Section 5.3, measured.

Δ has the entries ⟨xᵢ, xⱼ⟩²/τ₂ − 1 off its diagonal. Its operator norm is as large as the signal's
(equation 47), and double centring makes it small (Proposition 11).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from ratesweep.tasks.protocol import Estimator, Floats, Rate
from ratesweep.tasks.rgg import theory
from ratesweep.tasks.rgg.points import GaussianPoints


def centered(data: Floats, rng: np.random.Generator) -> float:
    """Return the operator norm ‖HΔH‖."""
    return _operator_norm(data, rng, centre=True)


def uncentered(data: Floats, rng: np.random.Generator) -> float:
    """Return the operator norm ‖Δ‖."""
    return _operator_norm(data, rng, centre=False)


@dataclass(frozen=True)
class QuadraticTerm(GaussianPoints):
    """The experiment whose data is the points, and whose "estimators" are two norms of Δ."""

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("norm_over_n",)
    estimators: ClassVar[Mapping[str, Estimator]] = {"centered": centered, "uncentered": uncentered}

    def sample(self, rng: np.random.Generator) -> tuple[Floats, None]:
        """Return the points. There is no truth to hold a norm against."""
        return self.draw(rng), None

    def score(self, estimate: float, truth: None) -> dict[str, float]:
        """Return the norm over n."""
        return {"norm_over_n": estimate / self.n}

    def theory(self, estimator: Estimator) -> Rate | None:
        """Return equation 47 for `uncentered`, and Proposition 11 for `centered`."""
        if estimator is uncentered:
            return Rate(floor=theory.effective_dimension(self.variances) ** -0.5, sharp=True)
        if estimator is not centered:
            return None
        # Of the bound's vanishing terms, the one that leads as d grows. The rest fall faster,
        # so the slope of their sum, whose constants are unknown, would reject a true bound.
        rank = theory.stable_rank(self.variances)
        decay = theory.tau(self.variances, 1) * math.sqrt(math.log(self.n) / (self.n * rank))
        floor = theory.centred_quadratic_bound(self.variances, self.n).floor
        return Rate(decay=decay, floor=floor, sharp=False)

    def memory_bytes(self) -> int:
        """Return a trial's peak memory: 3 arrays like the points, 30 vectors, and a d × d."""
        return 8 * (self.n * (3 * self.d + 30) + self.d**2)


def _operator_norm(points: Floats, rng: np.random.Generator, *, centre: bool) -> float:
    """Return the norm of Δ or HΔH, without forming either.

    Entry i of Δv is xᵢᵀ(Σⱼ vⱼxⱼxⱼᵀ)xᵢ − Σⱼ vⱼ, less what those sums take from the diagonal.
    """
    n = len(points)
    diagonal = np.square(points).sum(axis=1) ** 2 - 1

    def multiply(vector: Floats) -> Floats:
        vector = vector.ravel()
        if centre:
            vector = vector - vector.mean()
        weighted_moments = (points.T * vector) @ points
        image: Floats = np.einsum("ij,ij->i", points @ weighted_moments, points)
        image -= vector.sum() + diagonal * vector
        if centre:
            image -= image.mean()
        return image

    operator = LinearOperator((n, n), multiply, dtype=float)
    values, _ = eigsh(operator, 1, v0=rng.standard_normal(n), tol=1e-6)
    return float(abs(values[0]))
