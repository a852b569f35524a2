"""Each solver of `rgg` against SciPy's in its place.

A row times a whole estimator as it is, and then with one solver replaced. In each table, an
iterative peer gets the loosest tolerance that is accurate enough on all the table's graphs.
Name some tables as arguments to print only those.
"""

import math
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import linalg, optimize, sparse, spatial
from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg, splu

from ratesweep.tasks import rgg
from ratesweep.tasks.rgg import eigen, lbfgs, refine, spectrum
from ratesweep.tasks.rgg.inputs import check_graph
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form

from timing import header, row

TOLERANCES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)
MSE_WITHIN = 1e-3  # of ours, on an experiment's graph: the accuracy that the manual promises
ESTIMATE_WITHIN = 1e-2  # of ours, on a graph with no truth; our own vectors are held to 1e-3
PATIENCE = 5  # a peer is stopped when it has taken this many times as long as ours
DENSE_UP_TO = 4096  # the most vertices at which `eigsh` multiplies by an array, and not by our bits
EIGH_UP_TO = 2048  # vertices; `eigh` cannot be stopped, and is long past `PATIENCE` by here


class OutOfTimeError(Exception):
    """A peer has used up its time."""


class Case(NamedTuple):
    """A row of a table of eigensolvers."""

    name: str
    estimate: Callable
    is_accurate: Callable
    """Whether a peer's factors are close enough to ours."""
    seconds: float


