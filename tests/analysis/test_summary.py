import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ratesweep import analysis
from ratesweep.analysis import cells, tables
from ratesweep.analysis.summary import trial_tables
from ratesweep.tasks.errors import InputError

import planted


@pytest.fixture
def results():
    rng = np.random.default_rng(0)
    axes = {"n": [10, 1000], "mean": [0.1, 0.3, 2.0], "kind": ["a,b", "c"], "flag": [True]}
    return planted.dataset(lambda shape, **_: rng.normal(1e8, 1, shape), axes, 40)


@pytest.mark.parametrize("slab", [7, 2**21])
def test_summary_against_scipy_with_holes_and_failures(results, slab, monkeypatch):
    monkeypatch.setattr(cells, "_SLAB", slab)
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
    one = results.sel({"n": 10, "mean": 0.3, "kind": "c", "flag": True, "estimator": "rule"})
    for part in (one, one.isel(trial=slice(30, None)), one.isel(trial=[5, 2]), one.isel(trial=[3])):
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
