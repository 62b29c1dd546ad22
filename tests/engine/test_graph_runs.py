"""Whole runs on molecules and nodes."""

import numpy as np
import pytest
import torch
from graph_support import ON_NODES, PARTS, molecule_rows, molecule_shard, on_molecules, write_table
from methods.test_contract import killed_at_write
from support import OWN_METHOD, outcome

import hero_flwr
from hero_flwr import InputError, datasets, files, streams
from hero_flwr.config import DatasetSettings
from hero_flwr.engine.common.own_data import site_stream
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.methods import methods
from hero_flwr.streams import ClientStream
from hero_flwr.training.assays import average_precisions

HELD_OUT = [["NC1CC1", 1, 0, 0], ["ClC1CC1", 0, 1, 0], ["OC1CC1", 0, 0, ""]]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    rows = [[*row, "train"] for row in molecule_rows()] + [[*row, "test"] for row in HELD_OUT]
    path = write_table(
        tmp_path_factory.mktemp("data") / "a.csv", rows, ("smiles", "amine", "chlorine", "never", "split")
    )
    return on_molecules(path) | {"dataset.split_column": "split"}


@pytest.fixture(scope="module")
def result(keys, tmp_path_factory):
    more = {"stream.rounds": 3, "train.epochs": 4, "train.replay": 10, "eval.global_test": True}
    return hero_flwr.run(keys | more, out=tmp_path_factory.mktemp("run"))


def test_molecules_with_gaps_and_without_bonds_are_learned_and_scored_by_ap(result):
    scores = result.scores
    assert set(scores["metric"]) == {"ap"} == {result.metric}
    assert result.global_accuracy > 80  # chance is about 25
    final = scores.query("split == 'test' and round == 6")
    assert result.afa == pytest.approx(final["score"].mean())
    stream = streams.load(result.folder / "stream")
    labels = datasets.load(stream.dataset).y
    shards = [labels[stream.shards["test"].of(*cell)] for cell in np.ndindex(2, 2)]
    assert result.skipped_assays == sum(not {0, 1} <= set(assay) for shard in shards for assay in shard.T) >= 4


def test_the_gap_and_the_official_split(result):
    local = result.scores.query("split == 'local'").set_index(["round", "client", "task"])
    assert local.index.tolist() == [(3, 0, 0), (3, 1, 0), (6, 0, 1), (6, 1, 1)]
    shared = result.scores.query("split == 'test'").set_index(["round", "client", "task"])
    assert result.local_global_gap == pytest.approx((local["score"] - shared["score"]).mean())
    official = result.scores.query("split == 'official'")
    assert official[["round", "model", "samples", "score"]].values.tolist() == [[6, "global", 3, result.official_ap]]


def test_an_exported_gin_gives_the_logged_score_and_takes_a_lone_atom(result, tmp_path):
    model = torch.export.load(hero_flwr.export(result.folder, tmp_path) / "client-0.pt2").module()
    held_out = molecule_shard([row[0] for row in HELD_OUT], [row[1:3] for row in HELD_OUT])
    logits, lone = (model(x.atoms, x.edges, x.bonds, x.sizes) for x in (held_out.x, molecule_shard(["N"], [[0]]).x))
    each = average_precisions(logits.detach().numpy()[:, :2], held_out.y.numpy())
    assert 100 * each.mean() == pytest.approx(result.official_ap)
    assert lone.shape == (1, 3) and lone.isfinite().all()


def test_an_exported_gat_gives_the_logged_score(tmp_path):
    run = hero_flwr.run(ON_NODES | {"stream.clients": 2, "train.replay": 30, "train.lr": 0.2}, out=tmp_path / "run")
    model = torch.export.load(hero_flwr.export(run.folder, tmp_path / "models") / "client-0.pt2").module()
    stream = streams.load(run.folder / "stream")
    part = ClientStream(datasets.load(stream.dataset), stream.plan, stream.shards, 0).samples("test", 1)
    edges = torch.tensor(np.r_[part.graph["edges"], part.graph["edges"][:, ::-1]].T)
    predicted = model(torch.tensor(part.x), edges).argmax(1).numpy()[part.graph["rows"]]
    logged = run.scores.query("stage == 1 and client == 0 and task == 1")["score"].item()
    assert 0 < logged == pytest.approx(100 * (predicted == part.y).mean())


