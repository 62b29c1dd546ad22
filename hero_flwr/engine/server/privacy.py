"""The server's part of differential privacy."""

from collections.abc import Sequence

from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description


def check(job: Job, sites: Sequence[Description]) -> None:
    pass
