import math

import numpy as np
import pytest
from scipy import integrate, stats

from ratesweep.tasks import lingam
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam import HardPair, Lingam, Sample
from ratesweep.tasks.lingam.entropy import entropy_gap
from ratesweep.tasks.lingam.gaussianity import non_gaussianity
from ratesweep.tasks.lingam.robust import robust_scores
from ratesweep.tasks.lingam.sources import SINE_NU_PER_EPSILON, SOURCES

import oracles
from rates import assert_rate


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
        robust_scores(Sample(x, y), blocks, experiment.eigenvalue_bounds, None), expected, rtol=1e-6
    )


@pytest.mark.parametrize(("b", "blocks"), [(1, 8), (11.5, 11), (1e9, 16)])
def test_the_block_count_follows_x(b, blocks):
    experiment = Lingam(n=4000, beta=0.5, nu=0.03)  # x = 0.9 b
    rng = np.random.default_rng(0)
    for _ in range(12):
        data = Sample(*rng.normal(size=(2, experiment.n)))
        forward, reverse = robust_scores(data, blocks, experiment.eigenvalue_bounds, rng)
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
        forward, reverse = (oracles.closed_form_score(*pair) for pair in oracles.regressions(x, y))
        assert lingam.sobolev(Sample(x, y), rng) == (forward < reverse)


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


def test_a_trial_breaks_only_an_exact_tie_by_the_coin_and_direction_a_near_one_too():
    x = np.random.default_rng(0).normal(size=20)
    y = x[::-1] * (1 + 1e-12)
    in_trials = {lingam.covariance(Sample(x, y), np.random.default_rng(k)) for k in range(20)}
    assert in_trials == {True}
    results = [lingam.direction(x, y, "covariance", beta=1, rho=1, seed=k) for k in range(20)]
    assert {result.forward for result in results} == {True, False}


def test_theory_follows_the_signal_that_a_rule_uses():
    overlap, apart = Lingam(n=9, beta=0.2, nu=0.01, rho=0.96), Lingam(n=9, beta=0.2, nu=0.01, rho=1)
    assert "sample_complexity" not in overlap.theory(lingam.covariance)
    assert overlap.theory(lingam.minimax)["sample_complexity"] == pytest.approx(0.002**-2)
    assert apart.theory(lingam.minimax)["sample_complexity"] == pytest.approx(0.2**-4)
    assert apart.theory(lingam.sobolev)["sample_complexity"] == pytest.approx(0.002**-2)
    assert apart.theory(len)["sample_complexity"] == pytest.approx(1 / (0.2**4 + 0.002**2))
    assert apart.theory(lingam.minimax)["regime"] != overlap.theory(lingam.minimax)["regime"]


@pytest.mark.parametrize("estimate", [None, "x", 0.3, -1, np.array([True])])
def test_an_estimate_that_is_no_direction_is_not_scored(estimate):
    with pytest.raises(TypeError, match="True"):
        Lingam(n=9).score(estimate, True)


LAWS = {
    "uniform": stats.uniform(-math.sqrt(3), math.sqrt(12)),
    "exponential": stats.expon(-1),
    "laplace": stats.laplace(0, math.sqrt(0.5)),
    "student_t": stats.t(5, scale=math.sqrt(0.6)),
}


def test_three_point_is_the_papers():
    e = math.exp
    square = 1 / 2 + 4 / 9 * e(-3 / 4) + e(-3) / 18 + math.sqrt(1 / 2)
    square -= 2 * math.sqrt(2 / 3) * (2 / 3 + e(-1 / 2) / 3)
    assert SOURCES["three_point"].largest_nu == pytest.approx(math.sqrt(square), rel=1e-10)


@pytest.mark.parametrize("name", LAWS)
def test_undiluted_draws_and_moments_are_scipys(name):
    source, law = SOURCES[name], LAWS[name]
    draws = source.draw(np.random.default_rng(0), 50_000, source.largest_nu)
    assert stats.kstest(draws, law.cdf).pvalue > 0.001
    values, masses = source.atoms(source.largest_nu)
    moments = [masses @ values**k for k in (3, 4)]
    assert moments == pytest.approx([law.moment(3), law.moment(4)], rel=0.006, abs=1e-9)


