"""Metrics that are added to a store, redone, or missing. A fresh store is the reference."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

from ratesweep import sweeps
from ratesweep.sweeps.run import driver, forecast
from ratesweep.sweeps.run.record import Flags
from ratesweep.sweeps.spec import loading
from ratesweep.sweeps.store import folder, local, provenance, state

from scripted import Killed, run
from studies import STORE, edit

pytestmark = [
    pytest.mark.usefixtures("study"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
]

FROZEN = Path(__file__).parents[1] / "frozen"
SMALL = ["grid.n=10,100", "trials=20"]
NOT_KEPT = [*SMALL, "keep_estimates=false"]
RESULTS = 2 * 4 * 20


def add_metric(expression="abs(estimate)", name="size_of"):
    edit("study.py", '"error")', f'"error", "{name}")')
    edit("study.py", "estimate - truth}", f'estimate - truth, "{name}": {expression}}}')


def assert_as_if_fresh(results, overrides=SMALL):
    shutil.rmtree("fresh", ignore_errors=True)
    fresh = run("study.yaml", [*overrides, "store=fresh"])
    names = [*fresh.attrs["metrics"], "status"]
    xr.testing.assert_equal(results[names], fresh[names])


def run_plan(overrides):
    return forecast.forecast(loading.load("study.yaml", overrides), pilot=False)


def state_of(store=STORE):
    return state.state(folder.folder_at(store))


def test_estimates_and_truths_are_variables_that_plain_xarray_opens():
    run("study.yaml", SMALL)
    plain = xr.open_zarr(STORE, chunks=None)
    assert (plain["truth"] == 0).all()
    xr.testing.assert_equal(plain["estimate"], plain["error"])
    assert "estimate" not in run("study.yaml", [*NOT_KEPT, "store=bare"])


def test_a_new_metric_is_scored_in_the_whole_store_with_no_worker():
    before = run("study.yaml", SMALL).load()
    add_metric()
    planned = run_plan(SMALL)
    assert (planned.missing, planned.to_score) == (0, RESULTS)
    results = run("study.yaml", ["grid.n=10", "trials=5", "estimators=[mean]"], may_compute=False)
    xr.testing.assert_equal(results["size_of"], abs(before["error"]))
    xr.testing.assert_equal(results["seconds"], before["seconds"])
    assert state_of()["finished"]
    assert_as_if_fresh(run("study.yaml", ["grid.n=10,100", "trials=25"]), [*SMALL, "trials=25"])


def test_kept_estimates_are_scored_in_other_processes_which_end_with_the_run():
    run("study.yaml", SMALL)
    add_metric("__import__('os').getpid()")
    results = sweeps.run("study.yaml", SMALL)
    assert not results["size_of"].isnull().any()
    for pid in np.unique(results["size_of"]):
        assert not psutil.pid_exists(int(pid))


@pytest.mark.parametrize("harm", ["__import__('os')._exit(1)", "__import__('time').sleep(60)"])
def test_a_score_that_kills_or_hangs_its_worker_spares_the_driver_and_the_store(harm):
    overrides = [*SMALL, "estimators=[mean]", "grid.n=10", "timeout=0.2"]
    rare = run("study.yaml", overrides)["error"].sel(sigma=2, trial=19).item()
    add_metric(f"{harm} if estimate == {rare!r} else 1.0")

    def no_trials(sweep):
        raise Killed

    with pytest.raises(Killed):
        driver.execute(loading.load("study.yaml", overrides), Flags(), no_trials)
    results = sweeps.open(STORE)
    assert (results["status"] == 1).all()
    assert (results["size_of"].sel(sigma=1, trial=slice(15)) == 1).all()
    assert results["size_of-status"].sel(sigma=2, trial=19) == 0


def test_trials_that_kept_nothing_run_again_as_far_as_the_sweep_asks():
    before = run("study.yaml", NOT_KEPT).load()
    add_metric()
    assert run_plan(SMALL).missing == RESULTS
    run("study.yaml", [*SMALL, "estimators=[mean]"])
    assert state_of()["unscored"] == {"size_of": RESULTS // 2}
    assert not state_of()["finished"]
    results = run("study.yaml", SMALL)
    assert_as_if_fresh(results)
    xr.testing.assert_equal(results["seconds"], before["seconds"])
    xr.testing.assert_equal(results["estimate"], before["error"])  # and now they are kept


@pytest.mark.parametrize(
    ("edits", "expression"),
    [
        ({}, "np.random.normal()"),
        (
            {"SHIFT = 0.0": "SHIFT = LAST = 0.0", "    cut =": "    global LAST; LAST = cut ="},
            "LAST",
        ),
        (
            {
                "SHIFT = 0.0": "SHIFT, LAST = 0.0, {}",
                "return rng.n": "LAST[0] = rng.random(); return rng.n",
            },
            "LAST.get(0, 0.0)",
        ),
        (
            {
                "    def sample": "    last = 0.0\n\n    def note(self, value):\n"
                "        object.__setattr__(self, 'last', value)\n\n    def sample",
                "return rng.n": "self.note(rng.random()); return rng.n",
            },
            "self.last",
        ),
        (
            {
                "SHIFT = 0.0": "SHIFT, LAST = 0.0, np.zeros(2)",
                "    cut =": "    LAST[1] += 0; LAST[:1] = data[0]; cut =",
            },
            "LAST[0]",
        ),
        (
            {
                "SHIFT = 0.0": "class Notes: last = 0.0",
                "    cut =": "    Notes.last = data[0]; cut =",
            },
            "Notes.last",
        ),
    ],
    ids=["a global generator", "a global", "a dict", "the instance", "an array", "a class"],
)
def test_a_score_that_needs_more_than_the_estimate_gets_whole_trials(edits, expression):
    for old, new in edits.items():
        edit("study.py", old, new)
    overrides = [*SMALL, "estimators=[trim10]"]
    run("study.yaml", overrides)
    add_metric(expression)
    assert run_plan(overrides).to_score == (RESULTS // 2 if "random" in expression else 0)
    results = run("study.yaml", overrides)
    assert results["size_of"].std() > 0
    assert_as_if_fresh(results, overrides)


@pytest.mark.parametrize("overrides", [SMALL, NOT_KEPT], ids=["kept", "not kept"])
def test_an_edited_metric_is_refused_until_it_is_redone(overrides):
    before = run("study.yaml", overrides).load()
    edit("study.py", "** 2,", "** 4,")
    with pytest.raises(sweeps.InputError, match="--redo METRIC"):
        run("study.yaml", overrides)
    add_metric()
    for redo in ([], ["error"]):
        with pytest.raises(sweeps.InputError, match="--redo squared_error"):
            run("study.yaml", overrides, redo=redo)
        xr.testing.assert_equal(sweeps.open(STORE), before)
    results = run("study.yaml", overrides, redo=["squared_error"], may_compute=overrides != SMALL)
    assert_as_if_fresh(results)
    np.testing.assert_allclose(results["squared_error"], before["error"] ** 4)


@pytest.mark.parametrize("overrides", [SMALL, NOT_KEPT], ids=["kept", "not kept"])
def test_an_edit_that_moves_one_trial_is_found_and_never_forgotten(overrides):
    overrides = [*overrides, "trials=100", "estimators=[mean]"]
    rare = run("study.yaml", overrides)["error"].sel(n=100, sigma=2, trial=90).item()
    add_metric()
    edit("study.py", '"error": estimate - truth', f'"error": estimate * (estimate != {rare!r})')
    with pytest.raises(sweeps.InputError, match="Trial 90 of mean at n=100, sigma=2 has error"):
        run("study.yaml", overrides)
    with pytest.raises(sweeps.InputError):
        run("study.yaml", overrides)
    if "size_of" in sweeps.open(STORE):  # trials elsewhere would be scored by the edited code
        with pytest.raises(sweeps.InputError, match="An earlier run found"):
            run("study.yaml", [*overrides, "grid.n=7"])
    assert_as_if_fresh(run("study.yaml", overrides, redo=["error"]), overrides)


def test_a_constant_that_score_shares_with_an_estimator_does_not_stop_the_scoring():
    edit("study.py", "SHIFT = 0.0", "SHIFT, GRID = 0.0, np.arange(2)")
    edit("study.py", "    cut =", "    data[GRID[0]] = np.add(GRID[1], data[0]); cut =")
    run("study.yaml", SMALL)
    add_metric("np.add(GRID[1], estimate)")
    assert_as_if_fresh(run("study.yaml", SMALL, may_compute=False))


def test_a_score_that_does_not_repeat_is_refused_before_it_replaces_anything():
    before = run("study.yaml", SMALL).load()
    edit("study.py", "** 2,", "** 2 * np.random.default_rng().random(),")
    with pytest.raises(sweeps.InputError, match="does not repeat"):
        run("study.yaml", SMALL, redo=["squared_error"])
    xr.testing.assert_equal(sweeps.open(STORE), before)


def with_a_second_number():
    edit("study.py", "return data.mean() + SHIFT", "return data.mean(), data.std()")
    edit("study.py", "truth):", "truth):\n        estimate, spread = estimate")
    return [*SMALL, "estimators=[mean]"]


def test_estimates_from_before_an_edit_that_was_kept_score_no_new_metric():
    overrides = with_a_second_number()
    run("study.yaml", overrides)
    edit("study.py", "data.std()", "data.var()")
    with pytest.raises(sweeps.InputError, match="kept estimates and truths count"):
        run("study.yaml", overrides)
    run("study.yaml", overrides, keep=True)
    add_metric("spread")
    assert_as_if_fresh(run("study.yaml", overrides), overrides)


def test_a_copy_without_some_kept_numbers_scores_nothing_from_the_rest():
    overrides = with_a_second_number()
    run("study.yaml", overrides).drop_vars("estimate_1").to_zarr("copy")
    overrides.append("trials=25")
    run("study.yaml", [*overrides, "store=copy"])
    add_metric("spread > 1")
    assert_as_if_fresh(run("study.yaml", [*overrides, "store=copy"]), overrides)


def test_a_new_metric_does_not_excuse_an_edited_draw():
    run("study.yaml", SMALL)
    add_metric()
    edit("study.py", "rng.normal(0.0", "rng.normal(1.0")
    with pytest.raises(sweeps.InputError, match="Choose another store"):
        run("study.yaml", SMALL)


def test_a_new_metric_needs_an_old_estimator_to_vouch_for_the_old_metrics():
    run("study.yaml", [*NOT_KEPT, "estimators=[mean]"])
    add_metric()
    with pytest.raises(sweeps.InputError, match="such as mean"):
        run("study.yaml", [*SMALL, "estimators=[trim10]"])


@pytest.mark.parametrize("keep", [False, True])
def test_a_new_metric_that_raises_fails_no_stored_trial_and_can_be_mended(keep):
    before = run("study.yaml", SMALL).load()
    add_metric("estimate.no_such_thing")
    with pytest.raises(sweeps.InputError, match=r"(?s)fails now.*no_such_thing"):
        run("study.yaml", SMALL, keep=keep, redo=["error"])
    xr.testing.assert_equal(sweeps.open(STORE), before)
    edit("study.py", "estimate.no_such_thing", "-estimate")
    assert_as_if_fresh(run("study.yaml", SMALL, may_compute=False))


@pytest.mark.parametrize("nothing", ["None", "np.nan"])
def test_a_metric_with_no_value_is_missing_and_the_others_stand(nothing):
    before = run("study.yaml", SMALL).load()
    add_metric(f"estimate if estimate < 0.05 else {nothing}")
    is_missing = before["error"] >= 0.05
    for store in (STORE, "fresh"):
        results = run("study.yaml", [*SMALL, f"store={store}"])
        xr.testing.assert_equal(results["squared_error"], before["squared_error"])
        xr.testing.assert_equal(results["size_of"].isnull(), is_missing)
        assert (results["size_of-status"] == np.where(is_missing, 2, 1)).all()
        run("study.yaml", [*SMALL, f"store={store}"], may_compute=False)  # it is no damage
    (replayed,) = sweeps.replay(STORE, {"estimator": "mean", "n": 10, "sigma": 1, "trial": 0})
    assert not replayed.differs


@pytest.mark.parametrize("variable", ["size_of", "size_of-status", "estimate"])
def test_a_lost_chunk_is_not_taken_for_missing_values(variable):
    add_metric("estimate if estimate < 0 else None")
    before = run("study.yaml", SMALL).load()
    for chunk in Path(STORE, variable).glob("c.*"):
        chunk.unlink()
    names = ["size_of", "size_of-status", "estimate"]
    xr.testing.assert_equal(run("study.yaml", SMALL)[names], before[names])


def test_a_search_gains_a_metric_and_can_then_search_on_it():
    search = ["target.level=0.05", "target.precision=0.3", "estimators=[mean]", "grid.sigma=1"]
    run("study.yaml", [*search, "keep_estimates=false"])
    add_metric("2 * estimate**2")
    assert_as_if_fresh(run("study.yaml", search), search)
    results = run("study.yaml", [*search, "target.metric=size_of"])
    xr.testing.assert_allclose(results["size_of"], 2 * results["squared_error"])


def after_a_kill_at_each_file(original, overrides, monkeypatch, **flags):
    """Yield the store after a run on a copy of `original` is killed at its 1st file, its 2nd, …"""
    sweep, real = loading.load("study.yaml", overrides), local._replace
    monkeypatch.setattr(loading, "load", lambda *_: sweep)  # for speed, as are the next two lines
    monkeypatch.setattr(local, "_sync", lambda _: None)
    monkeypatch.setattr(provenance, "_commit", lambda _: {})
    for files in count():
        shutil.rmtree(STORE, ignore_errors=True)
        shutil.copytree(original, STORE)
        left = iter(range(files))

        def until_killed(path, content, confirm, left=left):
            # An array's own metadata is read by nobody until the root is written.
            is_idle = path.name == "zarr.json" and path.parent.name != "study.zarr"
            if not is_idle and next(left, None) is None:
                raise Killed
            real(path, content, confirm)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(local, "_replace", until_killed)
                run("study.yaml", **flags)
        except Killed:
            yield sweeps.open(STORE)
        else:
            assert files > 8
            return


def test_a_kill_while_metrics_are_added_and_redone_leaves_a_store_that_resumes(monkeypatch):
    overrides = [*SMALL, "estimators=[mean]", "grid.sigma=1"]
    run("study.yaml", [*overrides, "store=old"])
    add_metric()
    edit("study.py", "** 2,", "** 4,")
    fresh = run("study.yaml", [*overrides, "store=fresh"]).load()
    names = fresh.attrs["metrics"]
    for seen in after_a_kill_at_each_file("old", overrides, monkeypatch, redo=["squared_error"]):
        is_taken_on = "size_of" in seen
        for metric in ("squared_error", "size_of") if is_taken_on else ():
            assert (seen[metric] == fresh[metric]).where(seen[f"{metric}-status"], True).all()
        results = run("study.yaml", redo=[] if is_taken_on else ["squared_error"])
        xr.testing.assert_equal(results[names], fresh[names])


def test_a_store_of_format_1_is_migrated_only_when_needed_and_whatever_kills_the_run(monkeypatch):
    shutil.copy(FROZEN / "study.py", "study.py")
    Path("study.yaml").write_text("experiment: study.Frozen\nestimators: [study.echo]")
    overrides = ["grid={n: 10, scale: 2}", "trials=6", f"store={STORE}"]
    shutil.copytree(FROZEN / "format1.zarr", STORE)
    before = run("study.yaml", overrides, keep=True, may_compute=False).load()
    assert before.attrs["format_version"] == 1
    shutil.move(STORE, "old")
    edit("study.py", '"draw")', '"draw", "twice")')
    edit("study.py", "estimate}", 'estimate, "twice": 2 * estimate}')
    old = ["status", "draw", "loss", "seconds"]
    for seen in after_a_kill_at_each_file("old", overrides, monkeypatch):
        xr.testing.assert_equal(seen[old], before[old])
        assert seen.attrs["format_version"] == (2 if "twice" in seen else 1)
        results = run("study.yaml")
        xr.testing.assert_equal(results[old], before[old])
        cell = results.sel(estimator="echo", n=10, scale=2)
        xr.testing.assert_equal(cell["twice"], 2 * cell["draw"])
        xr.testing.assert_equal(cell["estimate"], cell["draw"])


def test_shards_and_copies_keep_what_a_new_metric_needs():
    for shard in ("1/2", "2/2"):
        run("study.yaml", [*SMALL, f"shard={shard}"])
    sweeps.merge(list(Path("results").glob("*shard*")), STORE)
    sweeps.open(STORE).to_zarr("copy", consolidated=True)
    add_metric()
    for store in (STORE, "copy"):
        assert_as_if_fresh(run("study.yaml", [*SMALL, f"store={store}"], may_compute=False))


def test_a_second_merge_brings_the_metric_that_trials_have_gained_since():
    run("study.yaml", NOT_KEPT)
    add_metric()
    for overrides in (["estimators=[mean]"], []):
        run("study.yaml", [*NOT_KEPT, *overrides])
        sweeps.merge([STORE], "merged")
        assert state_of("merged")["unscored"] == state_of()["unscored"]
    assert_as_if_fresh(sweeps.open("merged"))
