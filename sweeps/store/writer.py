"""The one writer. Values are made durable before `status` says that they are done."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.layout import DONE, FAILED, NOT_RUN, THEORY
from ratesweep.sweeps.grid import check_cube
from ratesweep.sweeps.plan import Stored
from ratesweep.sweeps.spec import Sweep
from ratesweep.sweeps.store import arrays, chunks, files
from ratesweep.sweeps.store.identity import Identity, reconcile
from ratesweep.tasks.errors import unknown
from ratesweep.tasks.trials import Failure, Outcomes

_FLUSH_SECONDS = (2.0, 8.0)  # the least and the most between flushes
_MOST_BUFFERED = 2**19  # results
_FAILURES_KEPT = 10  # for each estimator


@contextmanager
def writing(sweep: Sweep, *, redo: Sequence[str], keep: bool) -> Iterator["Writer"]:
    """The sweep's store: made if need be, locked, and grown to hold what the sweep asks for."""
    for label in redo:
        if label not in sweep.labels:
            raise unknown("estimator to redo:", label, sweep.labels)
    if files.is_vacant(sweep.store):
        lengths = {name: len(axis) for name, axis in _axes(sweep).items()}
        arrays.create(sweep.store, sweep.identity, lengths, sweep.trials)
    files.check_is_store(sweep.store)
    with files.sole_writer(sweep.store):
        yield Writer(sweep, redo, keep)


def _axes(sweep: Sweep) -> dict[str, Sequence[Any]]:
    return {"estimator": sweep.labels, **sweep.grid.axes}


