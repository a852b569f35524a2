"""How each run was made: its config, command, versions, commit and times."""

import json
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ratesweep.analysis.schema import runs
from ratesweep.sweeps.store.editor import Editor

type Run = dict[str, Any]
"""An entry of the attribute `runs`. It is open JSON: releases and layers add keys of their own."""

ORIGIN = "RATESWEEP_ORIGIN"
"""The variable through which a submitted job learns of the machine that it came from."""

_LIBRARIES = ("ratesweep", "numpy", "scipy", "numba", "ray", "zarr", "xarray", "hydra-core")
_GIT_SECONDS = 5  # after which a run goes on without its commit; arbitrary


def now() -> str:
    """Return the time in UTC, as text that sorts."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def of_sweep(config: Mapping[str, Any], folders: list[Path]) -> Run:
    """Return the entry of a sweep that starts now."""
    submitted = os.environ.get(ORIGIN)
    source = json.loads(submitted) if submitted else origin(folders)
    return _new_run() | {"config": config, **source}


def origin(folders: list[Path]) -> Run:
    """Return the command, folders and commit that a run starts from.

    `folders` is where the user's modules are looked for, the sweep file's own first.
    """
    return {"command": _command(), "folders": list(map(str, folders)), **_commit(folders[0])}


def of_merge(stores: list[str], shards: list[str]) -> Run:
    """Return the entry of a merge that has just ended."""
    return _new_run() | {"ended": now(), "merged": stores, "shards": shards}


def record(cube: Editor, *new: Run) -> None:
    """Add entries to the store, in order of their start. One that is there already is replaced."""
    by_start = {}
    for run in (*runs(cube.catalog.attributes), *new):
        by_start[run["started"], run["command"]] = run
    cube.annotate({"runs": json.dumps([by_start[key] for key in sorted(by_start)])})


def upgrades(earlier: list[Run]) -> dict[str, str]:
    """Return how each library that the latest of these runs recorded has changed since."""
    before = earlier[-1].get("versions", {}) if earlier else {}
    return {
        name: f"from {before[name]} to {version}"
        for name, version in _versions().items()
        if before.get(name, version) != version
    }


def _command() -> str:
    program, *arguments = sys.argv or [""]
    name = "ratesweep" if program.endswith("sweeps/__main__.py") else Path(program).name
    return shlex.join([name, *arguments])


def _new_run() -> Run:
    return {
        "started": now(),
        "ended": None,
        "command": _command(),
        "versions": _versions(),
        "platform": f"{platform.system()} {platform.machine()}",
    }


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # as when this code was shipped to a cluster
            versions[name] = metadata.version(name)
    return versions


def _commit(folder: Path) -> Run:
    """Return the git commit of a folder, and whether a tracked file differs from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        lines = subprocess.run(
            command, cwd=folder, capture_output=True, check=True, timeout=_GIT_SECONDS
        ).stdout.splitlines()
    except OSError, subprocess.SubprocessError:
        return {"git_commit": None}
    # The first line is "# branch.oid COMMIT", and each line without "#" is a changed file.
    return {
        "git_commit": lines[0].split()[-1].decode(),
        "git_dirty": any(not line.startswith(b"#") for line in lines),
    }
