"""Confidence intervals for a regression slope, where the noise may grow with |x|."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Regression:
    n: int
    gamma: float = 0.0
    """The noise has the standard deviation |x|^gamma."""
    metrics = ("cover",)

    def sample(self, rng):
        x, noise = rng.standard_normal((2, self.n))
        return (x, 0.5 * x + abs(x) ** self.gamma * noise), 0.5

    def score(self, estimate, truth):
        low, high = estimate["low"], estimate["high"]
        return {"cover": low <= truth <= high}


def classical(data):
    slope, x, residuals = least_squares(*data)
    return student(slope, np.sqrt(residuals @ residuals / (len(x) - 2) / (x @ x)), len(x))


def sandwich(data):
    slope, x, residuals = least_squares(*data)
    return student(slope, np.linalg.norm(x * residuals) / (x @ x), len(x))


def bootstrap(data, rng, resamples=199):
    x, y = data
    pairs = rng.integers(len(x), size=(resamples, len(x)))
    slopes, _, _ = least_squares(x[pairs], y[pairs])
    low, high = np.quantile(slopes, [0.025, 0.975])
    return {"slope": least_squares(x, y)[0], "se": slopes.std(ddof=1), "low": low, "high": high}


def hc3(data):
    slope, x, residuals = least_squares(*data)
    leverage = 1 / len(x) + x**2 / (x @ x)
    return student(slope, np.linalg.norm(x * residuals / (1 - leverage)) / (x @ x), len(x))


def least_squares(x, y):
    """Return the slope, the centred x and the residuals, along the last axis."""
    x, y = x - x.mean(axis=-1, keepdims=True), y - y.mean(axis=-1, keepdims=True)
    slope = np.vecdot(x, y) / np.vecdot(x, x)
    return slope, x, y - slope[..., None] * x


def student(slope, se, n):
    half = stdtrit(n - 2, 0.975) * se
    return {"slope": slope, "se": se, "low": slope - half, "high": slope + half}
