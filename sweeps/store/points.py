"""Parameters that move together share one dimension, on which each value is a *point*.

A point is the JSON text of their values, so that two stores name it alike. A *cell* gives a value
for each parameter, and its *coordinates* give one for each dimension.
"""

import json
from collections.abc import Collection, Mapping, Sequence

from ratesweep.analysis.schema import POINT
from ratesweep.tasks.protocol import Value


def coordinates_of(cell: Mapping[str, Value], together: Collection[str]) -> dict[str, Value]:
    """Return a cell's coordinates, given the parameters that move `together`.

    >>> coordinates_of({"n": 10, "b": 2.0, "a": 1}, ["a", "b"])
    {'n': 10, 'point': '{"a": 1, "b": 2.0}'}
    """
    coordinates = {name: value for name, value in cell.items() if name not in together}
    if together:
        coordinates[POINT] = json.dumps({name: cell[name] for name in sorted(together)})
    return coordinates


def cell_at(coordinates: dict[str, Value], together: Collection[str]) -> dict[str, Value]:
    """Return the cell at these coordinates."""
    if not together:
        return coordinates
    others = {name: value for name, value in coordinates.items() if name != POINT}
    return others | dict(json.loads(str(coordinates[POINT])))


def values_along(points: Sequence[Value], together: Collection[str]) -> dict[str, list[Value]]:
    """Return the value that each of the parameters has at each of these points."""
    cells = json.loads(f"[{','.join(map(str, points))}]")
    return {name: [cell[name] for cell in cells] for name in together}


def dimensions(parameters: Collection[str], together: Collection[str]) -> list[str]:
    """Return the dimensions of these parameters. Points stand where the first of theirs does."""
    return list(dict.fromkeys(POINT if name in together else name for name in parameters))
