"""Where the rows of a tidy table lie in a store's cube."""

import json
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import POINT
from ratesweep.analysis.tidy.columns import Codes, Levels, any_row_of_each, combined, count
from ratesweep.tasks.protocol import Value

# Places for each cell that the table has. Both are arbitrary, and keep memory in step with it.
_SPARSEST_CUBE = 4  # above which the cells become points
_SPARSEST_CROSSING = 1.25  # up to which a parameter is crossed with the points


class Layout(NamedTuple):
    """The dimensions of a table's cells, and each row's cell."""

    axes: dict[str, list[Value]]
    """The values along each dimension, which is a parameter or `point`."""
    together: dict[str, NDArray[np.generic]]
    """The parameters that share the dimension of points, with their value at each."""
    cells: Codes
    """The flat index of each row's cell."""


def of_cells(parameters: Mapping[str, Levels], cells: Codes) -> Layout:
    """Return the layout of parameters, whose combinations have the codes `cells`."""
    one_row = any_row_of_each(cells)
    by_cell = {name: Levels(values, codes[one_row]) for name, (values, codes) in parameters.items()}
    scattered = sorted(_scattered({name: levels.codes for name, levels in by_cell.items()}))
    dimensions, together = {}, {}
    for name, levels in by_cell.items():
        if name not in scattered:
            dimensions[name] = levels
        elif POINT not in dimensions:
            points = combined([by_cell[other].codes for other in scattered])
            one_cell = any_row_of_each(points)
            for other in scattered:
                together[other] = by_cell[other].values[by_cell[other].codes[one_cell]]
            dimensions[POINT] = Levels(_point_labels(together), points)

    flat = np.zeros(len(one_row), np.intp)
    for values, codes in dimensions.values():
        flat = flat * len(values) + codes
    axes = {name: levels.values.tolist() for name, levels in dimensions.items()}
    return Layout(axes, together, flat[cells])


def trial_numbers(cells: Codes, ids: Codes) -> Codes:
    """Return each row's trial, which is the rank of its id among those in its cell, from 0.

    >>> trial_numbers(np.array([0, 0, 0, 1, 1]), np.array([5, 2, 5, 7, 9])).tolist()
    [1, 0, 1, 0, 1]
    """
    pairs = combined([cells, ids])
    in_cell = np.bincount(cells[any_row_of_each(pairs)])
    return np.asarray(pairs - (np.cumsum(in_cell) - in_cell)[cells])


def _scattered(by_cell: Mapping[str, Codes]) -> list[str]:
    """Return the parameters that move together, or none if the cells fill enough of a cube."""
    cells = max(map(len, by_cell.values()), default=1)
    if math.prod(map(count, by_cell.values())) <= _SPARSEST_CUBE * cells:
        return []
    scattered = dict(by_cell)
    for name, codes in by_cell.items():
        others = [column for other, column in scattered.items() if other != name]
        points_without = count(combined(others))
        if count(codes) * points_without <= _SPARSEST_CROSSING * cells and len(others) > 1:
            del scattered[name]
            cells = points_without
    return list(scattered)


def _point_labels(together: Mapping[str, NDArray[np.generic]]) -> NDArray[np.object_]:
    points = zip(*(values.tolist() for values in together.values()), strict=True)
    return np.array([json.dumps(dict(zip(together, p, strict=True))) for p in points], object)
