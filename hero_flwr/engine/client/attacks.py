"""What a simulated attacker does to its labels and to its replies."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from hero_flwr.carriers import Arrays, Carrier, Factored, Parcel, Samples, Weights
from hero_flwr.engine.client.passage import Passage
from hero_flwr.engine.common.attackers import AT_REAL_SITES, attackers
from hero_flwr.engine.common.protocol import TRAIN
from hero_flwr.errors import InputError
from hero_flwr.training.data import Shard

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site


def mislabelled(site: "Site", shard: Shard, task: int) -> Shard:
    """Each class becomes the next of its task. In multi-label data, every measured label becomes its opposite."""
    if not _attacks(site, "flip_labels"):
        return shard
    inputs = site.stream.dataset.inputs
    if inputs.multilabel:
        return replace(shard, y=torch.where(shard.y < 0, shard.y, 1 - shard.y))
    classes, flipped = np.sort(site.stream.plan.tasks[task].classes), np.arange(inputs.classes)
    flipped[classes] = np.roll(classes, -1)
    return replace(shard, y=torch.from_numpy(flipped).to(shard.y)[shard.y])


def scaled(reply: Parcel, passage: Passage) -> Parcel:
    """Only what is sent changes. The attacker's own state stays that of an honest client."""
    if passage.request.exchange != TRAIN or not _attacks(passage.site, "scale_update"):
        return reply
    first, scale = min(map(_rank, reply.values()), default=0), passage.config.attack.scale
    chosen = [name for name, carrier in reply.items() if _rank(carrier) == first]
    return Parcel(reply | {name: _times(scale, reply[name], passage.received.get(name)) for name in chosen})


def _attacks(site: "Site", kind: str) -> bool:
    config = site.job.config
    if config.attack.share and site.name:
        raise InputError(AT_REAL_SITES).shareable()
    return config.attack.kind == kind and site.client in attackers(config)


def _rank(carrier: Carrier) -> int:
    """A reply's update is its carriers of the lowest rank. The others hold counts, masks and the like."""
    if isinstance(carrier, Weights):
        return 0
    return 2 if isinstance(carrier, Arrays) and not isinstance(carrier, Samples) else 1


def _times(scale: float, carrier: Carrier, received: Carrier | None) -> Carrier:
    arrays = dict(carrier.arrays)
    base = received.arrays if isinstance(carrier, Weights) and isinstance(received, Weights) else {}
    floats = [name for name, array in arrays.items() if array.dtype.kind == "f"]
    for name in floats if isinstance(carrier, Arrays | Factored) else carrier.values:
        factor = scale
        if isinstance(carrier, Factored):  # singular vectors keep their length, and singular values their sign
            factor = {":u": float(np.sign(scale)), ":s": abs(scale), ":v": 1.0}.get(name[-2:], scale)
        start = base[name] if name in base and base[name].shape == arrays[name].shape else 0
        with np.errstate(over="ignore"):  # what is not finite is refused as it is packed
            arrays[name] = (start + factor * (arrays[name].astype(np.float64) - start)).astype(arrays[name].dtype)
    return replace(carrier, arrays=arrays)
