"""What a simulated attacker does to its labels and to its replies."""

from typing import TYPE_CHECKING

from hero_flwr.carriers import Parcel
from hero_flwr.engine.client.passage import Passage
from hero_flwr.training.data import Shard

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site


def mislabelled(site: "Site", shard: Shard, task: int) -> Shard:
    return shard


def scaled(reply: Parcel, passage: Passage) -> Parcel:
    return reply
