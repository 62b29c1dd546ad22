"""Time and memory to generate, audit and save a stream of 1,000 clients, 100 tasks and 1.3 million labels."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_table

from hero_flwr import streams
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.engine.common.usage import peak_memory_mb


def measure(alpha: float) -> list[object]:
    labels = np.random.default_rng(0).integers(1000, size=1_300_000)
    data = Dataset(np.zeros((len(labels), 1), np.uint8), labels, 1_150_000, list(map(str, range(1000))), "table")
    given = StreamSettings(clients=1000, tasks=100, alpha=alpha, rho=1, participation=0.25, rounds=40)
    started = time.perf_counter()
    stream = streams.generate(data, DatasetSettings(), streams.resolve(given, data, "class-il"), 0)
    with tempfile.TemporaryDirectory() as folder:
        streams.save(stream, Path(folder))
    return [alpha, f"{stream.audit['repairs']:,}", f"{time.perf_counter() - started:.1f}", f"{peak_memory_mb():.0f}"]


if __name__ == "__main__":
    print_table(["α", "Repairs", "Seconds", "Peak MiB"], map(measure, (100, 0.1)))
