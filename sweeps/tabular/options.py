"""The options with which a user settles what a file leaves open. A field has its flag's name."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class TableOptions(NamedTuple):
    """The options for a text table. Where one is None, the reader goes by the file."""

    header: int | None = None
    """The number of the line that names the columns, or 0 if no line does."""
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    columns: Sequence[str] | None = None
    """The columns to use, by name or by position from 1."""
    format: Literal["edges", "matrix"] | None = None
    """What the table holds, if it is a graph."""
