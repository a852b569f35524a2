import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from ratesweep.tasks import rgg
from ratesweep.tasks.rgg import GeometricGraph, Graph, eigen, posterior, quadratic, spectral, theory
from ratesweep.tasks.rgg.theory import SPECTRA

import oracles


def model(n, d, density=0.3, spectrum="isotropic"):
    return GeometricGraph(n, d, spectrum, density=density)


def total_errors(experiment, estimators, graphs):
    """Return each estimator's error, summed over the same graphs."""
    rng = np.random.default_rng(0)
    errors = dict.fromkeys(estimators, 0.0)
    for _ in range(graphs):
        graph, points = experiment.sample(rng)
        for estimator in estimators:
            errors[estimator] += experiment.score(estimator(graph, rng, experiment), points)["mse"]
    return errors


def test_threshold_known_answers():
    assert model(9, 16, 0.3).threshold == pytest.approx(0.501982, abs=1e-6)
    assert model(9, 32, 0.1, "linear").threshold == pytest.approx(1.259166, abs=1e-6)


@pytest.mark.parametrize("density", [1e-12, 0.02, 0.3, 0.4999, 0.5, 0.9])
def test_threshold_in_two_dimensions_is_a_laplace_quantile(density):
    expected = stats.laplace.isf(density, scale=1 / math.sqrt(2))
    assert model(9, 2, density).threshold == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("d", [1, 5, 3000])
def test_isotropic_threshold_against_a_mixture_of_gaussians(d):
    t = model(9, d, 0.1).threshold
    tail, _ = integrate.quad(lambda q: stats.norm.sf(t * math.sqrt(d) / stats.chi.ppf(q, d)), 0, 1)
    assert tail == pytest.approx(0.1, abs=1e-7)


@pytest.mark.parametrize("d", [2, 256])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_density_is_the_one_asked_for(spectrum, d):
    experiment, rng = model(100, d, 0.2, spectrum), np.random.default_rng(0)
    densities = [experiment.sample(rng)[0].edges / 4950 for _ in range(2000)]
    allowed = 3.5 * stats.sem(densities)
    assert allowed < 0.002
    assert abs(np.mean(densities) - 0.2) < allowed


def test_spectra_and_the_bound():
    shapes = {"linear": [4, 3, 2, 1], "power_law": [12, 6, 4, 3], "spiked": [5, 1, 1, 1]}
    for spectrum, values in shapes.items():
        variances = GeometricGraph(9, 4, spectrum=spectrum, decay=1, spike=5).variances
        np.testing.assert_allclose(variances, values / np.linalg.norm(values))
    rate = GeometricGraph(100, 4, spectrum="linear").theory(spectral)  # τ₁ = 10, τ₂ = 30, r = 30/16
    assert rate["decay"] == pytest.approx(4 * 100 * math.log(100) / (100 * 30 * 30 / 16))
    assert rate["floor"] == pytest.approx(4 / (30 / 16) ** 2)


@given(st.integers(1, 600), st.integers(1, 40), st.floats(-3, 3))
def test_the_packed_graph_and_its_product_match_the_dense_ones(n, width, threshold):
    rng = np.random.default_rng(n)
    points, block = rng.normal(size=(n, 3)), rng.normal(size=(n, width)).astype(np.float32)
    dense = (points @ points.T >= threshold) & ~np.eye(n, dtype=bool)
    graph = Graph.from_points(points, threshold)
    np.testing.assert_array_equal(np.asarray(graph), dense)
    assert graph.edges == dense.sum() // 2
    np.testing.assert_allclose(graph.multiply(block), dense @ block.astype(float), atol=1e-4)
    precise = rng.normal(size=(n, width))
    np.testing.assert_allclose(graph.multiply(precise), dense @ precise, atol=1e-12)


@pytest.mark.parametrize(
    ("n", "d", "density"),
    [
        (2, 5, 0.5),
        (40, 60, 0.3),
        (200, 16, 0.3),
        (320, 2, 0.9),
        (700, 7, 0.03),
        (900, 40, 0.3),
        (1000, 2, 0.02),
        (400, 1, 0.1),
        (300, 5, 0.9),
    ],
)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectral_has_the_dense_formulas_error(spectrum, n, d, density):
    experiment, rng = model(n, d, density, spectrum), np.random.default_rng(5)
    graph, points = experiment.sample(rng)
    factors = spectral(graph, rng, experiment)
    expected = oracles.dense_mse(oracles.dense_spectral(np.asarray(graph), d), points)
    error = experiment.score(factors, points)["mse"]
    assert factors.shape == (n, d)
    assert error == pytest.approx(oracles.dense_mse(factors @ factors.T, points), rel=1e-10)
    assert error == pytest.approx(expected, rel=1e-3)


def test_a_solver_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr("ratesweep.tasks.rgg.spectrum._MOST_BLOCKS", 3)
    monkeypatch.setattr("ratesweep.tasks.rgg.spectrum._MOST_PRODUCTS", 5)
    experiment, rng = model(1200, 8, 0.02, "linear"), np.random.default_rng(0)
    with pytest.raises(eigen.NotConvergedError):
        spectral(experiment.sample(rng)[0], rng, experiment)


