"""Expressions that a user types, such as `abs(estimate - truth) < 2*se`.

`pandas.eval` does the arithmetic, once the syntax is known to hold nothing else. Measures and
`fit --against` share this:

>>> expression = Expression("k*log(p-k)", ["k", "p", "n"], kind="numeric parameter")
>>> expression.names
['k', 'p']
>>> expression.evaluate({"k": [1, 2], "p": 3}).round(2).tolist()
[0.69, 0.0]
"""

import ast
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Floats

FUNCTIONS = ("abs", "sqrt", "exp", "log", "log10", "log1p", "floor", "ceil", "sin", "cos", "tanh")

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.UAdd: "+",
    ast.USub: "-",
}
_COMPARISONS: dict[type[ast.AST], np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# As R writes them. They are replaced in the text, since Python gives them other precedences.
_SPELLINGS = {r"\^": "**", r"&&?": " and ", r"\|\|?": " or "}
_QUOTED = re.compile(r"`([^`]+)`")


class _Comparison(NamedTuple):
    """A comparison of two formulas is made apart, since pandas would take NaN < 1 for False."""

    compare: np.ufunc
    left: str
    right: str


class Expression:
    """An expression is arithmetic and comparisons of some of the `known` names.

    A comparison is 1 or 0. The value is missing (NaN) wherever any part of it is missing.
    `aliases` gives other spellings of known names, and `kind` is what an error calls a name.

    >>> Expression("0 < x <= 1", ["x"]).evaluate({"x": [1, 2, np.nan]}).tolist()
    [1.0, 0.0, nan]
    """

    def __init__(
        self,
        text: str,
        known: Iterable[str],
        *,
        kind: str = "name",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.text = text.strip()
        self.names: list[str] = []
        """The known names that it uses, in order."""
        self._known, self._kind, self._aliases = list(known), kind, aliases or {}
        self._quoted: dict[str, str] = {}
        # The formulas that pandas sees have only symbols of ours: v0, v1, … for these terms.
        self._terms: list[str | float | _Comparison] = []
        if self.text in self._known:
            self._formula = self._name(self.text)
            return
        try:
            self._formula = self._translate(ast.parse(self._as_python(), mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise self._refusal("read") from error

    def evaluate(self, values: Mapping[str, Any]) -> Floats:
        """Return the value, given each name's numbers in arrays that broadcast together."""
        symbols: dict[str, Any] = {}

        def value_of(formula: str) -> Any:
            if formula in symbols:
                return symbols[formula]
            result: Any = pd.eval(formula, engine="python", resolvers=[symbols])
            if "**" in formula:  # NaN ** 0 and 1 ** NaN are 1
                for symbol in set(re.findall(r"v\d+", formula)):
                    result = np.where(np.isnan(symbols[symbol]), np.nan, result)
            return result

        with np.errstate(all="ignore"):
            for index, term in enumerate(self._terms):
                if isinstance(term, _Comparison):
                    left, right = value_of(term.left), value_of(term.right)
                    is_missing = np.isnan(left) | np.isnan(right)
                    value = np.where(is_missing, np.nan, term.compare(left, right))
                else:
                    value = np.asarray(values[term] if isinstance(term, str) else term, float)
                symbols[f"v{index}"] = value[()]
            return np.asarray(value_of(self._formula), float)

    def _as_python(self) -> str:
        """Return the text in Python's syntax, with a stand-in for each name in backquotes."""

        def stand_in(match: re.Match[str]) -> str:
            name = f"_quoted_{len(self._quoted)}"
            self._quoted[name] = match[1]
            return name

        text = _QUOTED.sub(stand_in, self.text)
        for pattern, spelling in _SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        return text.strip()

    def _translate(self, node: ast.expr) -> str:
        """Return a node's formula for pandas, or refuse its syntax."""
        match node:
            case ast.Name() | ast.Attribute():  # R's names have dots, as in p.value
                name = ast.unparse(node)
                return self._name(self._quoted.get(name, name))
            case ast.Constant(int() | float() as number):
                return self._symbol(float(number))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                sign = _OPERATORS[type(operator)]
                return f"({self._translate(left)} {sign} {self._translate(right)})"
            case ast.UnaryOp(ast.Not(), operand):
                return self._is_false(self._translate(operand))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return f"({_OPERATORS[type(operator)]}{self._translate(operand)})"
            case ast.Call(ast.Name(function), [argument], []) if function in FUNCTIONS:
                return f"{function}({self._translate(argument)})"
            case ast.Compare(left, tests, rights) if all(type(t) in _COMPARISONS for t in tests):
                sides = pairwise([self._translate(side) for side in (left, *rights)])
                links = [
                    self._symbol(_Comparison(_COMPARISONS[type(test)], *pair))
                    for test, pair in zip(tests, sides, strict=True)
                ]
                return links[0] if len(links) == 1 else f"({' * '.join(links)})"
            case ast.BoolOp(operator, operands):
                # `and` holds if no operand is false, and `or` unless all are.
                joint = " + " if isinstance(operator, ast.And) else " * "
                falses = [self._is_false(self._translate(operand)) for operand in operands]
                return self._is_false(joint.join(falses))
        raise self._refusal("work out")

    def _name(self, name: str) -> str:
        if name not in self._known:
            name = self._aliases.get(name, name)
        if name not in self._known:
            raise unknown(self._kind, name, self._known)
        if name not in self.names:
            self.names.append(name)
        return self._symbol(name)

    def _is_false(self, formula: str) -> str:
        return self._symbol(_Comparison(np.equal, formula, self._symbol(0.0)))

    def _symbol(self, term: str | float | _Comparison) -> str:
        self._terms.append(term)
        return f"v{len(self._terms) - 1}"

    def _refusal(self, verb: str) -> InputError:
        return InputError(
            f"Cannot {verb} the expression {self.text!r}. Write it with + - * / **, comparisons, "
            f"and, or, not, and the functions {', '.join(FUNCTIONS)}. Put an unusual name in "
            "backquotes."
        )
