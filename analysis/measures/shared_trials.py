"""How a measure's values along an axis are correlated, since they come from the same trials."""

from functools import cached_property

import numpy as np
import xarray as xr

from ratesweep.analysis.measures.estimates import standardized
from ratesweep.analysis.measures.measure import Measure
from ratesweep.analysis.measures.samples import Batch, Source
from ratesweep.analysis.measures.slabs import Rows
from ratesweep.tasks.protocol import Floats


class SharedTrials:
    """Shared trials are those of a cell, which all its rows along an axis are measured on."""

    def __init__(self, results: xr.Dataset, measure: Measure) -> None:
        self._results, self._measure = results, measure
        self._factors: dict[int, Floats] = {}

    def factor(self, rows: Rows) -> Floats:
        """Return F such that F @ F.T is the correlation of these rows of the measure's table."""
        cells, places = np.divmod(rows, self._source.cells.rows_per_cell)
        blocks = [np.zeros((len(rows), 0))]
        for cell in np.unique(cells).tolist():
            if cell not in self._factors:
                self._factors[cell] = self._factor_of(cell)
            blocks.append(np.where((cells == cell)[:, None], self._factors[cell][places], 0.0))
        return np.hstack(blocks)

    @cached_property
    def _source(self) -> Source:
        return Source(self._results, [self._measure.expression])

    def _factor_of(self, cell: int) -> Floats:
        length = self._source.cells.rows_per_cell
        batch = Batch(self._source, cell * length + np.arange(length))
        correlation = np.zeros((length, length))
        with np.errstate(all="ignore"):
            estimate = self._measure.estimate(batch.sample(self._measure.expression), binary=False)
            for piece in map(np.nan_to_num, standardized(estimate.influence)):
                correlation += piece @ piece.T
        np.fill_diagonal(correlation, 1)  # a row that never varies counts as independent
        variances, directions = np.linalg.eigh(correlation)
        factor: Floats = directions * np.sqrt(variances.clip(0))
        return factor
