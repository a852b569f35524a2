import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam import HardPair, Sample, sobolev_score
from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.score import regression_scores, squared_distances
from ratesweep.tasks.lingam.sources import SINE_NU_PER_EPSILON

import oracles

S, T = np.array([-1.5, -0.5, 0, 0.25, 1, 2]), np.array([0.5, -1, 2, 0, -0.75, 1.25])

DRAWS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_t(2, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "ties": lambda rng, n: rng.integers(-2, 3, n) * 1.1,
    "wide": lambda rng, n: rng.uniform(-60, 60, n),
    "outliers": lambda rng, n: np.r_[1000, -999, 30, rng.normal(size=n - 3)][rng.permutation(n)],
    "far": lambda rng, n: rng.normal(996, 1, n),
    "narrow": lambda rng, n: rng.normal(0, 1e-3, n),
    "tile edges": lambda rng, n: rng.choice([-12.0, 12.0, np.nextafter(-12, -13), 36.0, 0], n),
}


def test_known_answer():
    assert sobolev_score(S, T) == pytest.approx(1.4357934819045, rel=1e-6)


def test_the_closed_form_is_the_papers_definition():
    by_quadrature = oracles.defect_norm(oracles.feature_mean(S, T))
    assert oracles.closed_form_score(S, T) == pytest.approx(by_quadrature, rel=1e-11)


@pytest.mark.parametrize("n", [7, 600])
@pytest.mark.parametrize("mixing", [0, 0.5])
@pytest.mark.parametrize("kind", DRAWS)
def test_matches_the_closed_form(kind, mixing, n):
    rng = np.random.default_rng(1)
    s = DRAWS[kind](rng, n)
    t = DRAWS[kind](rng, n) + mixing * s
    assert sobolev_score(s, t) == pytest.approx(oracles.closed_form_score(s, t), rel=1e-6)


@given(st.lists(st.tuples(*[st.floats(-40, 40)] * 2), max_size=8))
def test_matches_the_closed_form_with_any_added_points(points):
    s, t = np.transpose([*zip(S, T, strict=True), *points])
    assert sobolev_score(s, t) == pytest.approx(oracles.closed_form_score(s, t), rel=1e-6)


@pytest.mark.parametrize(("beta", "epsilon", "expected"), [(0.1, 0.1, 23.238), (1e-3, 1e-3, 23.35)])
def test_population_scores(beta, epsilon, expected):
    lattice = np.arange(-8, 8.01, 0.25)
    mass = oracles.sine_density(lattice, epsilon)
    first, second = (z.ravel() for z in np.meshgrid(lattice, lattice))
    effect = beta * first + math.sqrt(1 - beta**2) * second
    law = Sample(first, effect, np.outer(mass, mass).ravel())
    right, wrong = regression_scores(law, law.moments())
    assert right < 1e-12
    pair = HardPair(beta, epsilon * SINE_NU_PER_EPSILON, 0.5)
    assert pair.population_scores() == pytest.approx((0, wrong), rel=1e-6, abs=1e-12)
    assert wrong / (beta * epsilon * SINE_NU_PER_EPSILON) == pytest.approx(expected, rel=2.2e-4)


@pytest.mark.parametrize("outlier", [0.0, 12.5])
def test_distances_are_between_uncentred_features(outlier):
    blocks = np.random.default_rng(2).normal(size=(4, 2, 30))
    blocks[1, 0, 0], blocks[2, 1, 0] = outlier, outlier
    means = [oracles.flat(oracles.feature_mean(s, t, nodes=120)) for s, t in blocks]
    expected = [[np.linalg.norm(a - b) ** 2 for a in means] for b in means]
    distances = squared_distances(spread([Sample(s, t) for s, t in blocks], np.eye(2)))
    np.testing.assert_allclose(distances, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("s", "t"),
    [
        ([], []),
        ([1, 2], [1]),
        ([[1, 2]], [[1, 2]]),
        (np.ma.masked_equal([1, -9], -9), [1, 2]),
        ([0, np.nan], [0, 1]),
        ([0, 1], [0, np.inf]),
    ],
)
def test_bad_input_is_refused(s, t):
    with pytest.raises(InputError):
        sobolev_score(s, t)


@pytest.mark.parametrize("kind", ["gaussian", "heavy", "ties"])
def test_a_large_sample_scores_the_same_once_condensed(kind):
    rng = np.random.default_rng(4)
    x, noise = DRAWS[kind](rng, 70_000), DRAWS[kind](rng, 70_000)
    y = 0.4 * x + noise
    expected = [sobolev_score(*pair) for pair in oracles.regressions(x, y)]
    assert regression_scores(Sample(x, y), Sample(x, y).moments()) == pytest.approx(
        expected, rel=1e-6
    )


def test_independence_stays_exact_beside_far_tails():
    """At n = 1e13 the noise in J is 1e-6, and rounding must stay far below that."""
    right, wrong = HardPair(0.001, 0.001, 0.5, "student_t").population_scores()
    assert right < 1e-9
    assert wrong > 1e-5
