"""The performance measures of Morris, White and Crowther (2019).

Their paper is "Using simulation studies to evaluate statistical methods". Some of its Monte Carlo
errors assume Gaussian estimates, so each is checked against one that does not.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.measures import estimates, frames, paired
from ratesweep.analysis.measures.estimates import Estimate
from ratesweep.analysis.measures.expressions import Expression
from ratesweep.analysis.measures.moments import Z95
from ratesweep.analysis.measures.names import expression_in
from ratesweep.analysis.measures.samples import Batch, Sample, Source
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Floats

_OF_SE = ("model_se", "se_error")
_OF_INTERVAL = ("coverage", "bias_eliminated_coverage", "power")
MEASURES = ("bias", "empirical_se", "mse", "rmse", *_OF_SE, *_OF_INTERVAL, "precision_gain")

# With Gaussian estimates, the log of the two errors' ratio has a spread of about 1.2/√trials. This
# is three times that, and the benchmark `measures` checks the result.
_MOST_DISAGREEMENT = 3.5


class _Inputs(NamedTuple):
    """The inputs are the expressions that say what each trial estimated."""

    estimate: Expression
    truth: Expression
    null: Expression
    se: Expression | None
    ends: list[Expression]
    """The two ends of each trial's interval, or nothing."""


class _Performance(NamedTuple):
    """A performance is one measure in the rows of a batch."""

    name: str
    estimate: Estimate
    inputs: list[Expression]
    published_se: Floats | None = None
    """The paper's Monte Carlo error, if that is not the estimate's own."""


def performance(
    results: xr.Dataset,
    estimate: str = "estimate",
    truth: str | float = "truth",
    se: str | None = None,
    *,
    low: str | None = None,
    high: str | None = None,
    null: str | float = 0,
    baseline: str | None = None,
    measures: Sequence[str] = (),
) -> pd.DataFrame:
    """Return a row for each estimator, cell and performance measure, in the columns of `measure`.

    Each argument up to `null` is a name, an expression or a number. `estimate` and `truth` give
    `bias`, `empirical_se`, `mse` and `rmse`. The estimator's own `se` adds `model_se` and
    `se_error`, in percent. Its interval adds `coverage`, `bias_eliminated_coverage` and `power`,
    the share of intervals that exclude `null`. That interval runs from `low` to `high`, or else is
    estimate ± 1.96 se. If none of those three is given, whichever have those very names are used.
    A `baseline` estimator adds `precision_gain`, in percent. `measures` keeps only those.
    """
    inputs = _inputs(results, estimate, truth, se, low, high, null)
    against = None if baseline is None else paired.Baseline.among(results, baseline)
    shown = _shown(schema.as_list(measures), inputs, has_baseline=against is not None)
    given = [inputs.estimate, inputs.truth, inputs.null, inputs.se, *inputs.ends]
    source = Source(results, [expression for expression in given if expression])
    refuted: dict[str, int] = {}
    uses: dict[str, list[str]] = {}

    def compute(batch: Batch) -> dict[str, frames.Columns]:
        columns: dict[str, frames.Columns] = {}
        for name, found, used, published_se in _performances(batch, inputs, against):
            if name not in shown:
                continue
            if published_se is not None:
                disagreement = abs(np.log(found.se / published_se)) * np.sqrt(found.done)
                is_refuted = disagreement > _MOST_DISAGREEMENT
                refuted[name] = refuted.get(name, 0) + int(is_refuted.sum())
                found = found._replace(se=np.where(is_refuted, found.se, published_se))
            uses[name] = [variable for expression in used for variable in expression.names]
            counts = batch.counts(uses[name])
            columns[name] = {**found.columns(), **counts.columns(found.done)}
        return columns

    computed = frames.over_batches(source, compute)
    parts = [frames.measure_frame(source, name, computed.get(name)) for name in shown]
    table = frames.stacked(results, parts, "measure", uses)
    if not measures:
        table.attrs["notes"] += _notes_on_left_out(shown)
    table.attrs["notes"] += _notes(inputs, shown, refuted)
    return frames.without_zero_counts(table)


