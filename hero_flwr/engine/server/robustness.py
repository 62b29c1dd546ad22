"""Attacks and robust aggregation, as far as the server has a part in them."""

from collections.abc import Sequence

from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description


def check(job: Job, sites: Sequence[Description]) -> None:
    pass
