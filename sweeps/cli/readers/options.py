"""The options with which a user settles what a graph leaves open. A field has its flag's name."""

from typing import NamedTuple


class EdgeOptions(NamedTuple):
    """The options that make a weighted or directed graph a plain one."""

    threshold: float | None = None
    """An edge is a weight above it."""
    symmetrize: bool = False
    """Whether to join a pair that has an edge in either direction."""
