"""An experiment's parameters, and the cells that a grid or a union of grids makes of them."""

import dataclasses
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.spec import values
from ratesweep.sweeps.spec.config import MOST_CELLS
from ratesweep.sweeps.store.request import check_cube
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value

_MOST_RUNGS = 250  # values of n that searches can visit


@dataclass(frozen=True)
class Parameter:
    kind: type
    default: Value | None
    choices: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[Value]]
    """Every parameter's values, in order of first mention."""
    cells: NDArray[np.intp]
    """(cell, parameter): positions along the axes."""

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[dict[str, Value]]:
        columns = (
            map(axis.__getitem__, own)
            for axis, own in zip(self.axes.values(), self.cells.T.tolist(), strict=True)
        )
        return (dict(zip(self.axes, row, strict=True)) for row in zip(*columns, strict=True))

    def cell(self, number: int) -> dict[str, Value]:
        positions = self.cells[number].tolist()
        return {
            name: axis[at] for (name, axis), at in zip(self.axes.items(), positions, strict=True)
        }


def parameters(experiment: type) -> dict[str, Parameter]:
    found = {
        field.name: _parameter(experiment, field)
        for field in dataclasses.fields(experiment)
        if field.init
    }
    if "n" not in found or found["n"].kind is not int:
        raise InputError(f"{experiment.__name__} needs the field `n: int`, its sample size.")
    return {"n": found["n"]} | found


def expand(given: Any, declared: Mapping[str, Parameter], estimators: int, searched: bool) -> Grid:
    """The union of the grids in `given`. A cell that is named twice counts once."""
    if searched:
        declared = {**declared, "n": Parameter(int, 1)}
    grids = [_axes(grid, declared) for grid in values.items("grid", given)]
    size = sum(math.prod(map(len, grid.values())) for grid in grids)
    if size > MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells, and the limit is {MOST_CELLS:,}.")
    axes = {name: list(dict.fromkeys(v for grid in grids for v in grid[name])) for name in declared}
    shape = [len(axis) for axis in axes.values()]
    check_cube([estimators, _MOST_RUNGS if searched else shape[0], *shape[1:]])
    position = {name: {value: at for at, value in enumerate(axis)} for name, axis in axes.items()}
    flat = [
        np.ravel_multi_index(
            np.ix_(*([position[name][value] for value in grid[name]] for name in declared)), shape
        ).ravel()
        for grid in grids
    ]
    return Grid(axes, np.transpose(np.unravel_index(np.unique(np.concatenate(flat)), shape)))


def _axes(grid: Any, declared: Mapping[str, Parameter]) -> dict[str, list[Value]]:
    if not isinstance(grid, Mapping):
        raise InputError(f"A grid maps parameters to values, as in n: [100, 1000], not {grid!r}.")
    for name in grid:
        if name not in declared:
            raise unknown("parameter", name, declared)
    axes = {}
    for name, parameter in declared.items():
        if name in grid:
            axes[name] = values.axis(f"grid.{name}", grid[name], parameter.kind)
        elif parameter.default is not None:
            axes[name] = [parameter.default]
        else:
            raise InputError(f"grid.{name} is missing, and the experiment gives it no default.")
        for value in axes[name] if parameter.choices else ():
            if value not in parameter.choices:
                raise unknown(name, value, map(str, parameter.choices))
    require(int(min(axes["n"])) >= 1, "grid.n", min(axes["n"]), "at least 1")
    return axes


def _parameter(experiment: type, field: dataclasses.Field[Any]) -> Parameter:
    name = f"{experiment.__name__}.{field.name}"
    kind: Any = field.type
    if isinstance(kind, str):  # `from __future__ import annotations`
        scope = getattr(sys.modules.get(experiment.__module__), "__dict__", {})
        try:
            kind = eval(kind, {"Literal": Literal, **scope})
        except (NameError, AttributeError) as error:
            raise InputError(f"The type of {name} cannot be resolved: {error}.") from error
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    if len({type(choice) for choice in choices}) == 1:
        kind = type(choices[0])
    if kind not in (int, float, bool, str):
        hint = " Write `metrics = (...)` with no annotation." if field.name == "metrics" else ""
        raise InputError(f"{name} must be an int, float, bool or str, not {field.type}.{hint}")
    factory = field.default_factory
    default = factory() if callable(factory) else field.default
    if isinstance(default, type(dataclasses.MISSING)):  # a pickled class has a copy of it
        return Parameter(kind, None, choices)
    return Parameter(kind, values.coerce(f"The default of {name}", default, kind), choices)
