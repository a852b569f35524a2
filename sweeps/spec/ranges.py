"""The values that a Sobol design gives each parameter: from a range, or from a list of choices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.spec import values
from ratesweep.sweeps.spec.experiments import Parameter
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

# Significant digits of a drawn float, to which a narrow range adds. So few can be typed, and hide
# the last bit of `exp`, which differs between machines. Stored results depend on it.
_DIGITS = 6


def spread(name: str, given: Any, parameter: Parameter, unit: NDArray[np.float64]) -> list[Value]:
    """Return a parameter's value at each `unit`, a number between 0 and 1."""
    is_number = parameter.kind in (int, float) and not parameter.choices
    if not isinstance(given, Mapping):
        given = {"uniform" if is_number else "choices": given}
    scales = ["uniform", "log", "choices"] if is_number else ["choices"]
    if len(given) != 1 or next(iter(given)) not in scales:
        forms = "[low, high], {log: [low, high]} or {choices: [...]}"
        raise InputError(
            f"{name} must be {forms if is_number else 'a list of choices'}, not {given!r:.100}."
        )
    [(scale, written)] = given.items()
    listed = [values.coerce(name, item, parameter.kind) for item in values.items(name, written)]
    if scale == "choices":
        return [listed[position] for position in (unit * len(listed)).astype(int).tolist()]

    low, high = _ends(name, listed, scale)
    if parameter.kind is int:
        # Each whole number gets all that rounds to it, so that the ends are not half as likely.
        drawn = _between(low - 0.5, high + 0.5, scale, unit)
        rounded: list[float] = [round(number) for number in drawn]
    else:
        narrowness = max(abs(low), abs(high)) / (high - low)
        digits = _DIGITS + max(0, round(math.log10(narrowness)))
        rounded = [float(f"{number:.{digits}g}") for number in _between(low, high, scale, unit)]
    return [min(max(number, low), high) for number in rounded]


def _ends(name: str, listed: Sequence[Any], scale: str) -> tuple[float, float]:
    if len(listed) != 2:
        raise InputError(
            f"{name} needs a range, as in [0.1, 10], not {listed!r:.100}. Write {{choices: [...]}} "
            "to draw from a list, or put fixed values under grid."
        )
    low, high = listed
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"{name} needs a finite range with its low end first, not {listed}.")
    if scale == "log" and low <= 0:
        raise InputError(f"{name} is on a log scale, so its range must be above 0, not {listed}.")
    return low, high


def _between(low: float, high: float, scale: str, unit: NDArray[np.float64]) -> list[float]:
    if scale == "log":
        drawn = np.exp(math.log(low) + unit * (math.log(high) - math.log(low)))
    else:
        drawn = low + unit * (high - low)
    return list(drawn.tolist())
