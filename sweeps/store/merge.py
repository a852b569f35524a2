"""Unite stores of one sweep into another. The inputs are only read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.schema import DONE, NOT_RUN, THEORY, spell
from ratesweep.sweeps.store import examples, landmarks, provenance, stops
from ratesweep.sweeps.store.cube import Cube, Entries
from ratesweep.sweeps.store.folder import address, folder_at
from ratesweep.sweeps.store.identity import united
from ratesweep.sweeps.store.placement import ABSENT, rows_of
from ratesweep.sweeps.store.request import Extent, Request, Space
from ratesweep.sweeps.store.shards import Shard
from ratesweep.sweeps.store.writer import Store, writing
from ratesweep.tasks.errors import InputError


@dataclass
class Merged:
    """The counts are of results."""

    added: int = 0
    overlapping: int = 0
    disagreeing: int = 0
    """Done in two stores, with other values. The one that came first stands."""
    notes: list[str] = field(default_factory=list)


def merge(stores: Sequence[Any], output: Any) -> Merged:
    sources = {place: Cube(folder_at(place)) for place in map(address, stores)}
    target = address(output)
    if not sources or any(f"{target}/".startswith(f"{place}/") for place in sources):
        raise InputError("merge needs stores to read, and an output that is none of them.")
    folder = folder_at(target)
    cubes = sources if folder.is_vacant() else {target: Cube(folder)} | sources
    identity = united({place: cube.identity for place, cube in cubes.items()})
    attributes = {place: cube.catalog.attributes for place, cube in cubes.items()}
    if notes := landmarks.disagreements(attributes):
        raise InputError(
            f"These stores do not belong together. {notes[0]} The likely cause is an edited data "
            "file, or another version of a library. Run the outdated shards again, with --redo."
        )
    axes = {
        name: list(dict.fromkeys(value for cube in sources.values() for value in cube.axes[name]))
        for name in identity.kinds
    }
    trials, merged = max(cube.trials for cube in sources.values()), Merged()
    with writing(folder, identity, Extent(axes, trials)) as store:
        for cube in sources.values():
            _absorb(store, cube, merged)
        runs = [run for cube in sources.values() for run in schema.runs(cube.catalog.attributes)]
        shards = [cube.identity.shard for cube in sources.values() if cube.identity.shard]
        provenance.record(store.cube, *runs, provenance.of_merge(list(sources), shards))
        merged.notes += _missing_shards(schema.runs(store.cube.catalog.attributes))
    return merged


def _absorb(store: Store, source: Cube, merged: Merged) -> None:
    """Add all that one store holds to the output."""
    schema.check_counts(source.cells("requested"), source.cells("completed"))
    if not source.cells("requested").any():
        return
    request = _request_of(source)
    _keep_known_theory(store.cube, request)
    store.lift_limits(request)
    store.declare(request)
    new_rows = np.full((source.shape[0], math.prod(source.shape[1:])), ABSENT)
    new_rows[:, request.cells] = rows_of(store.cube, request.space, request.cells)
    failures = examples.not_done_since(store.cube, examples.failures(source))
    examples.add_warnings(store.cube, schema.warning_examples(source.catalog.attributes))
    store.mark_unrepeatable(schema.unrepeatable(source.catalog.attributes))
    requested = store.cube.cells("requested").ravel()
    for entries in source.entries():
        entries = entries._replace(rows=new_rows.ravel()[entries.rows])
        # A live writer may have got further since the source's `requested` was read.
        entries = entries.only(entries.rows != ABSENT)
        entries = entries.only(entries.trials < requested[entries.rows])
        store.put(_news(store, source, entries, merged), failures)
    _absorb_targets(store, source)


def _request_of(source: Cube) -> Request:
    """Return all that has been asked of a store, as one request."""
    labels = list(map(str, source.axes["estimator"]))
    space = Space(labels, {name: source.axes[name] for name in source.identity.parameters})
    cells = np.flatnonzero(source.cells("requested").any(axis=0))

    def in_those_cells(name: str) -> NDArray[Any]:
        return source.cells(name).reshape(len(labels), -1)[:, cells]

    theory = {name: in_those_cells(name) for name in THEORY.values() if name in source.variables}
    return Request(space, cells, in_those_cells("requested"), np.zeros(len(cells)), theory)


def _keep_known_theory(output: Cube, request: Request) -> None:
    """Fill gaps in a request's theory from the output: a kill may have left the source without."""
    rows = rows_of(output, request.space, request.cells)
    for name in set(THEORY.values()) & set(output.variables):
        theory = request.theory.setdefault(name, np.full(rows.shape, np.nan))
        is_gap = np.isnan(theory) & (rows != ABSENT)
        theory[is_gap] = output.cells(name).ravel()[rows[is_gap]]


