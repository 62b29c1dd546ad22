"""FedAvg as Flower's tutorials have it: the stock strategy, a DataLoader and torchvision's transforms.

Usage: stock_flower.py FOLDER WORKERS. FOLDER holds job.json and {train,test}/<client>.npz with uint8 images.
It follows the job's participants, evaluates on all clients in the last round, and prints a line after each round.
"""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import torchvision
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

FOLDER, WORKERS = Path(sys.argv[1]), int(sys.argv[2])
JOB = json.loads((FOLDER / "job.json").read_text())
CORES = len(os.sched_getaffinity(0))
client, server = ClientApp(), ServerApp()


def new_model() -> nn.Module:
    if JOB["model"] == "resnet18":
        return torchvision.models.resnet18(num_classes=100)
    blocks = [layer for i, o in ((3, 32), (32, 64)) for layer in (nn.Conv2d(i, o, 5), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(1600, 512), nn.ReLU(), nn.Linear(512, 100))


class Images(Dataset):
    def __init__(self, split: str, number: int) -> None:
        with np.load(FOLDER / split / f"{number}.npz") as file:
            self.x, self.y = file["x"], file["y"]
        augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()] if split == "train" else []
        self.transform = transforms.Compose([*augment, transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.x[index])), self.y[index]


def received(message: Message) -> nn.Module:
    torch.set_num_threads(CORES // WORKERS)
    model = new_model()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model


@client.train()
def train(message: Message, _: Context) -> Message:
    model, data = received(message), Images("train", int(message.metadata.group_id))
    optimizer = torch.optim.SGD(model.parameters(), JOB["lr"])
    loader = DataLoader(data, JOB["batch_size"], shuffle=True, drop_last=len(data) % JOB["batch_size"] == 1)
    for _epoch in range(JOB["epochs"]):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
    content = {"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({"num-examples": len(data)})}
    return Message(RecordDict(content), reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    model, data = received(message).eval(), Images("test", int(context.node_config["partition-id"]))
    with torch.no_grad():
        correct = sum(int((model(x).argmax(1) == y).sum()) for x, y in DataLoader(data, 128))
    metrics = MetricRecord({"accuracy": correct / len(data), "num-examples": len(data)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


class Traced(FedAvg):
    """The sampled nodes train the shards that the trace names, so that both sides do the same work."""

    def configure_train(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid) -> list:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        for message, number in zip(messages, JOB["rounds"][server_round - 1], strict=True):
            message.metadata.group_id = str(number)
        return messages

    def configure_evaluate(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid) -> Iterable:
        last = server_round == len(JOB["rounds"])
        return super().configure_evaluate(server_round, arrays, config, grid) if last else []


@server.main()
def main(grid: Grid, _: Context) -> None:
    taking_part, clients = len(JOB["rounds"][0]), JOB["clients"]
    strategy = Traced(fraction_train=taking_part / clients, min_train_nodes=taking_part, min_available_nodes=clients)

    def report(number: int, _: ArrayRecord) -> None:
        print(f"round {number} done", flush=True)

    result = strategy.start(grid, ArrayRecord(new_model().state_dict()), len(JOB["rounds"]), evaluate_fn=report)
    assert result.arrays and result.evaluate_metrics_clientapp, "the clients failed"


if __name__ == "__main__":
    resources = {"client_resources": {"num_cpus": CORES // WORKERS, "num_gpus": 0}, "init_args": {"num_cpus": CORES}}
    run_simulation(server, client, JOB["clients"], backend_config=resources)
