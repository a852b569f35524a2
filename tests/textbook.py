"""Real estimators with proven rates, each drawn from the exact law of its error.

That makes 10,000 trials at n = 100,000 as cheap as at n = 10. `test_textbook.py` holds the
shortcuts against the estimators themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import integrate, optimize, special, stats

import planted

FARTHER = 8
"""A prediction is made this many times beyond the last value."""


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

    @property
    def options(self):
        return {"mean": True}

    def sizes(self, count):
        return (self.least - self.odd) * 2 ** np.arange(count) + self.odd

    def results(self, rng, count, trials):
        sizes = self.sizes(count)
        errors = np.array([self.draw(rng, n, trials) for n in sizes.tolist()])
        return planted.dataset(lambda shape, n: errors, {"n": sizes}, trials)

    def with_theory(self, results, exponent):
        n, ones = results["n"], results["requested"] * 0 + 1.0
        decay = ones * n ** float(exponent) * np.log(n) ** self.log_power
        return results.assign(theory_decay=decay, theory_floor=ones * self.floor, theory_sharp=ones)

    def beyond(self, count):
        """Where to predict, and the truth there."""
        n = int(self.sizes(count)[-1] - self.odd) * FARTHER + self.odd
        return {"n": n}, self.mean(n)


@dataclass(frozen=True)
class Complexity:
    """N* along a parameter x. `draw(rng, n, x, shape)` gives errors, and `needed(x)` is N*."""

    draw: Callable
    needed: Callable
    first: float
    limit: float
    level: float
    exponent: float
    floor = 0.0

    @property
    def options(self):
        return {"level": self.level}

    def values(self, count):
        return self.first * (2.0 if self.limit else 0.5) ** np.arange(count)

    def results(self, rng, count, trials):
        """Each value has trials at the powers of 2 that lie within a factor of 5 of its N*."""
        values = self.values(count)
        needed = np.array([self.needed(x) for x in values])
        sizes = 2 ** np.arange(2, np.log2(5 * needed.max())).astype(int)
        near = abs(np.log(sizes[:, None] / needed)) < np.log(5)
        errors = np.full((*near.shape, trials), np.nan)
        for row, column in np.argwhere(near):
            errors[row, column] = self.draw(rng, sizes[row], values[column], trials)
        results = planted.dataset(lambda shape, n, x: errors, {"n": sizes, "x": values}, trials)
        results["requested"][0] = trials * near
        results["status"][0] = near[..., None]
        return results.assign_attrs(limits=f'{{"x": "{self.limit}"}}')

    def with_theory(self, results, exponent):
        ones = results["requested"] * 0 + 1.0
        rate = ones * results["x"] ** float(exponent)
        return results.assign(theory_sample_complexity=rate, theory_sharp=ones)

    def beyond(self, count):
        x = self.values(count)[-1] * (FARTHER if self.limit else 1 / FARTHER)
        return {"x": x}, self.needed(x)


def mean_over(law, function):
    """By quadrature over the law's quantiles."""
    return integrate.quad(lambda u: function(law.ppf(u)), 0, 1, limit=200)[0]


def of_median(error, least, exponent, floor=0.0):
    """The median of an odd number of draws, from its error as a function of its quantile."""

    def draw(rng, n, shape):
        return error(rng.beta((n + 1) / 2, (n + 1) / 2, shape))

    def mean(n):
        return mean_over(stats.beta((n + 1) / 2, (n + 1) / 2), error)

    return Estimator(draw, mean, least, exponent, floor=floor, odd=True)


def distance_in_5d(u):
    return np.sqrt(2 * special.gammaincinv(2.5, u))


def kernel_mise(n):
    """Of a Gaussian kernel on standard normal data, with the normal reference bandwidth."""
    h = 1.06 * n**-0.2
    terms = 1 / (n * h) + (1 - 1 / n) / np.sqrt(1 + h * h) - 2**1.5 / np.sqrt(2 + h * h) + 1
    return terms / (2 * np.sqrt(np.pi))


@cache
def ks_table(n):
    """The distribution function on a grid, as SciPy's own sampler takes a millisecond a draw."""
    grid = np.linspace(0, min(1, 2.8 / np.sqrt(n)), 200)
    return stats.kstwo(n).cdf(grid), grid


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
    "Cauchy median": of_median(lambda u: np.tan(np.pi * (u - 0.5)) ** 2, 9, -1),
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
"""The method's constants were chosen on these, and on planted laws."""


