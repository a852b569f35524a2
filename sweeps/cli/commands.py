"""A function for each command, which takes its parsed arguments and returns its exit code.

`arguments` says what each command and option is for. Results go to standard output, and notes to
standard error. Each function imports what it needs itself, as the imports are most of a quick
command's time.
"""

import json as json_module  # `json` is an option
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from ratesweep import analysis, sweeps
from ratesweep.analysis import commas
from ratesweep.analysis.measures import tables
from ratesweep.analysis.targets import Target
from ratesweep.sweeps.cli.arguments import FIT_FORMATS, QUERY_FORMATS, TABLE_FORMATS
from ratesweep.sweeps.cli.assignments import parse_limits, parse_prediction, parse_selection
from ratesweep.sweeps.cli.output import chosen_format, write
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ratesweep.sweeps.run.replay import Replayed


def run(sweep: str, overrides: list[str], redo: list[str], keep: bool, retry_failed: bool) -> int:
    from ratesweep.sweeps.run import driver
    from ratesweep.sweeps.run.record import Flags
    from ratesweep.sweeps.spec import loading

    with redirect_stdout(sys.stderr):  # the user's code and Ray both print
        frozen = loading.load(sweep, overrides)
        failed = driver.execute(frozen, Flags(redo, keep, retry_failed))
    from ratesweep.analysis.report import overview

    target = frozen.goal if isinstance(frozen.goal, Target) else None
    print(overview.of_run(sweeps.open(frozen.store), target))
    return 1 if failed else 0


def plan(sweep: str, overrides: list[str], pilot: bool, json: bool) -> int:
    from ratesweep.sweeps.run import forecast as planning
    from ratesweep.sweeps.spec import loading

    with redirect_stdout(sys.stderr):
        forecast = planning.forecast(loading.load(sweep, overrides), pilot)
    print(json_module.dumps(vars(forecast), indent=2) if json else planning.text(forecast))
    return 0


def submit(
    sweep: str,
    overrides: list[str],
    address: str | None,
    redo: list[str],
    keep: bool,
    retry_failed: bool,
) -> int:
    from ratesweep.sweeps.designs import design_of
    from ratesweep.sweeps.executors.cluster.jobs import Server
    from ratesweep.sweeps.spec import config, loading

    flags = [f"--redo={label}" for label in redo]
    if keep:
        flags.append("--keep")
    if retry_failed:
        flags.append("--retry-failed")
    with redirect_stdout(sys.stderr):
        frozen = loading.freeze(given := config.read(sweep, overrides))
        design_of(frozen)  # to refuse here what the job would refuse
        job = Server(address).submit(
            frozen,
            given.settings,
            flags,
        )
        place = "" if "://" in frozen.store else ", on the cluster's head node"
        print(f"The store is {frozen.store}{place}. To follow: ratesweep logs {job} --follow")
    print(job)
    return 0


def jobs(address: str | None, json: bool) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    submitted = Server(address).jobs()
    if json:
        print(json_module.dumps(submitted, indent=2))
    elif submitted:
        columns = [[heading, *(job[heading] for job in submitted)] for heading in submitted[0]]
        print(tables.aligned(columns, [False] * len(columns)))
    else:
        print("No sweep has been submitted.")
    return 0


def logs(job: str, address: str | None, follow: bool) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    state = Server(address).logs(job, follow, lambda text: print(text, end="", flush=True))
    return 1 if follow and state == "failed" else 0


def stop(job: str, address: str | None) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    print(f"{job}: {Server(address).stop(job)}")
    return 0


def status(store: str, json: bool, watch: bool) -> int:
    from ratesweep.sweeps.cli.status import print_once, print_until_ended

    if watch:
        print_until_ended(store, as_json=json)
    else:
        print_once(store, as_json=json)
    return 0


def query(
    store: str,
    where: list[str],
    metric: list[str] | None,
    trials: bool,
    baseline: str | None,
    format: str | None,
    file: str | None,
) -> int:
    from ratesweep.analysis.measures.trials import trial_tables
    from ratesweep.sweeps.cli import queries

    if trials and baseline:
        raise InputError("--baseline compares means, so it cannot go with --trials.")
    format = chosen_format(format, file, QUERY_FORMATS)
    if metric:  # argparse takes the b of `--metric a b` for a selection
        metric = [*metric, *(text for text in where if "=" not in text)]
        where = [text for text in where if "=" in text]
    stored = sweeps.open(store)
    # Even --trials summarizes first, so that a damaged store is refused before any row is printed.
    summarize = partial(analysis.summarize, metric=metric, baseline=baseline)
    summary = queries.of_selection(stored, where, baseline, summarize)
    pieces: Iterable[pd.DataFrame] = [summary]
    if trials:
        pieces = trial_tables(analysis.select(stored, parse_selection(where)), metric)
        summary.attrs["notes"] = queries.notes_on_trials(summary)
    queries.write_rows(pieces, summary, format, file)
    return 0


def table(
    store: str,
    where: list[str],
    measures: list[str],
    performance: bool,
    baseline: str | None,
    rows: str,
    columns: str,
    format: str | None,
    file: str | None,
    **inputs: str | None,  # those of `analysis.performance`
) -> int:
    from ratesweep.sweeps.cli import queries

    given = {name: text for name, text in inputs.items() if text is not None}
    if given and not performance:
        raise InputError(f"--{next(iter(given))} is for --performance. Give that too.")
    format = chosen_format(format, file, TABLE_FORMATS)
    # --measure takes every argument after it, so also any name=value.
    where = [*where, *(text for text in measures if re.match(r"[\w.]+=(?!=)", text))]
    tabulate = partial(
        queries.measures_table,
        measures=[text for text in measures if text not in where],
        performance=given if performance else None,
        baseline=baseline,
    )
    measured = queries.of_selection(sweeps.open(store), where, baseline, tabulate)
    queries.write_pivot(measured, _names(rows), _names(columns), format, file)
    return 0