def test_reference_error_and_no_dense_matrix():
    experiment, rng = model(8000, 32, 0.3, "linear"), np.random.default_rng(0)
    warm = GeometricGraph(300, 2)
    spectral(warm.sample(rng)[0], rng, warm)
    tracemalloc.start()
    graph, points = experiment.sample(rng)
    error = experiment.score(spectral(graph, rng, experiment), points)["mse"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error == pytest.approx(0.042, rel=0.05)
    assert peak < 1.3 * experiment.memory_bytes()
    assert 1.3 * experiment.memory_bytes() < experiment.n**2


def test_ranks_of_a_spectrum():
    values = np.array([4.0, 3, 2, 1])
    assert [theory.tau(values, k) for k in (1, 2, 4)] == [10, 30, 354]
    assert theory.stable_rank(values) == 30 / 16
    assert theory.effective_dimension(values) == 900 / 354


@pytest.mark.parametrize("rank", [None, 3, 11])
@pytest.mark.parametrize("n", [80, 600])
@pytest.mark.parametrize("name", ["known_threshold", "drop_leading", "uncentered"])
def test_the_baselines_are_their_dense_formulas(name, n, rank):
    experiment, rng = model(n, 6, 0.15, "linear"), np.random.default_rng(1)
    graph, points = experiment.sample(rng)
    a, t, keep = np.asarray(graph), experiment.threshold, rank or 6
    p, centre = a.sum() / (n * (n - 1)), np.eye(n) - 1 / n
    slope = stats.norm.pdf(stats.norm.isf(p))
    matrix = {
        "known_threshold": centre @ (a + stats.norm.sf(t) * np.eye(n)) @ centre / stats.norm.pdf(t),
        "drop_leading": a / slope,
        "uncentered": (a - p + p * np.eye(n)) / slope,
    }[name]
    values, vectors = np.linalg.eigh(matrix)
    top = slice(-keep - 1, -1) if name == "drop_leading" else slice(-keep, None)
    expected = oracles.dense_mse(vectors[:, top] * values[top] @ vectors[:, top].T, points)
    factors = experiment.estimators[name](graph, rng, experiment, rank)
    assert factors.shape == (n, keep)
    assert experiment.score(factors, points)["mse"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("experiment", "most"),
    [
        *((model(480, 12, p, s), 1 / 3) for p in (0.1, 0.3) for s in ("isotropic", "linear")),
        *((model(n, 12, p, s), 1.05) for n in (24, 600) for p in (0.5, 0.9) for s in SPECTRA),
    ],
)
def test_refined_beats_spectral(experiment, most):
    errors = total_errors(experiment, [spectral, rgg.refined], graphs=3)
    assert errors[rgg.refined] <= most * errors[spectral]


@pytest.mark.parametrize(("d", "density"), [(2, 0.3), (3, 0.1), (4, 0.1)])
def test_refined_has_a_third_of_the_error_in_few_dimensions(d, density):
    experiment = model(40 * d, d, density, "linear")
    errors = total_errors(experiment, [rgg.refined, spectral], graphs=20)
    assert errors[rgg.refined] < errors[spectral] / 3


def test_the_walk_samples_the_prior_given_the_graph():
    """The walk is held against rejection sampling, on three vertices with one edge."""
    rng, covariance = np.random.default_rng(0), np.array([[1.0, 0.4], [0.4, 0.5]])
    signs = np.array([[0, 1, -1], [1, 0, -1], [-1, -1, 0]], np.float32)
    points = rng.multivariate_normal([0, 0], covariance, (200_000, 3))
    grams = points @ points.transpose(0, 2, 1)
    fits = ((grams - 0.5) * signs >= 0).all(axis=(1, 2))
    coordinates, walked = np.array(points[fits][0].T, np.float32, order="C"), []
    precision = np.linalg.inv(covariance)
    for _ in range(8000):
        posterior.walk(coordinates, signs, 0.5, precision, sweeps=5, rng=rng)
        walked.append(coordinates.T @ coordinates)
    np.testing.assert_allclose(np.mean(walked, axis=0), grams[fits].mean(axis=0), atol=0.08)


@pytest.mark.parametrize("n", [2, 3, 150])
def test_quadratic_norms_are_the_dense_ones(n):
    rng = np.random.default_rng(0)
    points, _ = quadratic.QuadraticTerm(n, 5, "linear").sample(rng)
    matrix, centre = ((points @ points.T) ** 2 - 1) * (1 - np.eye(n)), np.eye(n) - 1 / n
    assert quadratic.uncentered(points, rng) == pytest.approx(np.linalg.norm(matrix, 2), rel=1e-6)
    expected = np.linalg.norm(centre @ matrix @ centre, 2)
    assert quadratic.centered(points, rng) == pytest.approx(expected, rel=1e-6)


def test_double_centring_gains_more_as_d_grows():
    rng, ratios = np.random.default_rng(0), []
    for d in (4, 8, 16, 32):
        experiment = quadratic.QuadraticTerm(10 * d * d, d)
        draws = [experiment.sample(rng)[0] for _ in range(max(64 // d, 1))]
        centred, plain = (
            np.mean([norm(points, rng) for points in draws]) / experiment.n
            for norm in (quadratic.centered, quadratic.uncentered)
        )
        bound = theory.centred_quadratic_bound(experiment.variances, experiment.n)
        assert plain >= experiment.theory(quadratic.uncentered)["floor"]  # equation 47, with c = 1
        assert centred <= 3 * sum(bound)  # Proposition 11, with C = 3
        ratios.append(plain / centred)
    assert np.diff(ratios).min() > 0.1, ratios
