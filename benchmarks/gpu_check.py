"""Check and time the GPU's paths against the plain one: python benchmarks/gpu_check.py

It needs this checkout, torch and torchvision, and no data. A round is what FedAvg's clients and server compute, on
random images. Flower's messages and the checkpoint are left out, and `gpu.py` times a run with them.
The exit status is 1 if a path trains differently from the plain one.
"""

import argparse
import multiprocessing
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch
from torch.nn.functional import cross_entropy

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
# Settings, files and progress bars are not used here, so the packages behind them need not be installed.
UNUSED = "yaml rich.console rich.markup rich.progress safetensors safetensors.numpy safetensors.torch"
UNUSED += " hero_flwr.config hero_flwr.config.model hero_flwr.config.pretrained_names"
sys.modules |= {name: MagicMock(Settings=SimpleNamespace) for name in UNUSED.split()}
sys.modules["hero_flwr.config.pretrained_names"].PretrainedName.read.return_value = None

from hero_flwr.carriers import Weights  # noqa: E402
from hero_flwr.datasets import Inputs  # noqa: E402
from hero_flwr.models import ModelSpec, build  # noqa: E402
from hero_flwr.training import loop, runtime  # noqa: E402
from hero_flwr.training.data import Shard  # noqa: E402
from hero_flwr.training.optimizers import make_optimizer  # noqa: E402
from hero_flwr.training.vectors import parameter_vector  # noqa: E402

IMAGES = Inputs("image", (3, 32, 32), 100)
PATHS = {
    "Plain": (runtime.Tuning(), 0.05),
    "`gpu_fast`": (runtime.Tuning(gpu_fast=True), 0.05),
    "`gpu_fast`, `cuda_graphs`": (runtime.Tuning(gpu_fast=True, cuda_graphs=True), 0.05),
    "`gpu_fast`, `cuda_graphs`, `tf32`": (runtime.Tuning(tf32=True, gpu_fast=True, cuda_graphs=True), 0.05),
    "`gpu_fast`, `cuda_graphs`, `bf16`": (runtime.Tuning(bf16=True, gpu_fast=True, cuda_graphs=True), 0.25),
}
"""Each path, and how far its update may lie from the plain one, as a share of that update's length."""
CORE_ROUNDS, CORE_SAMPLES, CORE_EPOCHS = 400, 250, 5
"""The job of the preset core-cifar100, with a shard of the mean size."""


@dataclass(frozen=True)
class Work:
    device: str
    model: str
    samples: int
    epochs: int = 1
    batch_size: int = 64
    lr: float = 0.01

    def shard(self) -> Shard:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.samples, *IMAGES.shape), np.float32)
        return Shard.of(x, rng.integers(100, size=len(x)), torch.nn.Identity(), torch.device(self.device))

    def new_model(self) -> torch.nn.Module:
        return build(ModelSpec(self.model), IMAGES, 0).to(self.device)

    def train(self, model: torch.nn.Module, shard: Shard) -> None:
        train = SimpleNamespace(optimizer="sgd", momentum=0.9, weight_decay=5e-4, batch_size=self.batch_size)
        train.shuffle, train.augment, train.drop_last = True, True, False
        rng, optimizer = np.random.default_rng(1), make_optimizer(model.parameters(), train, self.lr)
        batches = (batch for _ in range(self.epochs) for batch in shard.epoch(train, rng))
        loop.descend([model], batches, lambda b: cross_entropy(model(b.x), b.y), optimizer, capturable=True)


def update(work: Work, tuning: runtime.Tuning) -> torch.Tensor:
    model = work.new_model()
    before = parameter_vector(model).detach().clone()
    with runtime.tuned(tuning):
        work.train(model, work.shard())
    return parameter_vector(model).detach() - before


def round_seconds(work: Work, tuning: runtime.Tuning, rounds: int) -> float:
    """The median round of five clients, after one that warms up. Reading a reply waits for the GPU."""
    weights, shard, seconds = Weights.of(work.new_model()), work.shard(), []
    for _ in range(rounds + 1):
        started, replies = time.perf_counter(), []
        for _ in range(5):
            model = work.new_model()
            weights.load_into(model)
            with runtime.tuned(tuning):
                work.train(model, shard)
            replies.append(Weights.of(model))
        weights = Weights.mean(replies)
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[1:]))


def job(work: Work, rounds: int, together: "multiprocessing.synchronize.Barrier") -> float:
    torch.set_num_threads(1)
    round_seconds(work, runtime.Tuning(), 1)
    together.wait()
    return round_seconds(work, runtime.Tuning(), rounds)


def rounds_a_second(work: Work, jobs: int, rounds: int) -> float:
    """Of all jobs together, each in a process of its own as in a sweep."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, spawn.Pool(jobs) as pool:
        return sum(1 / seconds for seconds in pool.starmap(job, [(work, rounds, manager.Barrier(jobs))] * jobs, 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="a CPU leaves the graphs out")
    parser.add_argument("--model", default="resnet18-cifar")
    parser.add_argument("--samples", type=int, default=400, help="of each client; 400 make a round of 35 steps")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--jobs", type=int, nargs="*", default=[1, 4, 8], help="how many share the GPU")
    given = parser.parse_args()
    on_gpu = given.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} sees no GPU. Check nvidia-smi, or pass --device cpu")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}\n")
    print(
        "| Path | Distance from the plain update | Seconds a round | Minutes for HERO-Core's job |\n|---|---|---|---|"
    )
    short = Work(given.device, given.model, 4 * 32, batch_size=32, lr=1e-5)  # larger steps would amplify rounding
    plain, failed = update(short, runtime.Tuning()), []
    for name, (tuning, tolerance) in PATHS.items():
        tuning = tuning if on_gpu else runtime.Tuning(**vars(tuning) | {"cuda_graphs": False})
        distance = float((update(short, tuning) - plain).norm() / plain.norm())
        failed += [name] * (not distance <= tolerance)
        seconds = round_seconds(Work(given.device, given.model, given.samples), tuning, given.rounds)
        core = Work(given.device, given.model, CORE_SAMPLES, CORE_EPOCHS)
        minutes = f"{CORE_ROUNDS * round_seconds(core, tuning, 2) / 60:.1f}" if on_gpu else ""
        print(f"| {name} | {distance:.1e} | {seconds:.2f} | {minutes} |", flush=True)
    print("\n| Jobs of `cnn` at once | Rounds a second, in all |\n|---|---|")
    for jobs in given.jobs:
        print(f"| {jobs} | {rounds_a_second(Work(given.device, 'cnn', given.samples), jobs, 4 * given.rounds):.2f} |")
    if failed:
        print(f"\nThese paths train differently from the plain one: {'; '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
