"""What each command calls and prints. Results go to standard output, notes to standard error.

Each imports what it needs itself, as the imports are most of a quick command's time.
"""

import json as json_module
import sys
import time
import traceback
from contextlib import redirect_stdout
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ratesweep import analysis, sweeps
from ratesweep.analysis import layout, tables
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_WATCH_EVERY = 2.0  # seconds


def run(sweep: str, overrides: list[str], redo: list[str], keep: bool, retry_failed: bool) -> int:
    from ratesweep.analysis import overview
    from ratesweep.sweeps import driver, spec

    with redirect_stdout(sys.stderr):  # the user's code and Ray both print
        frozen = spec.load(sweep, overrides)
        failed = driver.execute(frozen, redo=redo, keep=keep, retry_failed=retry_failed)
    print(overview.of_run(sweeps.open(frozen.store)))
    return 1 if failed else 0


def status(store: str, json: bool, watch: bool) -> int:
    from ratesweep.sweeps.store import folder, state

    place, shown = folder.folder_at(store), None
    while True:
        now = state.state(place)
        if now != shown:
            text = json_module.dumps(now, indent=None if watch else 2) if json else state.text(now)
            print(text, flush=True)
        if not (watch and now["running"]):
            return 0
        shown = now
        time.sleep(_WATCH_EVERY)


def query(
    store: str,
    where: list[str],
    metric: str | None,
    trials: bool,
    baseline: str | None,
    format: str,
) -> int:
    import pandas as pd

    from ratesweep.analysis.summary import trial_tables

    if trials and baseline:
        raise InputError("--baseline compares means, so it cannot go with --trials.")
    results = _selected(store, where)
    # First, so that damage stops us before any row.
    summary = analysis.summarize(results, metric, baseline=baseline)
    if summary.empty:
        raise InputError(f"No trials were requested at {' '.join(where)}.")
    pieces = trial_tables(results, metric) if trials else iter([summary])
    keys = [*layout.key_columns(results), "metric"]
    if format in ("csv", "json"):
        sys.stdout.writelines((tables.csv if format == "csv" else tables.json_list)(pieces))
    else:
        table = pd.concat([piece for piece in pieces if len(piece)] or [summary[:0]])
        print(tables.latex(table, keys) if format == "latex" else tables.titled(table, keys))
    _notes(summary)
    return 0


def fit(store: str, where: list[str], json: bool, parameters: str, **options: Any) -> int:
    from ratesweep.analysis import overview

    results = _selected(store, where)
    options["parameters"] = [name.strip() for name in parameters.split(",") if name.strip()]
    if json:
        exponents = analysis.fit(results, **options)
        sys.stdout.writelines(tables.json_list([exponents]))
        _notes(exponents)
    else:
        print(overview.of_fit(results, **options))
    return 0


def report(
    store: str, where: list[str], output: str | None, figure_format: str | None, **options: Any
) -> int:
    from ratesweep.sweeps.store.folder import address

    if figure_format and options["figures"] is None:
        raise InputError("--figure-format is for the files in --figures DIR. Give that too.")
    if output is None:
        output = PurePath(address(store)).name.removesuffix(".zarr") + ".html"
    results = _selected(store, where)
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
            print(f"{one.estimator}: {_metrics(one.outcome)} ({remark})")
            continue
        traceback.print_exception(one.outcome)
        print(f"{one.estimator}: {type(one.outcome).__name__}: {one.outcome} (stored: {stored})")
        if pdb:
            import pdb as debugger

            debugger.post_mortem(one.outcome.__traceback__)
    return int(any(isinstance(one.outcome, BaseException) for one in found))


def merge(stores: list[str], output: str) -> int:
    merged = sweeps.merge(stores, output)
    print(
        f"{output}: {merged.added:,} results added, {merged.overlapping:,} already there, of "
        f"which {merged.disagreeing:,} disagree.",
        *merged.notes,
        sep="\n",
    )
    return 1 if merged.disagreeing else 0


def _metrics(values: dict[str, float]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _pairs(where: list[str]) -> dict[str, str]:
    wanted: dict[str, str] = {}
    for text in where:
        name, equals, value = text.partition("=")
        name = name.removeprefix("grid.")
        if not equals or name in wanted:
            raise InputError(f"Cannot select by {text!r}. Name each axis once, as in n=100,1000.")
        wanted[name] = value
    return wanted


def _selected(store: str, where: list[str]) -> "xr.Dataset":
    return analysis.select(sweeps.open(store), _pairs(where))


def _notes(table: "pd.DataFrame") -> None:
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
