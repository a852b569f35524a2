"""Kill runs and merges at random moments, while a reader checks every value that it can see."""

import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

from ratesweep import analysis, sweeps

import servers
from studies import COMMAND, assert_same_numbers, edit

STEPS = [
    ["run", "study.yaml", "estimators=[mean]", "grid.n=100", "grid.sigma=2", "trials=40"],
    ["run", "study.yaml", "trials=130"],
    ["merge", "more.zarr", "-o"],
]


def torture(kills, seed=0):
    """In a study's folder. Returns the kills that landed in each step, and the reader's polls."""
    rng, landed, polls = np.random.default_rng(seed), Counter(), Counter()
    edit("study.py", "return data.mean() +", "import time; time.sleep(2e-3); return data.mean() +")
    edit("study.yaml", "results/study.zarr", "store.zarr")
    sweeps.run("study.yaml", ["grid.n=5,10", "grid.sigma=3,1", "trials=70", "store=more.zarr"])
    for step in STEPS[:2]:
        sweeps.run("study.yaml", [*step[2:], "store=calm.zarr"])
    sweeps.merge(["more.zarr"], "calm.zarr")
    calm = sweeps.open("calm.zarr").load()
    while landed.total() < kills:
        ended, errors = threading.Event(), []
        reader = threading.Thread(target=_poll, args=(calm, ended, errors, polls))
        reader.start()
        try:
            for index, step in enumerate(STEPS):
                command = [*step, "store.zarr"] if step[0] == "merge" else step
                for _ in range(min(-(-kills // 3), 6)):
                    if not _killed(command, rng):
                        break
                    landed[["creation", "growth", "merge"][index]] += 1
                if step[0] == "merge":
                    sweeps.merge(["more.zarr"], "store.zarr")
                else:
                    sweeps.run("study.yaml", step[2:])
        finally:
            ended.set()
            reader.join()
        assert not errors, errors
        assert_same_numbers(sweeps.open("store.zarr"), calm)
        assert not list(Path().glob(".store.zarr*"))
        shutil.rmtree("store.zarr")
    return landed, polls["seen"]


def _killed(command, rng):
    """Start-up is idle as far as the store goes, so the clock starts at a change to its files."""
    process = subprocess.Popen(
        [*COMMAND, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    seen = _files()
    for _ in range(int(2 ** rng.uniform(0, 4))):
        while process.poll() is None and seen == (now := _files()):
            time.sleep(0.001)
        if process.poll() is not None:
            break
        seen = now
    time.sleep(10 ** rng.uniform(-4, -1.5))
    family = servers.family(process.pid)
    process.kill()
    code = process.wait()
    servers.kill_tree(*(member.pid for member in family[1:] if member.is_running()))
    assert code in (0, -signal.SIGKILL)
    return code != 0


def _files():
    with suppress(OSError):
        return [
            (path, path.stat().st_mtime_ns)
            for top in Path().glob("*store.zarr*")
            for path in (top, *top.iterdir())
        ]


def _poll(calm, ended, errors, polls):
    while not ended.wait(0.05):
        try:
            if Path("store.zarr").exists():
                seen = xr.open_zarr("store.zarr", chunks=None)
                done = seen["status"].load() == 1  # first
                for metric in ("error", "squared_error"):
                    expected = calm[metric].reindex_like(done)
                    assert (seen[metric].load() == expected).where(done, True).all()
                summary = analysis.summarize(sweeps.open("store.zarr"), "error")
                assert summary["done"].sum() >= done.sum()
                polls["seen"] += 1
        except Exception as error:
            errors.append(error)
