"""`measure` and `performance`, against NumPy, the paper's formulas and repeated studies."""

import numpy as np
import pytest
from scipy import stats

from ratesweep import analysis
from ratesweep.analysis import schema
from ratesweep.analysis.measures import slabs
from ratesweep.analysis.measures.expressions import Expression
from ratesweep.tasks.errors import InputError

from repeated import side_by_side, studies

NAN = np.nan


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def by_measure(table):
    return table[table["estimator"] == "rule"].set_index("measure")


def covered(rows, truth, prefix=""):
    return ((rows[f"{prefix}low"] <= truth) & (truth <= rows[f"{prefix}high"])).mean()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x < 1", [1, 0, NAN]),
        ("x != 2", [1, 0, NAN]),
        ("log(x) < 9", [NAN, 1, NAN]),
        ("(x < 5) + (x < 9) - (x > 0)", [2, 1, NAN]),
        ("x > 9 & x > 0 | not x > 0", [1, 0, NAN]),
        ("-x^2 + 2^-1", [-0.5, -3.5, NAN]),
        ("x**0", [1, 1, NAN]),
        ("x/0", [-np.inf, np.inf, NAN]),
        ("p.value * `a b` + 9**9**9**0", [9**9 + 6] * 3),
    ],
)
def test_an_expression_is_missing_where_any_part_is(text, expected):
    values = {"x": [-1, 2, NAN], "p.value": [2, 2, 2], "a b": 3}
    np.testing.assert_array_equal(Expression(text, values).evaluate(values), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("medain(x)", "Unknown measure 'medain'. Did you mean 'median'"),
        ("sd(estimat)", "Did you mean 'estimate'"),
        ("q100(x)", "q100 is no quantile"),
        ("q025(x)", "q025 is no quantile"),
        ("mean(x) / sd(x)", "one statistic around"),
        ("mean(x, x)", "Cannot work out"),
        ("x.sum()", "Unknown measure"),
        ("mean(x[0])", "Cannot work out"),
        ("mean('x')", "Cannot work out"),
        ("mean(x <)", "Cannot read"),
        ("", "Cannot read"),
    ],
)
def test_a_bad_measure_is_named(text, message):
    with pytest.raises(InputError, match=message):
        analysis.measure(studies(x=np.ones((1, 3)), estimate=1), [text])


@pytest.mark.parametrize("slots", [2**21, 400], ids=["held", "streamed"])
def test_values_are_numpys_whatever_fits_in_memory(rng, slots, monkeypatch):
    x = rng.standard_cauchy((4, 101))
    x[1], x[2] = x[1].round(), x[2] * 1e-9 + 1  # ties and signed zeros; a narrow spread
    results = studies(x=x, estimate_se=2.0)
    results["status"][0, 3, 60:] = schema.FAILED
    x[3, 60:] = NAN
    expected = {
        "x": np.nanmean(x, axis=1),
        "sd(x)": np.nanstd(x, axis=1, ddof=1),
        "rms(x * n / se)": np.sqrt(np.nanmean(x**2, axis=1)) * np.arange(4) / 2,
        "median(x)": np.nanmedian(x, axis=1),
        "q2.5(x)": np.nanquantile(x, 0.025, axis=1),
        "q90(abs(x))": np.nanquantile(abs(x), 0.9, axis=1),
    }
    held = analysis.measure(results, list(expected))
    monkeypatch.setattr(slabs, "_MOST_SLOTS", slots)
    table = analysis.measure(results, list(expected))
    assert list(table)[2:] == ["measure", "value", "se", "low", "high", "done", "failed"]
    assert table["done"][-1:].item() == 60
    for text, values in expected.items():
        assert by_measure(table).loc[text, "value"].tolist() == pytest.approx(values, rel=1e-6)
    numbers = ["value", "se", "low", "high"]
    np.testing.assert_allclose(table[numbers], held[numbers], rtol=1e-5)
    is_quantile = table["measure"].str.match("q|median")
    assert table[is_quantile].equals(held[is_quantile])


def test_trials_that_arrive_between_two_passes_are_left_out(rng, monkeypatch):
    x = np.sort(rng.normal(size=(1, 200)))
    results = studies(x=x)
    results["status"][..., :50] = schema.NOT_RUN
    read = slabs.RequestedCells.slab

    def read_as_a_writer_goes_on(self, rows, span, **others):
        slab = read(self, rows, span, **others)
        results["status"][..., span] = schema.DONE
        return slab

    monkeypatch.setattr(slabs, "_MOST_SLOTS", 190)
    monkeypatch.setattr(slabs.RequestedCells, "slab", read_as_a_writer_goes_on)
    (row,) = analysis.measure(results, "median(x)").itertuples()
    assert (row.value, row.done, row.pending) == (pytest.approx(np.median(x[0, 50:])), 150, 50)


def test_a_quantiles_interval_is_the_binomial_one_and_open_past_the_data(rng):
    x = rng.normal(size=(1, 60))
    table = by_measure(analysis.measure(studies(x=x), ["median(x)", "q99(x)"]))
    outer = stats.quantile_test(x[0]).confidence_interval()
    inner = x[x > outer.low].min(), x[x < outer.high].max()
    assert outer.low <= table["low"]["median(x)"] <= inner[0]
    assert inner[1] <= table["high"]["median(x)"] <= outer.high
    assert table["high"]["q99(x)"] == np.inf


