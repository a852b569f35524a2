"""The rules on people's own arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.lingam.entropy import entropy_gap, learned_gap
from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.robust import FEWEST_ROWS, block_count, robust_scores
from ratesweep.tasks.lingam.rules import decide
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.lingam.score import defect_norm, score_gap
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.lingam.verdict import Direction

_GAPS = {"adaptive": learned_gap, "sobolev": score_gap, "pairwise_entropy": entropy_gap}
_NEEDS = {"median_of_means": (), "covariance": ("beta", "rho"), "minimax": ("beta", "nu", "rho")}
_FEWEST_ROWS = 10  # arbitrary
_ROUNDING = 1e-8  # evidence under this, summed over the rows, may be a tie that rounding broke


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
    """Which of two columns causes the other, in a linear model with non-Gaussian noise.

    Swapping the columns swaps the answer, and no shift changes it. Nor do units, except under
    `covariance` and `minimax`, which need the class stated: edges of at least `beta`, noise at
    least `nu` from the Gaussian, and noise variances whose ratio is at least `rho`. `seed`
    shuffles the rows for `median_of_means`, and breaks ties.

    >>> cause, noise = np.random.default_rng(0).uniform(size=(2, 1000))
    >>> result = direction(cause, 0.5 * cause + noise)
    >>> result.forward, result.decided
    (True, True)
    """
    rule, model = _resolve(method, {"beta": beta, "nu": nu, "rho": rho})
    data = Sample(_exact(_column("x", x)), _exact(_column("y", y)))
    moments = _checked_moments(data, FEWEST_ROWS if rule == "median_of_means" else _FEWEST_ROWS)
    # The columns go in an order of their own, so that not even a tie depends on the caller's.
    swapped = _y_comes_first(data, moments)
    if swapped:
        data, moments = Sample(data.y, data.x), Moments(moments.centre[::-1], moments.second[::-1])
    rng = np.random.default_rng(seed)
    if rule == "covariance":
        evidence = math.log(moments.second[2] / moments.second[0])
    elif rule == "median_of_means":
        evidence = _robust_gap(data, moments, model.dependence_signal, rng)
    else:
        evidence = _GAPS[rule](data, moments)
    tie = abs(evidence) * len(data) < _ROUNDING
    return Direction(
        decide(0.0 if tie else evidence, rng) != swapped, method, data, moments, swapped
    )


def sobolev_score(s: ArrayLike, t: ArrayLike) -> float:
    """The S₃ norm of the independence defect of the sample (s, t), taken as it is. O(n).

    >>> round(sobolev_score([-1.5, -0.5, 0, 0.25, 1, 2], [0.5, -1, 2, 0, -0.75, 1.25]), 6)
    1.435793
    """
    data = Sample(_column("s", s), _column("t", t))
    if not 0 < len(data.x) == len(data.y):
        raise InputError(f"s and t need one length above 0, not {len(data.x)} and {len(data.y)}.")
    return defect_norm(spread([data], np.eye(2)))


def _resolve(method: str, given: dict[str, float | None]) -> tuple[str, ModelClass]:
    """The rule that will run, which for `minimax` is one of its branches, and the class."""
    if method == "likelihood_ratio":
        raise InputError("likelihood_ratio needs the two true laws, so it exists only in sweeps.")
    if method not in _GAPS | _NEEDS:
        raise unknown("method", method, [*_GAPS, *_NEEDS])
    stated = {name: value for name, value in given.items() if value is not None}
    if missing := [name for name in _NEEDS.get(method, ()) if name not in stated]:
        raise InputError(
            f"{method} depends on the columns' units, so it needs the class stated: pass "
            f"{', '.join(f'{name}=…' for name in missing)}. The default method needs nothing."
        )
    model = ModelClass(**{"beta": 1.0, "nu": 0.0, "rho": 1.0} | stated)
    if method == "minimax":
        method = "covariance" if model.favours_covariance else "median_of_means"
    if method == "covariance" and model.covariances_overlap:
        raise InputError(
            f"With beta={model.beta} and rho={model.rho}, β² ≤ 1 − ρ: both directions give the "
            "same covariances, so variances cannot tell them apart."
        )
    return method, model


def _column(name: str, values: ArrayLike) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Drop those rows from both columns.")
    try:
        column = np.asarray(values)
        column = column.astype(float) if column.dtype.kind == "O" else column
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, with none missing: {error}.") from error
    if column.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {column.dtype}.")
    if column.ndim != 1 and column.shape[1:] != (1,):
        raise InputError(f"{name} must be one column, not an array of shape {column.shape}.")
    return column.reshape(-1)


def _exact(column: NDArray[Any]) -> NDArray[Any]:
    """Shift integers that a double would round, such as timestamps in nanoseconds."""
    if column.dtype.kind in "iu" and len(column) and abs(int(column[0])) > 2**52:
        return np.asarray(column - column.min()).view(np.uint64)
    return column


def _checked_moments(data: Sample, fewest: int) -> Moments:
    if len(data.x) != len(data.y):
        raise InputError(
            f"x has {len(data.x):,} rows and y has {len(data.y):,}: the lengths differ."
        )
    if len(data) < fewest:
        raise InputError(f"Too few rows: there are {len(data)}, and this method needs {fewest}.")
    moments, rounding = data.moments(), 0.0
    for name, column, mean, variance in zip(
        "xy", (data.x, data.y), moments.centre, moments.second[[0, 2]].tolist(), strict=True
    ):
        if not 1e-280 < variance < 1e280:
            if not (finite := np.isfinite(column)).all():
                raise InputError(f"{name} has NaN or infinity, first in row {finite.argmin()}.")
            if column.min() == column.max():
                raise InputError(f"{name} is constant.")
            raise InputError(f"The spread of {name} is outside 1e-140 to 1e140. Rescale it.")
        precision = np.finfo(column.dtype if column.dtype.kind == "f" else float).eps
        rounding += float(precision) ** 2 * (1 + (mean / math.sqrt(variance)) ** 2)
    if moments.degenerate or 1 - moments.correlation**2 < rounding:
        raise InputError("x and y are collinear, up to rounding: neither leaves a residual.")
    return moments


def _standardised(data: Sample, moments: Moments) -> Sample:
    x, y = (
        np.subtract(column, mean, dtype=float) / math.sqrt(variance)
        for column, mean, variance in zip(
            (data.x, data.y), moments.centre, moments.second[::2], strict=True
        )
    )
    return Sample(x, y)


def _y_comes_first(data: Sample, moments: Moments) -> bool:
    """Whether y is the smaller in size, in the first row where the standardised columns differ."""
    for start in range(0, len(data), 1024):
        part = _standardised(data.part(start, start + 1024), moments)
        gaps = np.abs(part.x) - np.abs(part.y)
        if (clear := np.abs(gaps) > 1e-4).any():
            return bool(gaps[clear.argmax()] > 0)
    # The sizes agree in every row, as in balanced binary columns, so the signs decide.
    whole = _standardised(data, moments)
    reference = (np.abs(whole.x) > 0.5).argmax()
    gaps = whole.x * whole.x[reference] - whole.y * whole.y[reference]
    return bool(gaps[(np.abs(gaps) > 1e-3).argmax()] > 0)


def _robust_gap(data: Sample, moments: Moments, signal: float, rng: np.random.Generator) -> float:
    order = rng.permutation(len(data))
    shuffled = _standardised(Sample(data.x[order], data.y[order]), moments)
    blocks, r = block_count(len(data) * signal**2, len(data)), abs(moments.correlation)
    forward, reverse = robust_scores(shuffled, blocks, (1 - r, 1 + r), rng)
    return reverse - forward
