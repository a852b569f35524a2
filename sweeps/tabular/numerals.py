"""How numbers and missing values are spelt in a table."""

import re
from collections import Counter
from collections.abc import Iterable

from ratesweep.tasks.errors import InputError

MISSING = frozenset(
    ["", ".", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "NAN", "nan", "NULL", "null", "None"]
)

_NUMERAL = re.compile(
    r"""
    [-+−]? [(<>$€£]?                                    # a sign, and a bracket, bound or currency
    (
        ( \d{1,3} ([.,'’ \xa0\u202f]\d{3})+ | \d+ )     # the whole part, perhaps in thousands
        ( [.,]\d+ | \. )?                               # and any fraction,
        | [.,]\d+                                       # or a fraction alone
    )
    ( [eE][-+]?\d+ )?
    ( [ ]?[-)%€] )?                                     # an accountant's minus, or a unit
    | [-+]? [iI]nf(inity)?
    """,
    re.VERBOSE,
)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


def is_numeral(cell: str) -> bool:
    """Return whether a cell is meant as a number, even in a spelling that will be refused.

    >>> [is_numeral(cell) for cell in ("-1e3", "1.234,5", "2024-01-31", "NA")]
    [True, True, False, False]
    """
    return bool(_NUMERAL.fullmatch(cell))


def decimal_mark(columns: Iterable[Iterable[str]], separator: str) -> str:
    """Return the decimal mark that most cells prove, as 0,5 does and 1,234 does not.

    Without proof it is a point, unless some cell gives reason for doubt.

    >>> decimal_mark([["1,234", "0,5"]], ";")
    ','
    """
    proofs: Counter[str] = Counter()
    doubtful = []
    for column in columns:
        numerals = [cell for cell in column if is_numeral(cell)]
        # A column of 1.234 and 5.678 is ordinary. Beside 987, or between semicolons, it is not.
        has_whole_numbers = any(cell.lstrip("+-").isdigit() for cell in numerals)
        trust_points = separator != ";" and not has_whole_numbers
        for cell in numerals:
            if not _COULD_BE_THOUSANDS.fullmatch(cell):
                proofs[_last_mark(cell)] += 1
            elif "," in cell or not trust_points:
                doubtful.append(cell)
    if doubtful and not proofs["."] and not proofs[","]:
        raise InputError(
            f"In {doubtful[0]!r} the mark could be a decimal mark or separate thousands. Pass "
            f"--decimal {_last_mark(doubtful[0])} for the first, or save the numbers without "
            "separators."
        )
    return "," if proofs[","] > proofs["."] else "."


def _last_mark(numeral: str) -> str:
    """Return the last point or comma in a numeral, or "" if it has neither."""
    return re.sub("[^.,]", "", numeral)[-1:]
