"""How a run names trials to the store: by coordinates that do not depend on the store's layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import POINT
from ratesweep.sweeps.store import points
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats, Value

type Indices = NDArray[np.intp]

LARGEST_CUBE = 20_000_000
"""Estimators times the product of the axes' lengths: the counts of that many are held in memory."""


@dataclass(frozen=True)
class Space:
    """All the estimators and cells that a run may ask for, which it names by number.

    An estimator's number is its position in `labels`, and a cell's is its flat index in the product
    of the axes. Neither changes during the run.

    >>> Space(["mean"], {"n": [10, 100], "sigma": [1.0, 2.0]}).cell(2)
    {'n': 100, 'sigma': 1.0}
    """

    labels: list[str]
    axes: dict[str, list[Value]]
    together: Sequence[str] = ()
    """The parameters that share the axis of points. Each other parameter has its own."""
    size: str | None = "n"
    """The parameter that plays the part of n, if any does."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    def cell(self, number: int) -> dict[str, Value]:
        """Return the parameters of one cell."""
        coordinates = {
            name: values[number // stride % len(values)] for name, values, stride in self._strides
        }
        return points.cell_at(coordinates, self.together)

    def values(self, cells: Indices) -> dict[str, NDArray[Any]]:
        """Return each parameter's value in each of these cells."""
        values: dict[str, NDArray[Any]] = {}
        for dimension, positions in self.positions(cells).items():
            along = {dimension: self.axes[dimension]}
            if self.together and dimension == POINT:
                along = points.values_along(self.axes[POINT], self.together)
            values |= {name: np.array(axis)[positions] for name, axis in along.items()}
        return values

    def sizes(self, cells: Indices) -> NDArray[Any]:
        """Return the n of each of these cells, or 1 if there is no such parameter."""
        return self.values(cells)[self.size] if self.size else np.ones(len(cells), int)

    @cached_property
    def _strides(self) -> list[tuple[str, list[Value], int]]:
        """Each axis, its values, and the step in a cell's number between two of them."""
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return list(zip(self.axes, self.axes.values(), steps, strict=True))

    def positions(self, cells: Indices) -> dict[str, Indices]:
        """Return where these cells lie along each axis."""
        if not self.axes:  # an experiment with no parameter has one cell, number 0
            return {}
        return dict(zip(self.axes, np.unravel_index(cells, self.shape), strict=True))

    def numbers(self, positions: Indices) -> Indices:
        """Return the numbers of the cells at these positions, given as (cell, axis)."""
        return positions @ np.array([stride for _, _, stride in self._strides], np.intp)


@dataclass(frozen=True)
class Request:
    """The trials that a design wants to have in the store, whether or not they are there yet."""

    space: Space
    cells: Indices
    """Their numbers, in rising order."""
    trials: NDArray[np.int64]
    """How many, counted from trial 0, as (estimator, cell)."""
    memory: Floats
    """The bytes that one trial needs in each cell, or 0 if the experiment does not say."""
    theory: dict[str, Floats]
    """The values of each of the store's variables for theory, as (estimator, cell)."""

    def axes(self) -> dict[str, Sequence[Value]]:
        """Return the estimators, and the values of each parameter that some cell has."""
        axes: dict[str, Sequence[Value]] = {"estimator": self.space.labels}
        for name, positions in self.space.positions(self.cells).items():
            axes[name] = [self.space.axes[name][position] for position in np.unique(positions)]
        return axes

    def memory_of(self, cells: Sequence[int] | Indices) -> Floats:
        """Return the bytes that one trial needs in each of these cells of the request."""
        return self.memory[np.searchsorted(self.cells, cells)]


class Extent(NamedTuple):
    """The axes, and the trials in a cell, for which a store's chunks are to be shaped."""

    axes: Mapping[str, Sequence[Value]]
    trials: int

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(values) for name, values in self.axes.items()}


def check_cube(shape: list[int]) -> None:
    """Refuse a store with axes of these lengths, the estimators' among them, if it is too large."""
    size = math.prod(shape)
    if size > LARGEST_CUBE:
        raise InputError(
            f"The store's axes would span {' × '.join(map(str, shape))} = {size:,} estimators and "
            f"cells, and the limit is {LARGEST_CUBE:,}. If parameters move together, give them "
            "as `points`, whose cost follows the cells. Or use another store."
        )
