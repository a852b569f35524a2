"""The one model behind every exponent, as the columns and priors of a regression.

    value = floor + constant · x^exponent · |log x|^power · exp(corrections)

Each curve has a constant and a floor of its own. The corrections are unknown, and die out towards
the limit: they are a power series with random coefficients in u = exp(−rate · t), where t is the
progress towards the limit. The curves share one such series, and each may add a short one of its
own. docs/exponents.md states the constants here, and the benchmark `real_estimators` checks them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.exponents.curves import Curves
from ratesweep.analysis.exponents.regression import Priors
from ratesweep.tasks.protocol import Floats

FLAT = 1e3
"""The prior sd of a coefficient that only the data decide."""

ENOUGH_CURVES = 50
"""The most curves that choose a law's form, and the most that curves with floors count for."""


class Normal(NamedTuple):
    """This is a normal prior."""

    mean: float
    sd: float


class Series(NamedTuple):
    """A series of corrections is size · Σₖ fading^(k−1) · k^(−1/2) · zₖ · vᵏ, with zₖ ~ N(0, 1)."""

    rate: float
    sizes: tuple[float, ...] = (1.0,)
    odds: float = 1.0
    """The prior odds of each size."""
    fading: float = 0.6
    lag: float = 0.0
    """v is (1 + lag)·u / (1 + lag·u), so a lag puts off the start of the fall."""

    def terms(self, progress: Floats, count: int) -> Floats:
        """Return the terms at size 1, along a new last index."""
        k, u = np.arange(1, count + 1), np.exp(-self.rate * progress[..., None])
        v = (1 + self.lag) * u / (1 + self.lag * u)
        return np.asarray(self.fading ** (k - 1) / np.sqrt(k) * v**k)


_SIZES = (0.1, 0.25, 0.55, 1.3, 3.0)
_SERIES = (
    # Smoothing and nonparametrics leave slow corrections, which are never huge.
    Series(0.15, _SIZES[:-1]),
    Series(1 / 5, _SIZES[:-1]),
    Series(1 / 3, _SIZES[:-1]),
    # Expansions in 1/√n and 1/n are the commonest.
    Series(1 / 2, _SIZES, odds=1.3),
    Series(1, _SIZES, odds=2.2),
    Series(2, _SIZES, odds=0.7),
    # A sweep may start where another term still leads, as 1/(n + 30) does at n = 10.
    Series(1 / 2, _SIZES[2:], odds=0.6, fading=0.85, lag=2),
    Series(1, _SIZES[2:], odds=1.2, fading=0.85, lag=2),
    Series(2, _SIZES[2:], odds=0.3, fading=0.85, lag=2),
)
OWN_SERIES = (
    Series(0.3, (0.03, 0.1, 0.3, 1.0)),
    Series(1, (0.03, 0.1, 0.3, 1.0, 3.0)),
    Series(1, (0.3, 1.0, 3.0), fading=0.85, lag=2),
)
"""The corrections that each of several curves may have of its own."""
_SHARED_TERMS, _OWN_TERMS = 8, 6

_LOG_POWERS = {0.0: 0.88, 0.5: 0.04, 1.0: 0.06, 2.0: 0.02}  # the prior chance of each

PRIOR_ABOVE_FLOOR = Normal(mean=-1.0, sd=1.0)
"""The exponent's prior. At an exponent of 0 the constant would be a second floor: this keeps
the fit from sliding there when the fall is faint, and weighs next to nothing when it is clear."""

# Corrections that grow mean that there is no limit. These are the shapes of exp(−x) and exp(−√x).
_GROWTH_RATES = np.array([1.0, 0.5])
_GROWTH_SIZE = 5.0


def log_powers(curves: Curves) -> dict[float, float]:
    """Return the prior chance of each power of the log factor, if no theory speaks of it."""
    grows = (curves.directions[0] * curves.log_x[..., 0] > 0).all()
    return dict(_LOG_POWERS) if grows else {0.0: 1.0}


class Departure(NamedTuple):
    """A departure is how far single curves and points stray from the shared law, in logs."""

    own_size: float = 0.0
    """The size of each curve's own corrections."""
    own_series: Series = Series(1)
    roughness: float = 0.0
    """The sd of what no smooth curve follows, as when a tuning constant is rounded."""
    roughness_rate: float = 0.0
    own_exponent: float = 0.0
    """The sd of the curves' exponents. Only the test of whether they differ sets it."""


