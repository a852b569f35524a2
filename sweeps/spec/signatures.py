"""Read the signatures of the user's code, and work out how an estimator is to be called."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any, Literal

from ratesweep.sweeps.spec.usercode import describe
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Estimator
from ratesweep.tasks.trials import Labelled

_NAMED_ONLY = (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD)


def signature_of(function: Callable[..., Any]) -> Signature:
    """Return a signature, even if an annotation names what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def estimator_signature(label: str, function: Estimator) -> Signature:
    """Return an estimator's signature, or refuse one that has none to be read."""
    try:
        return signature_of(function)
    except ValueError as error:
        raise InputError(f"{label} has no signature. Wrap it in a function (data, rng).") from error
    except TypeError as error:  # from an annotation such as `"Model" | None`
        raise InputError(f"The signature of {label} cannot be read: {describe(error)}") from error


def takes_any_keyword(signature: Signature) -> bool:
    """Say whether there is a parameter such as `**options`."""
    parameters = signature.parameters.values()
    return any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)


def labelled(label: str, function: Estimator, options: dict[str, Any]) -> Labelled:
    """Return an estimator with its options, having checked that a trial can call it."""
    signature = estimator_signature(label, function)
    if not takes_any_keyword(signature):
        after_data = list(signature.parameters)[1:]
        known = [name for name in after_data if name not in ("rng", "experiment")]
        for option in options:
            if option not in known:
                raise unknown(f"option of {label}:", option, known)

    rng_style = _rng_style(list(signature.parameters.values()), options)
    takes_experiment = "experiment" in signature.parameters
    positional = ["data", "rng"] if rng_style == "second" else ["data"]
    keywords: dict[str, None] = {}
    if rng_style == "keyword":
        keywords["rng"] = None
    if takes_experiment:
        keywords["experiment"] = None
    try:
        signature.bind(*positional, **keywords, **options)
    except TypeError as error:
        raise InputError(
            f"{label}{signature} cannot be called with its options: {error}."
        ) from error
    return Labelled(label, function, options, rng_style, takes_experiment)


def _rng_style(
    parameters: list[Parameter], options: Mapping[str, Any]
) -> Literal["second", "keyword", "unused"]:
    """Return where the generator goes: to `rng`, or else to a required second argument."""
    for parameter in parameters:
        if parameter.name == "rng" and parameter.kind is not Parameter.POSITIONAL_ONLY:
            return "keyword"
    if len(parameters) < 2:
        takes_any_number = parameters and parameters[0].kind is Parameter.VAR_POSITIONAL
        return "second" if takes_any_number else "unused"
    second = parameters[1]
    is_required = second.default is Parameter.empty and second.kind not in _NAMED_ONLY
    is_taken = second.name in options or second.name == "experiment"
    return "second" if is_required and not is_taken else "unused"
