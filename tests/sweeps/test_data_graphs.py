import gzip
import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.io import mmwrite

from ratesweep.sweeps.cli.readers.graphs import read_graph
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks import rgg
from ratesweep.tasks.errors import InputError

NAMES = ["007", "NA", "Zoë", "7", "=A1"]
EDGES = [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)]
GRAPH = nx.relabel_nodes(nx.Graph(EDGES), dict(enumerate(NAMES)))
MATRIX = nx.to_numpy_array(GRAPH, dtype=int)
LABELLED = pd.DataFrame(MATRIX, NAMES, NAMES)
FROM_0, FROM_1 = list("01234"), list("12345")
FROM_V1 = [f"v{i}" for i in FROM_1]
BANNER = "%%MatrixMarket matrix coordinate"


def listed(pattern, names=NAMES):
    lines = (pattern.format(names[i], names[j], row=row) for row, (i, j) in enumerate(EDGES))
    return "\n".join(lines) + "\n"


def saved(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def graphml(graph):
    return "\n".join(nx.generate_graphml(graph))


def with_attribute(name):
    graph = GRAPH.copy()
    nx.set_edge_attributes(graph, 3.0, name)
    graph.add_edge("007", "=A1", **{name: 0.5})
    return graph


@pytest.fixture
def read(tmp_path):
    """A function that reads a file, and returns the names as text and the dense matrix."""

    def call(name, content, format=None, columns=None, header=None, **edge_options):
        path, call.notes = tmp_path / name, []
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table_options = TableOptions(header=header, columns=columns, format=format)
        network = read_graph(path, table_options, EdgeOptions(**edge_options), call.notes)
        return list(map(str, network.names)), sparse.csr_array(network.adjacency).toarray().tolist()

    return call


def short(value):
    return value if isinstance(value, str) and len(value) < 30 else ""


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("g.txt", listed("{} {}"), NAMES),
        ("g.txt", "# a b\r\n" + listed("{0}\t{1}\r\n{1}\t{0}\r") + "7\t7\r\n", NAMES),
        ("g.csv", "Friends\n\nSource,Target\n" + listed('"{}", {} '), NAMES),
        ("g.csv", ",from,to,weight\n" + listed("{row},{},{},1.0") + "5,7,NA,0\n", NAMES),
        ("g.csv", "kind;node1;node2\n" + listed("friend;{};{}"), NAMES),
        ("g.csv", "who,whom\n" + listed("{},{}", FROM_1), FROM_1),
        ("g.txt", listed("{} {}", FROM_0), FROM_0),
        ("g.txt", listed("{}\t{}", FROM_0).replace("2\t3", "2 3"), FROM_0),
        ("g.txt", listed("{} {} {{}}"), NAMES),
        ("g.txt", listed("{} {}", FROM_V1), FROM_V1),
        ("g.csv", "source,target\n" + listed("{},{}", FROM_V1), FROM_V1),
        ("g.csv", "from,to\n" + listed("{},{}", FROM_1) + "2,NA\nnan,3\n", FROM_1),
        ("g.csv", "from,to\n" + listed("{},{}", [*"pqrs", "Total"]), [*"pqrs", "Total"]),
        ("g.txt.gz", gzip.compress(listed("{} {}").encode()), NAMES),
        ("g.csv", LABELLED.to_csv(), NAMES),
        ("g.csv", "Friends\n" + LABELLED.to_csv(index_label="name", sep=";"), NAMES),
        ("g.csv", LABELLED.iloc[:, ::-1].to_csv(), NAMES),
        ("g.csv", LABELLED.to_csv(index=False), NAMES),
        ("g.csv", LABELLED.to_csv(header=False), NAMES),
        ("g.txt", LABELLED.to_csv(index_label=False, sep=" "), NAMES),
        ("g.csv", pd.DataFrame(MATRIX).to_csv(), FROM_0),
        ("g.csv", pd.DataFrame(MATRIX).to_csv(index=False), FROM_0),
        ("g.csv", pd.DataFrame(MATRIX, FROM_1, [f"V{i}" for i in FROM_1]).to_csv(), FROM_1),
        ("g.txt", saved(np.savetxt, MATRIX + np.eye(5)), FROM_1),
        ("g.npy", saved(np.save, MATRIX), FROM_0),
        ("g.npz", saved(np.savez, MATRIX), FROM_0),
        ("g.npz", saved(sparse.save_npz, sparse.csr_array(MATRIX)), FROM_0),
        ("g.mtx", saved(mmwrite, MATRIX), FROM_1),
        ("g.txt", saved(mmwrite, sparse.coo_array(MATRIX), field="pattern"), FROM_1),
        ("g.mtx", saved(mmwrite, sparse.coo_array(MATRIX)).rstrip() + b" ", FROM_1),
        ("g.graphml", graphml(GRAPH), NAMES),
        ("g.graphml", graphml(GRAPH.to_directed()), NAMES),
    ],
    ids=short,
)
def test_every_form_gives_the_same_graph(read, name, content, names):
    assert read(name, content) == (names, MATRIX.tolist())


