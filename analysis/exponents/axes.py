"""What an exponent is in: a parameter or an expression of parameters, and its limit."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.exponents.points import N_STAR, Points
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Floats

_FUNCTIONS = ("log", "log10", "log1p", "exp", "sqrt", "abs")
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Constant, ast.Load)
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

    @property
    def limit(self) -> str:
        """Return the limit as text, such as `n→∞`, or nothing if there is none."""
        return {1: f"{self.name}→∞", -1: f"{self.name}→0", 0: ""}[self.direction]

    def values(self, table: pd.DataFrame) -> Floats:
        """Return the axis's value in each row."""
        if self.columns == (schema.column(self.name),):
            return table[self.columns[0]].to_numpy(float)
        named = {schema.parameter_name(name): table[name].to_numpy(float) for name in self.columns}
        with np.errstate(all="ignore"):
            formula = self.name.replace("^", "**")
            return np.asarray(pd.eval(formula, engine="python", resolvers=[named]), float)


class Limits:
    """The limits are those that the user gives, or else those that the experiment declares."""

    def __init__(
        self, cells: Statistics, given: Mapping[str, Any] | None, against: str | None = None
    ) -> None:
        numeric = [name for name in cells.parameters if cells.table[name].dtype.kind in "if"]
        self._parameters = [schema.parameter_name(name) for name in numeric]
        self._declared = _directions(cells.limits)
        names = [*self._parameters, *([against] if against else [])]
        self._directions = self._declared | _directions(schema.checked_limits(given or {}, names))

    def axis(self, column: str) -> Axis:
        """Return the axis of one parameter."""
        name = schema.parameter_name(column)
        if name == "n":
            return Axis(name, (column,), direction=1, in_theory=True)
        direction = self._directions.get(name, 0)
        in_theory = self._declared.get(name) == direction if self._declared else None
        return Axis(name, (column,), direction, in_theory)

    def expression(self, text: str, points: Points) -> Axis:
        """Return an expression's axis. Unless it is given a limit, its parameters' decide it."""
        names = _names_in(text, self._parameters)
        if "n" in names and points.quantity == N_STAR:
            raise InputError(f"N* is a value of n, so it cannot be fitted against {text!r}.")
        parts = [self.axis(schema.column(name)) for name in names]
        if [text] == names:
            return parts[0]
        axis = Axis(text, tuple(part.columns[0] for part in parts), direction=0, in_theory=None)
        moving = [part for part in parts if part.columns[0] in points.varying]
        if not moving:
            raise InputError(f"{text!r} has one value here: none of its parameters varies.")
        if self._declared:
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


def _names_in(text: str, parameters: list[str]) -> list[str]:
    """Return the parameters in an expression, which may hold nothing but arithmetic."""
    example = f"Write it as in 'k*log(p-k)', with + - * / ** and {', '.join(_FUNCTIONS)}."
    try:
        nodes = list(ast.walk(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read the expression {text!r}. {example}") from error
    operators = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.BitXor, ast.USub, ast.UAdd)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    if not (
        all(isinstance(node, _SYNTAX + operators) for node in nodes)
        and all(type(value) in (int, float) for value in constants)
        and all(ast.unparse(call.func) in _FUNCTIONS and len(call.args) == 1 for call in calls)
    ):
        raise InputError(f"Cannot work out the expression {text!r}. {example}")
    functions = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]
    for name in names:
        if name not in parameters:
            raise unknown("numeric parameter", name, parameters)
    return list(dict.fromkeys(names))
