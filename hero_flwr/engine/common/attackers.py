"""Which simulated clients attack. The server and the clients each derive it from the settings."""

from hero_flwr import seeds
from hero_flwr.config import Config

AT_REAL_SITES = "attack.* is for simulated clients, and a deployment has real sites. Unset it, or use `hero run`."


def attackers(config: Config) -> list[int]:
    """At least one. A larger share has the attackers of a smaller one, whatever the kind of attack."""
    share, clients = config.attack.share, config.stream.clients or 0
    count = max(1, round(share * clients)) if share else 0
    return sorted(seeds.generator(config.seed, "attackers").permutation(clients)[:count].tolist())
