"""How far a store has got, counted from `status` itself."""

import json
from typing import Any

import numpy as np

from ratesweep.analysis import layout, tables, targets
from ratesweep.sweeps.shards import Shard
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.repair import census


def state(folder: Folder) -> dict[str, Any]:
    """What `status --json` prints."""
    running = folder.has_writer()
    cube = Cube(folder)
    completed, failed, _ = census(cube)
    identity, asked = cube.identity, cube.cells("requested")
    if identity.shard:
        shard, axes = Shard.parse(identity.shard), dict(list(cube.axes.items())[1:])
        cells = np.indices(cube.shape[1:], sparse=True)
        asked = -((shard.first_trials(axes, cells, identity.defaults) - asked) // shard.of)
    others = tuple(range(1, len(cube.shape)))
    counts = {
        "done": completed.sum(axis=others) - failed,
        "failed": failed,
        "pending": (asked - completed).clip(0).sum(axis=others),
    }
    searches = []
    for name, target in targets.stored(cube.catalog.attributes).items():
        codes = np.bincount(cube.cells(name).ravel())
        stops = {
            targets.Stop(code).name.lower(): int(k) for code, k in enumerate(codes) if code and k
        }
        searches.append(target._asdict() | {"stops": stops})
    return {
        **{name: int(own.sum()) for name, own in counts.items()},
        "running": running,
        "finished": not (
            counts["pending"].any() or any("unfinished" in one["stops"] for one in searches)
        ),
        "experiment": identity.experiment,
        "seed": identity.seed,
        "shard": identity.shard,
        "estimators": {
            label: {name: int(own[at]) for name, own in counts.items()}
            for label, at in sorted((label, at) for at, label in enumerate(cube.axes["estimator"]))
        },
        "targets": searches,
        "failures": json.loads(cube.catalog.attributes["failures"]),
    }


def text(state: dict[str, Any]) -> str:
    word = "running" if state["running"] else "finished" if state["finished"] else "stopped"
    shard = f", shard {state['shard']}" if state["shard"] else ""
    counts = state["estimators"]
    columns = [["estimator", *counts]] + [
        [name, *(str(own[name]) for own in counts.values())]
        for name in ("done", "failed", "pending")
    ]
    searches = [
        f"Searches for {one['metric']} = {one['level']:g}, within ±{100 * one['precision']:.3g}%: "
        + ", ".join(
            f"{k:,} ({targets.REASONS[targets.Stop[name.upper()]]})"
            for name, k in one["stops"].items()
        )
        for one in state["targets"]
        if one["stops"]
    ]
    failed = {label: own["failed"] for label, own in counts.items()}
    return "\n".join(
        [
            f"{state['experiment']}, seed {state['seed']}{shard}: {word}",
            tables.aligned(columns, [False, True, True, True]),
            *searches,
            *layout.failure_notes(state["failures"], failed),
        ]
    )