@pytest.mark.parametrize(
    ("name", "content", "message", "remedy"),
    [
        ("g.txt", listed("{} {} 2.5") + "007 7 0.5\n", "--threshold", {"threshold": 0.5}),
        ("g.txt", listed("{} {} {{'weight': 2}}"), "--threshold", {"threshold": 0}),
        ("g.csv", (3 * LABELLED - 1).to_csv(), "--threshold", {"threshold": -0.5}),
        ("g.graphml", graphml(with_attribute("weight")), "--threshold", {"threshold": 1}),
        ("g.npy", saved(np.save, np.triu(MATRIX)), "--symmetrize", {"symmetrize": True}),
        ("g.graphml", graphml(nx.DiGraph(EDGES)), "--symmetrize", {"symmetrize": True}),
        ("g.txt", listed("{} {} 1") + "NA 007 0\n", "--symmetrize", {"symmetrize": True}),
        ("g.csv", "who,whom\n" + listed("{},{}", "pqrst"), "--header", {"header": 1}),
        ("g.csv", "0,1\n" + listed("{},{}", "56789"), "--header", {"header": 1}),
        ("g.csv", listed("{row},{},{}", FROM_1), "--columns", {"columns": ["2", "3"]}),
        ("g.txt", listed("{} {} 1 99", FROM_1) * 2, "--format edges", {"columns": ["1", "2"]}),
    ],
    ids=short,
)
def test_a_choice_is_never_made_for_the_user(read, name, content, message, remedy):
    with pytest.raises(InputError, match=message):
        read(name, content)
    assert read(name, content, **remedy)[1] == MATRIX.tolist()


def test_a_small_square_table_could_be_either(read):
    text = "0 1 1\n1 0 1\n1 1 0\n"
    with pytest.raises(InputError, match="--format edges or --format matrix"):
        read("g.txt", text)
    assert [len(read("g.txt", text, form)[0]) for form in ("edges", "matrix")] == [2, 3]


def test_an_attribute_that_may_be_a_weight_is_pointed_out(read):
    content = graphml(with_attribute("value"))
    assert np.sum(read("g.graphml", content)[1]) == 12
    assert "'value'" in read.notes[0]
    assert read("g.graphml", content, threshold=1)[1] == MATRIX.tolist()


