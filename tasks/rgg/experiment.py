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
from ratesweep.tasks.rgg.points import GaussianPoints
from ratesweep.tasks.rgg.spectrum import block_width
from ratesweep.tasks.rgg.threshold import threshold

# The room that the eigensolver and the points take, in blocks. The benchmark `large_graph` and
# `test_reference_error_and_no_dense_matrix` hold it against the measured peak.
_BLOCKS_HELD = 20


@dataclass(frozen=True)
class GeometricGraph(GaussianPoints):
    """The experiment whose data is the graph, and whose truth is the points."""

    density: float = 0.3

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("mse",)
    estimators: ClassVar[Mapping[str, Estimator]] = ESTIMATORS

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.density < 1, "density", self.density, "in (0, 1)")

    @cached_property
    def threshold(self) -> float:
        """The threshold t = ζ/√τ₂ at which an edge has probability `density`."""
        return threshold(tuple(self.variances.tolist()), self.density)

    def sample(self, rng: np.random.Generator) -> tuple[Graph, Floats]:
        """Return a graph, and the points that it was made from."""
        points = self.draw(rng)
        return Graph.from_points(points, self.threshold), points

    def score(self, estimate: Any, truth: Floats) -> dict[str, float]:
        """Return the error of Definition 1, ‖YYᵀ − XXᵀ‖² / n², without an n × n matrix."""
        factors = np.asarray(estimate, dtype=float)
        if factors.ndim != 2 or len(factors) != self.n:
            raise TypeError(
                f"The estimate must be factors with {self.n} rows, not shape {factors.shape}."
            )
        estimate_term = np.square(factors.T @ factors).sum()
        cross_term = np.square(factors.T @ truth).sum()
        truth_term = np.square(truth.T @ truth).sum()
        squared_error = float(estimate_term - 2 * cross_term + truth_term)
        return {"mse": max(squared_error, 0.0) / self.n**2}  # rounding can leave it below 0

    def check_estimator(self, estimator: Estimator, options: Mapping[str, Any]) -> None:
        """Refuse a `rank` that a built-in estimator cannot take."""
        rank = options.get("rank")
        if estimator in ESTIMATORS.values() and rank is not None:
            whole = type(rank) is int and 1 <= rank <= theory.LARGEST_D
            require(whole, "rank", rank, f"a whole number from 1 to {theory.LARGEST_D}")

    def theory(self, estimator: Estimator) -> Rate:
        """Return the bound of Theorem 1. It is about `spectral`, but all are held against it."""
        decay, floor = theory.error_bound(self.variances, self.n)
        needed = theory.vertices_bound(self.variances)
        return Rate(decay=decay, floor=floor, sample_complexity=needed, sharp=False)

    def memory_bytes(self) -> int:
        """Return a trial's peak memory: the graph's bits, and some blocks of float32."""
        block_bytes = 4 * self.n * block_width(self.n, self.d)
        return self.n**2 // 8 + _BLOCKS_HELD * block_bytes
