"""Gaussian points with a chosen spectrum, which both experiments on the graph paper draw."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ratesweep.tasks.errors import require, unknown
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg import theory


@dataclass(frozen=True)
class GaussianPoints:
    """The parameters of n points from N(0, Σ) in d dimensions, scaled so that τ₂ = 1."""

    n: int
    d: int = 16
    spectrum: str = "isotropic"
    decay: float = 0.5
    """The shape of `power_law`, whose i-th eigenvalue is i^(−decay)."""
    spike: float = 4.0
    """The shape of `spiked`: its first eigenvalue over each of the others."""

    limits: ClassVar[Mapping[str, float]] = {"n": math.inf, "d": math.inf}

    def __post_init__(self) -> None:
        require(self.n >= 2, "n", self.n, "at least 2")
        require(1 <= self.d <= theory.LARGEST_D, "d", self.d, f"from 1 to {theory.LARGEST_D}")
        require(0 <= self.decay <= 10, "decay", self.decay, "from 0 to 10")
        require(1 <= self.spike <= 1e12, "spike", self.spike, "from 1 to 1e12")
        if self.spectrum not in theory.SPECTRA:
            raise unknown("spectrum", self.spectrum, theory.SPECTRA)

    @cached_property
    def variances(self) -> Floats:
        """The eigenvalues of Σ, largest first."""
        values = theory.variances(self.spectrum, self.d, decay=self.decay, spike=self.spike)
        values.flags.writeable = False
        return values

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return the points, one a row, read-only."""
        points = rng.standard_normal((self.n, self.d))
        points *= np.sqrt(self.variances)
        points.flags.writeable = False
        return points
