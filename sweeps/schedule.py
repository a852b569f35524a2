"""Cut the missing trials into blocks, sized from measured times. Pure bookkeeping."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ratesweep.sweeps.plan import size
from ratesweep.tasks.trials import Span

ATTEMPTS = 3  # for one estimator in one trial whose worker dies
_NODE_LOSS = 0.25  # of an attempt: a node is seldom lost through a trial's fault

_SHORTEST = 0.05  # seconds; a shorter block is mostly Ray's overhead
_MOST_SPANS = 1000


class Block(NamedTuple):
    spans: list[Span]
    losses: float = 0


class Loss(NamedTuple):
    reason: str
    of_node: bool = False


class Schedule:
    """One trial of each cell goes first, to time it. Then the dearest cells go first.

    A worker hands a block in when its time is up, finished or not, so a wrong guess costs little.
    """

    def __init__(self, spans: Iterable[Span], seconds: float, most_trials: int | None) -> None:
        self._seconds, self._most_trials = seconds, most_trials or math.inf
        self._waiting: dict[int, deque[Span]] = defaultdict(deque)
        for span in spans:
            self._waiting[span.cell].append(span)
        self._left = np.zeros(max(self._waiting, default=-1) + 1)  # results, waiting or running
        for cell, own in self._waiting.items():
            self._left[cell] = sum(map(size, own))
        self._cost = np.full(len(self._left), np.nan)  # seconds a result
        self._died = np.zeros(len(self._left), bool)
        self._guess = math.nan  # the same, in the cells that were timed last
        self._untried = deque(self._waiting)
        self._queue: list[tuple[float, int]] = []  # a heap of (rank, cell)
        self._rank: dict[int, float] = {}  # an entry in the heap counts only if it agrees
        self._suspects: deque[Block] = deque()

    def seconds_left(self) -> float:
        """The CPU time still needed. NaN until something has been timed."""
        return float(self._left @ np.where(np.isnan(self._cost), self._guess, self._cost))

    def has_tried(self, cells: int) -> bool:
        """Whether that many cells, or all, have had a trial."""
        tried = int(np.count_nonzero(~np.isnan(self._cost) | self._died))
        return tried >= min(cells, len(self._waiting))

    def take(self, fair_share: float) -> Block | None:
        """The next block. `fair_share` shortens the last ones, so that workers end together."""
        if self._suspects:
            return self._suspects.popleft()
        budget = min(self._seconds, max(_SHORTEST, fair_share))
        spans: list[Span] = []
        room = self._most_trials
        while (
            budget > 0 and room and len(spans) < _MOST_SPANS and (cell := self._next()) is not None
        ):
            span = self._waiting[cell].popleft()
            timed = not math.isnan(self._cost[cell])
            each = (self._cost[cell] if timed else self._guess) * len(span.estimators)
            count = int(min(len(span.trials), room, math.ceil(budget / each) if timed else 1))
            spans.append(span._replace(trials=span.trials[:count]))
            self._put_back(span._replace(trials=span.trials[count:]))
            budget, room = budget - count * each, room - count
        return Block(spans) if spans else None

    def finish(self, block: Block, finished: Sequence[Span], seconds: Sequence[float]) -> None:
        """Record the times of a block's finished spans, and take back what it did not reach."""
        first = [math.isnan(self._cost[span.cell]) for span in finished]
        for span, spent in zip(finished, seconds, strict=True):
            self._left[span.cell] -= size(span)
            # The latest time, not the mean: a worker's first trial also pays for compilation.
            self._cost[span.cell] = max(spent / size(span), 1e-9)
        if any(first):
            self._guess = float(np.mean([self._cost[span.cell] for span in finished]))
        for index, span in enumerate(block.spans):
            reached = len(finished[index].trials) if index < len(finished) else 0
            self._put_back(span._replace(trials=span.trials[reached:]))

    def lose(self, block: Block, of_node: bool = False) -> Span | None:
        """Retry a block whose worker died, in halves, until the one result to blame is found.

        That result is returned, to be marked failed, once its attempts are used up.
        """
        if parts := _halves(block.spans):
            self._suspects += map(Block, parts)
        elif (losses := block.losses + (_NODE_LOSS if of_node else 1)) < ATTEMPTS:
            self._suspects.append(Block(block.spans, losses))
        else:
            self._left[block.spans[0].cell] -= 1
            self._died[block.spans[0].cell] = True
            return block.spans[0]
        return None

    def _next(self) -> int | None:
        if self._untried:
            return self._untried.popleft()
        while self._queue:
            rank, cell = heapq.heappop(self._queue)
            if self._rank.get(cell) == rank:
                del self._rank[cell]
                return cell
        return None

    def _put_back(self, span: Span) -> None:
        if span.trials:
            self._waiting[span.cell].appendleft(span)
        cost = self._cost[span.cell]
        # Cells within a factor of 4 keep their order, so that a flush touches few chunks.
        rank = math.inf if math.isnan(cost) else -math.floor(math.log(cost, 4))
        if self._waiting[span.cell] and self._rank.get(span.cell) != rank:
            self._rank[span.cell] = rank
            heapq.heappush(self._queue, (rank, span.cell))


def _halves(spans: list[Span]) -> list[list[Span]]:
    if len(spans) > 1:
        return [spans[: len(spans) // 2], spans[len(spans) // 2 :]]
    (span,) = spans
    if half := len(span.trials) // 2:
        return [[span._replace(trials=part)] for part in (span.trials[:half], span.trials[half:])]
    return [[span._replace(estimators=(one,))] for one in span.estimators] if size(span) > 1 else []
