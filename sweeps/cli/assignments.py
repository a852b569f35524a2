"""Arguments of the form name=value. The values stay text, for `analysis` to interpret."""

from ratesweep.tasks.errors import InputError


def parse_selection(arguments: list[str]) -> dict[str, str]:
    """Return the values to keep of each axis. An axis may be spelt as it is for `run`.

    >>> parse_selection(["grid.n=100,1000", "estimator=mean"])
    {'n': '100,1000', 'estimator': 'mean'}
    """
    return _parse(arguments, purpose="select by", example="n=100,1000")


def parse_prediction(arguments: list[str]) -> dict[str, str]:
    """Return the values of each parameter at which --predict asks for a prediction."""
    return _parse(arguments, purpose="predict at", example="n=1e6")


def parse_limits(arguments: list[str]) -> dict[str, str]:
    """Return the limit of each parameter. One --limit may give several.

    >>> parse_limits(["d=inf,beta=0"])
    {'d': 'inf', 'beta': '0'}
    """
    assignments = [assignment for argument in arguments for assignment in argument.split(",")]
    return _parse(assignments, purpose="take the limit", example="d=inf")


def _parse(assignments: list[str], *, purpose: str, example: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        name = name.removeprefix("grid.")
        if not equals or name in values:
            raise InputError(
                f"Cannot {purpose} {assignment!r}. Name each axis once, as in {example}."
            )
        values[name] = value
    return values
