import hashlib
import inspect
import sys
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from ratesweep.tasks import global_generators, lingam, rgg, streams
from ratesweep.tasks.blocks import run_block
from ratesweep.tasks.isolation import isolated
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.rgg import quadratic
from ratesweep.tasks.streams import cell_key, estimator_key, stream
from ratesweep.tasks.trials import Labelled, Study


@dataclass(frozen=True)
class Draw:
    n: int
    metrics = ("value",)

    def sample(self, rng):
        data = rng.normal(size=self.n)
        return data, data[:1]

    def score(self, estimate, truth):
        return {"value": estimate - truth[0]}


def outcomes(functions, trials=range(5), experiment=Draw, cell=None, seconds=60.0):
    knowing = [f for f in functions if "experiment" in inspect.signature(f).parameters]
    chosen = tuple(Labelled(f.__name__, f, {}, "second", f in knowing) for f in functions)
    span = Span(0, tuple(range(len(chosen))), trials)
    with global_generators.borrowed():
        return run_block(Study(experiment, {}, chosen, 0), [span], {0: cell or {"n": 3}}, seconds)


def first(data, rng):
    return data[0]


def test_golden_streams():
    key = cell_key(7, "Location", {"sigma": 2.0, "n": 100, "kind": "é", "flag": True}, {})
    assert key == b'[7, "Location", {"flag": true, "kind": "\\u00e9", "n": 100, "sigma": 2}]'
    assert stream(key, 3).bit_generator.random_raw(2).tolist() == [
        12501144063230723034,
        5614201583078596954,
    ]
    assert stream(estimator_key(key, "mean"), 3).bit_generator.random_raw(2).tolist() == [
        4698662618635040593,
        17834509785115882729,
    ]


# If any of the golden numbers changes, so must the `version` that stands beside it.
DIRECTIONS = {
    "minimax": (None, "63da4b5f 7bf7825e b75ef47c"),
    "covariance": (None, "5cc999ec 0c5459a8 b75ef47c"),
    "median_of_means": (None, "63da4b5f 432875a3 42e3e6c8"),
    "sobolev": (None, "97f9d71b a65432e3 c096f61c"),
    "adaptive": (None, "4c45a64b 17d52c47 460e9f2a"),
    "pairwise_entropy": (None, "ab284e77 a4556c56 849fffa6"),
    "likelihood_ratio": (None, "e50e240c 17d52c47 73f6655d"),
}
SOURCES = {
    "sine": (-1.1277954, -6.032354),
    "three_point": (-3.7127205, -1.7320508),
    "five_atom": (-1.9481722, -1.6470615),
    "rademacher": (-2.9806697, -4.0),
    "uniform": (-3.5885065, -1.1544003),
    "exponential": (-2.4666105, -1.8753538),
    "laplace": (-3.8439353, -5.9620498),
    "student_t": (-2.3361574, -12.245167),
}
GRAPHS = {
    "spectral": (2, [0.110601, 0.122663]),
    "known_threshold": (2, [0.106935, 0.117646]),
    "drop_leading": (2, [0.125245, 0.122449]),
    "uncentered": (2, [0.108699, 0.122830]),
    "refined": (2, [0.016347, 0.021138]),
}


@pytest.mark.parametrize("name", lingam.Lingam.estimators)
def test_golden_directions(name):
    rule, digests = lingam.Lingam.estimators[name], []
    for cell in (
        {"n": 200},
        {"n": 3000, "beta": 0.1, "sampler": "counts"},
        {"n": 60, "source": "student_t", "rho": 1.0},
    ):
        errors = outcomes([rule], range(64), lingam.Lingam, cell).metrics
        digests.append(hashlib.sha256(errors.tobytes()).hexdigest()[:8])
    version, golden = DIRECTIONS[name]
    assert getattr(rule, "version", None) == version
    assert " ".join(digests) == golden


@pytest.mark.parametrize("name", lingam.SOURCES)
def test_golden_sources(name):
    cells = ((5, 0.003), (50, lingam.SOURCES[name].largest_nu))
    draws = (lingam.Lingam(n=n, nu=nu, source=name).sample(stream(b"", 0))[0] for n, nu in cells)
    assert lingam.Lingam.version == 1
    assert [data.y.sum() for data in draws] == pytest.approx(SOURCES[name])


@pytest.mark.parametrize("name", rgg.GeometricGraph.estimators)
def test_golden_graphs(name):
    method, (version, golden) = rgg.GeometricGraph.estimators[name], GRAPHS[name]
    errors = outcomes([method], range(2), rgg.GeometricGraph, {"n": 400, "d": 4}).metrics
    assert rgg.GeometricGraph.version == 1
    assert method.version == version
    # `refined` carries float32's rounding, which differs between processors, through many steps.
    np.testing.assert_allclose(errors.ravel(), golden, rtol=1e-2 if name == "refined" else 1e-4)


def test_golden_quadratic_norms():
    methods, cell = [quadratic.centered, quadratic.uncentered], {"n": 100, "d": 4}
    norms = outcomes(methods, range(1), quadratic.QuadraticTerm, cell).metrics.ravel()
    assert quadratic.QuadraticTerm.version == 1
    assert norms == pytest.approx([1.1092808, 1.4169346])


