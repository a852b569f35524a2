import math

import numpy as np
import pytest
from scipy import integrate, stats

from ratesweep.tasks import lingam
from ratesweep.tasks.lingam import Lingam, Sample, rules
from ratesweep.tasks.lingam.sources import SINE_NU_PER_EPSILON, SOURCES

import oracles


def error_rate(rule, experiment, trials):
    rng = np.random.default_rng(0)
    knows = {"experiment": experiment} if rule in (lingam.minimax, lingam.median_of_means) else {}
    draws = (experiment.sample(rng) for _ in range(trials))
    return np.mean([rule(data, rng, **knows) != truth for data, truth in draws])


def assert_rate(found, expected, trials):
    assert abs(found - expected) < 3.5 * math.sqrt(expected * (1 - expected) / trials)


def test_sine_constants():
    assert pytest.approx(0.19717665593337, rel=1e-12) == SINE_NU_PER_EPSILON
    assert SOURCES["sine"].largest_nu == pytest.approx(0.0304205669, rel=1e-8)


def test_sine_draws_follow_the_density_and_not_the_gaussian():
    draws = SOURCES["sine"].draw(np.random.default_rng(0), 400_000, 0.03)
    x = np.linspace(-9, 9, 20_001)
    cdf = integrate.cumulative_trapezoid(
        oracles.sine_density(x, 0.03 / 0.19717665593337), x, initial=0
    )
    assert stats.kstest(draws, lambda at: np.interp(at, x, cdf)).pvalue > 0.01
    assert stats.kstest(draws, "norm").pvalue < 1e-100


def test_the_table_never_changes_a_sign():
    rng = np.random.default_rng(3)
    gaussian, uniform = rng.standard_normal(500_000), rng.random(500_000)
    keep = oracles.sine_density(gaussian, 0.03 / SINE_NU_PER_EPSILON) / stats.norm.pdf(gaussian) / 2
    draws = SOURCES["sine"].draw(np.random.default_rng(3), 500_000, 0.03)
    np.testing.assert_array_equal(draws, np.where(uniform < keep, gaussian, -gaussian))


@pytest.mark.parametrize(("rho", "effect_variance"), [(0.5, 1.0), (1.0, 1.36)])
def test_the_pair_has_the_hard_covariance(rho, effect_variance):
    data, forward = Lingam(n=400_000, beta=0.6, rho=rho).sample(np.random.default_rng(0))
    cause, effect = (data.x, data.y) if forward else (data.y, data.x)
    np.testing.assert_allclose(np.cov(cause, effect), [[1, 0.6], [0.6, effect_variance]], atol=0.01)
    assert data.weights is None


@pytest.mark.parametrize(
    ("n", "blocks", "scale"), [(50, 8, 1), (700, 11, 1), (400, 8, 0.1), (400, 8, 3)]
)
def test_robust_scores_are_proposition_9_3(n, blocks, scale):
    """The scales 0.1 and 3 put the covariance outside the class, so that it is projected."""
    experiment = Lingam(n=n, beta=0.5)
    data, _ = experiment.sample(np.random.default_rng(n))
    x, y = data.x * scale, data.y * scale
    expected = oracles.robust_scores(x, y, blocks, *experiment.eigenvalue_bounds)
    np.testing.assert_allclose(
        rules.robust_scores(Sample(x, y), blocks, experiment), expected, rtol=1e-6
    )


@pytest.mark.parametrize(("b", "blocks"), [(1, 8), (11.5, 11), (1e9, 64)])
def test_the_block_count_follows_x(b, blocks):
    experiment = Lingam(n=4000, beta=0.5, nu=0.03)  # x = 0.9 b
    rng = np.random.default_rng(0)
    for _ in range(12):
        data = Sample(*rng.normal(size=(2, experiment.n)))
        forward, reverse = rules.robust_scores(data, blocks, experiment)
        assert lingam.median_of_means(data, rng, experiment, b) == (forward < reverse)


