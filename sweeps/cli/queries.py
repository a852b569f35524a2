"""The commands `query` and `table`, once their arguments are read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from ratesweep import analysis
from ratesweep.analysis.measures import counts, frames, paired, tables
from ratesweep.analysis.measures.performance import MEASURES
from ratesweep.analysis.measures.pivot import Pivot
from ratesweep.sweeps.cli import output
from ratesweep.sweeps.cli.assignments import parse_selection
from ratesweep.tasks.errors import InputError


def of_selection(
    stored: xr.Dataset,
    where: list[str],
    baseline: str | None,
    tabulate: Callable[[xr.Dataset], pd.DataFrame],
) -> pd.DataFrame:
    """Return the table of a selection. A baseline is read even if it is not among the selected."""
    selection = parse_selection(where)
    results = analysis.select(stored, selection)
    labels = results["estimator"].values.tolist()
    if baseline:
        paired.Baseline.among(stored, baseline)
        results = analysis.select(stored, selection | {"estimator": [*labels, baseline]})
    table = tabulate(results)
    table = table[table["estimator"].isin(labels)]
    if table.empty:
        raise InputError(f"No trials were requested at {' '.join(where)}.")
    return table


def write_rows(
    pieces: Iterable[pd.DataFrame], summary: pd.DataFrame, format: str, file: str | None
) -> None:
    """Write a summary, or the trials behind it, and its notes."""
    keys = list(summary.loc[:, :"metric"].columns)
    for_people = {
        "table": lambda: tables.titled(pd.concat(pieces), keys),
        "latex": lambda: tables.latex(pd.concat(pieces), keys),
    }
    output.write(pieces, format, for_people=for_people, file=file, notes=summary.attrs["notes"])


def notes_on_trials(summary: pd.DataFrame) -> list[str]:
    """Return those of a summary's notes that hold for its single trials, which are all listed."""
    on_missing = counts.notes_on_missing(summary, "metric")
    return [note for note in summary.attrs["notes"] if note not in on_missing]


def measures_table(
    results: xr.Dataset,
    measures: Sequence[str],
    performance: Mapping[str, Any] | None,
    baseline: str | None,
) -> pd.DataFrame:
    """Return the rows of `table`. `performance` holds the arguments of that function, if wanted.

    Any of its measures that are among `measures` are then the only ones of its that are kept.
    """
    parts = []
    if performance is not None:
        named = [name for name in measures if name in MEASURES]
        parts.append(
            analysis.performance(results, **performance, baseline=baseline, measures=named)
        )
        measures = [text for text in measures if text not in MEASURES]
    if measures or performance is None:
        measured = analysis.measure(results, measures, baseline=baseline)
        parts.append(measured.drop(columns=list(paired.COLUMNS), errors="ignore"))
        if baseline:
            parts.append(_differences(measured, baseline))
    table = frames.keys_first(parts, "measure")
    counted = [name for name in counts.COLUMNS if name in table]
    table[counted] = table[counted].fillna(0).astype(int)
    notes = [note for part in parts for note in part.attrs["notes"]]
    table.attrs["notes"] = list(dict.fromkeys(notes))
    return table


def _differences(measured: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return the paired differences as measures of their own."""
    others = measured[measured["estimator"] != baseline]
    names = dict(zip((*paired.DIFFERENCE, "paired"), (*frames.ESTIMATE, "done"), strict=True))
    differences = others.loc[:, :"measure"].join(others[list(names)].rename(columns=names))
    differences["measure"] = "difference in " + differences["measure"]
    differences.attrs["notes"] = [f"A difference is from {baseline}, on the trials that both have."]
    return differences


def write_pivot(
    table: pd.DataFrame, rows: list[str], columns: list[str], format: str, file: str | None
) -> None:
    """Write the rows of `measures_table` pivoted, or for JSON as they are."""
    notes = list(table.attrs["notes"])
    if format == "json":
        output.write([table], format, for_people={}, file=file, notes=notes)
        return
    pivot = Pivot.of(table, rows, columns)
    fewest, most = table["done"].min(), table["done"].max()
    trials = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    caption = "" if format == "table" else f"Each entry is {pivot.caption}. "
    notes.append(f"{caption}Entries rest on {trials} trial(s).")
    if "pending" in table and table["pending"].any():
        notes.append("Some trials are still pending.")
    for_people = {
        "table": pivot.text,
        "csv": pivot.csv,
        "markdown": pivot.markdown,
        "latex": pivot.latex,
    }
    output.write([], format, for_people=for_people, file=file, notes=notes)
