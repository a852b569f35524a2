"""Vector metrics, sizes by other names, points, and estimates of every shape, in real stores."""

from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
import xarray as xr

from ratesweep import sweeps
from ratesweep.sweeps.run import forecast
from ratesweep.sweeps.spec import loading

from scripted import run
from studies import assert_same_numbers

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

STEPS = [1, 10, 100]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass(frozen=True)
class Trajectory:
    metrics = {"last": {}, "path": {"steps": STEPS}}  # noqa: RUF012
    size = "steps"

    def sample(self, rng):
        return rng.random(), None

    def score(self, estimate, truth):
        return {"last": estimate[-1], "path": estimate}


def descend(data):
    return data / np.array(STEPS)


def test_a_vector_metric_has_its_axis_in_a_study_with_no_parameter():
    sweep = {"experiment": Trajectory, "estimators": [descend], "trials": 70, "store": "s"}
    assert forecast.forecast(loading.load(sweep, [])).kept_bytes > 70 * 3 * 4
    run(sweep, ["trials=3"])
    results = run(sweep)
    plain = xr.open_zarr("s", chunks=None)
    assert plain["path"].dims == ("estimator", "trial", "steps")
    assert plain["steps"].values.tolist() == STEPS
    np.testing.assert_allclose(plain["path"], plain["last"] * 100 / plain["steps"])
    np.testing.assert_array_equal(plain["estimate"], plain["path"])
    (replayed,) = sweeps.replay("s", {"trial": 3}, sweep)
    assert replayed.outcome == replayed.stored
    assert replayed.stored["path"] == results["path"][0, 3].values.tolist()

    results.to_zarr("copy", consolidated=True)
    sweeps.merge(["copy"], "merged")
    assert_same_numbers(sweeps.open("merged"), results)
    assert_same_numbers(run(sweep, ["store=copy", "trials=80"]), run(sweep, ["trials=80"]))
    results.sel(steps=[10]).to_zarr("part", consolidated=True)
    xr.testing.assert_equal(sweeps.open("part")["path"], results["path"].sel(steps=[10]))
    with pytest.raises(sweeps.InputError, match="some values of steps"):
        run(sweep, ["store=part"])


def experiment(fields, score=lambda self, estimate, truth: {"m": 1 / self.k}, **members):
    members = {"metrics": ("m",), "sample": lambda self, rng: (rng.random(), 0.5), **members}
    return make_dataclass("Study", fields, namespace=members | {"score": score}, frozen=True)


def echo(data):
    return data


def of(study, **settings):
    return {"experiment": study, "estimators": [echo], "store": "s", **settings}


def test_a_vector_metric_is_added_from_kept_estimates_and_keeps_its_axis():
    def score(self, estimate, truth):
        return {"m": estimate, "powers": [estimate, None if estimate < 0.5 else estimate**2]}

    settings = {"grid": {"k": [1, 2]}, "trials": 30}
    run(of(experiment([("k", int)], score), **settings))
    study = experiment([("k", int)], score, metrics={"m": {}, "powers": {"of": ["one", "two"]}})
    results = run(of(study, **settings), may_compute=False)
    m = results["m"]
    np.testing.assert_array_equal(results["powers"].sel(of="one"), m)
    np.testing.assert_array_equal(results["powers"].sel(of="two"), (m**2).where(m >= 0.5))
    study.metrics = {"m": {}, "powers": {"of": ["one", "three"]}}
    with pytest.raises(sweeps.InputError, match=r"powers along of=\['one', 'two'\]"):
        run(of(study, **settings))


def test_a_search_runs_along_the_size_by_its_own_name():
    def score(self, estimate, truth):
        return {"m": 2 * estimate / self.k}

    sweep = {"target": {"level": 0.01, "precision": 0.2}, "grid": {"a": 1}}
    results = run(of(experiment([("a", float), ("k", int)], score, size="k"), **sweep))
    assert results["m"].dims == ("estimator", "k", "trial")
    assert results["completed"].idxmax("k").item() == pytest.approx(100, rel=0.4)


@pytest.mark.parametrize(
    ("members", "settings", "message"),
    [
        ({"size": "kk"}, {}, "Did you mean 'k'"),
        ({}, {"target": {"level": 0.1}, "grid": {}}, "no field for that"),
        ({"size": "k"}, {"target": {"level": 0.1}}, "cannot give its values"),
        ({"metrics": {"m": {"k": [1, 2]}}}, {}, "'k' is used twice"),
        ({"metrics": {"m": {"j": [1, 1]}}}, {}, "the value 1 twice"),
        ({"metrics": {"m": [1, 2]}}, {}, "one axis as in"),
        ({"metrics": {"m": {"j": range(10**9)}}}, {}, "at most 1,000"),
        ({}, {"points": [{"k": 3}]}, "both grid and points"),
        ({}, {"keep_estimates": 5000}, "keep_estimates"),
    ],
)
def test_a_declaration_that_cannot_work_is_named(members, settings, message):
    with pytest.raises(sweeps.InputError, match=message):
        run(of(experiment([("k", int)], **members), **{"grid": {"k": 1}} | settings))


