"""The rows of `fit` in words: for a terminal, a page or a paper."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ratesweep.analysis.exponents.points import N_STAR
from ratesweep.analysis.measures import tables

_MOST_DECIMALS = 4
_OF_A_BOUND = {"consistent": "bound holds", "inconsistent": "bound broken"}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each row of `fit`."""
    columns = ["estimator", "in", "exponent [95% interval]", "slope", "theory", "verdict", "where"]
    return pd.DataFrame(map(_cells, table.to_dict("records")), columns=columns)


def remarks(row: dict[Any, Any]) -> Iterator[str]:
    """What a row's cells leave unsaid: the whole law, and the reason for a verdict."""
    if not math.isnan(row["constant"]) and "jointly" not in row["model"]:
        yield from _law(row)
    elif row["model"] != "power":
        floors = " `--predict n=inf` gives each curve's floor." if "floor" in row["model"] else ""
        yield f"The law is {row['model']}.{floors}"
    if row["reason"] and (row["bound"] or row["verdict"] != "consistent"):
        yield row["reason"]


def text(table: pd.DataFrame) -> str:
    """For a terminal: each estimator's rows under its name, and each row's remarks under it."""
    cells = readable(table)
    # A long expression gets a line to itself.
    long = cells["in"].str.len().max() + _width(cells.iloc[:, 2:-1]) + 4 > tables.WIDTH
    shown = cells.iloc[:, 2:-1] if long else cells.iloc[:, 1:-1]
    header, *rows = tables.text(shown, width=math.inf).splitlines()
    lines, estimator = [f"  {header}"], None
    for row, line, axis in zip(table.to_dict("records"), rows, cells["in"], strict=True):
        if row["estimator"] != estimator:
            lines.append(estimator := row["estimator"])
        if long:
            lines.append(tables.wrapped(f"in {axis}:", "  "))
        lines.append(f"  {line}")
        lines += [tables.wrapped(one, " " * 6) for one in (f"Over {row['where']}.", *remarks(row))]
    if (table["limit"] == "").any():
        lines.append("Where there is no arrow there is no limit, and the exponent is the slope.")
    return "\n".join(lines)


def _width(cells: pd.DataFrame) -> int:
    return max(map(len, tables.text(cells, width=math.inf).splitlines()))


def _cells(row: dict[Any, Any]) -> list[str]:
    axis = row["limit"] or row["parameter"]
    exponent, low, high = (_signed(row[key], _decimals(row)) for key in ("exponent", "low", "high"))
    return [
        row["estimator"],
        f"{axis} ({row['term']})" if row["term"] else axis,
        f"{exponent} [{low}, {high}]",
        _signed(row["slope"], _decimals(row, "slope_")),
        _theory(row),
        _OF_A_BOUND.get(row["verdict"], row["verdict"]) if row["bound"] else row["verdict"],
        row["where"],
    ]


def _theory(row: dict[Any, Any]) -> str:
    """Towards 0, a bound on the quantity is a lower bound on its exponent, so x is spelled out."""
    if math.isnan(theory := row["theory"]):
        return "-"
    number = _signed(theory, 2 if theory == round(theory, 2) else max(_decimals(row), 2))
    if not row["bound"]:
        return number
    if row["limit"].endswith("∞") or row["parameter"] == "n":
        return f"≤ {number}"
    return f"≤ {row['parameter'] if row['parameter'].isidentifier() else 'x'}^{number}"


def _law(row: dict[Any, Any]) -> Iterator[str]:
    x = row["parameter"] if row["parameter"].isidentifier() else f"({row['parameter']})"
    name = "N*" if row["quantity"] == N_STAR else row["quantity"]
    if row["term"] and "floor" not in row["model"]:
        name = f"Its {row['term']}" if row["term"] == "floor" else "Its constant"
    power = f"c × {x}^{_signed(row['exponent'], _decimals(row)).removeprefix('+')}"
    law = re.sub(r"log\S*", lambda log: f"{log[0]} {x}", row["model"]).replace("power", power, 1)
    constant = tables.with_interval(row["constant"], row["constant_low"], row["constant_high"])
    yield f"{name} ≈ {law}, with c = {constant}."
    if not math.isnan(row["floor"]):
        floor = tables.with_interval(row["floor"], row["floor_low"], row["floor_high"])
        yield f"The floor is {floor}."


def _decimals(row: dict[Any, Any], prefix: str = "") -> int:
    half_width = (row[f"{prefix}high"] - row[f"{prefix}low"]) / 2
    return min(max(tables.decimals(half_width), 1), _MOST_DECIMALS)


def _signed(value: float, decimals: int) -> str:
    return f"{value:+z.{decimals}f}"
