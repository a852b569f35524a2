"""Cut the missing trials into blocks, sized from measured times. Pure bookkeeping."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from ratesweep.sweeps.executors.protocol import Block, Loss
from ratesweep.sweeps.store.missing import results_in
from ratesweep.sweeps.store.request import Request, Space
from ratesweep.tasks.outcomes import Span

ATTEMPTS = 3  # for one estimator in one trial whose worker dies; arbitrary
_NODE_LOSS = 0.25  # of an attempt: a node is seldom lost through a trial's fault

# These bound the overhead and the idle time, which the `sweeps` benchmark measures.
_SHORTEST_BLOCK = 0.05  # seconds; a shorter one is mostly Ray's overhead
_MOST_SPANS = 1000  # in a block
_UNTIMED_SHARE = 1 / 8  # of a block, by the guess, that goes to a cell which has not been timed
_LAST_BLOCKS = 4  # for each worker, into which the end of the work is cut so that all end together

_FIRST, _LAST = -math.inf, math.inf  # ranks in the queue


@dataclass(slots=True)
class _Backlog:
    """What is left to do in one cell, and what is known of its cost."""

    memory: float
    pending: list[int]
    """The trials that are waiting or running, by estimator."""
    turn: int = 0
    """Its place among the cells of equal rank."""
    rank: float | None = None
    """Its rank in the queue, or None if it is not queued."""
    waiting: list[Span] = field(default_factory=list)
    """The spans that no block has taken. The next one is at the end."""
    cost: float | None = None
    """The seconds that one result took, once any has been timed."""


class Schedule:
    """The work that a run has yet to do. More can be added at any time.

    Each cell is timed first, on a few trials. Then the dearest cells go first. A worker hands a
    block in when its time is up, finished or not, so a wrong guess costs little.
    """

    def __init__(self, space: Space, block_seconds: float, block_trials: int | None) -> None:
        self._space = space
        self._block_seconds, self._block_trials = block_seconds, block_trials or math.inf
        self._cells: dict[int, _Backlog] = {}
        self._queue: list[tuple[float, int, int]] = []
        """A heap of (rank, turn, cell). An entry counts only while the cell still has that rank."""
        self._turns = itertools.count()
        self._retries: deque[Block] = deque()
        self._tried: set[int] = set()
        self._guess = math.nan
        """The seconds that one result took in the cells that were timed last."""
        self._timed_seconds = 0.0
        self._untimed_results = 0
        """What is pending: in seconds where the cell has been timed, and in results elsewhere."""

    def add(self, request: Request, spans: Sequence[Span]) -> None:
        """Take on these spans of a request."""
        memories = request.memory_of([span.cell for span in spans]).tolist()
        # The store lists cells chunk by chunk, and its last ones tend to have the largest n.
        for span, memory in zip(reversed(spans), reversed(memories), strict=True):
            if span.cell not in self._cells:
                self._cells[span.cell] = _Backlog(memory, [0] * len(self._space.labels))
            backlog = self._cells[span.cell]
            if not backlog.waiting:
                backlog.turn = next(self._turns)
            self._count(span, +1)
            self._put_back(span, rank_if_untimed=_FIRST)

    def is_pending(self, estimator: int, cell: int) -> bool:
        """Return whether trials of an estimator in a cell are waiting or running."""
        return cell in self._cells and self._cells[cell].pending[estimator] > 0

    def has_waiting(self) -> bool:
        """Return whether `take` has a block to give."""
        return bool(self._retries) or self._next_cell() is not None

    def has_tried(self, cells: int) -> bool:
        """Return whether that many cells, or all, have had a trial."""
        return len(self._tried) >= min(cells, len(self._cells))

    def seconds_left(self) -> float:
        """Return the CPU time still needed, which is NaN until something has been timed."""
        untimed_seconds = self._untimed_results * self._guess if self._untimed_results else 0.0
        return max(self._timed_seconds, 0.0) + untimed_seconds

    def take(self, workers: int) -> Block | None:
        """Return the next block, if any trials are waiting."""
        if self._retries:
            return self._retries.popleft()
        fair_share = self.seconds_left() / workers / _LAST_BLOCKS
        if math.isnan(fair_share) or fair_share < _SHORTEST_BLOCK:
            fair_share = _SHORTEST_BLOCK
        seconds = min(self._block_seconds, fair_share)
        room = self._block_trials
        spans: list[Span] = []
        while seconds > 0 and room > 0 and len(spans) < _MOST_SPANS:
            cell = self._next_cell()
            if cell is None:
                break
            backlog = self._cells[cell]
            trial_seconds = (backlog.cost or self._guess) * len(backlog.waiting[-1].estimators)
            if math.isnan(trial_seconds):  # nothing has been timed, so one trial is the block
                spans.append(self._cut(cell, 1, rank_if_untimed=_LAST))
                break
            share = seconds if backlog.cost else self._block_seconds * _UNTIMED_SHARE
            count = int(min(room, math.ceil(share / trial_seconds)))
            span = self._cut(cell, count, rank_if_untimed=_LAST)
            spans.append(span)
            seconds -= len(span.trials) * trial_seconds
            room -= len(span.trials)
        return self._block(spans) if spans else None

    def reserve(self, span: Span) -> Block:
        """Take the trials with which a cell begins, as a block that `finish` is to be told of."""
        return self._block([self._cut(span.cell, len(span.trials), rank_if_untimed=_FIRST)])

    def finish(self, block: Block, finished: Sequence[Span], seconds: Sequence[float]) -> None:
        """Record the times of a block's finished spans, and take back what it did not reach."""
        first_costs = []
        for span, spent in zip(finished, seconds, strict=True):
            # The latest time, not the mean: a worker's first trial also pays for compilation.
            cost = max(spent / results_in(span), 1e-9)
            if self._cells[span.cell].cost is None:
                first_costs.append(cost)
            self._count(span, -1)
            self._tried.add(span.cell)
            self._set_cost(span.cell, cost)
        if first_costs:
            self._guess = sum(first_costs) / len(first_costs)
        for index, span in enumerate(block.spans):
            reached = len(finished[index].trials) if index < len(finished) else 0
            rest = Span(span.cell, span.estimators, span.trials[reached:])
            self._put_back(rest, rank_if_untimed=_FIRST)

    def lose(self, block: Block, loss: Loss) -> Span | None:
        """Retry a block whose worker died, in halves, until the one result to blame is found.

        That result is returned, to be stored as failed, once its attempts are used up.
        """
        if parts := _halves(block.spans):
            self._retries += map(self._block, parts)
            return None
        attempts = block.attempts_lost + (_NODE_LOSS if loss.of_node else 1)
        if attempts < ATTEMPTS:
            self._retries.append(block._replace(attempts_lost=attempts))
            return None
        (culprit,) = block.spans
        self._count(culprit, -1)
        self._tried.add(culprit.cell)
        return culprit

    def _block(self, spans: list[Span]) -> Block:
        parameters = {span.cell: self._space.cell(span.cell) for span in spans}
        return Block(spans, parameters, max(self._cells[cell].memory for cell in parameters))

    def _next_cell(self) -> int | None:
        """Return the cell at the head of the queue, after dropping entries that no longer count."""
        while self._queue:
            rank, _, cell = self._queue[0]
            if self._cells[cell].rank == rank:
                return cell
            heapq.heappop(self._queue)
        return None

    def _cut(self, cell: int, count: int, rank_if_untimed: float) -> Span:
        """Take up to `count` trials from the next span of a cell."""
        backlog = self._cells[cell]
        _, estimators, trials = backlog.waiting.pop()
        self._put_back(Span(cell, estimators, trials[count:]), rank_if_untimed)
        return Span(cell, estimators, trials[:count])

    def _put_back(self, span: Span, rank_if_untimed: float) -> None:
        """Make a span the next of its cell, unless it is empty, and update the cell's rank.

        A cell that has not been timed goes first, except while a block is timing it.
        """
        backlog = self._cells[span.cell]
        if span.trials:
            backlog.waiting.append(span)
        if not backlog.waiting:
            backlog.rank = None
            return
        # Cells within a factor of 4 keep their order, so that a flush touches few chunks.
        rank = -math.floor(math.log(backlog.cost, 4)) if backlog.cost else rank_if_untimed
        if rank != backlog.rank:
            backlog.rank = rank
            heapq.heappush(self._queue, (rank, backlog.turn, span.cell))

    def _count(self, span: Span, sign: int) -> None:
        """Add a span to what is pending, or with a sign of -1 take it off."""
        backlog = self._cells[span.cell]
        trials = sign * len(span.trials)
        for estimator in span.estimators:
            backlog.pending[estimator] += trials
        if backlog.cost:
            self._timed_seconds += trials * len(span.estimators) * backlog.cost
        else:
            self._untimed_results += trials * len(span.estimators)

    def _set_cost(self, cell: int, cost: float) -> None:
        backlog = self._cells[cell]
        results = sum(backlog.pending)
        if backlog.cost is None:
            self._untimed_results -= results
        self._timed_seconds += results * (cost - (backlog.cost or 0.0))
        backlog.cost = cost


def _halves(spans: list[Span]) -> list[list[Span]]:
    """Split a block by its spans, or else its trials, or else its estimators, if it can be."""
    if len(spans) > 1:
        half = len(spans) // 2
        return [spans[:half], spans[half:]]
    cell, estimators, trials = spans[0]
    if len(trials) > 1:
        half = len(trials) // 2
        return [[Span(cell, estimators, trials[:half])], [Span(cell, estimators, trials[half:])]]
    if len(estimators) > 1:
        return [[Span(cell, (estimator,), trials)] for estimator in estimators]
    return []
