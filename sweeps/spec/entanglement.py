"""Whether `score` can be run apart from the rest of a trial, on a kept estimate and truth.

The answer is read from the code. It errs towards no, which costs only the time to run trials again.
"""

import dataclasses
from types import FunctionType
from typing import Any

from ratesweep.sweeps.spec import bytecode
from ratesweep.sweeps.spec.fingerprint import functions_reached
from ratesweep.tasks.trials import Study

_EDITING = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
"""The methods that change a list, a set or a dict."""
_THAWING = {"__setattr__", "__dict__", "vars"}
"""The ways to change a frozen instance."""


def entanglement(study: Study) -> str | None:
    """Return how the rest of a trial and `score` depend on each other, if they seem to."""
    experiment: Any = study.experiment
    estimators = [(each.function, each.options) for each in study.estimators]
    scoring = _with_methods(experiment, experiment.score)
    read = {name for function in scoring for name in _globals(function) | _attributes(function)}
    for function in _with_methods(experiment, [experiment.sample, estimators]):
        if "score" in _attributes(function):
            return f"{function.__qualname__} calls score()"
        for name in read & _changed(function, experiment):
            return f"score() reads {name}, which {function.__qualname__} may change"
    return None


def _with_methods(experiment: type, start: Any) -> list[FunctionType]:
    """Return the user's functions that some code reaches, through the experiment's methods too."""
    functions = functions_reached(start)
    for function in functions:  # the list grows as it is read
        members = [getattr(experiment, name, None) for name in _attributes(function)]
        functions += [each for each in functions_reached(members) if each not in functions]
    return functions


def _attributes(function: FunctionType) -> set[str]:
    """Return the attributes that a function takes from `self` or `experiment`."""
    names = set()
    previous: Any = None
    for instruction in bytecode.with_nested(function.__code__):
        # One instruction can load two variables, and then the attribute is the last one's.
        owner = previous[-1] if isinstance(previous, tuple) and previous else previous
        if instruction.opname == "LOAD_ATTR" and owner in ("self", "experiment"):
            names.add(instruction.argval)
        previous = instruction.argval
    return names


def _globals(function: FunctionType) -> set[str]:
    instructions = bytecode.with_nested(function.__code__)
    return {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}


def _changed(function: FunctionType, experiment: Any) -> set[str]:
    """Return the globals, and the experiment's attributes, that a function may assign or edit."""
    instructions = list(bytecode.with_nested(function.__code__))
    texts = {each.argval for each in instructions if isinstance(each.argval, str)}
    changed = {each.argval for each in instructions if each.opname == "STORE_GLOBAL"}
    fields = dataclasses.fields(experiment)
    if texts & _THAWING:  # the attribute is named in a string
        changed |= texts.intersection(map(str, function.__code__.co_consts))
    if texts & _EDITING or any(each.opname == "STORE_SUBSCR" for each in instructions):
        values = {name: function.__globals__.get(name) for name in _globals(function)}
        values |= {name: getattr(experiment, name, None) for name in _attributes(function)}
        changed |= {name for name, value in values.items() if _may_hold_state(value)}
        changed |= {field.name for field in fields if not field.init} & _attributes(function)
    return changed


def _may_hold_state(value: Any) -> bool:
    # A list with more in it is far more often a constant, such as a metric's axis.
    return isinstance(value, dict | set) or (isinstance(value, list) and len(value) <= 1)
