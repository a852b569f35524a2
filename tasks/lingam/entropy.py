"""These functions weigh the evidence for x → y from the four marginals alone.

Both regressions whiten the same sample, so the one whose two marginals have the smaller entropies
has the more independent pair. Each function estimates that difference, per row.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ratesweep.tasks.lingam.marginals import (
    RESIDUAL_OF_X,
    RESIDUAL_OF_Y,
    Marginals,
    X,
    Y,
    marginals,
)
from ratesweep.tasks.lingam.quadrature import GAUSSIAN
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.protocol import Floats

# Hyvärinen and Smith (2013), as DirectLiNGAM uses them: negentropy ≈ Σ k (E f − E f(Gaussian))².
_CONTRAST_WEIGHTS = np.array([79.047, 7.4129])
# E log cosh G in full. The usual 0.37457 would hide any departure under 3e-6.
_GAUSSIAN_CONTRASTS = np.array([0.374567207491438, 0.0])

# A learned log density is a sum of these features: z, z²/2, the two contrasts, and some ramps.
_CONTRASTS = slice(2, 4)
_SHAPES = slice(2, None)  # all but z and z²/2, which only set location and scale

# A ramp's second derivative is a Gaussian bump of this width. Narrower ones would resolve the
# lattice of `sampler=counts`: see `test_the_lattice_is_invisible_where_it_would_show_most`.
_RAMP_WIDTH = 0.55
_RAMP_KNEES = _RAMP_WIDTH * np.arange(-6, 7)[:, None]
# Without this ridge, nearly dependent features would combine to see that lattice at n = 1e13.
_LEAST_RIDGE = 1e-4

# These two were chosen by simulation on the built-in sources. `make bench ONLY=rules` measures
# the N* that they give.
_PRIOR_ROWS = 1.5  # the prior weighs as much as this many rows
_GAUSSIAN_LEAN = 20  # the most that the Gaussian weighs in a fit, where the sample weighs 1


class _Features(NamedTuple):
    """These are the features and their first two derivatives, each as (feature, point)."""

    value: Floats
    slope: Floats
    curvature: Floats


def entropy_gap(sample: Sample, moments: SampleMoments) -> float:
    """Return the evidence for x → y, by the two fixed contrasts of DirectLiNGAM."""
    z, masses = marginals(sample, moments)
    departures = masses @ _contrasts(z).T - _GAUSSIAN_CONTRASTS
    negentropies = departures**2 @ _CONTRAST_WEIGHTS
    return float(negentropies @ [1, 1, -1, -1])  # the forward marginals' less the reverse ones'


def learned_gap(sample: Sample, moments: SampleMoments) -> float:
    """Return the evidence for x → y, as a log-likelihood ratio with learned densities.

    Each forward marginal has a near twin among the reverse ones. One log density is fitted to each
    pooled pair, so its errors cancel between the twins.
    """
    r = moments.correlation
    twins = _as_twins(marginals(sample, moments), r)
    features = _features(twins.points)
    pooled = (twins.forward + twins.reverse) / 2
    coefficients = _fit_log_densities(twins.points, pooled, features, r, sample.total)
    mean_differences = (twins.forward - twins.reverse) @ features.value.T
    return float((coefficients * mean_differences)[:, _SHAPES].sum())


def _as_twins(unpaired: Marginals, r: float) -> Marginals:
    """Reorder or mirror the reverse marginals, so that each is near the forward one in its row."""
    z, masses = unpaired
    if r * r <= 0.5:
        # The edge is weak, so each residual is near its own column.
        return Marginals(z, masses[[X, RESIDUAL_OF_Y, RESIDUAL_OF_X, Y]])
    # The edge is strong, so y is near ±x, and one residual is near ∓ the other.
    opposite = RESIDUAL_OF_X if r > 0 else Y
    # A marginal is mirrored by moving its masses from the points z to the points −z.
    on_both_signs = np.hstack([masses, np.zeros_like(masses)])
    on_both_signs[opposite] = np.roll(on_both_signs[opposite], len(z))
    return Marginals(np.concatenate([z, -z]), on_both_signs)


def _fit_log_densities(
    z: Floats, masses: Floats, features: _Features, r: float, n: float
) -> Floats:
    """Return (marginal, feature): the coefficients of each log density over the Gaussian's.

    The fit is by score matching. It is shrunk towards the density that `entropy_gap` implies, which
    a sample too small to learn from falls back on.
    """
    value, slope, curvature = features
    # Score matching leaves the density free between atoms. That matters once the twins are far
    # apart, so the fit leans on the Gaussian as the angle between them nears 45°.
    lean = _GAUSSIAN_LEAN * (4 * r * r * (1 - r * r)) ** 2
    sample_gram = (masses[:, None] * slope) @ slope.T
    gram = (sample_gram + lean * _gaussian_gram()) / (1 + lean)
    stein = masses @ (z * slope - curvature).T  # zero for a Gaussian, by Stein's identity

    departures = masses @ value[_CONTRASTS].T - _GAUSSIAN_CONTRASTS
    prior = np.zeros_like(stein)
    prior[:, _CONTRASTS] = 2 * _CONTRAST_WEIGHTS * departures
    ridge = np.full(len(value), _LEAST_RIDGE)
    ridge[_SHAPES] += _PRIOR_ROWS * math.sqrt(1 + lean) / n

    targets = stein + ridge * prior
    return np.linalg.solve(gram + np.diag(ridge), targets[..., None])[..., 0]


@cache
def _gaussian_gram() -> Floats:
    """Return the mean products of the features' slopes under the Gaussian."""
    slope = _features(GAUSSIAN.values).slope
    return (GAUSSIAN.masses * slope) @ slope.T


def _contrasts(z: Floats) -> Floats:
    """Return log cosh z and z·exp(−z²/2), as (contrast, point)."""
    return np.array([np.logaddexp(z, -z) - math.log(2), z * np.exp(-(z**2) / 2)])


def _features(z: Floats) -> _Features:
    zeros, ones = np.zeros_like(z), np.ones_like(z)
    tanh = np.tanh(z)
    bell = np.exp(-(z**2) / 2)
    past_knee = (z - _RAMP_KNEES) / _RAMP_WIDTH
    bumps = np.exp(-(past_knee**2) / 2) / math.sqrt(2 * math.pi)
    steps = ndtr(past_knee) - 0.5  # centred, so that a change of sign only permutes the features
    ramps = _RAMP_WIDTH * (past_knee * steps + bumps)
    return _Features(
        value=np.vstack([z, z**2 / 2, _contrasts(z), ramps]),
        slope=np.vstack([ones, z, tanh, (1 - z**2) * bell, steps]),
        curvature=np.vstack([zeros, ones, 1 - tanh**2, (z**2 - 3) * z * bell, bumps / _RAMP_WIDTH]),
    )
