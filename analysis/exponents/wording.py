"""The rows of `fit` in words: for a terminal, a page or a paper."""

import math
import re
from collections.abc import Iterator

import pandas as pd

from ratesweep.analysis.exponents.points import N_STAR
from ratesweep.analysis.measures import tables

_MOST_DECIMALS = 4  # of an exponent; arbitrary
_OF_A_BOUND = {"consistent": "bound holds", "inconsistent": "bound broken"}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row of text for each row of `fit`."""
    columns = ["estimator", "in", "exponent [95% interval]", "slope", "theory", "verdict", "where"]
    rows = [_entries(row, table.attrs.get("size")) for row in table.to_dict("records")]
    return pd.DataFrame(rows, columns=columns)


def remarks(row: tables.Row) -> Iterator[str]:
    """Yield what `readable` leaves unsaid of a row: the whole law, and the verdict's reason."""
    if not math.isnan(row["constant"]) and "jointly" not in row["model"]:
        yield from _law(row)
    elif row["model"] != "power":
        floors = ""
        if "floor" in row["model"]:
            floors = f" `--predict {row['parameter']}=inf` gives each curve's floor."
        yield f"The law is {row['model']}.{floors}"
    if row["reason"] and (row["bound"] or row["verdict"] != "consistent"):
        yield row["reason"]


def text(table: pd.DataFrame) -> str:
    """Return text for a terminal: each estimator's name, then its rows with their remarks."""
    entries = readable(table)
    shown = entries.drop(columns=["estimator", "where"])
    # A long expression gets a line to itself. The indent and the gap after it take 2 each.
    is_long = shown["in"].str.len().max() + _width(shown.drop(columns="in")) + 4 > tables.WIDTH
    if is_long:
        shown = shown.drop(columns="in")
    header, *rows = tables.text(shown, width=math.inf).splitlines()
    lines, estimator = [f"  {header}"], None
    for row, line, axis in zip(table.to_dict("records"), rows, entries["in"], strict=True):
        if row["estimator"] != estimator:
            estimator = row["estimator"]
            lines.append(estimator)
        if is_long:
            lines.append(tables.wrapped(f"in {axis}:", "  "))
        lines.append(f"  {line}")
        for remark in (f"Over {row['where']}.", *remarks(row)):
            lines.append(tables.wrapped(remark, " " * 6))
    if (table["limit"] == "").any():
        lines.append("Where there is no arrow there is no limit, and the exponent is the slope.")
    return "\n".join(lines)


def _width(table: pd.DataFrame) -> int:
    return max(map(len, tables.text(table, width=math.inf).splitlines()))


def _entries(row: tables.Row, size: str | None) -> list[str]:
    axis = row["limit"] or row["parameter"]
    exponent, low, high = (_signed(row[key], _decimals(row)) for key in ("exponent", "low", "high"))
    verdict: str = row["verdict"]
    return [
        row["estimator"],
        f"{axis} ({row['term']})" if row["term"] else axis,
        f"{exponent} [{low}, {high}]",
        _signed(row["slope"], _decimals(row, "slope_")),
        _theory(row, size),
        _OF_A_BOUND.get(verdict, verdict) if row["bound"] else verdict,
        row["where"],
    ]


def _theory(row: tables.Row, size: str | None) -> str:
    """Return the theory's exponent as text, marked if it is only a bound."""
    if math.isnan(theory := row["theory"]):
        return "-"
    number = _signed(theory, 2 if theory == round(theory, 2) else max(_decimals(row), 2))
    if not row["bound"]:
        return number
    if row["limit"].endswith("∞") or row["parameter"] == size:
        return f"≤ {number}"
    # Towards 0, a bound on the quantity is a lower bound on its exponent, so x is spelled out.
    x = row["parameter"] if row["parameter"].isidentifier() else "x"
    return f"≤ {x}^{number}"


def _law(row: tables.Row) -> Iterator[str]:
    """Yield a sentence with one curve's whole law, and another with any floor."""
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
        if row["floor_low"] > 0:
            yield f"The floor is {floor}."
        else:
            yield f"There may be no floor. If there is one, it is {floor}."


def _decimals(row: tables.Row, prefix: str = "") -> int:
    half_width = (row[f"{prefix}high"] - row[f"{prefix}low"]) / 2
    return min(max(tables.decimals(half_width), 1), _MOST_DECIMALS)


def _signed(value: float, decimals: int) -> str:
    return f"{value:+z.{decimals}f}"
