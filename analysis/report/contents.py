"""The report's words and tables. All of it is plain text, which the template escapes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr
import yaml

from ratesweep.analysis import schema
from ratesweep.analysis.exponents import wording
from ratesweep.analysis.exponents.table import exponents
from ratesweep.analysis.measures import tables
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.analysis.report import overview
from ratesweep.analysis.report.figures.view import View
from ratesweep.analysis.report.omissions import omissions
from ratesweep.analysis.targets import Stop

# Arbitrary, and docs/report.md states them.
_MOST_ROWS = 200
_MOST_NOTES = 50
_MOST_FAILURES = 30
_MOST_RUNS = 20
_MOST_VALUES = 12
_LONGEST_TEXT = 10_000


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    total: int


def of(results: xr.Dataset, view: View, limits: Mapping[str, float] | None) -> dict[str, Any]:
    cells, found = view.cells, view.complexities
    fitted = exponents(cells, found, limits=limits)
    notes = fitted.attrs.pop("notes")
    counts = cells.table.groupby("estimator")[["done", "failed", "pending"]].sum()
    failing = counts.index[counts["failed"] > 0]
    failures = [one for one in schema.failures(results) if one["estimator"] in failing]
    searching = (cells.table[list(cells.targets)] == Stop.UNFINISHED).any(axis=None)
    runs = schema.runs(results.attrs)
    unrepeatable = [label for label in schema.unrepeatable(results.attrs) if label in counts.index]
    return {
        "experiment": results.attrs.get("experiment", "Results"),
        "seed": results.attrs.get("seed"),
        "metric": cells.metric,
        "level": None if view.level is None else f"{view.level:g}",
        "trials": counts.sum().to_dict(),
        "unfinished": counts["pending"].any() or searching,
        "axes": {
            name: _values(cells.table[schema.column(name)])
            for name in ("estimator", *schema.parameters(results))
        },
        "tally": fitted["verdict"].value_counts().to_dict(),
        "verdicts": _verdicts(fitted) if len(fitted) else None,
        "notes": list(map(_shortened, notes[:_MOST_NOTES])),
        "note_count": len(notes),
        "complexities": None if found is None or found.empty else _complexities(cells, found),
        "counts": _table(counts.map("{:,}".format).reset_index(), len(counts)),
        "failures": [
            {
                **one,
                "error": _shortened(one["error"]),
                "traceback": _shortened(one["traceback"]),
                "cell": schema.spell(one["cell"]),
            }
            for one in failures[:_MOST_FAILURES]
        ],
        "failure_count": len(failures),
        "warnings": _warnings(results, cells),
        "left_out": _left_out(results),
        "unrepeatable": schema.unrepeatable_notes(unrepeatable),
        "runs": list(map(_run, reversed(runs[-_MOST_RUNS:]))),
        "run_count": len(runs),
    }


def _table(table: pd.DataFrame, total: int) -> Table:
    return Table(list(table.columns), table[:_MOST_ROWS].astype(str).to_numpy().tolist(), total)


def _left_out(results: xr.Dataset) -> dict[str, Any] | None:
    omitted = omissions(results)
    if omitted is None:
        return None
    axes = [f"{name} = {_values(pd.Series(values))}" for name, values in omitted.values.items()]
    return {"axes": "; ".join(axes), "done": omitted.done, "failed": omitted.failed}


def _warnings(results: xr.Dataset, cells: Statistics) -> dict[str, Any] | None:
    """Return the cells whose trials raised warnings, the worst first, and some examples."""
    if "warned" not in cells.table or not cells.table["warned"].any():
        return None
    rows = cells.table[cells.table["warned"] > 0].sort_values(
        "warned", ascending=False, kind="stable"
    )
    head = rows[:_MOST_ROWS]
    columns = {name: _spelled(head[name]) for name in ("estimator", *cells.varying)}
    columns["trials that warned"] = list(map("{:,}".format, head["warned"]))
    columns["trials run"] = list(map("{:,}".format, head["done"] + head["failed"]))
    labels = set(rows["estimator"])
    examples = [one for one in schema.warnings(results) if one["estimator"] in labels]
    return {
        "trials": int(rows["warned"].sum()),
        "cells": _table(pd.DataFrame(columns), len(rows)),
        "examples": [
            {**one, "cell": schema.spell(one["cell"])} for one in examples[:_MOST_FAILURES]
        ],
        "example_count": len(examples),
    }


def _verdicts(fitted: pd.DataFrame) -> Table:
    head = fitted[:_MOST_ROWS]
    remarks = [" ".join(wording.remarks(row)) for row in head.to_dict("records")]
    return _table(wording.readable(head).assign(remarks=remarks), len(fitted))


def _complexities(cells: Statistics, found: pd.DataFrame) -> Table:
    head = found[:_MOST_ROWS]
    keys = ["estimator", *(name for name in cells.varying if name != "n")]
    columns = {name: _spelled(head[name]) for name in keys}
    columns["N* [95% interval]"] = [
        overview.complexity(row | {"stopped": ""}) for row in head.to_dict("records")
    ]
    if head["fewest_samples"].notna().any():
        columns["lower bound"] = list(map(tables.number, head["fewest_samples"]))
    columns["trials done"] = list(map("{:,}".format, head["done"]))
    if (head["stopped"] != "").any():
        columns["why the search stopped"] = head["stopped"].tolist()
    return _table(pd.DataFrame(columns), len(found))


def _spelled(values: Iterable[Any]) -> list[str]:
    return [f"{value:.12g}" if isinstance(value, float) else str(value) for value in values]


def _values(column: "pd.Series[Any]") -> str:
    values = _spelled(column.drop_duplicates().sort_values())
    if len(values) <= _MOST_VALUES:
        return ", ".join(values)
    return f"{len(values):,} values from {values[0]} to {values[-1]}"


def _shortened(text: str) -> str:
    """A traceback says the most at its two ends."""
    half, lost = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return text if lost <= 0 else f"{text[:half]}\n… {lost:,} characters …\n{text[-half:]}"


def _run(run: dict[str, Any]) -> dict[str, Any]:
    commit = run.get("git_commit") or ("not in a git repository" if "git_commit" in run else "")
    facts = {
        "started": run["started"],
        "ended": run.get("ended") or "not recorded: it is still running, or was killed",
        "results": f"{run['results']:,}" if "results" in run else "",
        "merged": ", ".join(run.get("merged", ())),
        "flags": ", ".join(
            f"{name}={run[name]}" for name in ("redo", "keep", "retry_failed") if run.get(name)
        ),
        "commit": commit + ", with uncommitted changes" * bool(run.get("git_dirty")),
        "versions": ", ".join(f"{name} {own}" for name, own in run.get("versions", {}).items()),
        "platform": run.get("platform"),
    }
    config = run.get("config")
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return {
        "command": _shortened(run["command"]),
        "facts": {name: value for name, value in facts.items() if value},
        "config": _shortened(text) if config else "",
    }
