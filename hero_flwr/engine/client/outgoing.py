"""The steps between a method's `send` and the wire, in their order. No method knows of them."""

from hero_flwr.carriers import Parcel
from hero_flwr.engine.client import attacks, coding, disclosure, privacy, secure_sum
from hero_flwr.engine.client.passage import Passage


def outgoing(reply: Parcel, passage: Passage) -> Parcel:
    for step in (attacks.scaled, privacy.protected, disclosure.without_small_rows, coding.encoded, secure_sum.masked):
        reply = step(reply, passage)
    return reply
