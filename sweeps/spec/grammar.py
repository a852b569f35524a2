"""Read text in Hydra's grammar for overrides, such as `n=10,20` or `beta=range(0.1,1,0.1)`."""

import math
from decimal import Decimal
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, ValueType
from hydra.errors import HydraException

from ratesweep.tasks.errors import InputError

MOST_CELLS = 1_000_000  # in a sweep, and so in any one range; arbitrary


def parse(text: str, shown: str) -> Override:
    """Return the override in `text`. An error quotes `shown`, which is what the user typed."""
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except HydraException as error:
        raise InputError(
            f"Cannot read {shown!r} ({first_line(error.__cause__ or error)}). Write name=value, "
            "name=a,b or name=range(start,stop,step), and put unusual text in quotes."
        ) from error


def value_of(override: Override, name: str) -> Any:
    """Return an override's value, which is a list for `a,b` or a range."""
    if override.is_range_sweep():
        sweep: Any = override.value()
        return _range(name, sweep.start, sweep.stop, sweep.step)
    if override.is_interval_sweep() or override.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise InputError(f"{name} needs its values listed, not an interval or a glob.")
    if override.is_sweep_override():
        return [_unquoted(item) for item in override.sweep_iterator()]
    return override.value()


def parse_values(name: str, text: str) -> Any:
    """Return what `text` would mean on the right of an override."""
    return value_of(parse(f"value={text}", shown=f"{name}={text}"), name)


def check_length(name: str, count: int) -> None:
    """Refuse a range that is too long, before its values are listed."""
    if count > MOST_CELLS:
        raise InputError(f"{name} has {count:,} values, and the limit is {MOST_CELLS:,} cells.")


def first_line(error: BaseException) -> str:
    """Return the message of an error of Hydra's or OmegaConf's, without the context below it."""
    return str(error).strip().partition("\n")[0]


def _unquoted(item: Any) -> Any:
    return item.text if isinstance(item, QuotedString) else item


def _range(name: str, *numbers: float) -> list[int | float]:
    """Return the values from a start to a stop by a step.

    They are worked out in decimal, where 0.1 + 0.2 is 0.3. Hydra's `range(0.1,0.4,0.1)` has 0.4.
    """
    start, stop, step = (Decimal(repr(number)) for number in numbers)
    if step == 0 or not all(number.is_finite() for number in (start, stop, step)):
        raise InputError(f"{name}: a range needs finite ends and a step other than 0.")
    count = math.ceil((stop - start) / step)
    check_length(name, count)
    kind = int if all(isinstance(number, int) for number in numbers) else float
    return [kind(start + index * step) for index in range(count)]
