"""A user's study, and ways to compare its results."""

import subprocess
import sys
import time
from pathlib import Path

import xarray as xr

from ratesweep.sweeps.store import folder, state

SOURCE = """
from dataclasses import dataclass

import numpy as np

SHIFT = 0.0


@dataclass(frozen=True)
class Location:
    n: int
    sigma: float = 1.0
    metrics = ("squared_error", "error")

    def sample(self, rng):
        return rng.normal(0.0, self.sigma, self.n), 0.0

    def score(self, estimate, truth):
        return {"squared_error": (estimate - truth) ** 2, "error": estimate - truth}


def mean(data, rng):
    return data.mean() + SHIFT


def trimmed(data, rng, share):
    cut = int(share * len(data))
    return np.sort(data)[cut : len(data) - cut].mean()


def resampled(data, rng):
    return rng.choice(data, len(data)).mean()


def fragile(data, rng):
    if data[0] > 1:
        raise ValueError("too large")
    return data.mean()
"""

SWEEP = """
experiment: study.Location
estimators:
  - study.mean
  - {name: trim10, _target_: study.trimmed, share: 0.1}
grid:
  n: [10, 100, 1e3]
  sigma: [1, 2]
trials: 50
seed: 0
store: results/study.zarr
"""

STORE = "results/study.zarr"
COMMAND = [sys.executable, "-P", "-m", "ratesweep.sweeps"]


def launch(*arguments, **options):
    """The command, in a process of its own."""
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def assert_same_numbers(first, second):
    xr.testing.assert_equal(first.drop_vars("seconds"), second.drop_vars("seconds"))


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def done(store):
    """How many results a store holds, if it is there yet."""
    place = folder.folder_at(store)
    return 0 if place.is_vacant() else state.state(place)["done"]
