"""The quick form of the benchmark `real_estimators`, and a check of its shortcuts."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import limits
import textbook

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def outcomes():
    designs = [(8, 300), (8, 10_000), (13, 10_000)]
    tables = [
        limits.outcomes(name, *design, 1, seed=1) for name in textbook.ALL for design in designs
    ]
    return pd.concat(tables)


def test_the_limit_covers_where_the_slope_does_not(outcomes):
    assert outcomes["covers"].mean() >= 0.94
    assert outcomes["slope_covers"].mean() < 0.5


@pytest.mark.parametrize(("count", "widest"), [(8, 0.07), (13, 0.025)])
def test_intervals_are_not_wide_for_nothing(outcomes, count, widest):
    chosen = outcomes.query(f"theory and trials == 10_000 and values == {count}")
    assert chosen["half_width"].median() <= widest


def test_predictions_and_floors_cover(outcomes):
    assert outcomes["predicted"].mean() >= 0.9
    assert outcomes["floor"].mean() >= 0.8  # there are only 6 samples


def test_a_wrong_theory_is_refuted_and_a_true_one_is_not(outcomes):
    assert outcomes.query("values == 13")["caught"].mean() >= 0.88  # all but 2 of the 18
    assert outcomes["refuted"].sum() == 0


def least_squares(rng, n, p=10):
    return (np.linalg.lstsq(rng.normal(size=(n, p)), rng.normal(size=n))[0] ** 2).sum()


def kernel_density(rng, n):
    grid, width = np.linspace(-6, 6, 121), 1.06 * n**-0.2
    estimate = np.exp(-(((grid - rng.normal(size=(n, 1))) / width) ** 2) / 2).mean(axis=0) / width
    return np.trapezoid((estimate - np.exp(-(grid**2) / 2)) ** 2, grid) / (2 * np.pi)


def histogram(rng, n):
    heights = np.histogram(np.sqrt(rng.random(n)), 8, (0, 1), density=True)[0]
    return np.mean((np.repeat(heights, 100) - 2 * (np.arange(800) + 0.5) / 800) ** 2)


def kolmogorov(rng, n):
    gaps = np.sort(rng.random(n)) - np.arange(n) / n
    return max(gaps.max(), 1 / n - gaps.min())


def entropy(rng, n):
    counts = np.bincount((8 * np.sqrt(rng.random(n))).astype(int))
    return (special.entr(counts / n).sum() - special.entr(textbook.BINS).sum()) ** 2


def classifier(rng, n):
    new = rng.normal()
    return (new > 0) != (new > rng.normal(size=n).mean())


def box_kernel(rng, n):
    return (np.mean(abs(rng.normal(size=n)) < n**-0.2) * n**0.2 / 2 - (2 * np.pi) ** -0.5) ** 2


LITERAL = {
    "Uniform maximum, absolute error": lambda rng, n: 1 - rng.random(n).max(),
    "Uniform maximum, squared error": lambda rng, n: (1 - rng.random(n).max()) ** 2,
    "Exponential rate": lambda rng, n: (1 / rng.exponential(size=n).mean() - 1) ** 2,
    "Least squares, p = 10": least_squares,
    "Cauchy median": lambda rng, n: np.median(rng.standard_cauchy(n)) ** 2,
    "Kolmogorov–Smirnov distance": kolmogorov,
    "Nearest neighbour, d = 5": lambda rng, n: np.linalg.norm(
        rng.normal(size=(n, 5)), axis=1
    ).min(),
    "Kernel density": kernel_density,
    "Histogram with 8 bins (a floor)": histogram,
    "Exponential median, for the mean (a floor)": (
        lambda rng, n: (np.median(rng.exponential(size=n)) - 1) ** 2
    ),
    "Worst of n means (√log n)": lambda rng, n: abs(rng.normal(size=(n, n)).mean(axis=0)).max(),
    "Plug-in classifier (0 or 1)": classifier,
    "Laplace median": lambda rng, n: np.median(rng.laplace(size=n)) ** 2,
    "Median where the density is |x|": (
        lambda rng, n: abs(np.median(rng.choice([-1, 1], n) * np.sqrt(rng.random(n))))
    ),
    "Box kernel at a point": box_kernel,
    "Plug-in entropy": entropy,
}


def assert_mean(errors, expected):
    assert abs(np.mean(errors) - expected) < 4 * stats.sem(errors)


@pytest.mark.parametrize("name", LITERAL)
def test_a_shortcut_has_the_mean_of_its_estimator(name):
    estimator, rng = textbook.ALL[name], np.random.default_rng(0)
    n = int(estimator.sizes(2)[-1])
    assert_mean([float(LITERAL[name](rng, n)) for _ in range(3000)], estimator.mean(n))
    assert_mean(estimator.draw(rng, n, 30_000), estimator.mean(n))


def test_the_sample_complexities_are_those_of_the_estimators():
    rng = np.random.default_rng(0)
    test, regression = (textbook.ALL[name] for name in textbook.ALL if name not in LITERAL)
    n = round(test.needed(0.125))
    samples = rng.normal(0.125, 1, (5000, n))
    misses = stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue > 0.05
    for errors in (1.0 * misses, test.draw(rng, n, 0.125, 30_000)):
        assert_mean(errors, test.level)
    n = regression.needed(10)
    for errors in (
        [least_squares(rng, n) for _ in range(2000)],
        regression.draw(rng, n, 10, 30_000),
    ):
        assert_mean(errors, regression.level)
