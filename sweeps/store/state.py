"""How far a store has got, counted from `status` itself."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.measures import tables
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.repair import census
from ratesweep.sweeps.store.shards import Shard

_MOST_CELLS = 1000  # with warnings, in the JSON
_CELLS_SHOWN = 10  # of those, in the text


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
    warned = _warned(cube)
    if schema.WARNED in cube.variables:
        counts["warned"] = warned.sum(axis=others)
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
        "warnings": schema.warning_examples(cube.catalog.attributes),
        "warned_cells": _most_warned(cube, warned),
        "unrepeatable": schema.unrepeatable(cube.catalog.attributes),
    }


def _warned(cube: Cube) -> NDArray[np.int64]:
    """Return how many trials raised a warning, by estimator and cell."""
    counts = np.zeros(cube.shape, np.int64)
    if schema.WARNED in cube.variables:
        for chunk, (status, warned) in cube.scan([schema.WARNED]):
            if status is not None and warned is not None:
                region = cube.tiling.region(chunk)
                inside = tuple(slice(part.stop - part.start) for part in region)
                counts[region] += np.count_nonzero((status * warned)[inside], axis=-1)
    return counts


def _most_warned(cube: Cube, warned: NDArray[np.int64]) -> list[dict[str, Any]]:
    rows = np.flatnonzero(warned)
    cells = []
    for row in rows[np.argsort(-warned.flat[rows], kind="stable")][:_MOST_CELLS]:
        cell = cube.coordinates(row)
        label = cell.pop("estimator")
        cells.append({"estimator": label, "cell": cell, "warned": int(warned.flat[row])})
    return cells


def text(state: dict[str, Any]) -> str:
    word = "running" if state["running"] else "finished" if state["finished"] else "stopped"
    shard = f", shard {state['shard']}" if state["shard"] else ""
    counts = state["estimators"]
    columns = [["estimator", *counts]] + [
        [name, *(str(own[name]) for own in counts.values())]
        for name in ("done", "failed", "pending", "warned")
        if name in state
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
    warned = {label: own.get("warned", 0) for label, own in counts.items()}
    return "\n".join(
        [
            f"{state['experiment']}, seed {state['seed']}{shard}: {word}",
            tables.aligned(columns, [False] + [True] * (len(columns) - 1)),
            *searches,
            *schema.failure_notes(state["failures"], failed),
            *schema.warning_notes(state["warnings"], warned),
            *_warned_cells(state["warned_cells"]),
            *map(tables.wrapped, schema.unrepeatable_notes(state["unrepeatable"])),
        ]
    )


def _warned_cells(cells: list[dict[str, Any]]) -> list[str]:
    if not cells:
        return []
    lines = ["Trials that raised a warning, by cell:"]
    for one in cells[:_CELLS_SHOWN]:
        lines.append(f"  {one['warned']:,} of {one['estimator']} at {schema.spell(one['cell'])}")
    if len(cells) > _CELLS_SHOWN:
        lines.append("  … and more: see `ratesweep query`.")
    return lines
