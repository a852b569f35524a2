"""This module has the error for anything that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 20  # names in one message; arbitrary


class InputError(ValueError):
    """The input is bad. The message names the cause, and is shown without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a misspelt name, with the nearest known one and a list if it is short.

    >>> print(unknown("spectrum", "Linaer", ["isotropic", "linear"]))
    Unknown spectrum 'Linaer'. Did you mean 'linear'? Choose from: isotropic, linear.
    """
    choices = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.6)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {choices[nearest[0]]!r}?"
    if 0 < len(choices) <= _MOST_LISTED:
        message += f" Choose from: {', '.join(choices.values())}."
    return InputError(message)


def require(holds: bool, name: str, value: object, allowed: str) -> None:
    """Refuse a value that is out of range, and give the range."""
    if not holds:
        raise InputError(f"{name}={value} is out of range: it must be {allowed}.")