def _inputs(
    results: xr.Dataset,
    estimate: str,
    truth: str | float,
    se: str | None,
    low: str | None,
    high: str | None,
    null: str | float,
) -> _Inputs:
    def parsed(role: str, given: str | float) -> Expression:
        try:
            return expression_in(results, str(given))
        except InputError as error:
            raise InputError(f"Say what the {role} is. {error}") from error

    def if_present(*names: str) -> list[Expression]:
        try:
            return [expression_in(results, name) for name in names]
        except InputError:
            return []

    if (low is None) != (high is None):
        raise InputError("An interval has two ends: give both low and high, or neither.")
    errors = [] if se is None else [parsed("se", se)]
    ends = [] if low is None or high is None else [parsed("low", low), parsed("high", high)]
    if not errors and not ends:
        errors, ends = if_present("se"), if_present("low", "high")
    required = parsed("estimate", estimate), parsed("truth", truth), parsed("null", null)
    return _Inputs(*required, se=errors[0] if errors else None, ends=ends)


def _shown(named: list[str], inputs: _Inputs, *, has_baseline: bool) -> list[str]:
    """Return the named measures, or else all that the inputs allow."""
    needs = {} if has_baseline else {"precision_gain": "--baseline"}
    if not inputs.se:
        needs |= dict.fromkeys(_OF_SE, "--se")
    if not inputs.se and not inputs.ends:
        needs |= dict.fromkeys(_OF_INTERVAL, "--se, or --low and --high")
    for name in named:
        if name not in MEASURES:
            raise unknown("performance measure", name, MEASURES)
        if name in needs:
            raise InputError(f"The performance measure {name} needs {needs[name]}.")
    return list(dict.fromkeys(named)) or [name for name in MEASURES if name not in needs]


def _performances(
    batch: Batch, inputs: _Inputs, baseline: paired.Baseline | None
) -> Iterator[_Performance]:
    """Yield the measures that the inputs allow. The truth may differ from trial to trial."""
    of_errors = [inputs.estimate, inputs.truth]
    errors = _errors(batch, inputs)
    bias = estimates.mean(errors, binary=False)
    yield _Performance("bias", bias, of_errors)
    spread = estimates.sd(errors, binary=False)
    yield _Performance("empirical_se", spread, of_errors, spread.value * _gaussian_error(spread))
    mse = estimates.mean_square(errors, binary=False)
    yield _Performance("mse", mse, of_errors)
    rmse = estimates.rms(errors, binary=False)
    yield _Performance("rmse", rmse, of_errors, rmse.value * _delta_error(errors))
    if inputs.se:
        yield from _of_standard_errors(batch.sample(inputs.se), errors, inputs.se, of_errors)
    if inputs.se or inputs.ends:
        yield from _of_intervals(batch, inputs, bias)
    if baseline:
        others = _errors(batch.beside(baseline.position), inputs)
        yield _precision_gain(errors, others, baseline.rows_in(batch), of_errors)


def _errors(batch: Batch, inputs: _Inputs) -> Sample:
    return batch.sample(inputs.estimate).map(np.subtract, batch.sample(inputs.truth))


def _of_standard_errors(
    standard_errors: Sample, errors: Sample, se: Expression, of_errors: list[Expression]
) -> Iterator[_Performance]:
    model = estimates.rms(standard_errors, binary=False)
    yield _Performance("model_se", model, [se], model.value * _delta_error(standard_errors))

    standard_errors, errors = standard_errors.beside(errors), errors.beside(standard_errors)
    spread = estimates.sd(errors, binary=False)
    ratio = _ratio(estimates.rms(standard_errors, binary=False), spread)
    relative = np.hypot(_delta_error(standard_errors), _gaussian_error(spread))
    yield _Performance(
        "se_error", _percent_change(ratio), [se, *of_errors], 100 * ratio.value * relative
    )


def _of_intervals(batch: Batch, inputs: _Inputs, bias: Estimate) -> Iterator[_Performance]:
    if inputs.ends or not inputs.se:
        used = inputs.ends
        low, high = map(batch.sample, used)
    else:
        used = [inputs.estimate, inputs.se]
        centre, se = map(batch.sample, used)
        low = centre.map(lambda centre, se: centre - Z95 * se, se)
        high = centre.map(lambda centre, se: centre + Z95 * se, se)
    truth = batch.sample(inputs.truth)

    def covers(shift: Floats) -> Sample:
        return truth.map(lambda values: values + shift[:, None]).map(_is_inside, low, high)

    yield _share("coverage", truth.map(_is_inside, low, high), [*used, inputs.truth])
    yield _bias_eliminated(covers, bias, [*used, inputs.estimate, inputs.truth])
    rejects = batch.sample(inputs.null).map(_is_inside, low, high).map(lambda inside: 1 - inside)
    yield _share("power", rejects, [*used, inputs.null])


