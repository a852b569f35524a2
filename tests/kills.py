"""Kill runs and merges at random moments, while a reader checks every value that it can see."""

import json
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

FIRST_CELL = ["estimators=[mean]", "grid.n=100", "grid.sigma=2"]
# The first trials keep nothing, so the last step both scores from kept estimates and runs trials.
STEPS = {
    "creation": ["run", "study.yaml", *FIRST_CELL, "trials=40", "keep_estimates=false"],
    "migration": ["run", "study.yaml", *FIRST_CELL, "trials=45"],
    "growth": ["run", "study.yaml", "trials=130"],
    "merge": ["merge", "more.zarr"],
    "a new metric": ["run", "study.yaml", "experiment=wider.Location", "trials=130"],
}
METRICS = ("error", "squared_error", "positive")


def torture(kills, seed=0):
    """In a study's folder. Returns the kills that landed in each step, and the reader's polls."""
    rng, landed, polls = np.random.default_rng(seed), Counter(), Counter()
    edit("study.py", "return data.mean() +", "import time; time.sleep(2e-3); return data.mean() +")
    shutil.copy("study.py", "wider.py")
    edit("wider.py", '"error")', '"error", "positive")')
    edit("wider.py", "- truth}", '- truth, "positive": estimate if estimate > 0 else None}')
    sweeps.run("study.yaml", ["grid.n=5,10", "grid.sigma=3,1", "trials=70", "store=more.zarr"])
    for step in STEPS:
        _finish(step, "calm.zarr")
    calm = sweeps.open("calm.zarr").load()
    while landed.total() < kills:
        ended, errors = threading.Event(), []
        reader = threading.Thread(target=_poll, args=(calm, ended, errors, polls))
        reader.start()
        try:
            for step, command in STEPS.items():
                output = ["-o", "store.zarr"] if step == "merge" else ["store=store.zarr"]
                for _ in range(min(-(-kills // len(STEPS)), 6)):
                    if not _killed([*command, *output], rng):
                        break
                    landed[step] += 1
                _finish(step, "store.zarr")
        finally:
            ended.set()
            reader.join()
        assert not errors, errors[:3]
        assert_same_numbers(sweeps.open("store.zarr"), calm)
        assert not list(Path().glob(".store.zarr*"))
        shutil.rmtree("store.zarr")
    return landed, polls["seen"]


def _finish(step, store):
    _, source, *overrides = STEPS[step]
    if step == "merge":
        sweeps.merge([source], store)
    else:
        sweeps.run(source, [*overrides, f"store={store}"])
    if step == "creation":
        _as_format_1(Path(store, "zarr.json"))


def _as_format_1(root):
    """A store that keeps nothing differs from one of format 1 in its version and one digest."""
    document = json.loads(root.read_text())
    definitions = json.loads(document["attributes"]["definitions"])
    del definitions["draw"]
    document["attributes"] |= {"format_version": 1, "definitions": json.dumps(definitions)}
    Path("root.json").write_text(json.dumps(document))
    Path("root.json").replace(root)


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
                for name in [name for name in METRICS if name in seen]:
                    counts = done & (seen.get(f"{name}-status", done).load() != 0)  # second
                    expected = calm[name].reindex_like(done).where(counts)
                    assert seen[name].load().where(counts).equals(expected)
                summary = analysis.summarize(sweeps.open("store.zarr"), "error")
                assert summary["done"].sum() >= done.sum()
                polls["seen"] += 1
        except Exception as error:
            errors.append(error)
