"""The report's words and tables. All of it is plain text, which the template escapes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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
from ratesweep.tasks.outcomes import Failure, Warned
from ratesweep.tasks.protocol import Value

# These bound the size of the page. They are arbitrary, and docs/report.md states the first four.
_MOST_ROWS = 200
_MOST_NOTES = 50
_MOST_EXAMPLES = 30  # of failures, and of warnings
_MOST_RUNS = 20
_MOST_VALUES = 12  # of an axis, beyond which only its range is given
_LONGEST_TEXT = 10_000  # characters


class Excerpt[T](NamedTuple):
    """An excerpt is the part of a list that the page shows, and the length of the whole list."""

    shown: list[T]
    total: int


class TextTable(NamedTuple):
    """A text table is a header and an excerpt of rows."""

    header: list[str]
    rows: Excerpt[list[str]]


class LeftOut(NamedTuple):
    """These are the values that a selection leaves out, and the counts of their trials."""

    axes: str
    done: int
    failed: int


class WarnedTrials(NamedTuple):
    """These are the trials that raised a warning: their count, their cells, and examples."""

    trials: int
    cells: TextTable
    examples: Excerpt[Warned]


class Provenance(NamedTuple):
    """A provenance is what the page says of one run."""

    command: str
    facts: dict[str, str]
    config: str


@dataclass(frozen=True)
class Contents:
    """The contents are the variables of `page.html`, but for its figures."""

    experiment: str
    seed: int | None
    measure: str
    """What is measured, as a sentence names it."""
    size: str
    level: str | None
    trials: Mapping[Any, int]
    """How many are done, failed and pending, and how many others are missing a value."""
    unfinished: bool
    left_out: LeftOut | None
    unrepeatable: list[str]
    axes: dict[str, str]
    """The values of the estimator and of each parameter."""
    together: list[str]
    """The parameters that move together."""
    tally: Mapping[Any, int]
    """How many exponents have each verdict."""
    verdicts: TextTable | None
    notes: Excerpt[str]
    complexities: TextTable | None
    counts: TextTable
    """Each estimator's trials that are done, failed and pending."""
    failures: Excerpt[Failure]
    warnings: WarnedTrials | None
    runs: Excerpt[Provenance]
    """The latest comes first."""


def of(results: xr.Dataset, view: View, limits: Mapping[str, float] | None) -> Contents:
    """Fit the exponents, and return all that the page says of these results."""
    cells = view.cells
    complexities = None if view.level is None else view.complexities
    fitted = exponents(cells, complexities, limits=limits, together=view.together)
    notes = fitted.attrs.pop("notes")
    by_cell = view.by_cell(cells.table)
    counts = by_cell.groupby("estimator")[["done", "failed", "pending"]].sum()
    if "missing" in by_cell and by_cell["missing"].any():
        counts["missing"] = by_cell.groupby("estimator")["missing"].sum()
    searching = (cells.table[list(cells.targets)] == Stop.UNFINISHED).any(axis=None)
    unrepeatable = [label for label in schema.unrepeatable(results.attrs) if label in counts.index]
    axes = ["estimator", *cells.parameters]
    runs = schema.runs(results.attrs)
    return Contents(
        experiment=results.attrs.get("experiment", "Results"),
        seed=results.attrs.get("seed"),
        measure=cells.metric if cells.quantity == cells.metric else f"the mean of {cells.metric}",
        size=view.size_name,
        level=None if view.level is None else f"{view.level:g}",
        trials={"missing": 0} | counts.sum().to_dict(),
        unfinished=bool(counts["pending"].any() or searching),
        left_out=_left_out(results),
        unrepeatable=schema.unrepeatable_notes(unrepeatable),
        axes={schema.parameter_name(name): _values(cells.table[name]) for name in axes},
        together=list(map(schema.parameter_name, view.together)),
        tally=fitted["verdict"].value_counts().to_dict(),
        verdicts=_verdicts(fitted),
        notes=Excerpt([_shortened(note) for note in notes[:_MOST_NOTES]], len(notes)),
        complexities=_complexities(cells, complexities),
        counts=_text_table(counts.map("{:,}".format).reset_index(), len(counts)),
        failures=_failures(results, set(counts.index[counts["failed"] > 0])),
        warnings=_warnings(results, cells, by_cell),
        runs=Excerpt([_provenance(run) for run in reversed(runs[-_MOST_RUNS:])], len(runs)),
    )


def _left_out(results: xr.Dataset) -> LeftOut | None:
    omitted = omissions(results)
    if omitted is None:
        return None
    axes = []
    for name, values in omitted.values.items():
        if name == schema.POINT and name not in schema.parameters(results):
            axes.append(f"{len(values):,} point(s)")
        else:
            axes.append(f"{name} = {_values(pd.Series(values))}")
    return LeftOut("; ".join(axes), omitted.done, omitted.failed)