def fit(
    store: str,
    where: list[str],
    format: str | None,
    file: str | None,
    parameters: str,
    limits: list[str],
    predict: list[str],
    **fit_options: Any,  # those that `analysis.fit` takes as they are
) -> int:
    from ratesweep.analysis.exponents import wording
    from ratesweep.analysis.report import overview

    format = chosen_format(format, file, FIT_FORMATS)
    results = analysis.select(sweeps.open(store), parse_selection(where))
    fit_options["limits"] = parse_limits(limits)
    joint = _names(parameters)
    if predict and joint:
        raise InputError("--predict fits the parameters that it names, so it cannot go with --in.")
    text: Callable[[], str]
    if predict:
        find = partial(analysis.predict, results, parse_prediction(predict), **fit_options)
        text, readable = lambda: overview.of_prediction(find()), overview.readable_prediction
    else:
        find = partial(analysis.fit, results, parameters=joint, **fit_options)
        text = partial(overview.of_fit, results, parameters=joint, **fit_options)
        readable = wording.readable
    if format == "table":
        write([], format, for_people={"table": text}, file=file)  # with its notes
        return 0
    found = find()

    def latex() -> str:
        shown = readable(found)
        return tables.latex(shown, shown.columns)

    write([found], format, for_people={"latex": latex}, file=file, notes=found.attrs["notes"])
    return 0


def report(
    store: str,
    where: list[str],
    output: str | None,
    figures: str | None,
    figure_format: str | None,
    limits: list[str],
    **fit_options: Any,
) -> int:
    from ratesweep.sweeps.store.folder import address

    if figure_format and figures is None:
        raise InputError("--figure-format is for the files in --figures DIR. Give that too.")
    if output is None:
        output = PurePath(address(store)).name.removesuffix(".zarr") + ".html"
    results = analysis.select(sweeps.open(store), parse_selection(where))
    fit_options["limits"] = parse_limits(limits)
    written = analysis.report(
        results, output, figures=figures, figure_format=figure_format or "pdf", **fit_options
    )
    print(*written, sep="\n")
    return 0


def replay(store: str, where: list[str], sweep: str | None, pdb: bool) -> int:
    with redirect_stdout(sys.stderr):
        trials = sweeps.replay(store, parse_selection(where), sweep)
    code = 0
    for trial in trials:
        error = trial.outcome if isinstance(trial.outcome, BaseException) else None
        if error is not None or trial.differs:
            code = 1
        if error is not None:
            traceback.print_exception(error)
        print(f"{trial.estimator}: {_describe_replay(trial)}")
        if error is not None and pdb:
            from pdb import post_mortem

            post_mortem(error.__traceback__)
    return code


def merge(stores: list[str], output: str) -> int:
    merged = sweeps.merge(stores, output)
    print(
        f"{output}: {merged.added:,} results added, {merged.overlapping:,} already there, of "
        f"which {merged.disagreeing:,} disagree.",
        *merged.notes,
        sep="\n",
    )
    return 1 if merged.disagreeing else 0


def import_(
    file: str,
    estimator: str,
    trial: str,
    parameters: str | None,
    size: str | None,
    axis: str,
    output: str,
    **table_options: Any,
) -> int:
    from ratesweep.sweeps.cli.importing import import_table
    from ratesweep.sweeps.tabular.options import TableOptions

    summary = import_table(
        Path(file),
        TableOptions(**table_options),
        estimator=estimator,
        trial=trial,
        parameters=None if parameters is None else _names(parameters),
        size=size,
        axes=_names(axis),
        output=output,
    )
    print(summary)
    return 0


def direction(file: str, method: str | None, json: bool, **table_options: Any) -> int:
    from ratesweep.sweeps.cli.direction import report
    from ratesweep.sweeps.tabular.options import TableOptions

    print(report(Path(file), TableOptions(**table_options), method=method, as_json=json))
    return 0


def recover(
    file: str,
    threshold: float | None,
    symmetrize: bool,
    dim: int | None,
    method: str,
    output: str | None,
    json: bool,
    **table_options: Any,
) -> int:
    from ratesweep.sweeps.cli.readers.options import EdgeOptions
    from ratesweep.sweeps.cli.recover import report
    from ratesweep.sweeps.tabular.options import TableOptions

    summary = report(
        Path(file),
        TableOptions(**table_options),
        EdgeOptions(threshold, symmetrize),
        dim=dim,
        method=method,
        output=None if output is None else Path(output),
        as_json=json,
    )
    print(summary)
    return 0


def _names(text: str) -> list[str]:
    """Return the names in an option such as `--in a,b`."""
    return [name for name in commas.split(text) if name]


def _describe_replay(trial: Replayed) -> str:
    """Return what a replayed trial gave, and how that compares with the store."""
    stored = trial.stored if isinstance(trial.stored, str) else _list_metrics(trial.stored)
    if isinstance(trial.outcome, BaseException):
        return f"{type(trial.outcome).__name__}: {trial.outcome} (stored: {stored})"
    if trial.differs:
        remark = f"a mismatch; stored: {stored}"
    elif trial.outcome == trial.stored:
        remark = "as stored"
    else:
        remark = f"stored: {stored}"
    return f"{_list_metrics(trial.outcome)} ({remark})"


def _list_metrics(values: dict[str, float]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())
