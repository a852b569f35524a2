import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats

from ratesweep.tasks import rgg
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.rgg import threads
from ratesweep.tasks.rgg.centred import CentredMatrix

import oracles


def adjacency(n, d, density=0.3, spectrum="isotropic", seed=0):
    experiment = rgg.GeometricGraph(n, d, spectrum, density=density)
    return np.asarray(experiment.sample(np.random.default_rng(seed))[0], bool)


def assert_finite(factors):
    assert factors[~np.isfinite(factors)].tolist() == []


@pytest.mark.parametrize("method", ["spectral", "refined"])
@pytest.mark.parametrize(("n", "density"), [(70, 0.3), (601, 0.3), (601, 0.02)])
def test_every_form_gives_the_same_factors_and_loops_are_ignored(n, density, method):
    plain = adjacency(n, 3, density)
    expected = rgg.recover(plain, 3, method)
    looped = plain + 7 * np.eye(n)
    named = nx.relabel_nodes(nx.from_numpy_array(looped), lambda k: f"v{k}")
    forms = [
        looped,
        np.asfortranarray(plain, np.int8),
        plain.tolist(),
        sparse.coo_matrix(looped),
        named,
    ]
    for form in forms:
        recovery = rgg.recover(form, 3, method)
        np.testing.assert_allclose(recovery.factors, expected.factors, atol=0.02)
        assert recovery.density == plain.sum() / (n * (n - 1))
    assert recovery.vertices[:2] == ["v0", "v1"]
    assert looped[0, 0] == 7
    np.testing.assert_array_less(-expected.factors.min(axis=0), expected.factors.max(axis=0))
    estimate = expected.factors @ expected.factors.T
    np.testing.assert_allclose(expected.inner_products([0, 5], [9, 5]), estimate[[0, 5], [9, 5]])
    np.testing.assert_allclose(expected.eigenvalues, np.linalg.eigvalsh(estimate)[:-4:-1])


