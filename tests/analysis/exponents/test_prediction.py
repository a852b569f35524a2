import numpy as np
import pytest

from ratesweep import analysis
from ratesweep.analysis.exponents.mixture import Mixture
from ratesweep.tasks.errors import InputError

import calibration
import planted
from planted import noisy, only

SIZES = 16 * 2 ** np.arange(8)


def risk(n, d):
    return d / (n - d - 1)


@pytest.fixture(scope="module")
def results():
    return planted.dataset(noisy(risk, 0.5), {"n": SIZES, "d": [2, 4, 8]}, 2000)


def test_each_curve_is_predicted_and_the_interval_widens_with_distance(results):
    table = analysis.predict(results, {"n": [100, 1e4, 1e6, 1e9]})
    assert list(table.columns) == ["estimator", "n", "d", "value", "low", "high"]
    assert len(table) == 12
    assert calibration.covers(table, risk(table["n"], table["d"])).all(), table
    widths = np.log(table["high"] / table["low"]).to_numpy().reshape(4, 3)
    assert np.diff(widths, axis=0).min() > 0
    assert widths[1].max() < 0.25


def test_a_value_that_was_swept_picks_its_curve(results):
    row = only(analysis.predict(results, {"n": 1e5, "d": 4}))
    assert row.value == only(analysis.predict(results, {"n": 1e5}).query("d == 4")).value


def test_two_parameters_can_both_leave_the_grid():
    results = planted.dataset(noisy(lambda n, d: d**2 / n), {"n": SIZES, "d": [2, 4, 8, 16]}, 50)
    row = only(analysis.predict(results, {"n": 1e4, "d": 64}))
    assert 0.3 < row.low < 64**2 / 1e4 < row.high < 0.55


def test_with_a_level_it_is_the_sample_complexity():
    axes = {"n": 16 * 2 ** np.arange(10), "d": [2, 4, 8, 16, 32]}
    results = planted.dataset(noisy(lambda n, d: (d + 1) / n), axes, 200)
    row = only(analysis.predict(results, {"d": 256}, level=0.02, limits={"d": np.inf}))
    assert 9000 < row.low < 257 / 0.02 < row.high < 17_000


def test_at_infinity_it_is_each_curves_floor():
    results = planted.dataset(noisy(lambda n, d: d / n + 0.1 / d), {"n": SIZES, "d": [2, 4]}, 200)
    table = analysis.predict(results, {"n": np.inf})
    assert calibration.covers(table, 0.1 / table["d"]).all(), table
    assert (table["high"] / table["low"]).max(skipna=False) < 1.1


def test_a_probability_is_never_predicted_above_1():
    results = planted.shares(lambda n: 1 - 2 / n, 200, {"n": SIZES[:5]})
    assert only(analysis.predict(results, {"n": 1e6})).high <= 1


@pytest.mark.parametrize(
    ("at", "options", "message"),
    [
        ({}, {}, "Say where to predict"),
        ({"m": 3}, {}, "parameter 'm'"),
        ({"n": -1}, {}, "a number above 0"),
        ({"n": "many"}, {}, "a number above 0"),
        ({"n": 2}, {}, "must lie in the range swept, or towards n→∞"),
        ({"n": np.inf}, {}, "has no floor"),
        ({"n": 1e6}, {"level": 0.1}, "N\\* is a value of n"),
        ({"n": range(10_000, 12_000)}, {}, "from 1 to 1,000"),
    ],
)
def test_a_bad_place_is_refused(results, at, options, message):
    with pytest.raises(InputError, match=message):
        analysis.predict(results, at, **options)


def test_a_light_component_far_off_moves_neither_the_quantiles_nor_the_likeliest_value():
    mixture = Mixture(np.array([1 - 1e-9, 1e-9]), np.array([3.0, -1e12]), np.ones(2))
    assert mixture.summary() == pytest.approx([3, 3 - 1.96, 3 + 1.96], abs=1e-3)
    assert mixture.likeliest() == 3


def test_a_floor_that_is_fitted_below_zero_sends_no_prediction_to_zero():
    rng, axes = np.random.default_rng(300), {"n": [250 * 2**j for j in range(9)], "d": [8, 16, 32]}
    samples = [calibration.grid_of(rng, "power", "lognormal", axes, 8) for _ in range(60)]
    results = samples[-1]  # one of its curves ends on a low mean, and the others on high ones
    assert "floor" in analysis.fit(results)["model"][0]
    table = analysis.predict(results, {"n": 1e6})
    np.testing.assert_array_less(3 * table["d"] / 1e6 / 10, table["value"])


@pytest.mark.parametrize(("name", "column"), [("distance", "distance"), ("value", "grid.value")])
def test_a_parameter_may_have_the_name_of_a_column_of_a_prediction(results, name, column):
    renamed = results.rename(d=name).assign_attrs(parameters=["n", name])
    table = analysis.predict(renamed, {"n": 1e4, name: [2, 8]})
    expected = analysis.predict(results, {"n": 1e4, "d": [2, 8]})
    assert table.equals(expected.rename(columns={"d": column}))