def _verdicts(fitted: pd.DataFrame) -> TextTable | None:
    if fitted.empty:
        return None
    head = fitted[:_MOST_ROWS]
    remarks = [" ".join(wording.remarks(row)) for row in head.to_dict("records")]
    return _text_table(wording.readable(head).assign(remarks=remarks), len(fitted))


def _complexities(cells: Statistics, complexities: pd.DataFrame | None) -> TextTable | None:
    if complexities is None or complexities.empty:
        return None
    head = complexities[:_MOST_ROWS]
    keys = ["estimator", *(name for name in cells.varying if name != cells.size)]
    columns = {name: _spelled(head[name]) for name in keys}
    # Why a search stopped has a column of its own here.
    rows = head.assign(stopped="").to_dict("records")
    columns["N* [95% interval]"] = [overview.complexity(row) for row in rows]
    if head["fewest_samples"].notna().any():
        columns["lower bound"] = [tables.number(fewest) for fewest in head["fewest_samples"]]
    columns["trials done"] = _with_commas(head["done"])
    if (head["stopped"] != "").any():
        columns["why the search stopped"] = head["stopped"].tolist()
    return _text_table(pd.DataFrame(columns), len(complexities))


def _failures(results: xr.Dataset, estimators: set[str]) -> Excerpt[Failure]:
    """Return examples of the failures of these estimators."""
    stored = [failure for failure in schema.failures(results) if failure["estimator"] in estimators]
    shown = stored[:_MOST_EXAMPLES]
    for failure in shown:
        failure["error"] = _shortened(failure["error"])
        failure["traceback"] = _shortened(failure["traceback"])
    return Excerpt(shown, len(stored))


def _warnings(results: xr.Dataset, cells: Statistics, by_cell: pd.DataFrame) -> WarnedTrials | None:
    """Return the cells whose trials raised warnings, the worst first, and some examples."""
    if "warned" not in by_cell or not by_cell["warned"].any():
        return None
    rows = by_cell[by_cell["warned"] > 0]
    rows = rows.sort_values("warned", ascending=False, kind="stable")
    head = rows[:_MOST_ROWS]
    keys = ["estimator", *(name for name in cells.varying if name != cells.axis)]
    columns = {name: _spelled(head[name]) for name in keys}
    columns["trials that warned"] = _with_commas(head["warned"])
    columns["trials run"] = _with_commas(head["done"] + head["failed"] + head.get("missing", 0))
    estimators = set(rows["estimator"])
    stored = [example for example in schema.warnings(results) if example["estimator"] in estimators]
    return WarnedTrials(
        trials=int(rows["warned"].sum()),
        cells=_text_table(pd.DataFrame(columns), len(rows)),
        examples=Excerpt(stored[:_MOST_EXAMPLES], len(stored)),
    )


def _provenance(run: Mapping[str, Any]) -> Provenance:
    """Return what the page says of a run's record, which may lack any field but two."""
    flags = [f"{name}={run[name]}" for name in ("redo", "keep", "retry_failed") if run.get(name)]
    versions = [f"{package} {version}" for package, version in run.get("versions", {}).items()]
    facts = {
        "started": run["started"],
        "ended": run.get("ended") or "not recorded: it is still running, or was killed",
        "results": f"{run['results']:,}" if "results" in run else "",
        "merged": ", ".join(run.get("merged", ())),
        "flags": ", ".join(flags),
        "commit": _commit(run),
        "versions": ", ".join(versions),
        "platform": run.get("platform"),
    }
    config = ""
    if run.get("config"):
        config = yaml.safe_dump(
            run["config"], sort_keys=False, allow_unicode=True, default_flow_style=None
        )
    return Provenance(
        command=_shortened(run["command"]),
        facts={name: text for name, text in facts.items() if text},
        config=_shortened(config),
    )


def _commit(run: Mapping[str, Any]) -> str:
    commit = ""
    if "git_commit" in run:
        commit = run["git_commit"] or "not in a git repository"
    if run.get("git_dirty"):
        commit += ", with uncommitted changes"
    return commit


def _text_table(table: pd.DataFrame, total: int) -> TextTable:
    rows = table[:_MOST_ROWS].astype(str).to_numpy().tolist()
    return TextTable(list(table.columns), Excerpt(rows, total))


def _spelled(values: Iterable[Value]) -> list[str]:
    return [schema.spell_value(value) for value in values]


def _with_commas(counts: Iterable[int]) -> list[str]:
    return [f"{count:,}" for count in counts]


def _values(column: pd.Series) -> str:
    """Return a column's distinct values, or their range if there are many."""
    values = _spelled(column.drop_duplicates().sort_values())
    if len(values) <= _MOST_VALUES:
        return ", ".join(values)
    return f"{len(values):,} values from {values[0]} to {values[-1]}"


def _shortened(text: str) -> str:
    """Return a long text without its middle, since a traceback says the most at its two ends."""
    excess = len(text) - _LONGEST_TEXT
    if excess <= 0:
        return text
    half = _LONGEST_TEXT // 2
    return f"{text[:half]}\n… {excess:,} characters …\n{text[-half:]}"
