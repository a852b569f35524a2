"""The names and codes in a store, which its writer and its readers share."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.outcomes import Failure, Warned
from ratesweep.tasks.protocol import Rate, Value

if TYPE_CHECKING:
    import xarray as xr

_Example = TypeVar("_Example", Failure, Warned)

FORMAT_VERSION = 1

NOT_RUN, DONE, FAILED = 0, 1, 2

THEORY = {term: f"theory_{term}" for term in Rate.__annotations__}
"""The variable that holds each term of a `Rate`, by estimator and cell."""

WARNED = "trial_warned"
"""The variable that is 1 where a trial raised a warning. A store has it once one has."""

_RESERVED = {"estimator", "trial", "seconds", "status", "requested", "completed", WARNED}
_RESERVED |= set(THEORY.values())

_OWN_COLUMNS = frozenset(
    {"metric", "mean", "se", "low", "high", "done", "failed", "pending", "binary", "usable"}
    | {"level", "sample_complexity", "log_se", "bound", "stopped", "fewest_samples"}
    | {"warned", "paired", "paired_ratio", "paired_low", "paired_high"}
)

WHOLE_STORE = "whole_store"
"""The key of a Dataset's `encoding` under which every selection finds what it was made from."""

# What the analysis needs of a Dataset.
_ATTRIBUTES = ("parameters", "metrics")
_VARIABLES = ("estimator", "trial", "status", "requested")

REMEDY = "Run the sweep again: that recomputes what was lost."


def column(parameter: str) -> str:
    """A parameter's column in a table. One named like a statistic, say `mean`, is `grid.mean`."""
    return f"grid.{parameter}" if parameter in _OWN_COLUMNS else parameter


def check_counts(requested: Any, completed: Any) -> None:
    """Read `completed` first: a live writer raises `requested` before it."""
    if ((completed > 0) & (requested == 0)).any():
        raise InputError(f"The store is damaged: it has lost a chunk of 'requested'. {REMEDY}")


def is_reserved(name: str) -> bool:
    return name in _RESERVED or bool(re.fullmatch(r"target_\d+", name))


def as_list(attribute: str | Sequence[str]) -> list[str]:
    """Return an attribute that is a list of names. NetCDF turns a list of one into its item."""
    return [attribute] if isinstance(attribute, str) else list(attribute)


def declared(results: "xr.Dataset", attribute: str) -> list[str]:
    """Return the store's `parameters` or `metrics`, once the Dataset is seen to be a store's."""
    missing = [f"attribute {name!r}" for name in _ATTRIBUTES if name not in results.attrs]
    missing += [f"variable {name!r}" for name in _VARIABLES if name not in results.variables]
    if missing:
        raise InputError(
            f"This Dataset has no {' and no '.join(missing)}. Pass one from sweeps.open or "
            "sweeps.run, or a selection of one that keeps those."
        )
    return as_list(results.attrs[attribute])


def listed(results: "xr.Dataset", attribute: str) -> list[str]:
    return [name for name in declared(results, attribute) if name in results.variables]


def parameters(results: "xr.Dataset") -> list[str]:
    return listed(results, "parameters")


def key_columns(results: "xr.Dataset") -> list[str]:
    return ["estimator", *map(column, parameters(results))]


def limits(attributes: Mapping[Any, Any]) -> dict[str, float]:
    """The limits that the experiment declares: 0 or infinity, by parameter."""
    return {name: float(text) for name, text in json.loads(attributes.get("limits", "{}")).items()}


def checked_limits(given: Any, names: Sequence[str]) -> dict[str, float]:
    """Limits as a user gives them, for some of `names`.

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
            checked[name] = float(math.inf if limit == "∞" else limit)
        except (TypeError, ValueError):
            checked[name] = math.nan
        if checked[name] not in ([math.inf] if name == "n" else [0, math.inf]):
            allowed = "inf" if name == "n" else "0 or inf"
            raise InputError(f"The limit of {name} must be {allowed}, not {limit!r}.")
    return checked


def runs(attributes: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """The provenance of each run, oldest first."""
    return list(json.loads(attributes.get("runs", "[]")))


def unrepeatable(attributes: Mapping[Any, Any]) -> list[str]:
    """Return the estimators that have trials from a run with `repeatable: false`."""
    return list(json.loads(attributes.get("unrepeatable", "[]")))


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
    return list(json.loads(attributes.get("warnings", "[]")))


def metrics(results: "xr.Dataset", only: str | Sequence[str] | None = None) -> list[str]:
    names = listed(results, "metrics")
    if only is None:
        return names
    chosen = list(dict.fromkeys([only] if isinstance(only, str) else only))
    for name in chosen:
        if name not in names:
            raise unknown("metric", name, names)
    return chosen or names


def failures(results: "xr.Dataset") -> list[Failure]:
    """Return examples of the failures of the estimators in `results`, its own cells' first."""
    return _nearest_first(json.loads(results.attrs.get("failures", "[]")), results)


def warnings(results: "xr.Dataset") -> list[Warned]:
    """Return examples of the warnings of the estimators in `results`, its own cells' first."""
    return _nearest_first(warning_examples(results.attrs), results)


def _nearest_first(stored: list[_Example], results: "xr.Dataset") -> list[_Example]:
    axes = {name: results[name].values.ravel().tolist() for name in parameters(results)}
    labels = results["estimator"].values.ravel().tolist()
    own = [example for example in stored if example["estimator"] in labels]
    return sorted(
        own,
        key=lambda f: any(
            f["cell"][name] not in axes[name] for name in axes.keys() & f["cell"].keys()
        ),
    )


def failure_notes(examples: list[Failure], counts: Mapping[Any, float]) -> list[str]:
    return _notes("failed trial(s)", "error", examples, counts)


def warning_notes(examples: list[Warned], counts: Mapping[Any, float]) -> list[str]:
    return _notes("trial(s) raised a warning", "warning", examples, counts)


def _notes(
    what: str, text: str, examples: Sequence[Mapping[str, Any]], counts: Mapping[Any, float]
) -> list[str]:
    """Return a note for each estimator that has a count, which quotes its examples' `text`."""
    notes = []
    for label, count in counts.items():
        if count:
            own = [
                f"\n  {example[text]} (trial {example['trial']} of {spell(example['cell'])})"
                for example in examples
                if example["estimator"] == label
            ]
            notes.append(f"{label}: {count:,} {what}. Examples from the store:" + "".join(own[:3]))
    return notes


def unrepeatable_notes(labels: Sequence[str]) -> list[str]:
    if not labels:
        return []
    return [
        f"Trials of {', '.join(labels)} ran with `repeatable: false`. They may not come out the "
        "same again, and were not checked against each other."
    ]


def spell(values: Mapping[Any, Value]) -> str:
    return ", ".join(
        f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )
