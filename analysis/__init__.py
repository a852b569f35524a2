"""A store's Dataset in, tables out. Nothing here runs a trial or needs the user's code."""

from ratesweep.analysis.complexity import sample_complexity
from ratesweep.analysis.exponents import fit
from ratesweep.analysis.selection import select
from ratesweep.analysis.summary import summarize

__all__ = ["fit", "sample_complexity", "select", "summarize"]
