"""Count what a store holds from `status` itself, and take back what it has lost or must forget."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, NOT_RUN
from ratesweep.sweeps.store import stops
from ratesweep.sweeps.store.chunks import Chunk
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.editor import Editor


class Census(NamedTuple):
    completed: NDArray[np.int64]
    """By estimator and cell."""
    failed: NDArray[np.int64]
    """By estimator."""
    lost: list[tuple[str, Chunk]]
    """The metrics' chunks that lack the value of a trial that is done."""


def census(cube: Cube, metrics: Sequence[str] = ()) -> Census:
    completed, failed = np.zeros(cube.shape, np.int64), np.zeros(cube.shape[0], np.int64)
    lost = []
    for chunk, (status, *others) in cube.scan(metrics):
        if status is None:
            continue
        region = cube.tiling.region(chunk)
        own = status[tuple(slice(part.stop - part.start) for part in region)]
        counts = own.sum(axis=-1, dtype=np.uint32)
        if status.max() == FAILED:
            failures = np.count_nonzero(own == FAILED, axis=-1)
            failed[region[0]] += failures.reshape(len(own), -1).sum(axis=1)
            counts = counts - failures
        completed[region] += counts
        for metric, values in zip(metrics, others, strict=True):
            if ((status == DONE) & (True if values is None else np.isnan(values))).any():
                lost.append((metric, chunk))
    return Census(completed, failed, lost)


def has_results(cube: Cube) -> Callable[[str], bool]:
    """Whether an estimator has a trial that is done. The store is read only if that is asked."""

    @cache
    def labels() -> list[object]:
        completed, failed, _ = census(cube)
        done = completed.sum(axis=tuple(range(1, completed.ndim))) > failed
        return [label for label, own in zip(cube.axes["estimator"], done, strict=True) if own]

    return lambda label: label in labels()


def repair(cube: Editor) -> None:
    """Mark done trials that have lost a value as not run, and recount. Adds to `cube.damage`."""
    status, found = cube.array("status"), census(cube, cube.identity.metrics)
    # `completed` can lag, but is ahead only if a chunk of `status` is gone.
    stored = set(status.listed()[0])
    runs = cube.tiling.runs(cube.cells("requested"))
    for column in np.unique(
        cube.tiling.column[(cube.cells("completed") > found.completed).ravel()]
    ):
        chunks = [cube.tiling.chunk(column, run) for run in range(runs[column])]
        cube.damage += [status.key(chunk) for chunk in chunks if chunk not in stored]
    if found.lost or cube.damage:
        stops.reopen(cube, slice(None))
    for metric, chunk in found.lost:
        cube.damage.append(cube.array(metric).key(chunk))
        (codes,), (values,) = status.editable([chunk]), cube.array(metric).editable([chunk])
        codes[(codes == DONE) & np.isnan(values)] = NOT_RUN
        cube.folder.write({status.key(chunk): status.encoded(codes)})
    found = census(cube) if found.lost else found
    requested = cube.cells("requested").copy()
    if (hidden := (found.completed > requested).ravel()).any():
        if not any(key.startswith("requested/") for key in cube.damage):
            cube.damage += cube.array("requested").changes(
                requested, found.completed.clip(requested)
            )
        for rows, trials, _ in cube.entries():
            np.maximum.at(requested.reshape(-1), rows[hidden[rows]], trials[hidden[rows]] + 1)
    cube.save({"requested": requested, "completed": found.completed})


def forget(cube: Editor, label: str) -> None:
    """Drop one estimator's trials."""
    position = cube.axes["estimator"].index(label)
    layer, inside = divmod(position, cube.tiling.chunks[0])
    stops.forget(cube, position)
    _clear(cube, "completed", position)
    for name in reversed(cube.per_trial):  # `status` first
        array = cube.array(name)
        chunks = [chunk for chunk in array.listed()[0] if chunk[0] == layer]
        for chunk, block in zip(chunks, array.editable(chunks), strict=True):
            block[inside] = array.fill
            cube.folder.write({array.key(chunk): array.encoded(block)})
    _clear(cube, "requested", position)


def _clear(cube: Editor, name: str, position: int) -> None:
    counts = cube.cells(name).copy()
    counts[position] = 0
    cube.save({name: counts})
