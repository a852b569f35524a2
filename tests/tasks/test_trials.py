import hashlib
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from ratesweep.tasks import lingam, rgg
from ratesweep.tasks.isolation import isolated
from ratesweep.tasks.streams import cell_key, estimator_key, stream
from ratesweep.tasks.trials import Labelled, Span, Study, run_block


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
    knowing = (lingam.minimax, lingam.median_of_means, *rgg.GeometricGraph.estimators.values())
    chosen = tuple(Labelled(f.__name__, f, {}, "second", f in knowing) for f in functions)
    span = Span(0, tuple(range(len(chosen))), trials)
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


@pytest.mark.parametrize(
    ("name", "golden"),
    [
        ("covariance", "5cc999ec53aa"),
        ("sobolev", "97f9d71ba31a"),
        ("median_of_means", "63da4b5f3072"),
        ("minimax", "63da4b5f3072"),
    ],
)
def test_golden_directions(name, golden):
    """If these change, so must the `version` of the experiment or of the rule."""
    rule = lingam.Lingam.estimators[name]
    errors = outcomes([rule], range(64), lingam.Lingam, {"n": 200}).metrics
    assert (lingam.Lingam.version, hashlib.sha256(errors.tobytes()).hexdigest()[:12]) == (1, golden)


def test_golden_graphs():
    errors = outcomes([rgg.spectral], range(2), rgg.GeometricGraph, {"n": 400, "d": 4}).metrics
    assert (rgg.GeometricGraph.version, rgg.spectral.version) == (1, 2)
    np.testing.assert_allclose(errors.ravel(), [0.110601, 0.122666], rtol=1e-4)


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


def test_an_estimator_changes_neither_the_data_nor_the_truth():
    def vandal(data, rng):
        data[:] = 99
        return 0.0

    values = outcomes([vandal, first]).metrics.reshape(5, 2)
    assert (values[:, 1] == 0).all()
    assert (np.abs(values[:, 0]) < 9).all()


def test_containers_are_copied_and_read_only_arrays_shared():
    @dataclass(frozen=True)
    class Box:
        item: object

    fixed = np.zeros(2)
    fixed.flags.writeable = False
    original = ({"a": [np.zeros(2)]}, Box(np.zeros(2)), pd.DataFrame({"x": [0.0]}), fixed)
    twin = isolated(original)
    twin[0]["a"][0][0] = twin[1].item[0] = twin[2].loc[0, "x"] = 1
    assert original[0]["a"][0][0] == original[1].item[0] == original[2].loc[0, "x"] == 0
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
    assert (failure["estimator"], failure["trial"]) == ("broken", 0)
    assert message in failure["error"]


def test_a_draw_without_a_truth_fails_every_estimator():
    class Bare(Draw):
        def sample(self, rng):
            return rng.normal(size=(2, self.n))

    result = outcomes([first], experiment=Bare)
    assert np.isnan(result.metrics).all()
    assert "(data, truth)" in result.failures[0]["error"]


def test_a_block_that_is_out_of_time_returns_what_it_has():
    result = outcomes([first], range(10, 99), seconds=0.0)
    assert (result.spans[0].trials, len(result.metrics)) == (range(10, 11), 1)
