"""Run one stored trial again, in this process, where a debugger can reach it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ratesweep.analysis import schema, selection
from ratesweep.analysis.rounding import tolerance
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.spec import config, loading, recording, values
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.blocks import run_trial
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value


@dataclass(frozen=True)
class Replayed:
    estimator: str
    stored: dict[str, float] | str
    """The metrics, or "failed" or "not run"."""
    outcome: dict[str, float] | BaseException
    differs: bool
    """Whether both have metrics, and those differ by more than rounding."""


def replay(
    store: str | os.PathLike[str],
    where: Mapping[str, Any],
    sweep: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> list[Replayed]:
    """For each estimator in `where`, or for all. The code is imported as it is now."""
    cube = Cube(folder_at(store))
    for name in where.keys() - {*cube.axes, "trial"}:
        raise unknown("parameter", name, [*cube.axes, "trial"])
    if "trial" not in where:
        raise InputError("Say which trial to replay, as in trial=0.")
    trial, cell = values.whole("trial", where["trial"], 0), {}
    chosen = {
        name: selection.matching(name, axis, where[name]) if name in where else axis
        for name, axis in cube.axes.items()
    }
    for name in cube.identity.parameters:
        if len(chosen[name]) != 1:
            shown = ", ".join(map(str, chosen[name][:30]))
            raise InputError(f"A trial has one value of {name}. Choose from: {shown}.")
        cell[name] = chosen[name][0]
    found = []
    for label in map(str, chosen["estimator"]):
        frozen = _definition(cube, label, cell, sweep)
        _warn_of_edits(cube.identity, frozen.identity, label)
        with frozen.opened() as study, threadpool_limits(1):
            try:
                outcome: Any = run_trial(
                    study, frozen.labels.index(label), frozen.grid.cell(0), trial
                )
            except (Exception, SystemExit) as error:
                outcome = error
        row = {"estimator": label, **cell}
        stored = _stored(cube, row, trial)
        found.append(Replayed(label, stored, outcome, _differs(cube, row, stored, outcome)))
    return found


def _definition(cube: Cube, label: str, cell: dict[str, Value], sweep: Any) -> Sweep:
    if sweep is None:
        runs = [
            run
            for run in schema.runs(cube.catalog.attributes)
            if label in run.get("estimators", ())
        ]
        if not runs or any(
            mark in str(runs[-1]["config"][key])
            for key in ("experiment", "estimators")
            for mark in ("__main__.", "<")
        ):
            raise InputError(
                f"The store does not say where the code of {label} is. Name its sweep file with "
                "--sweep, or call sweeps.replay(store, where, sweep) in Python."
            )
        settings = recording.decoded(runs[-1]["config"])
        folders = list(map(Path, runs[-1]["folders"]))
    else:
        given = config.read(sweep, [])
        settings, folders = given.settings, given.folders
    own = {name: settings[name] for name in ("experiment", "estimators", "cluster")}
    own |= {"grid": cell, "trials": 1, "seed": cube.identity.seed}
    frozen = loading.freeze(
        config.Config(own, None, [*folders, Path.cwd()], Path.cwd()), only=label
    )
    if label not in frozen.labels:
        raise InputError(f"That sweep has no estimator labelled {label!r}.")
    return frozen


def _warn_of_edits(stored: Identity, now: Identity, label: str) -> None:
    if (stored.code, stored.estimators[label]) != (now.code, now.estimators[label]):
        say(f"The code or options of {label}, or its experiment, have changed since the run.")


def _stored(cube: Cube, where: dict[str, Value], trial: int) -> dict[str, float] | str:
    if (status := cube.trial("status", where, trial)) != schema.DONE:
        return "failed" if status == schema.FAILED else "not run"
    return {metric: float(cube.trial(metric, where, trial)) for metric in cube.identity.metrics}


def _differs(cube: Cube, row: dict[str, Value], stored: object, outcome: object) -> bool:
    if not (isinstance(stored, dict) and isinstance(outcome, dict)):
        return False
    for metric in stored.keys() & outcome.keys():
        others = cube.run_of(metric, np.array([cube.row(row)]), 0)
        values = [stored[metric], *others[~np.isnan(others)]]
        if abs(outcome[metric] - stored[metric]) > tolerance(values):
            return True
    return False
