"""The readers of molecules and of Cora."""

import gzip
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from graph_support import molecule_rows, write_table
from support import ROOT

import hero_flwr
from hero_flwr import InputError, datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets import graphs
from hero_flwr.graph_extra import library


def load(name, path, **options):
    return datasets.load(DatasetSettings(name=name, path=str(path), **options))


def same_graph(dataset, row, smiles):
    atoms, graph = graphs.molecules(dataset.x[[row]], dataset.graph)
    theirs = library("ogb.utils").smiles2graph(smiles)
    pairs = [(atoms, theirs["node_feat"]), (graph["edges"], theirs["edge_index"].T[::2])]
    return all(np.array_equal(*pair) for pair in [*pairs, (graph["bonds"], theirs["edge_feat"][::2])])


def write_ogb(folder, smiles=("CCO", "[Na+]", "c1ccccc1N", "C1CC1"), labels="1\n\n0\n1\n", **changes):
    made = list(map(library("ogb.utils").smiles2graph, smiles))

    def lines(rows):
        return "".join(",".join(map(str, row)) + "\n" for row in rows)

    content = {
        "raw/node-feat": lines(row for graph in made for row in graph["node_feat"]),
        "raw/edge-feat": lines(row for graph in made for row in graph["edge_feat"][::2]),
        "raw/edge": lines(row for graph in made for row in graph["edge_index"].T[::2]),
        "raw/num-node-list": lines([graph["num_nodes"]] for graph in made),
        "raw/num-edge-list": lines([len(graph["edge_feat"]) // 2] for graph in made),
        "raw/graph-label": labels,
        "mapping/mol": "Class,smiles,mol_id\n" + lines([0, text, "x"] for text in smiles),
        "split/scaffold/test": "0\n",
    }
    for name, text in content.items():
        change = changes.get(name.rpartition("/")[2].replace("-", "_"), lambda text: text)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(change(text).encode()))
    return folder


def test_an_ogb_folder_or_its_zip_is_read_and_left_alone(tmp_path):
    folder = write_ogb(tmp_path / "bace")
    before = sorted(folder.rglob("*"))
    data = load("ogbg-molbace", folder)
    assert (data.train, data.y[:, 0].tolist(), data.class_names) == (3, [-1, 0, 1, 1], ["Class"])
    assert all(same_graph(data, row, text) for row, text in enumerate(["[Na+]", "c1ccccc1N", "C1CC1", "CCO"]))
    assert sorted(folder.rglob("*")) == before
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "bace")
    assert load("ogbg-molbace", archive).fingerprint == data.fingerprint


def test_a_graph_whose_smiles_rdkit_rejects_is_kept_and_reported_by_row(tmp_path):
    data = load("ogbg-molbace", write_ogb(tmp_path, mol=lambda text: text.replace("C1CC1", "C1CC")))
    assert len(data.y) == 4
    assert "rows of mapping/mol.csv: 5." in data.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": "1\n0.5\n0\n1\n"}, "Regression is not supported"),
        ({"labels": "1\n0\n"}, "graph-label.csv .* has 2 rows"),
        ({"edge": lambda text: text.replace("0,1", "0,7", 1)}, "row 1 of the edges is out of range"),
        ({"node_feat": lambda text: "300" + text[1:]}, "row 1 of the atoms is out of range"),
        ({"node_feat": lambda text: "C" + text}, "not a table as OGB writes it"),
        ({"test": lambda _: "9\n"}, "does not fit its molecules"),
        ({"mol": lambda _: ""}, "no column smiles"),
    ],
)
def test_a_damaged_ogb_folder_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load("ogbg-molbace", write_ogb(tmp_path, **changes))


def test_a_table_gives_ogbs_graphs_and_masks_missing_labels(tmp_path):
    rows = [*molecule_rows(), [r"Cl[C@H](/C=C\C)Br", 1, 1, ""]]
    data = load("smiles", write_table(tmp_path / "a.csv", rows))
    assert all(same_graph(data, number, row[0]) for number, row in enumerate(rows))
    assert data.y.tolist() == [[-1 if cell == "" else cell for cell in row[1:]] for row in rows]
    assert "which no score covers: never." in " ".join(data.notes)