HUGE = saved(
    np.lib.format.write_array_header_1_0,
    {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)},
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.npy", HUGE, "Too large"),
        ("g.npy", saved(np.save, MATRIX.astype(object)), "pickled"),
        ("g.npy", saved(np.save, MATRIX)[:-9], "Cannot read"),
        ("g.npy", saved(np.save, MATRIX[:4]), "square"),
        ("g.npz", saved(sparse.save_npz, sparse.coo_array((10**9, 10**9))), "Too large"),
        ("g.npz", "text", "Cannot read"),
        ("g.mtx", f"{BANNER} pattern general\n{10**9} {10**9} 1\n1 2\n", "Too large"),
        ("g.mtx", f"{BANNER} pattern general\n9 9 {10**12}\n1 2\n", "Too large"),
        ("g.mtx", f"{BANNER} pattern symmetric\n9 9 2\n2 1\n", "Cannot read"),
        ("g.mtx", f"{BANNER} real symmetric\n9 9 1\n2 1 0,5\n", "Line 3"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "b">]>' + graphml(GRAPH), "entities"),
        ("g.graphml", graphml(GRAPH).replace("</graph>", "</graph><graph/>"), "2 graphs"),
        ("g.graphml", graphml(GRAPH)[:-9], "Cannot read"),
        ("g.csv", LABELLED.rename(columns={"NA": "Bo"}).to_csv(), "'NA' has no column"),
        ("g.csv", LABELLED.to_csv().replace("NA,1", "NA,"), "missing"),
        ("g.csv", LABELLED[:4].to_csv(), "no square matrix"),
        ("g.csv", listed("{},{}") + "#007,7\n", "begin a comment"),
        ("g.csv", listed("{},{}.0", FROM_1), "'2.0' and '2'"),
        ("g.csv", "1,1e+05\n100000,2\n2,1\n", "one vertex or two"),
        ("g.csv", listed("{},{}") + "007 7\n", "Line 6"),
        ("g.csv", "from,to,weight\n" + listed("{},{},1") + "Total,,5\n", "Line 7 .* totals"),
        ("g.csv", listed("{},{}", FROM_1).encode("utf-16-be"), "zero bytes"),
        ("g.txt", listed("{} {}") + "Zoë Day 7\n", "Line 6 has 3 cells"),
    ],
    ids=short,
)
def test_a_fault_is_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_recover_writes_the_librarys_factors(command, tmp_path):
    (path := tmp_path / "g.csv").write_text(listed("{},{}"))
    expected = rgg.recover(MATRIX, 2).factors
    code, out, _ = command("recover", path, "--dim", 2, "--json", "-o", tmp_path / "f.csv")
    facts = [json.loads(out)[key] for key in ("vertices", "edges", "density", "dim")]
    assert (code, facts) == (0, [5, 5, 0.5, 2])
    table = pd.read_csv(tmp_path / "f.csv", index_col=0, keep_default_na=False)
    assert table.index.tolist() == [*NAMES[:4], "'=A1"]
    np.testing.assert_allclose(table, expected, atol=1e-12)
    assert "edges reproduced" in command("recover", path, "--dim", 2, "-o", tmp_path / "f.npy")[1]
    np.testing.assert_allclose(np.load(tmp_path / "f.npy"), expected, atol=1e-12)


@pytest.mark.parametrize("output", ["g.csv", "link.csv", "absent/f.csv", "f.xlsx"])
def test_the_output_is_checked_first(command, tmp_path, output):
    (path := tmp_path / "g.csv").write_text("no graph")
    (tmp_path / "link.csv").symlink_to(path)
    code, _, err = command("recover", path, "-o", tmp_path / output)
    assert (code, err[:9], path.read_text()) == (2, "error: -o", "no graph")


def test_a_large_sparse_graph_stays_sparse(tmp_path):
    (path := tmp_path / "g.txt").write_text("".join(f"{i} {i + 1}\n" for i in range(50_000)))
    adjacency = read_graph(path, TableOptions(), EdgeOptions(), []).adjacency
    assert (adjacency.shape, adjacency.nnz) == ((50_001, 50_001), 100_000)


def test_recover_says_that_a_graph_is_too_sparse(command, tmp_path):
    nx.write_edgelist(nx.cycle_graph(40), path := tmp_path / "ring.txt")
    code, out, err = command("recover", path, "--dim", 2, "--json")
    assert code == 0
    assert json.loads(out)["too_sparse"] is True
    assert json.loads(out)["edge_auc"] == 1
    assert "far sparser" in err


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_the_fit_to_the_edges_is_the_dense_formulas(density, monkeypatch):
    graph, _ = rgg.GeometricGraph(250, 3, density=density).sample(np.random.default_rng(0))
    result, above = rgg.recover(graph, 3), np.triu_indices(250, 1)
    scores, joined = result.inner_products(*above), np.asarray(graph, bool)[above]
    wins = stats.mannwhitneyu(scores[joined], scores[~joined]).statistic
    expected = joined[np.argsort(-scores)[: graph.edges]].mean(), wins / joined.sum() / sum(~joined)
    assert result.edge_fit == pytest.approx((*expected, False), abs=2e-3)
    assert result.too_sparse == (density == 0.02)
    monkeypatch.setattr("ratesweep.tasks.rgg.edge_fit._PAIRS", 30_000)
    assert rgg.recover(graph, 3).edge_fit == pytest.approx((*expected, True), abs=0.03)


@pytest.mark.parametrize("index", [False, True])
def test_a_matrix_of_booleans_as_pandas_writes_it(read, index):
    ring = np.roll(np.eye(6, dtype=bool), 1, axis=1)
    text = pd.DataFrame(ring | ring.T).to_csv(index=index)
    assert read("g.csv", text) == (list("012345"), (ring | ring.T).tolist())
