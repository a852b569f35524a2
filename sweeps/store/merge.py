"""Unite stores of one sweep into another. The inputs are only read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.schema import (
    DONE,
    FAILED,
    FORM,
    NOT_RUN,
    SCORED,
    THEORY,
    UNSCORED,
    spell,
    status_of,
)
from ratesweep.sweeps.store import examples, landmarks, outputs, provenance, stops
from ratesweep.sweeps.store.cube import ABSENT, Cube, Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.folder import address, folder_at
from ratesweep.sweeps.store.placement import rows_of
from ratesweep.sweeps.store.reconciling import united
from ratesweep.sweeps.store.request import Extent, Request
from ratesweep.sweeps.store.shards import Shard
from ratesweep.sweeps.store.writer import Store, writing
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.metrics import spell_column, variable_of

_SHARDS_SHOWN = 20  # of those that are missing; arbitrary


@dataclass
class Merged:
    """What a merge did. The counts are of results."""

    added: int = 0
    overlapping: int = 0
    """Those that the output had already."""
    disagreeing: int = 0
    """Those that are done in two stores, with other values. The one that came first stands."""
    notes: list[str] = field(default_factory=list)


def merge(stores: Sequence[Any], output: Any) -> Merged:
    """Add all that some stores hold to another, which is made if need be."""
    sources = {place: Cube(folder_at(place)) for place in map(address, stores)}
    output_place = address(output)
    if not sources or any(f"{output_place}/".startswith(f"{place}/") for place in sources):
        raise InputError("merge needs stores to read, and an output that is none of them.")
    folder = folder_at(output_place)
    cubes = sources if folder.is_vacant() else {output_place: Cube(folder)} | sources
    for place, cube in cubes.items():
        if schema.IMPORTED in cube.catalog.attributes:
            raise InputError(f"{place} was imported. Join the tables, and import them as one.")
    identity = united({place: cube.identity for place, cube in cubes.items()})
    _check_landmarks(cubes)
    for cube in cubes.values():
        cube.check_vectors_are_whole()

    merged = Merged()
    with writing(folder, identity, _extent(list(sources.values()))) as store:
        for cube in sources.values():
            _absorb(store, cube, merged)
        runs = [run for cube in sources.values() for run in schema.runs(cube.catalog.attributes)]
        shards = [cube.identity.shard for cube in sources.values() if cube.identity.shard]
        provenance.record(store.cube, *runs, provenance.of_merge(list(sources), shards))
        merged.notes += _missing_shards(schema.runs(store.cube.catalog.attributes))
    return merged


def _check_landmarks(cubes: Mapping[str, Cube]) -> None:
    """Refuse shards that differ on the trials which they all ran."""
    attributes = {place: cube.catalog.attributes for place, cube in cubes.items()}
    if notes := landmarks.disagreements(attributes):
        raise InputError(
            f"These stores do not belong together. {notes[0]} The likely cause is an edited data "
            "file, or another version of a library. Run the outdated shards again, with --redo."
        )


def _extent(sources: Sequence[Cube]) -> Extent:
    """Return the axes and trials that hold all of these stores."""
    axes = {
        name: list(dict.fromkeys(value for cube in sources for value in cube.axes[name]))
        for name in sources[0].axes
    }
    return Extent(axes, max(cube.trials for cube in sources))


def _absorb(store: Store, source: Cube, merged: Merged) -> None:
    """Add all that one store holds to the output."""
    schema.check_counts(source.per_cell("requested"), source.per_cell("completed"))
    if not source.per_cell("requested").any():
        return
    request = _request_of(source)
    _keep_known_theory(store.cube, request)
    store.lift_limits(request)
    store.declare(request)
    new_rows = np.full((source.shape[0], math.prod(source.shape[1:])), ABSENT)
    new_rows[:, request.cells] = rows_of(store.cube, request.space, request.cells)
    failures = examples.not_done_since(store.cube, examples.failures(source))
    examples.add_warnings(store.cube, schema.warning_examples(source.catalog.attributes))
    store.mark("unrepeatable", schema.unrepeatable(source.catalog.attributes))
    store.mark("edited", schema.edited(source.catalog.attributes))
    requested = store.cube.per_cell("requested").ravel()
    for entries in source.entries():
        entries = entries._replace(rows=new_rows.ravel()[entries.rows])
        # A live writer may have got further since the source's `requested` was read.
        entries = entries.only(entries.rows != ABSENT)
        entries = entries.only(entries.trials < requested[entries.rows])
        entries = _improvements(store.cube, source, entries, merged)
        store.put(_with_kept_renamed(store.cube, source, entries), failures)
    _absorb_stops(store.cube, source)


def _request_of(source: Cube) -> Request:
    """Return all that has been asked of a store, as one request."""
    space = source.space
    cells = np.flatnonzero(source.per_cell("requested").any(axis=0))

    def in_those_cells(name: str) -> NDArray[Any]:
        return source.per_cell(name).reshape(len(space.labels), -1)[:, cells]

    theory = {name: in_those_cells(name) for name in THEORY.values() if name in source.variables}
    return Request(space, cells, in_those_cells("requested"), np.zeros(len(cells)), theory)


def _keep_known_theory(output: Cube, request: Request) -> None:
    """Fill gaps in a request's theory from the output: a kill may have left the source without."""
    rows = rows_of(output, request.space, request.cells)
    for name in set(THEORY.values()) & set(output.variables):
        theory = request.theory.setdefault(name, np.full(rows.shape, np.nan))
        is_gap = np.isnan(theory) & (rows != ABSENT)
        theory[is_gap] = output.per_cell(name).ravel()[rows[is_gap]]