def test_rejected_smiles_are_reported_by_row(tmp_path):
    rows = [["CCO", 1], ["C1CC", 0], ["CC O", 1], ["", 0], ["CCé", 0], ["C" * 6000, 1], ["CN", 0]]
    path = write_table(tmp_path / "a.csv", rows, ["smiles", "toxic"])
    data = load("smiles", path)
    assert data.y[:, 0].tolist() == [1, 0]
    assert "RDKit rejects it: 3, 4, 5, 6, 7." in data.notes[0]
    with pytest.raises(InputError, match="row 3, column smiles: 'C1CC' is not a SMILES"):
        load("smiles", path, invalid="error")


def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(tmp_path):
    clean = write_table(tmp_path / "a.csv", [["CCO", 1, ""], ["C#N", 0, 1], ["CN", 0, 0]], ["smiles", "a", "b"])
    text = (
        "Screen of May;;;\r\n\r\nName;B; SMILES ;A;C\r\nx;n/a;CCO;1,0;\r\ny;Active; C#N ;0,0;\r\nz;no;CN;0;\r\n;;\r\n"
    )
    (tmp_path / "b.csv").write_bytes(text.encode("utf-16"))
    assert load("smiles", tmp_path / "b.csv").fingerprint == load("smiles", clean).fingerprint


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("smiles,a\nC,1\nN,0\nO,l\n", {}, "row 4, column a: 'l' is not 0, 1 or empty"),
        ("smiles,a,b\nC,1,-1\nN,0,-1\nO,0,1\n", {}, "row 2, column b: '-1' .*missing_markers"),
        ("smiles,logp\nC,0.3\nN,2.5\n", {}, "has no assay"),
        ("smiles,logp\nC,0.3\nN,2.5\n", {"assays": "logp"}, "'0.3' is not 0, 1"),
        ("structure,a\nC,1\n", {}, "dataset.smiles_column names smiles"),
        ("smiles,a\nethanol,1\n", {}, "no row has one"),
        ("smiles,a,lab\nC,1,x\nN,0,\n", {"client_column": "lab"}, "row 3, column lab: .* gives no client"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, text, options, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load("smiles", tmp_path / "a.csv", **options)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    for name in ("ogb.utils.features", "rdkit.Chem"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r"pip install '\.\[graph\]'"):
        hero_flwr.data("smiles", write_table(tmp_path / "a.csv"))


def test_ogb_does_not_ask_for_its_newest_version(tmp_path):
    """A stand-in for the package that would ask shows whether ogb has reached it."""
    (tmp_path / "outdated.py").write_text("def check_outdated(*_): return False, ''")
    code = "import outdated, hero_flwr, ogb.version as v; assert v.check_outdated is None; import outdated"
    subprocess.run([sys.executable, "-c", code], env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}, check=True)


def test_cora_is_the_graph_that_torch_geometric_reads(samples):
    theirs = library("torch_geometric.io").read_planetoid_data(str(samples / "cora/Cora/raw"), "cora")
    ours = load("cora", samples / "cora")

    def described(x, y, edges):
        """Each node by its words and label, and each edge by its two nodes."""
        nodes = [(np.flatnonzero(row).tolist(), int(label)) for row, label in zip(x, y, strict=True)]
        return sorted(nodes), sorted((nodes[a], nodes[b]) for a, b in edges)

    both_ways = np.r_[ours.graph["edges"], ours.graph["edges"][:, ::-1]]
    assert (len(ours.y), len(both_ways)) == (2_708, 10_556)
    assert described(ours.x, ours.y, both_ways) == described(theirs.x.numpy(), theirs.y, theirs.edge_index.T.tolist())


@pytest.mark.parametrize(("content", "message"), [(print, "refers to builtins.print"), ({}, "not Planetoid's Cora")])
def test_other_pickles_under_coras_names_are_refused(tmp_path, content, message):
    for part in ("allx", "ally", "tx", "ty", "graph", "test.index"):
        (tmp_path / f"ind.cora.{part}").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=message):
        load("cora", tmp_path)
