"""Controls and reference values for the rules, by seeded simulation."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import stats

from ratesweep.tasks.lingam import SOURCES, Lingam, Sample, quadrature
from ratesweep.tasks.lingam.entropy import entropy_gap, learned_gap
from ratesweep.tasks.lingam.experiment import LARGEST_N
from ratesweep.tasks.lingam.robust import robust_scores
from ratesweep.tasks.lingam.score import regression_scores

from rates import assert_rate, error_rates


def counts(n, **parameters):
    return Lingam(n=round(n), sampler="counts", **parameters)


@pytest.mark.parametrize("beta", [0.001, 0.03, 0.3])
@pytest.mark.parametrize("n", [1e3, 1e9, LARGEST_N])
@pytest.mark.long
def test_every_rule_errs_half_the_time_on_gaussians(n, beta):
    for rate in error_rates(counts(n, beta=beta, nu=0), Lingam.estimators, 250).values():
        assert_rate(rate, 0.5, 250)


@pytest.mark.long
def test_the_lattice_is_invisible_where_it_would_show_most():
    names = ["sobolev", "adaptive", "pairwise_entropy"]
    for rate in error_rates(counts(LARGEST_N, beta=0.03, nu=0), names, 5000).values():
        assert_rate(rate, 0.5, 5000)


def test_that_control_fails_on_a_coarse_lattice(monkeypatch):
    monkeypatch.setattr(quadrature, "_LATTICE", 0.72 * np.arange(-10, 11))
    rates = error_rates(counts(LARGEST_N, beta=0.3, nu=0), ["sobolev", "adaptive"], 50)
    assert max(rates.values()) < 0.1


@pytest.mark.parametrize(("beta", "rho"), [(0.001, 0.5), (0.1, 0.99), (0.7, 0.5)])
@pytest.mark.parametrize("source", ["sine", "exponential"])
def test_covariance_errs_half_the_time_where_the_classes_overlap(source, beta, rho):
    experiment = counts(LARGEST_N, beta=beta, rho=rho, source=source)
    assert_rate(error_rates(experiment, ["covariance"], 500)["covariance"], 0.5, 500)


def test_minimax_succeeds_on_gaussians_with_equal_variances():
    assert error_rates(counts(1e10, beta=0.01, nu=0, rho=1), ["minimax"], 200) == {"minimax": 0}


@pytest.mark.parametrize(
    ("name", "n", "rho", "trials"),
    [
        ("likelihood_ratio", 0.0268e12, 0.5, 3000),
        ("adaptive", 0.028e12, 0.5, 3000),
        ("pairwise_entropy", 0.031e12, 0.5, 3000),
        ("sobolev", 0.041e12, 0.5, 3000),
        ("median_of_means", 0.42e12, 0.5, 800),
        ("covariance", 10.8e12 / 16, 1, 3000),
    ],
)
@pytest.mark.long
def test_the_error_is_one_in_twenty_at_the_reference_n(name, n, rho, trials):
    experiment = counts(n, beta=0.002, nu=0.0005, rho=rho)
    assert_rate(error_rates(experiment, [name], trials)[name], 0.05, trials)


@pytest.mark.parametrize("source", SOURCES)
def test_counts_and_draws_give_the_same_statistics(source):
    """The sign of each gap is a rule's decision, so this covers the error rates too."""

    def statistics(sampler):
        nu, rng = 0.6 * SOURCES[source].largest_nu, np.random.default_rng(1)
        experiment = Lingam(n=1500, beta=0.2, nu=nu, source=source, sampler=sampler)
        for data, forward in (experiment.sample(rng) for _ in range(200)):
            moments, sign = data.moments(), 1 if forward else -1
            right, wrong = regression_scores(data, moments)[::sign]
            gaps = sign * entropy_gap(data, moments), sign * learned_gap(data, moments)
            yield right, wrong, wrong - right, *gaps

    comparison = stats.ks_2samp(*(list(statistics(s)) for s in ("draws", "counts")), method="asymp")
    assert comparison.pvalue.min() > 0.001


@pytest.mark.parametrize("n", [600, 12_000])
def test_blocks_dealt_from_counts_are_like_blocks_of_rows(n):
    def scores(sampler):
        experiment, rng = Lingam(n=n, beta=0.5, sampler=sampler), np.random.default_rng(2)
        for data, forward in (experiment.sample(rng) for _ in range(250)):
            yield robust_scores(data, 8, experiment.eigenvalue_bounds, rng)[:: 1 if forward else -1]

    comparison = stats.ks_2samp(list(scores("draws")), list(scores("counts")), method="asymp")
    assert comparison.pvalue.min() > 0.001


@pytest.mark.parametrize("beta", [0.01, 0.5, 0.71, 0.99])
@pytest.mark.parametrize("weight", [0.05, 1])
@pytest.mark.parametrize("source", SOURCES)
def test_adaptive_is_right_given_enough_rows(source, weight, beta):
    nu = weight * SOURCES[source].largest_nu
    experiment = counts(LARGEST_N, beta=beta, nu=nu, rho=0.01, source=source)
    assert error_rates(experiment, ["adaptive"], 3) == {"adaptive": 0}


@pytest.mark.parametrize("r", [0.03, -0.3, 0.6, 0.7, 0.72, -0.85, 0.995])
def test_adaptive_is_right_on_unlike_coins(r):
    for p, q in product([0.5, 0.3, 0.1, 0.02], repeat=2):
        cause, noise = (
            np.array([0, 0, 1, 1]) / math.sqrt(p - p * p),
            np.array([0, 1, 0, 1]) / math.sqrt(q - q * q),
        )
        weights = 1e7 * np.outer([1 - p, p], [1 - q, q]).ravel()
        law = Sample(cause, r * cause + math.sqrt(1 - r * r) * noise, weights)
        assert learned_gap(law, law.moments()) > 0


def test_adaptive_sees_what_the_fixed_contrasts_miss():
    nu = 0.3 * SOURCES["three_point"].largest_nu
    experiment = counts(4000, beta=0.05, nu=nu, source="three_point")
    rates = error_rates(experiment, ["adaptive", "pairwise_entropy"], 300)
    assert rates["adaptive"] < 0.03
    assert rates["pairwise_entropy"] > 0.15


@pytest.mark.parametrize("sampler", ["draws", "counts"])
def test_a_tiny_discrete_sample_fails_no_rule(sampler):
    experiment = Lingam(
        n=3, nu=SOURCES["rademacher"].largest_nu, source="rademacher", sampler=sampler
    )
    rates = error_rates(experiment, Lingam.estimators.keys() - {"likelihood_ratio"}, 200)
    assert rates["median_of_means"] == pytest.approx(0.5, abs=0.12)
