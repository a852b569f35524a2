"""The estimate and the truth of a trial, taken apart into numbers and put together again.

A *form* says how the numbers make the value. It is one of these:

- `"float"`, `"int"`, `"bool"`, or a NumPy type such as `"numpy.float32"`: one number.
- `"none"`: None. `"other"`: something that is not kept.
- `("array", dtype, shape)`: an array's entries, in C order.
- `("tuple", parts)` or `("list", parts)`: the numbers of each part in turn.
- `("dict", pairs)`: the same, with a key for each part.
- `("record", pairs)`: the same, of a class that cannot be built again, such as a named tuple.

A trial's form is the pair of its estimate's and its truth's. Stores hold forms as JSON.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ratesweep.tasks.protocol import Floats

DEFAULT_MOST = 16
"""The most numbers that are kept of an estimate, and of a truth, unless the sweep says."""

type Form = Any

_OTHER = "other"
_DEEPEST = 3  # containers within containers; arbitrary
_LARGEST_EXACT = 2**53  # of the whole numbers that a float64 holds
_FLOATS = {float: "float", np.float64: "numpy.float64"}
_NUMPY_TYPES = (np.bool_, np.integer, np.float16, np.float32)


class Output(NamedTuple):
    """An output is where one kept number belongs: a name, and in an array its flat position."""

    name: str
    position: int | None = None


def taken_apart(estimate: Any, truth: Any, most: int) -> tuple[Form, list[float]]:
    """Return a trial's form and its numbers, of which each of the two may have `most`."""
    numbers: list[float] = []
    forms = []
    for value in (estimate, truth):
        before = len(numbers)
        form = _FLOATS.get(type(value))
        if form:  # the usual case, tested first for speed
            numbers.append(value)
        else:
            form = _take_apart(value, numbers, most, _DEEPEST)
            if len(numbers) - before > most:
                del numbers[before:]
                form = _OTHER
        forms.append(form)
    return tuple(forms), numbers


def _take_apart(value: Any, numbers: list[float], most: int, depth: int) -> Form:
    """Add a value's numbers to `numbers`, and return its form."""
    kind = type(value)
    if kind in _FLOATS:
        numbers.append(value)
        return _FLOATS[kind]
    if value is None:
        return "none"
    if kind is bool or kind is int or isinstance(value, _NUMPY_TYPES):
        if isinstance(value, np.timedelta64) or _is_too_large(value):
            return _OTHER
        numbers.append(float(value))
        return kind.__name__ if isinstance(value, int) else f"numpy.{value.dtype.name}"
    if kind is np.ndarray:
        is_real = value.dtype.kind in "biuf" and value.itemsize <= 8
        if value.size > most or not is_real or any(map(_is_too_large, value.flat)):
            return _OTHER
        numbers += value.ravel().tolist()
        return ("array", value.dtype.name, value.shape)
    if not depth:
        return _OTHER
    if (kind is tuple or kind is list) and len(value) <= most:
        parts = [_take_apart(part, numbers, most, depth - 1) for part in value]
        return (kind.__name__, tuple(parts))
    fields = _fields(value)
    if fields is None or len(fields) > most or any(type(key) not in (str, int) for key in fields):
        return _OTHER
    pairs = [(key, _take_apart(part, numbers, most, depth - 1)) for key, part in fields.items()]
    return ("dict" if kind is dict else "record", tuple(pairs))


def _is_too_large(number: Any) -> bool:
    return isinstance(number, int | np.integer) and abs(int(number)) > _LARGEST_EXACT


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the parts of a dict, a named tuple or a dataclass, by name."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if names := getattr(type(value), "__dataclass_fields__", None):
        return {name: getattr(value, name, None) for name in names}
    return None


def outputs(form: Form) -> list[Output]:
    """Return where each of a trial's numbers belongs.

    >>> form, _ = taken_apart({"beta": 1.5, "Std. error": 0.1}, np.zeros(1), 16)
    >>> [tuple(output) for output in outputs(form)]
    [('estimate_beta', None), ('estimate_Std_error', None), ('truth', 0)]
    """
    of_estimate, of_truth = form
    return [*_outputs(of_estimate, "estimate"), *_outputs(of_truth, "truth")]


def _outputs(form: Form, name: str) -> Iterator[Output]:
    match form:
        case "none" | "other":
            pass
        case str() | ("array", _, ()):
            yield Output(name)
        case ("array", _, shape):
            yield from (Output(name, position) for position in range(math.prod(shape)))
        case ("list", parts) if all(map(_is_number, parts)):
            yield from (Output(name, position) for position in range(len(parts)))
        case ("tuple" | "list", parts):
            for position, part in enumerate(parts):
                yield from _outputs(part, f"{name}_{position}")
        case (_, pairs):
            for key, part in pairs:
                plain_key = "_".join(re.findall(r"\w+", str(key)))[:40]
                yield from _outputs(part, f"{name}_{plain_key}")


def _is_number(form: Form) -> bool:
    return isinstance(form, str) and form not in ("none", _OTHER)


def is_faithful(form: Form) -> bool:
    """Return whether `put_together` gives a trial's estimate and truth just as they were."""
    return all(map(_is_faithful, form))


def _is_faithful(form: Form) -> bool:
    match form:
        case "other" | ("record", _):
            return False
        case ("tuple" | "list", parts):
            return all(map(_is_faithful, parts))
        case ("dict", pairs):
            return all(_is_faithful(part) for _, part in pairs)
    return True


def put_together(form: Form, numbers: Floats) -> tuple[Iterable[Any], Iterable[Any]]:
    """Return the estimates and the truths of trials of one faithful form, from (number, trial)."""
    of_estimate, of_truth = form
    columns, count = iter(numbers), numbers.shape[1]
    return _put_together(of_estimate, columns, count), _put_together(of_truth, columns, count)


def _put_together(form: Form, columns: Iterator[Floats], count: int) -> Iterable[Any]:
    """Return `count` values of a form, made of as many of the next `columns` as it needs."""

    def side_by_side(parts: Iterable[Form]) -> Iterable[tuple[Any, ...]]:
        values = [_put_together(part, columns, count) for part in parts]
        return zip(*values, strict=True) if values else repeat((), count)

    match form:
        case "none":
            return repeat(None, count)
        case "float" | "int" | "bool":
            return list(next(columns).astype(form).tolist())
        case str():
            return next(columns).astype(form.removeprefix("numpy."))
        case ("array", dtype, shape):
            entries = [next(columns) for _ in range(math.prod(shape))]
            stacked = np.transpose(entries).astype(dtype, order="C").reshape(count, *shape)
            return stacked if shape else map(np.array, stacked)
        case ("tuple", parts):
            return side_by_side(parts)
        case ("list", parts):
            return map(list, side_by_side(parts))
        case ("dict", pairs):
            keys, parts = [key for key, _ in pairs], [part for _, part in pairs]
            return map(dict, map(zip, repeat(keys), side_by_side(parts)))
    raise ValueError(f"The form {form!r} cannot be put together.")