@dataclass(frozen=True)
class Model:
    """A model is the regression's columns and priors for some curves.

    The shared coefficients are, in order: an exponent for each axis, the log's power, the constant
    inside the log, growth, the corrections, and the readings' common errors.
    """

    curves: Curves
    powers: Mapping[float, float]
    """The prior odds of each power of the logarithm."""
    floor: bool = False
    offset: Floats | float = 0.0
    """A known part of log(value − floor)."""
    exponent_prior: Normal | None = None
    """A prior for the exponent, in place of the usual one."""

    def take(self, curves: NDArray[np.intp]) -> Model:
        offset = np.broadcast_to(self.offset, self.curves.rows.shape)[curves]
        return replace(self, curves=self.curves.take(curves), offset=offset)

    @cached_property
    def progress(self) -> Floats:
        return self.curves.progress(0)

    @property
    def is_linear(self) -> bool:
        """Return whether one regression solves it."""
        return not (self.floor or self.curves.binary)

    @property
    def curve_weight(self) -> float:
        """Return how much each curve counts.

        Each floor's error biases the exponent a little, and more curves do not average that away.
        So all the curves with floors count for no more than `ENOUGH_CURVES`.
        """
        return min(ENOUGH_CURVES / len(self.curves), 1.0) if self.floor else 1.0

    @property
    def power_column(self) -> int:
        """Return the place of the log's power among the shared coefficients."""
        return len(self.curves.directions)

    @cached_property
    def shared_columns(self) -> Floats:
        """Return the columns of log(value − floor)."""
        log_x = self.curves.log_x
        log = abs(log_x[..., :1]) if any(self.powers) else np.ones_like(log_x[..., :1])
        to_end = (self.progress - self.progress[self.curves.read].max()).clip(max=0)
        growth = np.exp(to_end[..., None] * _GROWTH_RATES)
        # (log x + c)^power is (log x)^power times about exp(power · c / log x).
        return np.dstack([log_x, np.log(log), 1 / log, growth, *(b.columns for b in self._bases)])

    def own_columns(self, departure: Departure) -> Floats:
        """Return the columns of log(value − floor) in one curve: its constant and corrections."""
        columns = [np.full((*self.progress.shape, 1), FLAT)]
        if departure.own_size:
            terms = departure.own_series.terms(self.progress, _OWN_TERMS)
            columns.append(departure.own_size * terms)
        if departure.own_exponent:
            columns.append(departure.own_exponent * self.curves.log_x[..., :1])
        return np.dstack(columns)

    def roughness(self, departure: Departure) -> Floats:
        """Return the sd of the roughness at each point."""
        return departure.roughness * np.exp(-departure.roughness_rate * self.progress)

    @cached_property
    def priors(self) -> Priors:
        return self._priors(growth_size=0.0)

    @property
    def priors_with_growth(self) -> Priors:
        return self._priors(_GROWTH_SIZE)

    def _priors(self, growth_size: float) -> Priors:
        """Return a prior for each power of the log and, given a limit, each series and size."""
        kinds = [(at, size, kind.odds) for at, kind in enumerate(_SERIES) for size in kind.sizes]
        cases = [
            (power, at, size, odds * self.powers[power])
            for power in self.powers
            for at, size, odds in (kinds if self._bases else kinds[:1])
        ]
        power, series, size, odds = map(np.array, zip(*cases, strict=True))
        ones = np.ones((len(cases), 1, 1))
        usual = PRIOR_ABOVE_FLOOR if self.floor else Normal(0.0, FLAT)
        exponent, exponent_sd = self.exponent_prior or usual
        blocks = [
            ones * exponent_sd * np.eye(self.power_column),
            power[:, None, None] * np.array([[0.0], [1.0]]),
            ones * growth_size * np.eye(len(_GROWTH_RATES)),
            *(size[:, None, None] * basis.series[series] for basis in self._bases),
            ones * np.eye(self.curves.readings.common_errors.shape[-1]),
        ]
        factors = _block_diagonal(blocks)
        means = np.zeros(factors.shape[:2])
        means[:, self.power_column] = power
        means[:, 0] = exponent
        # A wider prior on the exponent should not cost evidence, so its width is paid back.
        return Priors(means, factors, np.log(exponent_sd * odds / odds.sum()))

    @cached_property
    def _bases(self) -> list[_Basis]:
        axes = np.flatnonzero(self.curves.directions).tolist()
        return [_basis(self.curves.progress(axis)) for axis in axes]


class _Basis(NamedTuple):
    """A basis is a few columns that span every series, so that one regression serves them all."""

    columns: Floats
    """(curve, point, column)"""
    series: Floats
    """(series, column, term): each term as a combination of the columns."""


def _basis(progress: Floats) -> _Basis:
    distinct, places = np.unique(progress.round(12), return_inverse=True)
    terms = [series.terms(distinct, _SHARED_TERMS) for series in _SERIES]
    left, scales, _ = np.linalg.svd(np.hstack(terms), full_matrices=False)
    columns = left[:, scales > 1e-8 * scales[0]]
    return _Basis(columns[places.reshape(progress.shape)], columns.T @ np.stack(terms))


def _block_diagonal(blocks: list[Floats]) -> Floats:
    """Return a block diagonal matrix for each first index. SciPy's loops, which is too slow."""
    rows, columns = (np.cumsum([0, *(block.shape[at] for block in blocks)]) for at in (1, 2))
    whole = np.zeros((len(blocks[0]), rows[-1], columns[-1]))
    for at, block in enumerate(blocks):
        whole[:, rows[at] : rows[at + 1], columns[at] : columns[at + 1]] = block
    return whole
