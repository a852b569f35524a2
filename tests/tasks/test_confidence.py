import math
from functools import partial

import numpy as np
import pytest
from scipy import integrate

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam import SOURCES, Sample, direction, fit, independence, shape, verdict
from ratesweep.tasks.lingam.gaussianity import GAUSSIAN_NOISE, squared_non_gaussianity
from ratesweep.tasks.lingam.residuals import regressions

LAZY = ["confidence", "decided", "reason", "model_fits", "misfit", "beta", "nu", "rows_needed"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hard_pair(rng, source, beta, n, weight=1):
    law = SOURCES[source]
    cause, noise = (law.draw(rng, n, weight * law.largest_nu) for _ in range(2))
    return cause, beta * cause + math.sqrt(1 - beta**2) * noise


def lazy(result):
    return [getattr(result, name) for name in LAZY]


@pytest.mark.parametrize(("source", "beta", "weight"), [("sine", 0.6, 0), ("student_t", 0, 1)])
def test_gaussian_and_independent_pairs_are_undecided(rng, source, beta, weight):
    results = [direction(*hard_pair(rng, source, beta, 300, weight)) for _ in range(100)]
    confidences = np.array([result.confidence for result in results])
    for level in (0.1, 0.5, 0.8, 0.95):
        assert np.mean(confidences >= level) <= 1 - level
    cause = "near Gaussian" if beta else "no dependence"
    assert sum(cause in r.reason and r.rows_needed is None for r in results if r.reason) >= 93


@pytest.mark.parametrize(
    ("source", "complexity"),
    list(zip(SOURCES, [178, 52, 194, 16, 41, 27, 86, 166], strict=True)),
)
def test_ten_times_the_sample_complexity_decides(rng, source, complexity):
    results = [direction(*hard_pair(rng, source, 0.7, 10 * complexity)) for _ in range(20)]
    assert sum(r.decided and r.forward and r.reason is None for r in results) >= 18


def test_verdicts_on_a_weak_signal_are_right_where_guesses_are_not(rng):
    results = [direction(*hard_pair(rng, source, 0.15, 200)) for source in list(SOURCES) * 40]
    verdicts = [result.forward for result in results if result.decided]
    assert len(verdicts) >= 30
    assert np.mean(verdicts) >= 0.95
    assert np.mean([result.forward for result in results]) < 0.95


@pytest.mark.parametrize("source", ["three_point", "exponential"])
def test_the_p_value_holds_its_level_in_the_true_direction_alone(rng, source):
    pairs = [hard_pair(rng, source, 0.5, 1000) for _ in range(100)]
    p = np.exp([fit.assess_fit(Sample(x, y)).log_p for x, y in pairs])
    for level in (0.05, 0.2, 0.5):
        assert np.mean(p < level) <= level
    for x, y in pairs[:10]:
        assert fit.assess_fit(Sample(y, x)).log_p < -10


def test_the_tail_is_that_of_simulated_normals(rng):
    variances, line = np.linspace(0.05, 1, 20), np.r_[np.zeros(18), 3, 4]
    normals = rng.normal(size=(100_000, 20)) * np.sqrt(variances)
    squares = (normals**2).sum(axis=1) - (normals @ line / 5) ** 2 + rng.chisquare(1, 100_000)
    for p in (0.5, 0.05, 0.005):
        tail = independence._log_tail(np.quantile(squares, 1 - p), variances, line)
        assert math.exp(tail) == pytest.approx(p, rel=0.12)


@pytest.mark.parametrize(
    ("method", "n"), [("adaptive", 150), ("adaptive", 40_000), ("median_of_means", 2000)]
)
def test_order_shift_and_units_change_nothing(rng, method, n):
    x, y = hard_pair(rng, "exponential", 2.5 / math.sqrt(n), n)
    result, swapped = direction(x, y, method), direction(y, x, method)
    assert swapped.forward != result.forward
    assert lazy(swapped) == lazy(result)
    assert lazy(direction(x, y, method)) == lazy(result)
    for moved, value in zip(lazy(direction(x + 1e4, -1e30 * y, method)), lazy(result), strict=True):
        assert moved == (pytest.approx(value, rel=1e-5) if isinstance(value, float) else value)


def test_a_wrong_guess_gets_no_confidence(rng):
    x, y = hard_pair(rng, "uniform", 0.6, 2000)
    by_variance = partial(direction, method="covariance", beta=0.5, rho=1)
    assert by_variance(x, 10 * y).decided
    wrong = by_variance(10 * x, y)
    assert not wrong.forward
    assert wrong.confidence == 0
    assert wrong.model_fits
    assert "guess of covariance leaves a dependent residual" in wrong.reason


@pytest.mark.parametrize(
    "pair",
    [
        lambda a, b, c: (a + c**2 * 2, b / 2 + c**2 * 2),
        lambda a, b, c: (a, a + a**2 / 2 + b),
        lambda a, b, c: (a, a**2 + b),
        lambda a, b, c: (a, a + (2 + a) * b),
        lambda a, b, c: (a > 0, a + b > 0),
        lambda a, b, c: (a + 100 * (c > 0.99), a + b),
    ],
    ids=["common cause", "curve", "uncorrelated curve", "uneven noise", "binary", "misrecorded"],
)
def test_data_outside_the_model_get_no_verdict(rng, pair):
    result = direction(*pair(*rng.uniform(-1, 1, (3, 5000))))
    assert not result.model_fits
    assert result.confidence == 0
    assert result.rows_needed is None
    assert "does not fit" in result.reason


def test_a_curve_seldom_gets_the_wrong_verdict_that_independence_alone_gives(rng, monkeypatch):
    pairs = [(x, np.exp(0.4 * (x + 0.8 * z))) for x, z in rng.normal(size=(400, 2, 200))]

    def wrong_verdicts():
        results = (direction(x, y) for x, y in pairs)
        return np.mean([not result.forward and result.decided for result in results])

    assert wrong_verdicts() <= 0.03
    monkeypatch.setattr(fit, "curve_log_p", lambda regressions: 0.0)
    assert wrong_verdicts() > 0.06


@pytest.mark.parametrize(
    ("effect", "misfit", "words"),
    [
        (lambda x, z: x + 0.1 * x**2 + z, "curve", "is curved"),
        (lambda x, z: x + 0.12 * x**3 + z, "curve", "is curved"),
        (lambda x, z: x + (1 + 0.08 * x) * z, "spread", "is uneven"),
        (lambda x, z: x + (1 + 0.1 * x**2) * z, "spread", "is uneven"),
    ],
    ids=["bend", "S", "fan", "bow tie"],
)
def test_a_misfit_that_passes_for_independent_is_named(rng, effect, misfit, words):
    samples = [(rng.uniform(-1.7, 1.7, 1500), rng.normal(size=1500)) for _ in range(40)]
    results = [direction(x, effect(x, z)) for x, z in samples]
    named = [result for result in results if result.misfit == misfit]
    assert len(named) >= 8
    for result in named:
        assert not result.model_fits
        assert result.confidence == 0
        assert result.rows_needed is None
        assert words in result.reason
        assert "try a scale" in result.reason
    assert sum(direction(x, x + z).misfit == misfit for x, z in samples) <= 2


@pytest.mark.parametrize("test", [shape.curve_log_p, shape.spread_log_p])
@pytest.mark.parametrize(
    "law",
    [
        lambda rng, size: rng.standard_cauchy(size),
        lambda rng, size: rng.exponential(size=size),
        lambda rng, size: rng.choice([-1.0, 1.0], size),
        lambda rng, size: 1.0 * (rng.random(size) < 0.05),
    ],
    ids=["Cauchy", "skewed", "binary", "rare"],
)
def test_the_shape_tests_hold_their_level_under_heavy_tails_and_ties(rng, law, test):
    p = np.exp([test(regressions(Sample(x, x + z))) for x, z in law(rng, (500, 2, 200))])
    assert np.mean(p < 0.01) <= 0.02


def test_the_shape_tests_are_the_same_on_condensed_rows(rng, monkeypatch):
    x, y = hard_pair(rng, "exponential", 0.5, 40_000)

    def log_ps():
        tested = regressions(Sample(x, y + 0.007 * x**2 + 0.015 * x * (y - 0.5 * x)))
        return shape.curve_log_p(tested), shape.spread_log_p(tested)

    condensed = log_ps()
    monkeypatch.setattr("ratesweep.tasks.lingam.grid._CONDENSED_FROM", math.inf)
    assert max(condensed) < 0
    assert condensed == pytest.approx(log_ps(), rel=1e-3)


@pytest.mark.parametrize("n", [2000, 100_000])
@pytest.mark.parametrize(
    "pair",
    [
        lambda a, b: (a > 0, 2 * (a > 0) + b),
        lambda a, b: (np.rint(2 * a).astype(int), np.rint(2 * a) - np.rint(b)),
        lambda a, b: np.round([a, a + b], 2),
        lambda a, b: (a, a + b + 20 * (np.arange(len(a)) % 1000 == 0)),
    ],
    ids=["binary cause", "integers", "rounded", "outliers"],
)
def test_ties_and_outliers_within_the_model_are_decided(rng, pair, n):
    result = direction(*pair(*rng.uniform(-1, 1, (2, n))))
    assert result.forward
    assert result.decided


@pytest.mark.parametrize("source", SOURCES)
def test_beta_and_nu_are_the_planted_ones(rng, source):
    x, y = hard_pair(rng, source, -0.4, 200_000)
    result = direction(5 * y, x)
    assert result.beta == pytest.approx(0.4, abs=0.01)
    assert result.nu == pytest.approx(SOURCES[source].largest_nu, abs=0.0015)


@pytest.mark.parametrize(("source", "weight"), [("sine", 0), ("sine", 1), ("uniform", 0.5)])
def test_nu_is_debiased(rng, source, weight):
    n, nu = 100, weight * SOURCES[source].largest_nu
    draws = SOURCES[source].draw(rng, 300 * n, nu).reshape(-1, n)
    draws = (draws - draws.mean(axis=1)[:, None]) / draws.std(axis=1)[:, None]
    debiased, plain = (
        np.mean([squared_non_gaussianity(z, np.full(n, 1 / n), rows) for z in draws]) - nu**2
        for rows in (n, math.inf)
    )
    assert abs(debiased) < plain / 3


def test_the_gaussian_noise_is_its_integral():
    def variance(t):
        return (1 - (1 + t**2 + t**4 / 2) * np.exp(-(t**2))) * np.exp(-(t**2)) / math.sqrt(math.pi)

    assert integrate.quad(variance, -8, 8)[0] == pytest.approx(GAUSSIAN_NOISE)


def test_the_rows_that_a_pilot_asks_for_decide_and_a_quarter_of_them_do_not(rng):
    def results(n):
        return [direction(*hard_pair(rng, "sine", 0.3, n)) for _ in range(30)]

    asked = [r.rows_needed for r in results(500) if r.rows_needed and not r.decided]
    assert min(asked) > 500
    rows = int(np.median(asked))
    assert sum(r.decided for r in results(rows)) >= 22
    assert sum(r.decided for r in results(rows // 4)) <= 10


def test_a_handful_of_rows_is_too_few(rng):
    assert "too few rows" in direction(*hard_pair(rng, "uniform", 0.7, 12)).reason


def test_the_guess_alone_runs_no_test(rng, monkeypatch):
    monkeypatch.setattr(verdict, "assess_fit", None)
    assert direction(*hard_pair(rng, "uniform", 0.7, 500)).forward


@pytest.mark.parametrize("name", LAZY)
def test_arrays_that_changed_since_the_call_are_refused(rng, name):
    x, y = hard_pair(rng, "uniform", 0.7, 500)
    result = direction(x, y)
    rng.shuffle(y)
    with pytest.raises(InputError, match="has changed"):
        getattr(result, name)
