"""Count what a store holds from `status` itself, and take back what it has lost or must forget."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, NOT_RUN
from ratesweep.sweeps.store import stops
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.geometry import Chunk


class LostChunk(NamedTuple):
    """A metric's chunk that lacks the value of a trial that is done."""

    metric: str
    chunk: Chunk


class Census(NamedTuple):
    """The counts of a store's trials."""

    completed: NDArray[np.int64]
    """The trials that are done or failed, as a per-cell array."""
    failed: NDArray[np.int64]
    """The trials that have failed, by estimator."""
    losses: list[LostChunk]

    @property
    def done(self) -> NDArray[np.int64]:
        """The trials that are done, by estimator."""
        return by_estimator(self.completed) - self.failed


def census(cube: Cube, metrics: Sequence[str] = ()) -> Census:
    """Return the counts of trials, and the losses of the named metrics."""
    completed = np.zeros(cube.shape, np.int64)
    failed = np.zeros(cube.shape[0], np.int64)
    losses = []
    for tile in cube.tiles(metrics):
        status = tile.values["status"]
        completed[tile.rows] += _count_trials(status != NOT_RUN)
        is_failed = status == FAILED
        if is_failed.any():
            estimators = tile.rows[0]
            failed[estimators] += by_estimator(is_failed)
        for metric in metrics:
            if ((status == DONE) & np.isnan(tile.values[metric])).any():
                losses.append(LostChunk(metric, tile.chunk))
    return Census(completed, failed, losses)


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
    counts = census(cube, cube.identity.metrics)
    cube.damage += _lost_status_chunks(cube, counts.completed)
    if counts.losses or cube.damage:
        stops.reopen(cube, slice(None))
    if counts.losses:
        for loss in counts.losses:
            _take_back(cube, loss)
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


def _take_back(cube: Editor, loss: LostChunk) -> None:
    """Mark the trials whose values are lost as not run."""
    status, metric = cube.array("status"), cube.array(loss.metric)
    cube.damage.append(metric.key(loss.chunk))
    (codes,) = status.editable([loss.chunk])
    (values,) = metric.editable([loss.chunk])
    codes[(codes == DONE) & np.isnan(values)] = NOT_RUN
    cube.folder.write({status.key(loss.chunk): status.encoded(codes)})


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
    for entries in cube.entries():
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
