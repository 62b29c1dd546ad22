"""Sites with their own tables against the pooled simulation, and the seconds that a deployed round takes.

TABLE has a column that names each row's hospital. A server and a site for each run on this machine.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table, work_folder

import hero_flwr
from hero_flwr.deployment.processes import free_port


def start(stack: ExitStack, *words: object) -> None:
    process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "hero_flwr", "deploy", *map(str, words)]))
    stack.callback(process.terminate)


def rows(arguments: argparse.Namespace, folder: Path) -> Iterator[list[object]]:
    table, label, site = pd.read_csv(arguments.table), arguments.label, arguments.site
    table[label] = np.where(table[label] > 0, "ill", "well")
    table["split"] = np.where(np.random.default_rng(0).random(len(table)) < 0.3, "test", "train")
    table[site] = "site-" + table.groupby(site).ngroup().astype(str)
    table = table.sort_values(site, kind="stable")
    table.to_csv(folder / "all.csv", index=False)
    test = table.query("split == 'test'")
    kits = hero_flwr.deploy.init(folder / "kits", server=f"127.0.0.1:{free_port()}", sites=table[site].nunique())
    keys = {"dataset": {"name": "table", "label": label, "split_column": "split"}}
    keys |= {"stream": {"scenario": "static", "rounds": 20}}
    pooled = {"dataset.path": folder / "all.csv", "dataset.client_column": site, "engine.name": "inprocess"}
    yield ["Simulated", f"{hero_flwr.run(keys, out=folder / 'simulated', **pooled).accuracy:.2f}", ""]
    with ExitStack() as stack:
        start(stack, "server", kits / "server")
        for name, own in table.groupby(site):
            (kits / name / "data").mkdir()
            own.drop(columns=site).to_csv(kits / name / "data" / "rows.csv", index=False)
            start(stack, "site", kits / name)
        while not hero_flwr.deploy.status(kits)["running"]:
            time.sleep(0.2)
        result = hero_flwr.deploy.submit(kits, keys, out=folder / "deployed")
    seconds = statistics.median(result.table("timing").query("phase == 'wall' and round > 0")["seconds"])
    yield ["Deployed", f"{result.accuracy:.2f}", f"{seconds:.2f}"]
    predicted = hero_flwr.predict(hero_flwr.export(result.folder, folder / "models"), test.drop(columns=label))
    yield ["Predicted from the raw test rows", f"{100 * (predicted['prediction'] == test[label].array).mean():.2f}", ""]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--site", required=True, help="the column of hospitals")
    parser.add_argument("--label", required=True, help="a column in which 0 means well")
    with work_folder(None) as scratch:
        print_table(["Run", "Accuracy", "s a round"], rows(parser.parse_args(), scratch))
