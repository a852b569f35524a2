"""How each run was made: its config, command, versions, commit and times."""

import json
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from ratesweep.analysis.schema import runs
from ratesweep.sweeps.store.editor import Editor

type Run = dict[str, Any]

ORIGIN = "RATESWEEP_ORIGIN"
"""The variable through which a submitted job learns of the machine that it came from."""

_LIBRARIES = ("ratesweep", "numpy", "scipy", "numba", "ray", "zarr", "xarray", "hydra-core")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def of_sweep(config: Mapping[str, Any], folders: list[Path]) -> Run:
    submitted = os.environ.get(ORIGIN)
    return _begun() | {
        "config": config,
        **(json.loads(submitted) if submitted else origin(folders)),
    }


def origin(folders: list[Path]) -> Run:
    """`folders` is where the user's modules are looked for, the sweep file's own first."""
    return {"command": _command(), "folders": list(map(str, folders)), **_commit(folders[0])}


def of_merge(stores: list[str], shards: list[str]) -> Run:
    return _begun() | {"ended": now(), "merged": stores, "shards": shards}


def record(cube: Editor, *new: Run) -> None:
    """A run that is already there is brought up to date."""
    known = {
        (run["started"], run["command"]): run for run in (*runs(cube.catalog.attributes), *new)
    }
    cube.annotate({"runs": json.dumps([known[key] for key in sorted(known)])})


def upgrades(earlier: list[Run]) -> dict[str, str]:
    """Return how each library that the latest of these runs recorded has changed since."""
    before = earlier[-1].get("versions", {}) if earlier else {}
    return {
        name: f"from {before[name]} to {version}"
        for name, version in _begun()["versions"].items()
        if before.get(name, version) != version
    }


def _command() -> str:
    program, *arguments = sys.argv or [""]
    name = "ratesweep" if program.endswith("sweeps/__main__.py") else Path(program).name
    return shlex.join([name, *arguments])


def _begun() -> Run:
    return {
        "started": now(),
        "ended": None,
        "command": _command(),
        "versions": {"python": platform.python_version(), **_versions(_LIBRARIES)},
        "platform": f"{platform.system()} {platform.machine()}",
    }


def _versions(names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # as when this code was shipped to a cluster
            continue
    return found


def _commit(folder: Path) -> dict[str, Any]:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        lines = subprocess.run(
            command, cwd=folder, capture_output=True, check=True, timeout=5
        ).stdout.splitlines()
    except OSError, subprocess.SubprocessError:
        return {"git_commit": None}
    return {
        "git_commit": lines[0].split()[-1].decode(),
        "git_dirty": any(not line.startswith(b"#") for line in lines),
    }
