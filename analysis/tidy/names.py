"""The names that a tidy table's columns get in a store, where each is a folder."""

import re
import unicodedata
from collections.abc import Sequence

from ratesweep.analysis import schema

# What cannot be in a folder's name or start a variable's, what Zarr keeps for itself, and the
# marks of a metric's own status and of a parameter's column.
_UNFIT = re.compile(r"[/\\\x00-\x1f]|^\W|^_{2,}|-(?=status$)|(?<=^grid)\.", re.IGNORECASE)


def in_store(columns: Sequence[str], notes: list[str]) -> dict[str, str]:
    """Return the name of each column's variable, which is the column's own if that can be.

    >>> in_store(["n", "N", "mse/n", "status"], [])
    {'n': 'n', 'N': 'N_', 'mse/n': 'mse_n', 'status': 'status_'}
    """
    names: dict[str, str] = {}
    taken = {schema.POINT, "zarr.json"}
    for column in columns:
        name = re.sub("^_+", "_", _UNFIT.sub("_", column)) or "_"
        others = set(columns) - {column}
        while name in others or _folded(name) in taken or schema.is_reserved(_folded(name)):
            name += "_"
        taken.add(_folded(name))
        names[column] = name
    renamed = [f"{column!r} is {name}" for column, name in names.items() if name != column]
    if renamed:
        notes.append(f"A store cannot have every name as it is, so {', '.join(renamed)}.")
    return names


def _folded(name: str) -> str:
    """Return one spelling for names that some file system takes for one, such as n and N."""
    return unicodedata.normalize("NFD", name.upper().casefold())