class Writer:
    def __init__(self, sweep: Sweep, redo: Sequence[str], keep: bool) -> None:
        self._sweep = sweep
        self._arrays = arrays.Arrays(sweep.store)
        self._torn: list[str] = []
        self._buffer: list[Outcomes] = []
        self._buffered = 0
        self._flush_at = time.monotonic() + _FLUSH_SECONDS[0]

        stored = Identity.from_attributes(self._arrays.attributes)
        identity, stale = reconcile(stored, sweep.identity, self._has_results, redo, keep)
        asked = _axes(sweep)
        axes = {
            name: list(dict.fromkeys([*self._arrays.axis(name), *asked[name]]))
            for name in ("estimator", *identity.parameters)
        }
        check_cube([len(axis) for axis in axes.values()])
        # Nothing has been written so far, so a refusal leaves the store as it was.
        for label in stale:
            self._forget(label)
        self._arrays.annotate(identity.attributes())
        self._arrays.grow(axes, sweep.trials, list(sweep.theory))

        places = {name: {value: at for at, value in enumerate(axes[name])} for name in axes}
        moved = {name: np.array([places[name][value] for value in asked[name]]) for name in axes}
        own = dict(zip(sweep.grid.axes, sweep.grid.cells.T, strict=True))
        self._estimators = moved["estimator"]
        """The store's position for each of the sweep's estimators."""
        self._cells = np.transpose([moved[name][own[name]] for name in identity.parameters])
        """The store's positions for each of the sweep's cells."""
        self._metrics = identity.metrics
        self._request()

    def repair(self) -> list[str]:
        """Mark done trials that have lost a value as not run, and recount. Names the damage."""
        requested, status = self._read_all("requested"), self._arrays["status"]
        completed = np.zeros_like(requested)
        for chunk in chunks.occupied(status, requested):
            where, codes = chunks.region(chunk, status.chunks), self._read("status", chunk)
            for metric in self._metrics if codes.any() else ():
                if (lost := (codes == DONE) & np.isnan(self._read(metric, chunk))).any():
                    self._torn.append(chunks.name(self._arrays[metric], chunk))
                    codes[lost] = NOT_RUN
                    status[where] = codes
            completed[where[:-1]] += np.count_nonzero(codes, axis=-1)
        self._write_all("completed", completed)
        return list(dict.fromkeys(self._torn))

    def stored(self) -> Iterator[Stored]:
        """The status of every trial that the sweep asks for."""
        status = self._arrays["status"]
        _, *shape, run = status.chunks
        for column, rows in chunks.grouped(self._cells, shape):
            inside = tuple((self._cells[rows] % shape).T)
            for first in range(0, self._sweep.trials, run):
                trials = slice(first, min(first + run, self._sweep.trials))
                codes = np.asarray(status[(slice(None), *chunks.region(column, shape), trials)])
                yield Stored(
                    rows, first, codes[(self._estimators[:, None], *inside)].swapaxes(0, 1)
                )

    def add(self, outcomes: Outcomes) -> None:
        self._buffer.append(outcomes)
        self._buffered += len(outcomes.metrics)

    def flush_if_due(self) -> None:
        if self._buffered >= _MOST_BUFFERED or time.monotonic() >= self._flush_at:
            self.flush()

    def flush(self) -> None:
        began = time.monotonic()
        batch, self._buffer, self._buffered = self._buffer, [], 0
        if batch:
            self._keep_failures([failure for outcomes in batch for failure in outcomes.failures])
            self._write(batch)
        ended = time.monotonic()
        self._flush_at = ended + float(np.clip(10 * (ended - began), *_FLUSH_SECONDS))

    def _write(self, batch: list[Outcomes]) -> None:
        points = self._points(batch)
        metrics = np.concatenate([outcomes.metrics for outcomes in batch])
        columns = {
            **dict(zip(self._metrics, metrics.T, strict=True)),
            "seconds": np.concatenate([outcomes.seconds for outcomes in batch]),
            "status": np.where(np.isnan(metrics[:, 0]), FAILED, DONE),  # last: it is the commit
        }
        shape = self._arrays["status"].chunks
        for chunk, rows in chunks.grouped(points, shape):
            inside = tuple((points[rows] % shape).T)
            for name, values in columns.items():
                block = self._read(name, chunk)
                block[inside] = values[rows]
                self._arrays[name][chunks.region(chunk, shape)] = block
        completed = self._arrays["completed"]
        for chunk, rows in chunks.grouped(points[:, :-1], completed.chunks):
            block = self._read("completed", chunk)
            np.add.at(block, tuple((points[rows, :-1] % completed.chunks).T), 1)
            completed[chunks.region(chunk, completed.chunks)] = block

    def _points(self, batch: list[Outcomes]) -> NDArray[np.intp]:
        """(row, dimension): where each row of the batch goes."""
        spans = [span for outcomes in batch for span in outcomes.spans]
        cell, width, first, trials = np.transpose(
            [(s.cell, len(s.estimators), s.trials.start, len(s.trials)) for s in spans]
        )
        listed = np.array([estimator for span in spans for estimator in span.estimators])
        owner = np.repeat(np.arange(len(spans)), width * trials)
        offset = np.arange(len(owner)) - (np.cumsum(width * trials) - width * trials)[owner]
        trial, slot = np.divmod(offset, width[owner])
        estimator = self._estimators[listed[(np.cumsum(width) - width)[owner] + slot]]
        return np.column_stack([estimator, self._cells[cell[owner]], first[owner] + trial])

    def _request(self) -> None:
        """Record what is asked, and the theory for it, before any result: readers skip the rest."""
        asked = (self._estimators[:, None], *self._cells.T)
        requested = self._read_all("requested")
        requested[asked] = np.maximum(requested[asked], self._sweep.trials)
        self._write_all("requested", requested)
        for name in filter(self._arrays.__contains__, THEORY.values()):
            values, new = self._read_all(name), self._sweep.theory.get(name, np.nan)
            old = values[asked]
            # If the theory has been edited, the old one must not live on in the other cells.
            edited = (~np.isnan(old) & ~np.isclose(old, new, rtol=1e-9, atol=0)).any(axis=1)
            values[self._estimators[edited]] = np.nan
            values[asked] = new
            self._write_all(name, values)

    def _chunks_of(self, label: str) -> Iterator[tuple[chunks.Chunk, int]]:
        """The chunks that hold an estimator's trials, and its position inside them."""
        if label in (labels := self._arrays.axis("estimator")):
            status = self._arrays["status"]
            layer, inside = divmod(labels.index(label), status.chunks[0])
            for chunk in chunks.occupied(status, self._read_all("requested")):
                if chunk[0] == layer:
                    yield chunk, inside

    def _has_results(self, label: str) -> bool:
        own = self._chunks_of(label)
        return any((self._read("status", chunk)[inside] == DONE).any() for chunk, inside in own)

    def _forget(self, label: str) -> None:
        for chunk, inside in self._chunks_of(label):
            for name in ("status", "seconds", *self._sweep.identity.metrics):  # status first
                array, block = self._arrays[name], self._read(name, chunk)
                block[inside] = array.fill_value
                array[chunks.region(chunk, array.chunks)] = block
        if label in (labels := self._arrays.axis("estimator")):
            self._arrays["requested"][labels.index(label)] = 0
        kept = [failure for failure in self._failures() if failure["estimator"] != label]
        self._arrays.annotate({"failures": json.dumps(kept)})

    def _failures(self) -> list[Failure]:
        return list(json.loads(self._arrays.attributes["failures"]))

    def _keep_failures(self, new: list[Failure]) -> None:
        kept = self._failures()
        for failure in new:
            known = [old["error"] for old in kept if old["estimator"] == failure["estimator"]]
            if len(known) < _FAILURES_KEPT and failure["error"] not in known:
                kept.append(failure)
        self._arrays.annotate({"failures": json.dumps(kept)})

    def _read(self, name: str, chunk: chunks.Chunk) -> NDArray[Any]:
        return chunks.read(self._arrays[name], chunk, self._torn)

    def _read_all(self, name: str) -> NDArray[Any]:
        return chunks.read_all(self._arrays[name], self._torn)

    def _write_all(self, name: str, values: NDArray[Any]) -> None:
        if not np.array_equal(self._read_all(name), values, equal_nan=True):
            self._arrays[name][...] = values