@pytest.mark.parametrize("method", ["power", "motion"])
def test_the_graph_level_forms_are_labelled_as_ours_and_resume_to_the_same_bits(keys, method, tmp_path):
    keys = keys | {"method.name": method, "train.replay": 6, "stream.rho": 1, "stream.tasks": 3, "stream.rounds": 1}
    whole = hero_flwr.run(keys, out=tmp_path / "whole")
    with killed_at_write(lambda path: path.name == "checkpoint.safetensors", 3):
        hero_flwr.run(keys, out=tmp_path / "broken")
    assert outcome(hero_flwr.run(keys, out=tmp_path / "broken").folder) == outcome(whole.folder)
    assert whole.adaptation == "our graph-level adaptation"
    assert whole.adaptation in whole.report.read_text()


@pytest.mark.parametrize(
    "name", [n for n, m in methods().items() if m.graphs and n not in ("fedavg", "power", "motion")]
)
def test_a_method_trains_on_the_hardest_graphs_that_it_declares(keys, name, tmp_path):
    keys = (keys if "molecule" in methods()[name].graphs else ON_NODES) | {"method.name": name, "stream.clients": 2}
    run = hero_flwr.run(keys | {"stream.rounds": 1, "train.replay": 4}, out=tmp_path)
    losses = run.table("diagnostics").query("name == 'loss'")["value"]
    assert len(losses) == 4 and (losses > 0).all()
    assert 0 <= run.afa <= 100


def test_what_cannot_work_is_refused_before_a_folder_is_made(keys, tmp_path):
    for given, message in [
        (keys | {"method.name": "fedproto"}, "a label for each assay, not one class.*would work: fedavg"),
        (ON_NODES | {"method.name": OWN_METHOD}, r'declare Method\(graphs=\["node"\]\)'),
        (ON_NODES | {"model.name": "gin"}, "does not take node data.*gat"),
        (keys | {"train.augment": True}, "this is molecule data"),
        (keys | {"method.name": "motion", "model.name": f"{PARTS}:AtomCounts"}, "no atom_states"),
        ({"method.name": "power"}, "power needs graph data"),
    ]:
        with pytest.raises(InputError, match=message):
            hero_flwr.run(given, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_in_which_no_assay_can_be_scored_has_missing_scores_and_no_zeros(tmp_path):
    path = write_table(tmp_path / "a.csv", [[row[0], 0] for row in molecule_rows()], ["smiles", "never"])
    run = hero_flwr.run(on_molecules(path) | {"stream.rounds": 1}, out=tmp_path / "run")
    assert (run.afa, run.local_global_gap, run.official_ap, run.missing_scores) == (None, None, None, 6)
    assert files.read(run.folder / "stream" / "evaluation.json")["metric"] == "ap"


def test_a_site_groups_its_own_scaffolds_and_may_lack_an_assay(tmp_path):
    path = write_table(tmp_path / "a.csv")
    config = prepare_for_own_data(
        on_molecules(path) | {"sites.labels": ["other", "never", "chlorine", "amine"]}, 2
    ).config
    view, facts = site_stream(config, datasets.load(DatasetSettings(name="smiles", path=str(path))), "domain-il", 1)
    assert facts.domains == ["scaffolds 0", "scaffolds 1"]
    parts = [view.samples(split, task) for split in ("train", "test") for task in range(2)]
    assert [len(part.y) for part in parts] == [41, 38, 10, 10]
    labels = np.concatenate([part.y for part in parts])
    assert (labels[:, 0] == -1).all()
    assert labels[:, 3].sum() == sum(row[1] for row in molecule_rows())


def test_a_tables_own_clients_and_domains_may_leave_a_shard_empty(tmp_path):
    rows = [[*row, "ab"[at % 2], "new" if at > 50 and at % 2 else "old"] for at, row in enumerate(molecule_rows())]
    path = write_table(tmp_path / "a.csv", rows, ["smiles", "amine", "chlorine", "never", "lab", "year"])
    keys = {"dataset.client_column": "lab", "dataset.domain_column": "year", "method.name": "power", "stream.rounds": 1}
    run = hero_flwr.run(on_molecules(path) | keys, out=tmp_path / "run")
    empty = run.scores.query("client == 0 and task == 0")
    assert empty["samples"].tolist() == [0, 0] and empty["score"].isna().all()
    assert (run.partition, run.official_ap) == ("natural", None) and run.afa > 0
