"""Small molecules and graphs for tests."""

import dataclasses
import itertools

import numpy as np
import torch
from support import FIXTURES, QUICK, make_client, make_strategy
from torch import nn

from hero_flwr.datasets import Inputs, chemistry, graphs
from hero_flwr.models import Model
from hero_flwr.models.graph_inputs import Nodes
from hero_flwr.streams import Plan, Task
from hero_flwr.training.graph_data import GraphShard

PARTS = f"{FIXTURES}/graph_parts.py"
ON_NODES = QUICK | {"dataset.name": f"{PARTS}:DIGITS", "model.name": "gat", "stream.train_per_class": 12}
CORES = ["C", "c1ccccc1", "c1ccncc1", "c1ccsc1", "C1CCCCC1", "C1CCOCC1", "C1CCNC1", "c1ccc2ccccc2c1"]
SIDES = ["C", "CC", "O", "OC", "N", "NC", "Cl", "ClC", "NCCO", "OCC", "CCC", "FC"]


def molecule_rows():
    """`amine` can be learned, `chlorine` lacks every third label, and `never` has no positive."""
    smiles = [side + core for core, side in itertools.product(CORES, SIDES)] + ["[Na+]", "N", "[Cl-]"]
    return [
        [text, int(text.startswith("N")), "" if row % 3 == 2 else int("Cl" in text), 0]
        for row, text in enumerate(smiles)
    ]


def write_table(path, rows=None, header=("smiles", "amine", "chlorine", "never")):
    lines = [header, *(molecule_rows() if rows is None else rows)]
    path.write_text("".join(",".join(map(str, cells)) + "\n" for cells in lines))
    return path


def on_molecules(path):
    keys = {"dataset.name": "smiles", "dataset.path": str(path), "model.name": "gin-small", "stream.clients": 2}
    return QUICK | keys | {"stream.alpha": 100, "train.optimizer": "adam", "train.lr": 0.003}


def molecule_shard(smiles, labels):
    encoder = chemistry.Encoder()
    assert all(map(encoder.add, chemistry.parsed(smiles)))
    atoms, graph = graphs.molecules(encoder.spans(), encoder.arrays())
    return GraphShard.of_graph(atoms, np.array(labels, np.int8), graph, nn.Identity(), torch.device("cpu"))


def node_shard(features, labels, pairs=()):
    edges = torch.tensor([pair[::way] for pair in pairs for way in (1, -1)], dtype=torch.long).reshape(-1, 2).T
    return GraphShard(Nodes.of(torch.tensor(features, dtype=torch.float32), edges), torch.tensor(labels), nn.Identity())


class OwnFeatures(nn.Module):
    """A node's embedding is its features, for checks that can be done on paper."""

    def forward(self, nodes):
        return nodes.features[nodes.rows]


def plain_model(width=2, classes=2):
    head = nn.Linear(width, classes)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return Model(OwnFeatures(), head, width, width)


def inputs_of(shard, classes):
    if isinstance(shard.x, Nodes):
        return Inputs("node", tuple(shard.x.features.shape[1:]), classes)
    return Inputs("molecule", (9,), shard.y.shape[1])


def graph_client(method, shard, *, classes=2, stage=0, model=None, state=None, **keys):
    inputs = inputs_of(shard, classes)
    keys = {"model.name": "gin-small" if inputs.multilabel else "gat", "stream.tasks": 9} | keys
    client = make_client(method, [[0.0]], [0], classes=inputs.classes, state=state, **keys)
    client = type(client)(dataclasses.replace(client._context, inputs=inputs, stage=stage, load_shard=lambda: shard))
    if model is not None:
        client.model = model
    return client


def graph_strategy(method, inputs, **keys):
    """Two clients that have seen every class, over three stages."""
    strategy = make_strategy(method, classes=inputs.classes, width=64, **keys)
    context = strategy._context
    name = "gin-small" if inputs.multilabel else "gat"
    context.config = context.config.model_copy(update={"model": context.config.model.model_copy(update={"name": name})})
    context.plan = Plan([], [], [Task(tuple(range(inputs.classes)))] * 3, [[0, 1, 2]] * 2, [[[0, 1]]] * 3)
    context.inputs = inputs
    strategy.setup()
    return strategy