BINS = np.diff(np.linspace(0, 1, 9) ** 2)
"""The chances of eight equal bins under the density 2x."""


def histogram_error(rng, n, shape):
    """The integrated squared error. The steps miss the slope by 1/192, whatever n is."""
    return 8 * ((rng.multinomial(n, BINS, shape) / n - BINS) ** 2).sum(axis=-1) + 1 / 192


def entropy_error(rng, n, shape):
    return (
        special.entr(rng.multinomial(n, BINS, shape) / n).sum(axis=-1) - stats.entropy(BINS)
    ) ** 2


@cache
def entropy_risk(n):
    """It has no closed form. A million trials leave an error of 0.15%."""
    return entropy_error(np.random.default_rng(0), n, 10**6).mean()


def worst_of_n_means(n, u):
    """The quantile u of the largest error among n means, each of n standard normal draws."""
    return -special.ndtri(-np.expm1(np.log(u) / n) / 2) / np.sqrt(n)


def box_kernel(n):
    """The window's width, 2n^(−1/5), and the chance that a standard normal draw falls in it."""
    return 2 * n**-0.2, special.erf(n**-0.2 / np.sqrt(2))


def box_error(rng, n, shape):
    width, chance = box_kernel(n)
    return (rng.binomial(n, chance, shape) / n / width - stats.norm.pdf(0)) ** 2


def box_risk(n):
    width, chance = box_kernel(n)
    return chance * (1 - chance) / n / width**2 + (chance / width - stats.norm.pdf(0)) ** 2


def disagrees(rng, n, shape):
    """Whether a new normal draw lies between the true mean and that of n draws."""
    new, estimate = rng.normal(size=shape), rng.normal(size=shape) / np.sqrt(n)
    return 1.0 * ((new > 0) != (new > estimate))


def t_test_misses(rng, n, effect, shape):
    """Of the one-sided test at 5%."""
    spread = np.sqrt(rng.chisquare(n - 1, shape) / (n - 1))
    return 1.0 * (rng.normal(effect * np.sqrt(n), 1, shape) < special.stdtrit(n - 1, 0.95) * spread)


@cache
def t_test_size(effect):
    """The n for a power of 80%."""

    def excess(n):
        return stats.nct.cdf(special.stdtrit(n - 1, 0.95), n - 1, effect * np.sqrt(n)) - 0.2

    return optimize.brentq(excess, 4 / effect**2, 16 / effect**2)


HELD_OUT = {
    "Histogram with 8 bins (a floor)": Estimator(
        histogram_error, lambda n: 8 * (1 - BINS @ BINS) / n + 1 / 192, 32, -1, floor=1 / 192
    ),
    "Exponential median, for the mean (a floor)": of_median(
        lambda u: (np.log1p(-u) + 1) ** 2, 3, -1, floor=(1 - np.log(2)) ** 2
    ),
    "Worst of n means (√log n)": Estimator(
        lambda rng, n, shape: worst_of_n_means(n, rng.random(shape)),
        lambda n: mean_over(stats.uniform, lambda u: worst_of_n_means(n, u)),
        8,
        -0.5,
        log_power=0.5,
    ),
    "Plug-in classifier (0 or 1)": Estimator(
        disagrees, lambda n: np.arctan(n**-0.5) / np.pi, 4, -0.5
    ),
    "t-test: N* in the effect": Complexity(t_test_misses, t_test_size, 0.5, 0, 0.2, -2),
    "Least squares: N* in p": Complexity(
        lambda rng, n, p, shape: rng.chisquare(p, shape) / rng.chisquare(n - p + 1, shape),
        lambda p: 11 * p + 1,
        *(2, np.inf, 0.1, 1),
    ),
    "Laplace median": of_median(lambda u: np.log(2 * np.minimum(u, 1 - u)) ** 2, 9, -1),
    "Median where the density is |x|": of_median(lambda u: np.sqrt(abs(2 * u - 1)), 9, -0.25),
    "Box kernel at a point": Estimator(box_error, box_risk, 32, -0.8),
    "Plug-in entropy": Estimator(entropy_error, entropy_risk, 16, -1),
}
"""These were added once the constants were fixed."""

ALL = TUNED_ON | HELD_OUT
