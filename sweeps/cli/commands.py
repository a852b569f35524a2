"""What each command calls and prints. Results go to standard output, notes to standard error.

Each imports what it needs itself, as the imports are most of a quick command's time.
"""

import json as json_module
import sys
import time
import traceback
from contextlib import redirect_stdout
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from ratesweep import analysis, sweeps
from ratesweep.analysis import schema
from ratesweep.analysis.measures import tables
from ratesweep.analysis.targets import Target
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_WATCH_EVERY = 2.0  # seconds
_WATCH_START = 30.0  # seconds that a job may take to reach its store


def run(sweep: str, overrides: list[str], redo: list[str], keep: bool, retry_failed: bool) -> int:
    from ratesweep.sweeps.run import driver
    from ratesweep.sweeps.spec import loading

    with redirect_stdout(sys.stderr):  # the user's code and Ray both print
        frozen = loading.load(sweep, overrides)
        failed = driver.execute(frozen, redo=redo, keep=keep, retry_failed=retry_failed)
    from ratesweep.analysis.report import overview

    target = frozen.work if isinstance(frozen.work, Target) else None
    print(overview.of_run(sweeps.open(frozen.store), target))
    return 1 if failed else 0


def plan(sweep: str, overrides: list[str], pilot: bool, json: bool) -> int:
    from ratesweep.sweeps.run import forecast as planning
    from ratesweep.sweeps.spec import loading

    with redirect_stdout(sys.stderr):
        found = planning.forecast(loading.load(sweep, overrides), pilot)
    print(json_module.dumps(vars(found), indent=2) if json else planning.text(found))
    return 0


def submit(
    sweep: str,
    overrides: list[str],
    address: str | None,
    redo: list[str],
    keep: bool,
    retry_failed: bool,
) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server
    from ratesweep.sweeps.spec import config, loading

    flags = [f"--redo={label}" for label in redo] + ["--keep"] * keep
    with redirect_stdout(sys.stderr):
        frozen = loading.freeze(given := config.read(sweep, overrides))
        job = Server(address).submit(
            frozen, given.settings, flags + ["--retry-failed"] * retry_failed
        )
        place = "" if "://" in frozen.store else ", on the cluster's head node"
        print(f"The store is {frozen.store}{place}. To follow: ratesweep logs {job} --follow")
    print(job)
    return 0


def jobs(address: str | None, json: bool) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    found = Server(address).jobs()
    columns = [[name, *(job[name] for job in found)] for name in (found[0] if found else ())]
    table = tables.aligned(columns, [False] * len(columns)) or "No sweep has been submitted."
    print(json_module.dumps(found, indent=2) if json else table)
    return 0


def logs(job: str, address: str | None, follow: bool) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    state = Server(address).logs(job, follow, lambda text: print(text, end="", flush=True))
    return int(follow and state == "failed")


def stop(job: str, address: str | None) -> int:
    from ratesweep.sweeps.executors.cluster.jobs import Server

    print(f"{job}: {Server(address).stop(job)}")
    return 0


def status(store: str, json: bool, watch: bool) -> int:
    from ratesweep.sweeps.store import folder, state

    place, shown = folder.folder_at(store), None
    wait_until = time.monotonic() + _WATCH_START * watch
    while place.is_vacant() and time.monotonic() < wait_until:
        time.sleep(_WATCH_EVERY / 4)
    while True:
        if (now := state.state(place)) != shown:
            text = json_module.dumps(now, indent=None if watch else 2) if json else state.text(now)
            print(text, flush=True)
        wait_until *= not now["running"]
        may_start = time.monotonic() < wait_until and not (now["finished"] and now["done"])
        if not (watch and (now["running"] or may_start)):
            return 0
        shown = now
        time.sleep(_WATCH_EVERY)


def query(
    store: str,
    where: list[str],
    metric: list[str] | None,
    trials: bool,
    baseline: str | None,
    format: str,
) -> int:
    import pandas as pd

    from ratesweep.analysis.measures.summary import trial_tables

    if trials and baseline:
        raise InputError("--baseline compares means, so it cannot go with --trials.")
    whole, wanted = sweeps.open(store), _pairs(where)
    results = analysis.select(whole, wanted)
    # First, so that damage stops us before any row.
    if baseline:  # it is read even if it is not among the estimators selected
        labels = results["estimator"].values.tolist()
        both = analysis.select(whole, wanted | {"estimator": [*labels, baseline]})
        summary = analysis.summarize(both, metric, baseline=baseline)
        summary = summary[summary["estimator"].isin(labels)]
    else:
        summary = analysis.summarize(results, metric)
    if summary.empty:
        raise InputError(f"No trials were requested at {' '.join(where)}.")
    pieces = trial_tables(results, metric) if trials else iter([summary])
    keys = [*schema.key_columns(results), "metric"]
    if format in ("csv", "json"):
        sys.stdout.writelines((tables.csv if format == "csv" else tables.json_list)(pieces))
    else:
        table = pd.concat([piece for piece in pieces if len(piece)] or [summary[:0]])
        print(tables.latex(table, keys) if format == "latex" else tables.titled(table, keys))
    _notes(summary)
    return 0