def _bias_eliminated(
    covers: Callable[[Floats], Sample], bias: Estimate, used: list[Expression]
) -> _Performance:
    """Return the coverage of the truth plus the bias. `covers` gives that of any such shift.

    The paper's error takes the bias as known. That is too wide where the estimates are skewed.
    """
    events = covers(bias.value)
    name, share, *_ = _share("bias_eliminated_coverage", events, used)
    reach = 3 * bias.se  # as far as the bias may be off
    change = covers(bias.value + reach).map(np.subtract, covers(bias.value - reach)).moments()
    slope = np.where(reach > 0, change.mean / (2 * reach), 0.0)
    influence = events.map(lambda event, error: event + slope[:, None] * error, bias.influence)
    factor = np.sqrt(influence.moments().variance / events.moments().variance)
    factor = np.where(np.isfinite(factor), factor, 1.0)
    low, high = (share.value + factor * (np.array([share.low, share.high]) - share.value)).clip(
        0, 1
    )
    general = share._replace(se=factor * share.se, low=low, high=high)
    return _Performance(name, general, used, share.se)


def _is_inside(target: Floats, low: Floats, high: Floats) -> Floats:
    is_missing = np.isnan(target) | np.isnan(low) | np.isnan(high)
    return np.where(is_missing, np.nan, (low <= target) & (target <= high))


def _share(name: str, events: Sample, used: list[Expression]) -> _Performance:
    share = estimates.mean(events, binary=True)
    se = np.sqrt((share.value * (1 - share.value)).clip(0) / share.done)
    return _Performance(name, share._replace(se=se), used)


def _precision_gain(
    errors: Sample, of_baseline: Sample, is_baseline: NDArray[np.bool_], used: list[Expression]
) -> _Performance:
    errors, of_baseline = errors.beside(of_baseline), of_baseline.beside(errors)
    ratio = _ratio(estimates.sd(of_baseline, binary=False), estimates.sd(errors, binary=False))
    value, low, high = np.where(is_baseline, 1.0, np.square([ratio.value, ratio.low, ratio.high]))
    correlation = 1 - estimates.decorrelation(errors, of_baseline)
    published = 2 * value * np.sqrt((1 - correlation**2) / (ratio.done - 1))
    se, published = np.where(is_baseline, 0.0, [2 * ratio.value * ratio.se, published])
    gain = _percent_change(ratio._replace(value=value, se=se, low=low, high=high))
    return _Performance("precision_gain", gain, used, 100 * published)


def _ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Return the ratio of two positive estimates from the same trials."""
    ratio = paired.Pair(top, bottom).ratio()
    return ratio._replace(low=ratio.low.clip(0))


def _percent_change(ratio: Estimate) -> Estimate:
    value, low, high = 100 * (np.array([ratio.value, ratio.low, ratio.high]) - 1)
    return ratio._replace(value=value, se=100 * ratio.se, low=low, high=high)


def _gaussian_error(spread: Estimate) -> Floats:
    """Return the relative error of a standard deviation of Gaussian values."""
    return 1 / np.sqrt(2 * (spread.done - 1))


def _delta_error(sample: Sample) -> Floats:
    """Return the relative error of a root mean square, by the delta method."""
    squares = estimates.mean(sample.map(np.square), binary=False)
    return np.where(squares.se == 0, 0.0, squares.se / (2 * squares.value))


def _notes_on_left_out(shown: list[str]) -> list[str]:
    left_out = [name for name in (*_OF_SE, *_OF_INTERVAL) if name not in shown]
    if not left_out:
        return []
    note = f"There is no se, so these are left out: {', '.join(left_out)}. Name one with --se"
    return [f"{note}." if "coverage" in shown else f"{note}, or an interval with --low and --high."]


def _notes(inputs: _Inputs, shown: list[str], refuted: dict[str, int]) -> list[str]:
    notes = []
    shows_interval = any(name in _OF_INTERVAL for name in shown)
    if shows_interval and inputs.ends:
        notes.append("Each interval runs from {} to {}.".format(*(e.text for e in inputs.ends)))
    elif shows_interval and inputs.se:
        notes.append(f"Each interval is {inputs.estimate.text} ± 1.96 {inputs.se.text}.")
    if listed := ", ".join(f"{name} in {count:,}" for name, count in refuted.items() if count):
        notes.append(
            "In some cells the trials refute what the usual Monte Carlo error assumes, so a more "
            f"general one is given: {listed}."
        )
    return notes