def cpu_seconds(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def least_times(function, replacement):
    """Return the least CPU times without and with a replacement, which is a context.

    The calls alternate, so that a change in the machine's speed meets both.
    """
    ours, theirs = [], []
    while len(ours) < 2 or sum(ours) + sum(theirs) < 0.3:
        ours.append(cpu_seconds(function))
        with replacement():
            theirs.append(cpu_seconds(function))
    return min(ours), min(theirs)


def run(estimator, graph, d):
    return estimator(graph, np.random.default_rng(0), SimpleNamespace(d=d))


# SciPy's optimiser


def scipy_minimise(objective, start, most_steps):
    """Return the result of L-BFGS-B, with our history, our rule for stopping and our budget."""
    previous = start

    def in_float64(position):
        loss, gradient = objective(position.astype(np.float32))
        return loss, gradient.astype(float)

    def stop_when_settled(intermediate_result):
        nonlocal previous
        step = intermediate_result.x - previous
        travelled = intermediate_result.x - start
        previous = intermediate_result.x.copy()
        if step @ step < lbfgs._SETTLED * (travelled @ travelled):
            raise StopIteration

    options = {"maxcor": lbfgs._HISTORY, "maxfun": most_steps}
    result = optimize.minimize(
        in_float64, start, method="L-BFGS-B", jac=True, callback=stop_when_settled, options=options
    )
    return result.x.astype(np.float32)


def optimiser_table():
    with_scipy = partial(mock.patch.object, refine, "minimise", scipy_minimise)
    header("n, d", "`refined`", "Time with L-BFGS-B", "Error with L-BFGS-B")
    for n, d in [(64, 16), (128, 4), (256, 16), (512, 8), (512, 64), (1024, 32), (4096, 32)]:
        experiment = rgg.GeometricGraph(n, d)
        graph, points = experiment.sample(np.random.default_rng(0))
        estimate = partial(run, rgg.refined, graph, d)
        error = experiment.score(estimate(), points)["mse"]
        with with_scipy():
            peer_error = experiment.score(estimate(), points)["mse"]
        seconds, peer_seconds = least_times(estimate, with_scipy)
        row(
            f"{n:,}, {d}",
            f"{seconds * 1e3:,.1f} ms",
            f"{peer_seconds / seconds:.1f}×",
            f"{peer_error / error:.2f}×",
        )


# SciPy's eigensolvers. Each takes a `CentredMatrix`, a count, a tolerance and a deadline.


def operator(multiply, n, dtype, deadline):
    """Return a product with blocks as SciPy's operator, which raises after the deadline."""

    def timed(block):
        if time.process_time() > deadline:
            raise OutOfTimeError
        return multiply(block.reshape(n, -1))

    return LinearOperator((n, n), matvec=timed, matmat=timed, dtype=dtype)


def cheapest_product(matrix, dtype):
    """Return M's product with one vector. Ours would pad that to 16 columns."""
    if isinstance(matrix.graph, SparseGraph):
        adjacency = matrix.graph.matrix.astype(dtype)
    elif len(matrix) <= DENSE_UP_TO:
        adjacency = np.asarray(matrix.graph, dtype)
    else:
        return matrix.multiply

    def multiply(block):
        block = block - block.mean(axis=0)
        image = adjacency @ block + matrix.fill * block
        return image - image.mean(axis=0)

    return multiply


def top_of_eigh(dense, count):
    """Return the top eigenpairs by the faster of two drivers."""
    n = len(dense)
    if eigen._SUBSET_BELOW * count < n:
        return linalg.eigh(dense, subset_by_index=(n - count, n - 1), check_finite=False)
    values, vectors = linalg.eigh(dense, driver="evd", check_finite=False)
    return values[-count:], vectors[:, -count:]


def by_eigh(matrix, count, tolerance, deadline, *, dtype):
    if len(matrix) > EIGH_UP_TO:
        raise OutOfTimeError
    return top_of_eigh(matrix.dense().astype(dtype), count)


def by_eigsh(matrix, count, tolerance, deadline, *, dtype):
    product = operator(cheapest_product(matrix, dtype), len(matrix), dtype, deadline)
    return eigsh(product, count, which="LA", tol=tolerance, rng=0)


def by_lobpcg(matrix, count, tolerance, deadline, *, dtype):
    n = len(matrix)
    start = np.random.default_rng(0).standard_normal((n, spectrum.block_width(n, count)), dtype)
    product = operator(matrix.multiply, n, dtype, deadline)
    noise_edge = 2 * math.sqrt(2 * matrix.graph.edges / n)  # its tolerance is absolute
    with warnings.catch_warnings(action="ignore"):
        values, vectors = lobpcg(product, start, tol=tolerance * noise_edge, maxiter=10**5)
    return values[:count], vectors[:, :count]


def by_shift_invert(matrix, count, tolerance, deadline, *, dtype):
    """Return `eigsh`'s pairs nearest the largest degree, which bounds the spectrum, by SuperLU."""
    n = len(matrix)
    adjacency = matrix.graph.matrix.astype(dtype)
    shift = adjacency.sum(axis=0).max() * (1 + 1e-10)
    factor = splu(sparse.csc_array(shift * sparse.eye_array(n) - adjacency))
    correction = factor.solve(np.ones((n, 1)))
    correction /= correction.sum()

    def solve(block):  # double centring, by Sherman and Morrison's formula
        solved = factor.solve(block - block.mean(axis=0))
        return solved - correction * solved.sum(axis=0)

    inverses, vectors = eigsh(operator(solve, n, dtype, deadline), count, tol=tolerance, rng=0)
    return shift + matrix.fill - 1 / inverses, vectors


def replaced(stage, peer, tolerance, seconds):
    """Return a context in which `peer` stands in for the function `stage` of `spectrum`."""

    def stand_in(matrix, *arguments):
        count = next(argument for argument in arguments if isinstance(argument, int))
        if stage == "_finish_in_float64":
            matrix = replace(matrix, graph=smaller_form(matrix.graph))
        values, vectors = peer(matrix, count, tolerance, time.process_time() + seconds)
        return eigen.in_falling_order(values.astype(float), vectors.astype(float))

    return mock.patch.object(spectrum, stage, stand_in)


def loosest_tolerance(stage, peer, case, *, at_most):
    """Return the first tolerance at which the peer is accurate, or None."""
    for tolerance in TOLERANCES[TOLERANCES.index(at_most) :]:
        with replaced(stage, peer, tolerance, PATIENCE * case.seconds):
            if case.is_accurate(case.estimate()):
                return tolerance
    return None


def peer_column(stage, peer, cases):
    """Return a cell for each case: the estimator's time with `peer` for `stage`, over ours."""
    tolerance = TOLERANCES[0]
    failures = {}
    for case in cases:
        try:
            sufficient = loosest_tolerance(stage, peer, case, at_most=tolerance)
        except OutOfTimeError:
            failures[case] = f"over {PATIENCE}×"
            continue
        if sufficient is None:
            failures[case] = "wrong"
        else:
            tolerance = sufficient

    cells = []
    for case in cases:
        if case in failures:
            cells.append(failures[case])
        else:
            with_peer = partial(replaced, stage, peer, tolerance, math.inf)
            seconds, peer_seconds = least_times(case.estimate, with_peer)
            cells.append(f"{peer_seconds / seconds:.1f}×")
    return cells


def print_table(title, stage, peers, cases):
    for case in cases:
        with mock.patch.object(spectrum, stage, wraps=getattr(spectrum, stage)) as spy:
            case.estimate()
        assert spy.called, f"{case.name} does not reach {stage}."
    columns = [peer_column(stage, peer, cases) for peer in peers.values()]
    header(title, "`spectral`", *peers)
    for case, *cells in zip(cases, *columns, strict=True):
        row(case.name, f"{case.seconds * 1e3:,.1f} ms", *cells)


def experiment_case(n, d, shape, density):
    experiment = rgg.GeometricGraph(n, d, shape, density=density)
    graph, points = experiment.sample(np.random.default_rng(0))
    estimate = partial(run, rgg.spectral, graph, d)
    error = experiment.score(estimate(), points)["mse"]

    def is_accurate(factors):
        return abs(experiment.score(factors, points)["mse"] / error - 1) < MSE_WITHIN

    seconds = min(cpu_seconds(estimate) for _ in range(3))
    return Case(f"{n:,}, {d}, `{shape}`, {density}", estimate, is_accurate, seconds)


def experiment_table(title, stage, settings):
    peers = {
        "`eigh`": partial(by_eigh, dtype=np.float32),
        "`eigsh`": partial(by_eigsh, dtype=np.float32),
        "`lobpcg`": partial(by_lobpcg, dtype=np.float32),
    }
    cases = [experiment_case(*setting) for setting in settings]
    print_table(f"{title}: n, d, spectrum, density", stage, peers, cases)


def filters_table():
    settings = [
        (128, 4, "isotropic", 0.3),
        (256, 16, "linear", 0.3),
        (512, 8, "isotropic", 0.3),
        (1024, 16, "linear", 0.3),
        (1024, 64, "isotropic", 0.3),
        (4096, 32, "linear", 0.3),
    ]
    experiment_table("Filters in float32", "_by_filters", settings)


def lapack_table():
    """Ours is SciPy's LAPACK too, called directly, with its eigenvalues mended in float64."""

    def with_eigh(dtype):
        def stand_in(dense, count):
            return eigen.in_falling_order(*top_of_eigh(dense.astype(dtype, copy=False), count))

        return mock.patch.object(spectrum, "dense_eigenpairs", stand_in)

    header("LAPACK: n, d", "`spectral`", "`eigh`, float32", "`eigh`, float64")
    for n, d in [(64, 4), (64, 16), (128, 32), (256, 64), (512, 64), (1024, 256)]:
        graph, _ = rgg.GeometricGraph(n, d).sample(np.random.default_rng(0))
        estimate = partial(run, rgg.spectral, graph, d)
        ratios = []
        for dtype in (np.float32, np.float64):
            seconds, peer_seconds = least_times(estimate, partial(with_eigh, dtype))
            ratios.append(f"{peer_seconds / seconds:.1f}×")
        row(f"{n:,}, {d}", f"{seconds * 1e3:,.2f} ms", *ratios)


def lanczos_table():
    settings = [
        (2000, 16, "linear", 0.02),
        (4096, 4, "isotropic", 0.3),
        (8192, 16, "linear", 0.3),
        (8192, 32, "isotropic", 0.3),
    ]
    experiment_table("Lanczos", "_by_lanczos", settings)


# Graphs on which Lanczos stalls


def path(n):
    return sparse.diags_array([1.0, 1.0], offsets=[1, -1], shape=(n, n))


def ring(n, neighbours):
    """Return a cycle in which each vertex is joined to this many on either side."""
    steps = range(1, neighbours + 1)
    offsets = [offset for k in steps for offset in (k, -k, n - k, k - n)]
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n))


