"""A plain Flower app that takes only its data and its scoring from hero_flwr.

hero stream demo --out stream
python examples/plain_flower.py stream runs/plain
"""

import json
import sys
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from hero_flwr import loader, score

STREAM, OUT = (Path(argument).absolute() for argument in sys.argv[1:])
ORDERS = json.loads((STREAM / "orders.json").read_text())["orders"]  # ORDERS[client][stage] is a task
ROUNDS = json.loads((STREAM / "participation.json").read_text())["rounds"]  # here all clients train in every round
LABELS = json.loads((STREAM / "evaluation.json").read_text())["label_sets"]
client_app, server_app = ClientApp(), ServerApp()


def network():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 100), torch.nn.ReLU(), torch.nn.Linear(100, 10))


def logits(model, x, client, stage):
    """A client chooses among the classes of all tasks that it has met, and is not told the task."""
    seen = torch.tensor([label for task in ORDERS[client][: stage + 1] for label in LABELS[task]])
    return model(x).masked_fill(~torch.isin(torch.arange(10), seen), -torch.inf)


@client_app.train()
def train(message, context):
    client, config, model = context.node_config["partition-id"], message.content["config"], network()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    batches = loader(STREAM, client, config["stage"], batch_size=16, seed=config["server-round"])
    for x, y in [*batches, *batches]:  # two epochs
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(model, x, client, config["stage"]), y).backward()
        optimizer.step()
    metrics = MetricRecord({"num-examples": len(batches.dataset)})
    return Message(RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message)


@server_app.main()
def main(grid, context):
    torch.manual_seed(0)
    model, rows = network(), []
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=len(ORDERS), min_available_nodes=len(ORDERS))
    for stage, rounds in enumerate(ROUNDS):
        arrays, config = ArrayRecord(model.state_dict()), ConfigRecord({"stage": stage})
        result = strategy.start(grid, arrays, num_rounds=len(rounds), train_config=config)
        model.load_state_dict(result.arrays.to_torch_state_dict())
        for client, order in enumerate(ORDERS):
            for task in set(order[: stage + 1]):
                test = loader(STREAM, client, order.index(task), "test")
                if hits := [logits(model, x, client, stage).argmax(1) == y for x, y in test]:
                    rows.append((stage, client, task, 100 * torch.cat(hits).double().mean()))
    print(score(rows, STREAM, out=OUT, method="plain-flower", train={"lr": 0.05, "epochs": 2, "batch_size": 16}))


if __name__ == "__main__":
    run_simulation(server_app, client_app, len(ORDERS), backend_config={"client_resources": {"num_cpus": 1}})