def test_the_key_ignores_spelling_order_and_defaults():
    key = cell_key(0, "A", {"n": 10, "x": 0.3, "y": 1}, {})
    assert cell_key(0, "A", {"y": 1.0, "x": 0.1 + 0.2, "n": 10, "new": 2.0}, {"new": 2}) == key
    assert cell_key(0, "A", {"n": 2**53}, {}) != cell_key(0, "A", {"n": 2**53 + 1}, {})


def test_every_coordinate_changes_the_stream():
    keys = [cell_key(seed, name, {"n": n}, {}) for seed in (0, 1) for name in "AB" for n in (1, 11)]
    keys += [estimator_key(keys[0], label) for label in "ab"]
    generators = [stream(key, trial) for key in keys for trial in (0, 1, 11)]
    parent = stream(keys[0], 0)
    generators += parent.spawn(2) + parent.spawn(1)
    assert len({rng.random() for rng in generators}) == len(generators)
    assert stream(keys[0], 0).spawn(1)[0].random() == stream(keys[0], 0).spawn(2)[0].random()


def vandal(data, rng):
    """Return what `first` does, and then overwrite the data."""
    estimate = data[0]
    data[:] = 99
    return estimate


@pytest.mark.parametrize("functions", [[vandal, first], [first, vandal]])
def test_an_estimator_changes_neither_the_data_nor_the_truth(functions):
    # The truth is a view of the data, so their difference would hide a change to both.
    class Apart(Draw):
        metrics = ("estimate", "truth")

        def score(self, estimate, truth):
            return {"estimate": estimate, "truth": truth[0]}

    key = cell_key(0, "Apart", {"n": 3}, {})
    drawn = [stream(key, trial).normal() for trial in range(5)]
    by_trial = outcomes(functions, experiment=Apart).metrics.reshape(5, 4)
    assert by_trial.tolist() == [[value] * 4 for value in drawn]


def test_an_estimator_does_not_change_an_array_that_the_experiment_keeps():
    kept = np.zeros(3)

    class Fixed(Draw):
        def sample(self, rng):
            return kept, [0.0]

    assert outcomes([vandal], experiment=Fixed).metrics.ravel().tolist() == [0] * 5
    assert kept.tolist() == [0, 0, 0]


def test_only_one_copy_of_the_draw_is_in_memory_at_a_time():
    n = 10**6
    outcomes([first])  # compiles what seeding needs
    tracemalloc.start()
    outcomes([first, vandal], range(3), cell={"n": n})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak / (8 * n) == pytest.approx(2, abs=0.1)  # the draw and a copy


def test_containers_are_copied_and_read_only_arrays_shared():
    @dataclass(frozen=True)
    class Box:
        item: object

    fixed = np.zeros(2)
    fixed.flags.writeable = False
    original = ({"a": [np.zeros(2)]}, Box(np.zeros(2)), pd.DataFrame({"x": [0.0]}), fixed)
    twin = isolated(original)
    twin[0]["a"][0][0] = twin[1].item[0] = twin[2].loc[0, "x"] = 1
    assert original[0]["a"][0][0] == 0
    assert original[1].item[0] == 0
    assert original[2].loc[0, "x"] == 0
    assert np.shares_memory(twin[3], fixed)
    assert not twin[3].flags.writeable


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: np.inf, "not finite"),
        (lambda: np.zeros(2), "one real number"),
        (lambda: np.complex128(1j), "one real number"),
        (sys.exit, "SystemExit"),
    ],
)
def test_a_failure_is_that_estimators_alone(body, message):
    def broken(data, rng):
        return body()

    result = outcomes([broken, first])
    np.testing.assert_array_equal(result.metrics.reshape(5, 2), [[np.nan, 0]] * 5)
    (failure,) = result.failures
    assert failure["estimator"] == "broken"
    assert failure["trial"] == 0
    assert message in failure["error"]


def test_a_draw_without_a_truth_fails_every_estimator():
    class Bare(Draw):
        def sample(self, rng):
            return rng.normal(size=(2, self.n))

    result = outcomes([first], experiment=Bare)
    np.testing.assert_array_equal(result.metrics, [[np.nan]] * 5)
    assert "(data, truth)" in result.failures[0]["error"]


def test_a_block_that_is_out_of_time_returns_what_it_has():
    result = outcomes([first], range(10, 99), seconds=0.0)
    assert result.spans[0].trials == range(10, 11)
    assert len(result.metrics) == 1


def test_a_reused_generator_gives_each_trials_own_stream():
    reused = streams.Streams(b"key")
    for trial in (*range(5, 3000, 3), 5, 5):
        rng, fresh = reused.at(trial), stream(b"key", trial)
        assert rng.bit_generator.state == fresh.bit_generator.state
        assert not reused.was_used()
        assert rng.spawn(1)[0].random() == fresh.spawn(1)[0].random()
        assert reused.was_used()
        assert rng.random(dtype="f4") == fresh.random(dtype="f4")  # leaves half a word over
