"""What must not be mixed, and what must survive."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from ratesweep import analysis, sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.spec import loading
from ratesweep.sweeps.store import folder, local
from ratesweep.tasks.streams import stream

from studies import STORE, assert_same_numbers, edit, snapshot

FROZEN = Path(__file__).parents[1] / "frozen"

pytestmark = pytest.mark.usefixtures("ray", "study")


def run(*overrides, **options):
    return sweeps.run("study.yaml", overrides, **options).load()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("study.yaml", "seed: 0", "seed: 1", "seed 0, and this sweep has 1"),
        ("study.yaml", "share: 0.1", "share: 0.2", "share=0.1, and this sweep has share=0.2"),
        ("study.py", "sigma: float = 1.0", "sigma: int = 1", "parameters"),
        ("study.py", "sigma: float = 1.0", "sigma: float = 2.0", "default of sigma"),
        ("study.py", "    n: int", "    n: int\n    k: int", "grid.k is missing"),
        ("study.py", "normal(0.0,", "normal(0.5,", "code of Location"),
        ("study.py", "SHIFT = 0.0", "SHIFT = 0.1", "--redo 'mean'"),
    ],
)
def test_results_that_do_not_belong_together_are_refused(file, old, new, message):
    run()
    before = snapshot(STORE)
    edit(file, old, new)
    with pytest.raises(InputError, match=message):
        run("trials=60")
    assert snapshot(STORE) == before


def test_redo_recomputes_one_estimator_and_keep_none():
    before = run()
    edit("study.py", "SHIFT = 0.0", "SHIFT = 1.0")
    after = run(redo=["mean"])
    np.testing.assert_allclose((after - before)["error"].sel(estimator="mean"), 1)
    xr.testing.assert_equal(after.sel(estimator="trim10"), before.sel(estimator="trim10"))
    edit("study.py", "data.mean() + SHIFT", "SHIFT + data.mean()")
    xr.testing.assert_equal(run(keep=True), after)
    xr.testing.assert_equal(run(), after)


@pytest.mark.parametrize("working", ["data.mean() + SHIFT", "rng.normal("])
def test_code_that_only_failed_may_be_fixed(working):
    edit("study.py", working, f"typo + {working}")
    assert set(np.unique(run()["status"].sel(estimator="mean"))) - {0} == {2}
    edit("study.py", "typo + ", "")
    fixed = run()
    assert_same_numbers(fixed, run("store=clean.zarr"))
    assert json.loads(fixed.attrs["failures"]) == []


REACHING = """
import functools, helper, whole, numba, numpy as np, scipy.stats
TABLE, LAW = np.array([1, 2]), scipy.stats.t(3)
class Scale:
    @property
    def by(self): return 4
    @staticmethod
    def twice(x): return 2 * x
@functools.cache
def cached(): return 5
@numba.njit
def compiled(x): return x + 6
def unrelated(): return 7
def rule(data, rng, power=8):
    "Words."
    import late
    getattr(whole, 'value')
    return [helper.used(), TABLE, LAW, Scale(), cached(), compiled(1), late.value, {"a", "b"}]
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        *(
            ("own.py", old, old.replace(digit, "9"), True)
            for old, digit in zip(
                ["1, 2", "t(3)", "4", "2 * x", "5", "6", "8"], "1342568", strict=True
            )
        ),
        ("helper.py", "return 1", "return 9", True),
        ("whole.py", "1", "9", True),
        ("late.py", "1", "9", True),
        ("helper.py", "return 2", "return 9", False),
        ("own.py", "7", "9", False),
        ("own.py", '"Words."', "\n\n    # other words", False),
    ],
)
def test_what_counts_as_an_estimators_code(file, old, new, counts):
    Path("own.py").write_text(REACHING)
    Path("helper.py").write_text("def used(): return 1\ndef unused(): return 2")
    Path("whole.py").write_text("value = 1")
    Path("late.py").write_text("value = 1")
    before = loading.load("study.yaml", ["estimators=[own.rule]"]).identity
    edit(file, old, new)
    assert (loading.load("study.yaml", ["estimators=[own.rule]"]).identity != before) == counts


@pytest.mark.parametrize(
    ("name", "harm"),
    [("error", "lost"), ("squared_error", "torn"), ("status", "torn"), ("requested", "torn")],
)
def test_damage_is_refused_by_readers_and_mended_by_a_run(name, harm, command):
    whole = run()
    (chunk,) = Path(STORE, name).glob("c.*")
    if harm == "lost":
        chunk.unlink()
    else:
        chunk.write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        analysis.summarize(sweeps.open(STORE))
    code, _, err = command("run", "study.yaml")
    assert code == 0, err
    assert f"Damage in {name}/{chunk.name}" in err
    assert_same_numbers(sweeps.open(STORE), whole)


