"""What an exponent is in: a parameter or an expression of parameters, and its limit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.exponents.points import N_STAR, Points
from ratesweep.analysis.measures.expressions import Expression
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats

_NUDGE = 1.01  # a step towards a limit, to see which way an expression then goes; arbitrary


@dataclass(frozen=True)
class Axis:
    """An axis is the parameter or the expression that an exponent is in."""

    name: str
    """The name or the expression, as the user writes it."""
    columns: tuple[str, ...]
    """The parameters that it is made of."""
    direction: int
    """1 if its limit is infinity, -1 if that is 0, and 0 if it has none."""
    in_theory: bool | None
    """Whether the theory is about this limit, or None if the experiment does not say."""
    is_size: bool = False
    """Whether it plays the part of n."""
    expression: Expression | None = None
    """How it is made of its parameters, unless it is just one."""

    @property
    def limit(self) -> str:
        """Return the limit as text, such as `n→∞`, or nothing if there is none."""
        return {1: f"{self.name}→∞", -1: f"{self.name}→0", 0: ""}[self.direction]

    def values(self, table: pd.DataFrame) -> Floats:
        """Return the axis's value in each row."""
        if self.expression is None:
            return table[self.columns[0]].to_numpy(float)
        named = {schema.parameter_name(name): table[name].to_numpy(float) for name in self.columns}
        return self.expression.evaluate(named)


class Limits:
    """The limits are those that the user gives, or else those that the experiment declares."""

    def __init__(
        self, cells: Statistics, given: Mapping[str, Any] | None, against: str | None = None
    ) -> None:
        numeric = [name for name in cells.parameters if cells.table[name].dtype.kind in "if"]
        self._parameters = [schema.parameter_name(name) for name in numeric]
        self._declared = _directions(cells.limits)
        names = [*self._parameters, *([against] if against else [])]
        self._of_vector = cells.axis
        self._size = schema.parameter_name(cells.size) if cells.size else None
        checked = schema.checked_limits(given or {}, names, self._size)
        self._directions = self._declared | _directions(checked)

    def axis(self, column: str) -> Axis:
        """Return the axis of one parameter."""
        name = schema.parameter_name(column)
        is_size = name == self._size
        direction = 1 if is_size else self._directions.get(name, 0)
        in_theory = self._declared.get(name) == direction if self._declared else None
        if column == self._of_vector:
            in_theory = False  # a theory has one value for a cell, so it is silent along an axis
        elif is_size:
            in_theory = True
        return Axis(name, (column,), direction, in_theory, is_size)

    def expression(self, text: str, points: Points) -> Axis:
        """Return an expression's axis. Unless it is given a limit, its parameters' decide it."""
        expression = Expression(text, self._parameters, kind="numeric parameter")
        names = expression.names
        if self._size in names and points.quantity == N_STAR:
            raise InputError(
                f"N* is a value of {self._size}, so it cannot be fitted against {text!r}."
            )
        parts = [self.axis(schema.column(name)) for name in names]
        if [text] == names:
            return parts[0]
        columns = tuple(part.columns[0] for part in parts)
        axis = Axis(text, columns, direction=0, in_theory=None, expression=expression)
        moving = [part for part in parts if part.columns[0] in points.varying]
        if not moving:
            raise InputError(f"{text!r} has one value here: none of its parameters varies.")
        if self._declared or any(part.in_theory is False for part in moving):
            axis = replace(axis, in_theory=all(part.in_theory for part in moving))
        ways = {_way(axis, part, points.table) for part in moving if part.direction}
        direction = ways.pop() if len(ways) == 1 else 0
        return replace(axis, direction=self._directions.get(text, direction))


def _way(expression: Axis, parameter: Axis, table: pd.DataFrame) -> int:
    """Return 1 if an expression mostly grows as a parameter nears its limit, -1 if it shrinks."""
    nudged = {parameter.columns[0]: parameter.values(table) * _NUDGE**parameter.direction}
    with np.errstate(all="ignore"):
        change = np.log(expression.values(table.assign(**nudged)) / expression.values(table))
    return int(np.sign(np.sign(change[np.isfinite(change)].round(9)).sum()))


def _directions(limits: Mapping[str, float]) -> dict[str, int]:
    return {name: 1 if limit else -1 for name, limit in limits.items()}
