"""A client's part in a secure sum."""

from collections.abc import Callable, Mapping

from hero_flwr.carriers import Parcel
from hero_flwr.engine.client.passage import Passage

HANDLERS: Mapping[str, Callable[[Passage], Parcel]] = {}
"""The protocol's own exchanges, which no method sees."""


def received(carriers: Parcel, passage: Passage) -> Parcel:
    return carriers


def masked(reply: Parcel, passage: Passage) -> Parcel:
    return reply
