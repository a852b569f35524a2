"""The command `import`, and the other commands on the store that it makes."""

import io
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ratesweep import analysis, sweeps
from ratesweep.sweeps.store.writer import Store

import scripted

ROLES = ["--estimator", "method", "--trial", "rep"]
IMPORT = ["import", "results.csv", *ROLES, "--parameters", "n,penalty", "-o", "out.zarr"]


@pytest.fixture
def frame(study):
    """The rows of results.csv. The error falls as 1/n, and some rows and values are lacking."""
    rng = np.random.default_rng(0)
    rows = itertools.product(["=ols", "mean"], ["None", "l1"], [1000, 10, 100], range(1, 41))
    frame = pd.DataFrame(rows, columns=["method", "penalty", "n", "rep"])
    frame["error"] = rng.uniform(0.9, 1.1, len(frame)) / frame.n
    frame["cover"] = pd.array(rng.random(len(frame)) < 0.8, "boolean")
    frame.loc[::7, "cover"] = pd.NA
    frame = frame[rng.random(len(frame)) < 0.9]
    frame.to_csv("results.csv")
    return frame


def assert_same_trials(results, expected):
    assert results.attrs["parameters"] == expected.attrs["parameters"]
    assert set(results.variables) == set(expected.variables)
    xr.testing.assert_equal(results, expected)


def test_the_store_is_what_from_table_gives(frame, command):
    code, out, _ = command(*IMPORT)
    assert code == 0
    assert f"{len(frame)} rows" in out
    expected = analysis.from_table(
        frame, estimator="method", trial="rep", parameters=["n", "penalty"]
    )
    assert_same_trials(sweeps.open("out.zarr"), expected)
    plain = xr.open_zarr("out.zarr", chunks=None)["error"].mean("trial").to_series()
    np.testing.assert_allclose(plain, frame.groupby(["method", "n", "penalty"]).error.mean())


def test_the_analysis_commands_work_on_it(frame, command):
    command(*IMPORT)
    state = json.loads(command("status", "out.zarr", "--json")[1])
    assert (state["done"], state["pending"], state["finished"]) == (len(frame), 0, True)
    assert "pending" not in analysis.measure(sweeps.open("out.zarr"), ["sd(error)"])
    fits = pd.read_csv(io.StringIO(command("fit", "out.zarr", "--format", "csv")[1]))
    np.testing.assert_allclose(fits.slope, -1, atol=0.01)
    assert command("query", "out.zarr")[0] == 0
    assert command("table", "out.zarr", "--measure", "median(error)")[0] == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_imports_again_with_its_failures_and_seconds(suffix, frame, command):
    frame = frame.rename(columns={"method": "estimator", "rep": "trial"})
    frame.insert(4, "status", np.where(frame.trial == 3, "failed", "done"))
    frame["seconds"] = frame.error.where(frame.status == "done")  # a failure has none in an export
    frame.to_csv("results.csv", index=False)
    roles = ["--estimator", "estimator", "--trial", "trial"]
    command("import", "results.csv", *roles, "-o", "first.zarr")
    command("query", "first.zarr", "--trials", "--format", suffix, "-o", f"trials.{suffix}")
    command("import", f"trials.{suffix}", *roles, "-o", "second.zarr")
    results = sweeps.open("second.zarr")
    assert_same_trials(results, sweeps.open("first.zarr"))
    assert results.attrs["metrics"] == ["error", "cover"]
    assert analysis.summarize(results, "error").failed.sum() == (frame.trial == 3).sum()
    assert "Examples" not in command("query", "second.zarr")[2]
    assert results.seconds.sum().item() == pytest.approx(frame.seconds.sum(), rel=1e-5)


PATHS = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Paths:
    n: int
    metrics = {"error": {}, "path": {"step": [1, 2, 4]}, "parts": {"part": ["a", "b"]}}

    def sample(self, rng):
        return rng.uniform(1, 2) / self.n, rng.uniform(1, 2, 3)

    def score(self, estimate, truth):
        xi = estimate["xi"] if isinstance(estimate, dict) else estimate[0]
        return {"error": xi, "path": xi * truth / [1, 2, 4], "parts": xi * truth[:2]}

def named(data):
    return {"xi": data, "se": data / 2}

def unnamed(data):
    return data, data / 2
