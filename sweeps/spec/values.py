"""Turn what a user typed into values of a parameter's type, or say why it cannot be one."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ratesweep.sweeps.spec import grammar
from ratesweep.tasks.errors import InputError, require
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import rounded

_LARGEST_INT = 2**63 - 1
_NUMBER_WITH_COMMAS = re.compile(r"[-+]?\d+(,\d+|(,\d{3})+(\.\d+)?)")  # 0,5 or 1,000,000.5

# How far from whole a number may be, and still count as whole but for rounding. Both are arbitrary.
_RELATIVE_SLACK = Decimal("1e-13")
_MOST_SLACK = Decimal("0.01")


def axis(name: str, given: Any, kind: type) -> list[Value]:
    """Return the distinct values of one axis, in the order given. A scalar gives one value."""
    if isinstance(given, str) and kind is not str and re.search(r"[,(]", given):
        if _NUMBER_WITH_COMMAS.fullmatch(given):
            raise InputError(
                f"{name}: {given} could be one number or several. Write a number with a decimal "
                "point and no commas, or a list in brackets."
            )
        given = grammar.parse_values(name, given)
    return list(dict.fromkeys(coerce(name, item, kind) for item in items(name, given)))


def items(name: str, given: Any) -> list[Any]:
    """Return `given` as a list that is not empty."""
    if isinstance(given, range):
        grammar.check_length(name, len(given))
    given = _plain(given)
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        listed = list(given)
    elif given is None or given == "":
        listed = []
    else:
        listed = [given]
    if not listed:
        raise InputError(f"{name} is empty. Give it at least one value.")
    return listed


def coerce(name: str, given: Any, kind: type) -> Value:
    """Return `given` as a value of `kind`, which is bool, str, int or float."""
    given = _plain(given)
    if kind is bool:
        return boolean(name, given)
    if kind is str:
        if not isinstance(given, str):
            raise InputError(f"{name} must be text, not {given!r}. Put it in quotes.")
        return str.__str__(given)  # plain text, even from a subclass such as an enum
    if kind is int:
        return whole(name, given, -_LARGEST_INT)
    return rounded(float(_decimal(name, given)))


def boolean(name: str, given: Any) -> bool:
    """Return a truth value, which may be written as text, or as 0 or 1."""
    given = _plain(given)
    text = str(given).lower()
    if text not in ("true", "false", "0", "1"):
        raise InputError(f"{name} must be true or false, not {given!r}.")
    return text in ("true", "1")


def whole(name: str, given: Any, lowest: int, highest: int = _LARGEST_INT) -> int:
    """Return an integer, which may be written 1e4, or be off by rounding as 999.9999999999999."""
    number = _decimal(name, _plain(given))
    nearest = number.to_integral_value()
    if number != nearest:
        if abs(number - nearest) > min(abs(number) * _RELATIVE_SLACK, _MOST_SLACK):
            raise InputError(f"{name}={given} must be a whole number.")
        number = nearest
    allowed = f"at least {lowest:,}" if number < lowest else f"from {lowest:,} to {highest:,}"
    require(lowest <= number <= highest, name, given, allowed)
    return int(number)


def positive(name: str, given: Any) -> float:
    """Return a finite number above 0."""
    number = float(_decimal(name, _plain(given)))
    require(0 < number < math.inf, name, given, "above 0")
    return number


def _decimal(name: str, given: Any) -> Decimal:
    try:
        number = Decimal(str(given))
    except InvalidOperation:
        number = Decimal("nan")
    if number.is_nan():
        raise InputError(f"{name} must be a number, not {given!r:.100}.")
    return number


def _plain(given: Any) -> Any:
    """Return NumPy's numbers and arrays as Python's numbers and lists."""
    if not isinstance(given, np.ndarray | np.generic):
        return given
    if given.dtype == np.float32:  # through text, so that 0.1 is 0.1 and not 0.10000000149
        return given.astype(str).astype(float).tolist()
    return given.tolist()
