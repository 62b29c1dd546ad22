"""Scaffold domains, and which nodes a client's graph holds."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from graph_support import ON_NODES, on_molecules, write_table

import hero_flwr
from hero_flwr import InputError, datasets, streams
from hero_flwr.graph_extra import library
from hero_flwr.streams import ClientStream, scaffolds


def by_task(stream):
    cells = list(itertools.product(stream.shards.values(), range(stream.plan.clients)))
    return [np.concatenate([part.of(client, task) for part, client in cells]) for task in range(stream.plan.stages)]


def test_domains_share_no_scaffold_and_differ_more_than_random_groups(samples):
    """Measured on whole molecules by path fingerprints, which the grouping never sees."""
    folder = samples / "ogb" / "ogbg_moltox21"
    held_out = pd.read_csv(folder / "split/scaffold/test.csv.gz", header=None)[0]
    smiles = pd.read_csv(folder / "mapping/mol.csv.gz")["smiles"].drop(held_out)
    molecules = list(map(library("rdkit.Chem").MolFromSmiles, smiles))
    murcko = library("rdkit.Chem.Scaffolds.MurckoScaffold").MurckoScaffoldSmiles
    scaffold = np.unique([murcko(mol=molecule) for molecule in molecules], return_inverse=True)[1]
    paths = library("rdkit.Chem.rdFingerprintGenerator").GetRDKitFPGenerator(maxPath=3, fpSize=512)
    bits = np.array([paths.GetFingerprintAsNumPy(molecule) for molecule in molecules], np.float32)

    def spread(parts):
        """The variance between the groups' mean fingerprints."""
        centre = bits[np.concatenate(parts)].mean(0)
        return sum(len(part) * np.square(bits[part].mean(0) - centre).sum() for part in parts)

    for count in (5, 15):
        domains = by_task(hero_flwr.stream("tox21", dataset__path=folder, stream__tasks=count))
        assert sorted(np.concatenate(domains)) == list(range(len(smiles)))
        held = [set(scaffold[domain]) for domain in domains]
        assert sum(map(len, held)) == len(set(scaffold))
        # The acyclic molecules and those of benzene fill a domain each, under any grouping.
        mixed = [domain for domain, kinds in zip(domains, held, strict=True) if len(kinds) > 1]
        assert len(mixed) == count - 2
        assert max(map(len, mixed)) < 1.25 * min(map(len, mixed))
        pool = np.concatenate(mixed)
        for rng in map(np.random.default_rng, range(3)):
            drawn = rng.integers(len(mixed), size=scaffold.max() + 1)[scaffold[pool]]
            assert spread(mixed) > 1.5 * spread([pool[drawn == group] for group in set(drawn)])


def test_scaffolds_of_two_families_are_told_apart():
    rng = np.random.default_rng(0)
    family = np.arange(40) % 2
    bits = (rng.random((40, 64)) < 0.1) | (np.arange(64) // 8 == family[:, None])
    groups = scaffolds.group(np.arange(40), scaffolds.fingerprints(np.packbits(bits, axis=1)), 2)
    assert groups.tolist() in (family.tolist(), (1 - family).tolist())


@pytest.mark.parametrize("seed", range(10))
def test_every_group_gets_a_scaffold_and_no_scaffold_two_groups(seed):
    rng = np.random.default_rng(seed)
    held = np.minimum(rng.zipf(1.4, 200), 30)
    bits = scaffolds.fingerprints(np.packbits(rng.random((31, 16)) < rng.choice([0, 0.3]), axis=1))
    for parts in (1, 2, 7, len(set(held)), 99):
        groups = scaffolds.group(held, bits, parts)
        assert set(groups) == set(range(min(parts, len(set(held)))))
        assert len(set(zip(held, groups, strict=True))) == len(set(held))


def test_a_stream_of_molecules_is_saved_with_its_metric_and_skewed_by_alpha(tmp_path):
    keys = on_molecules(write_table(tmp_path / "a.csv"))
    even = hero_flwr.stream(keys, out=tmp_path / "stream")
    skewed = hero_flwr.stream(keys, stream__alpha=0.01, seed=1)
    saved = streams.load(tmp_path / "stream")
    assert (saved.metric, saved.hash, saved.settings.scenario) == ("ap", even.hash, "domain-il")
    assert list(map(sorted, by_task(even))) == list(map(sorted, by_task(skewed)))
    assert skewed.audit["h_stat"] > 0.2 > even.audit["h_stat"]
    assert even.audit["domains"] == [{"molecules": 51, "scaffolds": 4}, {"molecules": 48, "scaffolds": 4}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stream.tasks": 9}, "8 scaffolds, too few for 9 domains"),
        ({"stream.scenario": "class-il"}, "is multi-label"),
        ({"stream.partition": "pathological"}, "is multi-label"),
        ({"stream.train_per_class": 3}, "is multi-label"),
    ],
)
def test_streams_that_molecules_cannot_give_are_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        hero_flwr.stream(on_molecules(write_table(tmp_path / "a.csv")) | keys)


def test_no_node_of_a_future_task_is_in_any_graph_and_no_test_node_in_training():
    keys = {"stream.tasks": 3, "stream.rho": 1, "stream.validation": 0.2, "stream.clients": 2}
    stream = hero_flwr.stream(ON_NODES | keys | {"stream.train_per_class": 60})
    data = datasets.load(stream.dataset)
    named = dataclasses.replace(data, x=np.arange(len(data.y))[:, None])  # a node's feature is its id
    edges = set(map(tuple, data.graph["edges"].tolist()))
    for client, stage in itertools.product(range(2), range(3)):
        view = ClientStream(named, stream.plan, stream.shards, client)
        for split, task in itertools.product(("train", "validation", "test", "global"), view.order[: stage + 1]):
            part = view.samples(split, task, stage)
            nodes = part.x[:, 0]
            assert set(data.y[nodes]) <= set(stream.plan.seen_classes(client, stage))
            assert data.y[nodes[part.graph["rows"]]].tolist() == part.y.tolist()
            present = set(nodes.tolist())
            assert set(map(tuple, nodes[part.graph["edges"]].tolist())) == {e for e in edges if present >= set(e)}
            if split == "train":
                assert nodes.tolist() == stream.shards["train"].of(client, task).tolist()
