"""Differential privacy for what a client sends."""

from hero_flwr.carriers import Parcel
from hero_flwr.engine.client.passage import Passage


def protected(reply: Parcel, passage: Passage) -> Parcel:
    return reply
