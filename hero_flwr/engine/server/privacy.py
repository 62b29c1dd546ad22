"""The server's part of differential privacy: it refuses before round 1 what the clients would refuse later."""

from collections.abc import Sequence

from hero_flwr.engine.common import accounting
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.privacy_bounds import require_bounded
from hero_flwr.engine.common.protocol import Description


def check(job: Job, sites: Sequence[Description]) -> None:
    settings = job.config.privacy
    if settings.is_differential:
        require_bounded(job, sites[0].inputs)
        accounting.opacus()
        if settings.epsilon:
            accounting.require_reachable(settings.epsilon, settings.delta)
