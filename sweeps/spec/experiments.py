"""Find an experiment's class, and check what it declares: parameters, metrics and limits."""

import dataclasses
import re
from annotationlib import ForwardRef
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args, get_origin

from ratesweep.analysis import schema
from ratesweep.sweeps.spec import values
from ratesweep.sweeps.spec.signatures import signature_of
from ratesweep.sweeps.spec.usercode import Importer, globals_of
from ratesweep.tasks import BUILT_IN
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value, declared_limits

_METHODS = {"sample": ["rng"], "score": ["estimate", "truth"]}
"""The methods that an experiment needs, with their arguments."""
_VARIABLE_NAME = re.compile(r"(?!__|zarr\.json$)\w[^/\\]*")
"""A name that Zarr allows for the folder of an array."""
_LONGEST_AXIS = 1000  # of a metric; arbitrary, and each value takes files of its own


@dataclass(frozen=True)
class Parameter:
    """A field of an experiment, which a grid may sweep."""

    kind: type
    """int, float, bool or str."""
    default: Value | None
    choices: tuple[Value, ...] = ()
    """The values of a `Literal`. Empty if any value of the kind will do."""


class DeclaredMetrics(NamedTuple):
    """An experiment's metrics."""

    names: list[str]
    axes: dict[str, str]
    """The axis of each that is a vector."""
    axis_values: dict[str, list[Value]]


def resolve(given: Any, importer: Importer) -> Any:
    """Return the experiment for a built-in's name, an import path or a class."""
    experiment = given
    if isinstance(given, str):
        if given not in BUILT_IN and "." not in given:
            error = unknown("experiment", given, BUILT_IN)
            raise InputError(f"{error} Name one of your own by its path, such as study.{given}.")
        experiment = importer.resolve("experiment", BUILT_IN.get(given, given))
    if not _is_frozen_dataclass(experiment):
        raise InputError(f"The experiment {given!r} must be a class under @dataclass(frozen=True).")
    for method, arguments in _METHODS.items():
        try:
            blank = object.__new__(experiment)  # an instance binds `self`, and this runs no code
            signature_of(getattr(blank, method)).bind(*arguments)
        except (AttributeError, TypeError) as error:
            wanted = f"{method}(self, {', '.join(arguments)})"
            raise InputError(f"{experiment.__name__} needs a method {wanted}.") from error
    return experiment


def parameters(experiment: type) -> dict[str, Parameter]:
    """Return an experiment's parameters by name, with the size first."""
    declared = {
        field.name: _parameter(experiment, field)
        for field in dataclasses.fields(experiment)
        if field.init
    }
    name = size(experiment)
    if name is None or name not in declared:
        return declared
    if declared[name].kind is not int:
        raise InputError(f"{experiment.__name__} needs the field `{name}: int`, its sample size.")
    return {name: declared[name]} | declared


def size(experiment: type) -> str | None:
    """Return the field, or the axis of a metric, that plays the part of n, if any does."""
    fields = [field.name for field in dataclasses.fields(experiment) if field.init]
    axis_values = metrics(experiment).axis_values
    numeric_axes = [axis for axis, along in axis_values.items() if not isinstance(along[0], str)]
    choices = [*fields, *numeric_axes]
    # `size` is also a natural name for a field, or for a constant such as a test's level.
    named = "n" if "size" in fields else getattr(experiment, "size", "n")
    if named is None or (isinstance(named, str) and named in choices):
        return named
    if "n" in choices:
        return "n"
    if isinstance(named, str) and named != "n":
        raise InputError(f"{experiment.__name__}.size: {unknown('field or axis', named, choices)}")
    return None


def metrics(experiment: type) -> DeclaredMetrics:
    """Return an experiment's metrics and their axes, if a store can hold them beside its fields."""
    declared: Any = getattr(experiment, "metrics", None)
    is_filled = isinstance(declared, tuple | list | Mapping) and len(declared) > 0
    if not is_filled or any(type(name) is not str for name in declared):
        raise InputError(
            f"{experiment.__name__}.metrics must be a tuple of names, such as "
            f'("squared_error",) with its comma, not {declared!r}.'
        )
    checked = DeclaredMetrics(list(declared), {}, {})
    for metric, axes in declared.items() if isinstance(declared, Mapping) else ():
        if axes is None or (isinstance(axes, Mapping) and not axes):
            continue
        axis, along = _axis(f"{experiment.__name__}.metrics[{metric!r}]", axes)
        checked.axes[metric] = axis
        if checked.axis_values.setdefault(axis, along) != along:
            raise InputError(f"{experiment.__name__}.metrics gives {axis} two lists of values.")
    fields = [field.name for field in dataclasses.fields(experiment) if field.init]
    _check_names(experiment, [*fields, *checked.names, *checked.axis_values])
    return checked


