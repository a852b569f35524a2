"""Build cells before they run: the experiment may refuse one, and tells its memory and theory."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ratesweep.analysis import schema
from ratesweep.sweeps.spec.usercode import describe
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Rate, Value, extra
from ratesweep.tasks.trials import Study


class Survey(NamedTuple):
    """What an experiment says of one cell."""

    memory: float
    """Bytes for one trial, or 0 if the experiment does not say."""
    rates: dict[int, Rate]
    """The theory's rate for each estimator, by its index in the study."""


def survey(study: Study, cell: Mapping[str, Value], estimators: Iterable[int]) -> Survey:
    """Return the survey of a cell, or raise if the experiment refuses it or an estimator in it."""
    try:
        return _ask_experiment(study, cell, estimators)
    except InputError as error:
        is_parameter = str(error).partition("=")[0] in cell
        raise InputError(f"grid.{error}" if is_parameter else str(error)) from error
    except Exception as error:
        raise InputError(
            f"{study.experiment.__name__} refuses the cell {schema.spell(cell)}: {describe(error)}"
        ) from error


def _ask_experiment(study: Study, cell: Mapping[str, Value], estimators: Iterable[int]) -> Survey:
    instance = study.experiment(**cell)
    check_estimator = extra(instance, "check_estimator")
    theory = extra(instance, "theory")
    memory_bytes = extra(instance, "memory_bytes")
    rates = {}
    if check_estimator or theory:
        for index in estimators:
            estimator = study.estimators[index]
            if check_estimator:
                check_estimator(estimator.function, estimator.options)
            rate = theory(estimator.function) if theory else None
            rates[index] = rate or Rate()
    return Survey(float(memory_bytes()) if memory_bytes else 0.0, rates)