def test_a_stop_at_any_write_leaves_a_store_that_reads_and_resumes(monkeypatch):
    """Copy the store after every write of an extension: each copy is what a kill would leave."""
    run("grid.n=10", "trials=5", "estimators=[mean]")
    replace, copies = local._replace, []

    def replace_and_copy(*arguments):
        replace(*arguments)
        copies.append(shutil.copytree(STORE, f"{len(copies)}.zarr"))

    with monkeypatch.context() as patch:
        patch.setattr(local, "_replace", replace_and_copy)
        patch.setattr(local, "_SYNCS_AT_ONCE", 1)
        whole = run()
    assert len(copies) > 15
    for copy in copies:
        seen = xr.open_zarr(copy).load()
        expected = whole["error"].reindex_like(seen["error"])
        assert (seen["error"] == expected).where(seen["status"] == 1, True).all()
        assert analysis.summarize(seen, "error")["done"].sum() >= 10
        assert_same_numbers(run(f"store={copy}"), whole)


def test_one_writer_at_a_time(command):
    run()
    with folder.folder_at(STORE).sole_writer():
        assert json.loads(command("status", STORE, "--json")[1])["running"] is True
        with pytest.raises(InputError, match="Another run"):
            run()


def test_a_newer_format_is_refused():
    run()
    edit(f"{STORE}/zarr.json", '"format_version": 2', '"format_version": 3')
    with pytest.raises(InputError, match="format 3"):
        sweeps.open(STORE)


@pytest.mark.parametrize(("name", "exit_code"), [("status", 0), ("requested", 2)])
def test_a_lost_chunk_of_the_bookkeeping_is_named_and_rebuilt(name, exit_code, command):
    whole = run()
    (chunk,) = Path(STORE, name).glob("c.*")
    chunk.unlink()
    assert command("query", STORE)[0] == exit_code
    assert command("merge", STORE, "-o", "out")[0] == exit_code
    assert f"Damage in {name}/{chunk.name}" in command("run", "study.yaml", "grid.n=10")[2]
    assert (sweeps.open(STORE)["requested"] == 50).all()
    assert_same_numbers(run(), whole)


def test_a_new_field_becomes_a_dimension(command):
    before, stale = run(), sweeps.open(STORE)
    edit(
        "study.py", "    metrics =", "    shift: float = 0.0\n    unused: str = 'a'\n    metrics ="
    )
    assert_same_numbers(run().drop_vars(["shift", "unused"]), before)
    edit("study.py", "normal(0.0,", "normal(self.shift,")
    assert "--keep" in command("run", "study.yaml", "grid.shift=5,0")[2]
    assert_same_numbers(stale, before)
    after = run("grid.shift=5,0", keep=True)
    xr.testing.assert_equal(after.sel(shift=0).drop_vars(["shift", "unused"]), before)
    assert_same_numbers(after, run("grid.shift=5,0", "store=fresh"))
    assert xr.open_zarr(STORE)["error"].dims[3:] == ("shift", "unused", "trial")


def test_a_store_that_outgrows_its_chunks_gets_new_ones(monkeypatch):
    monkeypatch.setattr("ratesweep.sweeps.store.editor._RECHUNK_FROM", 10)
    pilot = run("grid.n=10", "grid.sigma=1", "estimators=[mean]")
    wide = ["grid.n=10", "grid.sigma=range(1,400)", "trials=3"]
    grown = run(*wide)
    assert len(list(Path(STORE, "status").glob("[0-9]*"))) == 1
    xr.testing.assert_equal(grown["seconds"].sel(sigma=1, estimator=["mean"]), pilot["seconds"])
    assert_same_numbers(
        grown.isel(trial=range(3))[["error", "status", "seconds"]],
        run(*wide, "store=fresh")[["error", "status", "seconds"]],
    )
    assert xr.open_zarr(STORE)["error"].count() == 399 * 2 * 3 + 47