def nearest_neighbours(n, length):
    """Return random points in a rectangle of `length` × 1, each joined to its 6 nearest."""
    points = np.random.default_rng(0).random((n, 2)) * (length, 1)
    nearest = spatial.KDTree(points).query(points, 7)[1][:, 1:]
    directed = sparse.coo_array((np.ones(6 * n), (np.repeat(np.arange(n), 6), nearest.ravel())))
    directed.resize(n, n)
    return directed + directed.T > 0


def stalled_case(name, adjacency, d):
    estimate = partial(run, rgg.spectral, check_graph(adjacency).graph, d)
    ours = estimate()
    squared_norm = np.square(ours.T @ ours).sum()

    def is_accurate(factors):
        peer_term = np.square(factors.T @ factors).sum()
        cross_term = np.square(factors.T @ ours).sum()
        return squared_norm - 2 * cross_term + peer_term < ESTIMATE_WITHIN**2 * squared_norm

    return Case(f"{name}, {d}", estimate, is_accurate, cpu_seconds(estimate))


def stalled_table(title, cases):
    """Print a table without `lobpcg`, which takes minutes to tune on these graphs."""
    peers = {
        "`eigsh`": partial(by_eigsh, dtype=np.float64),
        "`eigsh`, shift and invert": partial(by_shift_invert, dtype=np.float64),
    }
    print_table(f"{title}: graph, d", "_finish_in_float64", peers, cases)


def float64_table():
    cases = [
        stalled_case("grid of 120 × 90", sparse.kronsum(path(120), path(90)), 2),
        stalled_case("torus of 60 × 60", sparse.kronsum(ring(60, 1), ring(60, 1)), 12),
        stalled_case("2,000 neighbours in a square", nearest_neighbours(2000, 1), 12),
        stalled_case("2,000 neighbours in a square", nearest_neighbours(2000, 1), 44),
    ]
    stalled_table("Filters in float64", cases)


def banded_table():
    cases = [
        stalled_case("cycle of 5,000", ring(5000, 1), 2),
        stalled_case("ring of 3,000 with degree 10", ring(3000, 5), 12),
        stalled_case("grid of 1,000 × 5", sparse.kronsum(path(1000), path(5)), 2),
        stalled_case("grid of 4,000 × 5", sparse.kronsum(path(4000), path(5)), 2),
        stalled_case("3 cycles of 1,000", sparse.block_diag([ring(1000, 1)] * 3), 8),
        stalled_case("2,000 neighbours in a strip", nearest_neighbours(2000, 50), 12),
    ]
    stalled_table("Banded start", cases)


TABLES = {
    "optimiser": optimiser_table,
    "lapack": lapack_table,
    "filters": filters_table,
    "lanczos": lanczos_table,
    "float64": float64_table,
    "banded": banded_table,
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
