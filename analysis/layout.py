"""The names and codes in a store, which its writer and its readers share."""

import json

import xarray as xr

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Rate
from ratesweep.tasks.trials import Failure

FORMAT_VERSION = 1

NOT_RUN, DONE, FAILED = 0, 1, 2

THEORY = {term: f"theory_{term}" for term in Rate.__annotations__}
"""The variable that holds each term of a `Rate`, by estimator and cell."""

RESERVED = frozenset(
    {"estimator", "trial", "seconds", "status", "requested", "completed", *THEORY.values()}
)


def listed(results: xr.Dataset, attribute: str) -> list[str]:
    if attribute not in results.attrs:
        raise InputError(
            f"This Dataset has no {attribute!r} attribute. Pass one from sweeps.open or "
            "sweeps.run, or a selection of one."
        )
    return [name for name in results.attrs[attribute] if name in results.variables]


def parameters(results: xr.Dataset) -> list[str]:
    return listed(results, "parameters")


def metrics(results: xr.Dataset, only: str | None = None) -> list[str]:
    names = listed(results, "metrics")
    if only is not None and only not in names:
        raise unknown("metric", only, names)
    return names if only is None else [only]


def failures(results: xr.Dataset) -> list[Failure]:
    """Examples of the failures of the estimators in `results`. Those in its cells come first."""
    axes = {name: results[name].values.ravel().tolist() for name in parameters(results)}
    labels = results["estimator"].values.ravel().tolist()
    stored: list[Failure] = json.loads(results.attrs.get("failures", "[]"))
    own = [failure for failure in stored if failure["estimator"] in labels]
    return sorted(own, key=lambda f: any(f["cell"][name] not in axes[name] for name in axes))
