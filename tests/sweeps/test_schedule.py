from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratesweep.sweeps.executors.protocol import Loss
from ratesweep.sweeps.run.schedule import Schedule
from ratesweep.sweeps.store.missing import Statuses, subtract
from ratesweep.sweeps.store.request import Request, Space
from ratesweep.tasks.outcomes import Span

SPACE = Space(["a", "b", "c"], {"n": [1, 2, 3, 4]})
REQUEST = Request(SPACE, np.arange(4), np.full((3, 4), 10_000), np.zeros(4), {})


def results(spans):
    return Counter((s.cell, e, trial) for s in spans for e in s.estimators for trial in s.trials)


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 0.9]), st.sampled_from([None, 1, 7]))
def test_each_missing_result_is_settled_exactly_once(seed, stored, most):
    """Work is added late, and blocks end in any order, run out of time or lose their worker."""
    rng = np.random.default_rng(seed)
    status = rng.choice(3, (4, 3, 20), p=[1 - stored, stored / 2, stored / 2]).astype(np.uint8)
    todo = subtract(Statuses(np.arange(4), [k] * 4, 1, status[:, :, k : k + 8]) for k in (0, 8, 16))
    assert (todo.done, todo.failed) == ((status == 1).sum(), (status == 2).sum())
    schedule, running, settled = Schedule(SPACE, 1.0, most), [], []
    late = todo.spans[::2]
    schedule.add(REQUEST, todo.spans[1::2])
    while True:
        if late:
            schedule.add(REQUEST, [late.pop()])
        while len(running) < 4 and (block := schedule.take(workers=1)):
            assert most is None or sum(len(span.trials) for span in block.spans) <= most
            running.append(block)
        if not running:
            break
        block = running.pop(rng.integers(len(running)))
        if rng.random() < 0.2:
            settled += filter(None, [schedule.lose(block, Loss("died"))])
            continue
        *whole, last = block.spans[: rng.integers(len(block.spans)) + 1]
        finished = [*whole, last._replace(trials=last.trials[: rng.integers(len(last.trials)) + 1])]
        schedule.finish(block, finished, rng.lognormal(-3, 2, len(finished)))
        settled += finished
    assert results(settled) == Counter(map(tuple, np.argwhere(status == 0).tolist()))
    assert [pair for pair in np.ndindex(3, 4) if schedule.is_pending(*pair)] == []


def test_blocks_are_sized_from_measured_times_with_the_dearest_first():
    costs = [0.001, 0.1, 0.01]
    schedule = Schedule(SPACE, 1.0, None)
    schedule.add(REQUEST, [Span(cell, (0,), range(10_000)) for cell in range(3)])
    for block in [schedule.take(workers=1) for _ in costs]:
        (span,) = block.spans
        assert len(span.trials) == 1
        schedule.finish(block, [span], [costs[span.cell]])
    assert schedule.seconds_left() == pytest.approx(9999 * sum(costs))
    assert schedule.take(workers=1).spans == [Span(1, (0,), range(1, 11))]
    # The 1,110 s that are left, in four blocks for each worker, make blocks of 0.19 s.
    assert schedule.take(workers=1500).spans == [Span(1, (0,), range(11, 13))]


def test_missing_shards_take_a_span_each_however_many_trials():
    status = np.tile(np.isin(np.arange(10_000) % 10, [2, 7], invert=True), (1, 2, 1)).astype("u1")
    parts = (Statuses([0], [k], 1, status[:, :, k : k + 128]) for k in range(0, 9984, 128))
    spans = subtract(parts).spans
    assert [trial for span in spans for trial in span.trials] == list(range(2, 9984, 5))
    assert len(spans) == 1
