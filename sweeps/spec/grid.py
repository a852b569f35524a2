"""The cells that a grid, or a union of grids, makes of an experiment's parameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import POINT
from ratesweep.sweeps.spec import values
from ratesweep.sweeps.spec.experiments import Parameter
from ratesweep.sweeps.spec.grammar import MOST_CELLS
from ratesweep.sweeps.store.points import cell_at, coordinates_of, dimensions
from ratesweep.sweeps.store.request import check_cube
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value

type Axes = dict[str, list[Value]]
"""The values of each parameter, or of the points that several share."""

_MOST_RUNGS = 250  # values of n that searches can visit, for which the store must have room
_SPARSE_FROM, _SPARSE_SHARE = 10**6, 0.01  # a cube's cells, and the share in use; arbitrary


@dataclass(frozen=True)
class Grid:
    """A sweep's cells. Iterating gives each cell's values, by parameter."""

    axes: Axes
    """The values along every axis, in order of first mention."""
    cells: NDArray[np.intp]
    """(cell, axis): positions along the axes."""
    together: list[str]
    """The parameters that share the axis of points."""

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[dict[str, Value]]:
        columns = (
            map(axis.__getitem__, positions)
            for axis, positions in zip(self.axes.values(), self.cells.T.tolist(), strict=True)
        )
        for row in zip(*columns, strict=True) if self.axes else [()]:
            yield cell_at(dict(zip(self.axes, row, strict=True)), self.together)

    def cell(self, number: int) -> dict[str, Value]:
        """Return one cell's values, by parameter."""
        positions = zip(self.axes, self.cells[number].tolist(), strict=True)
        coordinates = {name: self.axes[name][position] for name, position in positions}
        return cell_at(coordinates, self.together)

    def advice(self) -> str | None:
        """Return a remark if a union of grids fills little of a large cube."""
        cube = math.prod(map(len, self.axes.values()))
        if cube < _SPARSE_FROM or len(self) > _SPARSE_SHARE * cube:
            return None
        return (
            f"These {len(self):,} cells lie in a cube of {cube:,}, which sets the memory and the "
            "time of every command. As `points`, their cost would follow the cells."
        )


def expand(
    given: Any,
    points: Sequence[Mapping[str, Value]],
    parameters: Mapping[str, Parameter],
    estimators: int,
    size: str | None,
    *,
    searched: bool,
) -> Grid:
    """Return the union of the grids in `given`, each crossed with the points, if there are any.

    A cell that is named twice counts once. If the size is `searched` for, its axis holds a 1 that
    means nothing.
    """
    together = sorted(points[0]) if points else []
    written = values.items("grid", given)
    if searched and size:
        if size in together or any(isinstance(grid, Mapping) and size in grid for grid in written):
            raise InputError(f"A target searches for {size}, so the sweep cannot give its values.")
        parameters = {**parameters, size: Parameter(int, default=1)}
    grids = [_axes(grid, parameters, together) for grid in written]
    if size:
        sizes = [point[size] for point in points] if size in together else []
        smallest = min([*sizes, *(value for grid in grids for value in grid.get(size, ()))])
        require(int(smallest) >= 1, f"grid.{size}", smallest, "at least 1")
    if points:
        if POINT in parameters:
            raise InputError(f"A sweep with points needs the name {POINT!r}. Rename that field.")
        along_points = [coordinates_of(point, together)[POINT] for point in points]
        grids = [grid | {POINT: along_points} for grid in grids]

    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MOST_CELLS:
        raise InputError(f"The grid has {count:,} cells, and the limit is {MOST_CELLS:,}.")
    axes = {
        name: list(dict.fromkeys(value for grid in grids for value in grid[name]))
        for name in dimensions(parameters, together)
    }
    lengths = {name: len(axis) for name, axis in axes.items()}
    if searched and size:
        lengths[size] = _MOST_RUNGS
    check_cube([estimators, *lengths.values()])
    return Grid(axes, _distinct_cells(grids, axes), together)


def _distinct_cells(grids: list[Axes], axes: Axes) -> NDArray[np.intp]:
    """Return the positions along `axes` of each cell that any of the grids has, in order."""
    if not axes:  # an experiment with no parameter has one cell
        return np.zeros((1, 0), np.intp)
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


def _axes(written: Any, parameters: Mapping[str, Parameter], together: Sequence[str]) -> Axes:
    """Return the axes of one grid. A parameter that it leaves out stands at its default."""
    if not isinstance(written, Mapping):
        raise InputError(
            f"A grid maps parameters to values, as in n: [100, 1000], not {written!r}."
        )
    for name in written:
        if name in together:
            raise InputError(f"{name} is in both grid and points. Give it in one of them.")
        if name not in parameters:
            raise unknown("parameter", name, parameters)
    axes = {}
    for name, parameter in parameters.items():
        if name in together:
            continue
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
    return axes
