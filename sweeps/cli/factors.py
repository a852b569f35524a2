"""The file of factors that `recover -o` writes."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ratesweep.analysis.measures import tables
from ratesweep.sweeps.cli.readers.network import VertexNames
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats


def check_output(output: Path, source: Path) -> None:
    """Refuse an output that cannot or must not be written, before any time goes into the graph."""
    if output.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"-o {output} must end in .csv or .npy.")
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"-o {output} is the input, which is never overwritten.")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"-o {output} must be a file in a folder that exists.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InputError(f"-o {output} cannot be written: permission denied.")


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
