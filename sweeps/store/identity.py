"""What a store's numbers are numbers of. Results that do not belong together are never mixed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, Self, TypedDict

from ratesweep.analysis import schema
from ratesweep.sweeps.store import points
from ratesweep.sweeps.store.request import Space
from ratesweep.tasks.metrics import columns_of
from ratesweep.tasks.protocol import Value

DISPUTED = "disputed"
"""The digest of an experiment whose `score` was found not to give the stored metrics again."""


class Definition(TypedDict):
    """What an estimator is."""

    code: str
    """The digest of its code."""
    options: dict[str, str]
    contents: NotRequired[dict[str, str]]
    """A digest of each option whose objects hold more than `options` covers, as a Pipeline does."""


@dataclass(frozen=True)
class Identity:
    """The experiment, seed and estimators of a store or a sweep."""

    experiment: str
    seed: int
    parameters: dict[str, str]
    """The type of each parameter, in the order of the store's dimensions."""
    metrics: list[str]
    code: str
    """The digest of the experiment's code."""
    estimators: dict[str, Definition]
    defaults: dict[str, Value] = field(default_factory=dict)
    """The parameters' defaults, on which the random streams depend."""
    shard: str | None = None
    limits: dict[str, float] = field(default_factory=dict)
    """The limits that the experiment's theory is about. No result depends on them."""
    has_defaults: bool = True
    """Whether `defaults` is known. In a store of release 0.1, `code` covers the defaults instead.

    Such a store must extend, but one whose fields had no defaults must refuse a field that gains
    one, so an empty `defaults` cannot stand for both. tests/frozen has the first kind.
    """
    size: str | None = "n"
    """The parameter, or the axis of a metric, that plays the part of n."""
    together: list[str] = field(default_factory=list)
    """The parameters that share the dimension of points, sorted."""
    metric_axes: dict[str, str] = field(default_factory=dict)
    """The axis of each vector metric."""
    axis_values: dict[str, list[Value]] = field(default_factory=dict)
    """The values along each of those axes."""
    draw: str | None = field(default=None, compare=False)
    """The digest of the experiment's code without its scoring. A store of format 1 has none."""
    outputs: dict[str, str | None] = field(default_factory=dict, compare=False)
    """A store's variables of kept estimates and truths, each with its axis if it has one."""

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Return the identity that a store's attributes record."""
        definitions = json.loads(attributes["definitions"])
        return cls(
            experiment=attributes["experiment"],
            seed=attributes["seed"],
            parameters=definitions["parameters"],
            metrics=attributes["metrics"],
            code=definitions["code"],
            estimators=definitions["estimators"],
            defaults=definitions.get("defaults", {}),
            shard=definitions.get("shard"),
            limits=schema.limits(attributes),
            has_defaults="defaults" in definitions,
            size=schema.size(attributes),
            together=definitions.get("together", []),
            metric_axes=json.loads(attributes.get("axes", "{}")),
            axis_values=definitions.get("axis_values", {}),
            draw=definitions.get("draw"),
            outputs=json.loads(attributes.get("outputs", "{}")),
        )

    @property
    def kinds(self) -> dict[str, str]:
        """The type of each dimension that tells cells and estimators apart."""
        dimensions = points.dimensions(self.parameters, self.together)
        return {"estimator": "str"} | {
            name: self.parameters.get(name, "str") for name in dimensions
        }

    @property
    def vector_axes(self) -> dict[str, str]:
        """The axis of each metric and output that has several numbers in a trial."""
        return self.metric_axes | {name: axis for name, axis in self.outputs.items() if axis}

    @property
    def size_parameter(self) -> str | None:
        """The size, unless there is none or it is the axis of a metric."""
        return self.size if self.size in self.parameters else None

    def columns(self, metrics: Iterable[str] | None = None) -> list[str]:
        """Return the columns of some metrics, or of all."""
        columns = []
        for metric in self.metrics if metrics is None else metrics:
            axis = self.metric_axes.get(metric)
            columns += columns_of(metric, len(self.axis_values[axis]) if axis else None)
        return columns

    def space(self, axes: Mapping[str, list[Value]]) -> Space:
        """Return the space of its estimators on these axes."""
        return Space(list(self.estimators), dict(axes), self.together, self.size_parameter)

    def attributes(self) -> dict[str, Any]:
        """Return the attributes that record it, but for `outputs`.

        Nested ones are JSON text, which NetCDF takes. What format 1 lacks is left out if unused.
        """
        definitions: dict[str, object] = {
            "parameters": self.parameters,
            "code": self.code,
            "estimators": self.estimators,
            "shard": self.shard,
        }
        if self.has_defaults:
            definitions["defaults"] = self.defaults
        optional = {"together": self.together, "axis_values": self.axis_values, "draw": self.draw}
        definitions |= {key: value for key, value in optional.items() if value}
        attributes = {
            "experiment": self.experiment,
            "seed": self.seed,
            "parameters": list(self.parameters),
            "metrics": self.metrics,
            "definitions": json.dumps(definitions),
            "limits": json.dumps({name: f"{limit:g}" for name, limit in self.limits.items()}),
        }
        if self.size != "n":
            attributes["size"] = self.size or ""
        if self.metric_axes:
            attributes["axes"] = json.dumps(self.metric_axes)
        if self.together:
            attributes["coordinates"] = " ".join(self.together)  # by which xarray knows them
        return attributes