def fit(
    store: str,
    where: list[str],
    format: str,
    parameters: str,
    limits: list[str],
    predict: list[str],
    **options: Any,
) -> int:
    from ratesweep.analysis.exponents import wording
    from ratesweep.analysis.report import overview

    results, options["limits"] = _selected(store, where), _limits(limits)
    joint = [name.strip() for name in parameters.split(",") if name.strip()]
    if predict and joint:
        raise InputError("--predict fits the parameters that it names, so it cannot go with --in.")
    if format == "table" and not predict:
        print(overview.of_fit(results, parameters=joint, **options))
        return 0
    if predict:
        table = analysis.predict(results, _pairs(predict, "predict at", "n=1e6"), **options)
    else:
        table = analysis.fit(results, parameters=joint, **options)
    if format == "table":
        print(overview.of_prediction(table))
        return 0
    if format == "latex":
        shown = overview.readable_prediction(table) if predict else wording.readable(table)
        print(tables.latex(shown, shown.columns))
    else:
        sys.stdout.writelines((tables.csv if format == "csv" else tables.json_list)([table]))
    _notes(table)
    return 0


def report(
    store: str, where: list[str], output: str | None, figure_format: str | None, **options: Any
) -> int:
    from ratesweep.sweeps.store.folder import address

    if figure_format and options["figures"] is None:
        raise InputError("--figure-format is for the files in --figures DIR. Give that too.")
    if output is None:
        output = PurePath(address(store)).name.removesuffix(".zarr") + ".html"
    results, options["limits"] = _selected(store, where), _limits(options["limits"])
    written = analysis.report(results, output, figure_format=figure_format or "pdf", **options)
    print(*written, sep="\n")
    return 0


def replay(store: str, where: list[str], sweep: str | None, pdb: bool) -> int:
    with redirect_stdout(sys.stderr):
        found = sweeps.replay(store, _pairs(where), sweep)
    for one in found:
        stored = one.stored if isinstance(one.stored, str) else _metrics(one.stored)
        if not isinstance(one.outcome, BaseException):
            remark = "as stored" if one.outcome == one.stored else f"stored: {stored}"
            if one.differs:
                remark = f"a mismatch; stored: {stored}"
            print(f"{one.estimator}: {_metrics(one.outcome)} ({remark})")
            continue
        traceback.print_exception(one.outcome)
        print(f"{one.estimator}: {type(one.outcome).__name__}: {one.outcome} (stored: {stored})")
        if pdb:
            import pdb as debugger

            debugger.post_mortem(one.outcome.__traceback__)
    return int(any(one.differs or isinstance(one.outcome, BaseException) for one in found))


def merge(stores: list[str], output: str) -> int:
    merged = sweeps.merge(stores, output)
    print(
        f"{output}: {merged.added:,} results added, {merged.overlapping:,} already there, of "
        f"which {merged.disagreeing:,} disagree.",
        *merged.notes,
        sep="\n",
    )
    return 1 if merged.disagreeing else 0


def direction(file: str, method: str | None, json: bool, **table_options: Any) -> int:
    """Print which of a file's two columns causes the other."""
    from ratesweep.sweeps.cli.direction import report
    from ratesweep.sweeps.cli.readers.options import TableOptions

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
    """Estimate the latent inner products of the graph in a file, and print a summary."""
    from ratesweep.sweeps.cli.readers.options import EdgeOptions, TableOptions
    from ratesweep.sweeps.cli.recover import report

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


def _metrics(values: dict[str, float]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _pairs(texts: list[str], use: str = "select by", example: str = "n=100,1000") -> dict[str, str]:
    wanted: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = name.removeprefix("grid.")
        if not equals or name in wanted:
            raise InputError(f"Cannot {use} {text!r}. Name each axis once, as in {example}.")
        wanted[name] = value
    return wanted


def _limits(texts: list[str]) -> dict[str, str]:
    return _pairs([one for text in texts for one in text.split(",")], "take the limit", "d=inf")


def _selected(store: str, where: list[str]) -> xr.Dataset:
    return analysis.select(sweeps.open(store), _pairs(where))


def _notes(table: pd.DataFrame) -> None:
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
