import numpy as np
import pytest

from ratesweep import analysis

import calibration
import planted
from planted import DOUBLING, noisy, only


@pytest.mark.parametrize("law", ["n^−1/3", "floor at 70% of the level"])
@pytest.mark.parametrize(("noise", "trials"), [("binary", 100), ("chi-square", 10)])
def test_a_chance_dip_in_a_shallow_curve_is_not_taken_for_a_steep_crossing(law, noise, trials):
    located, covered = calibration.on_a_thin_grid(law, noise, trials, 1000)
    assert (located > 0.4, covered > 0.91) == (True, True)


@pytest.mark.parametrize(
    ("noise", "share"), [("gaussian", 0.5), ("gaussian", 0.9), ("binary", 0.9)]
)
def test_a_search_is_not_misled_by_the_knee_of_a_phase_transition(noise, share):
    assert calibration.after_a_search_of(calibration.knee(8, share), noise, 300) > 0.8


@pytest.mark.parametrize(("noise", "trials"), [("gaussian", 100), ("binary", 1000)])
def test_a_knee_between_two_doubling_steps_is_covered(noise, trials):
    rng, law = np.random.default_rng(0), calibration.knee(8, 0.9)
    truths, sizes = 512 * 2 ** rng.random(300), calibration.DOUBLING[:8]
    table = calibration.read_off_a_grid(rng, law, calibration.NOISES[noise], truths, sizes, trials)
    assert calibration.covers(table, truths).mean() > 0.9
    assert np.median(table["high"] / table["low"]) < 3


def test_a_search_for_an_error_of_5_percent_takes_under_5000_trials():
    found = calibration.after_a_search("probit", "binary", 100)
    assert (2800 < found["trials"] <= 5000, 0.915 <= found["N*"] <= 0.985) == (True, True)


@pytest.mark.parametrize("step", [2**0.25, 2, 10])
@pytest.mark.parametrize("law", ["probit", "power", "floor"])
def test_sample_complexity_intervals_cover(law, step):
    rng = np.random.default_rng(1)
    truths = 1e4 * step ** rng.random(300)

    def draw(shape, n, repeat):
        truth = truths[repeat]
        if law == "probit":
            return planted.errors(rng, truth, n, shape)
        if law == "power":
            return rng.random(shape) < 0.05 * truth / n
        return (0.025 * truth / n + 0.025) * rng.exponential(size=shape)

    rungs = 7 if step < 2 else 3
    axes = {"n": np.rint(1e4 * step ** np.arange(-rungs, rungs + 2.0)), "repeat": np.arange(300)}
    table = analysis.sample_complexity(planted.dataset(draw, axes, 1000), level=0.05)
    assert np.mean((table["low"] <= truths) & (truths <= table["high"])) >= 0.9
    assert np.median(table["high"] / table["low"]) < (3 if step == 10 else 1.6)


def test_a_level_outside_the_grid_is_a_bound_and_enters_no_fit():
    axes = {"n": DOUBLING, "d": [0.1, 30.0, 60.0, 1e4]}
    results = planted.dataset(noisy(lambda n, d: d / n), axes, 50)
    table = analysis.sample_complexity(results, level=0.05)
    assert table["bound"].tolist() == ["<= 250", "", "", "> 4000"]
    np.testing.assert_allclose(table["sample_complexity"], [np.nan, 600, 1200, np.nan], rtol=0.03)
    exponents = analysis.fit(results, level=0.05)
    assert (only(exponents).where, only(exponents).quantity) == ("d=30..60", "sample_complexity")
    assert "no N* in 2 setting" in exponents.attrs["notes"][0]


def test_a_steep_transition_gets_an_interval_as_wide_as_its_bracket():
    rng = np.random.default_rng(0)
    results = planted.dataset(
        lambda shape, n: rng.normal(900, 60, shape) > n, {"n": 100 * 2 ** np.arange(8)}, 2000
    )
    row = only(analysis.sample_complexity(results))
    assert (row.low, row.high) == pytest.approx((800, 1600))


def test_a_count_that_dies_out_keeps_its_crossing():
    rng = np.random.default_rng(0)
    results = planted.dataset(
        lambda shape, n: rng.poisson(20 * np.exp(-n / 300), shape),
        {"n": 100 * 2 ** np.arange(8)},
        200,
    )
    row = only(analysis.sample_complexity(results, 1))
    assert row.low < 300 * np.log(20) < row.high


def test_zeros_of_a_rare_and_large_metric_prove_nothing():
    rng = np.random.default_rng(0)

    def draw(n, shape):
        return (rng.random(shape) < 0.02) * 50 * 0.05 * 100 / n

    axes = {"n": [10, 30, 100, 300, 1000], "repeat": np.arange(100)}
    results = planted.dataset(lambda shape, n, repeat: draw(n, shape), axes, 50)
    assert not analysis.sample_complexity(results)["bound"].isin(["<= 10", "<= 30"]).any()
    assert analysis.summarize(results).query("mean == 0")["high"].isna().all()


def test_a_mean_that_rises_through_the_level_is_named():
    results = planted.dataset(
        noisy(lambda n: np.where(n == 500, 0.01, 100 / n)), {"n": DOUBLING}, 50
    )
    assert "rises through the level" in analysis.sample_complexity(results).attrs["notes"][0]
