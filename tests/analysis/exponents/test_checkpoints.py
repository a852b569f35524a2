"""Fits along a vector metric's axis: closed forms, and the quick form of the benchmark."""

import numpy as np
import pandas as pd
import pytest

from ratesweep import analysis

import planted
import recursions

STEPS = recursions.SPACINGS["log"]


def walks(trials, steps=STEPS, seed=0):
    """Return 1/t times 1 ± 0.1, with a noise whose correlation at s < t is √(s/t)."""
    draws = np.random.default_rng(seed).normal(size=(trials, len(steps)))
    noise = (draws * np.sqrt(np.diff(steps, prepend=0))).cumsum(axis=1) / np.sqrt(steps)
    return (1 + noise / 10) / steps


def half_width(row, prefix=""):
    return (getattr(row, f"{prefix}high") - getattr(row, f"{prefix}low")) / 2


def test_intervals_cover_on_real_recursions_and_those_of_the_control_do_not():
    outcomes = []
    for name in ("Running mean", "Running maximum"):
        recursion = recursions.HELD_OUT[name]
        pool = recursion.pool(1000, seed=3, steps=STEPS)
        truth = pd.Series(1 / (STEPS + (not recursion.is_exact)), STEPS)
        for study in recursions.studies(pool, "log", 100, 8):
            for results in (recursions.shared, recursions.as_if_independent):
                outcome = recursions.of_exponent(recursion, results(study), truth)
                outcomes.append(outcome | {"control": results is not recursions.shared})
    shared, control = pd.DataFrame(outcomes).groupby("control").mean().itertuples()
    assert min(shared.limit, shared.local) >= 0.92
    assert shared.width < 0.3
    assert control.limit < 0.9
    assert control.slope < 0.8 < shared.slope


def test_slopes_have_the_errors_of_the_closed_form():
    trials = 4000
    row = planted.only(analysis.fit(planted.along(walks(trials), "step", STEPS)))
    covariance = (
        0.01 / trials * np.sqrt(np.minimum.outer(STEPS, STEPS) / np.maximum.outer(STEPS, STEPS))
    )
    centred = np.log(STEPS) - np.log(STEPS).mean()
    sd = np.sqrt(centred @ covariance @ centred) / (centred @ centred)
    assert half_width(row, "slope_") == pytest.approx(1.96 * sd, rel=0.06)
    of_rises = 2 * (covariance.diagonal()[1:] - covariance.diagonal(1))
    halves = [(local["high"] - local["low"]) / 2 for local in row.local_slopes]
    np.testing.assert_allclose(halves, 1.96 * np.sqrt(of_rises) / np.diff(np.log(STEPS)), rtol=0.06)
    assert row.lack_of_fit > 0.01
    bent = planted.along(walks(trials) * (1 + 1 / STEPS), "step", STEPS)
    assert planted.only(analysis.fit(bent)).lack_of_fit < 1e-3


@pytest.mark.parametrize("level", [None, 0.02])
def test_copies_along_an_axis_do_not_narrow_an_exponent_that_is_pooled_over_them(level):
    axes = {"n": [25, 50, 100, 200, 400, 800], "d": [1, 2, 4]}
    alone = planted.dataset(planted.noisy(lambda n, d: d / n, 0.3), axes, 200)
    copies = np.repeat(alone["loss"].values[0, ..., None], 9, axis=-1)
    results = planted.along(copies, "lam", np.arange(1, 10), size="n", **axes)
    pooled = analysis.fit(results, level).query("parameter != 'lam'")
    for row, single in zip(
        pooled.itertuples(), analysis.fit(alone, level).itertuples(), strict=True
    ):
        assert half_width(row, "slope_") == pytest.approx(half_width(single, "slope_"), rel=0.1)
        assert half_width(row) > 0.8 * half_width(single)


def test_curves_that_share_trials_get_a_row_each_if_their_exponents_differ():
    n, powers = np.array([25, 50, 100]), np.array([0.5, 1.0])
    noise = np.random.default_rng(0).normal(1, 0.3, (3, 200, 1))
    results = planted.along(noise * n[:, None, None] ** -powers, "lam", powers, size="n", n=n)
    table = analysis.fit(results, parameters=["n"])
    assert ((table["low"] < -powers) & (-powers < table["high"])).all()


def test_n_star_is_no_surer_than_one_checkpoint_allows_if_all_err_together():
    steps = np.arange(0, 400, 10)  # step 0 has no logarithm
    values = np.random.default_rng(0).normal(1, 0.2, (400, 1)) / steps.clip(1)
    row = planted.only(analysis.sample_complexity(planted.along(values, "step", steps), 0.01))
    assert row.low < 100 < row.high
    # At worst it rests on one of 11 well spaced checkpoints, with its variance times 11.
    assert 1 < np.log(row.high / row.sample_complexity) / (1.96 * 0.2 / 400**0.5) < 11**0.5
    assert row.done == 400


def test_too_many_cells_get_the_worst_correlation_and_a_note():
    steps = STEPS[::13]
    values = walks(301 * 10, steps).reshape(301, 10, -1)
    table = analysis.fit(planted.along(values, "step", steps, k=np.arange(301)), parameters="step")
    independent_sd = 0.1 / np.sqrt(3010) / np.log(steps).std() / 2
    assert half_width(planted.only(table), "slope_") == pytest.approx(
        1.96 * 2 * independent_sd, rel=0.1
    )
    assert "worst correlation" in table.attrs["notes"][0]


def test_a_theory_is_silent_along_an_axis_and_about_any_other_measure():
    sigma = np.array([1.0, 2.0, 4.0])
    values = sigma[:, None, None] * walks(300, STEPS[::8]).reshape(3, 100, -1)
    results = planted.along(
        values, "step", STEPS[::8], theory=lambda sigma: {"decay": sigma}, sigma=sigma
    )
    theories = analysis.fit(results).set_index("parameter")["theory"]
    assert theories.fillna(0).to_dict() == {"step": 0, "sigma": 1}
    assert set(analysis.fit(results, metric="median(loss)")["verdict"]) == {"no theory"}


def test_a_median_has_the_rate_that_the_mean_of_heavy_tails_hides():
    rng, name = np.random.default_rng(0), "Ratio of two means"
    truth = recursions.true_quantiles(name, 0.5, rng, 100_000)
    measured = [
        recursions.of_heavy_tails(name, "median(abs(loss))", 300, rng, truth) for _ in range(4)
    ]
    outcomes = pd.DataFrame(measured).mean()
    assert outcomes[["limit", "n_star", "predicted"]].mean() > 0.9
    assert outcomes["width"] < 0.15
    assert recursions.of_heavy_tails(name, "q99(abs(loss))", 30, rng, truth) == {}