def test_few_trials_and_infinite_values_give_no_false_number():
    results = studies(x=np.array([[1.0, 2, 0]] * 4))
    results["status"].values[0] = np.tri(4, 3, -1)
    table = by_measure(analysis.measure(results, ["1/x", "sd(x)", "rms(x)", "median(1/x)"]))
    np.testing.assert_array_equal(table.loc["1/x", "value"], [NAN, 1, 0.75, np.inf])
    np.testing.assert_array_equal(table.loc["median(1/x)", "value"], [NAN, 1, 0.75, 1])
    np.testing.assert_allclose(table.loc["sd(x)", "value"], [NAN, NAN, 0.5**0.5, 1])
    assert table.loc[table["done"] < 2, "se"].isna().all()
    assert analysis.measure(results.isel(n=[]), "sd(x)").empty


def test_a_share_gets_wilsons_interval(rng):
    p = rng.random((1, 80))
    (row,) = analysis.measure(studies(p=p), "mean(p < 0.1)").itertuples()
    expected = stats.binomtest(int((p < 0.1).sum()), 80).proportion_ci(method="wilson")
    assert (row.low, row.high) == pytest.approx(expected)


def test_errors_and_intervals_hold_over_skewed_studies(rng):
    x = rng.exponential(size=(1000, 200))
    mixed = np.where(rng.random(x.shape) < 0.7, x, rng.exponential(size=x.shape))
    truths = {"sd(x)": 1, "rms(x)": 2**0.5, "median(x)": np.log(2), "q90(x)": np.log(10)}
    results = side_by_side(rule=studies(x=x), base=studies(x=mixed / 2))
    table = by_measure(analysis.measure(results, list(truths), baseline="base"))
    for text, truth in truths.items():
        rows = table.loc[text]
        assert rows["se"].mean() == pytest.approx(rows["value"].std(), rel=0.1)
        assert 0.92 < covered(rows, truth) < 0.98
        most = 0.995 if text == "q90(x)" else 0.98  # the manual says that these are too wide
        assert 0.92 < covered(rows, truth / 2, "paired_difference_") < most
        assert 0.92 < covered(rows, 2, "paired_") < most
    # The control: the error that assumes Gaussian values is half the true one.
    assert table.loc["sd(x)", "value"].std() > 1.7 / np.sqrt(2 * 199)


def test_a_paired_difference_keeps_its_digits_between_near_twins(rng):
    base, gap = rng.normal(size=(1, 50)), rng.normal(size=(1, 50)) * 1e-10
    results = side_by_side(rule=studies(x=base + gap), base=studies(x=base))
    row = analysis.summarize(results, "x", baseline="base").iloc[0]
    assert row["paired_difference_se"] == pytest.approx(stats.sem(gap[0]), rel=1e-4, abs=0)


def test_performance_is_that_of_the_papers_formulas(rng):
    n, truth = 400, 0.3
    base = rng.normal(0.3, 0.2, (1, n))
    x, se = 0.5 * base + rng.normal(0.2, 0.1, (1, n)), np.sqrt(rng.chisquare(9, (1, n)) / 500)
    results = side_by_side(
        rule=studies(estimate=x, estimate_se=se), base=studies(estimate=base, estimate_se=se)
    )
    table = by_measure(analysis.performance(results, truth=truth, se="se", baseline="base"))

    def share(events):
        return events.mean(), np.sqrt(events.mean() * (1 - events.mean()) / n)

    z, squares = stats.norm.ppf(0.975), (x - truth) ** 2
    empirical, model = x.std(ddof=1), np.sqrt((se**2).mean())
    of_variance, gain = (se**2).var(ddof=1), (base.std(ddof=1) / empirical) ** 2
    mse, mse_error = squares.mean(), squares.std(ddof=1) / np.sqrt(n)
    expected = {
        "bias": (x.mean() - truth, empirical / np.sqrt(n)),
        "empirical_se": (empirical, empirical / np.sqrt(2 * (n - 1))),
        "mse": (mse, mse_error),
        "rmse": (np.sqrt(mse), mse_error / (2 * np.sqrt(mse))),
        "model_se": (model, np.sqrt(of_variance / (4 * n * model**2))),
        "se_error": (
            100 * (model / empirical - 1),
            100 * model / empirical * np.sqrt(of_variance / (4 * n * model**4) + 1 / (2 * n - 2)),
        ),
        "coverage": share(abs(x - truth) <= z * se),
        "bias_eliminated_coverage": share(abs(x - x.mean()) <= z * se),
        "power": share(abs(x) > z * se),
        "precision_gain": (
            100 * (gain - 1),
            200 * gain * np.sqrt((1 - np.corrcoef(x, base)[0, 1] ** 2) / (n - 1)),
        ),
    }
    assert list(table.index) == list(expected)
    np.testing.assert_allclose(table[["value", "se"]], list(expected.values()), rtol=1e-9)
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()


def test_performance_drops_the_gaussian_error_where_it_is_refuted(rng):
    table = analysis.performance(studies(estimate=rng.exponential(size=(400, 300))), truth=1)
    rows = by_measure(table).loc["empirical_se"]
    assert rows["se"].mean() == pytest.approx(rows["value"].std(), rel=0.1)
    assert "more general one is given: empirical_se in" in table.attrs["notes"][-1]


def test_performance_takes_an_intervals_ends_and_a_truth_for_each_trial():
    truth = np.array([[0.0, 10, 20, 30]])
    low, high = truth + np.array([-1, -1, 1, NAN]), truth + 2
    results = studies(estimate=truth + 1, truth=truth, estimate_low=low, estimate_high=high)
    table = by_measure(analysis.performance(results))
    assert table["value"][["bias", "empirical_se", "coverage", "power"]].tolist() == pytest.approx(
        [1, 0, 2 / 3, 2 / 3]
    )
    assert table["missing"][["bias", "coverage"]].tolist() == [0, 1]
    with pytest.raises(InputError, match="both low and high"):
        analysis.performance(results, low="low")
    with pytest.raises(InputError, match="Say what the se is"):
        analysis.performance(results, se="se")
