"""The names and codes in a store, which its writer and its readers share."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.outcomes import Failure, Warned
from ratesweep.tasks.protocol import Rate, Value

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2

NOT_RUN, DONE, FAILED = 0, 1, 2
"""The codes in the variable `status`, which has one for each trial."""

THEORY = {term: f"theory_{term}" for term in Rate.__annotations__}
"""The variable that holds each term of a `Rate`, by estimator and cell."""

WARNED = "trial_warned"
"""The variable that is 1 where a trial raised a warning. A store has it once one has."""

UNSCORED, SCORED, MISSING = 0, 1, 2
"""The codes in a metric's own status, which count only where the trial is done."""

FORM = "trial-form"
"""The variable that says how each trial's kept numbers make its estimate and truth, or is 0."""

IMPORTED = "imported"
"""The attribute of a whole import. A trial that it lacks was never in the table."""

POINT = "point"
"""The dimension that the parameters of a sweep's `points` share."""

_RESERVED = {"estimator", "trial", "seconds", "status", "requested", "completed", WARNED, FORM}
_RESERVED |= set(THEORY.values())

# The columns that the analysis puts beside the parameters'.
_STATISTIC_COLUMNS = frozenset(
    {"metric", "mean", "se", "low", "high", "done", "failed", "pending", "binary", "usable"}
    | {"level", "sample_complexity", "log_se", "bound", "stopped", "fewest_samples"}
    | {"warned", "paired", "paired_ratio", "paired_low", "paired_high"}
    | {"measure", "value", "missing", "paired_difference", "paired_difference_se"}
    | {"paired_difference_low", "paired_difference_high"}
)

WHOLE_STORE = "whole_store"
"""The key of a Dataset's `encoding` under which every selection finds what it was made from."""

# What the analysis needs of a Dataset.
_ATTRIBUTES = ("parameters", "metrics")
_VARIABLES = ("estimator", "trial", "status", "requested")

REMEDY = "Run the sweep again: that recomputes what was lost."
"""The advice that ends a message about a damaged store."""

_MOST_QUOTED = 3  # examples in one note; arbitrary


def column(parameter: str) -> str:
    """Return a parameter's column in a table. One named like a statistic is `grid.NAME`."""
    return f"grid.{parameter}" if parameter in _STATISTIC_COLUMNS else parameter


def parameter_name(column: str) -> str:
    """Return the parameter that a table's column holds, as the user names it."""
    return column.removeprefix("grid.")


def check_counts(requested: Any, completed: Any) -> None:
    """Refuse a store that has completed trials in a cell where none were requested.

    The caller must read `completed` first, as a live writer raises `requested` before it.
    """
    if ((completed > 0) & (requested == 0)).any():
        raise InputError(f"The store is damaged: it has lost a chunk of 'requested'. {REMEDY}")


def is_reserved(name: str) -> bool:
    """Return whether a store needs this name, so that no parameter or metric may have it."""
    return name in _RESERVED or bool(re.fullmatch(r"target_\d+", name))


def status_of(metric: str) -> str:
    """Return the name of a metric's own status. Without one, it has a value in every done trial.

    An underscore could clash with a user's metric, and xarray reads a dot as an attribute.
    """
    return f"{metric}-status"


def size(attributes: Mapping[Any, Any]) -> str | None:
    """Return the parameter or the metric's axis that plays the part of n, if any does."""
    return str(attributes.get("size", "n")) or None


def axes(attributes: Mapping[Any, Any]) -> dict[str, str]:
    """Return the axis of each metric and kept output that has several numbers in a trial."""
    listed = json.loads(attributes.get("axes", "{}")) | json.loads(attributes.get("outputs", "{}"))
    return {name: axis for name, axis in listed.items() if axis}


def axis(results: xr.Dataset, name: str) -> str | None:
    """Return a variable's axis, if it has one and a selection has not dropped it."""
    along = axes(results.attrs).get(name)
    return along if along in results.variables else None


def outputs(results: xr.Dataset) -> list[str]:
    """Return the variables of a Dataset that hold kept estimates and truths."""
    return [name for name in json.loads(results.attrs.get("outputs", "{}")) if name in results]


def as_list(attribute: str | Sequence[str]) -> list[str]:
    """Return an attribute that is a list of names. NetCDF turns a list of one into its item."""
    return [attribute] if isinstance(attribute, str) else list(attribute)


def declared(results: xr.Dataset, attribute: str) -> list[str]:
    """Return the store's `parameters` or `metrics`, once the Dataset is seen to be a store's."""
    missing = [f"attribute {name!r}" for name in _ATTRIBUTES if name not in results.attrs]
    missing += [f"variable {name!r}" for name in _VARIABLES if name not in results.variables]
    if missing:
        raise InputError(
            f"This Dataset has no {' and no '.join(missing)}. Pass one from sweeps.open or "
            "sweeps.run, or a selection of one that keeps those."
        )
    return as_list(results.attrs[attribute])


def _present(results: xr.Dataset, attribute: str) -> list[str]:
    """Return those of the store's `parameters` or `metrics` that a selection has kept."""
    return [name for name in declared(results, attribute) if name in results.variables]


def parameters(results: xr.Dataset) -> list[str]:
    """Return the parameters that a Dataset holds, in the store's order."""
    return _present(results, "parameters")


def metrics(results: xr.Dataset, only: str | Sequence[str] | None = None) -> list[str]:
    """Return the metrics that a Dataset holds, or those of them that `only` names."""
    names = _present(results, "metrics")
    if only is None:
        return names
    chosen = list(dict.fromkeys(as_list(only)))
    for name in chosen:
        if name not in names:
            raise unknown("metric", name, names)
    return chosen or names


