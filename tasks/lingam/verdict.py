"""This is the result of `direction`: a best guess, and how far the data bear it out."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.fit import DirectionFit, Misfit, assess_fit
from ratesweep.tasks.lingam.gaussianity import GAUSSIAN_NOISE, squared_non_gaussianity
from ratesweep.tasks.lingam.marginals import marginals
from ratesweep.tasks.lingam.sample import Sample, SampleMoments

_LEVEL = 0.95  # the confidence that makes a verdict; a convention

# What counts as seen: each is passed by chance in about 1 sample of 100.
_SEEN_DEPENDENCE = 2.58**2  # n·β²
_SEEN_DEPARTURE = 3 * GAUSSIAN_NOISE  # n·ν²
_TELLING_ROWS = 50  # arbitrary: fewer rows see too little to blame the law

_CLEARLY_FITS = math.log(0.05)  # the p-value above which a reason vouches for a fit; arbitrary

# This is the n·β²(1 − β²)ν² at which 9 samples in 10 decide. It was fitted by simulation, and
# `test_the_rows_that_a_pilot_asks_for_decide_and_a_quarter_of_them_do_not` holds it.
_ROWS_PER_SIGNAL = 0.12
_LEAST_GROWTH = 1.5  # an undecided sample is asked to grow by at least this factor; arbitrary

_UNCHANGED = 1e-7  # the relative change in a moment that is put down to rounding; arbitrary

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
    """A direction is a best guess at which column is the cause, with the evidence for it.

    All but `forward` and `method` is computed when first read, from the caller's arrays.
    """

    assumption: ClassVar[str] = (
        "A verdict assumes that one variable is a linear function of the other plus independent "
        "non-Gaussian noise, with no confounder."
    )

    forward: bool
    """The best guess: True for x → y. Unless `decided`, it is only a guess."""
    method: str
    _data: Sample = field(repr=False, compare=False)
    _moments: SampleMoments = field(repr=False, compare=False)
    _swapped: bool = field(repr=False, compare=False)
    """Whether `_data` holds the caller's y as its x."""

    @cached_property
    def confidence(self) -> float:
        """Return the confidence in `forward`, from 0 to 1.

        It is one minus a p-value, not the probability of being right. Where both directions hold,
        as on Gaussian or independent data, or only the opposite one, it reaches c in at most a
        share 1 − c of samples. The evidence is the same for every method.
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
        """Say whether `forward` stands with a confidence of 95%."""
        return self.confidence >= _LEVEL

    @property
    def model_fits(self) -> bool:
        """Say whether some direction passes the tests of independence, a curve and spread."""
        return self.misfit is None

    @property
    def misfit(self) -> Misfit | None:
        """Return the test that fails in the direction that fits better, or None if either fits."""
        fits = self._fits_as_stored
        if any(direction.misfit is None for direction in fits):
            return None
        return max(fits, key=lambda direction: direction.log_p).misfit

    @cached_property
    def beta(self) -> float:
        """Return the size of the correlation, which is the edge between standardised columns."""
        return abs(self._unchanged_moments().correlation)

    @cached_property
    def nu(self) -> float:
        """Return the root mean square of the sources' NG, debiased, in the better direction."""
        laws = marginals(self._data, self._unchanged_moments())
        forward_fit, reverse_fit = self._fits_as_stored
        sources = laws.forward if forward_fit.log_p >= reverse_fit.log_p else laws.reverse
        n = len(self._data)
        squares = [squared_non_gaussianity(laws.points, masses, n) for masses in sources]
        return math.sqrt(max(sum(squares) / 2, 0.0))

    @property
    def reason(self) -> str | None:
        """Return why there is no verdict, in one sentence, or None when there is one."""
        if self.decided:
            return None
        if self.misfit:
            return _MISFIT_REASONS[self.misfit]
        guess, opposite = self._fits
        if guess.misfit == "dependence" and opposite.log_p > _CLEARLY_FITS:
            return f"The guess of {self.method} leaves a dependent residual; its opposite does not."
        if len(self._data) >= _TELLING_ROWS:
            if not self._dependence_seen:
                return "The columns show no dependence that this many rows can tell from chance."
            if not self._departure_seen:
                return "The data are too near Gaussian for this many rows to show a direction."
        return "There are too few rows to tell the two directions apart."

    @property
    def rows_needed(self) -> int | None:
        """Return about how many rows in all would decide 9 times in 10, by Theorem 3.1's rate.

        It is None if the model does not fit, or if β or ν may be 0. Otherwise it is at most the
        rows in hand when they decide, and more when they do not.
        """
        n = len(self._data)
        if not (self._dependence_seen and self._departure_seen and self.model_fits):
            return n if self.decided else None
        # Proposition 8.1: the wrong regression is a rotation, and its defect goes as sin θ cos θ.
        rows = _ROWS_PER_SIGNAL / (self.beta**2 * (1 - self.beta**2) * self.nu**2)
        if self.decided:
            return min(_to_two_digits(rows), n)
        return _to_two_digits(max(rows, _LEAST_GROWTH * n))

    @property
    def _dependence_seen(self) -> bool:
        return len(self._data) * self.beta**2 > _SEEN_DEPENDENCE

    @property
    def _departure_seen(self) -> bool:
        return len(self._data) * self.nu**2 > _SEEN_DEPARTURE

    @property
    def _fits(self) -> tuple[DirectionFit, DirectionFit]:
        """Return the fit of the guess, and that of its opposite."""
        forward_fit, reverse_fit = self._fits_as_stored
        guess_is_stored_forward = self.forward != self._swapped
        if guess_is_stored_forward:
            return forward_fit, reverse_fit
        return reverse_fit, forward_fit

    @cached_property
    def _fits_as_stored(self) -> tuple[DirectionFit, DirectionFit]:
        """Return the fits of x → y and of y → x, with x and y as `_data` has them."""
        self._unchanged_moments()
        return assess_fit(self._data), assess_fit(self._data.swapped())

    def _unchanged_moments(self) -> SampleMoments:
        """Return the moments, and refuse if the caller has changed the arrays since the guess.

        They are summed anew in the stored order, so that the caller's order moves no last digit.
        """
        now, then = self._data.moments(), self._moments
        x_scale, y_scale = math.sqrt(then.xx), math.sqrt(then.yy)
        unchanged = (
            abs(now.xx - then.xx) <= _UNCHANGED * x_scale * x_scale
            and abs(now.xy - then.xy) <= _UNCHANGED * x_scale * y_scale
            and abs(now.yy - then.yy) <= _UNCHANGED * y_scale * y_scale
        )
        if not unchanged:
            raise InputError("x or y has changed since the call to direction. Pass it copies.")
        return now


def _to_two_digits(rows: float) -> int:
    return math.ceil(float(f"{rows:.2g}"))
