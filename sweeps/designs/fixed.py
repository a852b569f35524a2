"""The design of a fixed grid: it asks once, for the same number of trials in every cell."""

from collections.abc import Sequence

import numpy as np

from ratesweep.analysis.schema import spell
from ratesweep.sweeps.designs.design import IsPending, MemoryLimit, surveyed_request
from ratesweep.sweeps.spec.survey import survey
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.request import Extent, Request
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.errors import InputError


class FixedGrid:
    """A `Design`. Making one builds every cell, which the experiment may refuse."""

    def __init__(self, sweep: Sweep, trials: int, memory: MemoryLimit) -> None:
        self.space = sweep.identity.space(sweep.grid.axes)
        self.extent = Extent({"estimator": sweep.labels, **sweep.grid.axes}, trials)
        cells = self.space.numbers(sweep.grid.cells)
        counts = np.full((len(sweep.labels), len(cells)), trials)
        with sweep.opened() as study:
            surveys = (survey(study, cell, range(len(sweep.labels))) for cell in sweep.grid)
            self.request = surveyed_request(self.space, cells, counts, surveys)
        _check_memory(self.request, memory)
        self._has_asked = False

    def resume(self, store: Store) -> None:
        """A grid has no state but its trials."""

    def is_ready(self, is_pending: IsPending) -> bool:
        return not self._has_asked

    def next_request(self, store: Store, is_pending: IsPending) -> Request | None:
        if self._has_asked:
            return None
        self._has_asked = True
        return self.request

    def declare_and_save(self, store: Store, requests: Sequence[Request]) -> None:
        for request in requests:
            store.lift_limits(request)  # a grid may pass the limit that stopped a search
            store.declare(request)

    def count_failed(self, store: Store) -> int:
        return store.missing(self.request).failed if store.may_have_failures else 0

    def stage(self) -> str:
        return ""


def _check_memory(request: Request, limit: MemoryLimit) -> None:
    need = request.memory.max()
    if need <= limit.bytes:
        return
    cell = request.space.cell(int(request.cells[request.memory.argmax()]))
    needs = f"One trial at {spell(cell)} needs about {need / 1e9:,.1f} GB of memory"
    has = f"has {limit.bytes / 1e9:,.1f} GB."
    if limit.is_of_cluster:
        raise InputError(
            f"{needs}, and the largest node {has} If larger nodes will come, declare them with "
            "cluster.node_memory."
        )
    raise InputError(f"{needs}, and this machine {has}")