@pytest.mark.parametrize("weight", [0.3, 1])
@pytest.mark.parametrize("name", SOURCES)
def test_atoms_and_draws_are_standardised_and_have_the_ng_asked_for(name, weight):
    nu = weight * SOURCES[name].largest_nu
    values, masses = SOURCES[name].atoms(nu)
    assert masses.min() > 0
    assert [masses @ values**k for k in range(3)] == pytest.approx([1, 0, 1], abs=1e-14)
    of_atoms = non_gaussianity(lambda t: np.exp(1j * np.outer(t, values)) @ masses)
    assert of_atoms == pytest.approx(nu, rel=1e-5)
    draws = SOURCES[name].draw(np.random.default_rng(0), 300_000, nu)
    for t in (0.5, 1.5, 3):
        gap = np.exp(1j * t * draws).mean() - np.exp(1j * t * values) @ masses
        assert abs(gap) < 3.5 / math.sqrt(len(draws))


@pytest.mark.parametrize("n", [50, 40_000])
def test_pairwise_entropy_is_the_published_formula(n):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_t(2, (2, n))
    y = noise - 0.7 * x
    forward, reverse = (sum(map(oracles.entropy, pair)) for pair in oracles.regressions(x, y))
    gap = entropy_gap(Sample(x, y), Sample(x, y).moments())
    assert gap == pytest.approx(reverse - forward, rel=1e-6)


@pytest.mark.parametrize(("source", "rho"), [("sine", 0.5), ("sine", 1), ("student_t", 0.95)])
def test_the_likelihood_ratio_is_that_of_the_two_densities(source, rho):
    pair, scale = HardPair(0.4, 0.02, rho, source), math.sqrt(max(rho, 0.84))

    def density(z):
        if source == "sine":
            return oracles.sine_density(z, 0.02 / SINE_NU_PER_EPSILON)
        weight = 0.02 / SOURCES[source].largest_nu
        return weight * LAWS[source].pdf(z) + (1 - weight) * stats.norm.pdf(z)

    x, y = (z.ravel() for z in np.meshgrid(*[np.arange(-24, 24, 0.1)] * 2))
    forward, reverse = (
        density(a) * density((b - 0.4 * a) / scale) / scale for a, b in ((x, y), (y, x))
    )
    near = np.hypot(x, y) < 8
    log_ratios = pair.log_likelihood_ratio(x[near], y[near])
    np.testing.assert_allclose(log_ratios, np.log(forward[near] / reverse[near]), atol=1e-11)
    hellinger = ((np.sqrt(forward) - np.sqrt(reverse)) ** 2).sum() * 0.01 / 2
    assert pair.squared_hellinger() == pytest.approx(
        hellinger, rel=1e-6 if source == "sine" else 5e-3
    )


def test_reference_distances_and_the_lower_bound():
    assert HardPair(0.1, 0.02, 0.5).squared_hellinger() == pytest.approx(2.0215e-4, rel=3e-5)
    assert HardPair(0.1, 0.02, 1).squared_hellinger() == pytest.approx(2.1540e-4, rel=3e-5)
    local = HardPair(1e-4, 1e-4, 0.5)
    assert local.squared_hellinger() / 1e-16 == pytest.approx(50.45, abs=0.005)
    assert local.fewest_samples(0.05) * 1e-16 == pytest.approx(0.016, abs=5e-4)
    assert local.rate(0.05) == pytest.approx(math.log(20) * 1e16)
    assert HardPair(0.1, 0, 0.5).fewest_samples(0.05) == math.inf
    assert HardPair(0.1, 0, 0.5).rate(0.05) == math.inf
    with pytest.raises(InputError, match="smooth"):
        HardPair(0.1, 0.02, 0.5, "uniform").squared_hellinger()


@pytest.mark.parametrize(("beta", "overlap"), [(0.19, True), (0.2, True), (0.21, False)])
def test_the_covariances_overlap_when_the_hard_pairs_agree(beta, overlap):
    pair = HardPair(beta, 0.01, 0.96)
    moments = pair.population.moments_about_zero()
    assert pair.covariances_overlap == overlap
    assert moments.yy - moments.xx == pytest.approx(pair.covariance_signal, abs=1e-14)


def test_a_rate_is_sharp_only_where_it_is_proved():
    def sharp(source, rule):
        rate = Lingam(n=9, source=source).theory(rule)
        return rate and rate["sharp"]

    assert sharp("sine", lingam.minimax) is True
    assert sharp("uniform", lingam.minimax) is False
    assert sharp("uniform", lingam.pairwise_entropy) is None
    assert sharp("laplace", lingam.minimax) is None
