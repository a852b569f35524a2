"""This module scores trials from their kept estimates, and calls no estimator."""

import warnings
from collections.abc import Callable
from itertools import chain
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ratesweep.tasks import global_generators, kept
from ratesweep.tasks.metrics import Metrics
from ratesweep.tasks.protocol import Floats, Value
from ratesweep.tasks.trials import FAILURES, Guard, Study

_WATCH_KEY, _WATCH_TRIAL = b"", 0  # any would do


class KeptTrials(NamedTuple):
    """These are trials of one cell whose estimates and truths have one faithful form."""

    cell: dict[str, Value]
    form: kept.Form
    numbers: Floats
    """An array of (number, trial)."""


class Rescoring(NamedTuple):
    """A rescoring is the work of scoring some kept trials."""

    groups: list[KeptTrials]
    is_repeated: bool = False
    """Whether to score them twice, and so see whether `score` repeats."""


class Rescored(NamedTuple):
    """This is what a rescoring brings back."""

    metrics: Floats
    """An array of (trial, column). A trial that must run again to be scored has infinities."""
    is_random: bool
    """Whether `score` was seen to draw, so that only a whole trial gives its right value."""
    seconds: float
    warning: str | None
    """The first that `score` raised."""


def rescore(study: Study, work: Rescoring, guard: Guard | None = None) -> Rescored:
    """Return the metrics of kept trials, group after group."""
    metrics, generators = Metrics(study.experiment), global_generators.loaded()
    global_generators.seed(generators, _WATCH_KEY, _WATCH_TRIAL)
    began = perf_counter()

    def score_all() -> Floats:
        return np.concatenate([_rows(study, group, metrics, guard) for group in work.groups])

    with warnings.catch_warnings(record=True, action="default", append=True) as raised:
        rows = score_all()
        seconds = perf_counter() - began
        repeats = not work.is_repeated or np.allclose(rows, score_all(), atol=0, equal_nan=True)
    # In a trial, `score` would find a global generator as the estimator had left it.
    has_drawn = global_generators.moved(generators, _WATCH_KEY, _WATCH_TRIAL)
    is_random = bool(has_drawn) or global_generators.loaded() != generators or not repeats
    warning = f"{raised[0].category.__name__}: {raised[0].message}" if raised else None
    return Rescored(rows, is_random, seconds, warning)


def _rows(study: Study, group: KeptTrials, metrics: Metrics, guard: Guard | None) -> Floats:
    rows = np.full((group.numbers.shape[1], len(metrics.columns)), np.inf)
    try:
        score: Callable[..., Any] = study.experiment(**group.cell).score
    except FAILURES:  # the experiment may since have come to refuse a stored cell
        return rows
    if guard:
        score = guard(score)
    if not any(metrics.widths.values()):
        try:
            return _plain_rows(score, group, metrics)
        except FAILURES:
            pass  # find out below which trials are to blame
    estimates, truths = kept.put_together(group.form, group.numbers)
    for row, estimate, truth in zip(rows, estimates, truths, strict=True):
        try:
            row[:] = metrics.row(score(estimate, truth))
        except FAILURES:
            continue
    return rows


def _plain_rows(score: Callable[..., Any], group: KeptTrials, metrics: Metrics) -> Floats:
    """Return the rows of plain metrics with no loop in Python, which would cost as much as `score`.

    Like `Metrics.row`, it reads None as NaN, and raises for what is no real number.
    """
    scores = map(score, *kept.put_together(group.form, group.numbers), strict=True)
    values = map(itemgetter(*metrics.columns), scores)
    flat = chain.from_iterable(values) if len(metrics.columns) > 1 else values
    with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
        return np.fromiter(flat, float).reshape(group.numbers.shape[1], len(metrics.columns))
