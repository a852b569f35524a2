import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from ratesweep import analysis
from ratesweep.tasks.errors import InputError

import calibration
import planted
from planted import DOUBLING, noisy, only, shares


@pytest.mark.long
def test_intervals_cover_planted_laws():
    """The quick version of the benchmark `coverage_of_intervals`.

    Intervals that cover 85% of the time would pass on the grids in 1 seed of 46, and after the
    searches in 1 of 364.
    """
    laws = [("power", "binary"), ("floor", "gaussian"), ("log", "lognormal")]
    on_a_grid = pd.DataFrame(calibration.on_a_grid(*law, 40) for law in laws)
    searched = pd.DataFrame(calibration.after_a_search(*law, 80) for law in laws)
    for shares_by_law in (*(on_a_grid[name].dropna() for name in on_a_grid), searched["d"]):
        assert shares_by_law.mean() >= 0.91, shares_by_law
        assert shares_by_law.min() >= 0.84, shares_by_law
    assert searched["N*"].between(0.905, 0.992).all(), searched


def test_the_slope_of_a_share_is_the_binomial_maximum_likelihood_with_its_zeros():
    n = 10 * 3 ** np.arange(8)
    results = shares(lambda n: 8 / n, 200, {"n": n.tolist()})
    events = 200 * analysis.summarize(results)["mean"].to_numpy()
    assert events.min() == 0

    def misfit(line):
        chance = np.exp(line[0] + line[1] * np.log(n / 10)).clip(max=1 - 1e-9)
        return -(events @ np.log(chance) + (200 - events) @ np.log1p(-chance))

    best = optimize.minimize(misfit, [-0.5, -0.5], method="Nelder-Mead", tol=1e-9).x[1]
    (row,) = analysis.fit(results, mean=True).itertuples()
    assert row.slope == pytest.approx(best, abs=1e-3)


def test_rare_events_do_not_flatten_an_exponent():
    axes = {"n": [250 * 2**j for j in range(7)]}
    fits = [analysis.fit(shares(lambda n: 24 / n, 300, axes, k), mean=True) for k in range(60)]
    assert np.mean([fit["slope"].item() for fit in fits]) == pytest.approx(-1, abs=0.07)
    assert np.mean([calibration.covers(fit, -1).item() for fit in fits]) > 0.9


def test_curves_with_a_single_event_count():
    axes = {"n": [10, 100, 1000], "d": list(range(1, 21))}
    fits = [
        analysis.fit(shares(lambda n, d: 30 / n**2, 200, axes, k), mean=True, parameters="n")
        for k in range(20)
    ]
    assert np.median([fit["exponent"].item() for fit in fits]) == pytest.approx(-2, abs=0.1)


def test_events_at_one_end_alone_give_no_exponent():
    fitted = analysis.fit(shares(lambda n: 0.3 * (n == 10), 500, {"n": [10, 40]}), mean=True)
    assert fitted.empty
    assert "too few cells are above 0" in fitted.attrs["notes"][0]


@pytest.mark.parametrize(("size", "fewest", "most"), [(0.1, 0, 3), (0.6, 10, 60)])
def test_a_fall_that_is_lost_in_noise_above_a_floor_gets_no_narrow_interval(size, fewest, most):
    def rate(n):
        return {"decay": size * np.log(n) / n, "floor": 0.1, "sharp": True}

    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        results = planted.dataset(
            lambda shape, n: 1.0 * (rng.random(shape) < 0.1 + rate(n)["decay"]),
            {"n": [10, 100, 1000, 10_000]},
            200,
            rate,
        )
        fitted = analysis.fit(results, mean=True)
        hits += list(calibration.covers(fitted, -1))
        if fitted.empty:
            assert "does not fall clearly" in fitted.attrs["notes"][0]
    assert fewest <= len(hits) <= most
    assert sum(hits) >= 0.85 * len(hits)


@pytest.mark.parametrize("law", [lambda n: np.exp(-n / 400), lambda n: n < 1500])
def test_zeros_refute_a_power_law_that_the_other_shares_allow(law):
    fitted = analysis.fit(shares(law, 2000, {"n": [250, 500, 4000, 8000, 16_000]}), mean=True)
    assert fitted.empty
    assert "no power law fits" in "\n".join(fitted.attrs["notes"])


