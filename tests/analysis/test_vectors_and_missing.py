"""The Dataset of format 2: vector metrics, missing and unscored values, points and kept outputs."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from ratesweep import analysis
from ratesweep.analysis import schema
from ratesweep.analysis.measures import slabs, tables
from ratesweep.analysis.measures.summary import statistics
from ratesweep.analysis.measures.trials import trial_tables
from ratesweep.tasks.errors import InputError

STEPS = [1, 2, 4, 8, 16]


@pytest.fixture(params=[2**21, 140], ids=["held", "streamed"])
def results(request, monkeypatch):
    """Two estimators at three points, with no n. `path` is a random walk."""
    monkeypatch.setattr(slabs, "_MOST_SLOTS", request.param)
    rng = np.random.default_rng(0)
    dims, shape = ("estimator", "point", "trial"), (2, 3, 30)
    a, b = [0.3, 0.1, 0.2], [2, 5, 2]
    points = [json.dumps({"a": x, "b": y}) for x, y in zip(a, b, strict=True)]
    return xr.Dataset(
        {
            "error": (dims, rng.normal(size=shape)),
            "error-status": (dims, np.full(shape, schema.SCORED, np.uint8)),
            "path": ((*dims, "step"), rng.normal(size=(*shape, 5)).cumsum(axis=-1)),
            "path-status": (dims, np.full(shape, schema.SCORED, np.uint8)),
            "estimate": ((*dims, "estimate_index"), rng.normal(size=(*shape, 2))),
            "truth": (dims, np.ones(shape)),
            "seconds": (dims, np.zeros(shape)),
            "status": (dims, np.ones(shape, np.uint8)),
            "requested": (dims[:2], np.full(shape[:2], 30)),
        },
        coords={
            "estimator": ["rule", "base"],
            "point": points,
            "a": ("point", a),
            "b": ("point", b),
            "trial": np.arange(30),
            "step": STEPS,
            "estimate_index": [0, 1],
        },
        attrs={
            "parameters": ["a", "b"],
            "metrics": ["error", "path"],
            "size": "step",
            "axes": json.dumps({"path": "step"}),
            "outputs": json.dumps({"estimate": "estimate_index", "truth": ""}),
        },
    )


def test_a_vector_metric_has_a_row_for_each_value_of_its_axis(results):
    table = analysis.summarize(results, baseline="base")
    assert list(table.columns[:5]) == ["estimator", "a", "b", "step", "metric"]
    assert table["metric"][:7].tolist() == ["error", *["path"] * 5, "error"]
    assert table.loc[table["metric"] == "error", "step"].isna().all()
    path = table[table["metric"] == "path"]
    values = results["path"].values
    assert path["mean"].tolist() == pytest.approx(values.mean(axis=2).ravel())
    assert path["se"].tolist() == pytest.approx(stats.sem(values, axis=2).ravel())
    interval = stats.ttest_rel(values[0], values[1], axis=1).confidence_interval()
    assert path["paired_difference_low"][:15].tolist() == pytest.approx(interval.low.ravel())
    assert path["paired_difference_high"][:15].tolist() == pytest.approx(interval.high.ravel())
    one = analysis.summarize(results.sel(step=4), "path")
    assert one["mean"].tolist() == pytest.approx(path.loc[path["step"] == 4, "mean"].tolist())
    assert set(one["step"]) == {4}


def test_an_axis_of_text_is_blank_beside_a_scalar_metric(results):
    table = analysis.summarize(results.assign_coords(step=list("abcde")))
    assert "".join(tables.csv([table])).splitlines()[1].startswith("rule,0.3,2,,error,")
    assert "nan" not in tables.titled(table, table.columns[:5])


def test_missing_values_are_counted_and_unscored_ones_are_pending(results):
    results["error"][0, 0, :3], results["error-status"][0, 0, :3] = np.nan, schema.MISSING
    results["error"][0, 0, 3:5], results["error-status"][0, 0, 3:5] = 1e9, schema.UNSCORED
    results["path"][0, 0, 7, 4], results["path-status"][0, 0, 7] = np.nan, schema.MISSING
    results["status"][0, 0, 29] = schema.FAILED
    table = analysis.summarize(results)
    counts = table.loc[:5, ["done", "failed", "pending", "missing"]].to_numpy().tolist()
    assert counts == [[24, 1, 2, 3], *[[29, 1, 0, 0]] * 4, [28, 1, 0, 1]]
    assert table["mean"][0] == pytest.approx(results["error"].values[0, 0, 5:29].mean())
    assert "rule: left out missing values: 3 of error, 1 of path." in table.attrs["notes"]
    above = analysis.measure(results, "path > error")
    counts = above.loc[3:4, ["done", "failed", "pending", "missing"]].to_numpy().tolist()
    assert counts == [[24, 1, 2, 3], [23, 1, 2, 4]]


def test_a_cell_with_missing_values_enters_no_fit_unless_they_are_dropped(results):
    results["error"][0, 1, 0], results["error-status"][0, 1, 0] = np.nan, schema.MISSING
    for metric in ("error", "median(abs(error))"):
        cells = statistics(results, metric)
        assert cells.table["usable"].tolist() == [True, False, *[True] * 4]
        assert cells.notes[-1].startswith("Left out 1 cell(s) with missing values: estimator=rule")
        assert statistics(results, metric, drop_failures=True).table["usable"].all()


def test_a_lost_value_is_damage_unless_its_status_was_dropped(results):
    results["error"][0, 1, 0] = np.nan
    with pytest.raises(InputError, match=r"damaged.*a=0\.1, b=5\. Run the sweep again[^?]*$"):
        analysis.summarize(results)
    selection = analysis.select(results, {})[["error", "status", "requested"]]
    with pytest.raises(InputError, match=r"^Some trials.*Keep 'error-status'"):
        analysis.summarize(selection)


def test_statistics_name_the_size_and_the_quantity(results):
    def named(metric):
        cells = statistics(results, metric)
        return cells.size, cells.axis, cells.parameters, cells.quantity, cells.is_mean

    assert named(None) == named("mean(error)") == (None, None, ["a", "b"], "mean error", True)
    assert named("abs(error)")[3:] == ("mean abs(error)", True)
    assert named("rms(path)") == ("step", "step", ["a", "b", "step"], "rms(path)", False)


def test_rows_of_one_cell_are_correlated_as_their_trials_are(results):
    values = results["path"].values[0, 1]
    influences = {
        "path": values,
        "rms(path)": values**2,
        "median(path)": values > np.median(values, 0),
    }
    for metric, influence in influences.items():
        factor = statistics(results, metric).trial_influences([9, 5, 6, 7, 8, 0])
        expected = np.eye(6)
        expected[:5, :5] = np.corrcoef(np.roll(influence, 1, axis=1).T)
        assert factor @ factor.T == pytest.approx(expected)


def test_single_trials_have_the_axis_and_then_the_kept_outputs(results):
    table = pd.concat(trial_tables(results)).sort_values(["estimator", "a", "trial", "step"])
    assert list(table) == [
        *("estimator", "a", "b", "trial", "step", "status", "error", "path", "seconds"),
        *("estimate[0]", "estimate[1]", "truth"),
    ]
    ordered = results.sortby(["estimator", "a"])
    assert table["path"].tolist() == ordered["path"].values.ravel().tolist()
    assert table["error"][::5].tolist() == ordered["error"].values.ravel().tolist()
    assert table["estimate[1]"][::5].tolist() == ordered["estimate"].values[..., 1].ravel().tolist()
    assert len(pd.concat(trial_tables(results, ["error"]))) == 180


def test_two_axes_do_not_mix(results):
    with pytest.raises(InputError, match="path along step, estimate along estimate_index"):
        analysis.measure(results, "path - estimate")
    table = analysis.measure(results, ["path / step", "sd(estimate - truth)"])
    assert table["value"][:5].tolist() == pytest.approx(
        results["path"].values[0, 0].mean(0) / STEPS
    )
    assert table["value"][5:7].tolist() == pytest.approx(
        results["estimate"].values[0, 0].std(axis=0, ddof=1)
    )


def test_kept_arrays_of_one_length_are_matched_entry_by_entry(results):
    truth = results["estimate"].rename(estimate_index="truth_index") * 0 + [10, 20]
    outputs = json.dumps({"estimate": "estimate_index", "truth": "truth_index"})
    results = analysis.select(results.assign(truth=truth).assign_attrs(outputs=outputs), {})
    bias = results["estimate"].values.mean(axis=2) - [10, 20]
    table = analysis.performance(results).query("measure == 'bias'")
    assert table["value"].tolist() == pytest.approx(bias.ravel())
    for second in (results.sel(estimate_index=1), results.sel(truth_index=[1])):
        table = analysis.measure(second, "estimate - truth")
        assert table["value"].tolist() == pytest.approx(bias[..., 1].ravel())
