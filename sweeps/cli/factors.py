"""The file of factors that `recover -o` writes."""

from pathlib import Path

import numpy as np
import pandas as pd

from ratesweep.analysis.measures import tables
from ratesweep.sweeps.cli.output import check_writable
from ratesweep.sweeps.cli.readers.network import VertexNames
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats


def check_output(output: Path, source: Path) -> None:
    """Refuse an output that cannot or must not be written, before any time goes into the graph."""
    if output.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"-o {output} must end in .csv or .npy.")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"-o {output} is the input, which is never overwritten.")
    check_writable(output)


def write_factors(output: Path, factors: Floats, names: VertexNames, notes: list[str]) -> None:
    """Write a row of factors for each vertex, in the format that the output's suffix names."""
    if output.suffix.lower() == ".npy":
        with output.open("wb") as stream:  # given a name in .NPY, numpy would add .npy to it
            np.save(stream, factors)
        if not isinstance(names, range):
            notes.append(
                "A .npy file keeps no names: its rows are the vertices in the order in which the "
                "input first names them. A .csv file keeps them."
            )
        return
    table = pd.DataFrame(factors, columns=[f"factor_{k + 1}" for k in range(factors.shape[1])])
    table.insert(0, "vertex", pd.Series(names))
    with output.open("w", encoding="utf-8", newline="") as text:
        text.writelines(tables.csv([table]))