def _news(store: Store, source: Cube, entries: Entries, merged: Merged) -> Entries:
    """The entries that improve on the output."""
    cube, status = store.cube, entries.values["status"]
    old = cube.at("status", entries.rows, entries.trials)
    both, lost = np.flatnonzero((old == DONE) & (status == DONE)), np.zeros(len(old), bool)
    differs = np.zeros(len(both), bool)
    for metric in cube.identity.metrics:
        new, own = entries.values[metric], cube.at(metric, entries.rows[both], entries.trials[both])
        lost |= (status == DONE) & np.isnan(new)
        unequal = (own != new[both]) & ~lost[both]
        if unequal.any() and not differs.any():
            at = both[unequal.argmax()]
            merged.notes.append(
                f"{source.folder} disagrees on trial {entries.trials[at]} of "
                f"{spell(cube.coordinates(entries.rows[at]))}: its {metric} is {new[at]:.17g}, "
                f"and {own[unequal.argmax()]:.17g} stands."
            )
        differs |= unequal
    if lost.any():
        merged.notes.append(f"{source.folder} is damaged: {lost.sum():,} results have no value.")
    better: NDArray[np.bool_] = ((old == NOT_RUN) | ((status == DONE) & (old != DONE))) & ~lost
    merged.added += int((better & (old == NOT_RUN)).sum())
    merged.overlapping += int((old != NOT_RUN).sum())
    merged.disagreeing += int(differs.sum())
    return entries.only(better)


def _absorb_targets(store: Store, source: Cube) -> None:
    for name, target in targets.stored(source.catalog.attributes).items():
        own = stops.variable(store.cube, target)
        cube, dims = store.cube, store.cube.array(own).dims
        theirs = source.cells(name).transpose([source.array(name).dims.index(dim) for dim in dims])
        where = np.ix_(*(cube.positions(dim, source.axes[dim]) for dim in dims))
        # A limit no longer holds where other stores have brought more trials.
        here, there = (_trials_by_setting(one, dims) for one in (cube, source))
        theirs = theirs * ((here[where] <= there) | np.isin(theirs, targets.FOUND))
        codes = cube.cells(own).copy()
        codes[where] = targets.standing(codes[where], theirs)
        cube.save({own: codes})


def _trials_by_setting(cube: Cube, dims: list[str]) -> NDArray[np.int64]:
    order = [list(cube.axes).index(dim) for dim in (*dims, "n")]
    return np.asarray(cube.cells("requested").transpose(order).sum(axis=-1))


def _missing_shards(runs: list[dict[str, Any]]) -> list[str]:
    seen = {Shard.parse(text) for run in runs for text in run.get("shards", ())}
    notes = []
    for count in sorted({shard.of for shard in seen}):
        if absent := [number for number in range(1, count + 1) if (number, count) not in seen]:
            listed = ", ".join(f"{number}/{count}" for number in absent[:20])
            notes.append(f"Missing {len(absent):,} shard(s): {listed}{', …' * (len(absent) > 20)}.")
    return notes