def _improvements(output: Editor, source: Cube, entries: Entries, merged: Merged) -> Entries:
    """Return the entries that the output lacks, or has only as failures. Count all in `merged`."""
    is_done = entries.values["status"] == DONE
    old_status = output.at("status", entries.rows, entries.trials)
    is_new = old_status == NOT_RUN
    was_done = old_status == DONE
    is_lost = np.zeros_like(is_done)
    for column in output.identity.columns():
        is_scored = entries.values.get(status_of(variable_of(column)), SCORED) == SCORED
        is_lost |= is_done & is_scored & np.isnan(entries.values[column])

    overlap = entries.only(is_done & was_done & ~is_lost)
    _add_lacking_metrics(output, overlap.only(~_compare(output, source, overlap, merged)))
    if is_lost.any():
        merged.notes.append(f"{source.folder} is damaged: {is_lost.sum():,} results have no value.")
    merged.added += int(np.count_nonzero(is_new & ~is_lost))
    merged.overlapping += int(np.count_nonzero(~is_new))
    mends_a_failure = is_done & (old_status == FAILED)
    return entries.only((is_new | mends_a_failure) & ~is_lost)


def _with_kept_renamed(output: Editor, source: Cube, entries: Entries) -> Entries:
    """Return the entries with their kept numbers in the output's columns, which may be others."""
    theirs = {FORM, *source.columns(source.identity.outputs)}
    values = {name: column for name, column in entries.values.items() if name not in theirs}
    ours = outputs.as_columns(output, outputs.kept_in(source, entries.values), len(entries.rows))
    return entries._replace(values=values | ours)


def _add_lacking_metrics(output: Editor, entries: Entries) -> None:
    """Give done trials the metrics that were added later, where these entries have them."""
    for metric in output.identity.metrics:
        for name in output.statuses_of([metric]):
            codes = entries.values.get(name, np.full(len(entries.rows), SCORED, np.uint8))
            lacking = output.at(name, entries.rows, entries.trials) == UNSCORED
            values = {column: entries.values[column] for column in output.columns([metric])}
            scores = entries._replace(values=values | {name: codes})
            output.amend(scores.only(lacking & (codes != UNSCORED)), commit=name)


def _compare(output: Cube, source: Cube, entries: Entries, merged: Merged) -> NDArray[np.bool_]:
    """Return which entries differ from the output's. Count them, and note the first."""
    disagrees = np.zeros(len(entries.rows), bool)
    for column in output.identity.columns():
        standing, values = output.at(column, entries.rows, entries.trials), entries.values[column]
        differs = abs(values - standing) > 0  # either may lack a metric that was added later
        if differs.any() and not disagrees.any():
            first = differs.argmax()
            merged.notes.append(
                f"{source.folder} disagrees on trial {entries.trials[first]} of "
                f"{spell(output.cell(entries.rows[first]))}: its {spell_column(column)} is "
                f"{values[first]:.17g}, and {standing[first]:.17g} stands."
            )
        disagrees |= differs
    merged.disagreeing += int(np.count_nonzero(disagrees))
    return disagrees


def _absorb_stops(output: Editor, source: Cube) -> None:
    """Add to the output why each of a store's searches stopped."""
    for source_name, target in targets.stored(source.catalog.attributes).items():
        name = stops.variable(output, target)
        dims = output.array(name).dims
        source_dims = source.array(source_name).dims
        theirs = source.per_cell(source_name).transpose([source_dims.index(dim) for dim in dims])
        settings = np.ix_(*(output.positions(dim, source.axes[dim]) for dim in dims))

        # A limit no longer holds where other stores have brought more trials.
        has_more = _trials_by_setting(output, dims)[settings] > _trials_by_setting(source, dims)
        theirs = theirs.copy()
        theirs[has_more & ~np.isin(theirs, targets.FOUND)] = targets.Stop.NOT_SEARCHED

        codes = output.per_cell(name).copy()
        codes[settings] = targets.standing(codes[settings], theirs)
        output.save({name: codes})


def _trials_by_setting(cube: Cube, dims: list[str]) -> NDArray[np.int64]:
    """Return the requested trials, summed over `n`, along these dimensions."""
    order = [list(cube.axes).index(dim) for dim in (*dims, str(cube.identity.size))]
    return np.asarray(cube.per_cell("requested").transpose(order).sum(axis=-1))


def _missing_shards(runs: list[provenance.Run]) -> list[str]:
    """Return a note for each job array of which some shards have not been merged."""
    seen = {Shard.parse(text) for run in runs for text in run.get("shards", ())}
    notes = []
    for count in sorted({shard.of for shard in seen}):
        shards = [Shard(number, count) for number in range(1, count + 1)]
        absent = [str(shard) for shard in shards if shard not in seen]
        if absent:
            listed = ", ".join(absent[:_SHARDS_SHOWN])
            if len(absent) > _SHARDS_SHOWN:
                listed += ", …"
            notes.append(f"Missing {len(absent):,} shard(s): {listed}.")
    return notes
