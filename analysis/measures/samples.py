"""The values that an expression takes in the trials of some cells, in bounded memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures.counts import Counts, with_warnings
from ratesweep.analysis.measures.expressions import Expression
from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.names import axis_of, with_arrays_aligned
from ratesweep.analysis.measures.slabs import RequestedCells, Rows, Slab
from ratesweep.tasks.protocol import Floats


class Sample:
    """A sample is some rows' values, in pieces of (row, trial). A NaN is no value.

    It can be gone through again and again. One that is `held` is a single piece, which is made
    once. Any other is made anew each time.
    """

    def __init__(self, make: Callable[[], Iterable[Floats]], rows: int, *, held: bool) -> None:
        self.rows, self.held = rows, held
        self._make = make
        self._pieces: list[Floats] = []
        self._moments: Moments | None = None

    def __iter__(self) -> Iterator[Floats]:
        if not self.held:
            return iter(self._make())
        if not self._pieces:
            self._pieces = list(self._make())
        return iter(self._pieces)

    def map(self, function: Callable[..., Floats], *others: Sample) -> Sample:
        """Return a function of these values and of the others', trial by trial."""
        return Sample(lambda: map(function, self, *others, strict=True), self.rows, held=self.held)

    def beside(self, other: Sample) -> Sample:
        """Return the values of those trials that have one in the other sample too."""
        return self.map(lambda own, others: np.where(np.isnan(others), np.nan, own), other)

    def total(self) -> Floats:
        """Return the sum of each row."""
        return sum((np.nansum(piece, axis=1) for piece in self), np.zeros(self.rows))

    def moments(self) -> Moments:
        """Return each row's moments, which are worked out once."""
        if self._moments is None:
            self._moments = Moments(self.rows)
            for piece in self:
                self._moments.add(np.arange(self.rows), piece)
        return self._moments


class Source:
    """The source reads the variables that some expressions need, a batch of rows at a time."""

    def __init__(self, results: xr.Dataset, expressions: Sequence[Expression]) -> None:
        results = with_arrays_aligned(results, expressions)
        self.cells = RequestedCells(results, axis_of(results, *expressions))
        self.table = self.cells.table()
        names = dict.fromkeys(name for expression in expressions for name in expression.names)
        per_trial = [name for name in names if "trial" in results[name].dims]
        self.variables = with_warnings(results, per_trial)

    def batches(self) -> Iterator[Batch]:
        return (Batch(self, rows) for rows in self.cells.groups())

    def is_binary(self, expression: Expression) -> bool:
        """Return whether the expression is 0 or 1 in every trial of every cell."""
        pieces = (piece for batch in self.batches() for piece in batch.sample(expression))
        return all(((piece == 0) | (piece == 1) | np.isnan(piece)).all() for piece in pieces)


class Batch:
    """A batch is all the trials of some rows, or those of another estimator in the same cells."""

    def __init__(self, source: Source, rows: Rows, estimator: int | None = None) -> None:
        self.rows = rows
        self._source = source
        read = partial(source.cells.slab, rows, names=source.variables, estimator=estimator)
        self._slabs = _Slabs(read, source.cells.spans(rows, source.variables))
        self._others: dict[int, Batch] = {}

    @property
    def table(self) -> pd.DataFrame:
        """Return the estimator and the parameters of each row."""
        return self._source.table.iloc[self.rows]

    def beside(self, estimator: int) -> Batch:
        """Return the same cells and trials of the estimator at this position."""
        if estimator not in self._others:
            self._others[estimator] = Batch(self._source, self.rows, estimator)
        return self._others[estimator]

    def sample(self, expression: Expression) -> Sample:
        """Return an expression's values."""
        per_row = {
            name: self.table[schema.column(name)].to_numpy(float)[:, None]
            for name in expression.names
            if name not in self._source.variables
        }

        def evaluate(slab: Slab) -> Floats:
            values = expression.evaluate(slab.values | per_row)
            if len(per_row) < len(expression.names):
                return values
            return np.where(slab.status == schema.DONE, values, np.nan)

        return Sample(lambda: map(evaluate, self._slabs), len(self.rows), held=self._slabs.held)

    def counts(self, names: Sequence[str]) -> Counts:
        """Return the counts of the trials, for a value that is made of these variables."""
        counts = Counts(self._source.cells.awaited[self.rows], names)
        for slab in self._slabs:
            counts.add(np.arange(len(self.rows)), slab)
        return counts


class _Slabs:
    """The slabs of a batch are read once, so every pass sees the same trials of a live store.

    One is in memory. If there are more, they wait in a temporary file.
    """

    def __init__(self, read: Callable[[slice], Slab], spans: list[slice]) -> None:
        self._read, self._spans = read, spans
        self.held = len(spans) == 1
        self._latest: tuple[int, Slab] | None = None
        self._offsets: dict[int, int] = {}

    def __iter__(self) -> Iterator[Slab]:
        for index in range(len(self._spans)):
            if self._latest is None or self._latest[0] != index:
                self._latest = index, self._fetch(index)
            yield self._latest[1]

    def _fetch(self, index: int) -> Slab:
        if index in self._offsets:
            self._file.seek(self._offsets[index])
            slab: Slab = pickle.load(self._file)
            return slab
        slab = self._read(self._spans[index])
        if not self.held:
            self._offsets[index] = self._file.seek(0, os.SEEK_END)
            pickle.dump(slab, self._file)
        return slab

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, file.close)
        return file
