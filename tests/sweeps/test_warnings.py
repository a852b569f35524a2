"""Warnings are counted like failures, and a report owns up to what it leaves out."""

import csv
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from ratesweep import analysis, sweeps
from ratesweep.sweeps import InputError
from ratesweep.tasks.streams import cell_key, stream

from studies import STORE, assert_same_numbers, edit

pytestmark = pytest.mark.usefixtures("ray", "study")

WARNS = "import warnings\n        warnings.warn('did not <converge>')"
BOTH = "estimators=[mean,study.fragile]"


def above_one(n, sigma, trials=50):
    """Return how many trials of a cell have a first value above 1."""
    key = cell_key(0, "Location", {"n": n, "sigma": sigma}, {"sigma": 1})
    return sum(stream(key, trial).normal(0, sigma) > 1 for trial in range(trials))


def page(command, *selection):
    assert command("report", STORE, *selection, "-o", "page.html")[0] == 0
    return " ".join(re.sub(r"<[^>]*>", "", Path("page.html").read_text()).split())


def test_warnings_are_counted_by_estimator_and_cell(command):
    edit("study.py", 'raise ValueError("too large")', WARNS)
    code, out, _ = command("run", "study.yaml", BOTH)
    expected = {(n, sigma): above_one(n, sigma) for n in (10, 100, 1000) for sigma in (1, 2)}
    assert code == 0
    assert f"({expected[10, 2]} warned)" in out
    assert "did not <converge>" in out

    summary = analysis.summarize(sweeps.open(STORE), "error").set_index(["estimator", "n", "sigma"])
    assert summary["warned"]["fragile"].to_dict() == expected
    assert (summary["warned"]["mean"] == 0).all()
    assert (summary["done"] == 50).all()
    assert xr.open_zarr(STORE)["trial_warned"].sum() == sum(expected.values())

    state = json.loads(command("status", STORE, "--json")[1])
    cells = {tuple(one["cell"].values()): one["warned"] for one in state["warned_cells"]}
    assert (cells, state["warned"]) == (expected, sum(expected.values()))
    assert "study.py, line" in state["warnings"][0]["place"]
    assert "UserWarning: did not <converge>" in command("status", STORE)[1]

    text = page(command)
    assert f"{sum(expected.values())} trial(s) raised a warning" in text
    assert "did not &lt;converge&gt;" in text
    assert "raised a warning" not in page(command, "estimator=mean")


def test_warnings_follow_their_trials_through_merges_new_fields_and_redos(command):
    edit("study.py", 'raise ValueError("too large")', WARNS)
    whole = sweeps.run("study.yaml", [BOTH, "store=whole"])
    sweeps.run("study.yaml", [BOTH, "store=part", "trials=30"])
    sweeps.merge(["part", "whole"], STORE)
    assert_same_numbers(sweeps.open(STORE), whole)
    assert "did not <converge>" in command("status", STORE)[1]
    edit("study.py", "    metrics =", "    shape: int = 0\n    metrics =")
    assert sweeps.run("study.yaml", [BOTH])["trial_warned"].sum() == whole["trial_warned"].sum()
    edit("study.py", WARNS, "pass")
    assert not sweeps.run("study.yaml", [BOTH], redo="fragile")["trial_warned"].any()
    assert json.loads(command("status", STORE, "--json")[1])["warnings"] == []


def test_a_warning_of_the_draw_counts_for_every_estimator_even_if_it_fails():
    edit("study.py", "return rng.normal(", "np.log(0)\n        return rng.normal(")
    summary = analysis.summarize(sweeps.run("study.yaml", [BOTH]))
    assert summary["failed"].any()
    assert (summary["warned"] == 50).all()


def test_a_warning_that_the_code_silences_is_not_counted():
    edit(
        "study.py",
        "return data.mean() +",
        "with np.errstate(all='ignore'): np.log(0)\n    return data.mean() +",
    )
    assert "warned" not in analysis.summarize(sweeps.run("study.yaml"))


@pytest.mark.parametrize("action", ["error", "ignore"])
def test_one_estimators_filter_does_not_hold_for_another(action):
    edit(
        "study.py",
        "return data.mean() +",
        f"__import__('warnings').simplefilter({action!r})\n    return data.mean() +",
    )
    edit("study.py", 'raise ValueError("too large")', WARNS)
    summary = analysis.summarize(
        sweeps.run("study.yaml", [BOTH, "grid.n=10", "grid.sigma=1"]), "error"
    )
    assert (summary["failed"].sum(), summary["warned"].sum()) == (0, above_one(10, 1))


def test_a_report_on_a_selection_says_what_it_leaves_out(command):
    edit("study.py", "data[0] > 1", "len(data) > 100")
    results = sweeps.run("study.yaml", [BOTH])
    text = page(command, "n=10..100")
    assert "It leaves out n = 1000, where 100 trials are done and 100 failed" in text
    assert "No trial failed" not in text
    assert "leaves out" not in page(command)
    for selected in (
        pickle.loads(pickle.dumps(results.sel(n=[10, 100]).load())),
        analysis.select(xr.open_zarr(STORE), {"n": "..100"}),
    ):
        analysis.report(selected, "page.html")
        assert "100 failed outside the selection" in Path("page.html").read_text()


def test_query_gives_every_metric_that_is_named(command):
    sweeps.run("study.yaml", ["trials=3"])
    both = ["--metric", "error", "--metric", "squared_error", "--format", "csv"]
    rows = csv.DictReader(io.StringIO(command("query", STORE, *both)[1]))
    assert {row["metric"] for row in rows} == {"error", "squared_error"}
    assert "error,squared_error" in command("query", STORE, *both, "--trials")[1]
    code, _, err = command("fit", STORE, *both)
    assert code == 2
    assert "--metric" in err


@pytest.mark.parametrize("attributes", [{}, {"metrics": ["loss"], "parameters": ["n"]}])
@pytest.mark.parametrize("function", [analysis.fit, analysis.summarize, analysis.sample_complexity])
def test_a_dataset_made_by_hand_is_told_what_it_lacks(function, attributes):
    values = xr.DataArray(np.ones((3, 5)), {"n": [1, 2, 4], "trial": range(5)}, ["n", "trial"])
    with pytest.raises(InputError, match="no variable 'status'"):
        function(xr.Dataset({"loss": values}, attrs=attributes))
