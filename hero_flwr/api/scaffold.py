"""A small Flower app with a method of its own, for a user to start from."""

import re
from pathlib import Path
from string import Template

from hero_flwr import files
from hero_flwr.api.arguments import Folder, file_errors, path
from hero_flwr.errors import InputError

_FILES = {
    "pyproject.toml": """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "$project"
version = "0.1.0"
description = "A federated continual learning method on hero_flwr"
dependencies = []  # install hero_flwr yourself, or Flower would look for it in a package index

[tool.hatch.build.targets.wheel]
packages = ["$package"]

[tool.flwr.app]
publisher = "me"
fab-include = ["$package/**/*.py", "$package/**/*.yaml"]

[tool.flwr.app.components]
serverapp = "$package.app:server"
clientapp = "$package.app:client"

[tool.flwr.app.config]
overrides = ""  # KEY=VALUE pairs, separated by spaces
out = ""        # the run folder, as an absolute path; default: one in runs/
fresh = false   # set an earlier run aside, as after an edit of the method
""",
    "README.md": """\
# $project

The method is in `$package/method.py`, and the experiment in `$package/experiment.yaml`.

```bash
hero run $package/experiment.yaml
hero check $package/method.py:METHOD
pytest

export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1
flwr run . local --stream
```

After an edit, add `--fresh` to `hero run`, or `--run-config fresh=true` to `flwr run`. Flower starts two nodes. For
more clients, add `--federation-config num-supernodes=N`.
""",
    ".gitignore": "runs/\n__pycache__/\n",
    "$package/__init__.py": "",
    "$package/experiment.yaml": """\
method:
  name: method.py:METHOD
  smoothing: 0.1
dataset: digits
stream: {clients: 2, tasks: 2, rounds: 3}
train: {replay: 20}
""",
    "$package/method.py": '''\
"""FedAvg with smoothed labels on the clients, and a step size on the server. Change either half."""

from hero_flwr import Method, Settings, setting
from hero_flwr.carriers import Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.strategies.fedavg import FedAvg


class MySettings(Settings):
    smoothing: float = setting(0.1, "The share of each label that is spread over all seen classes.", ge=0, lt=1)
    step: float = setting(1.0, "How far the global model moves toward the clients' mean.", gt=0, le=1)


class MyStrategy(FedAvg):
    def aggregate(self, replies):
        before = self.weights
        super().aggregate(replies)
        self.weights = Weights.mean([before, self.weights], [1 - self.settings.step, self.settings.step])


class MyClient(FedAvgClient):
    def loss(self, batch):
        scores, share = self.model(batch.x), self.settings.smoothing
        spread = -self.columns.of(scores).log_softmax(1).mean()
        return (1 - share) * self.columns.cross_entropy(scores, batch.y) + share * spread


METHOD = Method(
    name="$project",
    strategy=MyStrategy,
    client=MyClient,
    settings=MySettings,
    scored="global",
    needs=["same_model"],
)
''',
    "$package/app.py": '''\
"""The two apps that `flwr run` starts."""

from pathlib import Path

import hero_flwr.flower

apps = hero_flwr.flower.apps(Path(__file__).with_name("experiment.yaml"))
server = apps[0]
client = apps[1]
''',
    "tests/test_method.py": """\
from pathlib import Path

import hero_flwr

METHOD = f"{Path(__file__).parents[1]}/$package/method.py:METHOD"


def test_it_meets_the_contract():
    hero_flwr.check(METHOD, skip=["ray"])  # `hero check` also tries Ray
""",
}


@file_errors()
def new(folder: Folder) -> Path:
    """Write a Flower app with an own method and its test into an empty or new folder, and return that."""
    root = path(folder)
    if root.exists() and (not root.is_dir() or files.visible_entries(root)):
        raise InputError(f"{root} already holds other files. Name a new folder for the app.")
    words = re.findall(r"[a-z0-9]+", root.resolve().name.lower())
    words = words if words and words[0][0].isalpha() else ["my", *words]
    names = {
        "project": "-".join(words),
        "package": "_".join([*words, "app"]),
    }  # the suffix keeps it from hiding a module
    for name, text in _FILES.items():
        target = root / Template(name).substitute(names)
        if not target.exists():  # a new repository may have its .gitignore
            files.write_bytes(target, Template(text).substitute(names).encode())
    return root
