"""Bayesian linear regression on many curves at once, under many priors at once.

Some coefficients are each curve's own, and the others are shared. The own ones are integrated out
first, in time that is linear in the points. What is left is one small matrix, so trying many priors
for the shared coefficients costs next to nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ratesweep.tasks.protocol import Floats


@dataclass(frozen=True)
class Priors:
    """Each of these normal priors on the shared coefficients is mean + factor @ N(0, I)."""

    means: Floats
    """(prior, coefficient)"""
    factors: Floats
    """(prior, coefficient, standard normal)"""
    log_weights: Floats


@dataclass(frozen=True)
class Posteriors:
    """These are the shared coefficients' posteriors. The first index is the prior."""

    mean: Floats
    covariance: Floats
    log_evidence: Floats
    """The log of the prior's weight times the data's chance under it, up to a constant."""
    chi_square: Floats
    """How far the data lie from what the prior expects."""

    def take(self, index: Any) -> Posteriors:
        return Posteriors(
            self.mean[index],
            self.covariance[index],
            self.log_evidence[index],
            self.chi_square[index],
        )


class Regression:
    """A regression explains a response by columns of two kinds.

        response = per_curve @ (a curve's own coefficients) + shared @ (shared ones) + N(0, 1)

    The arrays are (curve, point, …). The own coefficients have standard normal priors, so a
    column's scale is its coefficient's prior sd. Each curve counts `weight` times towards the
    shared coefficients.
    """

    def __init__(self, per_curve: Floats, shared: Floats, response: Floats, weight: float) -> None:
        targets = np.concatenate([shared, response[..., None]], axis=-1)
        precision = per_curve.mT @ per_curve + np.eye(per_curve.shape[-1])
        self._own_covariance = np.linalg.inv(precision)
        self._on_own = self._own_covariance @ (per_curve.mT @ targets)
        # Residuals, as sums of squares less their explained part would cancel on precise data.
        self.residuals = targets - per_curve @ self._on_own
        """Each shared column, and last the response, less what the own columns explain."""
        parts = (part.reshape(-1, targets.shape[-1]) for part in (self.residuals, self._on_own))
        self._gram = weight * np.sum([part.T @ part for part in parts], axis=0)
        self._log_determinant = weight * float(np.linalg.slogdet(precision)[1].sum())

    def posteriors(self, priors: Priors) -> Posteriors:
        """Return the shared coefficients' posterior under each prior."""
        gram, factors = self._gram[:-1, :-1], priors.factors
        less_mean = np.column_stack([-priors.means, np.ones(len(priors.means))])
        products = less_mean @ self._gram  # of each column with the response less the prior's mean
        root = np.linalg.cholesky(factors.mT @ gram @ factors + np.eye(factors.shape[-1]))
        spread = np.linalg.solve(root, factors.mT)  # the covariance is spread' @ spread
        explained = spread @ products[:, :-1, None]
        chi_square = (products * less_mean).sum(axis=1) - (explained**2).sum(axis=(1, 2))
        log_determinant = self._log_determinant + 2 * np.log(root.diagonal(0, 1, 2)).sum(axis=1)
        return Posteriors(
            mean=priors.means + (spread.mT @ explained)[..., 0],
            covariance=spread.mT @ spread,
            log_evidence=priors.log_weights - (chi_square + log_determinant) / 2,
            chi_square=chi_square,
        )

    def combination(self, per_curve: Floats, shared: Floats) -> Combination:
        """Return per_curve @ (a curve's own coefficients) + shared @ (shared ones)."""
        through_own = per_curve @ self._on_own
        return Combination(
            offset=through_own[..., -1],
            loadings=shared - through_own[..., :-1],
            variance=((per_curve @ self._own_covariance) * per_curve).sum(axis=-1),
        )


@dataclass(frozen=True)
class Combination:
    """A combination is offset + loadings @ (shared coefficients) + N(0, variance)."""

    offset: Floats
    loadings: Floats
    variance: Floats

    def take(self, index: Any) -> Combination:
        return Combination(self.offset[index], self.loadings[index], self.variance[index])

    def at(self, shared: Floats) -> Floats:
        """Return the mean, given the shared coefficients."""
        return self.offset + self.loadings @ shared

    def moments(self, posteriors: Posteriors) -> tuple[Floats, Floats]:
        """Return the mean and the sd under each posterior, which is the last index."""
        mean = self.offset[..., None] + self.loadings @ posteriors.mean.T
        from_shared = [
            ((self.loadings @ covariance) * self.loadings).sum(axis=-1)
            for covariance in posteriors.covariance
        ]
        variance = self.variance[..., None] + np.stack(from_shared, axis=-1)
        return mean, np.sqrt(variance.clip(np.finfo(float).tiny))
