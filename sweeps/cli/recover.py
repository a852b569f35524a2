"""The command `recover`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ratesweep.sweeps.cli.console import notes_on
from ratesweep.sweeps.cli.factors import check_output, write_factors
from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.graphs import read_graph
from ratesweep.sweeps.cli.readers.layout import Options
from ratesweep.sweeps.cli.readers.network import Choices, Network
from ratesweep.tasks import rgg
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.rgg.estimators import ESTIMATORS

_METHODS = [name for name in ESTIMATORS if name != "known_threshold"]
_SPARSE = (
    "The graph is far sparser than the theorem assumes (density {density:.2g}, mean degree "
    "{mean_degree:.3g}): its error bound does not apply, and the factors may follow a few hubs."
)


def report(
    path: Path,
    form: str | None,
    columns: Sequence[str] | None,
    options: Options,
    choices: Choices,
    *,
    dim: int | None,
    method: str,
    output: Path | None,
    as_json: bool,
) -> str:
    if method == "known_threshold":
        raise InputError("known_threshold needs the model's true t. Call rgg.recover from Python.")
    if method not in _METHODS:
        raise unknown("method", method, _METHODS)
    if output:
        check_output(output, path)
    with notes_on(path) as notes:
        network = read_graph(path, form, columns, options, choices, notes)
        result = _recover(network, dim, method)
        found = _facts(result, method)
        if result.too_sparse:
            notes.append(_SPARSE.format_map(found))
        if output:
            write_factors(output, result.factors, network.names, notes)
    return json.dumps(found, indent=2) if as_json else _text(found)


def _recover(network: Network, dim: int | None, method: str) -> rgg.Recovery:
    n = len(network.names)
    if not network.adjacency.sum():
        raise InputError("The graph has no edges, so there is nothing to recover.")
    if dim is not None:
        require(1 <= dim <= n, "--dim", dim, f"from 1 to the number of vertices, {n:,}")
        files.refuse_above(files.MOST_ENTRIES, n * dim, "entries in the factors")
    try:
        return rgg.recover(network.adjacency, dim, method)
    except rgg.NotConvergedError as error:
        raise InputError(f"{error} Try another --dim.") from error


def _facts(result: rgg.Recovery, method: str) -> dict[str, Any]:
    n = len(result.factors)
    return {
        "vertices": n,
        "edges": result.edges,
        "density": result.density,
        "mean_degree": 2 * result.edges / n,
        "dim": result.d,
        "clear_gap": result.clear_gap,
        "method": method,
        "edges_reproduced": result.edge_fit.reproduced,
        "edge_auc": result.edge_fit.auc,
        "edge_fit_sampled": result.edge_fit.sampled,
        "too_sparse": result.too_sparse,
        "eigenvalues": result.eigenvalues.tolist(),
    }


def _text(found: dict[str, Any]) -> str:
    origin = {None: "given", True: "at a clear gap", False: "a guess; set it with --dim"}
    sampled = " (from a sample of pairs)" * found["edge_fit_sampled"]
    share, auc = found["edges_reproduced"], found["edge_auc"]
    facts = {
        "vertices": f"{found['vertices']:,}",
        "edges": f"{found['edges']:,}",
        "density": f"{found['density']:.4g}",
        "dim": f"{found['dim']} ({origin[found['clear_gap']]})",
        "method": found["method"],
        "edges reproduced": share is not None and f"{share:.1%}{sampled}",
        "edge AUC": auc is not None and f"{auc:.3f}{sampled}",
    }
    return "\n".join(f"{name:18}{value}" for name, value in facts.items() if value)
