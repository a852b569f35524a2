"""How numbers and missing values are spelt."""

import re
from collections.abc import Iterable

from ratesweep.tasks.errors import InputError

MISSING = frozenset(
    ["", ".", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "NAN", "nan", "NULL", "null", "None"]
)

_NUMERAL = re.compile(
    r"[-+−]?[(<>$€£]?((\d{1,3}([.,'’ \xa0\u202f]\d{3})+|\d+)([.,]\d+|\.)?|[.,]\d+)([eE][-+]?\d+)?"
    r"( ?[-)%€])?|[-+]?[iI]nf(inity)?"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


def is_numeral(cell: str) -> bool:
    """In any country's or accountant's spelling, whether or not it can be read.

    >>> [is_numeral(cell) for cell in ("-1e3", "1.234,5", "2024-01-31", "NA")]
    [True, True, False, False]
    """
    return bool(_NUMERAL.fullmatch(cell))


def decimal_mark(columns: Iterable[Iterable[str]], separator: str) -> str:
    """The mark that some cell proves, as 0,5 does and 1,234 does not.

    >>> decimal_mark([["1,234", "0,5"]], ";")
    ','
    """
    proofs, doubtful = [], []
    for column in columns:
        cells = [cell for cell in column if is_numeral(cell)]
        grouped = [cell for cell in cells if _GROUPED.fullmatch(cell)]
        proofs += [re.sub("[^.,]", "", cell)[-1:] for cell in cells if not _GROUPED.fullmatch(cell)]
        # A column of 1.234 and 5.678 is ordinary. Beside 987, or between semicolons, it is not.
        odd = separator == ";" or any(cell.lstrip("+-").isdigit() for cell in cells)
        doubtful += [cell for cell in grouped if odd or "," in cell]
    if doubtful and not any(proofs):
        raise InputError(
            f"In {doubtful[0]!r} the mark could be a decimal mark or separate thousands. Pass "
            f"--decimal {doubtful[0][-4]} for the first, or save the numbers without separators."
        )
    return max(".,", key=proofs.count)
