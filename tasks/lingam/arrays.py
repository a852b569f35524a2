"""These functions apply the rules and the score to people's own arrays."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.lingam.columns import as_column, checked_moments, shift_large_integers
from ratesweep.tasks.lingam.evidence import apply_rule, minimax_branch
from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.robust import FEWEST_ROWS as FEWEST_ROBUST_ROWS
from ratesweep.tasks.lingam.robust import RobustSettings
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.score import defect_norm
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.lingam.verdict import Direction

# These are the methods on offer, each with the arguments that it needs.
_REQUIRED = {
    "adaptive": (),
    "sobolev": (),
    "pairwise_entropy": (),
    "median_of_means": (),
    "covariance": ("beta", "rho"),
    "minimax": ("beta", "nu", "rho"),
}
_FEWEST_ROWS = 10  # arbitrary

# Evidence under this, summed over the rows, may be a tie that rounding broke, and a change of
# units would then change the answer. The value is arbitrary, but at 0
# `test_a_tie_goes_to_a_seeded_coin_and_still_swaps` fails.
_TIED_EVIDENCE = 1e-8

# These serve `_y_comes_first`, and are arbitrary. The gaps are in standard deviations, and far
# above rounding.
_ROWS_AT_A_TIME = 1024
_CLEAR_SIZE_GAP = 1e-4
_CLEAR_SIGN_GAP = 1e-3


def direction(
    x: ArrayLike,
    y: ArrayLike,
    method: str = "adaptive",
    *,
    beta: float | None = None,
    nu: float | None = None,
    rho: float | None = None,
    seed: int = 0,
) -> Direction:
    """Return which of two columns causes the other, in a linear model with non-Gaussian noise.

    Swapping the columns swaps the answer, and no shift changes it. Nor do units, except under
    `covariance` and `minimax`, which need the class stated: edges of at least `beta`, noise at
    least `nu` from the Gaussian, and noise variances whose ratio is at least `rho`. `seed`
    shuffles the rows for `median_of_means`, and breaks ties.

    >>> cause, noise = np.random.default_rng(0).uniform(size=(2, 1000))
    >>> result = direction(cause, 0.5 * cause + noise)
    >>> result.forward, result.decided
    (True, True)
    """
    _check_method(method)
    model = _stated_class(method, {"beta": beta, "nu": nu, "rho": rho})
    rule = minimax_branch(model) if method == "minimax" else method
    if rule == "covariance" and model.covariances_overlap:
        raise InputError(
            f"With beta={model.beta} and rho={model.rho}, β² ≤ 1 − ρ: both directions give the "
            "same covariances, so variances cannot tell them apart."
        )

    data = Sample(shift_large_integers(as_column("x", x)), shift_large_integers(as_column("y", y)))
    fewest_rows = FEWEST_ROBUST_ROWS if rule == "median_of_means" else _FEWEST_ROWS
    moments = checked_moments(data, fewest_rows)

    # The columns go in an order of their own, so that not even a tie depends on the caller's.
    swapped = _y_comes_first(data, moments)
    if swapped:
        data, moments = data.swapped(), moments.swapped()
    forward = _guess(rule, data, moments, model, np.random.default_rng(seed))
    if swapped:
        forward = not forward
    return Direction(forward, method, data, moments, swapped)


def sobolev_score(s: ArrayLike, t: ArrayLike) -> float:
    """Return the S₃ norm of the independence defect of the sample (s, t), taken as it is, in O(n).

    >>> round(sobolev_score([-1.5, -0.5, 0, 0.25, 1, 2], [0.5, -1, 2, 0, -0.75, 1.25]), 6)
    1.435793
    """
    data = Sample(as_column("s", s), as_column("t", t))
    if not 0 < len(data.x) == len(data.y):
        raise InputError(f"s and t need one length above 0, not {len(data.x)} and {len(data.y)}.")
    return defect_norm(spread([data], np.eye(2)))


def _check_method(method: str) -> None:
    if method == "likelihood_ratio":
        raise InputError("likelihood_ratio needs the two true laws, so it exists only in sweeps.")
    if method not in _REQUIRED:
        raise unknown("method", method, _REQUIRED)


def _stated_class(method: str, arguments: dict[str, float | None]) -> ModelClass:
    """Return the class that the caller stated, and refuse if the method needs more of it."""
    stated = {name: value for name, value in arguments.items() if value is not None}
    missing = [f"{name}=…" for name in _REQUIRED[method] if name not in stated]
    if missing:
        raise InputError(
            f"{method} depends on the columns' units, so it needs the class stated: pass "
            f"{', '.join(missing)}. The default method needs nothing."
        )
    # With ν = 0, `median_of_means` takes its fewest blocks.
    return ModelClass(stated.get("beta", 1.0), stated.get("nu", 0.0), stated.get("rho", 1.0))


def _guess(
    rule: str, data: Sample, moments: SampleMoments, model: ModelClass, rng: np.random.Generator
) -> bool:
    """Apply a rule to columns that, unlike a trial's, may be in any units and in any order."""
    tolerance = _TIED_EVIDENCE / len(data)
    if rule != "median_of_means":
        return apply_rule(rule, data, rng, moments=moments, tolerance=tolerance)
    # Blocks are runs of rows, which would differ in kind if the rows were sorted.
    order = rng.permutation(len(data))
    shuffled = _standardised(Sample(data.x[order], data.y[order]), moments)
    r = abs(moments.correlation)
    robust = RobustSettings(model.dependence_signal, eigenvalue_bounds=(1 - r, 1 + r))
    return apply_rule(rule, shuffled, rng, robust=robust, tolerance=tolerance)


def _standardised(rows: Sample, moments: SampleMoments) -> Sample:
    x_mean, y_mean = moments.centre
    return Sample(
        np.subtract(rows.x, x_mean, dtype=float) / math.sqrt(moments.xx),
        np.subtract(rows.y, y_mean, dtype=float) / math.sqrt(moments.yy),
    )


def _y_comes_first(data: Sample, moments: SampleMoments) -> bool:
    """Say whether y is the smaller in size, in the first row where the standardised sizes differ.

    No shift or change of units alters this order of the columns.
    """
    for start in range(0, len(data), _ROWS_AT_A_TIME):
        rows = _standardised(data.part(start, start + _ROWS_AT_A_TIME), moments)
        gaps = np.abs(rows.x) - np.abs(rows.y)
        is_clear = np.abs(gaps) > _CLEAR_SIZE_GAP
        if is_clear.any():
            return bool(gaps[is_clear.argmax()] > 0)
    # The sizes agree in every row, as in balanced binary columns, so the signs decide. A unit can
    # be negative, so each sign is taken relative to that in the first row that is well off 0.
    rows = _standardised(data, moments)
    reference = (np.abs(rows.x) > 0.5).argmax()
    gaps = rows.x * rows.x[reference] - rows.y * rows.y[reference]
    is_clear = np.abs(gaps) > _CLEAR_SIGN_GAP
    return bool(gaps[is_clear.argmax()] > 0)
