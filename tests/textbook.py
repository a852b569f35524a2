"""Real estimators with proven rates, each drawn from the exact law of its error.

That makes 10,000 trials at n = 100,000 as cheap as at n = 10. `test_textbook.py` holds the
shortcuts against the estimators themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import integrate, special, stats


@dataclass(frozen=True)
class Estimator:
    """`draw(rng, n, shape)` gives errors, and `mean(n)` is their exact mean."""

    draw: Callable
    mean: Callable
    least: int
    exponent: float
    log_power: float = 0.0
    floor: float = 0.0
    odd: bool = False

    def sizes(self, count):
        return (self.least - self.odd) * 2 ** np.arange(count) + self.odd


def mean_over(law, function):
    """By quadrature over the law's quantiles."""
    return integrate.quad(lambda u: function(law.ppf(u)), 0, 1, limit=200)[0]


def cauchy_error(u):
    return np.tan(np.pi * (u - 0.5)) ** 2


def distance_in_5d(u):
    return np.sqrt(2 * special.gammaincinv(2.5, u))


def kernel_mise(n):
    """Of a Gaussian kernel on standard normal data, with the normal reference bandwidth."""
    h = 1.06 * n**-0.2
    terms = 1 / (n * h) + (1 - 1 / n) / np.sqrt(1 + h * h) - 2**1.5 / np.sqrt(2 + h * h) + 1
    return terms / (2 * np.sqrt(np.pi))


_KS_TABLES = {}


def ks_table(n):
    """The distribution function on a grid, as SciPy's own sampler takes a millisecond a draw."""
    if n not in _KS_TABLES:
        grid = np.linspace(0, min(1, 2.8 / np.sqrt(n)), 200)
        _KS_TABLES[n] = stats.kstwo(n).cdf(grid), grid
    return _KS_TABLES[n]


TUNED_ON = {
    "Uniform maximum, absolute error": Estimator(
        lambda rng, n, shape: rng.beta(1, n, shape), lambda n: 1 / (n + 1), 8, -1
    ),
    "Uniform maximum, squared error": Estimator(
        lambda rng, n, shape: rng.beta(1, n, shape) ** 2, lambda n: 2 / (n + 1) / (n + 2), 8, -2
    ),
    "Exponential rate": Estimator(
        lambda rng, n, shape: (n / rng.gamma(n, size=shape) - 1) ** 2,
        lambda n: (n + 2) / (n - 1) / (n - 2),
        8,
        -1,
    ),
    "Least squares, p = 10": Estimator(
        lambda rng, n, shape: rng.chisquare(10, shape) / rng.chisquare(n - 9, shape),
        lambda n: 10 / (n - 11),
        16,
        -1,
    ),
    "Cauchy median": Estimator(
        lambda rng, n, shape: cauchy_error(rng.beta((n + 1) / 2, (n + 1) / 2, shape)),
        lambda n: mean_over(stats.beta((n + 1) / 2, (n + 1) / 2), cauchy_error),
        9,
        -1,
        odd=True,
    ),
    "Kolmogorov–Smirnov distance": Estimator(
        lambda rng, n, shape: np.interp(rng.random(shape), *ks_table(n)),
        lambda n: np.trapezoid(1 - ks_table(n)[0], ks_table(n)[1]),
        8,
        -0.5,
    ),
    "Nearest neighbour, d = 5": Estimator(
        lambda rng, n, shape: distance_in_5d(rng.beta(1, n, shape)),
        lambda n: mean_over(stats.beta(1, n), distance_in_5d),
        16,
        -0.2,
    ),
    "Kernel density": Estimator(
        lambda rng, n, shape: kernel_mise(n) * rng.chisquare(4, shape) / 4, kernel_mise, 32, -0.8
    ),
}
