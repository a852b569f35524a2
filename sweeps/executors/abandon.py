"""What an executor leaves to be done if its process is ended before it could shut down."""

from collections.abc import Callable

cleanups: list[Callable[[], object]] = []
