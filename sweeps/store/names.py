"""Each variable is a folder, and macOS and Windows take `n` and `N` for one folder."""

import unicodedata
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from ratesweep.analysis import schema
from ratesweep.sweeps.store.folder import Folder
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:  # it imports this module
    from ratesweep.sweeps.store.identity import Identity


def check_new(identity: Identity, stored: Identity | None = None) -> None:
    """Refuse names that any system would confuse, unless the store has them already."""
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


def _lookalikes(identity: Identity) -> Iterator[tuple[str, str]]:
    """Yield each pair of names that differ only in case or in Unicode form."""
    seen: dict[str, list[str]] = {}
    for name in (*identity.parameters, *identity.metrics):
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
