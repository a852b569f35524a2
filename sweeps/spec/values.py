"""Turn what a user typed into values of a parameter's type, or say why it cannot be one."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ratesweep.sweeps.spec.config import MOST_CELLS, parse_values
from ratesweep.tasks.errors import InputError, require
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import rounded

_LARGEST_INT = 2**63 - 1


def axis(name: str, given: Any, kind: type) -> list[Value]:
    """The distinct values of one axis, in the order given. A scalar is an axis of one value."""
    if isinstance(given, str) and kind is not str and re.search(r"[,(]", given):
        if re.fullmatch(r"[-+]?\d+(,\d+|(,\d{3})+(\.\d+)?)", given):
            raise InputError(
                f"{name}: {given} could be one number or several. Write a number with a decimal "
                "point and no commas, or a list in brackets."
            )
        given = parse_values(name, given)
    return list(dict.fromkeys(coerce(name, item, kind) for item in items(name, given)))


def items(name: str, given: Any) -> list[Any]:
    """`given` as a list that is not empty."""
    if isinstance(given, range) and len(given) > MOST_CELLS:
        raise InputError(
            f"{name} has {len(given):,} values, and the limit is {MOST_CELLS:,} cells."
        )
    if isinstance(given, np.ndarray | np.generic):
        given = _plain(given)
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    listed = list(given) if several else [] if given is None or given == "" else [given]
    if not listed:
        raise InputError(f"{name} is empty. Give it at least one value.")
    return listed


def coerce(name: str, given: Any, kind: type) -> Value:
    given = _plain(given)
    if kind is bool:
        if str(given).lower() not in ("true", "false", "0", "1"):
            raise InputError(f"{name} must be true or false, not {given!r}.")
        return str(given).lower() in ("true", "1")
    if kind is str:
        if not isinstance(given, str):
            raise InputError(f"{name} must be text, not {given!r}. Put it in quotes.")
        return str.__str__(given)
    if kind is int:
        return whole(name, given, -_LARGEST_INT)
    return rounded(float(_decimal(name, given)))


def whole(name: str, given: Any, lowest: int, highest: int = _LARGEST_INT) -> int:
    """An integer, which may be written 1e4, or be off by rounding as 999.9999999999999 is."""
    number = _decimal(name, _plain(given))
    if number.is_finite() and number != (nearest := number.to_integral_value()):
        if abs(number - nearest) > min(abs(number) * Decimal("1e-13"), Decimal("0.01")):
            raise InputError(f"{name}={given} must be a whole number.")
        number = nearest
    allowed = f"at least {lowest:,}" if number < lowest else f"from {lowest:,} to {highest:,}"
    require(lowest <= number <= highest, name, given, allowed)
    return int(number)


def positive(name: str, given: Any) -> float:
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
    if not isinstance(given, np.ndarray | np.generic):
        return given
    # Through text, so that a float32 0.1 is 0.1 and not 0.10000000149.
    return (given.astype(str).astype(float) if given.dtype == np.float32 else given).tolist()
