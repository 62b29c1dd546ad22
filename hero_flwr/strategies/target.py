"""The server of TARGET (Zhang et al., 2023) averages as in FedAvg, and synthesises a pool of images after each stage.

Clients are weighted by their samples, as in the paper's algorithm 1. The pool is drawn out of the stage's final global
model, which is sent with it as the next stage's teacher.

The client's half is in `clients/target.py`. The mathematics is in `methods/target/meta_synthesis.py`.
"""

from typing import Any, TypeVar

from hero_flwr.methods.target import TargetSettings
from hero_flwr.methods.target.meta_synthesis import MetaSynthesis
from hero_flwr.strategies.families.data_free import PoolFedAvg

T = TypeVar("T", bound=TargetSettings)
M = TypeVar("M", bound=MetaSynthesis)


class Target(PoolFedAvg[T]):
    """Every round of synthesis adds to the pool. The student and L_div join after the warm-up."""

    def synthesis(self) -> MetaSynthesis:
        return self._scheduled(MetaSynthesis)

    def _scheduled(self, kind: type[M], **further: Any) -> M:
        settings, later = self.settings, self.settings.warmup + 1
        common = self.synthesis_arguments(
            pool_from=1, student_from=later, adversary_from=later, student_batch=settings.synthesis_batch
        )
        return kind(*common, noise_lr=settings.noise_lr, reptile=settings.meta == "reptile", **further)