def _axis(subject: str, declared: Any) -> tuple[str, list[Value]]:
    """Return the name and the values of a vector metric's one axis."""
    if not isinstance(declared, Mapping) or [type(name) for name in declared] != [str]:
        raise InputError(
            f'{subject} must be {{}}, or one axis as in {{"lam": [0.1, 1]}}, not {declared!r:.100}.'
        )
    ((axis, given),) = declared.items()
    if isinstance(given, str | Set) or not isinstance(given, Collection):
        raise InputError(f"{subject}: {axis} needs a list of values, not {given!r:.100}.")
    require(len(given) <= _LONGEST_AXIS, f"len({axis})", len(given), f"at most {_LONGEST_AXIS:,}")
    items = values.items(f"{subject}: {axis}", given)
    kind: type = float
    if all(isinstance(item, str) for item in items):
        kind = str
    elif all(isinstance(item, Integral) for item in items):
        kind = int
    along = [values.coerce(f"{subject}: {axis}", item, kind) for item in items]
    for value in along:
        if along.count(value) > 1:
            raise InputError(f"{subject}: {axis} has the value {value} twice.")
    return axis, along


def limits(experiment: type, parameters: Mapping[str, Parameter]) -> dict[str, float]:
    """Return the limits that an experiment's theory is about, by parameter."""
    numeric = [name for name, parameter in parameters.items() if parameter.kind in (int, float)]
    numeric += metrics(experiment).axis_values
    try:
        return schema.checked_limits(declared_limits(experiment) or {}, numeric)
    except InputError as error:
        raise InputError(
            f"{experiment.__name__}.limits names the limits that its theory is about. {error}"
        ) from error


def _is_frozen_dataclass(value: Any) -> bool:
    options = getattr(value, "__dataclass_params__", None)
    return isinstance(value, type) and getattr(options, "frozen", False)


def _check_names(experiment: type, names: list[str]) -> None:
    advice = "Rename that parameter or metric."
    for name in names:
        subject = f"{experiment.__name__}: {name!r}"
        if schema.is_reserved(name) or name in map(schema.status_of, names):
            raise InputError(f"{subject} is a name that the store uses. {advice}")
        if names.count(name) > 1:
            raise InputError(f"{subject} is used twice. {advice}")
        if not _VARIABLE_NAME.fullmatch(name):
            raise InputError(f"{subject} cannot name a variable in a store.")


def _parameter(experiment: type, field: dataclasses.Field[Any]) -> Parameter:
    name = f"{experiment.__name__}.{field.name}"
    annotation: Any = field.type
    if isinstance(annotation, ForwardRef):  # a name that did not exist when the class was made
        annotation = annotation.__forward_arg__
    kind = _evaluated(annotation, experiment, name)
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    if len({type(choice) for choice in choices}) == 1:
        kind = type(choices[0])
    if kind not in (int, float, bool, str):
        hint = " Write `metrics = (...)` with no annotation." if field.name == "metrics" else ""
        raise InputError(f"{name} must be an int, float, bool or str, not {annotation}.{hint}")
    default = field.default_factory() if callable(field.default_factory) else field.default
    if isinstance(default, type(dataclasses.MISSING)):  # a pickled class has a copy of it
        return Parameter(kind, None, choices)
    return Parameter(kind, values.coerce(f"The default of {name}", default, kind), choices)


def _evaluated(annotation: Any, experiment: type, name: str) -> Any:
    """Return the type that an annotation means. Text is read in the experiment's module."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, {"Literal": Literal, **globals_of(experiment.__module__)})
    except (NameError, AttributeError) as error:
        raise InputError(f"The type of {name} cannot be resolved: {error}.") from error
