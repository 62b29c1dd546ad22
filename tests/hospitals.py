"""Sites with their own kits and tables, served in this process: all of a deployment but its network."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import yaml
from flwr.app import Message
from sklearn.datasets import load_breast_cancer

import hero_flwr
from hero_flwr.api.arguments import starting_from
from hero_flwr.deployment import envelope, submission
from hero_flwr.deployment.bundle import bundle
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.deployment.warm_site import unpack
from hero_flwr.engine import runner
from hero_flwr.engine.client.node import reply_to
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.flower_internals import FIRST_NODE, DirectGrid

NAMES = ["east", "north", "west"]
TABLE = {"dataset.name": "table", "dataset.label": "diagnosis", "dataset.split_column": "split"}
TABLE |= {"stream.scenario": "static", "stream.rounds": 6, "train.lr": 0.02}


def tumours(seed=0):
    """Wolberg's Wisconsin breast cancer table, dealt by tumour size, with a made-up text column and some gaps."""
    rng, data = np.random.default_rng(seed), load_breast_cancer(as_frame=True)
    table = data.data.iloc[:, :10].assign(diagnosis=data.target_names[data.target])
    site = pd.qcut(table["mean radius"] + rng.normal(0, 1.2, len(table)), 3, labels=False)
    table["site"] = np.array(NAMES)[site]
    table["scanner"] = np.array(["Acme", "Brand B", "other"])[np.minimum(site + rng.integers(0, 2, len(table)), 2)]
    table.loc[rng.random(len(table)) < 0.05, "mean texture"] = np.nan
    table["split"] = np.where(rng.random(len(table)) < 0.3, "test", "train")
    return table.sort_values("site", kind="stable")


def deal(table, kits):
    for name, rows in table.groupby("site"):
        (kits / name / "data").mkdir(exist_ok=True)
        rows.drop(columns="site").to_csv(kits / name / "data" / "rows.csv", index=False)


def edit_site(kit, **changes):
    path = kit / "site.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


class _Network(DirectGrid):
    def __init__(self, kits, job):
        super().__init__(range(len(kits)), self.handle)
        self.kits, self.job = kits, job

    def get_nodes(self):
        return [SimpleNamespace(node_id=node, last_activated_at="") for node in self.get_node_ids()]

    def handle(self, message):
        number = message.metadata.dst_node_id - FIRST_NODE
        content, node = envelope.unseal(envelope.seal(message.content)), {"site": self.kits[number] / "site.yaml"}
        reply = reply_to(content, self.job, node, (message, self.context_of(message)))
        return Message(envelope.unseal(envelope.seal(reply)), reply_to=message)


class Hospitals:
    def __init__(self, folder, table=None):
        self.folder, self.runs = folder / "kits", 0
        hero_flwr.deploy.init(self.folder, server="127.0.0.1:9092", sites=NAMES)
        deal(tumours() if table is None else table, self.folder)

    def allow(self, name, **rules):
        edit_site(self.folder / name, allow=rules)

    def run(self, name="run", keys=TABLE, start_from=None, **more):
        keys = keys | {key.replace("__", "."): value for key, value in more.items()}
        kit, out = ServerKit.read(self.folder), self.folder.parent / name
        experiment = starting_from(submission.experiment_for(kit, keys, None, out), start_from)
        runtime = Runtime([kit.settings.sites[number] for number in experiment.members], poll=0)
        kits, self.runs = [self.folder / kit.settings.sites[number] for number in kit.members], self.runs + 1

        def engine(job):
            sent = unpack(bundle(job), self.folder.parent / "jobs" / str(self.runs))
            rounds.serve(_Network(kits, sent), job, runtime)

        runner.execute(experiment, out, engine)
        return hero_flwr.Result(out)
