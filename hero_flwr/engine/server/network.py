"""How long an exchange would take on the clients' links and devices, from its measured bytes and counted FLOPs."""

import math
from collections.abc import Mapping

from hero_flwr import seeds
from hero_flwr.config import Config
from hero_flwr.engine.common.protocol import TRAIN
from hero_flwr.engine.server.journal import Journal
from hero_flwr.errors import InputError

KEYS = ("up_mbps", "down_mbps", "latency_ms", "gflops")
PROFILES: Mapping[str, tuple[tuple[float, ...], float]] = {
    "mobile": ((5, 30, 40, 10), 0.8),
    "broadband": ((20, 100, 15, 100), 0.6),
    "institutions": ((200, 500, 10, 2000), 0.4),
}
"""The medians of `KEYS`, and the deviation of their logarithms among clients."""


def client_link(config: Config, client: int) -> dict[str, float]:
    """A value for each of `KEYS`. What is not set takes no time."""
    settings, link = config.network, dict(zip(KEYS, (math.inf, math.inf, 0.0, math.inf), strict=True))
    if settings.profile:
        medians, spread = PROFILES[settings.profile]
        draws = seeds.generator(config.seed, "network", client).lognormal(0, spread, len(KEYS))
        link = {key: median * float(draw) for key, median, draw in zip(KEYS, medians, draws, strict=True)}
    for key in KEYS:
        if (value := getattr(settings, key)) is not None:
            link[key] = value[client % len(value)] if isinstance(value, list) else value
    return link


def duration(config: Config, client: int, bytes_down: float, flops: float, bytes_up: float) -> float:
    """From the server's sending to the reply's last byte, in seconds. The server's own link has no limit."""
    link = client_link(config, client)
    transfer = 8e-6 * (bytes_down / link["down_mbps"] + bytes_up / link["up_mbps"])
    return 2e-3 * link["latency_ms"] + transfer + 1e-9 * flops / link["gflops"]


def in_time(config: Config, journal: Journal, exchange: str, work: Mapping[int, tuple[int, float, int]]) -> list[int]:
    """Log the exchange's durations, and return the clients that meet the deadline. `work` has `duration`'s figures.

    Clients work side by side, so the exchange lasts as long as the slowest, or until the deadline.
    """
    seconds = {client: duration(config, client, *figures) for client, figures in work.items()}
    limit = (exchange == TRAIN and config.network.deadline) or math.inf
    if journal.round == 1 and seconds and min(seconds.values()) > limit:
        clients = range(config.stream.clients or 0)
        least = [min(column) for column in zip(*work.values(), strict=True)]
        if (fastest := min(duration(config, client, *least) for client in clients)) > limit:
            raise InputError(
                f"No client can meet network.deadline, {limit:g} s: the fastest needs {fastest:.3g} s for a round. "
                "Raise it, and add --fresh."
            )
    for client, value in seconds.items():
        journal.add("costs", client, exchange, "client_seconds", value)
        if value > limit:
            journal.add("costs", client, exchange, "late", 1)
    journal.add("costs", "server", exchange, "simulated_seconds", min(limit, max(seconds.values(), default=0.0)))
    return [client for client, value in seconds.items() if value <= limit]
