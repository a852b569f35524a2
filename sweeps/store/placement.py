"""Where a request lies in a cube, and what the cube already holds of it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.schema import DONE, WARNED
from ratesweep.sweeps.store.chunks import grouped
from ratesweep.sweeps.store.cube import Cube, Entries
from ratesweep.sweeps.store.plan import NOT_ASKED, Request, Stored
from ratesweep.sweeps.store.shards import Shard
from ratesweep.tasks.outcomes import Outcomes
from ratesweep.tasks.protocol import Value


class Placement:
    """The cube need not have every value that is asked for."""

    def __init__(
        self, cube: Cube, request: Request, defaults: Mapping[str, Value] | None = None
    ) -> None:
        """`defaults` is where the cube lies along any axis that it lacks."""
        self._cube, self._request = cube, request
        grid = request.grid
        self.rows = cube.places("requested", request.labels, grid)
        """(estimator, cell)"""
        for (name, values), own in zip(grid.axes.items(), grid.cells.T, strict=True):
            if name not in cube.axes:
                self.rows[:, (np.array(values) != (defaults or {})[name])[own]] = -1

    def stored(self) -> Iterator[Stored]:
        """The status of every trial that is asked for."""
        grid, asked, identity = self._request.grid, self._request.trials, self._cube.identity
        shard = Shard.parse(identity.shard or "1/1")
        firsts = np.zeros(len(grid), np.intp)
        if identity.shard:
            firsts += shard.first_trials(grid.axes, list(grid.cells.T), identity.defaults)
        run = self._cube.tiling.run
        for cells in self._together(self.rows.max(axis=0)):
            for start in range(0, int(asked[:, cells].max()), run):
                cells = cells[asked[:, cells].max(axis=0) > start]
                rows, most = self.rows[:, cells].T, asked[:, cells].T[:, :, None] - start
                status = self._cube.run_of("status", rows.ravel(), start // run)
                status = status.reshape(*rows.shape, run)[:, :, : most.max()]
                places, first = np.arange(status.shape[2]), (firsts[cells] - start) % shard.of
                if identity.shard:
                    places = first[:, None, None] + places[:: shard.of]
                    status = np.take_along_axis(status, places.clip(max=status.shape[2] - 1), 2)
                if places.max() >= (most := most.clip(max=run)).min():
                    status = np.where(places < most, status, np.uint8(NOT_ASKED))
                yield Stored(cells, start + first, shard.of, status)

    def moments(self, metric: str, estimators: Sequence[int], cells: Sequence[int]) -> Moments:
        """Of the trials that were asked for, and of no others: a row for each pair."""
        rows, asked = self.rows[estimators, cells], self._request.trials[estimators, cells]
        moments, run = Moments(len(rows)), self._cube.tiling.run
        for own in self._together(rows):
            for start in range(0, int(asked[own].max()), run):
                own = own[asked[own] > start]
                status, values = (
                    self._cube.run_of(name, rows[own], start // run) for name in ("status", metric)
                )
                counted = (status == DONE) & (np.arange(start, start + run) < asked[own, None])
                moments.add(own, np.where(counted, values, np.nan))
        return moments

    def entries(self, batch: Sequence[Outcomes], metrics: Sequence[str]) -> Entries:
        """`metrics` names the outcomes' columns."""
        spans = [span for outcomes in batch for span in outcomes.spans]
        cell, width, first, step, count = np.transpose(
            [
                (cell, len(estimators), trials.start, trials.step, len(trials))
                for cell, estimators, trials in spans
            ]
        )
        listed = np.array([estimator for span in spans for estimator in span.estimators])
        rows, sizes = self.rows[listed, np.repeat(cell, width)], width * count
        offset = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        trial, slot = np.divmod(offset, np.repeat(width, sizes))
        scores = np.concatenate([outcomes.metrics for outcomes in batch]).T
        values = {
            **dict(zip(metrics, scores, strict=True)),
            "seconds": np.concatenate([outcomes.seconds for outcomes in batch]),
            "status": np.isnan(scores[0]).view(np.uint8) + np.uint8(DONE),  # FAILED is the next
        }
        if any(outcomes.warned_rows for outcomes in batch):
            values[WARNED] = np.concatenate(
                [np.isin(np.arange(len(one.metrics)), one.warned_rows) for one in batch]
            )
        return Entries(
            rows[np.repeat(np.cumsum(width) - width, sizes) + slot],
            np.repeat(first, sizes) + trial * np.repeat(step, sizes),
            values,
        )

    def _together(self, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """Groups of `rows` that share their chunks."""
        columns = -1 - np.arange(len(rows)) // 1024
        columns[rows >= 0] = self._cube.tiling.column[rows[rows >= 0]]
        return [own for _, own in grouped(columns)]
