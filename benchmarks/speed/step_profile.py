"""Where the time of a training step goes, by torch's operators: one thread, 32×32 images, 100 classes."""

import argparse
import time

import torch
from torch.nn import functional
from torch.profiler import profile

from hero_flwr.config import EngineSettings
from hero_flwr.datasets import Inputs
from hero_flwr.engine.common import allocator
from hero_flwr.models import ModelSpec, build
from hero_flwr.training import loop
from hero_flwr.training.data import Batch
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.optimizers import SGD
from hero_flwr.training.runtime import reproducible

STEPS = 50
KINDS = {"Convolutions": "conv", "Matrix products": "mm", "BatchNorm": "batch_norm", "Pooling": "pool"}


def measure(name: str, batch_size: int, fast: bool) -> list[str]:
    """Milliseconds a step, and each kind of operator's share of them."""
    model = build(ModelSpec(name, 512), Inputs("image", (3, 32, 32), 100), seed=0)
    with reproducible(0, EngineSettings(fast=fast)), fast_layers([model]):
        batch = Batch(torch.randn(batch_size, 3, 32, 32), torch.randint(100, (batch_size,)), torch.arange(batch_size))
        optimizer = SGD(model.parameters(), lr=0.001)

        def train() -> float:
            started = time.perf_counter()
            loop.descend([model], [batch] * STEPS, lambda b: functional.cross_entropy(model(b.x), b.y), optimizer)
            return 1000 * (time.perf_counter() - started) / STEPS

        step = min(train() for _ in range(3))
        with profile() as recorded:
            train()
    times = {event.key: event.self_cpu_time_total for event in recorded.key_averages()}
    shares = [sum(t for key, t in times.items() if word in key) / sum(times.values()) for word in KINDS.values()]
    return [f"{step:.1f}", *(f"{share:.0%}" for share in (*shares, 1 - sum(shares)))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["cnn", "resnet18"])
    parser.add_argument("--batch-size", type=int, default=10)
    given = parser.parse_args()
    allocator.keep_freed_memory()
    print(f"| Model | Fast paths | ms a step | {' | '.join(KINDS)} | The rest |\n" + "|---" * 8 + "|")
    for name in given.models:
        for fast in (False, True):
            print(f"| `{name}` | {'on' if fast else 'off'} | {' | '.join(measure(name, given.batch_size, fast))} |")
