"""Cut the missing trials into blocks, sized from measured times. Pure bookkeeping."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ratesweep.sweeps.store.plan import size
from ratesweep.tasks.outcomes import Span

ATTEMPTS = 3  # for one estimator in one trial whose worker dies
_NODE_LOSS = 0.25  # of an attempt: a node is seldom lost through a trial's fault

_SHORTEST = 0.05  # seconds; a shorter block is mostly Ray's overhead
_MOST_SPANS = 1000
_UNTIMED_SHARE = 1 / 8  # of a block, by the guess, that goes to a cell which has not been timed


class Block(NamedTuple):
    spans: list[Span]
    losses: float = 0


class Loss(NamedTuple):
    reason: str
    of_node: bool = False


class Schedule:
    """Each cell is timed first, on a few trials. Then the dearest cells go first.

    A worker hands a block in when its time is up, finished or not, so a wrong guess costs little.
    """

    def __init__(self, spans: Iterable[Span], seconds: float, most_trials: int | None) -> None:
        self._seconds, self._most_trials = seconds, most_trials or math.inf
        self._waiting: dict[int, deque[Span]] = defaultdict(deque)
        for span in spans:
            self._waiting[span.cell].append(span)
        # The plan lists cells chunk by chunk, and its last ones tend to have the largest n.
        self._turn = {cell: turn for turn, cell in enumerate(reversed(self._waiting))}
        self._left = {cell: sum(map(size, own)) for cell, own in self._waiting.items()}
        """Results, waiting or running."""
        self._cost: dict[int, float] = {}  # seconds a result
        self._guess = math.nan  # the same, in the cells that were timed last
        self._timed_seconds, self._untimed_results = 0.0, sum(self._left.values())
        self._died: set[int] = set()
        self._rank: dict[int, float] = dict.fromkeys(self._turn, -math.inf)
        self._queue = [(-math.inf, turn, cell) for cell, turn in self._turn.items()]
        """A heap, in which an entry counts only if `_rank` agrees."""
        self._suspects: deque[Block] = deque()

    def seconds_left(self) -> float:
        """The CPU time still needed. NaN until something has been timed."""
        untimed = self._untimed_results and self._untimed_results * self._guess
        return max(self._timed_seconds, 0.0) + untimed

    def has_tried(self, cells: int) -> bool:
        """Whether that many cells, or all, have had a trial."""
        return len(self._cost) + len(self._died - self._cost.keys()) >= min(cells, len(self._turn))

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
            _, estimators, trials = self._waiting[cell].popleft()
            each = self._cost.get(cell, self._guess) * len(estimators)
            share = budget if cell in self._cost else self._seconds * _UNTIMED_SHARE
            count = int(min(len(trials), room, math.ceil(share / each) if each > 0 else 1))
            spans.append(Span(cell, estimators, trials[:count]))
            self._put_back(Span(cell, estimators, trials[count:]), math.inf)
            budget, room = budget - count * each, room - count
        return Block(spans) if spans else None

    def reserve(self, span: Span) -> Block:
        """Take the trials with which a cell begins, as a block that `finish` is to be told of."""
        whole = self._waiting[span.cell].popleft()
        del self._rank[span.cell]
        self._put_back(whole._replace(trials=whole.trials[len(span.trials) :]), -math.inf)
        return Block([span])

    def finish(self, block: Block, finished: Sequence[Span], seconds: Sequence[float]) -> None:
        """Record the times of a block's finished spans, and take back what it did not reach."""
        first = []
        for span, spent in zip(finished, seconds, strict=True):
            # The latest time, not the mean: a worker's first trial also pays for compilation.
            cost = max(spent / size(span), 1e-9)
            first += [cost] * (span.cell not in self._cost)
            self._account(span.cell, size(span), cost)
        if first:
            self._guess = sum(first) / len(first)
        for index, (cell, estimators, trials) in enumerate(block.spans):
            reached = len(finished[index].trials) if index < len(finished) else 0
            self._put_back(Span(cell, estimators, trials[reached:]), -math.inf)

    def lose(self, block: Block, of_node: bool = False) -> Span | None:
        """Retry a block whose worker died, in halves, until the one result to blame is found.

        That result is returned, to be marked failed, once its attempts are used up.
        """
        if parts := _halves(block.spans):
            self._suspects += map(Block, parts)
        elif (losses := block.losses + (_NODE_LOSS if of_node else 1)) < ATTEMPTS:
            self._suspects.append(Block(block.spans, losses))
        else:
            self._account(block.spans[0].cell, 1, None)
            self._died.add(block.spans[0].cell)
            return block.spans[0]
        return None

    def _account(self, cell: int, settled: int, cost: float | None) -> None:
        self._tally(cell, -1)
        self._left[cell] -= settled
        if cost:
            self._cost[cell] = cost
        self._tally(cell, 1)

    def _tally(self, cell: int, sign: int) -> None:
        if cell in self._cost:
            self._timed_seconds += sign * self._left[cell] * self._cost[cell]
        else:
            self._untimed_results += sign * self._left[cell]

    def _next(self) -> int | None:
        while self._queue:
            rank, _, cell = heapq.heappop(self._queue)
            if self._rank.get(cell) == rank:
                del self._rank[cell]
                return cell
        return None

    def _put_back(self, span: Span, untimed_rank: float) -> None:
        """An untimed cell goes last while a block is timing it, and first if that one did not."""
        cell = span.cell
        if span.trials:
            self._waiting[cell].appendleft(span)
        if self._waiting[cell]:
            # Cells within a factor of 4 keep their order, so that a flush touches few chunks.
            cost = self._cost.get(cell)
            rank = -math.floor(math.log(cost, 4)) if cost else untimed_rank
            if self._rank.get(cell) != rank:
                self._rank[cell] = rank
                heapq.heappush(self._queue, (rank, self._turn[cell], cell))


def _halves(spans: list[Span]) -> list[list[Span]]:
    if len(spans) > 1:
        return [spans[: len(spans) // 2], spans[len(spans) // 2 :]]
    (span,) = spans
    if half := len(span.trials) // 2:
        return [[span._replace(trials=part)] for part in (span.trials[:half], span.trials[half:])]
    return [[span._replace(estimators=(one,))] for one in span.estimators] if size(span) > 1 else []
