"""Group a family's points into curves along an axis."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.analysis.exponents.axes import Axis
from ratesweep.analysis.exponents.correlation import with_shared_trials
from ratesweep.analysis.exponents.curves import Curves
from ratesweep.analysis.exponents.points import Points

_MOST_OVERLAP = 0.99  # R² of one axis's log on the others', where they move together; arbitrary


@dataclass(frozen=True)
class Bundle:
    """A bundle is some curves, with the names that their numbers stand for."""

    family: Points
    """The points of which `curves.rows` are rows."""
    axes: list[Axis]
    """The axis whose exponent is wanted, then any that are fitted jointly with it."""
    curves: Curves
    moving: tuple[str, ...] = ()
    """The parameters that move with the first axis, on a diagonal."""

    @property
    def axis(self) -> Axis:
        return self.axes[0]

    @property
    def points(self) -> Points:
        """Return the points that lie on the curves."""
        return self.family.take(self.curves.rows[self.curves.read])

    @property
    def settings(self) -> pd.DataFrame:
        """Return a row for each curve: that of its first point."""
        return self.family.table.iloc[self.curves.rows[:, 0]]

    @property
    def may_have_floors(self) -> bool:
        """Return whether these are means along the size alone. A floor is what it leaves."""
        return self.family.are_means and len(self.axes) == 1 and self.axis.is_size

    @property
    def curves_share_trials(self) -> bool:
        """Return whether different curves have readings from the same trials."""
        if self.family.shared is None:
            return False
        return all(self.family.axis not in axis.columns for axis in self.axes)

    @property
    def must_have_floors(self) -> bool:
        """Return whether the theory gives these curves floors."""
        return self.may_have_floors and self.family.theory_has_floor

    def where(self) -> str:
        """Return the range of each parameter on these curves, as text."""
        return self.points.where(dict.fromkeys(self.moving, f" (moving with {self.axis.name})"))

    def no_exponent(self, reason: str) -> str:
        """Return a note that says why these curves give no exponent."""
        return self.points.no_exponent(self.axis.name, reason)

    def single(self, curve: int) -> Self:
        """Return the bundle of one curve, without its padding."""
        alone = self.curves.take(np.s_[[curve], : self.curves.read[curve].sum()])
        return replace(self, curves=with_shared_trials(self.family, alone))


def bundle(
    family: Points, axes: list[Axis], notes: list[str], moving: tuple[str, ...] = ()
) -> Bundle | None:
    """Return the curves on which only `axes` and `moving` vary, or None if none tells anything."""
    table, readings = family.table, family.readings
    with np.errstate(all="ignore"):
        log_x = np.log(np.column_stack([axis.values(table) for axis in axes]))
    rows = np.flatnonzero(np.isfinite(log_x).all(axis=1))
    if not len(rows):
        return None
    free = {*moving, *(name for axis in axes for name in axis.columns)}
    fixed = ["estimator", *(name for name in family.varying if name not in free)]
    curve = table[fixed].iloc[rows].groupby(fixed).ngroup().to_numpy()
    order = np.lexsort((*log_x[rows].T, curve))
    rows, curve = rows[order], curve[order]

    def count(wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(curve[wanted], minlength=curve[-1] + 1)

    floors = family.theory_has_floor and axes[0].is_size
    lengths = np.bincount(curve)
    usable = (lengths >= (3 if floors else 2)) & (count(np.isnan(readings.log_value[rows])) == 0)
    # Where a single event lies is evidence too: without it the steepest curves would go.
    telling = count(readings.share[rows] != 0) >= (3 if floors else 1)
    if blank := (usable & ~telling).sum():
        notes.append(
            f"{family.estimator}: left out {blank:,} curve(s) along {axes[0].name} that are "
            f"{'nearly all' if floors else 'all'} 0."
        )
    kept = usable & telling
    if not kept.any():
        return None
    # A short curve is padded with its last point.
    starts, lengths = (np.cumsum(lengths) - lengths)[kept, None], lengths[kept, None]
    place = np.arange(lengths.max())
    rows = rows[starts + np.minimum(place, lengths - 1)]
    directions = tuple(axis.direction for axis in axes)
    curves = Curves(log_x[rows], directions, readings.take(rows).only(place < lengths), rows)
    if not _moves_apart(curves):
        return None
    return Bundle(family, axes, with_shared_trials(family, curves), moving)


def _moves_apart(curves: Curves) -> bool:
    """Return whether the first axis varies within the curves, and not just with the other axes."""
    centred = curves.centred(curves.log_x)
    first, others = centred[:, 0], centred[:, 1:]
    left = first - others @ np.linalg.lstsq(others, first, rcond=1e-10)[0]
    return bool(left @ left > (1 - _MOST_OVERLAP) * (first @ first) + 1e-20)
