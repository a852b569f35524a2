"""A direction rule of one's own, and an estimator that neither paper knows."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm


def third_moments(data, rng):
    """With a skewed cause, E[x²y] outweighs E[xy²]."""
    x, y = ((column - column.mean()) / column.std() for column in (data.x, data.y))
    return abs(np.mean(x * x * y)) > abs(np.mean(x * y * y))


@dataclass(frozen=True)
class Density:
    """The standard normal density at 0."""

    n: int
    metrics = ("squared_error",)

    def sample(self, rng):
        return rng.standard_normal(self.n), norm.pdf(0)

    def score(self, estimate, truth):
        return {"squared_error": (estimate - truth) ** 2}

    def theory(self, estimator):
        return {"decay": self.n ** (-4 / 5), "sharp": True}


def kernel(data, rng, scale=0.3):
    bandwidth = scale * len(data) ** (-1 / 5)
    return np.exp(-((data / bandwidth) ** 2) / 2).mean() / (bandwidth * np.sqrt(2 * np.pi))
