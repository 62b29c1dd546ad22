"""The server's end of `codec.down` and `codec.up`."""

from collections.abc import Mapping

import numpy as np

from hero_flwr import seeds
from hero_flwr.carriers import Carrier, CarrierError, Carriers, Parcel, Weights, coding, parcels
from hero_flwr.carriers.codecs import codec_for
from hero_flwr.config import Config
from hero_flwr.engine.common.protocol import NOT_THE_METHODS, Request
from hero_flwr.errors import InputError

Bases = dict[int, dict[str, Carrier]]
Memo = dict[tuple[str, int, int], tuple[Carrier, Carrier | None]]


class Coding:
    """`bases` has each client's copy of the models that it gets as updates. It is part of the checkpoint."""

    def __init__(self, config: Config, bases: Bases) -> None:
        self._config, self.bases = config, bases
        self._up, self._down = (codec_for(name, config.codec.topk) for name in (config.codec.up, config.codec.down))

    def encoded(
        self, client: int, request: Request, carriers: Carriers, memo: Memo
    ) -> tuple[Carriers, dict[str, Carrier]]:
        """What is sent, and the bases that the client will then have. Clients that share `memo` share the work."""
        if self._config.codec.down == "none" or request.exchange in NOT_THE_METHODS:
            return carriers, {}
        parcels.flatten(carriers)  # it refuses what is no carrier, or is not finite
        sent, bases = dict[str, Carrier](), dict[str, Carrier]()
        for name, carrier in carriers.items():
            is_followed = self._down.needs_update and isinstance(carrier, Weights) and name not in request.store
            base = self.bases.get(client, {}).get(name) if is_followed else None
            if (key := (name, id(carrier), id(base))) not in memo:
                rng = seeds.generator(self._config.seed, "codec", request.round, request.exchange, request.repeat, name)
                coded = coding.encode(carrier, self._down, base, rng)
                memo[key] = coded, coding.decode(coded, self._down, base) if is_followed else None
            sent[name], copy = memo[key]
            bases |= {name: copy} if copy else {}
        return sent, bases

    def decoded(self, reply: Parcel, sent: Mapping[str, Carrier]) -> Parcel:
        """An update is added to the model as the strategy gave it, not as it arrived."""
        if not self._config.codec.is_on:
            return reply
        plain, room = Parcel(), self._config.faults.max_reply_mb * 2**20
        for name, carrier in reply.items():
            try:
                plain[name] = coding.decode(carrier, self._up, sent.get(name), room)
            except CarrierError as error:
                raise CarrierError(f"in the carrier {name}, {error}") from None
            room -= plain[name].nbytes
        return plain


def check(config: Config) -> None:
    """Try each codec on a small update."""
    if config.codec.is_on and config.mods:
        raise InputError("A client mod would get encoded arrays in the place of a model. Unset mods, or the codec.")
    rng = np.random.default_rng(0)
    model, base = (Weights({"trial": rng.standard_normal((24, 5, 3), np.float32)}) for _ in range(2))
    for key, name in config.codec.model_dump(exclude={"topk"}).items():
        codec = codec_for(name, config.codec.topk)
        try:
            coded = coding.encode(model, codec, base, rng)
            coded.check()
            coding.decode(coded, codec, base)["trial"]
        except Exception as error:
            cause = str(error) if isinstance(error, CarrierError) else f"{type(error).__name__}: {error}"
            raise InputError(f"codec.{key}={name} fails on a trial array: {cause}. Mend the codec.") from None
