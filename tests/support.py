"""What tests share: whole-run comparisons, the `hero` command, and method halves without an engine."""

import contextlib
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import nn

from hero_flwr import trees
from hero_flwr.carriers import Parcel, Reply, parcels
from hero_flwr.clients.base import ClientContext
from hero_flwr.config.reading import flatten
from hero_flwr.datasets import Inputs
from hero_flwr.engine.client.state import ClientState, state_folder
from hero_flwr.engine.experiment import method_settings, resolve_method
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.files import read
from hero_flwr.methods import method_for
from hero_flwr.models import Model, ModelSpec
from hero_flwr.strategies.base import ServerContext
from hero_flwr.streams import Plan, Task
from hero_flwr.training.data import Shard

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
OWN_METHOD = f"{ROOT}/examples/own_method.py:METHOD"
QUICK = {"engine.name": "inprocess", "stream.clients": 4, "stream.tasks": 2, "stream.rounds": 2, "train.epochs": 1}
QUICK |= {"engine.deterministic": True}  # so that runs also repeat on a GPU
HERO = [sys.executable, "-m", "hero_flwr"]


def pairs(keys):
    return [f"{key}={value}" for key, value in keys.items()]


def hero(*arguments, status=0, timeout=600, env=None, **options):
    """Run the command, require its exit status, and return it with `.stdout` and `.stderr`."""
    command = [*HERO, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=os.environ | (env or {}), **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def start_hero(*arguments, **options):
    command = [*HERO, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, (process.stderr or process.stdout or io.StringIO()).read()
        assert time.monotonic() < deadline, "the wait ran out"
        time.sleep(0.02)


def rounds_done(folder):
    checkpoint = read_checkpoint(folder) if (folder / "state" / "checkpoint.safetensors").exists() else None
    return checkpoint["round"] if checkpoint else -1


def running(processes, program):
    """Those of `processes` that run `program`."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process] * any(program in word for word in process.cmdline())
    return found


def survivors(processes, seconds=30):
    """Those of `processes` that have not ended."""
    alive = psutil.wait_procs(processes, timeout=seconds)[1]
    return [process for process in alive if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def client_states(folder, root=None, clients=None):
    """Each client's final state, as a dict."""
    versions, experiment = read_checkpoint(folder)["ledger"]["versions"], read(folder / "run.json")["id"]
    root = root or folder / "state"
    return {
        k: dict(ClientState(state_folder(root, experiment, k), version))
        for k, version in versions.items()
        if clients is None or k in clients
    }


def outcome(folder, logs=("scores", "traffic", "diagnostics")):
    """Everything about a run that must repeat bit for bit: its logs, and every weight on either side."""
    texts = {name: (folder / f"{name}.csv").read_text() for name in logs}
    server = trees.dumps(read_checkpoint(folder)["strategy"])
    return {**texts, "server": server, "clients": trees.dumps(dict(sorted(client_states(folder).items())))}


def linear_model(width=2, classes=2):
    """An identity extractor under a zero head, for checks that can be done on paper."""
    head = nn.Linear(width, classes)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return Model(nn.Identity(), head, width, width)


def _resolved(method, keys):
    config = resolve_method(flatten({"method.name": method, **{k.replace("__", "."): v for k, v in keys.items()}}))
    return method_for(method), config, method_settings(method_for(method), config)


def make_client(method, x, y, *, classes=2, seen=None, model=None, state=None, round_number=1, **keys):
    """The method's client on the samples (x, y), with `model` in place of the configured one if it is given."""
    declared, config, settings = _resolved(method, keys)
    shard = Shard(torch.as_tensor(x, dtype=torch.float32), torch.as_tensor(y), nn.Identity())
    seen = list(range(classes)) if seen is None else seen
    spec = ModelSpec(config.model.name, config.model.feature_dim)
    inputs = Inputs("image" if shard.x.ndim == 4 else "table", tuple(shard.x.shape[1:]), classes)
    context = ClientContext(
        config, settings, inputs, 0, spec, spec, torch.device("cpu"), {} if state is None else state,
        0, round_number, 0, seen, seen, 0, lambda: shard,
    )  # fmt: skip
    client = declared.client_class()(context)
    if model is not None:
        client.model = model
    return client


def fit(client, carriers, exchange="train"):
    """One exchange through Flower's NumPyClient interface."""
    arrays, layout = parcels.to_list(carriers)
    arrays, examples, metrics = client.fit(arrays, {"carriers": layout, "exchange": exchange})
    return Reply(client.id, examples, parcels.from_list(arrays, metrics["carriers"]))


def make_strategy(method, *, classes=2, width=2, clients=2, shape=(2,), exchange=None, **keys):
    """The method's strategy after `setup`, in round 1."""
    declared, config, settings = _resolved(method, {"model.feature_dim": width, **keys})
    plan = Plan(
        [str(c) for c in range(classes)],
        [],
        [Task(tuple(range(classes)))],
        [[0]] * clients,
        [[[0]] * config.stream.rounds],
    )
    inputs = Inputs("image" if len(shape) == 3 else "table", shape, classes)

    def checked(name, requests):
        replies = exchange(name, requests)
        for reply in replies:
            strategy.check_reply(name, reply)
        return replies

    context = ServerContext(config, settings, plan, inputs, [width] * clients, checked, lambda name, value: None)
    strategy = declared.strategy_class()(context)
    strategy.setup()
    context.round = 1
    return strategy


def rows(kind, classes, values):
    return kind.of(classes, np.array(values, np.float32))


def parcel(**carriers):
    return Parcel(carriers)


def same_state(first, second):
    return trees.dumps(first) == trees.dumps(second)
