"""The network model against a deployment whose links Linux throttles, and the codecs' bytes on that wire.

It needs root and iproute2, and uses the tests' own network of namespaces.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from common import print_table, work_folder

import hero_flwr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from federation import Federation, namespaces
from support import pairs

UP, DOWN = [0.5, 1], [2, 2]
"""Each site's Mbit/s."""
KEYS = {"model.name": "cnn", "stream.tasks": 1, "stream.clients": 2, "stream.rounds": 4, "stream.train_per_class": 10}
KEYS |= {"train.epochs": 1, "network.up_mbps": UP, "network.down_mbps": DOWN}


def throttle(namespace: str, device: str, mbps: float) -> None:
    shape = ["tbf", "rate", f"{mbps}mbit", "burst", "16kb", "latency", "500ms"]
    subprocess.run(["tc", "-n", namespace, "qdisc", "add", "dev", device, "root", *shape], check=True)


def rows(folder: Path) -> Iterator[list[object]]:
    with (
        namespaces() as hosts,
        Federation(folder / "kits", 2, "10.77.9.1", True, lambda host: ["ip", "netns", "exec", hosts[host]]) as sites,
    ):
        for number in range(2):
            throttle(hosts[f"site-{number}"], "eth0", UP[number])
            throttle(hosts["server"], f"to{number}", DOWN[number])
        for host in hosts:
            sites.start(host)
        for codec in ("none", "fp16", "int8"):
            sites.finish(sites.submit(*pairs(KEYS | {"codec.up": codec}), "--out", folder / codec))
            result = hero_flwr.Result(folder / codec)
            between = "1 < round < round.max()"  # the first round starts the sites, and the last one evaluates
            real = result.table("timing").query(f"phase == 'wall' and {between}")["seconds"].mean()
            model = result.table("costs").query(f"name == 'simulated_seconds' and {between}")["value"].mean()
            sizes = (f"{result.summary[f'{level}_bytes_up']:,}" for level in ("serialized", "wire"))
            yield [codec, f"{model:.2f}", f"{real:.2f}", f"{model / real:.2f}", *sizes]


if __name__ == "__main__":
    with work_folder(None) as scratch:
        header = ["codec.up", "Simulated s a round", "Measured", "Ratio", "Serialized bytes up", "On the wire"]
        print_table(header, rows(scratch))
