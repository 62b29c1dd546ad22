"""What a Flower strategy may ask of its clients in a message's config, and how that is read.

A request is either honoured or refused. One that was silently ignored, such as FedProx's `proximal-mu`, would give
FedAvg's results under another name. The client that follows them is in `clients/families/instructed.py`.
"""

import math
from collections.abc import Mapping
from typing import Any

from hero_flwr.errors import InputError

HONOURED = {
    "proximal_mu": "proximal_mu",
    "lr": "lr",
    "learning_rate": "lr",
    "epochs": "epochs",
    "local_epochs": "epochs",
    "batch_size": "batch_size",
    "clipping_norm": "clipping_norm",
}
"""By each key as Flower apps spell it, with - read as _."""
ROUND_KEYS = ("server_round", "current_round", "round")


def instructions(config: Mapping[str, Any], asker: str) -> dict[str, float]:
    """The requests in `config` under their names here. The round's number is no request."""
    found = {}
    for key, value in config.items():
        if (name := key.replace("-", "_")) in ROUND_KEYS:
            continue
        if name not in HONOURED:
            raise InputError(
                f"{asker} asks its clients for {key}, which they cannot honour. They know "
                f"{', '.join(HONOURED)}. For anything else, write a hero_flwr.Client."
            )
        is_count = HONOURED[name] in ("epochs", "batch_size")
        is_number = isinstance(value, int | float) and math.isfinite(value) and value >= is_count
        if not is_number or (is_count and value % 1):
            kind = "a whole number from 1" if is_count else "a number from 0"
            raise InputError(f"{asker} asks its clients for {key}={value!r}, and that must be {kind}.")
        found[HONOURED[name]] = float(value)
    return found


def round_in(config: Mapping[str, Any]) -> int | None:
    return next((int(value) for key, value in config.items() if key.replace("-", "_") in ROUND_KEYS), None)
