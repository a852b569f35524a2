"""GraphML, and the edge lists with dictionaries that networkx writes."""

import re
import warnings
from typing import Any
from xml.parsers import expat

import networkx as nx
import numpy as np

from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.network import (
    Choices,
    Network,
    from_edges,
    is_weight,
    weight_among,
)
from ratesweep.tasks.errors import InputError

_DAMAGE = (nx.NetworkXError, SyntaxError, ValueError, LookupError, TypeError, AttributeError)


def read_graphml(content: bytes, choices: Choices, notes: list[str]) -> Network:
    try:
        _check_xml(content)
        with warnings.catch_warnings(action="ignore"):  # of ports and of untyped keys
            graph = nx.parse_graphml(content, force_multigraph=True)
    except InputError:
        raise
    except (*_DAMAGE, expat.ExpatError) as error:
        raise files.unreadable("GraphML", error) from error
    return _network(graph, choices, notes)


def read_dictionary_edges(text: str, choices: Choices, notes: list[str]) -> Network:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not re.fullmatch(r"\s*\S+\s+\S+(\s+\{.*\})?\s*", line):
            raise InputError(f"Line {number} is not two names and a dictionary, as the others are.")
    try:
        graph = nx.parse_edgelist(lines, comments=None, create_using=nx.MultiGraph)
    except _DAMAGE as error:
        raise files.unreadable("networkx's edge list", error) from error
    return _network(graph, choices, notes)


def _check_xml(content: bytes) -> None:
    """Entities stop it before any is expanded. Of several graphs networkx would take the first."""
    graphs = 0

    def entity(*_: Any) -> None:
        raise InputError("It declares XML entities, which are never expanded. Remove its DOCTYPE.")

    def element(name: str, _: Any) -> None:
        nonlocal graphs
        graphs += name.rpartition(":")[2] == "graph"

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.StartElementHandler = entity, element
    parser.Parse(content, True)
    if graphs != 1:
        raise InputError(f"It holds {graphs} graphs, nested ones included. Save exactly one.")


def _network(graph: Any, choices: Choices, notes: list[str]) -> Network:
    place = {vertex: row for row, vertex in enumerate(graph)}
    edges = list(graph.edges(data=True))
    ends = np.array([(place[u], place[v]) for u, v, _ in edges], int).reshape(-1, 2)
    defaults = graph.graph.get("edge_default", {})
    attributes = {
        str(name): name
        for data in (defaults, *(data for *_, data in edges))
        for name, value in data.items()
        if is_weight(str(name)) or isinstance(value, int | float)
    }
    weights = None
    if (name := weight_among(attributes, choices, notes)) is not None:
        # Gephi leaves out a weight of 1, and networkx reads an absent one so.
        default = defaults.get(name, 1 if is_weight(str(name)) else np.nan)
        try:
            weights = np.array([float(data.get(name, default)) for *_, data in edges])
        except (TypeError, ValueError) as error:
            raise files.unreadable(f"a graph with the weight {name!r}", error) from error
    directed = graph.is_directed()
    return from_edges(_names(graph), (ends[:, 0], ends[:, 1]), weights, directed, choices, notes)


def _names(graph: Any) -> list[str]:
    """igraph and Gephi keep the names in an attribute, and make up the ids."""
    for attribute in ("name", "label"):
        names = [str(name) for _, name in graph.nodes(data=attribute) if name is not None]
        if len(set(names)) == len(graph):
            return names
    return list(graph)
