"""What a client will release over a run, by the stream's plan, and the noise that makes this cost `privacy.epsilon`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from hero_flwr.config import TrainSettings
from hero_flwr.config.privacy import PrivacySettings
from hero_flwr.engine.client.noised_updates import SENSITIVITY
from hero_flwr.engine.common import accounting
from hero_flwr.engine.common.privacy_bounds import bounds_of
from hero_flwr.training.record_privacy import Release, means_release, sgd_release

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site


@dataclass(frozen=True)
class Schedule:
    """Of one task where records are protected, and of the whole run where the client is."""

    settings: PrivacySettings
    train: TrainSettings
    rounds: int
    samples: int = 0
    class_rows: int = 0
    pretrain_epochs: int = 0

    def releases(self, noise: float) -> list[Release]:
        if self.settings.unit == "client":
            each = [Release(1.0, noise / SENSITIVITY, 1)]
        elif self.samples:
            each = [sgd_release(self.samples, self.train, self.train.epochs, noise)]
            each += [means_release(self.samples, self.train, noise)] * self.class_rows
        else:
            return []
        found = [release._replace(steps=release.steps * self.rounds) for release in each]
        return [*found, sgd_release(self.samples, self.train, self.pretrain_epochs, noise)] if self.samples else found

    @property
    def noise(self) -> float:
        return self.settings.noise or _calibrated(self)


@lru_cache(maxsize=4096)
def _calibrated(schedule: Schedule) -> float:
    assert schedule.settings.epsilon
    if not schedule.releases(1.0):
        return 1.0  # there is no sample to read
    return accounting.noise_for(schedule.settings.epsilon, schedule.settings.delta, schedule.releases)


def schedule_of(site: "Site", task: int | None) -> Schedule:
    """It has at least one round, since a strategy may ask a client that the plan leaves out."""
    config, plan, client = site.job.config, site.stream.plan, site.client
    stages = [stage for stage in range(plan.stages) if task in (None, plan.orders[client][stage])]
    rounds = max(1, sum(client in chosen for stage in stages for chosen in plan.participation[stage]))
    if task is None:
        return Schedule(config.privacy, config.train, rounds)
    samples = int(site.stream.shards["train"].sizes[client, task])
    size = config.train.batch_size
    samples = -(-samples // size) * size  # only the number of batches matters, so many clients share a schedule
    pretraining = config.train.pretrain_epochs * (0 in stages)
    return Schedule(config.privacy, config.train, rounds, samples, bounds_of(site.job).class_rows, pretraining)


def planned(site: "Site") -> accounting.Spending:
    tasks = site.stream.plan.met(site.client) if site.job.config.privacy.unit == "record" else [None]
    schedules = {task: schedule_of(site, task) for task in tasks}
    return {task: schedule.releases(schedule.noise) for task, schedule in schedules.items()}
