"""The `rgg` experiment: Gaussian points, joined where their inner product passes a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ratesweep.tasks.errors import require
from ratesweep.tasks.protocol import Estimator, Floats, Rate
from ratesweep.tasks.rgg import theory
from ratesweep.tasks.rgg.estimators import ESTIMATORS
from ratesweep.tasks.rgg.graph import Graph
from ratesweep.tasks.rgg.points import Points
from ratesweep.tasks.rgg.spectrum import block_width
from ratesweep.tasks.rgg.threshold import threshold


@dataclass(frozen=True)
class GeometricGraph(Points):
    """The truth is the points."""

    density: float = 0.3

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("mse",)
    estimators: ClassVar[Mapping[str, Estimator]] = ESTIMATORS

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.density < 1, "density", self.density, "in (0, 1)")

    @cached_property
    def threshold(self) -> float:
        """t = ζ/√τ₂, at which an edge has probability `density`."""
        return threshold(tuple(self.variances.tolist()), self.density)

    def sample(self, rng: np.random.Generator) -> tuple[Graph, Floats]:
        points = self.draw(rng)
        return Graph.from_points(points, self.threshold), points

    def score(self, estimate: Any, truth: Floats) -> dict[str, float]:
        """Definition 1, ‖YYᵀ − XXᵀ‖² / n², without an n × n matrix."""
        factors = np.asarray(estimate, dtype=float)
        if factors.ndim != 2 or len(factors) != self.n:
            raise TypeError(
                f"The estimate must be factors with {self.n} rows, not shape {factors.shape}."
            )
        own, cross, true = (
            np.square(left.T @ right).sum()
            for left, right in ((factors, factors), (factors, truth), (truth, truth))
        )
        return {"mse": max(float(own - 2 * cross + true), 0.0) / self.n**2}

    def check_estimator(self, estimator: Estimator, options: Mapping[str, Any]) -> None:
        if estimator in ESTIMATORS.values() and (rank := options.get("rank")) is not None:
            whole = type(rank) is int and 1 <= rank <= theory.LARGEST_D
            require(whole, "rank", rank, f"a whole number from 1 to {theory.LARGEST_D}")

    def theory(self, estimator: Estimator) -> Rate:
        """Theorem 1 is about `spectral`. Every other estimator is held against the same bound."""
        decay, floor = theory.error_bound(self.variances, self.n)
        needed = theory.vertices_bound(self.variances)
        return Rate(decay=decay, floor=floor, sample_complexity=needed, sharp=False)

    def memory_bytes(self) -> int:
        """The bits, and about 20 blocks of float32 for the eigensolver and the points."""
        return self.n**2 // 8 + 20 * 4 * self.n * block_width(self.n, self.d)
