"""Translate between a run's coordinates and a cube's rows: for statuses, moments and outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, FORM, NOT_RUN, UNSCORED, WARNED
from ratesweep.sweeps.store import outputs, scoring
from ratesweep.sweeps.store.cube import ABSENT, Cube, Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.geometry import grouped
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.missing import NOT_ASKED, Statuses
from ratesweep.sweeps.store.reconciling import Outdated
from ratesweep.sweeps.store.request import Indices, Request, Space
from ratesweep.sweeps.store.shards import Shard
from ratesweep.tasks.kept import Form
from ratesweep.tasks.outcomes import Kept, Outcomes
from ratesweep.tasks.protocol import Value

if TYPE_CHECKING:
    from ratesweep.analysis.measures.moments import Moments

_ABSENT_AT_ONCE = 1024  # rows; arbitrary, and bounds only the memory


def rows_of(cube: Cube, space: Space, cells: Indices, variable: str = "requested") -> Indices:
    """Return the flat indices of these cells in a per-cell variable, as (estimator, cell)."""
    positions = space.positions(cells)
    rows = np.repeat(cube.positions("estimator", space.labels)[:, None], len(cells), axis=1)
    for name in cube.array(variable).dims[1:]:
        along = cube.positions(name, space.axes[name])[positions[name]]
        is_absent = (rows == ABSENT) | (along == ABSENT)
        rows = np.where(is_absent, ABSENT, rows * len(cube.axes[name]) + along)
    return rows


def statuses(
    cube: Cube,
    request: Request,
    outdated: Outdated,
    defaults: Mapping[str, Value],
    once_rescored: bool = False,
) -> Iterator[Statuses]:
    """Yield the status of every trial that is asked for and belongs to the cube's shard.

    Outdated estimators count as not run. So does a done trial that lacks a metric, unless it can be
    scored from what it has kept and the statuses are to be those `once_rescored`. Along an axis
    that it lacks, the cube lies at the value in `defaults`.
    """
    space, identity = request.space, cube.identity
    positions = space.positions(request.cells)
    rows = rows_of(cube, space, request.cells)
    rows[np.isin(space.labels, outdated.estimators)] = ABSENT
    for name in space.axes.keys() - cube.axes.keys():
        is_default = np.array(space.axes[name]) == defaults[name]
        rows[:, ~is_default[positions[name]]] = ABSENT

    shard = Shard.parse(identity.shard or "1/1")
    first_trials = np.zeros(len(request.cells), np.intp)
    if identity.shard:
        first_trials += shard.first_trials(space.axes, list(positions.values()), identity.defaults)

    spared_forms = list(outputs.faithful_forms(cube)) if once_rescored else []
    length = cube.tiling.segment_length
    for cells, segment in _walk(cube, rows.max(axis=0), request.trials.max(axis=0)):
        start = segment * length
        asked = (request.trials[:, cells].T - start).clip(max=length)[:, :, None]
        status = _status(cube, rows[:, cells].T.ravel(), segment, outdated.metrics, spared_forms)
        status = status.reshape(len(cells), len(space.labels), length)[:, :, : asked.max()]
        first = (first_trials[cells] - start) % shard.of
        columns = np.arange(0, status.shape[2], shard.of)
        if identity.shard:
            columns = first[:, None, None] + columns
            status = np.take_along_axis(status, columns.clip(max=status.shape[2] - 1), axis=2)
        if columns.max() >= asked.min():
            status = np.where(columns < asked, status, np.uint8(NOT_ASKED))
        yield Statuses(request.cells[cells], start + first, shard.of, status)


def _status(
    cube: Cube, rows: Indices, segment: int, outdated: Sequence[str], spared_forms: list[int]
) -> NDArray[np.uint8]:
    """Return a segment of `status`, in which a done trial that lacks a metric has not run."""
    status = cube.segment_of("status", rows, segment)
    own_statuses = cube.statuses_of(cube.identity.metrics)
    if outdated or own_statuses:
        lacking = np.full(status.shape, bool(outdated))
        for name in own_statuses:
            lacking |= cube.segment_of(name, rows, segment) == UNSCORED
        if spared_forms:
            is_faithful = np.isin(cube.segment_of(FORM, rows, segment), spared_forms)
            lacking &= ~(is_faithful & outputs.is_vouched_for(cube)[rows, None])
        status[lacking & (status == DONE)] = NOT_RUN
    return status


def moments(cube: Cube, metric: str, rows: Indices, trials: NDArray[np.int64]) -> Moments:
    """Return the moments of the first `trials` in each row, even where the cube has more.

    Those trials must all have ended. A failure's value is NaN, so `status` need not be read.
    """
    from ratesweep.analysis.measures.moments import Moments  # `status` has no need of its SciPy

    totals, length = Moments(len(rows)), cube.tiling.segment_length
    for members, segment in _walk(cube, rows, trials):
        values = cube.segment_of(metric, rows[members], segment)
        is_asked = segment * length + np.arange(length) < trials[members, None]
        totals.add(members, np.where(is_asked, values, np.nan))
    return totals


def _walk(cube: Cube, rows: Indices, trials: NDArray[np.int64]) -> Iterator[tuple[Indices, int]]:
    """Go chunk by chunk through the first `trials` of each row.

    Each step yields the indices of some `rows` that share their chunks, and a segment.
    """
    groups = -1 - np.arange(len(rows)) // _ABSENT_AT_ONCE
    is_present = rows != ABSENT
    groups[is_present] = cube.tiling.column[rows[is_present]]
    for _, members in grouped(groups):
        starts = range(0, int(trials[members].max()), cube.tiling.segment_length)
        for segment, start in enumerate(starts):
            members = members[trials[members] > start]
            yield members, segment


def entries(cube: Cube, space: Space, batch: Sequence[Outcomes], asked: Identity) -> Entries:
    """Return the outcomes of a sweep as the cube's entries, without what they have kept."""
    values = scoring.as_columns(asked, np.concatenate([outcomes.metrics for outcomes in batch]))
    values["seconds"] = np.concatenate([outcomes.seconds for outcomes in batch])
    is_failed = np.concatenate([outcomes.is_failed for outcomes in batch])
    values["status"] = np.where(is_failed, np.uint8(FAILED), np.uint8(DONE))
    if any(outcomes.warned_rows for outcomes in batch):
        values[WARNED] = np.concatenate([_is_warned(outcomes) for outcomes in batch])
    rows, trials = _rows_and_trials(cube, space, batch)
    return Entries(rows, trials, values)


