"""Reading GraphML, and the edge lists with dictionaries that networkx writes."""

import re
import warnings
from typing import Any
from xml.parsers import expat

import networkx as nx
import numpy as np

from ratesweep.sweeps.cli.readers.network import (
    ListedEdges,
    Network,
    choose_weight,
    from_edges,
    is_weight_name,
)
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular import files
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats

# networkx hardly checks its input, so a damaged file can raise any of these.
_DAMAGE = (nx.NetworkXError, SyntaxError, ValueError, LookupError, TypeError, AttributeError)
_EDGE_LINE = re.compile(r"\s*\S+\s+\S+(\s+\{.*\})?\s*")


def read_graphml(content: bytes, options: EdgeOptions, notes: list[str]) -> Network:
    """Return the one graph in a GraphML file."""
    try:
        _check_xml(content)
        with warnings.catch_warnings(action="ignore"):  # of ports and of untyped keys
            graph = nx.parse_graphml(content, force_multigraph=True)
    except InputError:  # our own, which is a ValueError too
        raise
    except (*_DAMAGE, expat.ExpatError) as error:
        raise files.unreadable("GraphML", error) from error
    return _from_networkx(graph, options, notes)


def read_dictionary_edges(text: str, options: EdgeOptions, notes: list[str]) -> Network:
    """Return the graph in lines such as `3 7 {'weight': 2}`."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not _EDGE_LINE.fullmatch(line):
            raise InputError(f"Line {number} is not two names and a dictionary, as the others are.")
    try:
        graph = nx.parse_edgelist(lines, comments=None, create_using=nx.MultiGraph)
    except _DAMAGE as error:
        raise files.unreadable("networkx's edge list", error) from error
    return _from_networkx(graph, options, notes)


def _check_xml(content: bytes) -> None:
    """Refuse entities before any is expanded, and several graphs, of which networkx takes one."""
    graphs = 0

    def refuse_entity(*_: object) -> None:
        raise InputError("It declares XML entities, which are never expanded. Remove its DOCTYPE.")

    def count_graph(tag: str, _attributes: object) -> None:
        nonlocal graphs
        if tag == "graph" or tag.endswith(":graph"):
            graphs += 1

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = count_graph
    parser.Parse(content, True)
    if graphs != 1:
        raise InputError(f"It holds {graphs} graphs, nested ones included. Save exactly one.")


def _from_networkx(graph: Any, options: EdgeOptions, notes: list[str]) -> Network:
    positions = {vertex: position for position, vertex in enumerate(graph)}
    sources, targets, edge_attributes = [], [], []
    for source, target, attributes in graph.edges(data=True):
        sources.append(positions[source])
        targets.append(positions[target])
        edge_attributes.append(attributes)
    weights = _weights(edge_attributes, graph.graph.get("edge_default", {}), options, notes)
    edges = ListedEdges(
        np.array(sources, int), np.array(targets, int), weights, directed=graph.is_directed()
    )
    return from_edges(_vertex_names(graph), edges, options, notes)


def _weights(
    edge_attributes: list[dict[object, Any]],
    defaults: dict[object, Any],
    options: EdgeOptions,
    notes: list[str],
) -> Floats | None:
    """Return each edge's weight, or None if no attribute serves as one."""
    candidates = {}
    for attributes in (defaults, *edge_attributes):
        for key, value in attributes.items():
            if is_weight_name(str(key)) or isinstance(value, int | float):
                candidates[str(key)] = key
    key = choose_weight(candidates, options, notes)
    if key is None:
        return None
    # Gephi leaves out a weight of 1, and networkx reads an absent one so.
    default = defaults.get(key, 1 if is_weight_name(str(key)) else np.nan)
    try:
        return np.array([float(attributes.get(key, default)) for attributes in edge_attributes])
    except (TypeError, ValueError) as error:
        raise files.unreadable(f"a graph with the weight {key!r}", error) from error


def _vertex_names(graph: Any) -> list[str]:
    """Return the vertices' names. igraph and Gephi keep them in an attribute, and make up ids."""
    for attribute in ("name", "label"):
        names = [str(name) for _, name in graph.nodes(data=attribute) if name is not None]
        if len(set(names)) == len(graph):
            return names
    return list(graph)
