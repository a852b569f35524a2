"""What the loop needs of a design, and what the designs share."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import THEORY
from ratesweep.sweeps.spec.survey import Survey
from ratesweep.sweeps.store.request import Extent, Indices, Request, Space
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats

type IsPending = Callable[[int, int], bool]
"""Whether trials of an estimator in a cell are still waiting or running."""


class Design(Protocol):
    """A design decides which trials a run asks for. It runs none, and writes no result."""

    space: Space
    """The estimators and cells that its requests may name."""
    extent: Extent
    """What the chunks of a new store should suit."""

    def resume(self, store: Store) -> None:
        """Take up any state that an earlier run has saved."""

    def is_ready(self, is_pending: IsPending) -> bool:
        """Return whether `next_request` has anything to decide."""

    def next_request(self, store: Store, is_pending: IsPending) -> Request | None:
        """Return more trials to ask for, if any. All that are not pending are in the store."""

    def declare_and_save(self, store: Store, requests: Sequence[Request]) -> None:
        """Declare the requests that it has made since the last call, and save its state."""

    def count_failed(self, store: Store) -> int:
        """Return how many results are stored as failed in the cells that it may ask for."""

    def stage(self) -> str:
        """Return how far it has got, or nothing if the progress line can give the time left."""


class MemoryLimit(NamedTuple):
    """The most memory that one trial may take."""

    bytes: float = math.inf
    is_of_cluster: bool = False


def surveyed_request(
    space: Space, cells: Indices, trials: NDArray[np.int64], surveys: Iterable[Survey]
) -> Request:
    """Return a request with the memory and the theory from `surveys`, which has one a cell."""
    memory = np.zeros(len(cells))
    by_term: dict[str, Floats] = {}
    for column, survey in enumerate(surveys):
        memory[column] = survey.memory
        for estimator, rate in survey.rates.items():
            for term, value in rate.items():
                if term not in by_term:
                    if term not in THEORY:
                        raise unknown("term of a theory:", term, THEORY)
                    by_term[term] = np.full(trials.shape, math.nan)
                by_term[term][estimator, column] = cast(float, value)
    theory = {THEORY[term]: values for term, values in by_term.items()}
    return Request(space, cells, trials, memory, theory)
