"""The data that a law is fitted to: curves on log-log axes, as arrays of (curve, point)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from ratesweep.tasks.protocol import Floats


@dataclass(frozen=True)
class Readings:
    """Readings are what the trials say at each point. All arrays have the points' shape."""

    log_value: Floats
    """The value's log. For a 0/1 metric it only starts the fit, as a share of 0 has no log."""
    variance: Floats
    """The variance of `log_value`. It is infinite with no reading: in padding, and to predict."""
    steady_variance: Floats
    """What the fit weighs by. It is smoother than `variance`, which errs with the value."""
    freedom: Floats
    """The degrees of freedom of `variance`."""
    share: Floats
    """The mean of a 0/1 metric, and NaN for anything else."""
    trials: Floats
    """The number of trials behind `share`."""
    common_errors: Floats
    """(…, error): how far `log_value` moves with one sd of each error that points share."""
    theory: Floats
    """The theory's value, up to a constant, or NaN."""

    # The rest is for readings that share their trials. `correlation.py` fills it in.
    cell: NDArray[np.intp]
    """Readings with the same number share their trials."""
    influences: Floats
    """(…, k): in a cell, F @ F.T is the correlation. There is no column if that is not known."""
    inflation: Floats
    """The factor on a reading's variance in the part of its error that counts as independent."""
    own_errors: Floats
    """(…, error): how many sd a reading moves with one sd of each error that its curve shares."""

    @classmethod
    def of(cls, log_value: Floats, variance: Floats, theory: Floats, **others: Floats) -> Self:
        """Return independent readings with a known variance, but for what `others` say."""
        no_columns = np.zeros((*log_value.shape, 0))
        defaults: dict[str, Any] = {
            "steady_variance": variance,
            "freedom": np.full_like(log_value, np.inf),
            "share": np.full_like(log_value, np.nan),
            "trials": np.zeros_like(log_value),
            "common_errors": no_columns,
            "cell": np.zeros(log_value.shape, np.intp),
            "influences": no_columns,
            "inflation": np.ones_like(log_value),
            "own_errors": no_columns,
        }
        defaults |= others
        return cls(log_value=log_value, variance=variance, theory=theory, **defaults)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the readings of all the parts, end to end."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def take(self, index: Any) -> Self:
        """Return the readings at a NumPy index."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def only(self, keep: NDArray[np.bool_]) -> Self:
        """Return the same points, with no reading outside `keep`."""
        return replace(
            self,
            variance=np.where(keep, self.variance, np.inf),
            steady_variance=np.where(keep, self.steady_variance, np.inf),
            trials=np.where(keep, self.trials, 0),
        )

    def as_independent(self, where: NDArray[np.bool_]) -> Self:
        """Return the readings as if those in `where` had trials of their own."""
        return replace(
            self,
            inflation=np.where(where, 1.0, self.inflation),
            own_errors=np.where(where[..., None], 0.0, self.own_errors),
        )


@dataclass(frozen=True)
class Curves:
    """These curves share their exponents. A short one is padded with its last point, unread."""

    log_x: Floats
    """(curve, point, axis). The first axis is the one whose exponent is wanted."""
    directions: tuple[int, ...]
    """For each axis: 1 if its limit is infinity, -1 if it is 0, and 0 if it has none."""
    readings: Readings
    rows: NDArray[np.intp]
    """Each point's row in the table that it came from."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Any) -> Self:
        """Return some curves, or with a pair of indices some of their points."""
        return type(self)(
            self.log_x[index], self.directions, self.readings.take(index), self.rows[index]
        )

    def evenly(self, most: int) -> NDArray[np.intp]:
        """Return the places of at most so many curves, evenly spaced."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(np.intp)

    def with_points_at(self, log_x: Floats, read: bool) -> Self:
        """Return the curves with points added at their ends. If `read`, they copy the last one."""
        curve, last = self.last_points
        old = np.broadcast_to(np.arange(self.rows.shape[1]), self.rows.shape)
        longer = self.take((curve, np.hstack([old, np.repeat(last, log_x.shape[1], axis=1)])))
        keep = np.hstack([self.read, np.full(log_x.shape[:2], read)])
        is_added = np.hstack([np.zeros_like(self.read), np.full(log_x.shape[:2], True)])
        readings = longer.readings.as_independent(is_added).only(keep)
        return replace(longer, log_x=np.hstack([self.log_x, log_x]), readings=readings)

    def without_own_errors(self) -> Self:
        """Return the curves with independent errors, as large as the largest that they share."""
        readings = self.readings
        largest = (readings.own_errors[..., :1] ** 2).sum(axis=(1, 2))[:, None]
        inflation, none = readings.inflation + largest, readings.own_errors[..., :0]
        return replace(self, readings=replace(readings, inflation=inflation, own_errors=none))

    def towards(self, direction: int) -> Self:
        """Return the same curves, with this limit for the first axis."""
        return replace(self, directions=(direction, *self.directions[1:]))

    @cached_property
    def read(self) -> NDArray[np.bool_]:
        """Return whether each point has a reading."""
        return np.isfinite(self.readings.variance)

    @cached_property
    def positive(self) -> NDArray[np.bool_]:
        """Return whether each point has a reading above 0."""
        return np.asarray(self.read & (self.readings.share != 0))

    @cached_property
    def binary(self) -> bool:
        """Return whether the readings are shares of a 0/1 metric."""
        return bool(self.readings.trials.any())

    @cached_property
    def value_count(self) -> int:
        """Return how many values of the first axis the longest curve has."""
        in_order = np.sort(np.where(self.read, self.log_x[..., 0], np.nan), axis=1)
        return 1 + int((np.diff(in_order, axis=1) > 0).sum(axis=1).max())

    @property
    def last_points(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return an index of each curve's reading nearest to the limit, as (curve, 1)."""
        last = np.where(self.read, self.progress(0), -np.inf).argmax(axis=1)
        return np.arange(len(self))[:, None], last[:, None]

    @property
    def allow_log_factor(self) -> bool:
        """Return whether x stays on one side of 1, where log x is 0."""
        log_x = self.log_x[..., 0]
        return bool((log_x > 0).all() or (log_x < 0).all())

    def log_factor(self, power: float) -> Floats:
        """Return the log of |log x|^power, as (curve, point)."""
        log_x = self.log_x[..., 0]
        return power * np.log(abs(log_x)) if power else np.zeros_like(log_x)

    def centred(self, values: Floats) -> Floats:
        """Return values of (curve, point, column) less each curve's mean, as (reading, column)."""
        read = self.read[..., None]
        centre = (values * read).sum(axis=1, keepdims=True) / read.sum(axis=1, keepdims=True)
        return np.asarray((values - centre)[self.read])

    @cached_property
    def least_value(self) -> Floats:
        """Return each curve's least reading, as (curve, 1)."""
        logs = np.where(self.read, self.readings.log_value, np.inf)
        return np.asarray(np.exp(logs.min(axis=1, keepdims=True)))

    def progress(self, axis: int) -> Floats:
        """Return t: each point's way towards the limit from its curve's first reading, in logs."""
        along = self.directions[axis] * self.log_x[..., axis]
        return np.asarray(along - np.where(self.read, along, np.inf).min(axis=1, keepdims=True))

    def residuals(self, mean: Floats) -> tuple[Floats, Floats]:
        """Return the readings' relative distance from `mean`, and its variance.

        Shares are binomial, with the variance that `mean` implies. Repeating the fit with that is
        Fisher scoring.
        """
        readings = self.readings
        if not self.binary:
            return readings.log_value - np.log(mean), readings.steady_variance
        chance = self._below_1(mean)
        variance = np.where(self.read, (1 - chance) / (chance * readings.trials.clip(1)), np.inf)
        return self._below_1(readings.share) / mean - 1, variance

    def deviance(self, mean: Floats) -> float:
        """Return the binomial counterpart of χ², for shares whose expectation is `mean`."""
        share, chance = self._below_1(self.readings.share), self._below_1(mean)
        of_one_trial = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
        return 2 * float((self.readings.trials / self.readings.inflation * of_one_trial).sum())

    def _below_1(self, share: Floats) -> Floats:
        """Return shares that stay half a trial below 1, where the variance would be 0."""
        return share.clip(max=1 - 0.5 / self.readings.trials.clip(1))