def test_a_store_of_format_2_opens_whole_and_extends():
    results, plain = sweeps.open(FROZEN / "format2.zarr"), xr.open_zarr(FROZEN / "format2.zarr")
    xr.testing.assert_equal(results, plain.sortby("estimator"))
    assert results["kind"].values.tolist() == ["é", "x"]
    key = b'[0, "Shapes", {"a": 0.5, "kind": "x", "steps": 20}]'
    draws = np.array([stream(key, trial).random() for trial in range(6)])
    cell = results.sel(steps=20).isel(point=1)
    expected = {"draw": draws, "estimate_draw": draws, "truth": 1}
    expected |= dict.fromkeys(["path", "estimate_path"], draws[:, None] * [0.5, 2])
    expected["small"] = np.where(draws < 0.5, draws, np.nan)
    for name, values in expected.items():
        for of_estimator in cell[name]:
            np.testing.assert_array_equal(of_estimator, values)
    late = analysis.summarize(results, "late").groupby("estimator")[["done", "pending"]].sum()
    assert late.values.tolist() == [[0, 24], [24, 0]]

    shutil.copytree(FROZEN / "format2.zarr", "copy")
    shutil.copy(FROZEN / "shapes.py", "shapes.py")
    edit("shapes.py", '"late": {}}', '"late": {}, "later": {}}')
    edit("shapes.py", "- truth}", '- truth, "later": -draw}')
    sweep = {"experiment": "shapes.Shapes", "estimators": ["shapes.partial"], "store": "copy"}
    sweep |= {"points": [{"a": 0.5, "kind": "x"}], "grid": {"steps": 20}, "trials": 6}
    cell = sweeps.run(sweep, keep=True).sel(steps=20).isel(point=1)
    np.testing.assert_array_equal(cell["late"], [draws - 1] * 2)
    np.testing.assert_array_equal(cell["later"], [-draws] * 2)  # `whole` from what it kept


def test_a_store_of_format_1_opens_whole_and_extends():
    frozen = FROZEN / "format1.zarr"
    results, plain = sweeps.open(frozen), xr.open_zarr(frozen)
    assert results["kind"].item() == "é"
    assert not results["flag"].item()
    np.testing.assert_array_equal(results["draw"], plain["draw"].sortby("n").squeeze())
    key = b'[0, "Frozen", {"n": 10, "scale": 2}]'
    draws = [stream(key, trial).random() for trial in range(8)]
    assert results["draw"].sel(estimator="echo", n=10, scale=2).values.tolist() == draws[:6]
    assert analysis.summarize(results, "loss")[["done", "failed"]].sum().tolist() == [40, 8]
    fitted = analysis.fit(results.sel(estimator=["echo"]))
    assert fitted[["exponent", "theory"]].round(6).values.tolist() == [[-1, -1], [1, 1]]
    shutil.copytree(frozen, "copy")
    shutil.copy(FROZEN / "study.py", "frozen.py")
    sweep = {"experiment": "frozen.Frozen", "estimators": ["frozen.echo"], "store": "copy"}
    longer = sweeps.run(sweep | {"grid": {"n": 10, "scale": 2}, "trials": 8}, keep=True)
    assert longer["draw"].sel(estimator="echo", n=10, scale=2).values.tolist() == draws


def test_a_store_from_an_older_python_says_so_and_loses_nothing():
    shutil.copytree(FROZEN / "format1.zarr", "copy")
    shutil.copy(FROZEN / "study.py", "frozen.py")
    before = sweeps.open("copy").load()
    sweep = {"experiment": "frozen.Frozen", "store": "copy", "grid": {"n": 10, "scale": 2}}
    echo = sweep | {"estimators": ["frozen.echo"], "trials": 8}
    fragile = sweep | {"estimators": ["frozen.fragile"], "trials": 8}
    message = r"only Python has, from Python 3\.11 to Python 3\.\d+\..* pass --keep"
    # Each digest is renewed by the first run that keeps it.
    for config in (echo, fragile):
        stored = sweeps.open("copy").load()
        with pytest.raises(InputError, match=message):
            sweeps.run(config)
        xr.testing.assert_identical(sweeps.open("copy"), stored)
        sweeps.run(config, keep=True)
    after = sweeps.run(echo | {"trials": 9})
    for name in ("status", "draw", "loss", "seconds"):
        xr.testing.assert_equal(after[name].sel(trial=before["trial"]), before[name])


def test_a_default_for_a_field_that_had_none_would_change_the_draws():
    edit("study.py", "sigma: float = 1.0", "sigma: float")
    run("trials=2")
    edit("study.py", "sigma: float", "sigma: float = 1.0")
    with pytest.raises(InputError, match="default of sigma"):
        run(keep=True)


def test_a_lost_axis_relabels_nothing():
    run("grid.sigma=2", "trials=2")
    Path(STORE, "sigma/c.0").unlink()
    with pytest.raises(InputError, match="axis cannot be rebuilt"):
        sweeps.open(STORE)
    assert run("grid.sigma=0", "trials=2", "store=zero")["sigma"] == 0


def test_a_module_that_is_imported_late_is_read_anew_for_each_sweep():
    edit("study.py", "return data.mean() + SHIFT", "import late; return late.VALUE")
    for value in (1, 22):
        Path("late.py").write_text(f"VALUE = {value}")
        assert (run("estimators=[mean]", f"store={value}.zarr")["error"] == value).all()
