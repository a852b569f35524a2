"""These are the shapes of an experiment and an estimator. Users match them, and import nothing.

An experiment is a frozen dataclass whose fields are its parameters. Beside the members of
`Experiment` it may have any of these:

`__post_init__`
    Raises `ValueError` for a cell that is out of range.
`estimators`
    A class-level mapping from short names to estimators.
`check_estimator(estimator, options)`
    Raises `ValueError` if the estimator cannot run in this cell with these options.
`theory(estimator)`
    The `Rate` predicted for this estimator in this cell, or None.
`limits`
    A class-level mapping from parameters to the limits that the theory is about: 0 or infinity.
`size`
    The field, or the axis of a metric, that plays the part of n. By default it is `n`, if any is.
`memory_bytes()`
    The peak memory of one trial.
`version`
    Changes when the numbers do. An estimator may carry one too.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

type Value = int | float | bool | str
type Floats = NDArray[np.float64]

type Estimator = Callable[..., Any]
"""`estimator(data, rng, **options)`. It gets the cell's instance if it declares `experiment`."""


class Experiment(Protocol):
    """An experiment draws data and scores estimates. Each instance is one cell of a sweep."""

    metrics: ClassVar[Collection[str]]
    """Their names. A mapping can give each an axis, as in `{"path": {"lam": [0.1, 1]}}`."""

    def sample(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return one draw: the data, which estimators see, and the truth, which they do not."""

    def score(self, estimate: Any, truth: Any) -> Mapping[str, Any]:
        """Return a number or a vector for each of `metrics`. NaN and None stand for missing."""


class Rate(TypedDict, total=False):
    """A rate is what theory says of the first metric in one cell, each term up to a constant."""

    sample_complexity: float
    """The n at which the metric's mean falls to a fixed level."""
    decay: float
    """The part of the metric's mean that vanishes as n grows."""
    floor: float
    """The part of the metric's mean that no n removes."""
    sharp: bool
    """True if the rate is attained; otherwise it is an upper bound."""
    regime: int
    """Which branch of the theory holds. Nothing is fitted across two branches."""
    hellinger: float
    """If the metric is the error of a test between two laws: H² = 1 − ∫√(pq), for one sample."""


def fewest_samples(hellinger: Any, level: float) -> Any:
    """Return the n under which no test between two laws errs as rarely as `level`.

    This is Le Cam's bound: the error is at least (1 − H²)^(2n) / 4, where H² is `hellinger`.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return max(-np.log(4 * level), 0.0) / (-2 * np.log1p(-hellinger))


def declared_limits(experiment: type) -> Mapping[str, Any] | None:
    """Return an experiment's `limits`, or None if it has no mapping by that name."""
    member = getattr(experiment, "limits", None)
    return member if isinstance(member, Mapping) else None


def extra(experiment: object, name: str) -> Callable[..., Any] | None:
    """Return an optional method, or None. A parameter that shares its name is not one."""
    member = getattr(experiment, name, None)
    return member if callable(member) else None
