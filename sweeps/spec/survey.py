"""Build cells before they run: the experiment may refuse one, and tells its memory and theory."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.sweeps.spec.usercode import describe
from ratesweep.sweeps.store.plan import Request
from ratesweep.tasks.errors import InputError, unknown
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


def request(
    labels: Sequence[str], grid: Grid, trials: NDArray[np.int64], surveys: Iterable[Survey]
) -> Request:
    """`surveys` has one for each cell."""
    memory, theory = np.zeros(len(grid)), {}
    for cell, (memory[cell], rates) in enumerate(surveys):
        for estimator, rate in rates.items():
            for term, value in rate.items():
                if term not in theory:
                    if term not in schema.THEORY:
                        raise unknown("term of a theory:", term, schema.THEORY)
                    theory[term] = np.full(trials.shape, math.nan)
                theory[term][estimator, cell] = value
    stored = {schema.THEORY[term]: values for term, values in theory.items()}
    return Request(list(labels), grid, trials, memory, stored)