def kept_columns(cube: Editor, batch: Sequence[Outcomes]) -> scoring.Columns:
    """Return the columns of what the same entries have kept."""
    by_form: dict[Form, list[Kept]] = {}
    count = 0
    for outcomes in batch:
        for part in outcomes.kept:
            by_form.setdefault(part.form, []).append(part._replace(rows=count + part.rows))
        count += len(outcomes.metrics)
    joined = [
        Kept(
            form,
            rows=np.concatenate([part.rows for part in parts]),
            numbers=np.concatenate([part.numbers for part in parts]),
        )
        for form, parts in by_form.items()
    ]
    return outputs.as_columns(cube, joined, count)


def _is_warned(outcomes: Outcomes) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(outcomes.metrics)), outcomes.warned_rows)


def _rows_and_trials(
    cube: Cube, space: Space, batch: Sequence[Outcomes]
) -> tuple[Indices, Indices]:
    """Return the row and trial of each result. They come by span, then trial, then estimator."""
    spans = [span for outcomes in batch for span in outcomes.spans]
    widths = np.array([len(span.estimators) for span in spans])
    sizes = widths * [len(span.trials) for span in spans]

    def for_each_result(by_span: Sequence[int] | Indices) -> Indices:
        return np.repeat(by_span, sizes)

    index_in_span = np.arange(sizes.sum()) - for_each_result(np.cumsum(sizes) - sizes)
    nth_trial, nth_estimator = np.divmod(index_in_span, for_each_result(widths))
    starts = for_each_result([span.trials.start for span in spans])
    steps = for_each_result([span.trials.step for span in spans])

    # The rows of each span's estimators, span after span.
    estimators = [estimator for span in spans for estimator in span.estimators]
    span_of_each = np.repeat(np.arange(len(spans)), widths)
    rows = rows_of(cube, space, np.array([span.cell for span in spans]))[estimators, span_of_each]
    first_of_span = for_each_result(np.cumsum(widths) - widths)
    trials = starts + steps * nth_trial.astype(np.intp)
    return rows[first_of_span + nth_estimator], trials
