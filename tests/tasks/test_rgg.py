import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from ratesweep.tasks.rgg import GeometricGraph, Graph, eigen, spectral
from ratesweep.tasks.rgg.theory import SPECTRA

import oracles


def test_threshold_known_answers():
    assert GeometricGraph(9, 16, 0.3).threshold == pytest.approx(0.501982, abs=1e-6)
    assert GeometricGraph(9, 32, 0.1, "linear").threshold == pytest.approx(1.259166, abs=1e-6)


@pytest.mark.parametrize("density", [1e-12, 0.02, 0.3, 0.4999, 0.5, 0.9])
def test_threshold_in_two_dimensions_is_a_laplace_quantile(density):
    expected = stats.laplace.isf(density, scale=1 / math.sqrt(2))
    assert GeometricGraph(9, 2, density).threshold == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("d", [1, 5, 3000])
def test_isotropic_threshold_against_a_mixture_of_gaussians(d):
    t = GeometricGraph(9, d, 0.1).threshold
    tail, _ = integrate.quad(lambda q: stats.norm.sf(t * math.sqrt(d) / stats.chi.ppf(q, d)), 0, 1)
    assert tail == pytest.approx(0.1, abs=1e-7)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_density_is_the_one_asked_for(spectrum):
    experiment, rng = GeometricGraph(100, 3, 0.2, spectrum), np.random.default_rng(0)
    densities = [experiment.sample(rng)[0].edges / 4950 for _ in range(2000)]
    assert abs(np.mean(densities) - 0.2) < 3.5 * stats.sem(densities) < 0.002


def test_spectra_and_the_bound():
    shapes = {"linear": [4, 3, 2, 1], "power_law": [12, 6, 4, 3], "spiked": [5, 1, 1, 1]}
    for spectrum, values in shapes.items():
        found = GeometricGraph(9, 4, spectrum=spectrum, decay=1, spike=5).variances
        np.testing.assert_allclose(found, values / np.linalg.norm(values))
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


@pytest.mark.parametrize(
    ("n", "d", "density"),
    [(2, 5, 0.5), (40, 60, 0.3), (200, 16, 0.3), (320, 2, 0.9), (700, 7, 0.03), (900, 40, 0.3)],
)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectral_has_the_dense_formulas_error(spectrum, n, d, density):
    experiment, rng = GeometricGraph(n, d, density, spectrum), np.random.default_rng(5)
    graph, points = experiment.sample(rng)
    factors = spectral(graph, rng, experiment)
    expected = oracles.dense_mse(oracles.dense_spectral(np.asarray(graph), d), points)
    found = experiment.score(factors, points)["mse"]
    assert factors.shape == (n, d)
    assert found == pytest.approx(oracles.dense_mse(factors @ factors.T, points), rel=1e-10)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("kind", ["empty", "complete", "bipartite", "cliques"])
def test_degenerate_graphs_get_the_papers_answer(kind, n):
    """The bipartite graph's dominant eigenvalue is negative, and must not be kept."""
    cliques = np.eye(3)[np.arange(n) % 3]
    graph = Graph.from_points(cliques, {"empty": 2, "complete": -1}.get(kind, 0.5))
    if kind == "bipartite":
        side = np.arange(64 * -(-n // 64)) % 2
        dense = (side[:n, None] != side) & (np.arange(len(side)) < n)
        bits = np.packbits(dense, axis=1, bitorder="little").reshape(n, -1, 8)
        graph = Graph(bits.swapaxes(0, 1).copy())
    factors = spectral(graph, np.random.default_rng(0), GeometricGraph(n, 4))
    expected = np.linalg.eigvalsh(oracles.dense_spectral(np.asarray(graph), 4))[:-5:-1]
    np.testing.assert_allclose((factors**2).sum(axis=0), expected, rtol=1e-3, atol=1e-3)


def test_a_solver_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr(eigen, "_MOST_PASSES", 2)
    experiment, rng = GeometricGraph(600, 8), np.random.default_rng(0)
    with pytest.raises(eigen.NotConvergedError):
        spectral(experiment.sample(rng)[0], rng, experiment)


def test_reference_error_and_no_dense_matrix():
    experiment, rng = GeometricGraph(8000, 32, 0.3, "linear"), np.random.default_rng(0)
    warm = GeometricGraph(300, 2)
    spectral(warm.sample(rng)[0], rng, warm)
    tracemalloc.start()
    graph, points = experiment.sample(rng)
    error = experiment.score(spectral(graph, rng, experiment), points)["mse"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error == pytest.approx(0.042, rel=0.05)
    assert peak < 1.3 * experiment.memory_bytes() < experiment.n**2
