"""A posterior that is a mixture of normal laws, and its quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ratesweep.tasks.protocol import Floats

# These end the bisection for a quantile. Both are arbitrary.
_PRECISION = 1e-5  # of a quantile, in standard deviations of the heaviest component
_MOST_HALVINGS = 60  # of the bracket around it


@dataclass(frozen=True)
class Mixture:
    """There is a mixture for each leading index of `mean` and `sd`. The last is the component."""

    weight: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the components of all the parts, with weights that sum to 1."""
        weight = np.concatenate([part.weight for part in parts])
        mean = np.concatenate([part.mean for part in parts], axis=-1)
        sd = np.concatenate([part.sd for part in parts], axis=-1)
        return cls(weight / weight.sum(), mean, sd)

    def likeliest(self) -> Floats:
        """Return the heaviest component's mean. A light one may lie too far off to average."""
        return self.mean[..., self.weight.argmax()]

    def share_below(self, value: float) -> float:
        """Return the share of a single mixture that lies below a value."""
        return float(ndtr((value - self.mean) / self.sd) @ self.weight)

    def quantile(self, share: float) -> Floats:
        """Return the value with this share of the mixture below it.

        >>> two = Mixture(np.array([0.5, 0.5]), np.array([0.0, 100.0]), np.ones(2))
        >>> round(float(two.quantile(0.75)), 3)
        100.0
        """
        of_components = self.mean + ndtri(share) * self.sd
        low, high = of_components.min(axis=-1), of_components.max(axis=-1)
        close_enough = _PRECISION * self.sd[..., self.weight.argmax()]
        for _ in range(_MOST_HALVINGS):
            if (high - low <= close_enough).all():
                break
            middle = (low + high) / 2
            too_low = ndtr((middle[..., None] - self.mean) / self.sd) @ self.weight < share
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        return np.asarray((low + high) / 2)

    def interval(self, coverage: float = 0.95) -> tuple[Floats, Floats]:
        """Return the ends of the interval with equal tails."""
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)

    def summary(self) -> Floats:
        """Return the median and the ends of the 95% interval, along a new first index."""
        return np.stack([self.quantile(0.5), *self.interval()])
