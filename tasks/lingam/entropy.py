"""Evidence for x → y from the four marginals alone.

Both regressions whiten the same sample, so the one whose two marginals have the smaller entropies
has the more independent pair. Each function estimates that difference, per row.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtr

from ratesweep.tasks.lingam.marginals import marginals
from ratesweep.tasks.lingam.quadrature import GAUSSIAN
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.protocol import Floats

# Hyvärinen and Smith (2013), as DirectLiNGAM uses them: negentropy ≈ Σ k (E f − E f(Gaussian))².
_CONTRAST_WEIGHTS = np.array([79.047, 7.4129])
# E log cosh G in full. The usual 0.37457 would hide any departure under 3e-6.
_GAUSSIAN_CONTRASTS = np.array([0.374567207491438, 0.0])

# Ramps whose second derivatives are Gaussian bumps. Narrower ones would resolve the lattice of
# `sampler=counts`. The other constants were chosen by simulation, on the built-in sources.
_RAMP_WIDTH = 0.55
_RAMP_KNEES = _RAMP_WIDTH * np.arange(-6, 7)[:, None]
_PRIOR_ROWS = 1.5
_GAUSSIAN_LEAN = 20
_LEAST_RIDGE = 1e-4  # or at n = 1e13, nearly dependent features would combine to see the lattice


def entropy_gap(sample: Sample, moments: Moments) -> float:
    """By the two fixed contrasts of DirectLiNGAM."""
    z, masses = marginals(sample, moments)
    negentropy = (masses @ _contrasts(z).T - _GAUSSIAN_CONTRASTS) ** 2 @ _CONTRAST_WEIGHTS
    return float(negentropy @ [1, 1, -1, -1])


def learned_gap(sample: Sample, moments: Moments) -> float:
    """A log-likelihood ratio with learned densities.

    Each forward marginal has a near twin among the reverse ones. One log density is fitted to each
    pooled pair by score matching, so its errors cancel between the twins. It is shrunk towards the
    density that `entropy_gap` implies, which a sample too small to learn from falls back on.
    """
    z, masses = marginals(sample, moments)
    r = moments.correlation
    if r * r <= 0.5:  # a weak edge: each residual is near its own column
        masses = masses[[0, 1, 3, 2]]
    else:  # a strong one: the columns are near each other, and the residuals are opposite
        mirrored = 3 if r > 0 else 2
        z, masses = np.concatenate([z, -z]), np.pad(masses, ((0, 0), (0, len(z))))
        masses[mirrored] = np.roll(masses[mirrored], len(z) // 2)
    pooled, differences = (masses[:2] + masses[2:]) / 2, masses[:2] - masses[2:]

    value, slope, curvature = _features(z)
    # Score matching leaves the density free between atoms. That matters once the twins are far
    # apart, so the fit leans on the Gaussian as the angle between them nears 45°.
    apart = _GAUSSIAN_LEAN * (4 * r * r * (1 - r * r)) ** 2
    gram = (pooled[:, None] * slope @ slope.T + apart * _gaussian_gram()) / (1 + apart)
    stein = pooled @ (z * slope - curvature).T  # zero for a Gaussian
    prior = np.zeros_like(stein)
    prior[:, 2:4] = 2 * _CONTRAST_WEIGHTS * (pooled @ value[2:4].T - _GAUSSIAN_CONTRASTS)
    ridge = np.full(len(value), _LEAST_RIDGE)
    # z and z² get no prior: they only set location and scale.
    ridge[2:] += _PRIOR_ROWS * math.sqrt(1 + apart) / sample.total
    fitted = np.linalg.solve(gram + np.diag(ridge), (stein + ridge * prior)[..., None])[..., 0]
    return float((fitted * (differences @ value.T))[:, 2:].sum())


@cache
def _gaussian_gram() -> Floats:
    z, masses = GAUSSIAN
    slope = _features(z)[1]
    return masses * slope @ slope.T


def _contrasts(z: Floats) -> Floats:
    return np.array([np.logaddexp(z, -z) - math.log(2), z * np.exp(-(z**2) / 2)])


def _features(z: Floats) -> tuple[Floats, Floats, Floats]:
    """z, z²/2, the two contrasts and the ramps, as (feature, point), with two derivatives."""
    one, tanh, bell = np.ones_like(z), np.tanh(z), np.exp(-(z**2) / 2)
    past = (z - _RAMP_KNEES) / _RAMP_WIDTH
    step = ndtr(past) - 0.5  # centred, so that a change of sign only permutes the features
    bump = np.exp(-(past**2) / 2) / math.sqrt(2 * math.pi)
    return (
        np.vstack([z, z**2 / 2, _contrasts(z), _RAMP_WIDTH * (past * step + bump)]),
        np.vstack([one, z, tanh, (1 - z**2) * bell, step]),
        np.vstack([0 * one, one, 1 - tanh**2, (z**2 - 3) * z * bell, bump / _RAMP_WIDTH]),
    )