def test_a_vector_of_the_wrong_length_fails_its_trial_by_name():
    study = experiment([("k", int)], lambda *_: {"m": [1.0]}, metrics={"m": {"j": [1, 2]}})
    assert "its axis has 2 values" in run(of(study, grid={"k": 1}, trials=1)).attrs["failures"]


def of_every_shape(data, experiment):
    return [data, np.full(2, data), np.full(3, data), np.zeros(17)][experiment.k]


def test_estimates_of_other_shapes_in_other_cells_and_stores_share_their_variables():
    def score(self, estimate, truth):
        return {"estimate": np.sum(estimate), "m": np.size(estimate)}

    def sweep(metrics, k, store):
        study = experiment([("k", int)], score, metrics=metrics)
        return of(study, estimators=[of_every_shape], grid={"k": k}, trials=9, store=store)

    for k in range(4):
        run(sweep(("estimate",), k, f"s{k}"))
    sweeps.merge(["s1", "s0", "s2", "s3"], "arrays")
    sweeps.merge(["s0", "s1", "s2", "s3"], "numbers")
    for store in ("arrays", "numbers"):
        results = run(sweep(("estimate", "m"), [0, 1, 2], store), may_compute=False)
        np.testing.assert_array_equal(results["m"][0, :, 0], [1, 2, 3, np.nan])
    results = sweeps.open("arrays").sel(k=[0, 1, 2])
    sums = results["kept_estimate"].sum("kept_estimate_index")
    xr.testing.assert_allclose(sums, results["estimate"])
    raised = run(sweep(("m",), 3, "raised"), ["keep_estimates=17"])
    assert raised.sizes["estimate_index"] == 17


@dataclass(frozen=True)
class Scattered:
    n: int
    a: float
    kind: str = "x"
    metrics = ("m",)

    def sample(self, rng):
        return rng.random() * self.a / self.n, None

    def score(self, estimate, truth):
        return {"m": estimate}


POINTS = [{"a": 3.0, "kind": "y"}, {"a": 0.5, "kind": "x"}, {"a": 3.0, "kind": "x"}]


@pytest.mark.parametrize(
    "goal", [{"grid": {"n": [5, 9]}, "trials": 6}, {"target": {"level": 0.05}}]
)
def test_points_give_the_numbers_of_the_same_cells_in_a_grid(goal):
    run(of(Scattered, points=POINTS[:2], **goal))
    results = run(of(Scattered, points=POINTS, **goal))
    union = [goal.get("grid", {}) | point for point in POINTS]
    cube = run(of(Scattered, **goal | {"grid": union, "store": "cube"}))
    for opened in (results, xr.open_zarr("s", chunks=None).sortby("n")):
        assert opened["m"].dims == ("estimator", "n", "point", "trial")
        assert opened.coords["a"].values.tolist() == [3.0, 0.5, 3.0]
        same = cube["m"].sel(a=opened["a"], kind=opened["kind"].astype(object))
        np.testing.assert_array_equal(opened["m"], same)
    with pytest.raises(sweeps.InputError, match="points in"):
        run(of(Scattered, **goal | {"grid": union}))


def test_points_that_hold_the_size_are_sharded_copied_and_replayed():
    sweep = of(Scattered, points=[{"n": n, "a": n / 7} for n in (9, 4, 30)], trials=7)
    results = run(sweep)
    assert results["m"].dims == ("estimator", "point", "trial")
    for shard in ("1/2", "2/2"):
        run(sweep, [f"shard={shard}"])
    sweeps.merge([f"s.shard-{k}-of-2.zarr" for k in (1, 2)], "merged")
    assert_same_numbers(sweeps.open("merged"), results)
    results.to_zarr("copy", consolidated=True)
    assert_same_numbers(run(sweep, ["store=copy", "trials=9"]), run(sweep, ["trials=9"]))
    (replayed,) = sweeps.replay("s", {"n": 4, "trial": 2}, sweep)
    assert replayed.outcome == replayed.stored == {"m": results["m"][0, 1, 2].item()}


def test_a_sparse_union_points_to_points():
    study = experiment([(name, int) for name in "kabc"])
    grids = [dict.fromkeys("kabc", value) for value in range(1, 71)]
    with pytest.raises(sweeps.InputError, match="as `points`"):
        loading.load(of(study, grid=grids), [])
    assert "As `points`" in loading.load(of(study, grid=grids[:40]), []).grid.advice()
    assert len(loading.load(of(study, points=grids), []).grid) == 70
