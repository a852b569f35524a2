"""The command `recover`: read a graph, and estimate its latent inner products."""

import json
from pathlib import Path

from ratesweep.sweeps.cli.console import notes_on
from ratesweep.sweeps.cli.factors import check_output, write_factors
from ratesweep.sweeps.cli.readers.graphs import read_graph
from ratesweep.sweeps.cli.readers.network import Network
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks import rgg
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.rgg.estimators import ESTIMATORS

_METHODS = [name for name in ESTIMATORS if name != "known_threshold"]


def report(
    path: Path,
    table_options: TableOptions,
    edge_options: EdgeOptions,
    *,
    dim: int | None,
    method: str,
    output: Path | None,
    as_json: bool,
) -> str:
    """Return the summary that the command prints, and write the factors to any `output`."""
    if method == "known_threshold":
        raise InputError("known_threshold needs the model's true t. Call rgg.recover from Python.")
    if method not in _METHODS:
        raise unknown("method", method, _METHODS)
    if output:
        check_output(output, path)
    with notes_on(path) as notes:
        network = read_graph(path, table_options, edge_options, notes)
        recovery = _recover(network, dim, method)
        summary = _json(recovery, method) if as_json else _text(recovery, method)
        if recovery.too_sparse:
            notes.append(
                "The graph is far sparser than the theorem assumes (density "
                f"{recovery.density:.2g}, mean degree {_mean_degree(recovery):.3g}): its error "
                "bound does not apply, and the factors may follow a few hubs."
            )
        if output:
            write_factors(output, recovery.factors, network.names, notes)
    return summary


def _recover(network: Network, dim: int | None, method: str) -> rgg.Recovery:
    """Return the library's estimate. Errors speak of the command's options."""
    n = len(network.names)
    if network.adjacency.sum() == 0:
        raise InputError("The graph has no edges, so there is nothing to recover.")
    if dim is not None:
        require(1 <= dim <= n, "--dim", dim, f"from 1 to the number of vertices, {n:,}")
        files.refuse_above(files.MOST_ENTRIES, n * dim, "entries in the factors")
    try:
        return rgg.recover(network.adjacency, dim, method)
    except rgg.NotConvergedError as error:
        raise InputError(f"{error} Try another --dim.") from error


def _mean_degree(recovery: rgg.Recovery) -> float:
    return 2 * recovery.edges / len(recovery.factors)


def _json(recovery: rgg.Recovery, method: str) -> str:
    facts = {
        "vertices": len(recovery.factors),
        "edges": recovery.edges,
        "density": recovery.density,
        "mean_degree": _mean_degree(recovery),
        "dim": recovery.d,
        "clear_gap": recovery.clear_gap,
        "method": method,
        "edges_reproduced": recovery.edge_fit.reproduced,
        "edge_auc": recovery.edge_fit.auc,
        "edge_fit_sampled": recovery.edge_fit.sampled,
        "too_sparse": recovery.too_sparse,
        "eigenvalues": recovery.eigenvalues.tolist(),
    }
    return json.dumps(facts, indent=2)


def _text(recovery: rgg.Recovery, method: str) -> str:
    if recovery.clear_gap is None:
        origin_of_dim = "given"
    elif recovery.clear_gap:
        origin_of_dim = "at a clear gap"
    else:
        origin_of_dim = "a guess; set it with --dim"
    facts = {
        "vertices": f"{len(recovery.factors):,}",
        "edges": f"{recovery.edges:,}",
        "density": f"{recovery.density:.4g}",
        "dim": f"{recovery.d} ({origin_of_dim})",
        "method": method,
    }
    edge_fit = recovery.edge_fit
    remark = " (from a sample of pairs)" if edge_fit.sampled else ""
    if edge_fit.reproduced is not None:
        facts["edges reproduced"] = f"{edge_fit.reproduced:.1%}{remark}"
    if edge_fit.auc is not None:
        facts["edge AUC"] = f"{edge_fit.auc:.3f}{remark}"
    return "\n".join(f"{name:18}{value}" for name, value in facts.items())
