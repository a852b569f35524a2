"""How far a store has got, counted from `status` itself: what `ratesweep status` prints."""

from typing import NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.measures import tables
from ratesweep.analysis.targets import Stop
from ratesweep.sweeps.store import examples
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.repair import by_estimator, census
from ratesweep.sweeps.store.shards import Shard
from ratesweep.tasks.outcomes import Failure, Warned
from ratesweep.tasks.protocol import Value

# The cells with warnings that are listed. Both are arbitrary, and bound the output's length.
_CELLS_IN_JSON = 1000
_CELLS_IN_TEXT = 10


class Counts(TypedDict):
    """The numbers of results."""

    done: int
    failed: int
    pending: int
    warned: NotRequired[int]
    """It is there once any trial of the store has raised a warning."""


class TargetState(TypedDict):
    """The searches for one target. The target's other fields stand beside these."""

    metric: str
    level: float
    precision: float
    stops: dict[str, int]
    """How many searches have each `Stop`, by its name in lower case."""


class WarnedCell(TypedDict):
    """The number of an estimator's trials in one cell that raised a warning."""

    estimator: str
    cell: dict[str, Value]
    warned: int


class State(Counts):
    """What `status --json` prints."""

    running: bool
    finished: bool
    experiment: str
    seed: int
    shard: str | None
    estimators: dict[str, Counts]
    targets: list[TargetState]
    failures: list[Failure]
    warnings: list[Warned]
    warned_cells: list[WarnedCell]
    unrepeatable: list[str]
    unscored: dict[str, int]
    """The done results that still lack a metric which was added or redone, by metric."""


def state(folder: Folder) -> State:
    """Return the state of the store in a folder. No metric is read."""
    running = folder.has_writer()  # asked first, so that a writer that has ended has written all
    cube = Cube(folder)
    identity, attributes = cube.identity, cube.catalog.attributes
    trials = census(cube)
    done = trials.done
    pending = by_estimator((_asked(cube) - trials.completed).clip(min=0))
    warned_by_row = _warned(cube)
    warned = by_estimator(warned_by_row)

    def counts(estimators: int | slice) -> Counts:
        totals = Counts(
            done=int(done[estimators].sum()),
            failed=int(trials.failed[estimators].sum()),
            pending=int(pending[estimators].sum()),
        )
        if schema.WARNED in cube.variables:
            totals["warned"] = int(warned[estimators].sum())
        return totals

    labels = list(map(str, cube.axes["estimator"]))
    searches = _searches(cube)
    is_searching = any("unfinished" in target["stops"] for target in searches)
    return {
        **counts(slice(None)),
        "running": running,
        "finished": not (pending.any() or is_searching or trials.unscored),
        "experiment": identity.experiment,
        "seed": identity.seed,
        "shard": identity.shard,
        "estimators": {label: counts(labels.index(label)) for label in sorted(labels)},
        "targets": searches,
        "failures": examples.failures(cube),
        "warnings": schema.warning_examples(attributes),
        "warned_cells": _most_warned(cube, warned_by_row),
        "unrepeatable": schema.unrepeatable(attributes),
        "unscored": trials.unscored,
    }


def _asked(cube: Cube) -> NDArray[np.int64]:
    """Return how many trials the store is to hold in each row. A shard holds only its share."""
    requested, identity = cube.per_cell("requested"), cube.identity
    if schema.IMPORTED in cube.catalog.attributes:  # its gaps are rows that the table never had
        return cube.per_cell("completed")
    if not identity.shard:
        return requested
    shard = Shard.parse(identity.shard)
    every_cell = np.indices(cube.shape[1:], sparse=True)
    first_trials = shard.first_trials(cube.space.axes, every_cell, identity.defaults)
    # The length of range(first_trial, requested, shard.of).
    return np.asarray((requested - first_trials + shard.of - 1) // shard.of)


def _searches(cube: Cube) -> list[TargetState]:
    searches = []
    for name, target in targets.stored(cube.catalog.attributes).items():
        codes, counts = np.unique_counts(cube.per_cell(name))
        stops = {
            Stop(code).name.lower(): count
            for code, count in sorted(zip(codes.tolist(), counts.tolist(), strict=True))
            if code != Stop.NOT_SEARCHED
        }
        searches.append(cast(TargetState, target._asdict() | {"stops": stops}))
    return searches


def _warned(cube: Cube) -> NDArray[np.int64]:
    """Return how many trials raised a warning, as a per-cell array."""
    counts = np.zeros(cube.shape, np.int64)
    if schema.WARNED in cube.variables:
        for tile in cube.tiles([schema.WARNED]):
            has_run = tile.values["status"] != schema.NOT_RUN
            has_warned = tile.values[schema.WARNED] != 0
            counts[tile.rows] += np.count_nonzero(has_run & has_warned, axis=-1)
    return counts


def _most_warned(cube: Cube, warned: NDArray[np.int64]) -> list[WarnedCell]:
    rows = np.flatnonzero(warned)
    most_first = rows[np.argsort(-warned.flat[rows], kind="stable")]
    cells = []
    for row in most_first[:_CELLS_IN_JSON]:
        cell = cube.cell(row)
        label = str(cell.pop("estimator"))
        cells.append(WarnedCell(estimator=label, cell=cell, warned=int(warned.flat[row])))
    return cells


def text(state: State) -> str:
    """Return what `status` prints without `--json`."""
    estimators = state["estimators"]
    failed = {label: counts["failed"] for label, counts in estimators.items()}
    warned = {label: counts.get("warned", 0) for label, counts in estimators.items()}
    lines = [
        _headline(state),
        _table(state),
        *(_searches_line(searches) for searches in state["targets"] if searches["stops"]),
        *(f"{count:,} done results lack {name}." for name, count in state["unscored"].items()),
        *schema.failure_notes(state["failures"], failed),
        *schema.warning_notes(state["warnings"], warned),
        *_warned_lines(state["warned_cells"]),
        *map(tables.wrapped, schema.unrepeatable_notes(state["unrepeatable"])),
    ]
    return "\n".join(lines)


def _headline(state: State) -> str:
    sweep = f"{state['experiment']}, seed {state['seed']}"
    if state["shard"]:
        sweep += f", shard {state['shard']}"
    if state["running"]:
        return f"{sweep}: running"
    if state["finished"]:
        return f"{sweep}: finished"
    return f"{sweep}: stopped"


def _table(state: State) -> str:
    estimators = state["estimators"]
    headings = [name for name in ("done", "failed", "pending", "warned") if name in state]
    columns = [["estimator", *estimators]]
    for heading in headings:
        columns.append([heading, *(str(counts.get(heading)) for counts in estimators.values())])
    return tables.aligned(columns, [False] + [True] * len(headings))


def _searches_line(searches: TargetState) -> str:
    target = f"{searches['metric']} = {searches['level']:g}"
    stops = ", ".join(
        f"{count:,} ({targets.REASONS[Stop[name.upper()]]})"
        for name, count in searches["stops"].items()
    )
    return f"Searches for {target}, within ±{100 * searches['precision']:.3g}%: {stops}"


def _warned_lines(cells: list[WarnedCell]) -> list[str]:
    if not cells:
        return []
    lines = ["Trials that raised a warning, by cell:"]
    for row in cells[:_CELLS_IN_TEXT]:
        lines.append(f"  {row['warned']:,} of {row['estimator']} at {schema.spell(row['cell'])}")
    if len(cells) > _CELLS_IN_TEXT:
        lines.append("  … and more: see `ratesweep query`.")
    return lines
