"""The `rgg` experiment: Gaussian points, joined where their inner product passes a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ratesweep.tasks.errors import require, unknown
from ratesweep.tasks.protocol import Estimator, Floats, Rate
from ratesweep.tasks.rgg import theory
from ratesweep.tasks.rgg.estimators import block_width, spectral
from ratesweep.tasks.rgg.graph import Graph
from ratesweep.tasks.rgg.threshold import threshold

_LARGEST_D = 100_000


@dataclass(frozen=True)
class GeometricGraph:
    """n points from N(0, Σ) in d dimensions. The truth is the points, scaled so that τ₂ = 1."""

    n: int
    d: int = 16
    density: float = 0.3
    spectrum: str = "isotropic"
    decay: float = 0.5
    """The shape of `power_law`, whose i-th eigenvalue is i^(−decay)."""
    spike: float = 4.0
    """The shape of `spiked`: its first eigenvalue over each of the others."""

    version: ClassVar[int] = 1
    metrics: ClassVar[tuple[str, ...]] = ("mse",)
    estimators: ClassVar[Mapping[str, Estimator]] = {"spectral": spectral}

    def __post_init__(self) -> None:
        require(self.n >= 2, "n", self.n, "at least 2")
        require(1 <= self.d <= _LARGEST_D, "d", self.d, f"from 1 to {_LARGEST_D}")
        require(0 < self.density < 1, "density", self.density, "in (0, 1)")
        require(0 <= self.decay <= 10, "decay", self.decay, "from 0 to 10")
        require(1 <= self.spike <= 1e12, "spike", self.spike, "from 1 to 1e12")
        if self.spectrum not in theory.SPECTRA:
            raise unknown("spectrum", self.spectrum, theory.SPECTRA)

    @cached_property
    def variances(self) -> Floats:
        values = theory.variances(self.spectrum, self.d, decay=self.decay, spike=self.spike)
        values.flags.writeable = False
        return values

    @cached_property
    def threshold(self) -> float:
        """t = ζ/√τ₂, at which an edge has probability `density`."""
        return threshold(tuple(self.variances.tolist()), self.density)

    def sample(self, rng: np.random.Generator) -> tuple[Graph, Floats]:
        points = rng.standard_normal((self.n, self.d))
        points *= np.sqrt(self.variances)
        points.flags.writeable = False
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

    def theory(self, estimator: Estimator) -> Rate:
        decay, floor = theory.error_bound(self.variances, self.n)
        return Rate(decay=decay, floor=floor, sharp=False)

    def memory_bytes(self) -> int:
        """The bits, and about 20 blocks of float32 for the eigensolver and the points."""
        return self.n**2 // 8 + 20 * 4 * self.n * block_width(self.d)
