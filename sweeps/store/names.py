"""Each variable is a folder, and macOS and Windows take `n` and `N` for one folder."""

import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping

from ratesweep.analysis import schema
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.errors import InputError


def check_new(identity: Identity, stored: Identity | None = None) -> None:
    """Refuse names that any system would confuse, unless the store has them already."""
    for name in _of_outputs(identity.outputs):
        if is_declared(identity, name):
            raise InputError(
                f"{identity.experiment}: the store keeps estimates or truths as {name!r}. Give the "
                "new parameter or metric another name."
            )
    tolerated = [set(pair) for pair in _lookalikes(stored)] if stored else []
    for first, second in _lookalikes(identity):
        if {first, second} not in tolerated:
            raise InputError(
                f"{identity.experiment}: {_both(first, second)}, and some file systems would "
                "store one over the other. Rename that parameter or metric."
            )


def check_stored(identity: Identity, folder: Folder, arrays: Container[str]) -> None:
    """Refuse a store that has such names, unless they are apart where it lies."""
    for first, second in _lookalikes(identity):
        documents = [f"{name}/zarr.json" for name in (first, second) if name in arrays]
        # A store that came through such a system has lost one of the two documents.
        if folder.confuses(first, second) or None in folder.read(documents):
            raise InputError(
                f"In {folder}, {_both(first, second)}. This file system, or one that the store "
                "came through, keeps one folder for both. Use the original, on a file system "
                "that tells them apart."
            )


def is_declared(identity: Identity, name: str) -> bool:
    """Return whether the experiment has a name that some system would take for this one."""
    return _folded(name) in map(_folded, _declared(identity))


def are_free(identity: Identity, outputs: Mapping[str, str | None]) -> bool:
    """Return whether a store can have these outputs, with their axes, beside all that it has."""
    if any(identity.outputs.get(name, axis) != axis for name, axis in outputs.items()):
        return False
    folded = list(map(_folded, _of_outputs(identity.outputs | dict(outputs))))
    is_distinct = len(set(folded)) == len(folded)
    return is_distinct and set(folded).isdisjoint(map(_folded, _declared(identity)))


def _of_outputs(outputs: Mapping[str, str | None]) -> list[str]:
    return [*outputs, *(axis for axis in outputs.values() if axis)]


def _declared(identity: Identity) -> Iterable[str]:
    """Return the names of the variables that follow from the experiment and its points."""
    points = [schema.POINT] if identity.together else []
    return (*identity.parameters, *points, *identity.metrics, *identity.axis_values)


def _lookalikes(identity: Identity) -> Iterator[tuple[str, str]]:
    """Yield each pair of names that differ only in case or in Unicode form."""
    seen: dict[str, list[str]] = {}
    for name in _declared(identity):
        folded = _folded(name)
        is_the_stores = schema.is_reserved(folded) or folded == "zarr.json"
        alike = seen.setdefault(folded, [folded] if is_the_stores else [])
        for other in alike:
            yield other, name
        alike.append(name)


def _folded(name: str) -> str:
    """Return a name as compared by Windows (in upper case) and macOS (by Unicode's folding)."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def _both(first: str, second: str) -> str:
    if unicodedata.normalize("NFD", first) == unicodedata.normalize("NFD", second):
        return f"the names {first!a} and {second!a} differ only in Unicode form"
    return f"the names {first!r} and {second!r} differ only in case"