def test_eigenvalue_bounds_are_the_extremes_of_the_class():
    edges, variances = np.linspace(0.1, 1, 7), np.linspace(0.4, 1, 4)
    values = [
        np.linalg.eigvalsh([[s, a * s], [a * s, a * a * s + t]])
        for a in edges
        for s in variances
        for t in variances
    ]
    bounds = Lingam(n=9, beta=0.1, rho=0.4).eigenvalue_bounds
    assert bounds == pytest.approx((np.min(values), np.max(values)))


def test_sobolev_compares_the_two_standardised_regressions():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x, y = rng.normal(size=(2, 60)) * [[3], [0.1]] + [[100], [-5]]
        forward, reverse = (
            oracles.closed_form_score(
                stats.zscore(a), stats.zscore(b - np.polyval(np.polyfit(a, b, 1), a))
            )
            for a, b in ((x, y), (y, x))
        )
        assert lingam.sobolev(Sample(x, y), rng) == (forward < reverse)


@pytest.mark.parametrize("rule", [lingam.sobolev, lingam.median_of_means, lingam.covariance])
def test_every_rule_errs_half_the_time_on_gaussians(rule):
    assert_rate(error_rate(rule, Lingam(n=500, beta=0.5, nu=0), 600), 0.5, 600)


@pytest.mark.parametrize(
    ("rule", "experiment", "trials"),
    [
        (lingam.sobolev, Lingam(n=round(0.041 / 0.003**2), beta=0.1), 2000),
        (lingam.median_of_means, Lingam(n=round(0.42 / 0.003**2), beta=0.1), 600),
        (lingam.covariance, Lingam(n=round(10.8 / 0.3**4), beta=0.3, nu=0, rho=1), 4000),
        (lingam.minimax, Lingam(n=round(10.8 / 0.3**4), beta=0.3, nu=0, rho=1), 4000),
    ],
)
def test_the_error_is_one_in_twenty_at_the_reference_n(rule, experiment, trials):
    assert_rate(error_rate(rule, experiment, trials), 0.05, trials)


@pytest.mark.parametrize(("rho", "branch"), [(0.9159, "median_of_means"), (0.9191, "covariance")])
def test_minimax_switches_where_the_signals_are_equal(rho, branch):
    experiment = Lingam(n=100, beta=0.3, nu=0.03, rho=rho)  # βν = 0.009, and d_β = ρ − 0.91
    rng = np.random.default_rng(0)
    for data, _ in (experiment.sample(rng) for _ in range(20)):
        expected = (
            lingam.covariance(data, rng)
            if branch == "covariance"
            else lingam.median_of_means(data, rng, experiment)
        )
        assert lingam.minimax(data, rng, experiment) == expected


def test_ties_and_tiny_samples_go_to_a_fair_coin():
    rng, x = np.random.default_rng(0), np.arange(47.0)
    assert_rate(np.mean([lingam.covariance(Sample(x, -x), rng) for _ in range(900)]), 0.5, 900)
    guesses = [lingam.median_of_means(Sample(x, x**2), rng, Lingam(n=47)) for _ in range(900)]
    assert_rate(np.mean(guesses), 0.5, 900)


def test_theory_follows_the_signal_that_a_rule_uses():
    overlap, apart = Lingam(n=9, beta=0.2, nu=0.01, rho=0.96), Lingam(n=9, beta=0.2, nu=0.01, rho=1)
    assert overlap.theory(lingam.covariance) is None
    assert overlap.theory(lingam.minimax)["sample_complexity"] == pytest.approx(0.002**-2)
    assert apart.theory(lingam.minimax)["sample_complexity"] == pytest.approx(0.2**-4)
    assert apart.theory(lingam.sobolev)["sample_complexity"] == pytest.approx(0.002**-2)
    assert apart.theory(len)["sample_complexity"] == pytest.approx(1 / (0.2**4 + 0.002**2))
    assert apart.theory(lingam.minimax)["regime"] != overlap.theory(lingam.minimax)["regime"]


@pytest.mark.parametrize("estimate", [None, "x", 0.3, -1, np.array([True])])
def test_an_estimate_that_is_no_direction_is_not_scored(estimate):
    with pytest.raises(TypeError, match="True"):
        Lingam(n=9).score(estimate, True)