"""
EXPORTED = ["--estimator", "estimator", "--trial", "trial"]


@pytest.fixture
def paths(study):
    """A store with two axes, whose estimators return different shapes."""
    Path("paths.py").write_text(PATHS)
    Path("paths.yaml").write_text(
        "{experiment: paths.Paths, estimators: [paths.named, paths.unnamed], "
        "grid: {n: [10, 20, 40, 80]}, trials: 12, store: paths.zarr}"
    )
    return scripted.run("paths.yaml")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_with_vector_metrics_gives_the_same_fits(suffix, paths, command):
    file = f"trials.{suffix}"
    command("query", "paths.zarr", "--trials", "-o", file)
    assert command("import", file, *EXPORTED, "-o", "out.zarr")[0] == 0
    imported = sweeps.open("out.zarr")
    for metric in paths.attrs["metrics"]:
        xr.testing.assert_allclose(imported[metric], paths[metric])
        fits = (analysis.fit(results, metric=metric) for results in (imported, paths))
        pd.testing.assert_frame_equal(*fits)
    code, _, errors = command("import", file, *EXPORTED, "--parameters=n,step", "-o", "no.zarr")
    assert code == 2
    assert "step is a vector metric's axis" in errors


@pytest.mark.parametrize("store", ["paths.zarr", "out.zarr"])
def test_short_names_work_and_an_estimator_of_another_shape_is_named(store, paths, command):
    command("query", "paths.zarr", "--trials", "-o", "trials.csv")
    command("import", "trials.csv", *EXPORTED, "-o", "out.zarr")
    arguments = ["table", store, "--performance", "--estimate=xi", "--truth=0", "--format=json"]
    _, out, errors = command(*arguments)
    table = pd.DataFrame(json.loads(out)).query("estimator == 'named' and measure == 'model_se'")
    halves = paths["error"].sel(estimator="named") / 2
    np.testing.assert_allclose(table["value"], np.sqrt((halves**2).mean("trial")))
    assert "unnamed keeps no estimate_se or estimate_xi" in errors
    assert "It keeps estimate_0, estimate_1" in errors
    assert "missing" not in errors
    assert "left out" not in errors


def test_an_axis_may_be_the_size_and_outlasts_an_export_without_seconds(frame, command):
    options = ["--parameters=penalty", "--axis=n", "-o", "first.zarr"]
    assert "axis n (the size): error" in command("import", "results.csv", *ROLES, *options)[1]
    expected = analysis.from_table(
        frame, estimator="method", trial="rep", parameters=["penalty"], axis="n"
    )
    assert_same_trials(sweeps.open("first.zarr"), expected)
    command("query", "first.zarr", "--trials", "-o", "trials.csv")
    command("import", "trials.csv", *EXPORTED, "-o", "second.zarr")
    xr.testing.assert_allclose(sweeps.open("second.zarr")["error"], expected["error"])
    fits = analysis.fit(sweeps.open("second.zarr"), drop_failures=True)
    np.testing.assert_allclose(fits.slope, -1, atol=0.01)


@pytest.mark.parametrize("parameters", [["b", "n", "a"], []])
def test_points_and_a_table_without_parameters_are_stored(parameters, study, command):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.random(30), "b": rng.integers(99, size=30), "n": range(5, 35)})
    frame = frame.assign(method="m", rep=range(30), error=rng.random(30))
    frame.to_parquet("results.parquet")
    named = f"--parameters={','.join(parameters)}"
    assert command("import", "results.parquet", *ROLES, named, "-o", "out.zarr")[0] == 0
    expected = analysis.from_table(frame, estimator="method", trial="rep", parameters=parameters)
    assert ("point" in expected.dims) == bool(parameters)
    assert_same_trials(sweeps.open("out.zarr"), expected)


def test_a_store_is_never_overwritten_or_mixed_with_other_results(frame, command):
    command(*IMPORT)
    before = sweeps.open("out.zarr").load()
    frame.assign(error=2 * frame.error).to_csv("results.csv")
    command(*IMPORT[:-1], "other.zarr")
    refused = [
        (IMPORT, "exists already"),
        (["run", "study.yaml", "store=out.zarr"], "imported"),
        (["replay", "out.zarr", "trial=0"], "imported"),
        (["merge", "out.zarr", "-o", "copy.zarr"], "imported"),
        (["merge", "other.zarr", "-o", "out.zarr"], "imported"),
    ]
    for arguments, message in refused:
        code, _, errors = command(*arguments)
        assert code == 2
        assert message in errors
    xr.testing.assert_identical(sweeps.open("out.zarr"), before)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_import_that_breaks_off_leaves_nothing_that_looks_whole(
    in_place, frame, command, monkeypatch
):
    def put_half(store, entries, failures):
        put(store, entries.only(entries.trials < 20), failures)
        assert Path("out.zarr").exists() == in_place  # as a kill would leave it
        raise OSError("The disk is full.")

    put = Store.put
    monkeypatch.setattr(Store, "put", put_half)
    if in_place:
        Path("out.zarr").mkdir()
    assert command(*IMPORT)[0] != 0
    assert [path.name for path in Path().glob("*out.zarr*")] == ["out.zarr"] * in_place
    if in_place:
        assert not json.loads(command("status", "out.zarr", "--json")[1])["finished"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,0.5\n\na,1,0.7\n", "line 3 and line 5 both have method=a, rep=1"),
        ("a,1,0.5\na,2,failed\n", "Line 4, error: 'failed'"),
        ("a,1,0.5\n,2,0.7\n", "method has no value in line 4"),
        ("a,1,0.5\na,NA,0.7\n", "rep has no value in line 4"),
        ("a,1,0.5\nTotal,1,0.5\n", "totals"),
    ],
)
def test_a_faulty_row_is_named_by_its_line(rows, message, study, command):
    Path("results.csv").write_text(f"Results by method and rep\nmethod,rep,error\n{rows}")
    code, _, errors = command("import", "results.csv", *ROLES, "--parameters=", "-o", "out.zarr")
    assert code == 2
    assert message in errors
    assert not Path("out.zarr").exists()
