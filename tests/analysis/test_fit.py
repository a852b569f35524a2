import numpy as np
import pytest
from scipy import optimize

from ratesweep import analysis

import planted

DOUBLING = [250, 500, 1000, 2000, 4000]


def noisy(law, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return lambda shape, **axes: law(**axes) * rng.normal(1, noise, shape)


def only(table):
    (row,) = table.itertuples()
    return row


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


def test_the_floor_fit_is_weighted_least_squares():
    results = planted.dataset(noisy(lambda n: 20 * n**-0.9 + 0.03), {"n": DOUBLING}, 2000)
    means, row = analysis.summarize(results), only(analysis.fit(results))
    best, covariance = optimize.curve_fit(
        lambda n, a, exponent, floor: a * n**exponent + floor,
        *(means["n"], means["mean"], [20.0, -1.0, 0.0], means["se"], True),
    )
    assert row.model == "power + floor"
    assert row.exponent == pytest.approx(best[1], abs=1e-5)
    assert row.high - row.exponent == pytest.approx(1.96 * covariance[1, 1] ** 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("power", "sharp", "verdict"),
    [
        (-1, True, "consistent"),
        (-0.8, True, "inconsistent"),
        (-0.8, False, "consistent"),
        (-1.2, False, "inconsistent"),
    ],
)
def test_verdicts(power, sharp, verdict):
    def theory(n):
        return {"decay": 7 * n ** float(power), "sharp": sharp}

    row = only(analysis.fit(planted.dataset(noisy(lambda n: 1 / n), {"n": DOUBLING}, 50, theory)))
    assert (row.theory, row.verdict) == (power, verdict)


def test_a_wide_interval_confirms_nothing():
    results = planted.dataset(
        noisy(lambda n: 1 / n, 0.3), {"n": [100, 110]}, 9, lambda n: {"decay": 1 / n, "sharp": 1}
    )
    assert only(analysis.fit(results)).verdict == "inconclusive"


def test_the_theorys_exponent_is_taken_over_the_same_range():
    def law(n):
        return np.log(n) / n

    results = planted.dataset(noisy(law), {"n": [100, 1000]}, 50, lambda n: {"decay": law(n)})
    assert only(analysis.fit(results)).theory == pytest.approx(np.log10(law(1000) / law(100)))


def test_a_law_that_is_the_theorys_gets_its_exponent_beside_a_floor():
    results = planted.dataset(
        lambda shape, n: 3 * np.log(n) / n + 0.02,
        {"n": [250, 500, 1000]},
        2,
        lambda n: {"decay": np.log(n) / n, "floor": 1},
    )
    row = only(analysis.fit(results))
    assert row.theory == pytest.approx(row.exponent, abs=1e-6)


def test_curves_with_different_exponents_are_not_pooled():
    results = planted.dataset(noisy(lambda n, s: n**-s), {"n": DOUBLING, "s": [0.5, 0.8]}, 50)
    rows = analysis.fit(results).query("parameter == 'n'")
    np.testing.assert_allclose(rows["exponent"], [-0.5, -0.8], atol=0.02)
    assert rows["where"].tolist() == ["n=250..4000, s=0.5", "n=250..4000, s=0.8"]
    assert set(rows["verdict"]) == {"no theory"}


def test_nothing_is_fitted_across_regimes():
    results = planted.dataset(
        noisy(lambda n: np.where(n < 1000, 1 / n, 26 / n**2)),
        {"n": DOUBLING},
        50,
        lambda n: {"regime": n >= 1000},
    )
    np.testing.assert_allclose(analysis.fit(results)["exponent"], [-1, -2], atol=0.05)


def test_a_curve_that_is_no_power_law_gets_no_exponent():
    table = analysis.fit(planted.dataset(noisy(lambda n: np.exp(-n / 500)), {"n": DOUBLING}, 50))
    assert table.empty
    assert "no power law fits" in table.attrs["notes"][0]


def test_a_cell_with_failures_is_left_out_and_named():
    results = planted.dataset(noisy(lambda n: np.where(n == 500, 9, 1 / n)), {"n": DOUBLING}, 50)
    results["status"][0, 1, 0] = 2
    table = analysis.fit(results)
    assert only(table).exponent == pytest.approx(-1, abs=0.02)
    assert "failed trials: estimator=rule, n=500" in table.attrs["notes"][1]


def test_a_diagonal_is_fitted_along_n():
    axes = {"n": [100, 200, 400], "d": [1, 2, 4]}
    results = planted.dataset(noisy(lambda n, d: d / n**2), axes, 50)
    results["requested"][0] = 50 * np.eye(3, dtype=int)
    row = only(analysis.fit(results))
    assert row.exponent == pytest.approx(-1, abs=0.03)
    assert "d=1..4 (moving with n)" in row.where


def test_a_metric_with_no_noise():
    row = only(analysis.fit(planted.dataset(lambda shape, n: 3 / n**0.5, {"n": DOUBLING}, 2)))
    assert (row.low, row.high) == pytest.approx((-0.5, -0.5), abs=1e-8)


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


def test_a_probability_follows_its_theory_and_a_plateau_is_no_power_law():
    rng = np.random.default_rng(0)

    def fitted(d):
        axes = {"n": DOUBLING, "d": d}
        return analysis.fit(
            planted.dataset(
                lambda shape, n, d: rng.random(shape) < d / n,
                *(axes, 2000, lambda n, d: {"decay": d / n, "sharp": True}),
            )
        )

    np.testing.assert_allclose(fitted([50, 100])["exponent"], [-1, 1], atol=0.15)
    assert fitted([500]).empty


def test_a_slow_start_refutes_no_rate_in_n():
    results = planted.dataset(
        noisy(lambda n: 1 / (n + 100), 0.2),
        *({"n": [*DOUBLING, 8000, 16_000]}, 400, lambda n: {"decay": 1 / n, "sharp": True}),
    )
    row = only(analysis.fit(results))
    assert (row.low > -1, row.verdict) == (True, "inconclusive")
