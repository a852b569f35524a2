"""What people read of a store: the HTML report with its figures, and the text of the commands."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


def report(
    results: "xr.Dataset",
    path: str | os.PathLike[str],
    level: float | None = None,
    metric: str | None = None,
    *,
    mean: bool = False,
    drop_failures: bool = False,
    limits: Mapping[str, float] | None = None,
    figures: str | os.PathLike[str] | None = None,
    figure_format: str = "pdf",
) -> list[Path]:
    """Write the page to `path`, and each figure into the directory `figures`, if that is given.

    `level`, `metric`, `mean`, `drop_failures` and `limits` are as in `fit`. Returns the files
    written, the page first.
    """
    from ratesweep.analysis.report import page  # matplotlib takes a second to import

    return page.write(
        results, path, level, metric, mean, drop_failures, limits, figures, figure_format
    )