def test_the_slope_above_a_floor_is_weighted_least_squares():
    results = planted.dataset(noisy(lambda n: 20 * n**-0.9 + 0.03), {"n": DOUBLING}, 2000)
    means, row = analysis.summarize(results), only(analysis.fit(results))
    best, covariance = optimize.curve_fit(
        lambda n, a, exponent, floor: a * n**exponent + floor,
        *(means["n"], means["mean"], [20.0, -1.0, 0.0], means["se"], True),
    )
    assert row.model == "power + floor"
    assert row.slope == pytest.approx(best[1], abs=1e-5)
    assert row.slope_high - row.slope == pytest.approx(1.96 * covariance[1, 1] ** 0.5, rel=0.01)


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
    assert (row.slope_low, row.slope_high) == pytest.approx((-0.5, -0.5), abs=1e-5)
    assert (row.low, row.high) == pytest.approx((-0.5, -0.5), abs=0.01)


def test_a_probability_follows_its_theory_after_a_plateau_too():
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
    row = only(fitted([500]))
    assert row.low < -1 < row.high
    assert row.slope > -0.6


def test_a_scattered_design_is_fitted_jointly_as_least_squares_would():
    rng, axes = np.random.default_rng(0), {"n": DOUBLING, "d": [1, 2, 4, 8, 16]}
    results = planted.dataset(
        lambda shape, n, d: (
            d**2 / n * np.resize([0.9, 1.1], shape) * rng.normal(1, 0.01, (*shape[:-1], 1))
        ),
        axes,
        50,
    )
    results["requested"][0] = 50 * np.eye(5, dtype=int)[[2, 0, 4, 1, 3]]
    means, table = analysis.summarize(results), analysis.fit(results)
    design = np.transpose([np.log(means["n"]), np.log(means["d"]), np.ones(5)])
    expected = np.linalg.lstsq(design, np.log(means["mean"]))[0][:2]
    np.testing.assert_allclose(table["slope"], expected, rtol=1e-9)
    assert table["model"].tolist() == ["power, jointly with d", "power, jointly with n"]
    assert (
        only(
            analysis.fit(planted.dataset(noisy(lambda n, d: d / n), axes, 9), parameters=["d"])
        ).parameter
        == "d"
    )
    results["requested"][0] = 50 * np.eye(5, dtype=int)
    assert "does not move apart" in analysis.fit(results, parameters=["n", "d"]).attrs["notes"][0]


def test_a_log_factor_comes_from_a_sharp_theory_or_from_the_data():
    def fitted(law, theory=None, noise=0.01):
        return only(
            analysis.fit(
                planted.dataset(noisy(law, noise), {"n": 10 * 4 ** np.arange(8)}, 50, theory)
            )
        )

    row = fitted(lambda n: np.log(n) / n, lambda n: {"decay": np.log(n) / n, "sharp": True})
    assert (row.model, row.theory) == ("power × log", -1)
    assert -1.01 < row.low < -1 < row.high < -0.99
    row = fitted(lambda n: np.log(n) ** 2 / n)
    assert row.model == "power × log^2"
    assert row.low < -1 < row.high
    assert "log" not in fitted(lambda n: 1 / (n + 3)).model
    assert fitted(lambda n: 1 / n, lambda n: {"decay": np.log(n) / n}).model == "power"


def test_local_slopes_and_the_lack_of_fit_show_a_bend():
    results = planted.dataset(
        noisy(lambda n: 1 / (n + 50), 0.01),
        {"n": DOUBLING},
        50,
        lambda n: {"decay": 1 / n, "sharp": 1},
    )
    row, n = only(analysis.fit(results)), np.array(DOUBLING)
    slopes = [local["slope"] for local in row.local_slopes]
    np.testing.assert_allclose(slopes, -np.diff(np.log2(n + 50)), atol=0.01)
    assert row.lack_of_fit < 1e-6
    assert row.slope_low > -1
    assert row.low < -1 < row.high


