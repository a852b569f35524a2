import numpy as np
import pytest
from scipy import optimize

from ratesweep import analysis

import calibration
import planted

DOUBLING = [250, 500, 1000, 2000, 4000]


def noisy(law, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return lambda shape, **axes: law(**axes) * rng.normal(1, noise, shape)


def only(table):
    (row,) = table.itertuples()
    return row


@pytest.mark.parametrize(
    ("law", "noise"), [("power", "binary"), ("floor", "gaussian"), ("log", "lognormal")]
)
def test_intervals_cover_planted_laws(law, noise):
    """The quick version of the benchmark `coverage`: these bounds are 3 standard errors wide."""
    on_a_grid = calibration.on_a_grid(law, noise, 40)
    searched = calibration.after_a_search(law, noise, 60)
    assert all(share >= 0.84 for share in (*on_a_grid.values(), searched["d"]))
    assert 0.905 <= searched["N*"] <= 0.992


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


def shares(law, trials, axes, seed=0):
    rng = np.random.default_rng(seed)
    return planted.dataset(lambda shape, **at: 1.0 * (rng.random(shape) < law(**at)), axes, trials)


def test_the_exponent_of_a_share_is_the_binomial_maximum_likelihood_with_its_zeros():
    n = 10 * 3 ** np.arange(8)
    results = shares(lambda n: 8 / n, 200, {"n": n.tolist()})
    events = 200 * analysis.summarize(results)["mean"].to_numpy()
    assert events.min() == 0

    def misfit(line):
        chance = np.exp(line[0] + line[1] * np.log(n / 10)).clip(max=1 - 1e-9)
        return -(events @ np.log(chance) + (200 - events) @ np.log1p(-chance))

    best = optimize.minimize(misfit, [-0.5, -0.5], method="Nelder-Mead", tol=1e-9).x[1]
    (row,) = analysis.fit(results, mean=True).itertuples()
    assert row.exponent == pytest.approx(best, abs=1e-3)


def test_rare_events_do_not_flatten_an_exponent():
    axes = {"n": [250 * 2**j for j in range(7)]}
    fits = [analysis.fit(shares(lambda n: 24 / n, 300, axes, k), mean=True) for k in range(60)]
    assert np.mean([one["exponent"].item() for one in fits]) == pytest.approx(-1, abs=0.07)


def test_curves_with_a_single_event_count():
    axes = {"n": [10, 100, 1000], "d": list(range(1, 21))}
    fits = [
        analysis.fit(shares(lambda n, d: 30 / n**2, 200, axes, k), mean=True, parameters="n")
        for k in range(20)
    ]
    assert np.median([one["exponent"].item() for one in fits]) == pytest.approx(-2, abs=0.1)


def test_events_at_one_end_alone_give_no_exponent():
    fitted = analysis.fit(shares(lambda n: 0.3 * (n == 10), 500, {"n": [10, 40]}), mean=True)
    assert (fitted.empty, "too few cells are above 0" in fitted.attrs["notes"][0]) == (True, True)


def test_a_fall_that_is_lost_in_noise_above_a_floor_gets_no_narrow_interval():
    def rate(n):
        return {"decay": 0.1 * np.log(n) / n, "floor": 0.1, "sharp": True}

    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        results = planted.dataset(
            lambda shape, n: 1.0 * (rng.random(shape) < 0.1 + rate(n)["decay"]),
            {"n": [10, 100, 1000, 10_000]},
            200,
            rate,
        )
        hits += list(calibration.covers(analysis.fit(results, mean=True), -1))
    assert (len(hits) > 10, np.mean(hits) > 0.85) == (True, True)


@pytest.mark.parametrize("law", [lambda n: np.exp(-n / 400), lambda n: n < 1500])
def test_zeros_refute_a_power_law_that_the_other_shares_allow(law):
    fitted = analysis.fit(shares(law, 2000, {"n": [250, 500, 4000, 8000, 16_000]}), mean=True)
    assert fitted.empty
    assert any("no power law fits" in note for note in fitted.attrs["notes"])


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
    np.testing.assert_allclose(table["exponent"], expected, rtol=1e-9)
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
    assert (row.model, row.theory, row.exponent) == ("power × log", -1, pytest.approx(-1, abs=1e-3))
    row = fitted(lambda n: np.log(n) ** 2 / n)
    assert (row.model, row.low < -1 < row.high) == ("power × log^2", True)
    assert "log" not in fitted(lambda n: 1 / (n + 3)).model
    assert fitted(lambda n: 1 / n, lambda n: {"decay": np.log(n) / n}).model == "power"


@pytest.mark.parametrize(("floor", "verdict"), [(-1, "consistent"), (-2, "inconsistent")])
def test_a_bound_is_compared_term_by_term(floor, verdict):
    results = planted.dataset(
        noisy(lambda n, d: d / n + 0.5 / d, 0.01),
        *({"n": DOUBLING, "d": [8, 16, 32]}, 50),
        lambda n, d: {"decay": 1e3 * d**1.5 / n, "floor": d ** float(floor)},
    )
    table = analysis.fit(results)
    assert table[["parameter", "term"]].values.tolist() == [
        ["n", "decay"],
        ["d", "floor"],
        ["d", "decay"],
    ]
    np.testing.assert_allclose(table["exponent"], [-1, -1, 1], atol=0.02)
    np.testing.assert_allclose(table["theory"], [-1, floor, 1.5], atol=1e-5)
    assert table["verdict"][1:].tolist() == [verdict, "consistent"]


def test_local_slopes_and_the_lack_of_fit_show_a_bend():
    results = planted.dataset(
        noisy(lambda n: 1 / (n + 50), 0.01),
        {"n": DOUBLING},
        50,
        lambda n: {"decay": 1 / n, "sharp": 1},
    )
    row, n = only(analysis.fit(results)), np.array(DOUBLING)
    slopes = [one["slope"] for one in row.local_slopes]
    np.testing.assert_allclose(slopes, -np.diff(np.log2(n + 50)), atol=0.01)
    assert (row.lack_of_fit < 1e-6, row.model) == (True, "power (approximate)")


def test_failures_are_dropped_only_on_request():
    results = planted.dataset(noisy(lambda n: 1 / n), {"n": DOUBLING}, 50)
    results["status"][0, :, 0] = 2
    assert analysis.fit(results).empty
    table = analysis.fit(results, drop_failures=True)
    assert only(table).exponent == pytest.approx(-1, abs=0.02)
    assert "Dropped the failed trials of 5 cell(s)" in table.attrs["notes"][1]


@pytest.mark.parametrize(
    ("law", "sharp", "model"),
    [(lambda n: 1 / n + 0.01, True, "floor"), (lambda n: np.log(n) ** 2 / n, False, "log")],
)
def test_a_term_that_the_theory_lacks_does_not_save_it(law, sharp, model):
    axes = {"n": 10 * 2 ** np.arange(9)}
    row = only(
        analysis.fit(
            planted.dataset(noisy(law, 0.02), axes, 50, lambda n: {"decay": 1 / n, "sharp": sharp})
        )
    )
    assert (model in row.model, row.verdict) == (True, "inconsistent")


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
