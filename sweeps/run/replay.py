"""Run one stored trial again, in this process, where a debugger can reach it."""

import math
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
from ratesweep.sweeps.store import points
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.provenance import Run
from ratesweep.tasks.blocks import run_trial
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value

type _SweepSource = str | os.PathLike[str] | Mapping[str, Any]

type Scores = dict[str, Any]
"""A number for each metric, or a list of them for a vector. A missing one is NaN."""

_MOST_SHOWN = 30  # values, in a message


@dataclass(frozen=True)
class Replayed:
    """One estimator's result in a trial: as it is stored, and as it came out again."""

    estimator: str
    stored: Scores | str
    """The metrics, or "failed" or "not run"."""
    outcome: Scores | BaseException
    differs: bool
    """Whether both have metrics, and those differ by more than rounding."""


def replay(
    store: str | os.PathLike[str], where: Mapping[str, Any], source: _SweepSource | None = None
) -> list[Replayed]:
    """Run a trial again for each estimator in `where`, or for all, with the code as it is now."""
    cube = Cube(folder_at(store))
    if schema.IMPORTED in cube.catalog.attributes:
        raise InputError(f"{store} was imported from a table, so it has no code to replay.")
    cube.check_vectors_are_whole()
    labels, cell, trial = _chosen_trial(cube, where)
    replays = []
    for label in labels:
        sweep = _sweep_of_one_cell(cube, label, cell, source)
        _warn_of_edits(cube.identity, sweep.identity, label)
        outcome: Scores | BaseException
        with sweep.opened() as study, threadpool_limits(1):
            try:
                outcome = run_trial(study, sweep.labels.index(label), sweep.grid.cell(0), trial)
            except (Exception, SystemExit) as error:
                outcome = error
        row = {"estimator": label, **cell}
        stored = _stored(cube, row, trial)
        replays.append(Replayed(label, stored, outcome, _differs(cube, row, stored, outcome)))
    return replays


def _chosen_trial(cube: Cube, where: Mapping[str, Any]) -> tuple[list[str], dict[str, Value], int]:
    """Return the estimators, the one cell and the trial that `where` selects."""
    together = cube.identity.together
    axes = {name: cube.coordinates()[name] for name in ("estimator", *cube.identity.parameters)}
    for name in where.keys() - {*axes, "trial"}:
        raise unknown("parameter", name, [*axes, "trial"])
    if "trial" not in where:
        raise InputError("Say which trial to replay, as in trial=0.")
    trial = values.whole("trial", where["trial"], 0)
    chosen = {
        name: selection.matching(name, axis, where[name]) if name in where else axis
        for name, axis in axes.items()
    }
    if together:  # one value may be enough to name a point
        wanted = {name: set(chosen[name]) for name in together}
        cells = [points.cell_at({schema.POINT: at}, together) for at in cube.axes[schema.POINT]]
        cells = [cell for cell in cells if all(cell[name] in wanted[name] for name in together)]
        if not cells:
            raise InputError(f"No point of the store has those values of {', '.join(together)}.")
        chosen |= {name: [cell[name] for cell in cells] for name in together}
    cell = {}
    for name in cube.identity.parameters:
        distinct = list(dict.fromkeys(chosen[name]))
        if len(distinct) != 1:
            shown = ", ".join(map(str, distinct[:_MOST_SHOWN]))
            raise InputError(f"A trial has one value of {name}. Choose from: {shown}.")
        cell[name] = distinct[0]
    return [str(label) for label in chosen["estimator"]], cell, trial


def _sweep_of_one_cell(
    cube: Cube, label: str, cell: dict[str, Value], source: _SweepSource | None
) -> Sweep:
    """Return a sweep of one estimator in one cell, with code that `source` or the store names."""
    if source is None:
        run = _latest_run_of(cube, label)
        settings = recording.decoded(run["config"])
        folders = [Path(folder) for folder in run["folders"]]
    else:
        given = config.read(source, [])
        settings, folders = given.settings, given.folders
    narrowed = {name: settings[name] for name in ("experiment", "estimators", "cluster")}
    narrowed |= {"grid": cell, "trials": 1, "seed": cube.identity.seed}
    narrowed_config = config.Config(narrowed, None, [*folders, Path.cwd()], Path.cwd(), Path.cwd())
    sweep = loading.freeze(narrowed_config, only=label)
    if label not in sweep.labels:
        raise InputError(f"That sweep has no estimator labelled {label!r}.")
    return sweep


def _latest_run_of(cube: Cube, label: str) -> Run:
    """Return the latest run of an estimator, or refuse if its code cannot be imported by name."""
    runs = schema.runs(cube.catalog.attributes)
    runs = [run for run in runs if label in run.get("estimators", ())]
    if runs:
        names = f"{runs[-1]['config']['experiment']} {runs[-1]['config']['estimators']}"
        if "__main__." not in names and "<" not in names:  # as in <lambda> and <locals>
            return runs[-1]
    raise InputError(
        f"The store does not say where the code of {label} is. Name its sweep file with "
        "--sweep, or call sweeps.replay(store, where, sweep) in Python."
    )


def _warn_of_edits(stored: Identity, now: Identity, label: str) -> None:
    if (stored.code, stored.estimators[label]) != (now.code, now.estimators[label]):
        say(f"The code or options of {label}, or its experiment, have changed since the run.")


def _stored(cube: Cube, where: dict[str, Value], trial: int) -> Scores | str:
    """Return the metrics by which a trial has been scored, or the words for why it has none."""
    status = cube.trial("status", where, trial)
    if status != schema.DONE:
        return "failed" if status == schema.FAILED else "not run"
    scores: Scores = {}
    for metric in cube.identity.metrics:
        codes = [cube.trial(name, where, trial) for name in cube.statuses_of([metric])]
        if schema.UNSCORED not in codes:
            row = [float(cube.trial(column, where, trial)) for column in cube.columns([metric])]
            scores[metric] = row if metric in cube.identity.metric_axes else row[0]
    return scores


def _differs(cube: Cube, row: dict[str, Value], stored: object, outcome: object) -> bool:
    """Return whether a metric differs by more than rounding, against its spread in the cell."""
    if not (isinstance(stored, dict) and isinstance(outcome, dict)):
        return False
    for metric in stored.keys() & outcome.keys():
        before, now = np.ravel(stored[metric]), np.ravel(outcome[metric])
        if len(before) != len(now):
            return True
        for column, old, new in zip(cube.columns([metric]), before, now, strict=True):
            others = cube.segment_of(column, np.array([cube.row(row)]), 0)
            allowed = tolerance([old, *others.ravel()])
            if abs(new - old) > allowed or math.isnan(new) != math.isnan(old):
                return True
    return False
