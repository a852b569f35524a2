"""A best guess at the direction, and how far the data bear it out."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.fit import Fit, Misfit, fit
from ratesweep.tasks.lingam.gaussianity import GAUSSIAN_NOISE, squared_non_gaussianity
from ratesweep.tasks.lingam.marginals import marginals
from ratesweep.tasks.lingam.sample import Moments, Sample

_LEVEL = 0.95

# What counts as seen: each is passed by chance in about 1 sample of 100.
_SEEN_DEPENDENCE = 2.58**2  # n·β²
_SEEN_DEPARTURE = 3 * GAUSSIAN_NOISE  # n·ν²
_TELLING_ROWS = 50  # arbitrary: fewer rows see too little to blame the law

_ROWS_PER_SIGNAL = 0.12  # n·β²(1 − β²)ν² at which 9 samples in 10 decide; fitted by simulation

_MISFIT_REASONS: dict[Misfit, str] = {
    "dependence": (
        "Neither direction leaves an independent residual, so the model does not fit: "
        "plot the columns, and look for a curve, uneven noise, outliers or a common cause."
    ),
    "curve": (
        "The relation is curved, so the model does not fit, and the wrong direction can look "
        "right: plot the columns, and try a scale that makes it straight, such as logarithms."
    ),
    "spread": (
        "The spread about the line is uneven, so the model does not fit, and the wrong direction "
        "can look right: plot the columns, and try a scale that evens it out, such as logarithms, "
        "or take any groups one at a time."
    ),
}


@dataclass(frozen=True)
class Direction:
    """All but `forward` and `method` is computed when first read, from the caller's arrays."""

    assumption: ClassVar[str] = (
        "A verdict assumes that one variable is a linear function of the other plus independent "
        "non-Gaussian noise, with no confounder."
    )

    forward: bool
    """The best guess: True for x → y. Unless `decided`, it is only a guess."""
    method: str
    _data: Sample = field(repr=False, compare=False)
    _moments: Moments = field(repr=False, compare=False)
    _swapped: bool = field(repr=False, compare=False)
    """Whether `_data` holds the caller's y as its x."""

    @cached_property
    def confidence(self) -> float:
        """In `forward`, from 0 to 1: one minus a p-value, not the probability of being right.

        Where both directions hold, as on Gaussian or independent data, or only the opposite one,
        it reaches c in at most a share 1 − c of samples. The evidence is the same for every method.
        """
        guess, opposite = self._fits
        # Twice, since either direction may be the guess.
        log_p = math.log(2) + opposite.log_p - guess.log_p
        if guess.misfit or log_p >= -1:
            return 0.0
        # The least Bayes factor that a p-value allows, −e·p·log p. It leaves few verdicts where
        # the signal is so weak that they would be coins.
        return 1 + log_p * math.exp(1 + log_p)

    @property
    def decided(self) -> bool:
        """Whether `forward` stands with a confidence of 95%."""
        return self.confidence >= _LEVEL

    @property
    def model_fits(self) -> bool:
        """Whether some direction passes the tests of independence, a curve and uneven spread."""
        return self.misfit is None

    @property
    def misfit(self) -> Misfit | None:
        """The test that fails in the direction that fits better; None if either direction fits."""
        fits = self._fits_as_stored
        if any(direction.misfit is None for direction in fits):
            return None
        return max(fits, key=lambda direction: direction.log_p).misfit

    @cached_property
    def beta(self) -> float:
        """The edge's strength between the standardised columns: the size of their correlation."""
        return abs(self._unchanged_moments().correlation)

    @cached_property
    def nu(self) -> float:
        """The root mean square of the sources' NG, debiased, in the direction that fits better."""
        z, masses = marginals(self._data, self._unchanged_moments())
        first, second = self._fits_as_stored
        sources = masses[:2] if first.log_p >= second.log_p else masses[2:]
        squares = [squared_non_gaussianity(z, source, len(self._data)) for source in sources]
        return math.sqrt(max(sum(squares) / 2, 0.0))

    @property
    def reason(self) -> str | None:
        """Why there is no verdict, in one sentence; None when there is one."""
        if self.decided:
            return None
        if self.misfit:
            return _MISFIT_REASONS[self.misfit]
        guess, opposite = self._fits
        if guess.misfit == "dependence" and opposite.log_p > math.log(0.05):
            return f"The guess of {self.method} leaves a dependent residual; its opposite does not."
        if len(self._data) >= _TELLING_ROWS:
            if not self._dependence_seen:
                return "The columns show no dependence that this many rows can tell from chance."
            if not self._departure_seen:
                return "The data are too near Gaussian for this many rows to show a direction."
        return "There are too few rows to tell the two directions apart."

    @property
    def rows_needed(self) -> int | None:
        """About how many rows in all would decide 9 times in 10, by the rate of Theorem 3.1.

        None if the model does not fit, or if β or ν may be 0. Otherwise it is at most the rows in
        hand when they decide, and more when they do not.
        """
        n, seen = len(self._data), self._dependence_seen and self._departure_seen
        if not (seen and self.model_fits):
            return n if self.decided else None
        # Proposition 8.1: the wrong regression is a rotation, and its defect goes as sin θ cos θ.
        rows = _ROWS_PER_SIGNAL / (self.beta**2 * (1 - self.beta**2) * self.nu**2)
        return min(_rounded(rows), n) if self.decided else _rounded(max(rows, 1.5 * n))

    @property
    def _dependence_seen(self) -> bool:
        return len(self._data) * self.beta**2 > _SEEN_DEPENDENCE

    @property
    def _departure_seen(self) -> bool:
        return len(self._data) * self.nu**2 > _SEEN_DEPARTURE

    @property
    def _fits(self) -> tuple[Fit, Fit]:
        """The fit of the guess, and that of its opposite."""
        first, second = self._fits_as_stored
        return (first, second) if self.forward != self._swapped else (second, first)

    @cached_property
    def _fits_as_stored(self) -> tuple[Fit, Fit]:
        self._unchanged_moments()
        data = self._data
        return fit(data), fit(Sample(data.y, data.x))

    def _unchanged_moments(self) -> Moments:
        """Summed anew in the stored order, so that the caller's order moves no last digit."""
        moments, then = self._data.moments(), self._moments.second
        spreads = np.sqrt(then[::2])
        if not (abs(moments.second - then) <= 1e-7 * spreads[[0, 0, 1]] * spreads[[0, 1, 1]]).all():
            raise InputError("x or y has changed since the call to direction. Pass it copies.")
        return moments


def _rounded(rows: float) -> int:
    """To two significant digits."""
    return math.ceil(float(f"{rows:.2g}"))
