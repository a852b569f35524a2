"""A store's Dataset in; tables, figures and a report out. Nothing here needs the user's code."""

import importlib
from typing import TYPE_CHECKING, Any

# The function takes the place of its package, which has the same name.
from ratesweep.analysis.report import report

if TYPE_CHECKING:
    from ratesweep.analysis import figures
    from ratesweep.analysis.complexity.table import sample_complexity
    from ratesweep.analysis.exponents.prediction import predict
    from ratesweep.analysis.exponents.table import fit
    from ratesweep.analysis.measures.from_table import from_table
    from ratesweep.analysis.measures.measure import measure
    from ratesweep.analysis.measures.performance import performance
    from ratesweep.analysis.measures.summary import summarize
    from ratesweep.analysis.selection import select

__all__ = [
    "figures",
    "fit",
    "from_table",
    "measure",
    "performance",
    "predict",
    "report",
    "sample_complexity",
    "select",
    "summarize",
]

# Imported on first use: `ratesweep status` needs the schema alone, and has a second to run in.
_HOMES = {
    "fit": "exponents.table",
    "from_table": "measures.from_table",
    "measure": "measures.measure",
    "performance": "measures.performance",
    "predict": "exponents.prediction",
    "sample_complexity": "complexity.table",
    "select": "selection",
    "summarize": "measures.summary",
}


def __getattr__(name: str) -> Any:
    if name == "figures":
        return importlib.import_module(f"{__name__}.figures")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
