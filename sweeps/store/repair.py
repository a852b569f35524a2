"""Count what a store holds from `status` itself, and take back what it has lost or must forget."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, FORM, NOT_RUN, SCORED, UNSCORED, status_of
from ratesweep.sweeps.store import stops
from ratesweep.sweeps.store.cube import Cube, StoredForm, Tile
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.geometry import Chunk, corner


class Census(NamedTuple):
    """The counts of a store's trials."""

    completed: NDArray[np.int64]
    """The trials that are done or failed, as a per-cell array."""
    failed: NDArray[np.int64]
    """The trials that have failed, by estimator."""
    unscored: dict[str, int]
    """The done trials that lack a metric which was added or redone, by metric."""
    lossy: list[Chunk]
    """The chunks of `status` in which a done trial has lost a value, if values were read."""

    @property
    def done(self) -> NDArray[np.int64]:
        """The trials that are done, by estimator."""
        return by_estimator(self.completed) - self.failed


def census(cube: Cube, with_values: bool = False) -> Census:
    """Return the counts of trials."""
    completed = np.zeros(cube.shape, np.int64)
    failed = np.zeros(cube.shape[0], np.int64)
    metrics, forms = cube.identity.metrics, cube.forms()
    unscored = {metric: 0 for metric in metrics if cube.statuses_of([metric])}
    lossy = []
    for tile in cube.tiles(_value_columns(cube) if with_values else cube.statuses_of(metrics)):
        status = tile.values["status"]
        completed[tile.rows] += _count_trials(status != NOT_RUN)
        is_failed = status == FAILED
        if is_failed.any():
            estimators = tile.rows[0]
            failed[estimators] += by_estimator(is_failed)
        for metric in unscored:
            lacking = (status == DONE) & (tile.values[status_of(metric)] == UNSCORED)
            unscored[metric] += int(np.count_nonzero(lacking))
        if with_values and any(_losses(cube, tile, forms)):
            lossy.append(tile.chunk)
    unscored = {metric: count for metric, count in unscored.items() if count}
    return Census(completed, failed, unscored, lossy)


def _value_columns(cube: Cube) -> list[str]:
    """Return the columns that a done trial can lose, after those that say which it should have."""
    metrics = cube.identity.metrics
    kept = [FORM, *cube.identity.outputs] if FORM in cube.catalog.arrays else []
    return cube.columns([*cube.statuses_of(metrics), *metrics, *kept])


def _losses(
    cube: Cube, tile: Tile, forms: Mapping[int, StoredForm]
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield each column of a tile in which done trials have lost their values, with those trials.

    A missing metric and a kept number may be NaN by right. They are lost only with their chunk.
    """
    is_done = tile.values["status"] == DONE
    for metric in cube.identity.metrics:
        codes = tile.values.get(status_of(metric))
        for column in cube.columns([metric]):
            lost = is_done & np.isnan(tile.values[column])
            if codes is not None:
                lost &= (codes != UNSCORED) if column in tile.absent else (codes == SCORED)
            if lost.any():
                yield column, lost
    for code, stored in forms.items():
        for column in tile.absent.intersection(stored.columns):
            lost = is_done & (tile.values[FORM] == code)
            if lost.any():
                yield column, lost


def by_estimator(counts: NDArray[np.int64 | np.bool_]) -> NDArray[np.int64]:
    """Return the sums over every axis but the first."""
    return np.asarray(counts.sum(axis=tuple(range(1, counts.ndim))))


def _count_trials(chosen: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Return the count along the last axis. NumPy sums in 32 bits faster than in its default 64."""
    return np.asarray(chosen.sum(axis=-1, dtype=np.uint32))


def has_results(cube: Cube) -> Callable[[str], bool]:
    """Return a function that says whether an estimator has a trial that is done.

    The store is read at its first call, and most runs make none.
    """

    @cache
    def done_by_label() -> dict[object, int]:
        return dict(zip(cube.axes["estimator"], census(cube).done.tolist(), strict=True))

    return lambda label: done_by_label().get(label, 0) > 0


def repair(cube: Editor) -> Census:
    """Mark done trials that have lost a value as not run, add to `cube.damage`, and recount."""
    counts = census(cube, with_values=True)
    cube.damage += _lost_status_chunks(cube, counts.completed)
    if counts.lossy or cube.damage:
        stops.reopen(cube, slice(None))
    if counts.lossy:
        for tile in cube.tiles(_value_columns(cube), counts.lossy):
            _take_back(cube, tile)
        counts = census(cube)
    requested = _mended_requested(cube, counts.completed)
    cube.save({"requested": requested, "completed": counts.completed})
    return counts


def _lost_status_chunks(cube: Cube, completed: NDArray[np.int64]) -> list[str]:
    """Return the keys of the chunks of `status` that are gone.

    The store's `completed` can lag behind the true counts, but is ahead only if a chunk is gone.
    """
    status, tiling = cube.array("status"), cube.tiling
    stored = set(status.listing().chunks)
    segment_counts = tiling.segment_counts(cube.per_cell("requested"))
    is_ahead = cube.per_cell("completed") > completed
    expected = [
        tiling.chunk(column, segment)
        for column in np.unique(tiling.column[is_ahead.ravel()])
        for segment in range(segment_counts[column])
    ]
    return [status.key(chunk) for chunk in expected if chunk not in stored]


def _take_back(cube: Editor, tile: Tile) -> None:
    """Mark the trials whose values are lost as not run."""
    status = cube.array("status")
    (codes,) = status.editable([tile.chunk])
    for column, lost in _losses(cube, tile, cube.forms()):
        cube.damage.append(cube.array(column).key(tile.chunk))
        codes[corner(lost.shape)][lost] = NOT_RUN
    cube.folder.write({status.key(tile.chunk): status.encoded(codes)})


def _mended_requested(cube: Editor, completed: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `requested`, raised to the last stored trial wherever a chunk of it was lost."""
    requested = cube.per_cell("requested").copy()
    is_short = (requested < completed).ravel()
    if not is_short.any():
        return requested
    is_named = any(key.startswith("requested/") for key in cube.damage)  # as a torn chunk is
    if not is_named:
        files = cube.array("requested").changes(requested, np.maximum(requested, completed))
        cube.damage += list(files)
    for entries in cube.entries([]):
        hidden = entries.only(is_short[entries.rows])
        np.maximum.at(requested.reshape(-1), hidden.rows, hidden.trials + 1)
    return requested


def forget(cube: Editor, label: str) -> None:
    """Drop one estimator's trials, in the reverse of the order in which they were written."""
    estimator = cube.axes["estimator"].index(label)
    chunk_position, position_in_chunk = divmod(estimator, cube.tiling.chunk_shape[0])
    stops.forget(cube, estimator)
    _clear(cube, "completed", estimator)
    for name in reversed(cube.per_trial):  # `status` first
        array = cube.array(name)
        chunks = [chunk for chunk in array.listing().chunks if chunk[0] == chunk_position]
        for chunk, values in zip(chunks, array.editable(chunks), strict=True):
            values[position_in_chunk] = array.fill
            cube.folder.write({array.key(chunk): array.encoded(values)})
    _clear(cube, "requested", estimator)


def _clear(cube: Editor, name: str, estimator: int) -> None:
    counts = cube.per_cell(name).copy()
    counts[estimator] = 0
    cube.save({name: counts})
