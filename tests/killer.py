"""`killer.py SETTINGS FOLDER` starts a run 20 times and kills it at a random moment, each time on another engine.

It imports once and forks, because starting Python would take most of the time.
"""

import json
import multiprocessing
import random
import signal
import sys
import time
from pathlib import Path

import psutil

import hero_flwr
from hero_flwr.engine import runner  # noqa: F401

ENGINES = [{"name": "inprocess"}, {"name": "inprocess", "cache_mb": 1}, {"name": "inprocess", "cache_mb": 0}] * 5
ENGINES += [{"name": "ray"}] * 3 + [{"name": "ray", "workers": 2}, {"name": "ray", "workers": 1, "cache_mb": 1}]


def stamp(folder):
    checkpoint = folder / "state" / "checkpoint.safetensors"
    return checkpoint.exists() and checkpoint.stat().st_mtime_ns


def main(keys, folder):
    draw = random.Random(0)
    for engine in draw.sample(ENGINES, len(ENGINES)):
        settings, before = keys | {f"engine.{key}": value for key, value in engine.items()}, stamp(folder)
        process = multiprocessing.get_context("fork").Process(
            target=hero_flwr.run, args=(settings,), kwargs={"out": folder}
        )
        process.start()
        in_a_round = engine["name"] == "ray" or draw.random() < 0.7
        while in_a_round and process.is_alive() and stamp(folder) == before:
            time.sleep(0.002)
        time.sleep(draw.uniform(0, 0.08 if in_a_round else 0.5))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, (engine, process.exitcode)
        for member in psutil.wait_procs(family, timeout=5)[1]:  # Ray's agents would wait a minute
            member.kill()
        print("killed")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