def test_failures_are_dropped_only_on_request():
    results = planted.dataset(noisy(lambda n: 1 / n), {"n": DOUBLING}, 50)
    results["status"][0, :, 0] = 2
    assert analysis.fit(results).empty
    table = analysis.fit(results, drop_failures=True)
    assert only(table).exponent == pytest.approx(-1, abs=0.02)
    assert "Dropped the failed trials of 5 cell(s)" in table.attrs["notes"][1]


def least_squares(axes, trials=4000, seed=0):
    """Return the excess risk of least squares with d coefficients. Its mean is d / (n − d − 1)."""
    rng = np.random.default_rng(seed)
    return planted.dataset(
        lambda shape, n, d: rng.chisquare(d, shape) / rng.chisquare(n - d + 1, shape), axes, trials
    )


def test_the_limit_is_the_rate_where_the_slope_is_not():
    row = only(analysis.fit(least_squares({"n": 16 * 2 ** np.arange(9), "d": [10]})))
    assert row.limit == "n→∞"
    assert row.slope < -1.04
    assert -1.15 < row.low < -1 < row.high < -0.96
    assert row.exponent == pytest.approx(-1, abs=0.01)
    assert 7 < row.constant_low < 10 < row.constant_high < 14
    assert np.isnan(row.floor)


def test_curves_with_corrections_of_their_own_share_the_limit():
    results = least_squares({"n": 16 * 2 ** np.arange(9), "d": [2, 4, 8, 11]})
    row = only(analysis.fit(results, parameters="n"))
    assert -1.08 < row.low < -1 < row.high < -0.96
    assert row.exponent == pytest.approx(-1, abs=0.01)
    assert np.isnan(row.constant)


def test_a_floor_is_shown_with_its_interval():
    results = planted.dataset(noisy(lambda n: 20 / (n - 50) + 0.03), {"n": DOUBLING}, 2000)
    row = only(analysis.fit(results))
    assert 0.028 < row.floor_low < 0.03 < row.floor_high < 0.032
    assert row.constant_low < 20 < row.constant_high


def test_three_values_give_a_slope_and_no_limit():
    row = only(analysis.fit(least_squares({"n": [16, 64, 256], "d": [10]})))
    assert (row.limit, row.exponent, row.low) == ("", row.slope, row.slope_low)


def test_a_parameter_gets_its_limit_from_the_experiment_or_from_the_user():
    axes = {"n": [100], "h": 0.5 ** np.arange(9)}
    results = planted.dataset(noisy(lambda n, h: h**2 / (1 + h) ** 3, 0.2), axes, 2000)
    plain, given = (only(analysis.fit(results, limits=limits)) for limits in (None, {"h": 0}))
    assert plain.limit == ""
    assert plain.high < 1.9
    assert given.limit == "h→0"
    assert given.low < 2 < given.high
    assert given.slope == plain.exponent
    results.attrs["limits"] = '{"h": "0"}'
    assert only(analysis.fit(results)).exponent == given.exponent


def test_an_expression_collapses_the_parameters_in_it():
    axes = {"n": [100], "k": [2, 4, 8, 16], "p": [32, 128, 512, 2048]}
    results = planted.dataset(noisy(lambda n, k, p: 3 * (k * np.log(p - k)) ** 1.5), axes, 200)
    row = only(analysis.fit(results, against="k*log(p-k)"))
    assert (row.parameter, row.limit) == ("k*log(p-k)", "")
    assert row.lack_of_fit > 0.01
    assert row.low < 1.5 < row.high
    assert row.constant_low < 3 < row.constant_high
    assert only(analysis.fit(results, against="k*p")).lack_of_fit < 1e-9
    row = only(analysis.fit(results, against="k*log(p-k)", limits={"k": np.inf, "p": np.inf}))
    assert row.limit == "k*log(p-k)→∞"
    assert row.low < 1.5 < row.high


