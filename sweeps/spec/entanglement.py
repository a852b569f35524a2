"""Whether `score` can be run apart from the rest of a trial, on a kept estimate and truth.

The answer is read from the code. It errs towards no, which costs only the time to run trials again.
"""

from collections.abc import Iterator
from types import FunctionType

from ratesweep.sweeps.spec import bytecode
from ratesweep.sweeps.spec.fingerprint import functions_reached
from ratesweep.tasks.trials import Study

_CHANGING = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
"""The methods that change a list, a set or a dict."""


def entanglement(study: Study) -> str | None:
    """Return how the rest of a trial and `score` depend on each other, if they seem to."""
    experiment = study.experiment
    with_experiment = [each.function for each in study.estimators if each.takes_experiment]
    for function in functions_reached([experiment.sample, with_experiment]):
        if "score" in _used_on_experiment(function):
            return f"{function.__qualname__} calls score()"

    estimators = [(each.function, each.options) for each in study.estimators]
    of_the_rest = functions_reached([experiment.sample, estimators])
    changed = {name: each for each in of_the_rest for name in _globals_changed(each)}
    for function in functions_reached(experiment.score):
        for name in changed.keys() & _globals_loaded(function):
            return f"score() reads {name}, which {changed[name].__qualname__} may change"
    return None


def _used_on_experiment(function: FunctionType) -> Iterator[str]:
    """Yield the attributes that a function takes from `self` or `experiment`."""
    previous = None
    for instruction in bytecode.with_nested(function.__code__):
        # One instruction can load two variables, and then the attribute is the last one's.
        owner = previous[-1] if isinstance(previous, tuple) and previous else previous
        if instruction.opname == "LOAD_ATTR" and owner in ("self", "experiment"):
            yield instruction.argval
        previous = instruction.argval


def _globals_loaded(function: FunctionType) -> set[str]:
    instructions = bytecode.with_nested(function.__code__)
    return {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}


def _globals_changed(function: FunctionType) -> set[str]:
    """Return the globals that a function assigns, or the containers among them that it may edit."""
    instructions = list(bytecode.with_nested(function.__code__))
    changed = {each.argval for each in instructions if each.opname == "STORE_GLOBAL"}
    edits_something = any(
        each.opname == "STORE_SUBSCR" or (each.opname == "LOAD_ATTR" and each.argval in _CHANGING)
        for each in instructions
    )
    if edits_something:
        for name in _globals_loaded(function):
            value = function.__globals__.get(name)
            # A list with something in it is far more often a constant, such as a metric's axis.
            if isinstance(value, dict | set) or (isinstance(value, list) and len(value) <= 1):
                changed.add(name)
    return changed
