from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratesweep.sweeps.run.schedule import Schedule
from ratesweep.sweeps.store import plan
from ratesweep.tasks.outcomes import Span


def results(spans):
    return Counter((s.cell, e, trial) for s in spans for e in s.estimators for trial in s.trials)


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 0.9]), st.sampled_from([None, 1, 7]))
def test_each_missing_result_is_settled_exactly_once(seed, stored, most):
    """With blocks that end in any order, run out of time or lose their worker."""
    rng = np.random.default_rng(seed)
    status = rng.choice(3, (4, 3, 20), p=[1 - stored, stored / 2, stored / 2]).astype(np.uint8)
    todo = plan.subtract(
        plan.Stored(np.arange(4), [k] * 4, 1, status[:, :, k : k + 8]) for k in (0, 8, 16)
    )
    assert (todo.done, todo.failed) == ((status == 1).sum(), (status == 2).sum())
    schedule, running, settled = Schedule(todo.spans, 1.0, most), [], []
    while True:
        while len(running) < 4 and (block := schedule.take(9.0)):
            assert most is None or sum(len(span.trials) for span in block.spans) <= most
            running.append(block)
        if not running:
            break
        block = running.pop(rng.integers(len(running)))
        if rng.random() < 0.2:
            settled += filter(None, [schedule.lose(block)])
            continue
        *whole, last = block.spans[: rng.integers(len(block.spans)) + 1]
        finished = [*whole, last._replace(trials=last.trials[: rng.integers(len(last.trials)) + 1])]
        schedule.finish(block, finished, rng.lognormal(-3, 2, len(finished)))
        settled += finished
    assert results(settled) == Counter(map(tuple, np.argwhere(status == 0).tolist()))


def test_blocks_are_sized_from_measured_times_with_the_dearest_first():
    costs = [0.001, 0.1, 0.01]
    schedule = Schedule([Span(cell, (0,), range(10_000)) for cell in range(3)], 1.0, None)
    for block in [schedule.take(9.0) for _ in costs]:
        (span,) = block.spans
        assert len(span.trials) == 1
        schedule.finish(block, [span], [costs[span.cell]])
    assert schedule.seconds_left() == pytest.approx(9999 * sum(costs))
    assert schedule.take(9.0).spans == [Span(1, (0,), range(1, 11))]
    assert schedule.take(0.2).spans == [Span(1, (0,), range(11, 13))]


def test_missing_shards_take_a_span_each_however_many_trials():
    status = np.tile(np.isin(np.arange(10_000) % 10, [2, 7], invert=True), (1, 2, 1)).astype("u1")
    parts = (plan.Stored([0], [k], 1, status[:, :, k : k + 128]) for k in range(0, 9984, 128))
    spans = plan.subtract(parts).spans
    assert [trial for span in spans for trial in span.trials] == list(range(2, 9984, 5))
    assert len(spans) == 1
