"""The names and codes in a store, which its writer and its readers share."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Rate, Value
from ratesweep.tasks.trials import Failure

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1

NOT_RUN, DONE, FAILED = 0, 1, 2

THEORY = {term: f"theory_{term}" for term in Rate.__annotations__}
"""The variable that holds each term of a `Rate`, by estimator and cell."""

_RESERVED = {"estimator", "trial", "seconds", "status", "requested", "completed", *THEORY.values()}

_OWN_COLUMNS = frozenset(
    {"metric", "mean", "se", "low", "high", "done", "failed", "pending", "binary", "usable"}
    | {"level", "sample_complexity", "log_se", "bound", "stopped", "fewest_samples"}
    | {"paired", "paired_ratio", "paired_low", "paired_high"}
)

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


def listed(results: "xr.Dataset", attribute: str) -> list[str]:
    if attribute not in results.attrs:
        raise InputError(
            f"This Dataset has no {attribute!r} attribute. Pass one from sweeps.open or "
            "sweeps.run, or a selection of one."
        )
    return [name for name in results.attrs[attribute] if name in results.variables]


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


def metrics(results: "xr.Dataset", only: str | None = None) -> list[str]:
    names = listed(results, "metrics")
    if only is not None and only not in names:
        raise unknown("metric", only, names)
    return names if only is None else [only]


def failures(results: "xr.Dataset") -> list[Failure]:
    """Examples of the failures of the estimators in `results`. Those in its cells come first."""
    axes = {name: results[name].values.ravel().tolist() for name in parameters(results)}
    labels = results["estimator"].values.ravel().tolist()
    stored: list[Failure] = json.loads(results.attrs.get("failures", "[]"))
    own = [failure for failure in stored if failure["estimator"] in labels]
    return sorted(
        own,
        key=lambda f: any(
            f["cell"][name] not in axes[name] for name in axes.keys() & f["cell"].keys()
        ),
    )


def failure_notes(examples: list[Failure], counts: Mapping[Any, float]) -> list[str]:
    notes = []
    for label, count in counts.items():
        if count:
            own = [
                f"\n  {failure['error']} (trial {failure['trial']} of {spell(failure['cell'])})"
                for failure in examples
                if failure["estimator"] == label
            ]
            heading = f"{label}: {count:,} failed trial(s). Examples from the store:"
            notes.append(heading + "".join(own[:3]))
    return notes


def spell(values: Mapping[Any, Value]) -> str:
    return ", ".join(
        f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )
