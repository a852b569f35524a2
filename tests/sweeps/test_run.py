"""Whole sweeps on real Ray and Zarr."""

import csv
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from ratesweep import analysis, sweeps
from ratesweep.tasks.streams import stream

from studies import SOURCE, STORE, assert_same_numbers, edit, snapshot

pytestmark = pytest.mark.usefixtures("ray", "study")


def run(*overrides, **options):
    return sweeps.run("study.yaml", overrides, **options)


def test_each_number_is_the_one_that_its_coordinates_give():
    results = run("grid.n=100,10", "grid.sigma=2,1", "estimators=[trim10,mean]")
    assert results["error"].dims == ("estimator", "n", "sigma", "trial")
    for n, sigma, key in [(10, 1, b'{"n": 10}'), (100, 2, b'{"n": 100, "sigma": 2}')]:
        draws = [stream(b'[0, "Location", %b]' % key, k).normal(0, sigma, n) for k in range(50)]
        cell = results["error"].sel(n=n, sigma=sigma)
        np.testing.assert_array_equal(cell.sel(estimator="mean"), [draw.mean() for draw in draws])
        trimmed = np.sort(draws)[:, n // 10 : -n // 10].mean(axis=1)
        np.testing.assert_allclose(cell.sel(estimator="trim10"), trimmed, atol=1e-14)


def test_the_store_is_plain_xarray_in_order_of_arrival():
    run("grid.n=100", "grid.sigma=1", "trials=3")
    results = run("grid.n=10", "grid.sigma=1", "trials=5")
    raw = xr.open_zarr(STORE).load()  # a warning would fail the test
    assert dict(raw.sizes) == {"estimator": 2, "n": 2, "sigma": 1, "trial": 5}
    counts, kept = {"status", "requested", "completed"}, {"estimate", "truth", "trial-form"}
    assert set(raw) == {"squared_error", "error", "seconds", *counts, *kept}
    assert (raw["n"].values.tolist(), raw.attrs["format_version"]) == ([100, 10], 2)
    assert raw["trial"].values.tolist() == [0, 1, 2, 3, 4]
    assert raw["requested"].values.ravel().tolist() == [3, 5, 3, 5]
    assert (raw["completed"] == (raw["status"] != 0).sum("trial")).all()
    assert (raw["error"].notnull() == (raw["status"] == 1)).all()
    assert (results["n"].values.tolist(), results["sigma"].ndim) == ([10, 100], 0)
    assert sweeps.open(STORE, squeeze=False)["sigma"].ndim == 1
    assert analysis.summarize(raw, "error")["done"].tolist() == [3, 5, 3, 5]


def test_any_cut_order_or_extension_gives_the_same_numbers():
    three = "estimators=[mean,trim10,study.resampled]"
    whole = run(three, "trials=150", "store=whole.zarr")
    for index, cut in enumerate(["block_trials=1", "block_trials=7", "block_seconds=1e-3"]):
        assert_same_numbers(
            whole, run(three, "trials=150", f"cluster.{cut}", f"store={index}.zarr")
        )
    first = run("estimators=[study.resampled]", "grid.n=1000", "grid.sigma=2", "trials=9").load()
    run("grid.n=100,10", "trials=70")
    grown = run(three, "trials=150")
    assert_same_numbers(whole, grown)
    kept = grown["seconds"].sel(estimator=["resampled"], n=[1000], sigma=2, trial=range(9))
    np.testing.assert_array_equal(kept, first["seconds"])


def test_asking_again_or_for_less_writes_nothing():
    run()
    before = snapshot(STORE)
    run()
    assert run("trials=5", "grid.n=100,10", "estimators=[trim10]").sizes["trial"] == 50
    assert snapshot(STORE) == before


def test_a_union_runs_only_its_cells():
    results = run("grid=[{n:10,sigma:1},{n:100,sigma:2}]")
    assert results["completed"].sel(estimator="mean").values.tolist() == [[50, 0], [0, 50]]


def test_exponents_of_the_mean(command):
    code, out, _ = command("run", "study.yaml", "trials=2000", "estimators=[mean]")
    assert code == 0
    assert "Exponents of squared_error" in out
    rows = json.loads(command("fit", STORE, "--json")[1])
    assert [(row["parameter"], row["theory"], row["verdict"]) for row in rows] == [
        ("n", None, "no theory"),
        ("sigma", None, "no theory"),
    ]
    assert [row["exponent"] for row in rows] == [
        pytest.approx(-1, abs=0.03),
        pytest.approx(2, abs=0.12),
    ]
    (row,) = json.loads(command("fit", STORE, "--level", "0.02", "--json")[1])
    assert (row["quantity"], row["exponent"]) == ("sample_complexity", pytest.approx(2, abs=0.2))


def test_queries_need_none_of_the_users_code(command):
    results = run("estimators=[{_target_:study.trimmed,vary:{share:[0,0.2]}}]")
    Path("study.py").unlink()
    where = ["n=1e2", "estimator=trimmed[share=0.2]", "sigma=2", "--metric", "error"]
    values = results["error"].sel(n=100, estimator="trimmed[share=0.2]", sigma=2).values
    (row,) = json.loads(command("query", STORE, "--format", "json", *where)[1])
    assert (row["mean"], row["done"]) == (pytest.approx(values.mean()), 50)
    rows = csv.DictReader(
        io.StringIO(command("query", STORE, *where, "--trials", "--format", "csv")[1])
    )
    assert [float(row["error"]) for row in rows] == values.tolist()
    assert f"{values.mean():.2f}" in command("query", STORE, *where)[1]
    assert f"{values[-1]:.4g}" in command("query", STORE, *where, "--trials")[1]
    assert r"\begin{tabular}" in command("query", STORE, "--format", "latex")[1]
    assert command("query", STORE, "n=7") == (
        2,
        "",
        "error: No results at n=7. The store has: 10, 100, 1000.\n",
    )


def test_failures_are_stored_shown_and_not_run_again(command):
    arguments = ["run", "study.yaml", "estimators=[mean,study.fragile]"]
    code, out, _ = command(*arguments)
    results = sweeps.open(STORE).load()
    failed = results["status"] == 2
    assert (code, failed.sel(estimator="mean").sum()) == (1, 0)
    assert (results["error"].isnull() == failed).all()
    status = json.loads(command("status", STORE, "--json")[1])
    assert 0 < status["failed"] == failed.sum() == 600 - status["done"]
    assert (status["pending"], status["running"]) == (0, False)
    assert "raise ValueError" in status["failures"][0]["traceback"]
    for text in (
        out,
        command("status", STORE)[1],
        command("query", STORE)[2],
        command("fit", STORE)[1],
    ):
        assert "ValueError: too large" in text
    code, _, err = command(*arguments)
    assert code == 1
    assert "0 to run" in err


def test_a_mapping_with_classes_and_functions():
    @dataclass(frozen=True)
    class Echo:
        n: int
        kind: str = "a"
        flag: bool = False
        memory_bytes: float = 0.5  # a parameter, not the optional method
        metrics = ("value",)

        def sample(self, rng):
            return None, None

        def score(self, estimate, truth):
            return {"value": estimate}

    def knowing(data, experiment, scale=1):
        assert os.environ["HOME"] == home
        assert os.environ["OPENBLAS_NUM_THREADS"] == "1"
        return scale * (experiment.n + len(experiment.kind) + experiment.flag)

    home = str(Path.home())
    estimators = [knowing, {"name": "twice", "_target_": knowing, "scale": 2}]
    grid = {"n": range(1, 2), "kind": ["éé", "a"], "flag": [True, False]}
    results = sweeps.run({"experiment": Echo, "estimators": estimators, "grid": grid, "trials": 1})
    assert results["value"].squeeze().values.tolist() == [[[2, 3], [3, 4]], [[4, 6], [6, 8]]]


def test_two_folders_may_each_hold_a_study(study):
    (study / "other").mkdir()
    (study / "other/study.py").write_text(SOURCE.replace("SHIFT = 0.0", "from helper import SHIFT"))
    (study / "other/helper.py").write_text("SHIFT = 5.0")
    (study / "other/study.yaml").write_text((study / "study.yaml").read_text())
    shift = sweeps.run("other/study.yaml")["error"] - run()["error"]
    np.testing.assert_allclose(shift.sel(estimator="mean"), 5)


def test_a_trial_that_kills_its_worker_fails_alone():
    edit("study.py", 'raise ValueError("too large")', "import os; os._exit(1)")
    doomed = [stream(b'[0, "Location", {"n": 10}]', k).normal() > 1 for k in range(5)]
    assert sum(doomed) == 1
    results = run("estimators=[study.fragile,mean]", "grid.n=10", "grid.sigma=1", "trials=5")
    assert results["status"].squeeze().values.tolist() == [[1 + d for d in doomed], [1] * 5]
    assert "worker process died" in analysis.summarize(results).attrs["notes"][0]


def test_the_presets_run_and_carry_their_theory():
    small = ["grid.n=250,500,1000", "grid.d=4,8", "grid.spectrum=isotropic", "trials=30"]
    row, floor, _ = analysis.fit(sweeps.run("rgg", small)).itertuples()
    assert (floor.parameter, floor.term, floor.theory) == ("d", "floor", -1)
    assert (row.model, row.theory) == ("power + floor", pytest.approx(-0.8, abs=0.01))
    small = ["grid.n=500,1000,2000,4000,8000", "grid.beta=0.2", "trials=300"]
    (row,) = analysis.fit(sweeps.run("lingam", small)).itertuples()
    assert (row.estimator, row.parameter, row.theory) == ("sobolev", "nu", -2)
    assert row.exponent == pytest.approx(-2, abs=0.7)


STATEFUL = """
import functools, numba, numpy as np, scipy.stats
LAW = scipy.stats.t(3)
@functools.cache
def triangle(k): return k and k + triangle(k - 1)
@functools.singledispatch
def kind(x): return 1
@kind.register
def _(x: str): return 100
@numba.njit(cache=True)
def double(x): return 2 * x
class Counter:
    calls = 0
    @functools.cached_property
    def step(self): return triangle(3) + kind("") + double(2)
    def __call__(self, data, seen):
        self.calls += self.step
        seen.append(1)
        return self.calls + len(seen)
counter = Counter()
def careless(data): return LAW.rvs() + np.random.normal()
"""


def test_no_state_lasts_between_trials_and_global_draws_repeat():
    Path("own.py").write_text(STATEFUL)
    overrides = ["estimators=[{_target_:own.counter,seen:[]},own.careless]", "grid.n=10"]
    results = run(*overrides)
    assert (results["error"].sel(estimator="counter") == 111).all()
    assert len(np.unique(results["error"].sel(estimator="careless"))) == 100
    assert_same_numbers(results, run(*overrides, "cluster.block_trials=3", "store=cut.zarr"))


def test_the_local_regime_and_the_other_experiments_run():
    grid = ["grid.sampler=counts", "grid.beta=0.001", "grid.nu=0.001", "grid.n=1e13", "trials=5"]
    rules = "estimators=[minimax,sobolev,adaptive,pairwise_entropy,likelihood_ratio]"
    assert (sweeps.run("lingam", [*grid, rules])["error"] == 0).all()
    varied = "{name:refined,vary:{rank:[2,8]}}"
    methods = f"estimators=[known_threshold,drop_leading,uncentered,{varied}]"
    errors = sweeps.run("rgg", ["grid.n=400", "grid.d=8", "trials=2", methods])["mse"]
    assert (errors.mean("trial").idxmin("estimator") == "refined[rank=8]").all()
    norms = sweeps.run("quadratic", ["grid.n=640", "grid.d=8", "trials=2"])["norm_over_n"]
    assert (norms.sel(estimator="centered") < norms.sel(estimator="uncentered")).all()