def test_an_expression_says_no_more_than_it_can():
    axes = {"n": [16, 32, 64, 128, 256], "d": [1, 2, 4]}
    results = planted.dataset(noisy(lambda n, d: d**2 / n), axes, 2000)
    results["theory_decay"] = results["d"] ** 2 / results["n"] ** 0.5 + 0 * results["requested"]
    right, wrong = (
        analysis.fit(results, against=text, limits={"d": np.inf}) for text in ("n/d**2", "n/d")
    )
    # The two limits pull each expression opposite ways, and the bound is a power of neither.
    for row in (only(right), only(wrong)):
        assert (row.limit, row.verdict) == ("", "no theory")
    assert right.attrs["notes"] == []
    assert "no function of n/d alone" in wrong.attrs["notes"][0]
    # From n/d = 16 to 32, and on to 64, each value has a cell for each d.
    local = {step["from"]: step["slope"] for step in only(wrong).local_slopes}
    assert (local[16], local[32]) == pytest.approx((-1, -1), abs=0.1)


def test_a_floor_that_may_not_be_there_has_an_interval_from_zero():
    rng = np.random.default_rng(0)

    def least_squares_risk(shape, n):
        return rng.chisquare(5, shape) / (n - 15)

    samples = (planted.dataset(least_squares_risk, {"n": [20, 40, 80, 160]}, 10) for _ in range(40))
    rows = [only(table) for table in map(analysis.fit, samples) if len(table)]
    lows = [row.floor_low for row in rows if row.floor > 0]
    assert len(lows) >= 5
    assert sum(low > 0 for low in lows) <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"dd": 0}}, "numeric parameter 'dd'"),
        ({"limits": {"d": 3}}, "must be 0 or inf, not 3"),
        ({"limits": {"n": 0}}, "must be inf, not 0"),
        ({"limits": "d"}, "Limits are a mapping"),
        ({"against": "d*"}, "Cannot read the expression"),
        ({"against": "open('file')"}, "Cannot work out"),
        ({"against": "d.real"}, "numeric parameter 'd.real'"),
        ({"against": "d[0]"}, "Cannot work out"),
        ({"against": "q*d"}, "numeric parameter 'q'"),
        ({"against": "n/d", "level": 0.1}, "N\\* is a value of n"),
        ({"against": "n/d", "parameters": ["n"]}, "but not both"),
    ],
)
def test_a_bad_question_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        analysis.fit(least_squares({"n": [20, 40], "d": [2, 4]}, 50), **options)


@pytest.mark.parametrize("law", [lambda n, d: 0.95 - 1 / n, lambda n, d: 0.95 - d / n / 10])
def test_a_coverage_is_fitted_as_a_mean(law):
    table = analysis.fit(shares(law, 500, {"n": [10, 40, 160, 640], "d": [1, 4]}))
    assert (table.attrs["level"], set(table["quantity"])) == (None, {"loss"})


def test_an_error_rate_is_fitted_by_its_sample_complexity():
    table = analysis.fit(shares(lambda n, d: d / n, 2000, {"n": [10, 40, 160, 640], "d": [1, 4]}))
    assert (table.attrs["level"], only(table).quantity) == (0.05, "sample_complexity")


def test_each_cause_of_no_exponent_has_its_own_note():
    one_setting = planted.dataset(noisy(lambda n: 50 / n), {"n": DOUBLING}, 50)
    diagonal = planted.dataset(
        noisy(lambda n, d: d / n + 1 / d),
        *({"n": [100, 400, 1600], "d": [1, 2, 4]}, 50),
        lambda n, d: {"decay": d / n, "floor": 1 / d},
    )
    diagonal["requested"][0] = 50 * np.eye(3, dtype=int)
    no_law = planted.dataset(noisy(lambda n: np.exp(-n / 500)), {"n": DOUBLING}, 50)
    for table, cause in [
        (analysis.fit(one_setting, level=0.05), "sweep another parameter"),
        (analysis.fit(diagonal), "d moves with n, so the floor moves too"),
        (analysis.fit(no_law), "the slope does not settle"),
    ]:
        (note,) = table.attrs["notes"]
        assert table.empty
        assert cause in note


@pytest.mark.parametrize("sizes", [np.arange(20_000, 80_001, 10_000), 2000 * 2 ** np.arange(7)])
def test_an_error_that_falls_exponentially_gets_no_limit(sizes):
    for seed in range(5):
        results = shares(lambda n: calibration.probit(n / 27_000), 20_000, {"n": sizes}, seed)
        assert analysis.fit(results, mean=True).empty
