"""Searches for N* as whole sweeps, on real Ray and Zarr."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from ratesweep import analysis, sweeps
from ratesweep.analysis.targets import Stop
from ratesweep.sweeps import InputError
from ratesweep.sweeps.designs import design_of, ladder, searches
from ratesweep.sweeps.executors import allocation
from ratesweep.sweeps.spec import loading

from studies import assert_same_numbers, edit, snapshot

LAW = """
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True)
class Law:
    n: int
    scale: float = 1000.0
    metrics = ("error",)

    def __post_init__(self):
        assert self.n >= 20

    def sample(self, rng):
        return rng.random(), None

    def score(self, estimate, truth):
        return {"error": estimate}

    def theory(self, estimator):
        return {"sample_complexity": self.scale, "sharp": True}


def rule(data, experiment):
    return data < NormalDist().cdf(-1.6448536 * (experiment.n / experiment.scale) ** 0.5)


def coin(data):
    return data < 0.5


def fragile(data, experiment):
    assert data < 0.98
    return rule(data, experiment)


def needy(data, experiment):
    assert experiment.n > 100
    return rule(data, experiment)
"""
STORE = "results/law.zarr"


@pytest.fixture
def law(ray, study):
    Path("law.py").write_text(LAW)
    Path("law.yaml").write_text(
        "experiment: law.Law\nestimators: [law.rule]\ngrid: {scale: [1e3, 1e9]}\n"
        "target: {metric: error, level: 0.05, precision: 0.1}"
    )
    return lambda *overrides, **options: sweeps.run("law.yaml", overrides, **options)


def test_a_search_finds_n_with_no_range_and_then_has_nothing_to_do(law, command):
    results = law()
    table = analysis.sample_complexity(results)
    np.testing.assert_allclose(table["sample_complexity"], [1e3, 1e9], rtol=0.15)
    assert (table["high"] <= 1.1 * table["sample_complexity"]).all()
    assert set(table["stopped"]) == {"as precise as asked"}
    assert set(results["n"].values) < set(ladder.LADDER)
    assert (xr.open_zarr(STORE)["completed"] == xr.open_zarr(STORE)["requested"]).all()
    before = snapshot(STORE)
    assert "scale" in command("run", "law.yaml")[1]
    assert snapshot(STORE) == before
    Path("law.py").unlink()
    (row,) = json.loads(command("fit", STORE, "--json")[1])
    assert (row["exponent"], row["theory"]) == (pytest.approx(1, abs=0.015), 1)
    assert json.loads(command("status", STORE, "--json")[1])["targets"][0]["stops"] == {
        "precise": 2
    }


def test_a_search_repeats_itself_whatever_is_stored(law, monkeypatch, command):
    one = "grid.scale=1e3"
    calm = law(one, "store=calm")
    advance, rounds = searches.advance, []

    def interrupted(*arguments):
        if len(rounds) == 8:
            raise KeyboardInterrupt
        rounds.append(advance(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(searches, "advance", interrupted)
        assert command("run", "law.yaml", one)[0] == 130
    assert ": stopped" in command("status", STORE)[1]
    assert_same_numbers(law(one), calm)

    looser = law(one, "target.precision=0.15", "store=tightened")
    assert looser["completed"].sum() < calm["completed"].sum()
    xr.testing.assert_equal(law(one, "store=tightened")["error"], calm["error"])

    law(one, "grid.n=[64,1024]", "trials=5000", "store=grid")
    beside = law(one, "store=grid")["requested"].drop_sel(n=[64, 1024])
    xr.testing.assert_equal(beside, calm["requested"].drop_sel(n=[64, 1024], errors="ignore"))


def test_a_level_that_is_not_reached_is_a_bound_and_enters_no_fit(law, command):
    rules = "estimators=[law.coin,law.fragile,law.needy]"
    code, out, _ = command("run", "law.yaml", rules, "target.max_n=1e5", "target.precision=0.15")
    table = analysis.sample_complexity(sweeps.open(STORE)).set_index(["estimator", "scale"])
    assert code == 1
    assert "> 92682 (n reached its limit, target.max_n)" in out
    assert table["sample_complexity"].dropna().to_dict() == {
        ("needy", 1e3): pytest.approx(1e3, rel=0.25)
    }
    assert table.loc[("fragile", 1e3), "stopped"] == "trials failed"
    assert analysis.fit(sweeps.open(STORE)).empty
    dropped = law("estimators=[law.fragile]", "grid.scale=1e3", "target.drop_failures=true")
    found = analysis.sample_complexity(dropped.sel(estimator=["fragile"], scale=[1e3]))
    assert found["sample_complexity"].item() == pytest.approx(1e3, rel=0.2)


def test_limits_on_trials_memory_and_a_growing_draw(law, monkeypatch):
    def stopped(*overrides):
        results = law("grid.scale=1e3", *overrides, f"store={len(list(Path().iterdir()))}")
        (row,) = analysis.sample_complexity(results).itertuples()
        assert np.isnan(row.sample_complexity)
        return row.bound, row.stopped

    bound, reason = stopped("target.max_trials=600")
    low, high = map(float, bound.split(" to "))
    assert low < 1e3 < high
    assert reason == "the trials reached target.max_trials"
    monkeypatch.setattr("ratesweep.sweeps.designs.rungs.DEFAULT_MAX_N", 4096)
    edit("law.py", "rng.random(), None", "rng.random(self.n)[0], None")
    assert stopped("estimators=[law.coin]") == ("> 4096", "n reached its limit, target.max_n")
    monkeypatch.setattr(allocation, "memory", lambda: 300)
    edit("law.py", "    def theory", "    def memory_bytes(self): return self.n\n\n    def theory")
    assert stopped() == ("> 256", "a larger n does not fit in memory")
    with pytest.raises(InputError, match="fits in memory"):
        stopped("target.min_n=400")


@pytest.mark.parametrize("overrides", [["target.level=0.1"], ["+target={level:0.1}"]])
def test_a_target_drops_what_it_inherits_and_n_drops_a_target(study, overrides):
    assert loading.load("lingam", overrides).goal.level == 0.1
    Path("own.yaml").write_text("defaults: [lingam, _self_]\ntarget: {level: 0.2}")
    assert loading.load("own.yaml", ["target={precision:0.05}"]).goal[1:3] == (0.2, 0.05)
    assert loading.load("own.yaml", ["grid.n=50"]).goal == 100
    assert loading.load("lingam_local", ["grid.n=50", "trials=7"]).goal == 7


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("target.level=0.1 grid.n=10", "both target and grid.n"),
        ("target.level=0.1 trials=10", "both target and trials"),
        ("target.level=0.1 shard=1/2", "cannot have a shard"),
        ("target.precision=0.1", "needs its level"),
        ("target=0.05", "as in target.level=0.05"),
        ("target.level=0.1 target.metric=eror", "Did you mean 'error'"),
        ("target.level=0.1 target.precision=10", "a share"),
        ("target.level=0.1 target.min_n=100 target.max_n=50", "No rung"),
        ("target.level=0.1 grid.nu=1", "grid.nu=1.0 is out of range"),
    ],
)
def test_bad_targets(overrides, message):
    with pytest.raises(InputError, match=message):
        design_of(loading.load("lingam", overrides.split()))


def test_a_file_with_both_is_refused(study):
    edit("study.yaml", "trials: 50", "target: {level: 0.1}")
    with pytest.raises(InputError, match=r"both target and grid\.n"):
        loading.load("study.yaml", [])


def test_a_search_leaves_the_callers_classes_alone(ray, study):
    scope = {"__name__": "__main__"}
    exec(LAW, scope)
    method, sweep = scope["Law"].sample, {"experiment": scope["Law"], "estimators": [scope["coin"]]}
    sweeps.run(sweep | {"target": {"level": 0.05, "max_n": 100}})
    assert scope["Law"].sample is method


def test_merged_searches_keep_what_either_found(law):
    one = ["grid.scale=1e3", "target.max_n=500"]
    law(*one, "store=limited")
    law("grid.scale=1e3", "grid.n=700,1000,1400", "trials=2000", "store=grid")
    for order in (["limited", "grid"], ["grid", "limited"], ["limited"]):
        sweeps.merge(order, output := "_".join([*order, "merged"]))
        found = analysis.sample_complexity(sweeps.open(output))["sample_complexity"].item()
        assert found == pytest.approx(1e3 if "grid" in order else np.nan, rel=0.15, nan_ok=True)


def test_the_exit_code_counts_failures_in_the_settings_asked_for_alone(law, command):
    needy = ["law.yaml", "estimators=[law.needy]", "target.precision=0.15"]
    assert command("run", *needy, "grid.scale=1e3")[0] == 1  # from n = 20 to 100
    assert command("run", *needy, "grid.scale=1e3")[0] == 1  # with nothing left to do
    assert command("run", *needy, "grid.scale=2e3", "target.min_n=200")[0] == 0


def test_memory_is_the_limit_even_if_the_next_rungs_are_refused(law, monkeypatch):
    monkeypatch.setattr(allocation, "memory", lambda: 300)
    edit("law.py", "self.n >= 20", "self.n.bit_count() == 1")
    edit("law.py", "    def theory", "    def memory_bytes(self): return self.n\n\n    def theory")
    assert law("grid.scale=1e3")["target_0"].item() == Stop.MEMORY


def test_a_least_n_between_rungs_may_lie_above_the_default_limit(law):
    edit("law.py", "    def theory", "    def memory_bytes(self): return self.n\n\n    def theory")
    assert law("grid.scale=1e9", "target.min_n=2e7")["n"].values.tolist() == [round(2**24.5)]