GRAPHS = {
    "empty": nx.empty_graph,
    "complete": nx.complete_graph,
    "cycle": nx.cycle_graph,
    "bipartite": lambda n: nx.complete_bipartite_graph(n // 3, n - n // 3),
    "cliques": lambda n: nx.caveman_graph(n // 3 if n < 30 else 30, 3 if n < 30 else n // 30),
    "three cliques": lambda n: nx.caveman_graph(3, n // 3),
    "isolated": lambda n: nx.disjoint_union(nx.complete_graph(4), nx.empty_graph(n - 4)),
}


@pytest.mark.parametrize(("n", "d"), [(6, 9), (60, 4), (600, 4), (600, 33)])
@pytest.mark.parametrize("kind", GRAPHS)
def test_degenerate_graphs_get_the_papers_answer(kind, n, d):
    graph = GRAPHS[kind](n)
    recovery = rgg.recover(graph, d)
    expected = np.linalg.eigvalsh(oracles.dense_spectral(nx.to_numpy_array(graph), d))[::-1]
    assert recovery.factors.shape == (n, d)
    np.testing.assert_allclose(recovery.eigenvalues[:n], expected[:d], rtol=1e-4, atol=1e-6)
    assert_finite(rgg.recover(graph, d, "refined").factors)


def test_a_sparse_graph_is_not_made_dense():
    n, rng = 60_000, np.random.default_rng(0)
    ends = rng.integers(n // 3, size=(2, 600_000)) + rng.integers(3, size=600_000) * (n // 3)
    matrix = sparse.coo_array((np.ones(600_000), tuple(ends)), (n, n))
    matrix = (matrix + matrix.T) > 0
    recovery, peak = traced(rgg.recover, matrix, 2)
    assert peak < n * n / 8 / 2
    same, other = recovery.inner_products(np.arange(100), [[500], [-1]])
    assert same.min() > 0
    assert other.max() < 0


@pytest.mark.parametrize("density", [0.3, 0.5])
@pytest.mark.parametrize(("n", "d"), [(120, 4), (2000, 4), (360, 12), (1500, 50)])
def test_the_dimension_is_found(n, d, density):
    recovery = rgg.recover(adjacency(n, d, density))
    assert recovery.d == d
    assert recovery.clear_gap is True


def test_no_clear_gap_is_said():
    with pytest.warns(UserWarning, match="no clear gap"):
        assert rgg.recover(nx.gnp_random_graph(200, 0.3, seed=0)).clear_gap is False


@pytest.mark.parametrize("method", ["spectral", "refined"])
def test_threads_change_no_more_than_rounding(method, monkeypatch):
    graph = adjacency(700, 5)
    alone = rgg.recover(graph, 5, method).factors
    monkeypatch.setattr(threads, "_SHARED_FROM", 0)
    monkeypatch.setattr(threads.numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count(700) == 3
    np.testing.assert_allclose(rgg.recover(graph, 5, method).factors, alone, atol=5e-3)


def changed(row, column, value):
    matrix = np.zeros((300, 300))
    matrix[row, column] = value
    return matrix


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (changed(290, 70, 1), r"from 290 to 70 .* \(A \+ A.T\)"),
        (changed(3, 299, 1), "from 3 to 299"),
        (changed(290, 70, 0.5), r"\(290, 70\) is 0.5.*A > 0"),
        (changed(1, 2, np.nan), "is nan"),
        (np.zeros((3, 4)), "square"),
        (np.zeros((1, 1)), "2 or more"),
    ],
)
def test_bad_matrices(matrix, message, form):
    with pytest.raises(InputError, match=message):
        rgg.recover(form(matrix), 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((nx.DiGraph([(0, 1)]), 1), "to_undirected"),
        ((nx.les_miserables_graph(), 2), "weighted"),
        ((nx.Graph(), 1), "2 or more"),
        ((np.eye(3).astype(str), 1), "booleans or numbers"),
        ((np.eye(3), 0), "whole number"),
        ((np.eye(3), 1.5), "whole number"),
        ((np.eye(3), 1, "refine"), "Did you mean 'refined'"),
        ((np.eye(3), 1, "known_threshold"), "threshold="),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        rgg.recover(*arguments)


def unscaled(recovery):
    """Return the eigenvalues before their division by φ(t̂)."""
    return recovery.eigenvalues * stats.norm.pdf(stats.norm.isf(recovery.density))


def traced(function, *arguments):
    """Return the result, and the peak of memory on the way to it.

    While NumPy resizes an array in place, it reports the old size and the new one together, though
    they are never both resident. That instant is left out.
    """
    peaks = []

    def skip_resizing(frame, event, callee):
        if event == "c_call" and callee.__name__ == "resize":
            peaks.append(tracemalloc.get_traced_memory()[1])
        elif event == "c_return" and callee.__name__ == "resize":
            tracemalloc.reset_peak()

    tracemalloc.start()
    sys.setprofile(skip_resizing)
    try:
        result = function(*arguments)
        return result, max([*peaks, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def path(n, closed=False):
    offsets = [1, -1, n - 1, 1 - n][: 4 if closed else 2]
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n), format="csr")


@pytest.mark.parametrize(("n", "dense"), [(2000, True), (6000, False)])
def test_a_long_cycle_is_a_circle_in_little_memory(n, dense):
    order = np.random.default_rng(0).permutation(n)
    graph = path(n, closed=True)[order][:, order].astype(bool)
    rgg.recover(path(300), 2)  # compiling takes memory too
    recovery, peak = traced(rgg.recover, graph.toarray() if dense else graph, 2)
    assert peak < 4000 * n
    expected = 2 * np.cos(2 * np.pi / n) + recovery.density
    np.testing.assert_allclose(unscaled(recovery), expected, rtol=1e-10)
    cosines = recovery.inner_products(0, np.arange(n)) / recovery.inner_products(0, 0)
    np.testing.assert_allclose(cosines, np.cos(2 * np.pi * (order - order[0]) / n), atol=1e-3)


@pytest.mark.parametrize("sides", [(6000, 1), (400, 5), (90, 70)])
def test_paths_and_grids_have_their_closed_form(sides):
    recovery = rgg.recover(sparse.kronsum(*map(path, sides)), 3, "drop_leading")
    waves = (2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1)) for side in sides)
    expected = np.sort(np.add.outer(*waves), axis=None)[::-1]
    np.testing.assert_allclose(unscaled(recovery), expected[1:4], rtol=1e-8)


AWKWARD = {
    "an eigenvalue far above a cluster": (nx.lollipop_graph(20, 400), 4),
    "a cluster at the end of the block": (nx.disjoint_union_all([nx.cycle_graph(100)] * 3), 28),
    "packed and slow": (nx.complement(nx.cycle_graph(400)), 1),
    "mostly negative": (nx.disjoint_union_all([nx.complete_bipartite_graph(6, 6)] * 10), 4),
    "small positive values": (nx.disjoint_union(nx.complete_graph(60), nx.empty_graph(60)), 4),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_spectra(kind):
    graph, d = AWKWARD[kind]
    matrix = nx.to_numpy_array(graph)
    expected = np.linalg.eigvalsh(oracles.dense_spectral(matrix, d))[::-1]
    np.testing.assert_allclose(rgg.recover(matrix, d).eigenvalues, expected[:d], rtol=1e-4)
    recovery = rgg.recover(sparse.csr_array(matrix), d, "uncentered")
    expected = np.linalg.eigvalsh(matrix + recovery.density * (np.eye(len(matrix)) - 1))[::-1]
    np.testing.assert_allclose(unscaled(recovery), expected[:d], rtol=1e-4)


def test_the_search_for_d_keeps_a_sparse_graph_sparse(monkeypatch):
    monkeypatch.setattr(CentredMatrix, "dense", None)
    assert rgg.recover(nx.caveman_graph(40, 13)).d == 39
    with pytest.warns(UserWarning, match="no clear gap"):
        rgg.recover(nx.gnm_random_graph(400, 1500, seed=0))


def test_drop_leading_on_the_empty_graph():
    np.testing.assert_array_equal(rgg.recover(np.zeros((200, 200)), 1, "drop_leading").factors, 0)


def test_a_far_threshold_on_the_empty_graph():
    assert_finite(rgg.recover(np.eye(500), 2, "known_threshold", threshold=15).factors)