def key_columns(results: xr.Dataset) -> list[str]:
    """Return the columns that name a row of a table: the estimator, then the parameters."""
    return ["estimator", *map(column, parameters(results))]


def limits(attributes: Mapping[Any, Any]) -> dict[str, float]:
    """Return the limits that the experiment declares: 0 or infinity, by parameter."""
    return {name: float(text) for name, text in json.loads(attributes.get("limits", "{}")).items()}


def checked_limits(given: Any, names: Sequence[str], size: str | None = "n") -> dict[str, float]:
    """Return as numbers the limits that a user gives for some of `names`, or refuse them.

    >>> checked_limits({"d": "inf", "beta": 0}, ["n", "d", "beta"])
    {'d': inf, 'beta': 0.0}
    """
    if not isinstance(given, Mapping):
        raise InputError(f"Limits are a mapping such as {{'d': math.inf}}, not {given!r}.")
    checked = {}
    for name, limit in given.items():
        if name not in names:
            raise unknown("numeric parameter", name, names)
        try:
            value = math.inf if limit == "∞" else float(limit)
        except TypeError, ValueError:
            value = math.nan
        if name == size and value != math.inf:
            raise InputError(f"The limit of {size} must be inf, not {limit!r}.")
        if value not in (0, math.inf):
            raise InputError(f"The limit of {name} must be 0 or inf, not {limit!r}.")
        checked[name] = value
    return checked


def runs(attributes: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """Return the provenance of each run, oldest first."""
    return list(json.loads(attributes.get("runs", "[]")))


def unrepeatable(attributes: Mapping[Any, Any]) -> list[str]:
    """Return the estimators that have trials from a run with `repeatable: false`."""
    return list(json.loads(attributes.get("unrepeatable", "[]")))


def edited(attributes: Mapping[Any, Any]) -> list[str]:
    """Return the estimators that have kept estimates from before an edit under --keep."""
    return list(json.loads(attributes.get("edited", "[]")))


def deterministic(attributes: Mapping[Any, Any]) -> list[str]:
    """Return the estimators whose trials drew nothing, in every spot check since they began."""
    verdicts: dict[str, bool] = {}
    for run in runs(attributes):
        for label in run.get("redo", ()):
            verdicts.pop(label, None)
        for label, drew_nothing in run.get("deterministic", {}).items():
            verdicts[label] = drew_nothing and verdicts.get(label, True)
    return [label for label, drew_nothing in verdicts.items() if drew_nothing]


def warning_examples(attributes: Mapping[Any, Any]) -> list[Warned]:
    """Return every example of a warning that the store keeps."""
    return list(json.loads(attributes.get("warnings", "[]")))


def failures(results: xr.Dataset) -> list[Failure]:
    """Return examples of the failures of the estimators in `results`, its own cells' first."""
    return _nearest_first(json.loads(results.attrs.get("failures", "[]")), results)


def warnings(results: xr.Dataset) -> list[Warned]:
    """Return examples of the warnings of the estimators in `results`, its own cells' first."""
    return _nearest_first(warning_examples(results.attrs), results)


def _nearest_first[E: (Failure, Warned)](stored: list[E], results: xr.Dataset) -> list[E]:
    """Return the examples of the estimators in `results`, with those of other cells last."""
    axes = {name: results[name].values.ravel().tolist() for name in parameters(results)}
    labels = results["estimator"].values.ravel().tolist()

    def lies_outside(example: E) -> bool:
        cell = example["cell"]
        return any(name in cell and cell[name] not in values for name, values in axes.items())

    examples = [example for example in stored if example["estimator"] in labels]
    return sorted(examples, key=lies_outside)


def failure_notes(examples: list[Failure], counts: Mapping[Any, float]) -> list[str]:
    """Return a note for each estimator with a count of failed trials, which quotes examples."""
    return _notes("failed trial(s)", "error", examples, counts)


def warning_notes(examples: list[Warned], counts: Mapping[Any, float]) -> list[str]:
    """Return a note for each estimator with a count of trials that warned, with examples."""
    return _notes("trial(s) raised a warning", "warning", examples, counts)


def _notes(
    what: str, field: str, examples: Sequence[Mapping[str, Any]], counts: Mapping[Any, float]
) -> list[str]:
    """Return a note for each estimator that has a count, which quotes its examples' `field`."""
    notes = []
    for label, count in counts.items():
        if not count:
            continue
        quoted = [example for example in examples if example["estimator"] == label]
        total = f"{label}: {count:,} {what}."
        lines = [f"{total} Examples from the store:" if quoted else total]
        for example in quoted[:_MOST_QUOTED]:
            place = f"trial {example['trial']} of {spell(example['cell'])}"
            lines.append(f"  {example[field]} ({place})")
        notes.append("\n".join(lines))
    return notes


def unrepeatable_notes(labels: Sequence[str]) -> list[str]:
    """Return a note that names these estimators as unrepeatable, if there are any."""
    if not labels:
        return []
    return [
        f"Trials of {', '.join(labels)} ran with `repeatable: false`. They may not come out the "
        "same again, and were not checked against each other."
    ]


def spell(values: Mapping[Any, Value]) -> str:
    """Return a cell's coordinates as a user would type them.

    >>> spell({"n": 100, "beta": 0.1 + 0.2})
    'n=100, beta=0.3'
    """
    return ", ".join(f"{name}={spell_value(value)}" for name, value in values.items())


def spell_value(value: Value) -> str:
    """Return a parameter's value as text. A float keeps 12 digits, which hides its rounding."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)
