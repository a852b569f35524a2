"""Whether `score` can be run apart from the rest of a trial, on a kept estimate and truth.

The answer is read from the code. It errs towards no, which costs only the time to run trials again.
"""

import dis
from types import FunctionType, ModuleType
from typing import Any

from ratesweep.sweeps.spec import bytecode
from ratesweep.sweeps.spec.fingerprint import functions_reached
from ratesweep.sweeps.spec.usercode import is_users_module
from ratesweep.tasks.trials import Study

_EDITING = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear", "fill"}
"""The methods that change a list, a set, a dict or an array."""
_THAWING = {"__setattr__", "__dict__", "vars"}
"""The ways to change a frozen instance."""


def entanglement(study: Study) -> str | None:
    """Return how the rest of a trial and `score` depend on each other, if they seem to."""
    experiment: Any = study.experiment
    estimators = [(each.function, each.options) for each in study.estimators]
    scoring = _with_methods(experiment, experiment.score)
    of_a_trial = _with_methods(experiment, [experiment.sample, estimators])
    for function in of_a_trial:
        if "score" in _attributes(function):
            return f"{function.__qualname__} calls score()"

    # The store may hold estimators that this sweep leaves out.
    neighbours = [
        value
        for function in scoring
        for value in function.__globals__.values()
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__
    ]
    read = {name for function in scoring for name in _names(function)}
    for function in [*of_a_trial, *(each for each in neighbours if each not in scoring)]:
        for name in read & _changed(function):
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


def _names(function: FunctionType) -> set[str]:
    """Return what a function reads from outside itself: globals, closures and the experiment."""
    instructions = bytecode.with_nested(function.__code__)
    loaded = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}
    return loaded | set(function.__code__.co_freevars) | _attributes(function)


def _changed(function: FunctionType) -> set[str]:
    """Return those of such names that a function assigns, or into whose values it writes."""
    instructions = list(bytecode.with_nested(function.__code__))
    texts = {each.argval for each in instructions if isinstance(each.argval, str)}
    changed = {each.argval for each in instructions if each.opname == "STORE_GLOBAL"}
    assigned = {each.argval for each in instructions if each.opname == "STORE_DEREF"}
    changed |= assigned.intersection(function.__code__.co_freevars)
    if texts & _THAWING:  # the attribute is named in a string
        changed |= texts.intersection(map(str, function.__code__.co_consts))
    # In `x.y[0] = 1` or `x.append(1)`, what is written to starts where `x` does in the source.
    targets = {_start(each) for each in instructions if _is_a_write(each)}
    in_targets = [each.argval for each in instructions if _start(each) in targets]
    names = _names(function).intersection(map(str, in_targets))
    # `np.add(x, y)` changes nothing, but `helper.count = 1` does.
    return changed | {name for name in names if not _is_library(function.__globals__.get(name))}


def _is_library(value: Any) -> bool:
    return isinstance(value, ModuleType) and not is_users_module(value.__name__)


def _is_a_write(instruction: dis.Instruction) -> bool:
    if instruction.opname == "LOAD_ATTR":
        return instruction.argval in _EDITING
    return instruction.opname in ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR")


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    place = instruction.positions or dis.Positions()
    return place.lineno, place.col_offset
