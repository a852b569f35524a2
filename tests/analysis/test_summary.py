import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from ratesweep import analysis
from ratesweep.analysis.measures import slabs, tables
from ratesweep.analysis.measures.trials import trial_tables
from ratesweep.tasks.errors import InputError

import planted


@pytest.fixture
def results():
    rng = np.random.default_rng(0)
    axes = {"n": [10, 1000], "mean": [0.1, 0.3, 2.0], "kind": ["a,b", "c"], "flag": [True]}
    return planted.dataset(lambda shape, **_: rng.normal(1e8, 1, shape), axes, 40)


@pytest.mark.parametrize("slab", [7, 2**21])
def test_summary_against_scipy_with_holes_and_failures(results, slab, monkeypatch):
    monkeypatch.setattr(slabs, "_MOST_SLOTS", slab)
    results["status"][0, 0, 0, 0, 0, :10] = [2] * 4 + [0] * 6
    results["requested"][0, 1, 2] = 0
    table = analysis.summarize(results)
    assert len(table) == 10
    assert table.loc[0, ["done", "failed", "pending"]].tolist() == [30, 4, 6]
    for row in table.to_dict("records"):
        cell = results.sel({"n": row["n"], "mean": row["grid.mean"], "kind": row["kind"]})
        values = cell["loss"].values[cell["status"].values == 1]
        assert row["mean"] == pytest.approx(values.mean(), rel=1e-15)
        assert row["se"] == pytest.approx(stats.sem(values), rel=1e-6)
        interval = stats.ttest_1samp(values, 0).confidence_interval()
        assert (row["low"], row["high"]) == pytest.approx(interval, abs=1e-6)
    assert sum(map(len, trial_tables(results))) == 400 - 6


@pytest.mark.parametrize("errors", [0, 3, 50])
def test_a_binary_metric_gets_wilsons_interval(errors):
    results = planted.dataset(lambda shape, n: np.arange(50) < errors, {"n": [1]}, 50)
    row = analysis.summarize(results).iloc[0]
    expected = stats.binomtest(errors, 50).proportion_ci(method="wilson")
    assert (row["low"], row["high"]) == pytest.approx(expected, abs=1e-12)


def test_any_xarray_selection_can_be_summarised(results):
    cell = results.sel({"n": 10, "mean": 0.3, "kind": "c", "flag": True, "estimator": "rule"})
    for trials in (slice(None), slice(30, None), [5, 2], [3]):
        part = cell.isel(trial=trials)
        (row,) = analysis.summarize(part).to_dict("records")
        assert (row["done"], row["pending"], row["n"]) == (part["loss"].size, 0, 10)
        assert row["mean"] == pytest.approx(part["loss"].mean().item(), rel=1e-15)
    turned = results.transpose("trial", "kind", ...)
    assert sorted(analysis.summarize(turned)["mean"]) == sorted(analysis.summarize(results)["mean"])


def test_done_without_a_value_is_refused(results):
    results["loss"][0, 1, 0, 0, 0, 5] = np.nan
    with pytest.raises(InputError, match=r"damaged.*n=1000"):
        analysis.summarize(results)


def test_select_tolerates_spelling_and_lists_what_is_there(results):
    where = {"n": "1e3", "mean": "[0.30000000000000004, 2]", "kind": "a,b", "flag": "true"}
    chosen = analysis.select(results, where)
    assert [chosen[name].values.tolist() for name in where] == [[1000], [0.3, 2], ["a,b"], [True]]
    with pytest.raises(InputError, match=r"n=11\. The store has: 10, 1000"):
        analysis.select(results, {"n": 11})
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        analysis.select(results, {"knid": "c"})


def test_labels_stay_text():
    table = pd.DataFrame({"estimator": ["=1+1", r"a_b\x%"], "mean": [-1.5, np.nan]})
    assert "".join(tables.csv([table])) == "estimator,mean\n'=1+1,-1.5\na_b\\x%,\n"
    assert r"a\_b\textbackslash{}x\% & - \\" in tables.latex(table)
    assert '"mean": null' in "".join(tables.json_list([table]))


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ("0.1..0.3", [0.1, 0.3]),
        ("0.2:", [0.3, 2]),
        ("..1e-1,2", [0.1, 2]),
        ("range(0.1,2,0.2)", [0.1, 0.3]),
        (slice(0.1 + 0.2, None), [0.3, 2]),
    ],
)
def test_select_by_range(results, wanted, kept):
    assert analysis.select(results, {"mean": wanted})["mean"].values.tolist() == kept
    with pytest.raises(InputError, match=r"has: 0\.1, 0\.3, 2\.0"):
        analysis.select(results, {"mean": "5..9"})


def pair(first, second):
    """Return results of two estimators, in as many cells as these values have rows."""
    axes, trials = {"n": np.arange(len(first))}, first.shape[1]
    rule, base = (planted.dataset(lambda shape, n, v=v: v, axes, trials) for v in (first, second))
    return xr.concat([rule, base.assign_coords(estimator=["base"])], "estimator")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_paired_ratio_is_fiellers_on_the_trials_that_both_completed(sign):
    rng = np.random.default_rng(0)
    base = rng.exponential(size=(1, 40))
    rule = sign * (2 * base + rng.normal(size=(1, 40)))
    results = pair(rule, base)
    results["status"][0, 0, :3], results["status"][1, 0, 3:5] = 2, 0
    row = analysis.summarize(results, baseline="base").iloc[0]
    assert row["paired"] == 35
    assert row["paired_ratio"] == pytest.approx(rule[0, 5:].sum() / base[0, 5:].sum())
    for end in (row["paired_low"], row["paired_high"]):
        assert stats.ttest_1samp(rule[0, 5:] - end * base[0, 5:], 0).pvalue == pytest.approx(0.05)
    assert row["paired_low"] < row["paired_ratio"] < row["paired_high"]


def test_paired_ratios_of_errors_cover_and_have_a_width_at_none():
    draws = np.random.default_rng(0).random((3000, 400))
    rule, base = (draws > 0.03) & (draws < 0.08), draws < 0.1
    rule[0] = base[1] = False
    table = analysis.summarize(pair(rule, base), baseline="base")[:3000]
    assert 0.93 < np.mean((table["paired_low"] < 0.5) & (table["paired_high"] > 0.5)) < 0.985
    assert table["paired_low"][0] == 0 < table["paired_high"][0] < 0.2
    assert 1 < table["paired_low"][1] < table["paired_high"][1] == np.inf
