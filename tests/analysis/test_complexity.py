"""N* as it is read from curves with planted laws, and how often its intervals cover."""

import math

import numpy as np
import pytest
from scipy.stats import binom, norm

from ratesweep import analysis
from ratesweep.analysis.complexity.crossing import find_crossings
from ratesweep.analysis.complexity.curves import MeanCurves

import calibration
import planted
from planted import DOUBLING, noisy, only

REPEATS = 600


def assert_covers(share, intervals, least=0.9):
    """Check a share covered, by a rule that a true coverage of 85% passes under once in 1,000."""
    chance_at_85_percent = binom.sf(math.ceil(least * intervals) - 1, intervals, 0.85)
    assert chance_at_85_percent < 0.001, "too few intervals to tell"
    assert share >= least, "too few cover"


def test_the_check_of_coverage_refuses_intervals_that_are_narrowed_to_85_percent():
    rng = np.random.default_rng(0)
    truths, noise = 1024 * 2 ** rng.random(REPEATS), calibration.NOISES["binary"]
    sizes = np.rint(1024 * 2 ** (np.arange(-7, 9) / 4))
    table = calibration.read_off_a_grid(rng, calibration.probit, noise, truths, sizes, 1000)
    assert_covers(calibration.covers(table, truths).mean(), REPEATS)

    estimate = table["sample_complexity"]
    factor = (table["high"] / estimate) ** (norm.ppf(0.925) / norm.ppf(0.975))
    narrowed = {"low": estimate / factor, "high": estimate * factor}
    share = calibration.covers(narrowed, truths).mean()
    assert share == pytest.approx(0.85, abs=0.04)
    with pytest.raises(AssertionError, match="too few cover"):
        assert_covers(share, REPEATS)


def test_the_check_of_coverage_refuses_too_few_intervals():
    with pytest.raises(AssertionError, match="too few intervals"):
        assert_covers(1.0, 300)


@pytest.mark.parametrize("law", ["n^−1/3", "floor at 70% of the level"])
@pytest.mark.parametrize(("noise", "trials"), [("binary", 100), ("chi-square", 10)])
def test_a_chance_dip_in_a_shallow_curve_is_not_taken_for_a_steep_crossing(law, noise, trials):
    located, covered = calibration.on_a_thin_grid(law, noise, trials, 1000)
    assert located > 0.4
    assert_covers(covered, round(1000 * located), least=0.91)


@pytest.mark.parametrize(
    ("noise", "share"), [("gaussian", 0.5), ("gaussian", 0.9), ("binary", 0.5)]
)
def test_a_search_is_not_misled_by_the_knee_of_a_phase_transition(noise, share):
    covered = calibration.after_a_search_of(calibration.knee(8, share), noise, REPEATS)
    assert_covers(covered, REPEATS)


def test_the_weak_case_of_a_share_just_under_its_plateau_gets_no_worse():
    """The manual gives 82% to 89% for such knees, and claims no 93% for them."""
    assert calibration.after_a_search_of(calibration.knee(8, 0.9), "binary", 300) > 0.8


@pytest.mark.parametrize(("noise", "trials"), [("gaussian", 100), ("binary", 1000)])
def test_a_knee_between_two_doubling_steps_is_covered(noise, trials):
    rng, law = np.random.default_rng(0), calibration.knee(8, 0.9)
    truths, sizes = 512 * 2 ** rng.random(REPEATS), calibration.DOUBLING[:8]
    table = calibration.read_off_a_grid(rng, law, calibration.NOISES[noise], truths, sizes, trials)
    assert_covers(calibration.covers(table, truths).mean(), REPEATS)
    assert np.median(table["high"] / table["low"]) < 3


def test_a_search_for_an_error_of_5_percent_takes_under_5000_trials():
    measured = calibration.after_a_search("probit", "binary", 100)
    assert 2800 < measured["trials"] <= 5000
    assert_covers(measured["N*"], 100 * len(calibration.D), least=0.915)
    assert measured["N*"] <= 0.985


@pytest.mark.parametrize("step", [2**0.25, 2, 10])
@pytest.mark.parametrize("law", ["probit", "power", "floor"])
def test_sample_complexity_intervals_cover(law, step):
    rng = np.random.default_rng(1)
    truths = 1e4 * step ** rng.random(REPEATS)

    def draw(shape, n, repeat):
        truth = truths[repeat]
        if law == "probit":
            return planted.errors(rng, truth, n, shape)
        if law == "power":
            return rng.random(shape) < 0.05 * truth / n
        return (0.025 * truth / n + 0.025) * rng.exponential(size=shape)

    rungs = 7 if step < 2 else 3
    sizes = np.rint(1e4 * step ** np.arange(-rungs, rungs + 2.0))
    axes = {"n": sizes, "repeat": np.arange(REPEATS)}
    table = analysis.sample_complexity(planted.dataset(draw, axes, 1000), level=0.05)
    assert_covers(calibration.covers(table, truths).mean(), REPEATS)
    assert np.median(table["high"] / table["low"]) < (3 if step == 10 else 1.6)


def uneven_curve(rng, noise):
    """Return a curve with N* = 1024, at a random choice of n and of trials."""
    rungs = rng.choice(np.arange(-20, 20), rng.integers(1, 30), replace=False)
    n = np.rint(1024 * 2 ** (np.sort(rungs) / 4))
    done = rng.integers(8, 2000, len(n))
    mean = np.minimum(0.05 * 1024 / n, 0.9)
    if noise == "binary":
        share = rng.binomial(done, mean) / done
        return MeanCurves(n, share, share * (1 - share), done)
    if noise == "gaussian":
        return MeanCurves(n, mean * rng.normal(1, done**-0.5), mean**2, done)
    return MeanCurves(n, mean, np.zeros(len(n)), done)


def crossings_in_batches(noises, batch_size, *, isolated):
    """Return the crossings of a seeded curve for each of `noises`, by field and curve."""
    rng = np.random.default_rng(0)
    curves = [uneven_curve(rng, noise) for noise in noises]
    batches = []
    for start in range(0, len(curves), batch_size):
        batch = slice(start, start + batch_size)
        points = MeanCurves(*np.hstack(curves[batch]))
        lengths = np.array([len(curve.n) for curve in curves[batch]])
        binary = np.array(noises[batch]) == "binary"
        batches.append(find_crossings(points, lengths, 0.05, binary=binary, isolated=isolated))
    return np.hstack(batches)


@pytest.mark.parametrize("batch_size", [7, 150])
def test_an_isolated_crossing_is_the_same_in_any_batch_to_the_last_bit(batch_size):
    noises = ["binary", "gaussian", "none"] * 50
    alone = crossings_in_batches(noises, 1, isolated=True)
    np.testing.assert_array_equal(crossings_in_batches(noises, batch_size, isolated=True), alone)


def test_curves_that_pad_each_other_differ_only_by_rounding():
    noises = ["binary", "gaussian"] * 50
    alone = crossings_in_batches(noises, 1, isolated=True)
    np.testing.assert_allclose(crossings_in_batches(noises, 100, isolated=False), alone, rtol=1e-11)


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
    bounds = set(analysis.sample_complexity(results)["bound"])
    assert bounds & {"<= 10", "<= 30"} == set()
    assert analysis.summarize(results).query("mean == 0")["high"].dropna().tolist() == []


def test_a_mean_that_rises_through_the_level_is_named():
    results = planted.dataset(
        noisy(lambda n: np.where(n == 500, 0.01, 100 / n)), {"n": DOUBLING}, 50
    )
    assert "rises through the level" in analysis.sample_complexity(results).attrs["notes"][0]
