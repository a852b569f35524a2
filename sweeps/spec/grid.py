"""The cells that a grid, or a union of grids, makes of an experiment's parameters."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.spec import values
from ratesweep.sweeps.spec.experiments import Parameter
from ratesweep.sweeps.spec.grammar import MOST_CELLS
from ratesweep.sweeps.store.request import check_cube
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value

type Axes = dict[str, list[Value]]
"""The values of each parameter."""

_MOST_RUNGS = 250  # values of n that searches can visit, for which the store must have room


@dataclass(frozen=True)
class Grid:
    """A sweep's cells. Iterating gives each cell's values, by parameter."""

    axes: Axes
    """Every parameter's values, in order of first mention."""
    cells: NDArray[np.intp]
    """(cell, parameter): positions along the axes."""

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[dict[str, Value]]:
        columns = (
            map(axis.__getitem__, positions)
            for axis, positions in zip(self.axes.values(), self.cells.T.tolist(), strict=True)
        )
        return (dict(zip(self.axes, row, strict=True)) for row in zip(*columns, strict=True))

    def cell(self, number: int) -> dict[str, Value]:
        """Return one cell's values, by parameter."""
        positions = zip(self.axes, self.cells[number].tolist(), strict=True)
        return {name: self.axes[name][position] for name, position in positions}


def expand(
    given: Any, parameters: Mapping[str, Parameter], estimators: int, *, searched: bool
) -> Grid:
    """Return the union of the grids in `given`. A cell that is named twice counts once.

    If n is `searched` for, its axis holds a 1 that means nothing.
    """
    if searched:
        parameters = {**parameters, "n": Parameter(int, default=1)}
    grids = [_axes(written, parameters) for written in values.items("grid", given)]
    size = sum(math.prod(map(len, grid.values())) for grid in grids)
    if size > MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells, and the limit is {MOST_CELLS:,}.")
    axes = {
        name: list(dict.fromkeys(value for grid in grids for value in grid[name]))
        for name in parameters
    }
    values_of_n, *other_lengths = map(len, axes.values())
    check_cube([estimators, _MOST_RUNGS if searched else values_of_n, *other_lengths])
    return Grid(axes, _distinct_cells(grids, axes))


def _distinct_cells(grids: list[Axes], axes: Axes) -> NDArray[np.intp]:
    """Return the positions along `axes` of each cell that any of the grids has, in order."""
    shape = [len(axis) for axis in axes.values()]
    position_of = {
        name: {value: position for position, value in enumerate(axis)}
        for name, axis in axes.items()
    }
    flat_indexes = []
    for grid in grids:
        positions = [[position_of[name][value] for value in grid[name]] for name in axes]
        flat_indexes.append(np.ravel_multi_index(np.ix_(*positions), shape).ravel())
    return np.transpose(np.unravel_index(np.unique(np.concatenate(flat_indexes)), shape))


def _axes(written: Any, parameters: Mapping[str, Parameter]) -> Axes:
    """Return the axes of one grid. A parameter that it leaves out stands at its default."""
    if not isinstance(written, Mapping):
        raise InputError(
            f"A grid maps parameters to values, as in n: [100, 1000], not {written!r}."
        )
    for name in written:
        if name not in parameters:
            raise unknown("parameter", name, parameters)
    axes = {}
    for name, parameter in parameters.items():
        if name in written:
            axes[name] = values.axis(f"grid.{name}", written[name], parameter.kind)
        elif parameter.default is not None:
            axes[name] = [parameter.default]
        else:
            raise InputError(f"grid.{name} is missing, and the experiment gives it no default.")
        if parameter.choices:
            for value in axes[name]:
                if value not in parameter.choices:
                    raise unknown(name, value, map(str, parameter.choices))
    smallest_n = min(axes["n"])
    require(int(smallest_n) >= 1, "grid.n", smallest_n, "at least 1")
    return axes
