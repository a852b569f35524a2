"""Build cells before they run: the experiment may refuse one, and tells its memory and theory."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ratesweep.analysis import schema
from ratesweep.sweeps.spec.usercode import describe
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Rate, Value, extra
from ratesweep.tasks.trials import Study


class Survey(NamedTuple):
    memory: float
    """Bytes for one trial, or 0 if the experiment does not say."""
    rates: dict[int, Rate]
    """By estimator."""


def survey(study: Study, cell: Mapping[str, Value], estimators: Iterable[int]) -> Survey:
    try:
        instance = study.experiment(**cell)
        check, predict = extra(instance, "check_estimator"), extra(instance, "theory")
        estimate = extra(instance, "memory_bytes")
        rates = {}
        for index in estimators if check or predict else ():
            estimator = study.estimators[index]
            if check:
                check(estimator.function, estimator.options)
            rates[index] = (predict and predict(estimator.function)) or Rate()
        return Survey(float(estimate()) if estimate else 0.0, rates)
    except InputError as error:
        is_parameter = str(error).partition("=")[0] in cell
        raise InputError(f"grid.{error}" if is_parameter else str(error)) from error
    except Exception as error:
        raise InputError(
            f"{study.experiment.__name__} refuses the cell {schema.spell(cell)}: {describe(error)}"
        ) from error
