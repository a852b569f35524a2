"""What each command calls and prints. Results go to standard output, notes to standard error."""

import json as json_module
import sys
from contextlib import redirect_stdout

import pandas as pd
import xarray as xr

from ratesweep import analysis
from ratesweep.analysis import layout, overview, tables
from ratesweep.analysis.summary import trial_tables
from ratesweep.sweeps.store import files, reader
from ratesweep.tasks.errors import InputError


def run(sweep: str, overrides: list[str], redo: list[str], keep: bool) -> int:
    from ratesweep.sweeps import driver, spec  # Hydra, which the readers do not need

    with redirect_stdout(sys.stderr):  # the user's code and Ray both print
        frozen = spec.load(sweep, overrides)
        failed = driver.execute(frozen, redo=redo, keep=keep)
    print(overview.of_run(reader.open_results(frozen.store)))
    return 1 if failed else 0


def status(store: str, json: bool) -> int:
    running = files.has_writer(files.local_path(store))
    results = reader.open_results(store)
    summary = analysis.summarize(results, layout.metrics(results)[0])
    counts = summary.groupby("estimator")[["done", "failed", "pending"]].sum()
    if json:
        report = {
            **counts.sum().to_dict(),
            "running": running,
            "experiment": results.attrs["experiment"],
            "estimators": counts.to_dict("index"),
            "failures": layout.failures(results),
        }
        print(json_module.dumps(report, indent=2))
    else:
        state = "running" if running else "stopped" if counts["pending"].any() else "finished"
        print(f"{results.attrs['experiment']}, seed {results.attrs['seed']}: {state}")
        print(tables.text(counts.reset_index()), *summary.attrs["notes"], sep="\n")
    return 0


def query(store: str, where: list[str], metric: str | None, trials: bool, format: str) -> int:
    results = _selected(store, where)
    summary = analysis.summarize(results, metric)  # first, so that damage stops us before any row
    if summary.empty:
        raise InputError(f"No trials were requested at {' '.join(where)}.")
    pieces = trial_tables(results, metric) if trials else iter([summary])
    keys = [*overview.key_columns(results), "metric"]
    if format in ("csv", "json"):
        sys.stdout.writelines((tables.csv if format == "csv" else tables.json_list)(pieces))
    else:
        table = pd.concat([piece for piece in pieces if len(piece)] or [summary[:0]])
        print(tables.latex(table, keys) if format == "latex" else tables.titled(table, keys))
    _notes(summary)
    return 0


def fit(store: str, where: list[str], metric: str | None, level: float | None, json: bool) -> int:
    results = _selected(store, where)
    if json:
        exponents = analysis.fit(results, level, metric)
        sys.stdout.writelines(tables.json_list([exponents]))
        _notes(exponents)
    else:
        print(overview.of_fit(results, level, metric))
    return 0


def _selected(store: str, where: list[str]) -> xr.Dataset:
    wanted: dict[str, str] = {}
    for text in where:
        name, equals, value = text.partition("=")
        name = name.removeprefix("grid.")
        if not equals or name in wanted:
            raise InputError(f"Cannot select by {text!r}. Name each axis once, as in n=100,1000.")
        wanted[name] = value
    return analysis.select(reader.open_results(store), wanted)


def _notes(table: pd.DataFrame) -> None:
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
