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
from ratesweep.tasks.rgg.points import Points


def centered(data: Floats, rng: np.random.Generator) -> float:
    """‖HΔH‖"""
    return _operator_norm(data, rng, 1.0)


def uncentered(data: Floats, rng: np.random.Generator) -> float:
    """‖Δ‖"""
    return _operator_norm(data, rng, 0.0)


@dataclass(frozen=True)
class QuadraticTerm(Points):
    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("norm_over_n",)
    estimators: ClassVar[Mapping[str, Estimator]] = {"centered": centered, "uncentered": uncentered}

    def sample(self, rng: np.random.Generator) -> tuple[Floats, None]:
        return self.draw(rng), None

    def score(self, estimate: float, truth: None) -> dict[str, float]:
        return {"norm_over_n": estimate / self.n}

    def theory(self, estimator: Estimator) -> Rate | None:
        if estimator is uncentered:
            return Rate(floor=theory.effective_dimension(self.variances) ** -0.5, sharp=True)
        # Of the bound's vanishing terms, the one that leads as d grows. The rest fall faster,
        # so the slope of their sum, whose constants are unknown, would reject a true bound.
        rank = theory.stable_rank(self.variances)
        decay = theory.tau(self.variances, 1) * math.sqrt(math.log(self.n) / (self.n * rank))
        floor = theory.centred_quadratic_bound(self.variances, self.n)[1]
        return Rate(decay=decay, floor=floor, sharp=False) if estimator is centered else None

    def memory_bytes(self) -> int:
        return 8 * (self.n * (3 * self.d + 30) + self.d**2)


def _operator_norm(points: Floats, rng: np.random.Generator, centring: float) -> float:
    """Δv is xᵢᵀ(Σⱼ vⱼxⱼxⱼᵀ)xᵢ, less two corrections, so Δ is never formed."""
    n, diagonal = len(points), np.square(points).sum(axis=1) ** 2 - 1

    def apply(vector: Floats) -> Floats:
        vector = vector.ravel() - centring * vector.mean()
        image = np.einsum("ij,ij->i", points @ (points.T * vector @ points), points)
        image -= vector.sum() + diagonal * vector
        return np.asarray(image - centring * image.mean())

    operator = LinearOperator((n, n), apply, dtype=float)
    return float(abs(eigsh(operator, 1, v0=rng.standard_normal(n), tol=1e-6)[0][0]))
