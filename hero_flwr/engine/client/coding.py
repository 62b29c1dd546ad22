"""A client's end of `codec.down` and `codec.up`."""

from hero_flwr.carriers import CarrierError, Parcel, Weights, coding
from hero_flwr.carriers.codecs import codec_for
from hero_flwr.engine.client.passage import STEPS, Passage
from hero_flwr.engine.common.protocol import NOT_THE_METHODS


def decoded(carriers: Parcel, passage: Passage) -> Parcel:
    """Under a codec of updates, the client keeps each model as the base of the next, and so does the server."""
    settings, request = passage.config.codec, passage.request
    if settings.down == "none" or request.exchange in NOT_THE_METHODS:
        return carriers
    codec, plain = codec_for(settings.down, settings.topk), Parcel()
    for name, carrier in carriers.items():
        key = f"{STEPS}base/{name}"
        plain[name] = coding.decode(carrier, codec, passage.state.get(key))
        if codec.needs_update and isinstance(plain[name], Weights) and name not in request.store:
            passage.state[key] = plain[name]
    return plain


def encoded(reply: Parcel, passage: Passage) -> Parcel:
    """Even without `codec.up`, a model returns as an update, so that the server's copy gathers no rounding."""
    settings = passage.config.codec
    if not settings.is_on:
        return reply
    codec, coded = codec_for(settings.up, settings.topk), Parcel()
    for name, carrier in reply.items():
        base, owed = passage.received.get(name), None
        if codec.needs_update and isinstance(carrier, Weights) and isinstance(base, Weights):
            owed = passage.state.setdefault(f"{STEPS}owed/{name}", {})
        try:
            coded[name] = coding.encode(carrier, codec, base, passage.rng("codec", name), owed)
        except CarrierError as error:
            raise CarrierError(f"in the carrier {name}, {error}").shareable() from None
    return coded
