"""Retries, replays, timeouts, early stops, and a disk that refuses."""

import errno
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ratesweep import sweeps
from ratesweep.analysis import schema
from ratesweep.sweeps.run import schedule
from ratesweep.sweeps.store import local
from ratesweep.tasks.global_generators import numpy_generator

from studies import STORE, assert_same_numbers, edit, launch

pytestmark = pytest.mark.usefixtures("ray", "study")

FRAGILE = "estimators=[mean,study.fragile]"


def test_failures_are_replayed_and_retried(command):
    results = sweeps.run("study.yaml", [FRAGILE]).load()
    (failure,) = schema.failures(results)
    where = [f"{name}={value}" for name, value in failure["cell"].items()]
    where.append(f"trial={failure['trial']}")
    code, out, err = command("replay", STORE, *where)
    assert code == 1
    assert "(as stored)" in out
    assert "too large (stored: failed)" in out
    assert 'raise ValueError("too large")' in err
    debugged = launch("replay", STORE, *where, "--pdb", input="p len(data) * 7\nc\n")
    assert f"(Pdb) {7 * failure['cell']['n']}" in debugged.stdout
    assert "one value of sigma" in command("replay", STORE, "n=10", "trial=0")[2]

    assert command("run", "study.yaml", FRAGILE, "--retry-failed")[0] == 1
    assert_same_numbers(sweeps.open(STORE), results)
    edit("study.py", "data[0] > 1", "False")
    assert "changed since the run" in command("replay", STORE, *where)[2]
    assert command("run", "study.yaml", FRAGILE, "--retry-failed", "--keep")[0] == 0
    mended = sweeps.open(STORE)
    assert_same_numbers(mended, sweeps.run("study.yaml", [FRAGILE, "store=clean"]))
    assert schema.failures(mended) == []
    assert (mended["seconds"] == results["seconds"]).sum() == (results["status"] == 1).sum()


def test_a_sweep_in_which_everything_fails_stops_early(command):
    edit("study.py", "data[0] > 1", "True")
    code, _, err = command("run", "study.yaml", "estimators=[study.fragile]", "trials=1e6")
    assert code == 1
    assert "Stopped early" in err
    assert 'raise ValueError("too large")' in err
    assert json.loads(command("status", STORE, "--json")[1])["pending"] > 4e6


@pytest.mark.parametrize(
    ("stuck", "message"),
    [
        ("import time\n        try: time.sleep(99)\n        except Exception: pass", "Timeout"),
        ("sum(range(10**12))", "ended for outlasting"),
    ],
    ids=["in Python", "in compiled code"],
)
def test_a_trial_that_outlasts_the_timeout_fails_alone(stuck, message, monkeypatch):
    monkeypatch.setattr(schedule, "ATTEMPTS", 1)
    edit("study.py", 'raise ValueError("too large")', stuck)
    cell = ["grid.n=10", "grid.sigma=1", "trials=5", "cluster.block_trials=1"]
    results = sweeps.run("study.yaml", ["estimators=[study.fragile]", *cell, "timeout=0.5"])
    assert sorted(results["status"].values.ravel()) == [1, 1, 1, 1, 2]
    assert message in schema.failures(results)[0]["error"]


def test_a_full_disk_gives_a_clear_error_and_a_store_that_resumes(command, monkeypatch):
    sweeps.run("study.yaml", ["trials=5"])
    (partial := Path(STORE, "error/c.0.0.0.0.partial")).parent.mkdir(exist_ok=True)
    with monkeypatch.context() as patch:  # the kernel's own "no space left", on one file
        patch.setattr(
            "ratesweep.sweeps.store.editor.Editor.tidy", lambda _: partial.symlink_to("/dev/full")
        )
        code, _, err = command("run", "study.yaml")
    assert code == 1
    assert os.strerror(errno.ENOSPC) in err
    assert "resumes" in err
    assert_same_numbers(sweeps.run("study.yaml"), sweeps.run("study.yaml", ["store=calm"]))


def test_a_read_only_store_is_read_and_not_written(command):
    sweeps.run("study.yaml", ["trials=5"])
    # Modes do not bind root, which needs the immutable flag.
    change, lock, unlock = ("chattr", "+i", "-i") if os.geteuid() == 0 else ("chmod", "a-w", "u+w")
    if subprocess.run([change, "-R", lock, STORE], capture_output=True).returncode:
        pytest.skip("this file system cannot be made read-only for root")
    try:
        code, _, err = command("run", "study.yaml")
        assert code == 2
        assert "Cannot write to the store" in err
        assert command("query", STORE)[0] == command("status", STORE)[0] == 0
    finally:
        subprocess.run([change, "-R", unlock, STORE], check=True)
    assert np.all(sweeps.run("study.yaml")["status"] == 1)
    assert Path(STORE, local.LOCK).exists()


def test_each_run_leaves_its_provenance():
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    sweeps.run("study.yaml", ["trials=${cluster.block_trials}", "cluster.block_trials=3"])
    edit("study.yaml", "trials: 50", "trials: 4")
    first, second = schema.runs(sweeps.run("study.yaml").attrs)
    assert (first["git_commit"], first["git_dirty"], second["git_dirty"]) == (commit, False, True)
    assert (first["config"]["trials"], first["results"], second["results"]) == (3, 36, 12)
    assert first["started"] < first["ended"] <= second["started"]
    assert first["versions"]["numpy"] == np.__version__


def test_a_plan_counts_and_forecasts_and_writes_nothing(command):
    edit("study.py", "return data.mean() +", "np.ones(10**6)\n    return data.mean() +")
    own = numpy_generator().get_state(legacy=False)
    fresh = json.loads(command("plan", "study.yaml", "--json")[1])
    np.testing.assert_equal(numpy_generator().get_state(legacy=False), own)
    assert fresh["cells"] == 6
    assert fresh["missing"] == 600
    assert not Path("results").exists()
    assert 8e6 < fresh["peak_memory_bytes"] < 9e6
    assert fresh["cpu_hours"] > 0
    sweeps.run("study.yaml", ["grid.n=10,20", "trials=7"])
    assert "28 results done, 0 failed, 572 to run" in command("plan", "study.yaml", "--no-pilot")[1]
    assert "seed 0, and this sweep has 1" in command("plan", "study.yaml", "seed=1")[2]
