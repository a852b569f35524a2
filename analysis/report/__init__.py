"""What people read of a store: the HTML report with its figures, and the text of the commands."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


def report(
    results: "xr.Dataset",  # noqa: UP037 (unquoted, it would break inspect.signature)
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
    # `ratesweep status` imports this module, and these take longer than it has.
    from ratesweep.analysis.complexity.table import chosen_level
    from ratesweep.analysis.measures.summary import statistics
    from ratesweep.analysis.report import contents, page
    from ratesweep.analysis.report.figures.view import View
    from ratesweep.analysis.selection import moving_together

    destination = page.Destination.checked(path, figures, figure_format)
    cells = statistics(results, metric, drop_failures, level)
    view = View(cells, chosen_level(cells, level, mean), moving_together(results))
    return page.write(contents.of(results, view, limits), view, destination)
